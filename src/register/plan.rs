//! Works out the next state of one Secret, and has the core judge it. Pure.

use std::collections::BTreeSet;

use super::intent::{Intent, Sighting};
use super::target::Stored;
use super::{Problem, Reason};
use crate::cluster::address::Url;
use crate::cluster::config::{Config, UNSEEN};
use crate::cluster::record::{Grant, Hold, Owned, Record};
use crate::cluster::{ClusterSecret, Metadata, RawSecret, field, keys};
use crate::policy::{self, Facts, Finding, Policy, Requester, defaults, rules};

/// Everything that goes into a Secret.
#[derive(Clone, Copy)]
pub struct Desired<'a> {
    pub intent: &'a Intent,
    pub sighting: &'a Sighting,
    pub instance: &'a str,
    pub server: &'a str,
    pub config: &'a Config,
    pub grant: Option<&'a Grant>,
}

pub struct Plan {
    /// `None` if nothing may be written. It can equal what is stored.
    pub next: Option<ClusterSecret>,
    /// Why `next` falls short of what is desired.
    pub problem: Option<Problem>,
    pub warnings: Vec<Finding>,
    /// The change would, or might, make ApplicationSets delete Applications.
    pub deletes_applications: bool,
}

pub struct Judge<'a> {
    pub policy: &'a Policy,
    pub us: &'a Requester,
    /// The facts about a Secret that replaces the stored one.
    pub facts: &'a (dyn Fn(&RawSecret) -> Facts + Sync),
}

pub fn plan(desired: Desired, stored: Option<&Stored>, judge: &Judge) -> Plan {
    let whole = judge.judge(render(desired, stored), stored);
    match (whole.problem, stored) {
        (Some(problem), Some(stored)) => {
            let hold = (problem.reason == Reason::ChangeHeld).then_some(Hold::Protected);
            hold_back(desired, stored, problem, hold, judge)
        }
        (problem, _) => Plan { problem, ..whole },
    }
}

/// Leaves the Secret as it is but for its credentials: a change that has to wait must not cost
/// Argo CD its access.
pub fn hold_back(
    desired: Desired,
    stored: &Stored,
    problem: Problem,
    hold: Option<Hold>,
    judge: &Judge,
) -> Plan {
    let (old, mut next) = (&stored.secret, stored.secret.raw().clone());
    let mut record =
        Record { held: hold, ..desired.sighting.update(stored.record(), &stored.uid()) };
    let mut attempts = Vec::new();
    if stored.registration().as_ref() == Some(&desired.intent.registration) && old.is_cluster() {
        attempts.push(with_record(next.clone(), &record));
        if is_same_cluster(old, desired.server, desired.config) {
            set_config(&mut next, desired.config, Some(old));
            record.grant = desired.grant.cloned();
            attempts.push(with_record(next, &record));
        }
    }
    let next =
        attempts.into_iter().rev().find_map(|attempt| judge.judge(attempt, Some(stored)).next);
    Plan { next, problem: Some(problem), warnings: Vec::new(), deletes_applications: false }
}

/// What would refuse a new Secret, whatever its server and credential turn out to be.
pub fn foresee(
    intent: &Intent,
    sighting: &Sighting,
    instance: &str,
    judge: &Judge,
) -> Option<Problem> {
    let config = &Config::default();
    let mut next =
        render(Desired { intent, sighting, instance, server: UNSEEN, config, grant: None }, None);
    next.set(field::CONFIG, UNSEEN);
    defaults::apply(&mut next, None, judge.policy, Some(judge.us));
    let facts = Facts { requester: Some(judge.us.clone()), ..(judge.facts)(&next) };
    let next = ClusterSecret::from_template(next);
    let mut denials = policy::evaluate(&next, None, judge.policy, &facts);
    denials.retain(|finding| finding.denies() && finding.rule != rules::NOT_CHECKED);
    duplicate(&next, None, &facts).or_else(|| denial(&denials))
}

