//! What the targets in `tests/fuzz` run. Each panics if a property does not hold.

use std::sync::LazyLock;

use serde_json::Value;

use crate::cel::{Budget, Inputs, Returns, Scope, view};
use crate::cli::JoinFile;
use crate::cluster::grant::AddedGrant;
use crate::cluster::{ClusterSecret, RawSecret, config, field, keys, kubeconfig, text, token};
pub use crate::controllers::gke::fuzz::gke;
use crate::controllers::preview;
use crate::forecast::{Application, ApplicationSet, ArgoApps, Project};
use crate::index::guardrails::Guardrails;
use crate::k8s::decode::decode;
use crate::manifest::{self, Contents, Coverage};
use crate::policy::{Facts, Policy, defaults, evaluate};
use crate::source::join::Submission;
use crate::webhook::review::Review;
use crate::webhook::{guardrail_review, policy_review};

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

/// Any bytes as a file for `check`, and each Secret that it declares.
pub fn manifest(bytes: &[u8]) {
    let mut contents: Contents = match text::decode(bytes) {
        Ok(text) => {
            manifest::patch_files(&text);
            let read = |document| manifest::read(document, Coverage::Whole, &|_, _| true);
            let documents = manifest::split(&text).into_iter().map(read);
            documents.chain([Contents::of_other_language(&text)]).collect()
        }
        Err(error) => Contents::of_bytes(bytes, error),
    };
    manifest::apply_patches(&mut contents.manifests);
    for found in &contents.manifests {
        assert_printable_findings(&found.parse(found.secret.clone()), &Policy::default());
    }
}

/// Any bytes as a file with a Policy and Guardrails.
pub fn policy(bytes: &[u8]) {
    match Policy::parse(bytes) {
        Ok(policy) => assert_printable_findings(&sample().into(), &policy),
        Err(error) => assert!(!error.to_string().contains(text::is_invisible), "{error}"),
    }
}

/// Any bytes as the review of a policy's ConfigMap, and of a Guardrail.
pub fn policy_review(bytes: &[u8]) {
    let (_, guardrails) = tokio::sync::watch::channel(Guardrails::default());
    let answers = [policy_review::answer(bytes), guardrail_review::answer(bytes, &guardrails)];
    for answer in answers.into_iter().flatten() {
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        assert!(answer["response"]["allowed"].is_boolean());
    }
}

/// Any text as an object that someone else writes: a registration, a source, a join's inbox, an
/// Application or an AppProject.
pub fn object(bytes: &[u8]) {
    const PRESETS: &str = "spec: {sources: {presets: [hive, hypershift, k0smotron, kamaji]}}";
    static POLICY: LazyLock<Option<Policy>> =
        LazyLock::new(|| Policy::parse(PRESETS.as_bytes()).ok());
    assert!(POLICY.is_some());
    let (Some(policy), Ok(json)) = (&*POLICY, str::from_utf8(bytes)) else { return };
    match decode(json) {
        Ok(Ok(registration)) => {
            let secrets = preview::secrets(&registration, policy).unwrap_or_default();
            assert!(secrets.iter().all(RawSecret::is_cluster));
        }
        Ok(Err(undecodable)) => assert!(!undecodable.to_string().contains(text::is_invisible)),
        Err(_) => return,
    }
    if let Ok(Ok(source)) = decode(json) {
        preview::source(source, policy);
    }
    if let Ok(Ok(inbox)) = decode(json) {
        Submission::in_inbox(&inbox).map(Submission::connection);
    }
    if let Ok(Ok(object)) = decode(json) {
        let mut apps = ArgoApps::default();
        apps.put_application("web", Application::from_json(&object));
        apps.set_project("default", Some(Project::from_json(&object)));
        assert!(apps.forecast(&sample(), Some(&sample()), &[]).is_empty());
        apps.forecast(&sample(), None, &[]);
    }
}

/// Any bytes as a join file, which then names an https hub and survives being written.
pub fn join_file(bytes: &[u8]) {
    match JoinFile::parse(bytes) {
        Ok(file) => {
            assert!(
                file.hub().is_ok_and(|(url, config)| url.scheme == "https" && !config.tls.insecure)
            );
            assert_eq!(JoinFile::parse(file.render().as_bytes()).ok(), Some(file));
        }
        Err(error) => assert!(!error.to_string().contains(text::is_invisible), "{error}"),
    }
}

/// Any text as a CEL expression, which gives the same result each time.
pub fn expression(bytes: &[u8]) {
    let source = String::from_utf8_lossy(bytes);
    let Ok(compiled) = Scope::new(view::sample()).compile(&source, Returns::Bool) else { return };
    let inputs = Inputs::new(&view::sample());
    let run = || compiled.is_true(&inputs, &Budget::new(Budget::DEFAULT)).ok();
    assert_eq!(run(), run());
}

/// Any JSON as an ApplicationSet, and the forecast for changes of a Secret that it may select.
pub fn application_set(bytes: &[u8]) {
    let Ok(object) = serde_json::from_slice(bytes) else { return };
    let mut apps = ArgoApps::default();
    apps.put_set("addons", ApplicationSet::from_json(&object));
    let (before, mut after) = (sample(), sample());
    assert!(apps.forecast(&before, Some(&after), &[]).is_empty());
    after.labels.insert("env".into(), "test".into());
    after.set(field::NAME, "beta");
    // The hub has no Application, so none can be lost.
    for after in [Some(&after), None] {
        assert_eq!(apps.forecast(&before, after, &[]).affected, []);
    }
}

fn sample() -> RawSecret {
    let labels = [(keys::TYPE, keys::TYPE_CLUSTER), ("env", "prod")];
    let mut secret = RawSecret {
        namespace: "argocd".into(),
        name: "cluster-alpha".into(),
        labels: labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        ..RawSecret::default()
    };
    secret.set(field::NAME, "alpha");
    secret.set(field::SERVER, "https://alpha.example");
    secret.set(field::CONFIG, r#"{"bearerToken": "t"}"#);
    secret
}

fn assert_printable_findings(secret: &ClusterSecret, policy: &Policy) {
    for finding in evaluate(secret, None, policy, &Facts::at(jiff::Timestamp::UNIX_EPOCH)) {
        assert!(!finding.to_string().contains(text::is_invisible), "{finding:?}");
    }
}

fn judge(secret: RawSecret) -> ClusterSecret {
    let policy = Policy::default();
    let facts = Facts::at(jiff::Timestamp::UNIX_EPOCH);
    let secret = ClusterSecret::from(secret);
    assert!(AddedGrant::of(&secret).is_none_or(|added| added.grant.is_well_formed()));
    token::claims(secret.reading.config.token.expose());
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
