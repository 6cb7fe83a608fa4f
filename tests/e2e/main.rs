//! User stories, run against real API servers and a real Argo CD, with `manifests/install.yaml`
//! applied unchanged and the real binary holding its ServiceAccount's rights.

mod argocd_writes;
mod availability;
mod certificates;
mod disasters;
mod entrances;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod generate;
mod guard;
mod impact;
mod install;
mod join;
mod observe;
mod policy;
mod removal;
mod stage;
mod traffic;
mod uniqueness;
mod wire;