impl Judge<'_> {
    fn judge(&self, mut next: RawSecret, stored: Option<&Stored>) -> Plan {
        let previous = stored.map(|stored| &stored.secret).filter(|secret| secret.is_cluster());
        defaults::apply(&mut next, previous.map(ClusterSecret::raw), self.policy, Some(self.us));
        let facts = Facts { requester: Some(self.us.clone()), ..(self.facts)(&next) };
        let next = ClusterSecret::from(next);
        let findings = policy::evaluate(&next, previous, self.policy, &facts);
        let (denials, warnings): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::denies);
        let problem = denial(&denials).or_else(|| duplicate(&next, previous, &facts));
        Plan {
            next: problem.is_none().then_some(next),
            problem,
            warnings,
            deletes_applications: facts
                .impact
                .is_some_and(|impact| impact.deletes_applications() || !impact.unknown.is_empty()),
        }
    }
}

fn denial(denials: &[Finding]) -> Option<Problem> {
    let only = |ids: &[&str]| denials.iter().all(|finding| ids.contains(&&*finding.rule));
    let findings = denials.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
    Some(match denials {
        [] => return None,
        _ if only(&[rules::DUPLICATE_SERVER, rules::DUPLICATE_NAME]) => {
            // The rules' own advice is for the author of a Secret.
            let fix = "if that is this cluster, hand it over with `clusterwarden adopt`";
            let advised = |finding: &Finding| Finding { fix: fix.into(), ..finding.clone() };
            let findings: Vec<_> = denials.iter().map(|f| advised(f).to_string()).collect();
            Reason::Duplicate.because(findings.join("; "))
        }
        _ if only(&[rules::PROTECTED]) => Reason::ChangeHeld.because(findings),
        _ => Reason::PolicyDenied.because(findings),
    })
}

/// A person may be allowed a duplicate. We never write one, whatever the mode.
fn duplicate(
    next: &ClusterSecret,
    previous: Option<&ClusterSecret>,
    facts: &Facts,
) -> Option<Problem> {
    let keys = [
        (field::SERVER, rules::DUPLICATE_SERVER, &facts.same_server),
        (field::NAME, rules::DUPLICATE_NAME, &facts.same_name),
    ];
    keys.into_iter().find_map(|(path, rule, holders)| {
        let holder =
            holders.first().filter(|_| previous.is_none_or(|old| !old.agrees_with(next, path)))?;
        Some(Reason::Duplicate.because(format!(
            "{path}: [{rule}] Secret {} already has this {}",
            holder.name,
            field::leaf(path)
        )))
    })
}

/// Sets our keys, drops those that we set before and no longer want, and leaves all others.
fn render(desired: Desired, stored: Option<&Stored>) -> RawSecret {
    let (intent, old) = (desired.intent, stored.map(|stored| &stored.secret));
    let mut next = old.map_or_else(
        || RawSecret {
            namespace: desired.instance.into(),
            name: intent.secret_name.clone(),
            ..RawSecret::default()
        },
        |old| old.raw().clone(),
    );
    let before = stored.map(Stored::record).unwrap_or_default();
    let mut record =
        desired.sighting.update(before.clone(), &stored.map(Stored::uid).unwrap_or_default());
    (record.grant, record.held) = (desired.grant.cloned(), None);

    // Taking over must not change which Applications select the cluster.
    // A label that the Secret lacked, or had otherwise, flows once the source changes it.
    let is_takeover = old.is_some_and(|old| !old.is_generated());
    let mut labels = intent.labels.clone();
    let withheld = labels.extract_if(.., |key, value| {
        !intent.insisted.contains(key)
            && next.labels.get(key) != Some(value)
            && (is_takeover || before.yields.contains(&format!("{key}={value}")))
    });
    record.yields = withheld.map(|(key, value)| format!("{key}={value}")).collect();
    record.owns = Owned {
        labels: replace_owned(&mut next.labels, &before.owns.labels, labels),
        annotations: replace_owned(
            &mut next.annotations,
            &before.owns.annotations,
            intent.annotations.clone(),
        ),
        data: [field::SERVER, field::NAME, field::CONFIG]
            .map(|path| field::leaf(path).to_owned())
            .into(),
    };
    next.labels.insert(keys::TYPE.into(), keys::TYPE_CLUSTER.into());
    next.annotations.retain(|key, _| ![keys::ADOPT, keys::RELEASE].contains(&&**key));
    // Mutation puts a dropped protection back, so giving it up has to be said.
    if old.is_some_and(|old| old.asks_for_protection()) {
        next.annotations.entry(keys::PROTECTED.into()).or_insert_with(|| "false".into());
    }
    next.annotations.insert(keys::MANAGED_BY.into(), keys::US.into());
    next.annotations.insert(keys::REGISTRATION.into(), intent.registration.to_string());

    // Argo CD knows a cluster by its exact name and server, so an equivalent is left as written.
    if record.name.is_empty() {
        record.name = old
            .map_or_else(|| intent.cluster_name.clone(), |old| old.text(field::NAME).into_owned());
    }
    next.set(field::NAME, &*record.name);
    if old.is_none_or(|old| !is_same_server(&old.server(), desired.server)) {
        next.set(field::SERVER, desired.server.trim_end_matches('/'));
    }
    set_config(&mut next, desired.config, old);
    for (path, value) in [
        (field::PROJECT, &intent.project),
        (field::NAMESPACES, &intent.namespaces),
        (field::CLUSTER_RESOURCES, &intent.cluster_resources),
        (field::SHARD, &intent.shard),
    ] {
        let key = field::leaf(path);
        record.owns.data.extend(value.as_ref().map(|_| key.to_owned()));
        let mut wanted = RawSecret::default();
        wanted.set(path, value.clone().unwrap_or_default());
        let ours = value.is_some() || before.owns.data.contains(key);
        if ours && old.is_none_or(|old| !old.agrees_with(&wanted.clone().into(), path)) {
            next.set(path, wanted.bytes(path));
        }
    }
    with_record(next, &record)
}

