//! Searching with regular expressions.

use std::ops::Range;

use cel::ExecutionError;

use super::call::{Result, boolean, list, string};
use super::{Call, Function, Literals, Outcome};
use crate::cel::pattern::Pattern;

pub const FUNCTIONS: &[Function] = &[
    Function::method("matches", 2..=2, matches).with(Literals::Pattern),
    Function::global("matches", 2..=2, matches).with(Literals::Pattern),
    Function::method("find", 2..=2, find).with(Literals::Pattern),
    Function::method("findAll", 2..=3, find_all).with(Literals::Pattern),
];

/// Pays for a search of this many bytes.
fn pattern<'a>(call: &Call<'a>, bytes: usize) -> Result<&'a Pattern> {
    let pattern = call.patterns.get(call.int(1)? as usize).ok_or_else(|| call.wrong_types())?;
    call.meter.spend(bytes.saturating_mul(pattern.steps_per_byte))?;
    Ok(pattern)
}

fn matches(call: &Call) -> Outcome {
    let got = call.value(0)?.get_type().name();
    // The trial run lets this error pass, so that a stored rule with the mistake still loads.
    let wrong_type = |_| ExecutionError::UnexpectedType { got: got.into(), want: "string".into() };
    let text = call.text(0).map_err(wrong_type)?;
    boolean(pattern(call, text.len())?.regex.is_match(text.as_bytes()))
}

/// Any search may read to the end of the text, however early its match is.
fn search(call: &Call, text: &str, start: usize) -> Result<Option<Range<usize>>> {
    let found = pattern(call, text.len() - start + 1)?.regex.find_at(text.as_bytes(), start);
    // Patterns match bytes, and a string must hold whole characters.
    Ok(found.map(|it| text.floor_char_boundary(it.start())..text.ceil_char_boundary(it.end())))
}

fn find(call: &Call) -> Outcome {
    let text = call.text(0)?;
    string(search(call, text, 0)?.map_or("", |found| &text[found]))
}

fn find_all(call: &Call) -> Outcome {
    let (text, limit) = (call.text(0)?, call.limit(2)?);
    let (mut all, mut start, mut previous_end) = (Vec::new(), 0, None);
    while all.len() < limit
        && let Some(found) = search(call, text, start)?
    {
        // An empty match that touches the previous match does not count.
        if previous_end.replace(found.end) != Some(found.end) {
            all.push(string(&text[found.clone()]));
        }
        start = match (found.is_empty(), text[found.end..].chars().next()) {
            (false, _) => found.end,
            (true, Some(next)) => found.end + next.len_utf8(),
            (true, None) => break,
        };
    }
    list(all)
}
