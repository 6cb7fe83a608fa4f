//! What cannot be checked is named with its line and never quoted, and the rest is still checked.

use std::fs::File;

use crate::support::*;

#[track_caller]
fn is_refused(manifest: &str, line: usize, cause: &str) {
    let folder = Folder::with(&[("bad.yaml", &stream(&[manifest.to_owned(), plaintext("next")]))]);
    let run = folder.check(&["bad.yaml"]).exits(2).says(&format!("bad.yaml:{line}: ")).says(cause);
    assert_eq!(run.json()["errors"][0]["line"], line);
    assert_eq!(run.findings(&["secret", "rule"]), ["argocd/next server-plaintext"]);
}

#[test]
fn what_the_api_server_refuses() {
    let with = |lines: &str| cluster("prod") + lines;
    is_refused(&with("  shard: 1\n"), 17, "stringData.shard is a number, but must be a string");
    is_refused(&with("  clusterResources: yes\n"), 17, "is a boolean");
    is_refused(&with("  namespaces: [a, b]\n"), 17, "is a list");
    is_refused(&with("  name: other\n"), 17, "duplicate key, also on line 8");
    is_refused(&with(&format!("data:\n  project: {CANARY}\n")), 18, "data.project is not base64");
    is_refused(&with(&format!("data:\n  {CANARY}: 1\n")), 18, "a value in data is a number");
    is_refused(&with(&format!("data: {CANARY}\n")), 17, "data is not a mapping");
    is_refused(&with(&format!("  big: {}\n", "x".repeat(1 << 20))), 1, "limit of 1 MiB");
    is_refused(&cluster("prod").replace("config: |", "config:"), 10, "config is a mapping");
    is_refused(&cluster("prod").replace("labels:\n", "labels:\n    country: no\n"), 6, "boolean");
    is_refused(&cluster("prod").replace("kind: Secret", "kind: secret"), 2, "write `kind: Secret`");
    is_refused(&cluster(""), 1, "set metadata.name");
    check(&with("  shard: '0'\n  clusterResources: !!str false\n")).passes();
}

#[test]
fn mistakes_of_syntax() {
    let with = |lines: &str| cluster("prod") + lines;
    is_refused(&with(&format!("type: \"{CANARY}\" x\n")), 17, "text follows a closing quote");
    is_refused(&with(&format!("type: *{CANARY}\n")), 17, "an alias has no anchor");
    is_refused(&with(&format!("type: {CANARY}: x\n")), 17, "a colon is out of place");
    is_refused(&cluster("prod").replace("  labels", "\tlabels"), 5, "tab");
    is_refused(&with("<<<<<<< HEAD\ntype: a\n=======\n"), 17, "Git conflict marker");
    is_refused(&format!("```yaml\n{}```\n", cluster("prod")), 1, "Markdown code fence");
    is_refused(&cluster("prod").replace("kind: ", "kind:\u{a0}"), 2, "no-break space");
    is_refused("{\n  // prod\n  \"kind\": \"Secret\"\n}\n", 2, "JSON has no comments");
    is_refused(&with("kind: ConfigMap\n"), 17, "put a `---` line between objects");
}

#[test]
fn a_chart_must_be_rendered_first() {
    let guarded = format!("{{{{- if .Values.enabled }}}}\n{}{{{{- end }}}}\n", cluster("prod"));
    is_refused(&guarded, 1, "unrendered template");
    is_refused(&cluster("{{ .Values.name }}"), 4, "helm template");
    let included = "labels:\n    {{- include \"labels\" . | nindent 4 }}\n";
    is_refused(&cluster("prod").replace("labels:\n", included), 6, "unrendered template");
    let json = lab::yaml(&cluster("prod")).to_string().replace("\"prod\"", "{{ .name }}") + "\n";
    is_refused(&json, 1, "unrendered template");
}

#[test]
fn limits_are_stated() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let bomb = "a0: &a0 laugh\n".to_owned() + &(1..12).map(level).collect::<String>();
    is_refused(&bomb, 6, "limit of 100 times its size");
    is_refused("&loop [*loop]\n", 1, "aliases expand");
    is_refused(&("[".repeat(100_000) + "\n"), 1, "limit of 128 levels");
    is_refused(&("- ".repeat(100_000) + "\n"), 1, "limit of 128 levels");
    let link = |n: usize| format!("a{n}: &a{n} [*a{}]\n", n - 1);
    let chain = "a0: &a0 x\n".to_owned() + &(1..1000).map(link).collect::<String>();
    is_refused(&chain, 129, "limit of 128 levels");

    let folder = Folder::with(&[]);
    File::create(folder.0.path().join("huge.yaml")).unwrap().set_len(129 << 20).unwrap();
    folder.check(&["huge.yaml"]).exits(2).says("huge.yaml").says("limit of 128 MiB");
}

#[test]
fn other_files_are_checked_beside_unreadable_ones() {
    let folder = Folder::with(&[("good.yaml", &plaintext("prod"))]);
    folder.0.write("latin1.yaml", [b"a: 1\nb: caf\xe9\n", cluster("b").as_bytes()].concat());
    folder.0.write("menu.yaml", b"b: caf\xe9\n");
    let run = folder.check(&[".", "absent.yaml"]).exits(2);
    let run = run.says("absent.yaml: cannot read it").says("latin1.yaml:2: this is not UTF-8");
    let run = run.says("skipped 1 file").says("menu.yaml");
    assert_eq!(run.findings(&["file", "rule"]), ["good.yaml server-plaintext"]);
}

#[test]
fn a_bad_policy_stops_the_check() {
    let folder = Folder::with(&[("policy.yaml", "spec:\n  profil: restricted\n")]);
    let run = folder.check(&["--policy", "policy.yaml", "."]).exits(2);
    assert_eq!(run.says("policy.yaml").says("did you mean").stdout, "");
}

#[test]
fn a_secret_in_the_wrong_shape_is_named_as_such() {
    check(&cluster("prod").replace("stringData:", "stringdata:"))
        .exits(2)
        .says("has no `stringdata`");
    check(&cluster("prod").replace("apiVersion: v1", "")).exits(2).says("has no apiVersion");
}
