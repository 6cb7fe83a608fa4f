//! Where Go's `encoding/json` reads text, names and objects otherwise than serde does.

use std::fmt;

use bstr::ByteSlice;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// Go replaces each invalid byte, where `from_utf8_lossy` replaces each run.
pub fn replace_invalid(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in ByteSlice::utf8_chunks(bytes) {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}

/// The Kelvin sign and the long s are the only characters that Go folds into ASCII letters.
pub fn fold(key: &str) -> String {
    let folded = key.chars().map(|c| match c {
        '\u{212a}' => 'k',
        '\u{17f}' => 's',
        other => other,
    });
    folded.collect()
}

pub fn is_null(raw: &RawValue) -> bool {
    raw.get() == "null"
}

pub fn kind(raw: &RawValue) -> &'static str {
    match raw.get().as_bytes().first() {
        Some(b'"') => "a string",
        Some(b'{') => "an object",
        Some(b'[') => "a list",
        Some(b't' | b'f') => "a boolean",
        _ => "a number",
    }
}

pub fn unquote(raw: &RawValue) -> Option<String> {
    let string = Some(raw.get()).filter(|json| json.starts_with('"'))?;
    serde_json::Deserializer::from_str(string).deserialize_bytes(Lossy).ok()
}

/// An object's entries in order, repeats included. `None` for any other value.
pub fn entries(raw: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    serde_json::Deserializer::from_str(raw.get()).deserialize_map(Entries).ok()
}

/// Reads a string in which a lone surrogate becomes U+FFFD instead of an error.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        const SURROGATE_LEAD: u8 = 0xed;
        let mut text = String::new();
        for chunk in ByteSlice::utf8_chunks(bytes) {
            text.push_str(chunk.valid());
            if chunk.invalid().first() == Some(&SURROGATE_LEAD) {
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(text)
    }
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            entries.push((unquote(key).unwrap_or_default(), value));
        }
        Ok(entries)
    }
}
