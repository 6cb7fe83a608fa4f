//! Step 6: sums up what the other steps returned. Pure.

use std::time::Duration;

use jiff::Timestamp;

use super::desired::{Desired, DesiredSecret, RecordUpdate};
use super::judge::Admitted;
use super::plan::{self, Plan};
use super::source::Reading;
use super::target::Target;
use super::token::{self, Access, Tokens};
use super::write::Written;
use crate::api::{InvitationStatus, Problem, Reason};
use crate::cluster::grant::delete_command;
use crate::cluster::{ClusterSecret, field};
use crate::k8s::StoredSecret;
use crate::k8s::backoff::{Backoff, jitter};
use crate::policy::rules;
use crate::workload::token::renewal;

pub const RETRY: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_mins(2) };
/// For a failure that costs a token each time.
pub const RETRY_MINTING: Backoff =
    Backoff { first: Duration::from_secs(5), longest: Duration::from_mins(10) };

/// Access that the probe finds working is still checked once in this many probe intervals.
const PROBES_PER_ACCESS_CHECK: u32 = 60;

#[derive(Default)]
pub struct Outcome {
    /// The first gives the reason of `Ready`.
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    /// The registration's Secrets as they now are.
    pub secrets: Vec<StoredSecret>,
    /// The address that is asked for, where there is one.
    pub server: Option<String>,
    /// In observe mode, what applying would do.
    pub plan: Vec<String>,
    /// `None` leaves what the status says of an invitation as it is.
    pub invitation: Option<InvitationStatus>,
    /// An Event's reason and note for each write.
    pub writes: Vec<(&'static str, String)>,
    /// Removal is in charge of the Secrets and their tokens now.
    pub is_source_gone: bool,
    /// Set if something failed that is worth another try.
    pub backoff: Option<Backoff>,
    /// When time alone will change something.
    recheck: Option<Duration>,
}

impl Outcome {
    pub fn failed(problem: Problem) -> Self {
        Self { problems: vec![problem], backoff: Some(RETRY), ..Self::default() }
    }

    pub fn new(
        source: &Reading,
        desired: &Desired,
        tokens: &Tokens,
        written: Vec<Written>,
        is_connected: impl Fn(&StoredSecret) -> bool,
    ) -> Self {
        let mut secrets: Vec<_> = written.iter().filter_map(|it| it.secret.clone()).collect();
        secrets.sort_by_key(StoredSecret::key);
        let problems = problems(desired, tokens, &written);
        let routed = desired.route().map(|route| route.endpoint.server.expose().clone());
        let recheck = next_deadline(source, desired, &secrets, Timestamp::now())
            .into_iter()
            .chain(next_access_check(desired, tokens, &secrets, is_connected).map(jitter));
        Self {
            notes: notes(desired, tokens, &written),
            server: routed.or_else(|| source.server.clone()),
            plan: written.iter().filter_map(observed).collect(),
            invitation: source.invitation.clone(),
            writes: written.iter().filter_map(event).collect(),
            is_source_gone: matches!(desired.record, RecordUpdate::SourceGone { .. }),
            backoff: backoff(&problems, tokens),
            recheck: recheck.min(),
            problems,
            secrets,
        }
    }

    pub fn reason(&self) -> Reason {
        let usual = if self.plan.is_empty() { Reason::Registered } else { Reason::Observed };
        self.problems.first().map_or(usual, |problem| problem.reason)
    }

