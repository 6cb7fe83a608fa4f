//! Reads the policy from disk.

use std::path::Path;

use anyhow::Context;

use crate::k8s::reload;
use crate::policy::Policy;

/// Without a file, the built-in defaults apply.
pub fn load(path: Option<&Path>) -> anyhow::Result<Policy> {
    let Some(path) = path else { return Ok(Policy::default()) };
    Policy::parse(&reload::read(path)?).with_context(|| format!("policy {}", path.display()))
}
