//! The expressions in `oracle.txt` give the same result here and in a real API server.

use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelNull, CelOptional, CelString, CelUInt,
};
use cel::common::value::Val;
use lab::{Api, ControlPlane, until};
use serde_json::{Value, json};

use crate::cel::{Budget, Inputs, Scope, library};
use crate::tests::support::in_repository;

const GROUP: &str = "/apis/admissionregistration.k8s.io/v1";
const OTHER_VALUE: &str = "it gives ";

struct Case {
    source: String,
    must_fail: bool,
    must_differ: bool,
    may_be_absent: bool,
    /// Our value as a CEL literal, or our error.
    ours: Result<String, String>,
}

fn cases() -> Vec<Case> {
    let table = std::fs::read_to_string(in_repository("src/cel/tests/oracle.txt")).unwrap();
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let case = |line: &str| {
        let mut source = line;
        let [may_be_absent, must_differ, must_fail] = ["absent: ", "differs: ", "fails: "]
            .map(|mark| source.strip_prefix(mark).inspect(|rest| source = rest).is_some());
        Case {
            source: source.into(),
            must_fail,
            must_differ,
            may_be_absent,
            ours: evaluate(source),
        }
    };
    lines.map(case).collect()
}

fn evaluate(source: &str) -> Result<String, String> {
    let expression = Scope::new(json!({})).build(source, false)?;
    let value = expression.value(&Inputs::new(&json!({})), &Budget::new(Budget::DEFAULT));
    Ok(literal(value.map_err(|failure| failure.to_string())?.as_ref()))
}

fn literal(value: &dyn Val) -> String {
    let item = |value: &dyn Val| format!("dyn({})", literal(value));
    if let Some(list) = value.downcast_ref::<CelList>() {
        let items: Vec<_> = list.inner().iter().map(|it| item(it.as_ref())).collect();
        format!("[{}]", items.join(", "))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries = map.inner().iter();
        let entries = entries.map(|(k, v)| format!("{}: {}", item(k.inner()), item(v.as_ref())));
        format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or("optional.none()".into(), |it| format!("optional.of({})", item(it)))
    } else {
        None.or(value.downcast_ref::<CelString>().map(|it| json!(it.inner()).to_string()))
            .or(value.downcast_ref::<CelBytes>().map(|it| format!("b'{}'", it.escape_ascii())))
            .or(value.downcast_ref::<CelBool>().map(|it| it.inner().to_string()))
            .or(value.downcast_ref::<CelInt>().map(|it| it.inner().to_string()))
            .or(value.downcast_ref::<CelUInt>().map(|it| format!("{}u", it.inner())))
            .or(value.downcast_ref::<CelDouble>().map(|it| format!("{:?}", it.inner())))
            .or(value.downcast_ref::<CelNull>().map(|_| "null".into()))
            .unwrap_or_else(|| panic!("end the case with a plain value, not {value:?}"))
    }
}

/// Admits the ConfigMap of this name only if Kubernetes gets our value, with our type.
fn validation(name: &str, case: &Case) -> Value {
    let theirs = format!("dyn({})", case.source);
    let agrees = match &case.ours {
        Ok(ours) => format!("{theirs} == dyn({ours}) && type({theirs}) == type(dyn({ours}))"),
        Err(_) => format!("size([{theirs}]) == 0"),
    };
    json!({
        "expression": format!("object.metadata.name != '{name}' || ({agrees})"),
        "messageExpression": format!("'{OTHER_VALUE}%s'.format([[{theirs}]])"),
        "message": format!("{OTHER_VALUE}another value"),
    })
}

fn create_policy(api: &Api, validations: &[Value], query: &str) -> lab::Reply {
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
        "resources": ["configmaps"],
    });
    let policy = json!({
        "metadata": {"name": "oracle"},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": validations},
    });
    api.request("POST", &format!("{GROUP}/validatingadmissionpolicies{query}"), Some(&policy))
}

fn admit(api: &Api, name: &str) -> lab::Reply {
    let metadata = json!({"name": name, "namespace": "default"});
    api.dry_run(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
}

#[test]
fn kubernetes_gives_the_same_values_and_errors() {
    let cases = cases();
    let plane = ControlPlane::start();
    let api = plane.admin();
    let name = |index| format!("case-{index}");

    // One expression that does not compile would get the whole policy refused.
    let mut validations = vec![json!({"expression": "object.metadata.name != 'sentinel'"})];
    let mut refusals = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let validation = validation(&name(index), case);
        let reply = create_policy(api, std::slice::from_ref(&validation), "?dryRun=All");
        validations.extend(reply.is_ok().then_some(validation));
        refusals.push((!reply.is_ok()).then_some(reply));
    }
    create_policy(api, &validations, "").ok();
    let binding = json!({
        "metadata": {"name": "oracle"},
        "spec": {"policyName": "oracle", "validationActions": ["Deny"]},
    });
    api.request("POST", &format!("{GROUP}/validatingadmissionpolicybindings"), Some(&binding)).ok();
    until("the policy is in force", || admit(api, "sentinel").code == 422);

    let mut wrong = Vec::new();
    for (index, (case, refusal)) in cases.iter().zip(refusals).enumerate() {
        let reply = refusal.unwrap_or_else(|| admit(api, &name(index)));
        let theirs = reply.message();
        let is_refused = theirs.contains("validations[0].expression");
        let has_failed = is_refused || theirs.contains("resulted in error");
        assert!(reply.is_ok() || has_failed || theirs.contains(OTHER_VALUE), "{reply:?}");
        let agrees = if case.ours.is_ok() { reply.is_ok() } else { has_failed };
        let is_expected = match theirs.contains("undeclared reference") {
            true if case.may_be_absent => case.must_fail || case.ours.as_deref() == Ok("true"),
            // A misspelled function must not pass as an error that both sides give.
            true => case.must_differ && !agrees,
            false => agrees != case.must_differ,
        };
        if !is_expected || case.ours.is_err() != case.must_fail {
            wrong.push(format!("{}\n  ours: {:?}\n  theirs: {theirs}", case.source, case.ours));
        }
    }
    assert!(wrong.is_empty(), "{} of {}:\n{}", wrong.len(), cases.len(), wrong.join("\n"));
}

#[test]
fn every_function_has_a_case_and_is_in_the_reference() {
    let read = |path| std::fs::read_to_string(in_repository(path)).unwrap();
    let (table, page) = (read("src/cel/tests/oracle.txt"), read("docs/cel-functions.md"));
    for call in library::names().map(|name| format!("{name}(")) {
        assert!(table.contains(&call), "no case calls {call})");
        assert!(page.contains(&call), "the reference lacks {call})");
    }
}
