//! User stories, run against real API servers and a real Argo CD, with `manifests/install.yaml`
//! applied unchanged and the real binary holding its ServiceAccount's rights.

mod adoption;
mod argocd_writes;
mod availability;
mod certificates;
mod change;
mod credentials;
mod disasters;
mod entrances;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod generate;
mod guard;
mod impact;
mod install;
mod join;
mod metadata;
mod network;
mod observe;
mod policy;
mod providers;
mod remedies;
mod removal;
mod samples;
mod see;
mod stage;
mod takeover;
mod tenants;
mod tokens;
mod traffic;
mod uniqueness;
mod upgrade;
mod wire;
