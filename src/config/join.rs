//! Invitations, by which a cluster registers itself.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::pattern::HumanDuration;

/// Invitations, by which a cluster registers itself.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Join {
    /// The hub's API server, as a joining cluster's admin reaches it.
    #[serde(rename = "hubURL")]
    pub hub_url: Option<String>,
    /// How long an invitation stays open unless it says otherwise. Default 1h.
    pub ttl: Option<HumanDuration>,
    /// Holds every submission until it is approved, whatever its invitation says.
    pub require_approval: bool,
}
