//! Says why a document cannot be parsed. The parser's own messages can quote it, so none is used.

use serde_saphyr::granit_parser::ErrorKind;

use super::tree::{Cause, Fault, MAX_DEPTH, MAX_EXPANSION, MAX_NODES};
use super::{Document, Problem};

const TEMPLATE: &str = "this is an unrendered template; check what it renders, as in \
                        `helm template CHART | clusterwarden check -`, or quote the value";
const CONFLICT: &str = "this is a Git conflict marker; finish the merge";

/// Nothing for a template of something else, since charts often lie beside manifests.
pub fn explain(fault: &Fault, document: &Document) -> Option<Problem> {
    let message = match &fault.cause {
        Cause::Syntax(ErrorKind::RecursionLimitExceeded) | Cause::TooDeep => {
            format!("this is nested deeper than the limit of {MAX_DEPTH} levels")
        }
        Cause::TooManyNodes => {
            format!("this document is over the limit of {MAX_NODES} values; split it with `---`")
        }
        Cause::TooManyAliases => format!(
            "aliases expand this document past the limit of {MAX_EXPANSION} times its size; \
             write the values out"
        ),
        Cause::BadMerge => "`<<` merges only mappings; give it an alias of one".to_owned(),
        Cause::Braces => return template(fault.line, document),
        Cause::Syntax(kind) => {
            if let Some((line, _)) = document.lines().find(|(_, text)| text.starts_with("<<<<<<< "))
            {
                return Some(Problem::new(line, CONFLICT));
            }
            if let Some(line) = first_action(document, fault.line) {
                return template(line, document);
            }
            format!("this is not valid YAML or JSON: {}", advice(kind))
        }
    };
    Some(Problem::new(fault.line, message))
}

/// The first template action that can have caused a fault, as one inside a string cannot.
fn first_action(document: &Document, fault_line: usize) -> Option<usize> {
    let mut lines = document.lines().take_while(|&(line, _)| line <= fault_line);
    let found = lines.find(|&(line, text)| {
        let text = text.trim_start();
        let is_value = text.contains(": {{") && !text.starts_with(['"', '{', '#']);
        is_value
            || text.starts_with("{{")
            || text.starts_with("{%")
            || line == fault_line && text.contains("{{")
    });
    found.map(|(line, _)| line)
}

fn template(line: usize, document: &Document) -> Option<Problem> {
    let makes_secret = document.text.lines().any(|text| {
        let kind = text.trim_start_matches([' ', '-']).strip_prefix("kind:");
        kind.is_some_and(|kind| kind.contains("Secret"))
    });
    let of_cluster = ["secret-type", "server:"].iter().any(|sign| document.text.contains(sign));
    (makes_secret && of_cluster).then(|| Problem::new(line, TEMPLATE))
}

fn advice(kind: &ErrorKind) -> &'static str {
    use ErrorKind::*;
    match kind {
        TabNotAllowed
        | TabInBlockIndentation
        | TabAtBlockScalarStart
        | TabInIndentation
        | TabInPlainScalar => "a tab is used to indent; use spaces",
        UnclosedQuotedScalar | DocumentIndicatorInQuotedScalar | InvalidQuotedScalarIndent => {
            "a quote is left open here or above; close it"
        }
        InvalidTrailingSingleQuotedScalar | InvalidTrailingDoubleQuotedScalar => {
            "text follows a closing quote; escape the quotes inside the value, or use a `|` block"
        }
        UnknownQuotedScalarEscape | InvalidQuotedScalarHexEscape | InvalidUnicodeEscape => {
            "a backslash starts no known escape; double it"
        }
        UnclosedFlowCollection { .. }
        | MismatchedFlowCollectionEnd { .. }
        | MisplacedFlowCollectionEnd
        | UnexpectedEofFlowMapping
        | UnexpectedEofFlowSequence => "brackets or braces do not pair up; close each one",
        ExpectedFlowMappingSeparator | ExpectedFlowSequenceSeparator => {
            "a comma or closing bracket is missing here or above; add it"
        }
        UnknownAnchor => "an alias has no anchor in its document; define one, or quote the `*`",
        MappingValueNotAllowed | InvalidColonPlacement => {
            "a colon is out of place; align the key with its neighbours, or quote the value"
        }
        SimpleKeyExpected | InvalidSimpleKey => {
            "a line has no `key: `; add the colon and space, or indent it under its key"
        }
        UnexpectedCharacter { .. } => {
            "a character is not allowed here; remove it or quote the value"
        }
        _ => "check the indentation and punctuation here and just above",
    }
}
