//! Tables for the pure steps, which run here as a reconcile runs them.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::desired::{Desired, DesiredSecret};
use super::judge::Judge;
use super::outcome::Outcome;
use super::plan::{self, Plan, Planned, Planner};
use super::source::{Reading, SourceState};
use super::status;
use super::takeover::{self, Candidate, NewOwner, Verdict};
use super::target::Target;
use crate::api::{ClusterRegistration, Reason};
use crate::cluster::config::{Auth, Config};
use crate::cluster::{RawSecret, Requester, keys};
use crate::index::Index;
use crate::k8s::StoredSecret;
use crate::k8s::mirror::Change;
use crate::policy::Policy;
use crate::source::{Connection, SourceObject, registry};
use crate::tests::support::policy;

const A: &str = "https://a.example:6443";
const B: &str = "https://b.example:6443";
const ONLY_A: &str = "servers: {allowed: ['https://a.example:6443']}";

/// A registration of a kubeconfig, with all that the steps read.
struct Case {
    registration: ClusterRegistration,
    source: Reading<'static>,
    policy: Policy,
    owned: Vec<StoredSecret>,
    index: Index,
}

impl Case {
    fn new(policy_fields: &str, spec: Value, server: &str, token: &str) -> Self {
        let mut object = json!({
            "metadata": {"name": "edge", "namespace": "team", "generation": 3},
            "spec": spec,
        });
        object["spec"]["source"] = json!({"secret": {"name": "edge"}});
        let registration: ClusterRegistration = serde_json::from_value(object).unwrap();
        let connection = Connection {
            server: server.to_owned().into(),
            config: Config { token: token.to_owned().into(), ..Config::default() },
            ..Connection::default()
        };
        let reference = registration.source().unwrap();
        let kind = registry::named("secret", &reference, Box::leak(Box::default())).unwrap();
        let source = SourceObject::blank(kind, reference);
        let state = SourceState::Found { source, connection: Ok(connection).into() };
        let index = Index::default();
        index.set_instances(&["argocd".to_owned()].into());
        let policy = policy(policy_fields);
        Self { registration, source: state.into(), policy, owned: Vec::new(), index }
    }

    fn copying(policy_fields: &str, server: &str, token: &str) -> Self {
        Self::new(policy_fields, json!({"credentials": "Copy"}), server, token)
    }

    /// The Secret that this case would write.
    fn written(&self) -> RawSecret {
        let Plan::Write(change) = self.planned(&self.desired()).plan else { panic!("no write") };
        change.secret.raw().clone()
    }

    fn owning(self, secret: &RawSecret) -> Self {
        Self { owned: vec![stored(secret)], ..self.beside(secret) }
    }

    fn beside(self, secret: &RawSecret) -> Self {
        self.index.apply("argocd", Change::Put(object(secret)));
        self
    }

    fn desired(&self) -> Desired<'_> {
        Desired::new(&self.registration, &self.source, &self.owned, &self.policy, "hub")
    }

    fn planned(&self, desired: &Desired) -> Planned {
        let target = match (self.owned.first(), &desired.secret) {
            (Some(stored), _) => Target::Owned(stored.clone()),
            (None, DesiredSecret::Whole { template, .. }) => {
                Target::New { instance: "argocd".into(), names: template.names.clone() }
            }
            (None, _) => panic!("there is nothing to plan for"),
        };
        let identity = &Requester { is_us: true, ..Requester::default() };
        let judge = Judge { policy: &self.policy, identity, index: &self.index };
        let plan = Planner { desired, target: &target, credential: None, judge: &judge }.plan();
        Planned { target, plan }
    }

    /// The plan in short, and whether it permits a call to the source's server.
    fn plan(&self) -> (String, bool) {
        let desired = self.desired();
        let plans = [self.planned(&desired)];
        let summary = match &plans[0].plan {
            Plan::Nothing(_) => "Nothing".into(),
            Plan::Write(_) => "Write".into(),
            Plan::Observe(_) => "Observe".into(),
            Plan::CredentialsOnly { why, .. } => format!("CredentialsOnly {:?}", why.reason),
            Plan::Refuse { why, .. } => format!("Refuse {:?}", why.reason),
            Plan::Leave { .. } => "Leave".into(),
        };
        (summary, plan::permit(&desired, &plans).is_some())
    }
}

