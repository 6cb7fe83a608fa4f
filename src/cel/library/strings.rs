//! Helpers for strings, where the CEL crate's own can outrun their charge.

use super::call::{Result, list, position, string};
use super::{Call, Function, Outcome};
use crate::cel::meter::BYTES_PER_STEP;

pub const FUNCTIONS: &[Function] =
    &[Function::method("split", 2..=3, split), Function::method("replace", 3..=4, replace)];

fn split(call: &Call) -> Outcome {
    let (text, separator, limit) = (call.text(0)?, call.text(1)?, call.limit(2)?);
    if !separator.is_empty() {
        call.meter.reserve(text.splitn(limit, separator).count())?;
        return list(text.splitn(limit, separator).map(string));
    }
    let count = text.chars().count().min(limit);
    call.meter.reserve(count)?;
    list(text.char_indices().zip(1..=count).map(|((start, c), number)| match number == count {
        true => string(&text[start..]),
        false => string(c),
    }))
}

fn replace(call: &Call) -> Outcome {
    let (text, old, new, limit) = (call.text(0)?, call.text(1)?, call.text(2)?, call.limit(3)?);
    let count = text.matches(old).take(limit).count();
    call.meter.reserve(count.saturating_mul(new.len()) / BYTES_PER_STEP)?;
    string(text.replacen(old, new, limit))
}

pub fn index_of(call: &Call) -> Outcome {
    let (text, sought) = (call.text(0)?, call.text(1)?);
    let start = offset(call)?.unwrap_or(0);
    characters_before(text, text[start..].find(sought).map(|found| start + found))
}

pub fn last_index_of(call: &Call) -> Outcome {
    let (text, sought) = (call.text(0)?, call.text(1)?);
    let last_start = offset(call)?;
    // Kubernetes finds nothing from an offset past the last character.
    if last_start == Some(text.len()) && !sought.is_empty() {
        return position(None);
    }
    let end = text.floor_char_boundary(last_start.unwrap_or(text.len()) + sought.len());
    characters_before(text, text[..end].rfind(sought))
}

/// The optional third operand, turned from characters into bytes.
fn offset(call: &Call) -> Result<Option<usize>> {
    if !call.has(2) {
        return Ok(None);
    }
    let text = call.text(0)?;
    let offset = usize::try_from(call.int(2)?).map_err(|_| call.error("the offset is negative"))?;
    Ok(Some(text.char_indices().nth(offset).map_or(text.len(), |(start, _)| start)))
}

fn characters_before(text: &str, found: Option<usize>) -> Outcome {
    position(found.map(|end| text[..end].chars().count()))
}
