//! The part of Go's template language that names are usually made of: a parameter, piped through
//! a few string functions. Of anything else we learn only which parameters it reads.

use super::clusters::normalize;
use super::outcome::Uncertainty;
use super::row::Row;
use super::template::{Missing, Segment};
use super::term::{Term, UnknownId};

#[derive(Clone, PartialEq)]
pub struct Pipeline {
    pub path: String,
    missing: Missing,
    functions: Vec<Function>,
}

#[derive(Clone, PartialEq, Hash)]
enum Function {
    Default(String),
    Lower,
    Upper,
    Normalize,
    Replace(String, String),
    TrimPrefix(String),
    TrimSuffix(String),
    Trunc(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Word<'a> {
    /// Without its first dot, so `.` itself is the empty path.
    Field(&'a str),
    Quoted(&'a str),
    Bare(&'a str),
    Pipe,
    /// Punctuation, or a string with escapes.
    Other,
}

pub fn parse(source: &str, missing: Missing) -> Vec<Segment> {
    let mut segments = Vec::new();
    let mut rest = source;
    while let Some((text, opened)) = rest.split_once("{{") {
        let trimmed =
            opened.strip_prefix('-').filter(|inner| inner.starts_with(char::is_whitespace));
        segments.push(Segment::Text(if trimmed.is_some() { text.trim_end() } else { text }.into()));
        let (words, after) = action(trimmed.unwrap_or(opened));
        if opens_scope(&words) {
            // What follows may be skipped, repeated or read from a variable.
            segments.push(opaque(opened, &remaining_words(opened)));
            return segments;
        }
        segments.push(match Pipeline::parse(&words, missing) {
            Some(pipeline) => Segment::Pipeline(pipeline),
            None => opaque(&opened[..opened.len() - after.len()], &words),
        });
        rest = after;
    }
    segments.push(Segment::Text(rest.into()));
    segments
}

/// The words up to `}}`, and the text after it.
fn action(mut rest: &str) -> (Vec<Word<'_>>, &str) {
    let mut words = Vec::new();
    loop {
        rest = rest.trim_start();
        if let Some(after) = rest.strip_prefix("-}}") {
            return (words, after.trim_start());
        }
        if let Some(after) = rest.strip_prefix("}}") {
            return (words, after);
        }
        if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/").map_or("", |(_, after)| after);
            continue;
        }
        let Some((word, after)) = word(rest) else { return (words, "") };
        words.push(word);
        rest = after;
    }
}

fn word(text: &str) -> Option<(Word<'_>, &str)> {
    let is_wordlike = |c: char| c.is_alphanumeric() || "_.$".contains(c);
    let first = text.chars().next()?;
    let rest = &text[first.len_utf8()..];
    Some(match first {
        '|' => (Word::Pipe, rest),
        '`' => rest.split_once('`').map(|(quoted, after)| (Word::Quoted(quoted), after))?,
        '"' => {
            let mut escaped = false;
            let (quoted, after) = rest.split_once(|c| {
                let closes = c == '"' && !escaped;
                escaped = c == '\\' && !escaped;
                closes
            })?;
            (if quoted.contains('\\') { Word::Other } else { Word::Quoted(quoted) }, after)
        }
        _ if is_wordlike(first) => {
            let (word, after) = text.split_at(text.find(|c| !is_wordlike(c)).unwrap_or(text.len()));
            let field = word.strip_prefix("$.").or(word.strip_prefix('.'));
            (field.or((word == "$").then_some("")).map_or(Word::Bare(word), Word::Field), after)
        }
        _ => (Word::Other, rest),
    })
}

fn opens_scope(words: &[Word]) -> bool {
    matches!(words.first(), Some(Word::Bare(first))
        if first.starts_with('$') || ["if", "range", "with", "define", "block"].contains(first))
}

fn remaining_words(mut opened: &str) -> Vec<Word<'_>> {
    let mut all = Vec::new();
    loop {
        let (words, after) = action(opened);
        all.extend(words);
        all.push(Word::Other);
        let Some((_, next)) = after.split_once("{{") else { return all };
        opened = next;
    }
}

fn opaque(source: &str, words: &[Word]) -> Segment {
    let reads = words.iter().enumerate().filter_map(|(index, word)| {
        let Word::Field(path) = word else { return None };
        let (before, after) = (&words[..index], &words[index + 1..]);
        let quoted_before = before.iter().rev().take_while(|word| quoted(word).is_some()).count();
        let keys = match before.split_at(index - quoted_before) {
            ([.., Word::Bare("index" | "get" | "hasKey")], []) => after,
            // The last string is the default.
            ([.., Word::Bare("dig")], [keys @ .., _]) => keys,
            _ => &[],
        };
        Some(keys.iter().map_while(quoted).fold((*path).to_owned(), |path, key| child(&path, key)))
    });
    Segment::Opaque { source: UnknownId::of(source), reads: reads.collect() }
}

fn quoted<'a>(word: &Word<'a>) -> Option<&'a str> {
    if let Word::Quoted(text) = word { Some(text) } else { None }
}