fn object(secret: &RawSecret) -> Secret {
    let mut object = secret.put_in(Secret::default());
    object.metadata.namespace = Some(secret.namespace.clone());
    object.metadata.resource_version = Some("1".into());
    object
}

fn stored(secret: &RawSecret) -> StoredSecret {
    object(secret).into()
}

fn annotated(secret: &RawSecret, key: &str, value: &str) -> RawSecret {
    let mut secret = secret.clone();
    secret.annotations.insert(key.into(), value.into());
    secret
}

#[test]
fn the_route_follows_the_source_the_spec_and_the_policy() {
    let rancher = "https://rancher.example/k8s/clusters/c-1";
    let hub = "https://kubernetes.default.svc";
    let cases = [
        ("", json!({}), A, "t", "mint"),
        ("", json!({"credentials": "Copy"}), A, "t", "copy"),
        ("registration: {credentials: Copy}", json!({}), A, "t", "copy"),
        ("", json!({}), rancher, "t", "copy"),
        ("", json!({"tokenTTL": "1h"}), rancher, "t", "mint"),
        ("", json!({"credentials": "ServiceAccount"}), rancher, "t", "mint"),
        ("", json!({}), A, "", "NoCredential"),
        ("", json!({"credentials": "Cloud"}), A, "t", "NoCredential"),
        ("", json!({"tokenTTL": "9m"}), A, "t", "SpecInvalid"),
        ("", json!({"rules": []}), A, "t", "SpecInvalid"),
        ("", json!({"systemNamespace": "../x"}), A, "t", "SpecInvalid"),
        ("", json!({"credentials": "Copy", "tokenTTL": "1h"}), A, "t", "SpecInvalid"),
        ("", json!({"server": B}), A, "t", "ServerUnverified"),
        ("", json!({"project": "shop"}), hub, "", "SourceRefused"),
        ("registration: {allowInCluster: true}", json!({}), hub, "", "no credential"),
        ("tenants: [{namespaces: [other]}]", json!({}), A, "t", "TenantRefused"),
    ];
    for (policy, spec, server, token, expected) in cases {
        let found = match Case::new(policy, spec.clone(), server, token).desired().secret {
            DesiredSecret::Whole { route, .. } => match route.endpoint.config.auth() {
                Auth::None if route.mint.is_some() => "mint",
                Auth::None => "no credential",
                _ => "copy",
            },
            DesiredSecret::CredentialsOnly { why, .. } | DesiredSecret::Unchanged { why } => {
                why.reason.as_str()
            }
        };
        assert_eq!(found, expected, "{policy} {spec} {server}");
    }
}

#[test]
fn only_a_plan_that_keeps_or_writes_the_server_permits_a_call_to_it() {
    let secret = Case::copying("", A, "old").written();
    let paused = annotated(&secret, keys::PAUSED, "true");
    let mut theirs = secret.clone();
    theirs.name = "theirs".into();
    theirs.annotations.clear();
    let no_tenant = "tenants: [{namespaces: [team], servers: ['https://other.example']}]";
    let cases = [
        (Case::copying("", A, "old"), "Write", true),
        (Case::copying("", A, "old").owning(&secret), "Nothing", true),
        (Case::copying("", A, "new").owning(&secret), "Write", true),
        (Case::copying("", B, "new").owning(&secret), "Write", true),
        (Case::copying(ONLY_A, B, "new"), "Refuse PolicyDenied", false),
        (Case::new(ONLY_A, json!({}), B, "admin").owning(&secret), "Refuse PolicyDenied", false),
        (Case::copying("", A, "").owning(&secret), "Refuse NoCredential", false),
        (Case::copying("", A, "new").owning(&paused), "Refuse Paused", false),
        (Case::copying("mode: audit", A, "new").beside(&theirs), "Refuse Duplicate", false),
        (Case::copying("registration: {mode: observe}", A, "new"), "Observe", false),
        (Case::copying(no_tenant, A, "new").owning(&secret), "CredentialsOnly TenantRefused", true),
        (
            Case::new(no_tenant, json!({}), A, "admin").owning(&secret),
            "Refuse TenantRefused",
            false,
        ),
        (Case::copying(no_tenant, B, "new").owning(&secret), "Refuse TenantRefused", false),
    ];
    for (row, (case, plan, is_permitted)) in cases.into_iter().enumerate() {
        assert_eq!(case.plan(), (plan.to_owned(), is_permitted), "row {row}");
    }
}

