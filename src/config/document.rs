//! Cuts a stream into documents before parsing, so that a broken one does not hide the others.

use serde::de::IgnoredAny;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Document<'a> {
    pub text: &'a str,
    /// The line of the file on which it starts.
    pub line: usize,
}

impl<'a> Document<'a> {
    /// Each line with its number in the file.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &'a str)> {
        (self.line..).zip(self.text.lines())
    }
}

pub fn split(text: &str) -> Vec<Document<'_>> {
    let mut documents = Vec::new();
    let mut start = 0;
    let mut start_line = 1;
    let mut offset = 0;
    // Directives belong to the document whose `---` follows them.
    let mut in_directives = false;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let is_directive = line.starts_with("%YAML ") || line.starts_with("%TAG ");
        if is_directive || is_separator(line) {
            if !in_directives {
                split_json(&text[start..offset], start_line, &mut documents);
                (start, start_line) = (offset, number);
            }
            in_directives = is_directive;
        }
        offset += line.len();
    }
    split_json(&text[start..], start_line, &mut documents);
    documents
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace))
}

/// kubectl also takes JSON values one after another, as `jq` prints them, which YAML does not.
fn split_json<'a>(mut text: &'a str, mut line: usize, documents: &mut Vec<Document<'a>>) {
    while let Some(length) = json_length(text) {
        let (value, rest) = text.split_at(length);
        documents.push(Document { text: value, line });
        line += value.matches('\n').count();
        text = rest;
    }
    if !matches!(text.trim(), "" | "---") {
        documents.push(Document { text, line });
    }
}

fn json_length(text: &str) -> Option<usize> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str) -> Vec<(usize, &str)> {
        split(text).iter().map(|document| (document.line, document.text)).collect()
    }

    #[test]
    fn cuts_at_separators_and_keeps_directives_with_their_document() {
        assert_eq!(
            parts("---\n--- # one\na: |\n  ---\n----: b\n%YAML 1.1\n---\nc: d"),
            [(2, "--- # one\na: |\n  ---\n----: b\n"), (6, "%YAML 1.1\n---\nc: d")]
        );
    }

    #[test]
    fn cuts_between_json_values() {
        assert_eq!(parts("{\n}{}\n[1]\n{a"), [(1, "{\n}"), (2, "{}"), (2, "\n[1]"), (3, "\n{a")]);
    }
}
