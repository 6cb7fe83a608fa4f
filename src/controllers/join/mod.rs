//! Takes an invitation from new to used or expired. Its account exists only while it is open.
//!
//! An invitation has one inbox in its life, which the status pins by UID. A submission makes the
//! inbox immutable, so the first is final, and an inbox that is gone is never made again.

mod objects;
mod phase;
mod sweep;
mod unregistered;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Client, ResourceExt};

pub use phase::InvitationSettings;

use self::objects::Objects;
use self::phase::Phase;
use super::revocation::Revoker;
use super::triggers::Triggers;
use crate::api::{ClusterRegistration, InvitationStatus, Problem, Reason};
use crate::cluster::address::Url;
use crate::k8s::Scope;
use crate::k8s::reload::Current;
use crate::policy::Policy;
use crate::source::Connection;
use crate::source::join::{self, Invitation, NAMESPACE, Submission};

const START_OVER: &str = "delete the registration and invite again";

pub struct Invitations {
    pub client: Client,
    pub scope: Scope,
    pub policy: Current<Policy>,
    pub triggers: Arc<Triggers>,
    pub revoker: Arc<Revoker>,
}

/// How far an invitation has come.
pub struct Progress {
    /// `None` leaves what the status says as it is.
    pub status: Option<InvitationStatus>,
    /// What was submitted, approved or not.
    pub server: Option<String>,
    pub connection: Result<Connection, Problem>,
}

impl Invitations {
    /// `hub` is the hub's address, or what would keep a submission from being registered. An
    /// invitation works once, so it is not offered until then.
    pub async fn advance(
        &self,
        registration: &ClusterRegistration,
        terms: &InvitationSettings<'_>,
        hub: Result<Url, Problem>,
        is_registered: bool,
    ) -> Progress {
        let objects = Objects { client: &self.client, invitation: Invitation::of(registration) };
        let (mut status, inbox) =
            match open(&objects, registration, terms, &hub, is_registered).await {
                Ok(found) => found,
                Err(problem) => {
                    return Progress { status: None, server: None, connection: Err(problem) };
                }
            };
        let phase = Phase::of(&status, inbox.as_ref(), Timestamp::now());
        let offer = self.update_objects(&objects, &phase, inbox.as_ref(), hub).await;
        status.url = offer.clone().ok().flatten().map(|hub| objects.invitation.url(&hub));
        status.service_account = status.url.as_ref().map(|_| objects.invitation.object_name());
        let mut server = None;
        if let Phase::Used(submission) = &phase {
            status.submission = Some(join::hash_of_digest(&submission.digest()));
            server = Some(submission.server.expose().clone());
        }
        let connection = offer
            .and_then(|_| connection(phase, &status, objects.invitation, terms, is_registered));
        Progress { status: Some(status), server, connection }
    }

    /// Returns the hub's address if a joiner now has access.
    async fn update_objects(
        &self,
        objects: &Objects<'_>,
        phase: &Phase,
        inbox: Option<&Secret>,
        hub: Result<Url, Problem>,
    ) -> Result<Option<Url>, Problem> {
        if let (Phase::Open, Ok(hub)) = (phase, &hub) {
            objects.grant_access().await?;
            return Ok(Some(hub.clone()));
        }
        objects.withdraw_access().await?;
        match (phase, inbox) {
            (Phase::Open, _) => hub.map(|_| None),
            (Phase::Expired, Some(inbox)) => {
                self.record_token(objects.invitation, inbox).await?;
                objects.remove::<Secret>().await.map(|()| None)
            }
            _ => Ok(None),
        }
    }

    /// Puts a submitted token in the journal, so that it is revoked unless a Secret uses it.
    async fn record_token(&self, invitation: Invitation<'_>, inbox: &Secret) -> kube::Result<()> {
        let policy = self.policy.borrow().clone();
        let submission = Submission::in_inbox(inbox);
        match submission.and_then(|it| unregistered::token(invitation, it, &policy)) {
            Some(token) if self.revoker.is_unused(&token).await? => {
                self.revoker.record(token).await
            }
            _ => Ok(()),
        }
    }
}

/// The invitation's status and its inbox, which is made if this is the first time.
async fn open(
    objects: &Objects<'_>,
    registration: &ClusterRegistration,
    terms: &InvitationSettings<'_>,
    hub: &Result<Url, Problem>,
    is_registered: bool,
) -> Result<(InvitationStatus, Option<Secret>), Problem> {
    let mut status = match registration.status.as_ref().and_then(|status| status.invitation.clone())
    {
        Some(noted) => noted,
        None => {
            hub.clone()?;
            let created = objects.create_inbox().await?;
            InvitationStatus {
                expires: expiry(&created, terms.ttl()?),
                inbox_uid: created.uid().unwrap_or_default(),
                namespaces: registration.spec.namespaces.clone(),
                url: None,
                service_account: None,
                submission: None,
            }
        }
    };
    let inbox = objects.inbox(&status.inbox_uid, is_registered).await?;
    // An edit of the ttl counts only while there is time left, so it revives nothing.
    if let (Some(inbox), Ok(ttl), None) = (&inbox, terms.ttl(), &status.submission)
        && Timestamp::now() < status.expires.0
    {
        status.expires = expiry(inbox, ttl);
    }
    Ok((status, inbox))
}

fn connection(
    phase: Phase,
    status: &InvitationStatus,
    invitation: Invitation,
    terms: &InvitationSettings,
    is_registered: bool,
) -> Result<Connection, Problem> {
    let expires = status.expires.0;
    let submission = match phase {
        Phase::Used(submission) => submission,
        Phase::Open => {
            return Err(Reason::AwaitingJoin
                .because(format!("waiting until {expires} for `clusterwarden join`")));
        }
        Phase::Expired => {
            return Err(Reason::InvitationExpired
                .because(format!("no cluster joined by {expires}; {START_OVER}")));
        }
        Phase::Closed => {
            let inbox = invitation.object_name();
            let lost = if status.submission.is_some() && !is_registered {
                ". The token that was submitted is not revoked: have the joiner delete the Secret that `join` named"
            } else {
                ""
            };
            return Err(Reason::InvitationClosed.because(format!(
                "its inbox, Secret {NAMESPACE}/{inbox}, was deleted, and is never made again; {START_OVER}{lost}"
            )));
        }
    };
    terms.check_credentials()?;
    let digest = submission.digest();
    let grant =
        invitation.grant(&submission.token, status.namespaces.iter().flatten().next().is_some());
    let connection = Connection { grant: Some(grant), ..submission.connection()? };
    if terms.approves(&digest) {
        return Ok(connection);
    }
    Err(Reason::AwaitingApproval.because(format!(
        "a cluster has joined. If its server is right, ask the joiner for the digest that `join` \
         printed, and run `clusterwarden approve {} DIGEST`",
        invitation.name
    )))
}

/// Counted from the inbox, so that time spent unable to open is not lost.
fn expiry(inbox: &Secret, ttl: Duration) -> Time {
    let opened = inbox.creation_timestamp().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
    Time(opened.checked_add(Duration::from_secs(ttl.as_secs())).unwrap_or(opened))
}
