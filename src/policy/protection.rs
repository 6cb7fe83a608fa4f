//! Which cluster Secrets are protected.

use super::Policy;
use crate::cluster::{RawSecret, keys};

/// By its annotation, or by a selector of the policy unless the annotation says `"false"`.
pub fn is_protected(secret: &RawSecret, policy: &Policy) -> bool {
    secret.asks_for_protection() || is_selected(secret, policy) && !is_opted_out(secret)
}

pub(super) fn is_selected(secret: &RawSecret, policy: &Policy) -> bool {
    policy.spec.protected.selectors.iter().any(|selector| selector.matches(&secret.labels))
}

pub(super) fn is_opted_out(secret: &RawSecret) -> bool {
    secret.annotation(keys::PROTECTED).is_some_and(|value| value.eq_ignore_ascii_case("false"))
}