fn child(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

impl Pipeline {
    fn parse(words: &[Word], missing: Missing) -> Option<Self> {
        let mut commands = words.split(|word| *word == Word::Pipe);
        let (path, missing, first) = match commands.next()? {
            [Word::Field(path)] => ((*path).to_owned(), missing, None),
            [Word::Bare("index"), Word::Field(path), Word::Quoted(key)] => {
                (child(path, key), Missing::Empty, None)
            }
            [call @ .., Word::Field(path)] => ((*path).to_owned(), missing, Some(call)),
            _ => return None,
        };
        let functions = first.into_iter().chain(commands).map(Function::parse);
        Some(Self { path, missing, functions: functions.collect::<Option<_>>()? })
    }

    pub fn run(&self, row: &Row) -> Result<Term, Uncertainty> {
        let value = match (row.get(&self.path), self.missing, self.functions.first()) {
            (Some(value), ..) => value.into_owned(),
            _ if row.within(&self.path).next().is_some() => {
                Term::unknown(row.digest(std::slice::from_ref(&self.path)))
            }
            (_, Missing::Empty, _) | (_, Missing::Placeholder, Some(Function::Default(_))) => {
                Term::default()
            }
            (_, Missing::Placeholder, None) => "<no value>".into(),
            _ => return Err(Uncertainty::Fails),
        };
        Ok(self.functions.iter().fold(value, |value, function| {
            let result = value.known().and_then(|text| function.apply(text));
            result.map_or_else(|| Term::unknown((function, &value)), |text| text.as_str().into())
        }))
    }
}

impl Function {
    fn parse(call: &[Word]) -> Option<Self> {
        use Word::{Bare, Quoted};
        Some(match *call {
            [Bare("default"), Quoted(value)] => Self::Default(value.into()),
            [Bare("lower")] => Self::Lower,
            [Bare("upper")] => Self::Upper,
            [Bare("normalize")] => Self::Normalize,
            [Bare("replace"), Quoted(old), Quoted(new)] => Self::Replace(old.into(), new.into()),
            [Bare("trimPrefix"), Quoted(prefix)] => Self::TrimPrefix(prefix.into()),
            [Bare("trimSuffix"), Quoted(suffix)] => Self::TrimSuffix(suffix.into()),
            [Bare("trunc"), Bare(length)] => Self::Trunc(length.parse().ok()?),
            _ => return None,
        })
    }

    fn apply(&self, text: &str) -> Option<String> {
        Some(match self {
            Self::Default(value) => if text.is_empty() { value } else { text }.into(),
            Self::Lower => text.to_lowercase(),
            Self::Upper => text.to_uppercase(),
            Self::Normalize => normalize(text),
            // The result could be a thousand times the size of the template.
            Self::Replace(_, new) if new.len() > 64 => return None,
            Self::Replace(old, new) => text.replace(old, new),
            Self::TrimPrefix(prefix) => text.strip_prefix(prefix).unwrap_or(text).into(),
            Self::TrimSuffix(suffix) => text.strip_suffix(suffix).unwrap_or(text).into(),
            Self::Trunc(length) => text.get(..text.len().min(*length))?.into(),
        })
    }
}
