//! Reading text however it was saved, and making untrusted text safe to show.

use std::borrow::Cow;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("this is not UTF-8 or UTF-16 text; save the file as UTF-8")]
pub struct NotText {
    pub line: usize,
}

/// Decodes UTF-8 or UTF-16, with or without a byte order mark, and makes every line end in `\n`.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?.into(),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?.into(),
        _ => utf8(bytes)?,
    };
    // DOS editors end a file with Ctrl-Z.
    if !text.contains('\r') && !text.contains('\u{feff}') && !text.ends_with('\x1a') {
        return Ok(text);
    }
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
    // Concatenating files leaves a byte order mark at the start of a line.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n").into())
}

/// An editor set to a legacy code page is forgiven where it makes no difference: in a comment.
fn utf8(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let text = String::from_utf8_lossy(bytes);
    let is_harmless = |line: &[u8]| {
        let Err(error) = std::str::from_utf8(line) else { return true };
        let before = String::from_utf8_lossy(&line[..error.valid_up_to()]);
        before.trim_start().starts_with('#')
            || before.split_once(" #").is_some_and(|(code, _)| !code.contains(['"', '\'']))
    };
    let damaged = matches!(text, Cow::Owned(_))
        .then(|| bytes.split(|&byte| byte == b'\n').position(|line| !is_harmless(line)));
    damaged.flatten().map_or(Ok(text), |index| Err(NotText { line: index + 1 }))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, NotText> {
    let mut text = String::new();
    let (pairs, odd_byte) = bytes.as_chunks();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| NotText { line: text.split('\n').count() })?);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(NotText { line: text.split('\n').count() }) }
}

/// Control characters, and those that hide or reorder text.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Escapes what would let untrusted text drive a terminal or break a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let escape = |c| if is_invisible(c) { c.escape_default().to_string() } else { c.to_string() };
    if text.contains(is_invisible) { text.chars().map(escape).collect() } else { text.into() }
}

/// The first `limit` characters, with an ellipsis if there were more.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// A value that is not a credential, fit for a message.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&shorten(text, 100)))
}

/// Says where the first unwanted character is, without quoting its neighbours.
pub fn locate(text: &str, unwanted: impl Fn(char) -> bool) -> Option<String> {
    let (offset, found) = text.char_indices().find(|&(_, c)| unwanted(c))?;
    let what = match found {
        '\n' => "a newline".to_owned(),
        '\r' => "a carriage return".to_owned(),
        '\t' => "a tab".to_owned(),
        ' ' => "a space".to_owned(),
        other => format!("the character U+{:04X}", other as u32),
    };
    Some(if text[offset..].chars().all(unwanted) {
        format!("ends in {what}")
    } else if offset == 0 {
        format!("starts with {what}")
    } else {
        format!("has {what} at character {}", text[..offset].chars().count() + 1)
    })
}

/// The candidate that `typed` most plausibly misspells.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// `1 Secret`, `2 Secrets`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Whether it is a blank from an example, such as `<your token>`.
pub fn is_placeholder(text: &str) -> bool {
    text.trim().starts_with('<') && text.trim().ends_with('>')
}

/// A name that Kubernetes accepts for a namespace.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_dns_segment(name)
}

/// A name that Kubernetes accepts for a Secret or an Application.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_segment)
}

fn is_dns_segment(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('-')
        && !name.ends_with('-')
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
}

pub fn is_label_value(value: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    value.is_empty()
        || value.len() <= 63
            && value.starts_with(alphanumeric)
            && value.ends_with(alphanumeric)
            && value.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

/// A label or annotation key.
pub fn is_metadata_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(p, name)| (Some(p), name));
    !name.is_empty() && is_label_value(name) && prefix.is_none_or(is_dns_subdomain)
}

/// `wanted` if Kubernetes takes it as a name; otherwise a likeness of it that no other name shares.
pub fn object_name(wanted: &str) -> String {
    if is_dns_subdomain(wanted) {
        return wanted.to_owned();
    }
    let likeness = wanted.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let likeness: String = likeness.trim_start_matches('-').chars().take(200).collect();
    let hash = super::Fingerprint::of([wanted]).hex(5);
    format!("{likeness}-{hash}").trim_start_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let saved = "\u{feff}a: é\r\nb: 2\r\n";
        let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [saved.as_bytes(), &little, &big, &little[2..], &big[2..]] {
            assert_eq!(decode(bytes).unwrap(), "a: é\nb: 2\n");
        }
        assert_eq!(decode(b"# caf\xe9\na: 1 # \xe9").unwrap(), "# caf\u{fffd}\na: 1 # \u{fffd}");
        assert_eq!(decode(b"a\nb\n\xe9"), Err(NotText { line: 3 }));
    }

    #[test]
    fn escapes_terminal_controls() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é"), "a\\u{1b}[2J\\n\\u{202e}é");
    }
}
