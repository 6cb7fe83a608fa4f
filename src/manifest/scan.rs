//! Looks for signs of a cluster in text that cannot be parsed.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Document;

/// How far before a label a selector on the same line is sought.
const MAX_PREFIX_BYTES: usize = 80;

/// The type label with its value, in any language, or the key of the chart's clusters.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x)
        argoproj\\*\.io(/|~1)secret-type (?<separator>[\s"'\\\]):=,]*) (value[\s"'\\:=]*)?
          ( ((\w+\(|\{\{-?\s*)["'])? cluster([^\w.-]|$) | (?<computed>[\w{$<\#]) )
        | configs\.clusterCredentials[.\[]
        | \bclusterCredentials["'+]*\s*[:=]\s*[{\[]*\s*[^\s{}\[\]\#]
        | \bresource\s+"argocd_cluster"
        "#,
    )
});

const SELECTOR_KEYS: &str =
    r"(?i:selectors?|match_?(labels|expressions)|\b(match|exclude|pattern|description))";
/// A line whose key opens a selector.
static SELECTOR_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"^(- )?["']?[\w.]*?{SELECTOR_KEYS}["']?\s*[:={{]"#)));
/// The text before a label that is selected, in a manifest or a script.
static SELECTOR_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r#"{SELECTOR_KEYS}["']?\s*[:=(][^}})]*$|\s(-l|--selector)[\s=]*\S*$|\bgrep\b|\s\#\s"#
    ))
});
/// The separator before a word that is no variable: it is quoted, or its key is not.
static LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^[^"']*$|["']$"#));

static SECRET_KIND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)\bkind"?\s*:?\s*["']?((Sealed|External)?Secret\b|\{\{)"#));
static REGISTRATION_KIND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\bkind"?\s*:?\s*["']?ClusterRegistration\b"#));
static OTHER_TYPE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"secret-type["':\s]*(repo|scm-creds)"#));
static SERVER_KEY: LazyLock<Regex> = LazyLock::new(|| key("server"));
static URL_KEY: LazyLock<Regex> = LazyLock::new(|| key("url"));
static CONFIG_KEY: LazyLock<Regex> = LazyLock::new(|| key("config"));

fn key(name: &str) -> Regex {
    pattern(&format!(r#"(?m)(^|[\s{{,])["']?{name}["']?\s*[:=]|secretKey:\s*["']?{name}\b"#))
}

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Whether it has the type label, or is a Secret with a cluster's keys whose labels may be computed.
pub fn may_hold_cluster(document: &Document) -> bool {
    let text = document.text;
    !declarations(document).is_empty()
        || REGISTRATION_KIND.is_match(text)
        || SECRET_KIND.is_match(text) && has_cluster_keys(text) && !OTHER_TYPE.is_match(text)
}

fn has_cluster_keys(text: &str) -> bool {
    // A kubeconfig has a `server` too, and is often stored as `config`.
    SERVER_KEY.is_match(text) && CONFIG_KEY.is_match(text) && !text.contains("clusters:")
}

/// The lines that set the type label to `cluster`, outside comments and selectors.
pub fn declarations(document: &Document) -> Vec<usize> {
    let text = document.text;
    if !["secret-type", "clusterCredentials", "argocd_cluster"].iter().any(|it| text.contains(it)) {
        return Vec::new();
    }
    // A repository Secret has the type label too, with a `url`.
    let may_be_cluster = !URL_KEY.is_match(text) || has_cluster_keys(text);
    let is_computed = |found: &Captures| {
        let (separator, first) = (&found["separator"], &found["computed"]);
        separator.contains([':', '='])
            && (first.starts_with(['{', '$', '<', '#']) || !LITERAL.is_match(separator))
    };
    let mut offsets = DECLARATION
        .captures_iter(text)
        .filter(|it| it.name("computed").is_none() || may_be_cluster && is_computed(it))
        .filter(|it| it.name("separator").is_none_or(|it| !it.as_str().contains("==")))
        .filter(|it| !it[0].starts_with("clusterCredentials") || text.contains("configs"))
        .map(|it| it.get_match().start())
        .peekable();
    let mut found = Vec::new();
    let mut parents = Parents::default();
    let mut start = 0;
    for (number, line) in (document.line..).zip(text.split_inclusive('\n')) {
        let is_comment = ["#", "//", "{{/*", "{{- /*"].iter().any(|it| line.trim().starts_with(it));
        let is_in_selector = !is_comment && parents.enter(line);
        while let Some(offset) = offsets.next_if(|&offset| offset < start + line.len()) {
            let before = &line[..offset - start];
            let near =
                &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_PREFIX_BYTES))..];
            if !is_comment && !is_in_selector && !SELECTOR_PREFIX.is_match(near) {
                found.push(number);
            }
        }
        start += line.len();
    }
    found.dedup();
    found
}

/// The lines that enclose the current one, by indentation.
#[derive(Default)]
struct Parents {
    /// Each with whether it is, or is inside, a selector.
    open: Vec<(usize, bool)>,
}

impl Parents {
    /// Moves on to a line, and says whether a selector encloses it.
    fn enter(&mut self, line: &str) -> bool {
        let code = line.trim_start();
        let is_in_selector = |open: &[(usize, bool)]| open.last().is_some_and(|it| it.1);
        // The indentation of a template action means nothing.
        if code.is_empty() || code.starts_with("{{") || code.starts_with("{%") {
            return is_in_selector(&self.open);
        }
        // YAML need not indent a list under its key.
        let indent = line.len() - code.len() + usize::from(code.starts_with("- "));
        while self.open.pop_if(|(open, _)| *open >= indent).is_some() {}
        let is_enclosed = is_in_selector(&self.open);
        self.open.push((indent, is_enclosed || SELECTOR_LINE.is_match(code)));
        is_enclosed
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cluster::keys;

    fn lines(text: &str) -> Vec<usize> {
        declarations(&Document { text: &text.replace("TYPE", keys::TYPE), line: 1 })
    }

    #[test]
    fn finds_the_label_in_any_language() {
        for text in [
            "labels:\n  TYPE: cluster\n",
            "labels = {\n  \"TYPE\" = \"cluster\"\n}",
            "labels: {\n  'TYPE': 'cluster' }",
            "set -e\nkubectl label secret prod TYPE=cluster",
            "- op: add\n  path: /metadata/labels/argocd.argoproj.io~1secret-type\n  value: cluster",
            "helm install \\\n  --set 'labels.argocd\\.argoproj\\.io/secret-type=cluster'",
            "helm install \\\n  --set configs.clusterCredentials.prod.server=$URL",
            "configs:\n  clusterCredentials:\n    {{ .name }}:\n      server: x",
            "server: x\nTYPE: {{ .type }}\nconfig: y",
            "resource \"kubernetes_secret\" \"selector\" {\n  labels = {\"TYPE\" = \"cluster\"}",
            "\nlabels = merge(var.selector_labels, {\"TYPE\" = \"cluster\"})",
            "\nkubectl label secret -l env=prod TYPE=cluster",
            "\nTYPE: {{ \"cluster\" | quote }}\nurl: x",
            "\n'TYPE': kind,",
            "configs = {\n  clusterCredentials = var.clusters\n}",
            "\nresource \"argocd_cluster\" \"prod\" {}",
            "selector: {}\nlabels: {TYPE: cluster}",
        ] {
            assert_eq!(lines(text), [2], "{text}");
        }
    }

    #[test]
    fn passes_over_what_sets_no_cluster_label() {
        for text in [
            "TYPE: repository",
            "TYPE: cluster-like",
            "\"TYPE\": \"repo-creds\"",
            "the label TYPE is missing",
            "url: x\nTYPE: {{ .type }}",
            "# TYPE: cluster",
            "env: prod # and TYPE: cluster",
            "selector:\n  matchLabels:\n{{- if .a }}\n    TYPE: cluster\n{{- end }}",
            "match:\n- resources:\n    labels:\n      TYPE: cluster",
            "selector: {matchLabels: {TYPE: cluster}}",
            "match_labels = {\n  \"TYPE\" = \"cluster\"\n}",
            "kubectl get secret -l TYPE=cluster",
            "if labels[\"TYPE\"] == \"cluster\":",
            "configs:\n  clusterCredentials: {}\n  server: x",
        ] {
            assert_eq!(lines(text), [0; 0], "{text}");
        }
    }

    proptest! {
        #[test]
        fn names_only_lines_of_the_text(text in "(TYPE|cluster|[ é:\n#-]|\\{\\{|server){0,60}") {
            prop_assert!(lines(&text).iter().all(|line| (1..=text.lines().count()).contains(line)));
        }
    }
}
