//! Which cluster Secrets are protected.

use super::{Policy, Settings};
use crate::cluster::{RawSecret, keys};
use crate::config::Mode;

/// By the Policy, or by a Guardrail that is set to enforce.
pub fn is_protected(secret: &RawSecret, policy: &Policy) -> bool {
    let guardrails = policy.guardrails_of(secret).filter(|it| it.spec.mode == Mode::Enforce);
    let mut all = guardrails.map(|it| &it.settings).chain([policy.settings(&secret.namespace)]);
    all.any(|settings| is_protected_by(secret, settings))
}

/// By its annotation, or by a selector unless the annotation says `"false"`.
pub(super) fn is_protected_by(secret: &RawSecret, settings: &Settings) -> bool {
    secret.asks_for_protection() || (is_selected(secret, settings) && !is_opted_out(secret))
}

pub(super) fn is_selected(secret: &RawSecret, settings: &Settings) -> bool {
    settings.protected.iter().any(|selector| selector.matches(&secret.labels))
}

pub(super) fn is_opted_out(secret: &RawSecret) -> bool {
    secret.annotation(keys::PROTECTED).is_some_and(|value| value.eq_ignore_ascii_case("false"))
}
