//! What holds for any input.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::support::*;
use crate::cluster::{RawSecret, field, keys, text};
use crate::fuzz;
use crate::policy::defaults;

const CONFIG: &str = r#"{"bearerToken":"t","proxyUrl":"http://u:p@[::1]:1","tlsClientConfig":
{"insecure":true,"caData":"${CA}","certData":"${CERT}","keyData":"${KEY}"},
"execProviderConfig":{"command":"c","args":["a"],"env":{"A":"\u00e9"}}}"#;

const KUBECONFIG: &str = "
clusters: [{name: c, cluster: {server: 'https://c.example', certificate-authority-data: QQ==}}]
users: [{name: u, user: {token: t, exec: {command: c, env: [{name: A, value: b}]}}}]
contexts: [{name: x, context: {cluster: c, user: u}}]";

const REVIEW: &str = r#"{"request":{"uid":"u","operation":"UPDATE","userInfo":{"username":"a"},
"oldObject":{},"object":{"metadata":{"labels":{"argocd.argoproj.io/secret-type":"cluster"}},
"data":{"server":"aHR0cDovL2E=","config":"eyJ4IjoxfQ==","name":"YQo="}}}}"#;

const POLICY: &str = "spec:
  instances: [{namespace: argocd, version: 3.4, shards: 2}]
  servers: {allowed: ['https://*.example:6443/*', 'https://[::1]']}
  custom: [{id: a, expression: \"cluster.labels.?a.orValue('é').matches('^a') || [1][0] > 0\"}]
  exemptions: [{rules: ['tls-*'], until: 2027-03-01}]
  audit: {interval: 1h30m}";

const MANIFEST: &str = "apiVersion: v1
kind: Secret
metadata: &meta {name: a, labels: {argocd.argoproj.io/secret-type: cluster}}
stringData: {server: 'https://{{ .host }}', config: '{\"bearerToken\": \"$(TOKEN)\"}'}
---
kind: Kustomization
secretGenerator:
  - {name: b, literals: [server=http://b], options: {labels: {argocd.argoproj.io/secret-type: cluster}}}";

const EXPRESSION: &str = "cluster.labels.all(k, k.split('/')[0].size() < 64) && cidr('10.0.0.0/8').containsIP('10.0.0.1')";

const APPLICATION_SET: &str = r#"{"spec": {"goTemplate": true, "generators": [{"matrix": {"generators": [
{"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}, {"list": {"elements": [{"app": "a"}]}}]}}],
"template": {"metadata": {"name": "{{ .app }}-{{ .name | lower }}"},
"spec": {"destination": {"server": "{{ .server }}"}}}}}"#;

const POLICY_REVIEW: &str = r#"{"request":{"uid":"u","operation":"CREATE","object":{"metadata":{"name":"a"},
"data":{"policy.yaml":"spec: {mode: warn}"},"spec":{"custom":[{"id":"a","expression":"cluster.name != 'a'"}]}}}}"#;

/// It has the fields of each kind that `fuzz::object` reads.
const OBJECT: &str = r#"{"apiVersion":"kamaji.clastix.io/v1alpha1","kind":"TenantControlPlane",
"metadata":{"namespace":"team","name":"a","labels":{"env":"prod"},"managedFields":[{"manager":"m"}]},
"spec":{"source":{"secret":{"name":"a"}},"server":"https://alpha.example","labels":{"a":"b"},"project":"default",
"destination":{"name":"alpha"},"destinations":[{"server":"*","namespace":"*"}]},
"status":{"kubeconfig":{"admin":{"secretName":"a"}}},"data":{"server":"aHR0cHM6Ly9h","token":"dA=="}}"#;

const JOIN_FILE: &str = "apiVersion: clusterwarden.io/v1alpha1
kind: Join
name: edge
uid: '1'
url: https://hub.example/api/v1/namespaces/clusterwarden-join/secrets/join-edge
expires: 2027-01-01T00:00:00Z
namespaces: [shop]
caData: ${CA}
token: t";

/// It has the fields of a key file, of a GKECluster and of Google's answer.
const GKE: &str = r#"{"type":"service_account","client_email":"a","private_key_id":"b","project_id":"c","private_key":"k",
"metadata":{"namespace":"fleet","name":"shop","uid":"1","annotations":{"clusterwarden.io/gke-record":
"{\"object\":\"fleet/shop\",\"hub\":\"hub\",\"project\":\"c\",\"cluster\":\"gke-1\",\"stage\":\"ran\"}"}},
"spec":{"providerRef":{"name":"p"},"location":"l","version":"1.34","reclaimPolicy":"Delete"},
"cluster":{"name":"gke-1","status":"RUNNING","currentMasterVersion":"1.33.5-gke.100","endpoint":"192.0.2.1",
"resourceLabels":{"clusterwarden-hub":"hub","clusterwarden-object":"2b77bea40ae8f652e980ee060216cfed"}}}"#;

