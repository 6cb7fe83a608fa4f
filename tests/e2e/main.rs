//! User stories, run against real API servers and a real Argo CD, with `manifests/install.yaml`
//! applied unchanged and the real binary holding its ServiceAccount's rights.

mod access;
mod adoption;
mod argocd_writes;
mod availability;
mod certificates;
mod change;
mod credentials;
mod custom_sources;
mod disasters;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod fleet_health;
mod gardener;
mod generate;
mod gitops_bridge;
mod gke;
mod guard;
mod guardrails;
mod hub_policy;
mod impact;
mod install;
mod isolation;
mod join;
mod last_good_policy;
mod memory;
mod metadata;
mod network;
mod observe;
mod policy;
mod presets;
mod providers;
mod record;
mod remedies;
mod removal;
mod same_findings;
mod samples;
mod silence;
mod split;
mod support;
mod takeover;
mod tenants;
mod tokens;
mod uniqueness;
mod upgrade;
