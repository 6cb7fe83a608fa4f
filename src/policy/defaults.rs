//! The metadata that a cluster Secret gains on its way in.
//!
//! Only absent keys are added, and the result depends on neither the time nor later writers, so
//! repeating an apply changes nothing and GitOps tools see no drift.

use super::Policy;
use crate::cluster::{Metadata, RawSecret, Requester, keys, last_applied};
use crate::config::Mode;

/// Put back when an update drops them, as `argocd cluster set --annotation` does.
const RESTORED: [&str; 5] =
    [keys::MANAGED_BY, keys::PROTECTED, keys::REGISTRATION, keys::RECORD, keys::GRANT];

/// Without a `requester`, as for a file, the creator is not known and so not stamped.
pub fn apply(
    secret: &mut RawSecret,
    previous: Option<&RawSecret>,
    policy: &Policy,
    requester: Option<&Requester>,
) {
    let settings = policy.settings(&secret.namespace);
    if settings.mode == Mode::Audit {
        return;
    }
    if let Some(applied) = secret.annotations.get_mut(keys::LAST_APPLIED)
        && let Some(blanked) = last_applied::blank(applied)
    {
        *applied = blanked;
    }
    let ours = requester.is_some_and(|requester| requester.is_us);
    let skipped = is_skipped(secret, policy, requester);
    if let Some(previous) = previous {
        for key in RESTORED {
            // The reconciler drops its own marks when it lets a Secret go. A writer that is
            // skipped would see a restored stamp as drift, but still may not shed protection.
            let optional = ours || skipped && !previous.is_generated();
            // Dropping a `false` puts the Secret back under the policy's selectors.
            let is_due =
                if key == keys::PROTECTED { previous.asks_for_protection() } else { !optional };
            if let Some(value) = previous.annotations.get(key).filter(|_| is_due) {
                secret.annotations.entry(key.to_owned()).or_insert_with(|| value.clone());
            }
        }
    }
    if skipped || ours && secret.is_draining() {
        return;
    }
    add_absent(&mut secret.labels, &settings.labels.defaults);
    add_absent(&mut secret.annotations, &settings.annotations.defaults);
    if let Some(requester) = requester {
        let manager = implied_manager(previous, requester);
        secret.annotations.entry(keys::MANAGED_BY.to_owned()).or_insert_with(|| manager.to_owned());
    }
    settings.computed.add_absent(secret, policy);
}

/// Who manages a Secret that does not say.
pub(super) fn implied_manager<'a>(
    previous: Option<&'a RawSecret>,
    requester: &'a Requester,
) -> &'a str {
    let declared =
        previous.filter(|old| !old.is_generated()).and_then(|old| old.annotation(keys::MANAGED_BY));
    match (declared, previous) {
        (Some(manager), _) => manager,
        (None, None) if requester.username != keys::MANAGED_BY_US => &requester.username,
        _ => keys::UNKNOWN_MANAGER,
    }
}

fn is_skipped(secret: &RawSecret, policy: &Policy, requester: Option<&Requester>) -> bool {
    let skip = &policy.spec.mutation.skip;
    skip.selector.as_ref().is_some_and(|selector| selector.matches(&secret.labels))
        || requester
            .is_some_and(|requester| crate::config::is_among(requester, &skip.users, &skip.groups))
}

fn add_absent(metadata: &mut Metadata, defaults: &Metadata) {
    for (key, value) in defaults {
        metadata.entry(key.clone()).or_insert_with(|| value.clone());
    }
}