    pub fn next_reconcile(&self, earlier_failures: u32) -> Option<Duration> {
        let retry = self.backoff.map(|backoff| backoff.delay(earlier_failures));
        // A regular check would mint again as well.
        let recheck = self.recheck.filter(|_| self.backoff != Some(RETRY_MINTING));
        retry.into_iter().chain(recheck).min()
    }
}

fn problems(desired: &Desired, tokens: &Tokens, written: &[Written]) -> Vec<Problem> {
    let of_source = match &desired.secret {
        DesiredSecret::CredentialsOnly { why, .. } | DesiredSecret::Unchanged { why } => Some(why),
        DesiredSecret::Whole { .. } => None,
    };
    let of_plans = written.iter().filter_map(|it| match &it.plan {
        Plan::CredentialsOnly { why, .. } | Plan::Refuse { why, .. } => Some(why),
        _ => None,
    });
    let of_access = match &tokens.access {
        Some(Access::Failed(problem)) => Some(problem),
        _ => None,
    };
    let of_renewals = tokens.renewed.values().filter_map(|renewed| renewed.as_ref().err());
    let of_writes = written.iter().filter_map(|it| it.problem.as_ref());
    let mut problems = Vec::new();
    for problem in
        of_source.into_iter().chain(of_plans).chain(of_access).chain(of_renewals).chain(of_writes)
    {
        if !problems.contains(problem) {
            problems.push(problem.clone());
        }
    }
    problems
}

fn backoff(problems: &[Problem], tokens: &Tokens) -> Option<Backoff> {
    let costs_a_token = |problem: &Problem| match problem.reason {
        Reason::TokenRefused => true,
        Reason::PolicyDenied | Reason::NotConnected | Reason::AccessFailed => tokens.has_minted,
        _ => false,
    };
    let is_unchecked = matches!(tokens.access, Some(Access::Unchecked(_)));
    if problems.iter().any(costs_a_token) {
        Some(RETRY_MINTING)
    } else {
        (is_unchecked || problems.iter().any(|problem| problem.reason.is_transient()))
            .then_some(RETRY)
    }
}

fn next_deadline(
    source: &Reading,
    desired: &Desired,
    secrets: &[StoredSecret],
    now: Timestamp,
) -> Option<Duration> {
    let invitation_ends =
        source.invitation.iter().filter(|it| it.submission.is_none()).map(|it| it.expires.0);
    let renewals = secrets.iter().filter_map(|stored| token::expiring_token(desired, stored));
    let renewals = renewals.map(|(token, ttl)| renewal::due(&token, ttl));
    let rotate_every = desired.route().and_then(|route| route.mint.as_ref()?.rotate_every);
    let rotations = secrets.iter().filter_map(|stored| {
        Some(token::rotation::due(&stored.record().grant?, stored, rotate_every?))
    });
    // The status has to warn of an expiry in time.
    let credentials = secrets.iter().flat_map(|stored| stored.secret.credentials());
    let validities = credentials.filter_map(|(_, validity)| validity);
    let moments = invitation_ends
        .chain(renewals)
        .chain(rotations)
        .chain(validities.flat_map(|it| [it.notice(), it.end]));
    let delays = moments.filter_map(|moment| Duration::try_from(moment.duration_since(now)).ok());
    delays.map(|delay| delay.min(Duration::from_hours(24)) + Duration::from_secs(1)).min()
}

/// When to look at a minted token's account with the source's credential again.
fn next_access_check(
    desired: &Desired,
    tokens: &Tokens,
    secrets: &[StoredSecret],
    is_connected: impl Fn(&StoredSecret) -> bool,
) -> Option<Duration> {
    tokens.access.as_ref().and(desired.route()?.mint.as_ref())?;
    let grants = secrets.iter().filter_map(|stored| Some((stored, stored.record().grant?)));
    // The probe notices the loss of the shared account's token or binding. A dedicated account has
    // several bindings, and the probe uses only one.
    let intervals = grants.map(|(stored, grant)| {
        if is_connected(stored) && !grant.dedicated { PROBES_PER_ACCESS_CHECK } else { 1 }
    });
    Some(desired.settings.check_interval.saturating_mul(intervals.min()?))
}

fn notes(desired: &Desired, tokens: &Tokens, written: &[Written]) -> Vec<String> {
    let mut notes = Vec::new();
    if let DesiredSecret::Whole { template, route } = &desired.secret {
        notes.extend(template.notes.iter().cloned().chain(route.note.map(String::from)));
        let secrets =
            written.iter().filter_map(|it| it.target.owned()).map(|stored| &stored.secret);
        let misnamed = secrets.filter(|secret| {
            template.is_named && secret.text(field::NAME) != template.names.cluster
        });
        notes.extend(misnamed.map(|secret| {
            let delete = delete_command(&secret.namespace, &secret.name);
            format!("the cluster keeps its name, since a new one recreates workloads; to rename it all the same, run {delete}")
        }));
    }
    if let Some(Access::Unchecked(failure)) = &tokens.access {
        notes.push(format!(
            "the token is kept, but could not be checked with the source's credential: {failure}"
        ));
    }
    for Written { plan, secret, .. } in written {
        match (plan, secret) {
            (Plan::Observe(change), _) => notes.extend(remarks(change, |_| true)),
            // The webhook tells of affected Applications in an Event, once.
            (Plan::Nothing(change) | Plan::Write(change), _) => notes.extend(remarks(change, |rule| rule != rules::APPS_AFFECTED)),
            (Plan::Leave { kept: Some(_) }, Some(stored)) if !stored.record().unlisted => notes.push(format!(
                "Secret {} is no longer kept up to date; set spec.instances to keep or remove it",
                stored.secret.id()
            )),
            _ => {}
        }
    }
    notes
}

/// The core's warnings, and where a Secret that we adopted differs from one that we would make.
fn remarks(change: &Admitted, is_shown: fn(&str) -> bool) -> Vec<String> {
    let warnings = change.warnings.iter().filter(|warning| is_shown(&warning.rule));
    let mut remarks: Vec<_> = warnings.map(|warning| format!("warning: {warning}")).collect();
    let record = change.secret.record().unwrap_or_default();
    if !record.withheld_labels.is_empty() {
        let labels = Vec::from_iter(record.withheld_labels).join(", ");
        remarks.push(format!(
            "the Secret is taken over without the source's {labels}; spec.labels sets them"
        ));
    }
    if record.grant.is_some_and(|grant| !grant.dedicated) && !change.secret.namespaces().is_empty()
    {
        remarks.push(
            "the Secret is limited to namespaces, but its account is not; set spec.namespaces"
                .into(),
        );
    }
    remarks
}

fn observed(written: &Written) -> Option<String> {
    let Plan::Observe(change) = &written.plan else { return None };
    let (id, name) = (change.secret.id(), change.secret.text(field::NAME));
    Some(match Write::of(&written.target, &change.secret) {
        Write::Create => format!("would create Secret {id} for cluster {name}"),
        Write::Update(None) => format!("would leave Secret {id} as it is"),
        Write::Update(Some(changes)) => format!("would update {changes} in Secret {id}"),
        Write::Adopt(None) => format!("would take over Secret {id} unchanged"),
        Write::Adopt(Some(changes)) => format!("would take over Secret {id} and update {changes}"),
    })
}

/// The reason and the note of an Event, if the write merits one.
fn event(written: &Written) -> Option<(&'static str, String)> {
    let secret = &written.secret.as_ref().filter(|_| written.problem.is_none())?.secret;
    let (id, name) = (secret.id(), secret.text(field::NAME));
    Some(match Write::of(&written.target, secret) {
        Write::Create => ("Created", format!("Secret {id} registers cluster {name}")),
        Write::Update(changes) => ("Updated", format!("Changed {} in Secret {id}", changes?)),
        Write::Adopt(None) => ("Adopted", format!("Took over Secret {id} unchanged")),
        Write::Adopt(Some(changes)) => {
            ("Adopted", format!("Took over Secret {id} and changed {changes}"))
        }
    })
}

/// What a write does, with the fields that it changes.
enum Write {
    Create,
    Update(Option<String>),
    Adopt(Option<String>),
}

impl Write {
    fn of(target: &Target, next: &ClusterSecret) -> Self {
        let Some(stored) = target.stored() else { return Self::Create };
        let changes =
            Some(plan::changes(&stored.secret, next).join(", ")).filter(|it| !it.is_empty());
        if target.owned().is_some() { Self::Update(changes) } else { Self::Adopt(changes) }
    }
}
