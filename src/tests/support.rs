//! Building Secrets, and judging them as the webhook does.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::fixtures::fill;
use crate::cluster::{ClusterSecret, RawSecret, Requester, field, keys};
use crate::policy::{Facts, Finding, Identity, Policy, UniquenessIndex, defaults, evaluate};

pub const NOTHING: [&str; 0] = [];
pub const INSECURE: &str = r#"{"bearerToken": "t", "tlsClientConfig": {"insecure": true}}"#;

/// A Secret that no rule objects to.
pub fn secret() -> RawSecret {
    RawSecret { namespace: "argocd".into(), name: "cluster-alpha".into(), ..RawSecret::default() }
        .labelled(keys::TYPE, keys::TYPE_CLUSTER)
        .with(field::NAME, "alpha")
        .with(field::SERVER, "https://alpha.example:6443")
        .with(field::CONFIG, r#"{"bearerToken": "t"}"#)
}

pub fn configured(config: &str) -> RawSecret {
    secret().with(field::CONFIG, fill(config))
}

pub trait Edit {
    fn with(self, path: &str, value: impl Into<Vec<u8>>) -> Self;
    fn labelled(self, key: &str, value: &str) -> Self;
    fn annotated(self, key: &str, value: &str) -> Self;
    fn named(self, namespace: &str, name: &str) -> Self;
}

impl Edit for RawSecret {
    fn with(mut self, path: &str, value: impl Into<Vec<u8>>) -> Self {
        self.set(path, value);
        self
    }

    fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    fn annotated(mut self, key: &str, value: &str) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    fn named(self, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..self }
    }
}

/// The policy whose `spec` holds these fields, in YAML's flow style.
pub fn policy(fields: &str) -> Policy {
    Policy::parse(format!("spec: {{{fields}}}").as_bytes()).unwrap()
}

pub fn now() -> Facts {
    Facts::at(Timestamp::now())
}

pub fn by(username: &str, groups: &[&str]) -> Facts {
    let groups = groups.iter().map(ToString::to_string).collect();
    let requester = Requester { username: username.into(), groups, is_us: false };
    Facts { requester: Some(requester), ..now() }
}

pub fn beside(secret: &RawSecret, neighbours: &[RawSecret]) -> Facts {
    let (mut uniqueness, mut facts) = (UniquenessIndex::default(), now());
    neighbours.iter().for_each(|neighbour| uniqueness.insert(&Identity::of(neighbour)));
    uniqueness.add_neighbours(&Identity::of(secret), &mut facts);
    facts
}

/// Applies the defaults, then evaluates.
pub fn admit(
    secret: &RawSecret,
    previous: Option<&RawSecret>,
    policy: &Policy,
    facts: &Facts,
) -> Vec<Finding> {
    let mut secret = secret.clone();
    defaults::apply(&mut secret, previous, policy, facts.requester.as_ref());
    let previous = previous.cloned().map(ClusterSecret::from);
    evaluate(&secret.into(), previous.as_ref(), policy, facts)
}

/// Each finding as `deny tls-insecure`.
pub fn verdicts(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(|found| format!("{} {}", found.action.as_str(), found.rule)).collect()
}

pub fn create(secret: &RawSecret, policy: &Policy) -> Vec<String> {
    verdicts(&admit(secret, None, policy, &now()))
}

pub fn update(old: &RawSecret, new: &RawSecret, policy: &Policy) -> Vec<String> {
    verdicts(&admit(new, Some(old), policy, &now()))
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files under a folder of the repository that have this extension, each with its text.
pub fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let entries = walkdir::WalkDir::new(in_repository(folder)).sort_by_file_name().into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}