fn replace_owned(
    metadata: &mut Metadata,
    owned: &BTreeSet<String>,
    wanted: Metadata,
) -> BTreeSet<String> {
    metadata.retain(|key, _| !owned.contains(key));
    let keys = wanted.keys().cloned().collect();
    metadata.extend(wanted);
    keys
}

/// Any change to `config` makes Argo CD rebuild the cluster's cache, so its bytes change only
/// with its meaning.
pub fn set_config(next: &mut RawSecret, config: &Config, old: Option<&ClusterSecret>) {
    if old.and_then(ClusterSecret::config) != Some(config) {
        next.set(field::CONFIG, config.to_json().expose().to_string());
    }
}

pub fn with_record(mut secret: RawSecret, record: &Record) -> RawSecret {
    secret.annotations.insert(keys::RECORD.into(), record.to_annotation());
    secret
}

/// A cluster that has moved is known by its CA.
pub fn is_same_cluster(secret: &ClusterSecret, server: &str, route: &Config) -> bool {
    let ca = &route.tls.ca;
    is_same_server(&secret.server(), server)
        || !ca.is_empty() && secret.config().is_some_and(|config| config.tls.ca == *ca)
}

/// Whether two addresses differ at most in case, a default port or trailing slashes.
pub fn is_same_server(a: &str, b: &str) -> bool {
    let parts = |address: &str| {
        let url = Url::parse(address).ok().filter(|url| !url.has_userinfo)?;
        let query = address.find(['?', '#']).map(|start| address[start..].to_owned());
        Some((url.effective_port(), url.scheme, url.host, url.path, query))
    };
    a == b || parts(a).is_some_and(|a| Some(a) == parts(b))
}

/// What a write changes, by name only.
pub fn changes(old: &ClusterSecret, next: &ClusterSecret) -> Vec<String> {
    let differing = |noun: &str, old: &Metadata, next: &Metadata| {
        let keys: BTreeSet<_> =
            old.keys().chain(next.keys()).filter(|&key| old.get(key) != next.get(key)).collect();
        let keys = keys
            .into_iter()
            .filter(|key| !key.starts_with("clusterwarden.io/") || *key == keys::PROTECTED);
        keys.map(|key| format!("{noun} {key}")).collect::<Vec<_>>()
    };
    let data = field::ALL
        .iter()
        .filter(|&&path| field::parent(path) == "data" && !old.agrees_with(next, path));
    let data = data.map(|path| field::leaf(path).to_owned());
    data.chain(differing("label", &old.labels, &next.labels))
        .chain(differing("annotation", &old.annotations, &next.annotations))
        .collect()
}