#[test]
fn an_unusable_source_leaves_all_that_argo_cd_reads() {
    let secret = Case::copying("", A, "old").written();
    let kind = registry::named("", &secret.record().unwrap().source, Box::leak(Box::default()));
    let states = [
        SourceState::Unknown(Reason::HubError.because("timed out")),
        SourceState::Gone { kind: kind.unwrap(), why: Reason::SourceNotFound.because("gone") },
    ];
    for state in states {
        let case = Case { source: state.into(), ..Case::copying("", B, "new").owning(&secret) };
        let Plan::Refuse { kept: Some(kept), .. } = case.planned(&case.desired()).plan else {
            panic!("the Secret is not kept");
        };
        assert_eq!((&kept.data, &kept.labels), (&secret.data, &secret.labels));
    }
}

#[test]
fn a_secret_is_taken_over_only_on_proof() {
    let ours = Case::copying("", A, "t").written();
    let mut manual = ours.clone();
    manual.annotations.clear();
    let offered = annotated(&manual, keys::ADOPT, "team/edge");
    let anothers = annotated(&ours, keys::REGISTRATION, "team/other");
    let mut discovered = anothers.clone();
    discovered
        .set_record(&crate::cluster::record::Record { discovered: true, ..ours.record().unwrap() });
    // The Secret, the source's server, and whether the Secret's registration exists.
    let cases = [
        (&ours, A, true, "Take"),
        (&manual, A, true, "HasOurName"),
        (&offered, A, true, "Take"),
        (&offered, B, true, "Blocks"),
        (&anothers, A, true, "HasOurName"),
        (&anothers, A, false, "Take"),
        (&discovered, A, true, "Take"),
    ];
    for (row, (secret, server, owner_exists, expected)) in cases.into_iter().enumerate() {
        let case = Case::copying("", server, "t");
        let desired = case.desired();
        let DesiredSecret::Whole { template, route } = &desired.secret else { panic!("row {row}") };
        let candidate = Candidate { stored: &stored(secret), owner_exists, has_our_name: true };
        let new_owner = NewOwner { desired: &desired, template, endpoint: &route.endpoint };
        let found = match takeover::decide(new_owner, &candidate) {
            Verdict::Take => "Take",
            Verdict::Blocks(_) => "Blocks",
            Verdict::HasOurName(_) => "HasOurName",
            Verdict::Unrelated => "Unrelated",
        };
        assert_eq!(found, expected, "row {row}");
    }
}

#[test]
fn the_status_and_events_change_only_with_the_outcome() {
    let case = Case::copying("", A, "t");
    let mut registered = Outcome::default();
    registered.secrets.push(stored(&case.written()));
    let failed = Outcome::failed(Reason::SourceInvalid.because("it is not YAML"));
    let mut registration = case.registration;
    let at = |second| Timestamp::from_second(second).unwrap();
    let steps = [
        (&registered, "True", "Registered", 0, 1),
        (&registered, "True", "Registered", 0, 0),
        (&failed, "False", "SourceInvalid", 2, 1),
        (&failed, "False", "SourceInvalid", 2, 0),
    ];
    for (second, (outcome, ready, reason, since, events)) in (0..).zip(steps) {
        assert_eq!(status::events(&registration, outcome).len(), events, "step {second}");
        let status = status::status(&registration, outcome, None, at(second));
        assert_eq!(status.secrets, Some(vec!["argocd/cluster-edge".into()]));
        assert_eq!((status.server.as_deref(), status.observed_generation), (Some(A), Some(3)));
        registration.status = Some(status);
        let condition = registration.ready().unwrap();
        assert_eq!((&*condition.status, &*condition.reason), (ready, reason));
        assert_eq!(condition.last_transition_time.0, at(since));
    }
}
