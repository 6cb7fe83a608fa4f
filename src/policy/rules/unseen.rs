//! What a file does not show of a Secret.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::field;
use crate::cluster::form::{Form, Operator};

/// With more, the message no longer fits a line.
const MAX_NAMED_FIELDS: usize = 6;

pub const NOT_CHECKED: Rule = Rule {
    id: "not-checked",
    subject: "Schema",
    severity: Severity::Warn,
    since: 1,
    summary: "A file does not show all of a cluster Secret",
    why: "`check` cannot see through SOPS, placeholders, patches or an operator's template. It \
          checks the rest, and the webhook checks the real Secret when it is applied.",
    fix: "fill in the values and pipe the result to `clusterwarden check --strict -`, or turn \
          this rule off",
    check: not_checked,
};

fn not_checked(&Subject { secret, facts, .. }: &Subject, report: &mut Report) {
    let paths: Vec<_> = secret.unseen.iter().map(String::as_str).collect();
    let (field, message) = match (facts.form, &paths[..]) {
        (_, []) => return,
        (Form::LabelOnly, _) => (
            "metadata.labels",
            "not checked: a cluster is declared here, but its Secret cannot be read".to_owned(),
        ),
        (Form::Patch, _) => (
            "metadata",
            "not checked: a patch or overlay is not a whole Secret, and must be rendered".into(),
        ),
        (_, [path]) => (*path, "not checked: the value is encrypted or filled in later".into()),
        (_, [first, ..]) => (
            common_parent(first, &paths),
            format!("not checked: {} are encrypted or filled in later", list(&paths)),
        ),
    };
    let detection = report.add(field, message);
    detection.despite_unseen = true;
    if let Some(fix) = advice(facts.form) {
        detection.fix(fix);
    }
    if matches!(facts.form, Form::Embedded | Form::Patch | Form::LabelOnly) {
        detection.since(2);
    }
}

fn advice(form: Form) -> Option<&'static str> {
    Some(match form {
        Form::Plain => return None,
        Form::Sops => "check it decrypted, as in `sops -d FILE | clusterwarden check --strict -`",
        Form::Template { operator: Operator::SealedSecrets, .. } => {
            "check the Secret before you seal it, or run `clusterwarden audit` once it is unsealed"
        }
        Form::Template { operator: Operator::ExternalSecrets, .. } => {
            "run `clusterwarden audit` once External Secrets has made the Secret"
        }
        Form::Embedded | Form::LabelOnly => {
            "run `clusterwarden audit` once the Secret exists, or check what a tool renders from \
             this file"
        }
        Form::Patch => {
            "check what Kustomize or ytt renders, as in \
             `kustomize build DIR | clusterwarden check --strict -`"
        }
    })
}

/// The nearest field that holds all the paths, or else the section of the first.
fn common_parent<'a>(first: &'a str, paths: &[&str]) -> &'a str {
    let mut common = first;
    for (end, _) in first.rmatch_indices(['.', '[']) {
        common = &first[..end];
        if paths.iter().all(|path| field::is_within(path, common)) {
            break;
        }
    }
    common
}

fn list(paths: &[&str]) -> String {
    let short = |path: &str| path.strip_prefix("metadata.").unwrap_or(field::leaf(path)).to_owned();
    let mut names: Vec<_> = paths.iter().take(MAX_NAMED_FIELDS).map(|path| short(path)).collect();
    if paths.len() > MAX_NAMED_FIELDS {
        names.push(format!("{} more", paths.len() - MAX_NAMED_FIELDS));
    }
    let last = names.pop().unwrap_or_default();
    format!("{} and {last}", names.join(", "))
}
