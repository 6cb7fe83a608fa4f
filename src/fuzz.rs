//! What the targets in `tests/fuzz` run. Each panics if a property does not hold.

use crate::cluster::{ClusterSecret, RawSecret, config, field, kubeconfig, text};
use crate::policy::{Facts, Policy, defaults, evaluate};
use crate::webhook::review::Review;

/// Any bytes as a Secret's `config`.
pub fn config(bytes: &[u8]) {
    let mut secret = RawSecret::default();
    secret.set(field::SERVER, "https://alpha.example");
    secret.set(field::CONFIG, bytes);
    judge(secret);
}

/// Any bytes as a kubeconfig, and the Secret that it would become.
pub fn kubeconfig(bytes: &[u8]) {
    match kubeconfig::resolve(bytes, None) {
        Ok(context) => {
            let mut secret = RawSecret::default();
            secret.set(field::SERVER, context.server.expose().as_str());
            secret.set(field::CONFIG, context.config.to_json().expose().to_string());
            assert_eq!(context.config.exec, None);
            assert_eq!(judge(secret).config(), Some(&context.config));
        }
        Err(error) => assert!(!error.to_string().contains(text::is_invisible)),
    }
}

/// Any bytes as an AdmissionReview, and the Secret in it.
pub fn review(bytes: &[u8]) {
    let Ok(Review { new: Some(mut secret), old, requester, .. }) = Review::parse(bytes) else {
        return;
    };
    let policy = Policy::default();
    defaults::apply(&mut secret, old.as_ref(), &policy, Some(&requester));
    let mut again = secret.clone();
    defaults::apply(&mut again, old.as_ref(), &policy, Some(&requester));
    assert_eq!(again, secret);

    let facts = Facts { requester: Some(requester), ..Facts::at(jiff::Timestamp::UNIX_EPOCH) };
    for finding in evaluate(&judge(secret), old.map(Into::into).as_ref(), &policy, &facts) {
        assert!(!finding.to_string().contains(text::is_invisible));
    }
}

fn judge(secret: RawSecret) -> ClusterSecret {
    let policy = Policy::default();
    let facts = Facts::at(jiff::Timestamp::UNIX_EPOCH);
    let secret = ClusterSecret::from(secret);
    let unchanged = evaluate(&secret, Some(&secret), &policy, &facts);
    assert_eq!(unchanged.iter().find(|finding| finding.denies()), None);

    // A plugin's own `config` is any JSON, which need not survive being written.
    let is_typed = |read: &&config::Config| read.exec.as_ref().is_none_or(|e| e.config.is_none());
    if let Some(read) = secret.config().filter(is_typed) {
        let again = config::read(read.to_json().expose().to_string().as_bytes(), false);
        assert!(
            again.errors.is_empty()
                && again.ambiguities.is_empty()
                && again.ignored_keys.is_empty()
        );
        assert_eq!(again.config, *read);
    }
    secret
}
