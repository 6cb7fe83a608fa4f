//! What Argo CD manages in the cluster, and which controller does it.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::{ClusterSecret, field, keys, text};
use crate::config::scalar::Version;

pub const SKIP_RECONCILE_SINCE: Version = Version(3, 4);

pub const NAMESPACES_INVALID: Rule = Rule {
    id: "namespaces-invalid",
    subject: "Scope",
    severity: Severity::Deny,
    since: 1,
    summary: "`namespaces` is not a comma-separated list of namespace names",
    why: "Argo CD takes each entry literally, `*` included, and then manages none of the \
          namespaces that you meant.",
    fix: "list exact names with commas between them; for every namespace, leave the key out",
    check: namespaces_invalid,
};

fn namespaces_invalid(&Subject { secret, .. }: &Subject, report: &mut Report) {
    let namespaces = secret.namespaces();
    if namespaces.is_empty() && secret.text(field::NAMESPACES).contains(',') {
        report.add(field::NAMESPACES, "the list names no namespace, which Argo CD reads as all");
    }
    if secret.text(field::NAMESPACES).trim_start().starts_with('[') {
        let message = "this is a JSON list, and Argo CD only splits on commas";
        report.add(field::NAMESPACES, message).value(&namespaces);
        return;
    }
    for name in namespaces.iter().filter(|name| !text::is_dns_label(name)) {
        let hint = if name.contains('*') {
            ": * is not a wildcard here"
        } else if name.contains([' ', '\n', ';']) {
            ": only commas separate names"
        } else {
            ""
        };
        let message = format!("{} is not a namespace name{hint}", text::quoted(name));
        report.add(field::NAMESPACES, message).value([name]);
    }
}

pub const CLUSTER_RESOURCES_INVALID: Rule = Rule {
    id: "cluster-resources-invalid",
    subject: "Scope",
    severity: Severity::Deny,
    since: 1,
    summary: "`clusterResources` is neither `true` nor false",
    why: "Anything but exactly `true` is read as false, and cluster-scoped resources fail to sync.",
    fix: "write exactly \"true\" or \"false\"",
    check: |subject, report| {
        let value = subject.secret.text(field::CLUSTER_RESOURCES);
        let means_false = ["", "false", "no", "0"].contains(&&*value.trim().to_lowercase());
        if value != "true" && !means_false {
            let message = format!("{} is read as false", text::quoted(&value));
            report.add(field::CLUSTER_RESOURCES, message).value([&*value]);
        }
    },
};

pub const SHARD_INVALID: Rule = Rule {
    id: "shard-invalid",
    subject: "Scope",
    severity: Severity::Deny,
    since: 1,
    summary: "`shard` is not a whole number from 0",
    why: "No controller takes a negative shard, so its Applications never get a status or an \
          error. Anything that is not a number is ignored.",
    fix: "give the shard's number, counted from 0, or leave the key out",
    check: |&Subject { secret, .. }, report| {
        let value = secret.text(field::SHARD);
        let problem = match secret.shard() {
            Some(..0) => "is negative, so no controller would manage the cluster",
            None if !value.is_empty() => "is not a number, so it would be ignored",
            _ => return,
        };
        report.add(field::SHARD, format!("{} {problem}", text::quoted(&value))).value([&*value]);
    },
};

pub const SHARD_OUT_OF_RANGE: Rule = Rule {
    id: "shard-out-of-range",
    subject: "Scope",
    severity: Severity::Warn,
    since: 1,
    summary: "`shard` is beyond the instance's number of shards",
    why: "The cluster silently falls to shard 0.",
    fix: "if Argo CD has more controller replicas, set instances[].shards in the policy; otherwise \
          choose a lower shard",
    check: |&Subject { secret, settings, .. }, report| {
        if let Some(shard) = secret.shard().filter(|&shard| shard >= settings.shards.into()) {
            let shards = text::count(settings.shards as usize, "shard");
            let message = format!("with {shards}, shard {shard} falls to shard 0");
            report.add(field::SHARD, message).value([shard.to_string()]);
        }
    },
};