/// Random bytes rarely get past a parser's first check, so most cases damage a sound input.
fn damaged(sound: &str) -> impl Strategy<Value = Vec<u8>> + use<> {
    let sound = super::fixtures::fill(sound).into_bytes();
    let byte = prop_oneof![any::<u8>(), select(&b"\"'\\{}[]:,@/%*&!?0 \n"[..])];
    let edit = (any::<Index>(), 0..4_usize, prop::collection::vec(byte, 0..3));
    let edited = prop::collection::vec(edit, 0..4).prop_map(move |edits| {
        let mut bytes = sound.clone();
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + removed), inserted);
        }
        bytes
    });
    prop_oneof![1 => any::<Vec<u8>>(), 7 => edited]
}

fn with_any_metadata() -> impl Strategy<Value = RawSecret> {
    let key = select(&[keys::MANAGED_BY, keys::PROTECTED, keys::LAST_APPLIED, "tier", "iac"][..]);
    let applied = r#"{"data": {"server": "QA==", "x": "?"}, "stringData": {"config": "c"}}"#;
    let value = select(vec!["", "true", keys::MANAGED_BY_US, applied]);
    let map = prop::collection::btree_map(key.prop_map_into(), value.prop_map_into(), 0..4);
    (map.clone(), map).prop_map(|(labels, annotations)| RawSecret {
        labels,
        annotations,
        ..secret()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_config_is_judged_and_survives_a_rewrite(bytes in damaged(CONFIG)) {
        fuzz::config(&bytes);
    }

    #[test]
    fn any_kubeconfig_is_refused_or_carried_over_whole(bytes in damaged(KUBECONFIG)) {
        fuzz::kubeconfig(&bytes);
    }

    #[test]
    fn any_review_is_refused_or_judged(bytes in damaged(REVIEW)) {
        fuzz::review(&bytes);
    }

    #[test]
    fn any_data_gives_printable_findings(
        path in select(&[field::SERVER, field::NAME, field::NAMESPACES, field::SHARD][..]),
        bytes in damaged("https://u:p@[fe80::1%25a]:6443/a%20?b#c"),
    ) {
        let policy = policy("servers: {allowed: []}");
        for finding in admit(&secret().with(path, bytes), None, &policy, &now()) {
            prop_assert!(!finding.to_string().contains(text::is_invisible));
        }
    }

    #[test]
    fn any_policy_is_refused_in_one_line_or_works(bytes in damaged(POLICY)) {
        fuzz::policy(&bytes);
    }

    #[test]
    fn any_review_of_a_policy_is_refused_or_answered(bytes in damaged(POLICY_REVIEW)) {
        fuzz::policy_review(&bytes);
    }

    #[test]
    fn any_object_on_the_hub_is_passed_over_or_read(bytes in damaged(OBJECT)) {
        fuzz::object(&bytes);
    }

    #[test]
    fn any_join_file_is_refused_or_survives_a_rewrite(bytes in damaged(JOIN_FILE)) {
        fuzz::join_file(&bytes);
    }

    #[test]
    fn any_gke_record_changes_only_a_cluster_that_is_ours(bytes in damaged(GKE)) {
        fuzz::gke(&bytes);
    }

    #[test]
    fn any_manifest_is_read_and_judged(bytes in damaged(MANIFEST)) {
        fuzz::manifest(&bytes);
    }

    #[test]
    fn any_expression_is_refused_or_repeatable(bytes in damaged(EXPRESSION)) {
        fuzz::expression(&bytes);
    }

    #[test]
    fn any_application_set_gives_a_forecast(bytes in damaged(APPLICATION_SET)) {
        fuzz::application_set(&bytes);
    }

    #[test]
    fn mutation_is_idempotent_and_only_adds(
        new in with_any_metadata(),
        old in prop::option::of(with_any_metadata()),
        user in select(&["alice", "terraform", keys::MANAGED_BY_US][..]),
    ) {
        let policy = policy(
            "labels: {defaults: {tier: 'true'}}, annotations: {defaults: {iac: a}},
             mutation: {skip: {users: [terraform], selector: {matchLabels: {tier: 'true'}}}}",
        );
        let mutate = |mut secret: RawSecret| {
            defaults::apply(&mut secret, old.as_ref(), &policy, by(user, &[]).requester.as_ref());
            secret
        };
        let once = mutate(new.clone());
        prop_assert_eq!(&mutate(once.clone()), &once);
        prop_assert_eq!(&once.data, &new.data);
        prop_assert!(new.labels.iter().all(|(key, value)| once.labels[key] == *value));
        for (key, value) in &new.annotations {
            prop_assert!(key == keys::LAST_APPLIED || once.annotations[key] == *value);
        }
    }

    #[test]
    fn a_mangled_config_shows_no_credential(bytes in damaged(super::canary::CONFIG)) {
        super::canary::assert_hidden(&secret().with(field::CONFIG, bytes));
    }
}
