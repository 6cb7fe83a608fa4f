//! Takes an invitation from new to used or expired. The account exists only while it is open.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};

use super::Pass;
use crate::cluster::RawSecret;
use crate::cluster::address::Url;
use crate::cluster::record::{Grant, SourceRef};
use crate::fleet::Key;
use crate::policy::{Identity, RegistrationSettings};
use crate::register::crd::InvitationStatus;
use crate::register::intent::{Intent, Sighting};
use crate::register::invitation::{Objects, Phase, Terms};
use crate::register::plan::{self, Judge};
use crate::register::{Problem, Reason};
use crate::source::Connection;
use crate::source::join::{Invitation, NAMESPACE, Submission};

const START_OVER: &str = "delete the registration and invite again";

/// Stands in for the inbox as the source object. A joiner writes the inbox, so its labels and
/// annotations must not flow, select an override or name the cluster.
pub(super) fn blank_source() -> DynamicObject {
    DynamicObject { types: None, metadata: ObjectMeta::default(), data: serde_json::Value::Null }
}

impl Pass<'_, '_> {
    /// What was submitted, and the access that `join` set up for it. `None` for any other source.
    pub(super) async fn follow_invitation(
        &mut self,
        source: &SourceRef,
        settings: &RegistrationSettings<'_>,
    ) -> Result<Option<(Connection, Grant)>, Problem> {
        let (context, registration) = (self.context, self.registration);
        let Some(join) = &registration.spec.source.join else { return Ok(None) };
        if source.namespace != NAMESPACE {
            return Err(Reason::SourceRefused.because(format!(
                "source.join works only in namespace {NAMESPACE}; create the registration there"
            )));
        }
        let terms = Terms { spec: &registration.spec, join, policy: self.policy };
        let invitation = Invitation::of(registration);
        let objects = Objects { client: &context.shared.client, invitation };
        context.triggers.depend(&Key::of(registration), Key::new(NAMESPACE, &source.name));

        let readiness = self.readiness(&terms, source, settings);
        let noted = registration.status.as_ref().and_then(|status| status.invitation.clone());
        let (mut status, inbox) = match noted {
            Some(noted) => {
                let inbox = objects.inbox(&noted.inbox_uid).await?;
                (noted, inbox)
            }
            None => {
                readiness.clone()?;
                let created = objects.create_inbox().await?;
                let status = InvitationStatus {
                    expires: expiry(&created, terms.ttl()?),
                    inbox_uid: created.uid().unwrap_or_default(),
                    namespaces: registration.spec.namespaces.clone(),
                    url: None,
                    service_account: None,
                    submission: None,
                };
                let inbox = objects.inbox(&status.inbox_uid).await?;
                (status, inbox)
            }
        };
        // An edit of the ttl counts only while there is time left, so it revives nothing.
        let now = Timestamp::now();
        if let (Some(inbox), Ok(ttl), None) = (&inbox, terms.ttl(), &status.submission)
            && now < status.expires.0
        {
            status.expires = expiry(inbox, ttl);
        }
        let phase = Phase::of(&status, inbox.as_ref(), now);
        if let Phase::Used(submission) = &phase {
            status.submission = Some(submission.digest());
        }
        (status.url, status.service_account) = (None, None);
        self.report.invitation = Some(status.clone());

        let expires = status.expires.0;
        if phase == Phase::Open {
            self.recheck_at(expires);
        }
        if phase != Phase::Open || readiness.is_err() {
            objects.withdraw_access().await?;
        }
        match phase {
            Phase::Open => {
                let url = invitation.url(&readiness?);
                objects.grant_access().await?;
                (status.url, status.service_account) = (Some(url), Some(invitation.object_name()));
                self.report.invitation = Some(status);
                Err(Reason::AwaitingJoin
                    .because(format!("waiting until {expires} for `clusterwarden join`")))
            }
            Phase::Used(submission) => {
                let (_, grant) = invitation.access(&status.namespaces.unwrap_or_default());
                Ok(Some((self.admit(submission, &terms)?, grant)))
            }
            Phase::Expired => {
                objects.remove_inbox().await?;
                Err(Reason::InvitationExpired
                    .because(format!("no cluster joined by {expires}; {START_OVER}")))
            }
            Phase::Closed => Err(Reason::InvitationClosed.because(format!(
                "its inbox, {source}, was deleted, and is never made again; {START_OVER}"
            ))),
        }
    }

    /// The hub's address, unless something would keep a submission from being registered. An
    /// invitation works once, so it is not offered until then.
    fn readiness(
        &self,
        terms: &Terms,
        source: &SourceRef,
        settings: &RegistrationSettings,
    ) -> Result<Url, Problem> {
        if self.registration.is_suspended() {
            return Err(Reason::Suspended.because("spec.suspend is set"));
        }
        terms.ttl()?;
        terms.check_credentials()?;
        let intent =
            Intent::new(self.registration, source, &blank_source(), settings, self.policy)?;
        let hub = terms.hub()?;
        if intent.instances.iter().all(|name| settings.observes(self.policy.settings(name))) {
            return Err(Reason::Observed.because("observing only: would open an invitation"));
        }
        let sighting = Sighting::new(self.registration, source, &blank_source(), settings);
        self.foresee(&intent, &sighting).map_or(Ok(hub), Err)
    }

    fn foresee(&self, intent: &Intent, sighting: &Sighting) -> Option<Problem> {
        let shared = &self.context.shared;
        // A Secret that is there already is updated, and its old findings are excused.
        if !shared.fleet.of_registration(&intent.registration).is_empty() {
            return None;
        }
        let facts = |next: &RawSecret| shared.fleet.facts(next, &Identity::of(next));
        let judge = Judge { policy: self.policy, us: &shared.us(), facts: &facts };
        intent.instances.iter().find_map(|instance| {
            let taken = shared.fleet.entry(&Key::new(instance, &intent.secret_name));
            let taken = taken.map(|entry| {
                Reason::Conflict
                    .because(format!("Secret {} exists; choose another name", entry.key))
            });
            taken.or_else(|| plan::foresee(intent, sighting, instance, &judge))
        })
    }

    fn admit(&mut self, submission: Submission, terms: &Terms) -> Result<Connection, Problem> {
        terms.check_credentials()?;
        let digest = submission.digest();
        let connection = submission.connection()?;
        if terms.approves(&digest) {
            return Ok(connection);
        }
        self.report.server = Some(connection.server.expose().clone());
        Err(Reason::AwaitingApproval.because(format!(
            "if status.server is right and the joiner was shown the same digest, run \
             `clusterwarden approve {} {digest}`",
            self.registration.name_any()
        )))
    }
}

/// Counted from the inbox, so that time spent unable to open is not lost.
fn expiry(inbox: &Secret, ttl: Duration) -> Time {
    let opened = inbox.creation_timestamp().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
    Time(opened.checked_add(Duration::from_secs(ttl.as_secs())).unwrap_or(opened))
}
