//! Who makes a write, as the API server names them.

use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Requester {
    pub username: String,
    pub groups: Vec<String>,
    /// The request comes from the reconciler.
    #[serde(skip)]
    pub is_us: bool,
}
