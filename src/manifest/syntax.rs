//! Says why a document cannot be parsed. The parser's own messages can quote it, so none is used.

use serde_saphyr::granit_parser::ErrorKind;

use super::tree::{Cause, MAX_DEPTH, MAX_EXPANSION, MAX_NODES, ParseError, is_comment};
use super::{Document, Problem};

const TEMPLATE: &str = "this is an unrendered template; check what it renders, as in \
                        `helm template CHART | clusterwarden check --strict -`, or quote the value";

/// Nothing for a template or commented JSON that is about something else, since charts and
/// settings often lie beside manifests.
pub fn explain(fault: &ParseError, document: &Document) -> Option<Problem> {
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
        Cause::Comment => return comment(first_comment(document).unwrap_or(fault.line), document),
        Cause::Syntax(kind) => {
            if let Some(line) = first_comment(document) {
                return comment(line, document);
            }
            if let Some(problem) = pasted_text(document, fault.line) {
                return Some(problem);
            }
            if let Some(line) = first_action(document, fault.line) {
                return template(line, document);
            }
            format!("this is not valid YAML or JSON: {}", advice(kind))
        }
    };
    Some(Problem::new(line_to_report(fault, document), message))
}

/// The parser blames a tab on the value that it would continue.
fn line_to_report(fault: &ParseError, document: &Document) -> usize {
    if !matches!(fault.cause, Cause::Syntax(ErrorKind::TabInPlainScalar)) {
        return fault.line;
    }
    let is_tabbed = |text: &str| text.trim_start_matches(' ').starts_with('\t');
    let found = document.lines().find(|&(line, text)| line >= fault.line && is_tabbed(text));
    found.map_or(fault.line, |(line, _)| line)
}

fn first_comment(document: &Document) -> Option<usize> {
    let start = document.text.trim_start();
    let is_json = start.starts_with(['{', '[']) && !start.starts_with("{{") || is_comment(start);
    let found = document.lines().find(|(_, text)| is_json && is_comment(text.trim_start()));
    found.map(|(line, _)| line)
}

fn comment(line: usize, document: &Document) -> Option<Problem> {
    let message = "JSON has no comments; remove this one";
    document.text.contains("Secret").then(|| Problem::new(line, message))
}

/// What merging or pasting left behind, up to the line after the one that the parser blames.
fn pasted_text(document: &Document, fault_line: usize) -> Option<Problem> {
    let mut lines = document.lines().take_while(|&(line, _)| line <= fault_line + 1);
    lines.find_map(|(line, text)| {
        let message = if text.starts_with("<<<<<<< ") {
            "this is a Git conflict marker; finish the merge"
        } else if text.starts_with("```") {
            "this is a Markdown code fence; remove it"
        } else if text.starts_with('\u{a0}') || text.contains(":\u{a0}") {
            "this line has a no-break space; replace it with an ordinary one"
        } else {
            return None;
        };
        Some(Problem::new(line, message))
    })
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

fn template(line: usize, &Document { text, .. }: &Document) -> Option<Problem> {
    let after_keys = text.split("kind").skip(1);
    let values =
        after_keys.filter_map(|rest| rest.trim_start_matches(['"', ' ']).strip_prefix(':'));
    let kinds: Vec<_> = values.filter_map(|value| value.split(['\n', ',']).next()).collect();
    let may_be_secret = |kind: &&str| kind.contains("Secret") || kind.contains("{{");
    let may_be_cluster = if kinds.iter().any(may_be_secret) {
        text.contains("secret-type") || text.contains("server:")
    } else {
        kinds.is_empty() && text.contains("secret-type")
    };
    may_be_cluster.then(|| Problem::new(line, TEMPLATE))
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
