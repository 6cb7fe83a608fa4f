use std::collections::{BTreeSet, HashMap};

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;

use super::*;
use crate::cluster::{Fingerprint, Requester, keys};
use crate::index::WatchState;
use crate::k8s::mirror::Change;
use crate::policy::Neighbour;
use crate::tests::support::{Edit, NOTHING, policy, secret, verdicts};

#[derive(Default)]
struct FakeHub {
    stored: Vec<RawSecret>,
    claims: Mutex<HashMap<Fingerprint, Neighbour>>,
    is_terminating: bool,
    hangs: bool,
}

impl FakeHub {
    async fn answer<T>(&self, value: impl FnOnce() -> T) -> T {
        if self.hangs {
            std::future::pending::<()>().await;
        }
        value()
    }
}

impl Hub for FakeHub {
    async fn cluster_secrets(&self, _: &str, names: &BTreeSet<String>) -> Option<Vec<RawSecret>> {
        self.answer(|| {
            Some(self.stored.iter().filter(|it| names.contains(&it.name)).cloned().collect())
        })
        .await
    }

    async fn is_terminating(&self, _: &str) -> bool {
        self.answer(|| self.is_terminating).await
    }

    async fn has_project(&self, _: &str, name: &str) -> bool {
        self.answer(|| name == "just-made").await
    }

    async fn take_claim(
        &self,
        _: &str,
        key: Fingerprint,
        wanted_by: &Neighbour,
    ) -> kube::Result<Option<Neighbour>> {
        let holder = self
            .answer(|| self.claims.lock().entry(key).or_insert(wanted_by.clone()).clone())
            .await;
        Ok(Some(holder).filter(|holder| holder != wanted_by))
    }

    fn may_hold_claims(&self, _: &str, _: &str) -> bool {
        true
    }

    async fn release_claims(&self, keys: Vec<Fingerprint>, secret: &str) -> kube::Result<()> {
        self.claims.lock().retain(|key, holder| !keys.contains(key) || holder.name != secret);
        Ok(())
    }
}

fn index_of(secrets: &[RawSecret]) -> Index {
    let index = Index::default();
    index.set_instances(&["argocd".to_owned()].into());
    for secret in secrets {
        let mut object = secret.put_in(Secret::default());
        object.metadata.namespace = Some("argocd".into());
        object.metadata.resource_version = Some("1".into());
        index.apply("argocd", Change::Put(object));
    }
    index.apply("argocd", Change::Current);
    index.set_argo_watches("argocd", WatchState::Listed);
    index
}

fn review(old: Option<RawSecret>, new: Option<RawSecret>) -> Review {
    let operation = if new.is_some() { Operation::Create } else { Operation::Delete };
    Review {
        uid: String::new(),
        operation,
        requester: Requester::default(),
        dry_run: false,
        new,
        old,
        secret_uid: String::new(),
    }
}

async fn run(review: Review, index: &Index, hub: &FakeHub) -> Vec<String> {
    let policy = policy("rules: {project-unknown: deny}");
    verdicts(&decide(review, &policy, index, hub).await.unwrap().findings)
}

fn same_server() -> RawSecret {
    secret().named("argocd", "other").with(field::NAME, "other")
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_in_the_index_denies_unless_a_live_read_finds_it_gone() {
    let index = index_of(&[secret()]);
    let cases = [
        (FakeHub { stored: vec![secret()], ..FakeHub::default() }, &["deny duplicate-server"][..]),
        (FakeHub { hangs: true, ..FakeHub::default() }, &["deny duplicate-server"]),
        (FakeHub::default(), &[]),
    ];
    for (hub, expected) in cases {
        assert_eq!(run(review(None, Some(same_server())), &index, &hub).await, expected);
    }
}

#[tokio::test]
async fn a_project_that_the_index_lacks_is_read_live() {
    for (project, expected) in [("just-made", &[][..]), ("typo", &["deny project-unknown"])] {
        let review = review(
            None,
            Some(secret().with(field::PROJECT, project).with(field::NAMESPACES, "shop")),
        );
        assert_eq!(run(review, &index_of(&[]), &FakeHub::default()).await, expected);
    }
}

#[tokio::test]
async fn of_two_writes_that_no_index_has_seen_the_first_claim_wins() {
    let (index, hub) = (index_of(&[]), FakeHub::default());
    let dry_run = Review { dry_run: true, ..review(None, Some(same_server())) };
    assert_eq!(run(dry_run, &index, &hub).await, NOTHING);
    assert_eq!(run(review(None, Some(secret())), &index, &hub).await, NOTHING);
    assert_eq!(
        run(review(None, Some(same_server())), &index, &hub).await,
        ["deny duplicate-server"]
    );

    // The loser keeps no claim on what it did get.
    let same_name = secret().named("argocd", "other").with(field::SERVER, "https://other.example");
    assert_eq!(run(review(None, Some(same_name)), &index, &hub).await, ["deny duplicate-name"]);
    assert_eq!(hub.claims.lock().len(), 2);

    assert_eq!(run(review(Some(secret()), None), &index, &hub).await, NOTHING);
    assert_eq!(run(review(None, Some(same_server())), &index, &hub).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_hangs_admits_the_write_and_says_so() {
    let hub = FakeHub { hangs: true, ..FakeHub::default() };
    let decision =
        decide(review(None, Some(secret())), &policy(""), &index_of(&[]), &hub).await.unwrap();
    assert!(!decision.is_denied() && decision.may_miss_duplicate);
    assert_eq!(decision.claim_error.as_deref(), Some("timed out"));
}

#[tokio::test]
async fn protection_does_not_keep_a_namespace_from_being_deleted() {
    let protected = secret().annotated(keys::PROTECTED, "true");
    for is_terminating in [false, true] {
        let hub = FakeHub { is_terminating, ..FakeHub::default() };
        let found = run(review(Some(protected.clone()), None), &index_of(&[]), &hub).await;
        assert_eq!(found.contains(&format!("deny {}", rules::PROTECTED)), !is_terminating);
    }
}
