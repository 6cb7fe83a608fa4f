//! What a change to a cluster Secret will do to Argo CD's Applications.
//!
//! Each ApplicationSet is expanded for this one cluster, before and after the change, and the
//! difference is laid over the Applications that really exist. What only Argo CD can see, such as
//! the folders of a Git repository, stays symbolic (see [`term`]). Where the answer depends on it,
//! the forecast says so and does not guess.

mod access;
mod application;
mod argo_apps;
mod change;
mod clusters;
pub mod controller;
mod effect;
mod generator;
mod go;
mod outcome;
mod patch;
mod project;
mod row;
mod selector;
mod set;
mod template;
mod term;
#[cfg(test)]
mod tests;

pub use application::Application;
pub use argo_apps::ArgoApps;
pub use change::{Edit, Verb};
pub use controller::ControllerSettings;
pub use outcome::Impact;
#[cfg(test)]
pub use outcome::{Effect, Resources, Uncertainty};
pub use project::Project;
pub use set::ApplicationSet;

use serde_json::Value;

/// Argo CD treats an absent string as an empty one.
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
