//! Reads one YAML or JSON document into its type, with errors that give the line and the field.

use std::fmt;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_saphyr::granit_parser::{Event, Parser};

use super::document::Document;
use super::lenient::Lenient;
use crate::cluster::text;

/// A file that has been read from disk.
#[derive(Debug, Clone, PartialEq)]
pub struct InputFile {
    pub name: String,
    pub bytes: Vec<u8>,
    /// Nobody named it, so it may be about something else.
    pub is_in_folder: bool,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub struct Invalid {
    /// 0 until it is known.
    pub line: usize,
    /// Such as `spec.custom[0].id`.
    pub path: String,
    pub problem: String,
    /// The parser found it, so the line says more than the path does.
    is_syntax: bool,
}

impl Invalid {
    /// `path` starts below `spec`.
    pub fn in_spec(path: impl fmt::Display, problem: impl AsRef<str>) -> Self {
        let path = text::printable(&format!("spec.{path}")).into_owned();
        Self { path, is_syntax: false, ..Self::on_line(0, problem) }
    }

    pub fn on_line(line: usize, problem: impl AsRef<str>) -> Self {
        let problem = text::printable(problem.as_ref()).into_owned();
        Self { line, path: String::new(), problem, is_syntax: true }
    }

    /// Finds the line of the field, or else of its nearest parent.
    pub fn within(self, document: &Document) -> Self {
        if self.is_syntax { self } else { Self { line: line_of(&self.path, document), ..self } }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { line, problem, is_syntax: true, .. } => write!(f, "line {line}: {problem}"),
            Self { line, path, problem, .. } => write!(f, "line {line}: {path}: {problem}"),
        }
    }
}

impl From<text::NotText> for Invalid {
    fn from(error: text::NotText) -> Self {
        Self::on_line(error.line, error.to_string())
    }
}

/// What a document says that it is.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Header {
    pub api_version: Option<String>,
    pub kind: Option<String>,
}

impl Header {
    /// `None` for a document with nothing in it but comments.
    pub fn of(document: &Document) -> Result<Option<Self>, Invalid> {
        parse(document)
    }

    pub fn is_ours(&self) -> bool {
        self.api_version.as_ref().is_some_and(|version| version.starts_with("clusterwarden.io/"))
    }
}

pub fn parse<T: DeserializeOwned>(document: &Document) -> Result<T, Invalid> {
    let mut path = String::new();
    let parsed = serde_saphyr::with_deserializer_from_str(document.text, |parser| {
        serde_path_to_error::deserialize(Lenient(parser)).map_err(|error| {
            path = error.path().to_string();
            error.into_inner()
        })
    });
    parsed.map_err(|error| {
        let line = error.location().map_or(1, |place| place.line() as usize);
        let message = error.without_snippet().to_string();
        let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
        let problem = suggest(problem).unwrap_or_else(|| reword(problem));
        let path = text::printable(&path).into_owned();
        Invalid { path, ..Invalid::on_line(document.line + line.saturating_sub(1), problem) }
    })
}

pub fn line_of(wanted: &str, document: &Document) -> usize {
    /// A list or mapping that is open, with its path.
    enum Open {
        List(String, usize),
        /// With the path of the value that comes next, once its key has been seen.
        Mapping(String, Option<String>),
    }
    let mut open = Vec::new();
    let mut line = document.line;
    for (event, span) in Parser::new_from_str(document.text).map_while(Result::ok) {
        let (path, is_new) = match (&event, open.last_mut()) {
            (Event::SequenceEnd | Event::MappingEnd, _) => {
                open.pop();
                continue;
            }
            (Event::Scalar(key, ..), Some(Open::Mapping(parent, next @ None))) => {
                let path = format!("{parent}.{key}").trim_start_matches('.').to_owned();
                (next.insert(path).clone(), true)
            }
            _ if !event.is_node() => continue,
            (_, Some(Open::Mapping(_, next))) => (next.take().unwrap_or_default(), false),
            (_, Some(Open::List(parent, index))) => {
                *index += 1;
                (format!("{parent}[{}]", *index - 1), true)
            }
            (_, None) => (String::new(), false),
        };
        let rest = wanted.strip_prefix(&path).filter(|_| is_new);
        if rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '['])) {
            line = document.line + span.start.line().saturating_sub(1);
        }
        match event {
            Event::SequenceStart(..) => open.push(Open::List(path, 0)),
            Event::MappingStart(..) => open.push(Open::Mapping(path, None)),
            _ => {}
        }
    }
    line
}

/// The YAML parser's messages are written for the programmer who calls it.
fn reword(problem: &str) -> String {
    let repeated = problem.strip_prefix("duplicate mapping key: ");
    if let Some((key, _)) = repeated.and_then(|rest| rest.rsplit_once(", set ")) {
        return format!("{key} is given twice");
    }
    match problem {
        "expected mapping start" => "expected a mapping, like {key: value}",
        "expected sequence start" => "expected a list, like [a, b]",
        _ if problem.ends_with("expected a nonzero u32") => "must be at least 1",
        "alias references unknown anchor" => "a value that starts with * needs quotes",
        _ if problem.starts_with("cannot deserialize null into string") => {
            "a value is missing; for an empty one, write \"\""
        }
        _ if problem.contains("failed to find time component")
            || problem.contains("failed to find offset") =>
        {
            "write a time with its zone, like 2027-12-24T12:00:00Z"
        }
        other => other,
    }
    .into()
}

/// Adds the likeliest meaning to serde's "unknown field `x`, expected one of a, b".
fn suggest(problem: &str) -> Option<String> {
    let (unknown, known) = problem.strip_prefix("unknown ")?.split_once(", expected ")?;
    let (_, typed) = unknown.strip_suffix('`')?.split_once('`')?;
    let known: Vec<_> =
        known.trim_start_matches("one of ").split(", ").map(|k| k.trim_matches('`')).collect();
    let known: Vec<_> = known.into_iter().filter(|name| *name != "false").collect();
    let unknown = unknown.replacen("variant", "value", 1);
    Some(match text::closest(typed, known.iter().copied()) {
        Some(near) => format!("unknown {unknown}; did you mean `{near}`?"),
        None => format!("unknown {unknown}; expected one of {}", known.join(", ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_on_its_line_or_on_that_of_its_nearest_parent() {
        let text = "spec:\n  custom:\n    - id: a\n    - id: b\n      expression: x\n  labels: {a.b/c: 1}\n";
        for (path, line) in [
            ("spec.custom[1].expression", 14),
            ("spec.custom[0].expression", 12),
            ("spec.labels.a.b/c", 15),
            ("spec.customs", 10),
        ] {
            assert_eq!(line_of(path, &Document { text, line: 10 }), line, "{path}");
        }
    }
}
