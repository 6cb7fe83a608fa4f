//! What an invitation asks for, and how far it has come. Pure.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

use crate::api::{InvitationStatus, JoinSource, Problem, Reason, Spec};
use crate::cluster::address::Url;
use crate::config::Credentials;
use crate::config::scalar::HumanDuration;
use crate::policy::Policy;
use crate::source::join::{self, Submission};

const DEFAULT_TTL: Duration = Duration::from_hours(1);

/// The invitation's spec over the policy's defaults.
pub struct InvitationSettings<'a> {
    pub spec: &'a Spec,
    pub join: &'a JoinSource,
    pub policy: &'a Policy,
}

impl InvitationSettings<'_> {
    pub fn ttl(&self) -> Result<Duration, Problem> {
        let asked = self.join.ttl.as_deref().map(str::parse::<HumanDuration>).transpose();
        let asked = asked.map_err(|problem| invalid(format!("source.join.ttl: {problem}")))?;
        Ok(asked.or(self.policy.spec.join.ttl).map_or(DEFAULT_TTL, |ttl| ttl.0))
    }

    pub fn hub(&self) -> Result<Url, Problem> {
        match (&self.join.hub_url, &self.policy.spec.join.hub_url) {
            (Some(own), _) => {
                join::hub_url(own).map_err(|fix| invalid(format!("source.join.hubURL: {fix}")))
            }
            (None, Some(usual)) => join::hub_url(usual).map_err(|fix| {
                Reason::HubAddressMissing.because(format!("join.hubURL in the policy: {fix}"))
            }),
            (None, None) => Err(Reason::HubAddressMissing.because(
                "the joiner needs the address of the hub's API server; set join.hubURL in the \
                 policy, or pass --hub-url to `clusterwarden invite`",
            )),
        }
    }

    /// The joiner makes the token, so there is nothing for these fields to govern.
    pub fn check_credentials(&self) -> Result<(), Problem> {
        let Spec { credentials, rules, token_ttl, rotate_every, system_namespace, .. } = self.spec;
        let copies = matches!(credentials, None | Some(Credentials::Copy));
        if copies && rules.is_none() && [token_ttl, rotate_every, system_namespace] == [&None; 3] {
            return Ok(());
        }
        Err(invalid(
            "credentials, rules, tokenTTL, rotateEvery and systemNamespace do not apply to source.join".into(),
        ))
    }

    /// An approval that names another digest holds the cluster back even if none was required.
    pub fn approves(&self, digest: &str) -> bool {
        let required = self.policy.spec.join.require_approval
            || self.join.require_approval.unwrap_or_default();
        self.join.approved.as_ref().map_or(!required, |approved| approved == digest)
    }
}

fn invalid(problem: String) -> Problem {
    Reason::SpecInvalid.because(format!("spec.{problem}"))
}

#[derive(Debug, PartialEq)]
pub enum Phase {
    Open,
    Used(Submission),
    Expired,
    /// Its inbox was deleted.
    Closed,
}

impl Phase {
    pub fn of(noted: &InvitationStatus, inbox: Option<&Secret>, now: Timestamp) -> Self {
        let accepted = noted.submission.is_some();
        let in_time = |at| at < noted.expires.0;
        let Some(inbox) = inbox else {
            return if accepted || in_time(now) { Self::Closed } else { Self::Expired };
        };
        match Submission::in_inbox(inbox) {
            Some(submission) if accepted || in_time(written_at(inbox).unwrap_or(now)) => {
                Self::Used(submission)
            }
            None if in_time(now) => Self::Open,
            _ => Self::Expired,
        }
    }
}

/// When the API server took the data, which is long before we look if we were down.
fn written_at(inbox: &Secret) -> Option<Timestamp> {
    let writes = inbox.metadata.managed_fields.iter().flatten();
    let of_data = writes
        .filter(|write| write.fields_v1.as_ref().is_some_and(|f| f.0.get("f:data").is_some()));
    of_data.filter_map(|write| Some(write.time.as_ref()?.0)).max()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, Time};

    use super::*;
    use crate::source::join::Invitation;

    const EDGE: Invitation = Invitation { name: "edge", uid: "1" };
    const EXPIRY: i64 = 100;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn phase(accepted: bool, inbox: Option<Secret>, now: i64) -> Phase {
        let noted = InvitationStatus {
            expires: Time(at(EXPIRY)),
            inbox_uid: "2".into(),
            submission: accepted.then(String::new),
            url: None,
            service_account: None,
            namespaces: None,
        };
        Phase::of(&noted, inbox.as_ref(), at(now))
    }

    fn filled(times: &[i64]) -> Option<Secret> {
        let mut inbox = EDGE.filled_inbox(&Submission::default());
        let write = |second: &i64| ManagedFieldsEntry {
            fields_v1: Some(FieldsV1(serde_json::json!({"f:data": {}}))),
            time: Some(Time(at(*second))),
            ..ManagedFieldsEntry::default()
        };
        inbox.metadata.managed_fields = Some(times.iter().map(write).collect());
        Some(inbox)
    }

    #[test]
    fn an_empty_inbox_is_open_until_the_expiry() {
        assert_eq!(phase(false, Some(EDGE.empty_inbox()), EXPIRY - 1), Phase::Open);
        assert_eq!(phase(false, Some(EDGE.empty_inbox()), EXPIRY), Phase::Expired);
    }

    #[test]
    fn a_submission_is_judged_by_when_it_was_written() {
        let used = Phase::Used(Submission::default());
        assert_eq!(phase(false, filled(&[99]), 500), used);
        assert_eq!(phase(true, filled(&[]), 500), used);
        for times in [&[101][..], &[1, 101], &[]] {
            assert_eq!(phase(false, filled(times), 500), Phase::Expired, "{times:?}");
        }
    }

    #[test]
    fn a_missing_inbox_never_reopens_it() {
        assert_eq!(phase(false, None, 1), Phase::Closed);
        assert_eq!(phase(true, None, 500), Phase::Closed);
        assert_eq!(phase(false, None, 500), Phase::Expired);
    }
}
