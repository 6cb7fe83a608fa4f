//! The built-in rules, a file per subject. Each carries its own manual page.

mod credentials;
mod exec;
mod ignored;
mod impact;
mod name;
mod ownership;
mod plugin;
mod report;
mod schema;
mod scope;
mod server;
mod tls;
mod unseen;

pub(super) use impact::ON_DELETION;
pub(super) use ownership::UNLABELLED;
use report::Report;
pub(super) use report::{Detection, Subject};

/// The highest `since` of any rule, and so the highest `spec.version`.
pub const VERSION: u32 = 2;

pub const EXEC_NOT_ALLOWED: &str = exec::NOT_ALLOWED.id;
pub const MANAGED_BY: &str = ownership::MANAGED_BY.id;
pub const SERVER_NOT_ALLOWED: &str = server::NOT_ALLOWED.id;
pub const DUPLICATE_SERVER: &str = server::DUPLICATE.id;
pub const DUPLICATE_NAME: &str = name::DUPLICATE.id;
pub const LABEL_REQUIRED: &str = ownership::LABEL_REQUIRED.id;
pub const NOT_CHECKED: &str = unseen::NOT_CHECKED.id;
pub const PROJECT_UNKNOWN: &str = scope::PROJECT_UNKNOWN.id;
pub const PROTECTED: &str = impact::PROTECTED.id;
pub const APPS_AFFECTED: &str = impact::APPS_AFFECTED.id;

/// Users name these ids in policies and alerts, so none may change. Give a new rule the next
/// `since`, and it will not start denying on an upgrade.
pub const ALL: &[Rule] = &[
    schema::SYNTAX,
    schema::AMBIGUOUS,
    ignored::MISPLACED,
    ignored::UNKNOWN,
    schema::UNSUPPORTED,
    schema::METADATA_INVALID,
    unseen::NOT_CHECKED,
    server::INVALID,
    server::PLAINTEXT,
    server::LINK_LOCAL,
    server::NOT_ALLOWED,
    server::DUPLICATE,
    server::PROXY_INVALID,
    server::LOOPBACK,
    name::INVALID,
    name::RESERVED,
    name::DUPLICATE,
    name::UNPORTABLE,
    tls::CA_INVALID,
    tls::KEYPAIR_INVALID,
    tls::CONFLICT,
    tls::INSECURE,
    credentials::INVALID,
    credentials::EXPIRED,
    credentials::REMOVED,
    credentials::MISSING,
    credentials::SHADOWED,
    credentials::EXPIRING,
    credentials::SHORT_LIVED,
    exec::NOT_ALLOWED,
    scope::NAMESPACES_INVALID,
    scope::CLUSTER_RESOURCES_INVALID,
    scope::SHARD_INVALID,
    scope::SHARD_OUT_OF_RANGE,
    scope::SHARD_CONFLICT,
    scope::PROJECT_UNKNOWN,
    scope::PROJECT_UNLIMITED,
    scope::RECONCILE_SKIPPED,
    ownership::LABEL_REQUIRED,
    ownership::MANAGED_BY,
    ownership::GENERATED_EDIT,
    impact::PROTECTED,
    impact::APPS_AFFECTED,
];

pub struct Rule {
    pub id: &'static str,
    pub subject: &'static str,
    pub severity: Severity,
    /// The policy version that introduced it.
    pub since: u32,
    /// What it finds, in one line.
    pub summary: &'static str,
    /// What goes wrong without it.
    pub why: &'static str,
    /// A finding may give more exact advice.
    pub fix: &'static str,
    check: fn(&Subject, &mut Report),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Severity {
    Deny,
    /// Warns under `baseline` and denies under `restricted`.
    Risky,
    Warn,
    Off,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_unique_and_versions_known() {
        let ids: std::collections::BTreeSet<_> = ALL.iter().map(|rule| rule.id).collect();
        assert_eq!(ids.len(), ALL.len());
        assert_eq!(ALL.iter().map(|rule| rule.since).max(), Some(VERSION));
    }
}
