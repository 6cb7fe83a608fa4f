//! Reads the policy from disk.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::policy::Policy;

/// As much as a ConfigMap holds.
const MAX_BYTES: u64 = 1 << 20;

/// Without a file, the built-in defaults apply.
pub fn load(path: Option<&Path>) -> anyhow::Result<Policy> {
    let Some(path) = path else { return Ok(Policy::default()) };
    Policy::parse(&read(path)?).with_context(|| format!("policy {}", path.display()))
}

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{} is over the limit of 1 MiB", path.display());
    Ok(bytes)
}
