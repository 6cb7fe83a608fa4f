//! Reading a policy file, however it was saved, and saying what is wrong with it.

use super::support::*;
use crate::config::scalar::Version;
use crate::policy::Policy;

fn load(text: &str) -> Policy {
    Policy::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let plain = "# Hub\n---\nkind: Policy\nspec:\n  profile: restricted # for now\n";
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    for bytes in [
        plain.into(),
        format!("{plain}---\n# the end\n").into(),
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(),
        "{\n\t\"spec\": {\"profile\": \"restricted\"}\n}".into(),
    ] {
        let policy = Policy::parse(&bytes).unwrap();
        assert_eq!(create(&configured(INSECURE), &policy), ["deny tls-insecure"]);
    }
}

#[test]
fn an_empty_section_is_an_absent_one() {
    let sections = "instances rules labels annotations managedBy servers exec custom exemptions \
                    mutation restore audit registration overrides sources tenants";
    let sections = sections.split(' ').map(|section| format!("spec:\n  {section}:\n"));
    let others = [
        "",
        "# nothing yet\n",
        "spec:\n",
        "spec:\n  labels:\n    required:\n    defaults: null\n",
        "spec:\n  servers:\n    allowed:\n      # - https://a.example\n",
        "spec:\n  mutation:\n    skip:\n      users:\n",
    ];
    for text in sections.chain(others.map(String::from)) {
        assert_eq!(create(&configured(INSECURE), &load(&text)), ["warn tls-insecure"], "{text}");
    }
    let any_value = load("spec:\n  labels:\n    required:\n      env:\n");
    assert_eq!(create(&secret(), &any_value), ["deny label-required"]);
}

#[test]
fn off_may_arrive_as_false() {
    for off in ["off", "'off'", "false"] {
        let policy = policy(&format!("rules: {{tls-insecure: {off}}}"));
        assert_eq!(create(&configured(INSECURE), &policy), NOTHING, "{off}");
    }
}

#[test]
fn unquoted_scalars_keep_their_spelling() {
    let policy = policy(
        "instances: [{version: 3.10}],
         labels: {required: {a: [1.30], b: [true], c: [no]}, defaults: {a: 1.30, b: true, c: no}}",
    );
    assert_eq!(policy.first_instance().version, Version(3, 10));
    let defaults = Vec::from_iter(policy.first_instance().labels.defaults.values());
    assert_eq!(defaults, ["1.30", "true", "no"]);
    assert_eq!(create(&secret(), &policy), NOTHING);
}

#[test]
fn a_date_may_arrive_as_a_timestamp() {
    for until in ["2027-03-01", "'2027-03-01'", "2027-03-01T00:00:00Z"] {
        let policy = policy(&format!("exemptions: [{{rules: ['*'], until: {until}}}]"));
        assert_eq!(policy.spec.exemptions[0].until.unwrap().0, jiff::civil::date(2027, 3, 1));
    }
}

#[test]
fn an_error_says_where_and_what_to_change() {
    let mut wrong = Vec::new();
    for (field, expected) in [
        ("profle: baseline", "line 3: unknown field `profle`; did you mean `profile`?"),
        ("zzz: 1", "line 3: unknown field `zzz`; expected one of version, profile"),
        ("labels:\n    requird: {}", "line 4: unknown field `requird`; did you mean `required`?"),
        ("servers: {allow: []}", "line 3: unknown field `allow`; did you mean `allowed`?"),
        ("mode: enforced", "line 3: unknown value `enforced`; did you mean `enforce`?"),
        ("rules: {tls-insecure: x}", "line 3: unknown value `x`; expected one of deny, warn, off"),
        ("mode: warn\n  mode: audit", "line 4: mode is given twice"),
        ("labels: [env]", "line 3: expected a mapping"),
        ("restore: {users: [*-admin]}", "line 3: a value that starts with * needs quotes"),
        ("custom: {id: a}", "line 3: expected a list"),
        ("custom: [{id: a}]", "line 3: missing field `expression`"),
        ("servers:\n    allowed:\n    - a.example", "line 5: \"a.example\" has no scheme"),
        ("restore:\n    users:\n    - *admin", "line 5: a value that starts with * needs quotes"),
        ("exemptions:\n  - rules: ['*']\n    until: May", "line 5: \"May\" is not a date"),
        ("audit: {interval: 30}", "line 3: \"30\" is not a duration"),
        ("instances: [{version: new}]", "line 3: \"new\" is not a version"),
        ("mode: warn\n---\nspec: {}", "line 4: there are several documents"),
        ("version: 99", "line 3: spec.version: this release knows up to"),
        (
            "rules: {tls-insecur: deny}",
            "line 3: spec.rules: there is no rule \"tls-insecur\"; did you",
        ),
        ("exemptions: [{secrets: [a/b]}]", "line 3: spec.exemptions[0]: list the rules"),
        ("exemptions: [{rules: [custom/x]}]", "line 3: spec.exemptions[0]: there is no rule"),
        (
            "exemptions: [{rules: ['*'], secrets: [b]}]",
            "line 3: spec.exemptions[0]: write the Secret b as",
        ),
        ("instances: [{}, {}]", "line 3: spec.instances: argocd is listed twice"),
        ("labels: {defaults: {a: b c}}", "line 3: spec.labels.defaults: Kubernetes refuses"),
        (
            "labels: {required: {a b: []}}\n  instances: [{labels: {}}]",
            "line 3: spec.labels: Kubernetes",
        ),
        (
            "labels: {required: {a: [b]}, defaults: {a: c}}",
            "line 3: spec.labels.defaults.a: the default",
        ),
        (
            "custom: [{id: A, expression: 'true'}]",
            "line 3: spec.custom[0].id: give each rule an id",
        ),
        ("registration: {instances: [x]}", "line 3: spec.registration.instances: \"x\" is not in"),
    ] {
        let text = format!("kind: Policy\nspec:\n  {field}\n");
        let error = Policy::parse(text.as_bytes()).err().map(|error| error.to_string());
        if !error.as_ref().is_some_and(|error| error.starts_with(expected)) {
            wrong.push(format!("{field:?} gave {error:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