pub const SHARD_CONFLICT: Rule = Rule {
    id: "shard-conflict",
    subject: "Scope",
    severity: Severity::Risky,
    since: 2,
    summary: "Secrets with the same `server` are not pinned to the same shard",
    why: "Argo CD caches a cluster by its server, and picks one of the Secrets at each lookup. Its \
          Applications then move between controllers, or are left to none. This matters where \
          `duplicate-server` is exempted.",
    fix: "give every Secret with this server the same shard",
    check: |&Subject { secret, settings, facts, .. }, report| {
        let own = secret.shard();
        // Without a shard, Argo CD derives one from each Secret's UID.
        let may_differ =
            |other: Option<i64>| other != own || (own.is_none() && settings.shards > 1);
        let others = super::server::duplicates(secret, &facts.same_server);
        if let Some(other) = others.filter(|it| may_differ(it.shard)).min_by_key(|it| &it.name) {
            let shard = |it: Option<i64>| it.map_or("no shard".into(), |n| format!("shard {n}"));
            let (name, theirs, ours) = (&other.name, shard(other.shard), shard(own));
            let message =
                format!("Secret {name} has this server with {theirs}, and this has {ours}");
            report.add(field::SHARD, message).value([ours]);
        }
    },
};

pub const PROJECT_UNLIMITED: Rule = Rule {
    id: "project-unlimited",
    subject: "Scope",
    severity: Severity::Warn,
    since: 2,
    summary: "`project` is set without `namespaces`",
    why: "Scoping a cluster to a project adds a destination to that project. Without `namespaces` \
          it covers every namespace, `kube-system` included, whatever the project's own \
          destinations allow.",
    fix: "if the whole cluster is this project's, exempt the Secret. Otherwise set namespaces, \
          which limits every project on this cluster; or list the destinations in the AppProject, \
          and then remove project",
    check: |&Subject { secret, .. }, report| {
        let project = secret.text(field::PROJECT);
        if !project.is_empty() && secret.namespaces().is_empty() {
            let message = "without namespaces, this project may deploy to every namespace";
            report.add(field::PROJECT, message).value([&*project]);
        }
    },
};

pub const PROJECT_UNKNOWN: Rule = Rule {
    id: "project-unknown",
    subject: "Scope",
    severity: Severity::Risky,
    since: 1,
    summary: "`project` names an AppProject that does not exist",
    why: "Whoever later creates a project of that name is granted the cluster. Only a live hub \
          can tell, so `check` on files does not report this.",
    fix: "create the AppProject first, or correct the name",
    check: |&Subject { secret, facts, .. }, report| {
        let project = secret.text(field::PROJECT);
        if !project.is_empty() && facts.project_exists == Some(false) {
            let message = format!("there is no AppProject {}", text::quoted(&project));
            report.add(field::PROJECT, message).value([&*project]);
        }
    },
};

pub const RECONCILE_SKIPPED: Rule = Rule {
    id: "reconcile-skipped",
    subject: "Scope",
    severity: Severity::Warn,
    since: 1,
    summary: "The `skip-reconcile` annotation is on",
    why: "The cluster is listed as usual, but its Applications are never synced. A Secret with \
          argocd-agent's label is not reported, since its agent syncs them.",
    fix: "remove the annotation when the cluster should sync again",
    check: |&Subject { secret, settings, .. }, report| {
        let has_agent = secret.labels.contains_key(keys::AGENT_NAME);
        if skips_reconcile(secret) && !has_agent && settings.version >= SKIP_RECONCILE_SINCE {
            let message = "Argo CD will not reconcile this cluster's Applications";
            report.add(field::annotation(keys::SKIP_RECONCILE), message);
        }
    },
};

pub fn skips_reconcile(secret: &ClusterSecret) -> bool {
    matches!(
        secret.annotation(keys::SKIP_RECONCILE),
        Some("1" | "t" | "T" | "true" | "True" | "TRUE")
    )
}
