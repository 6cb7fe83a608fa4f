//! What service accounts asked of an API server, from its audit log.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;

use crate::object::text;

pub const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ['system:serviceaccounts']}
";

/// One request. Fields that do not apply are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub verb: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub code: u16,
    pub dry_run: bool,
    pub received: Timestamp,
}

pub fn requests_by(log: &str, username: &str) -> Vec<Request> {
    // A watch is logged when it starts and again when it ends.
    let mut seen = HashSet::new();
    log.lines()
        // The first and last lines may be cut.
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|event| event["user"]["username"] == username)
        .filter(|event| seen.insert(text(event, "/auditID").to_owned()))
        .map(|event| Request {
            verb: text(&event, "/verb").into(),
            resource: text(&event, "/objectRef/resource").into(),
            subresource: text(&event, "/objectRef/subresource").into(),
            namespace: text(&event, "/objectRef/namespace").into(),
            name: text(&event, "/objectRef/name").into(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default() as u16,
            dry_run: text(&event, "/requestURI").contains("dryRun=All"),
            received: text(&event, "/requestReceivedTimestamp").parse().expect("a timestamp"),
        })
        .collect()
}
