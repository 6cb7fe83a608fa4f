//! Says why a `config` cannot be read, in words of our own: parser errors quote their input.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::value::RawValue;

use crate::cluster::{Fingerprint, pem};

/// Go's decoder gives up beyond this depth.
const MAX_DEPTH: usize = 10_000;

const UNFILLED: &str = "is a placeholder that was never filled in";

/// Checks the syntax alone, so that like Go it passes `1e999` and lone surrogates.
pub fn parse(text: &str) -> Result<&RawValue, String> {
    let root: &RawValue = serde_json::from_str(text).map_err(|error| explain(text, &error))?;
    if text.len() > MAX_DEPTH && depth(text) > MAX_DEPTH {
        return Err(format!("config is nested more than {MAX_DEPTH} levels deep"));
    }
    if root.get().starts_with("\"{") {
        return Err("config is JSON-encoded twice: it is a string that holds the object".into());
    }
    Ok(root)
}

fn explain(text: &str, error: &serde_json::Error) -> String {
    let start = text.trim_start();
    let is_json = |bytes: Vec<u8>| bytes.trim_ascii_start().starts_with(b"{");
    let whole = if text.starts_with('\u{feff}') {
        "it starts with a byte order mark"
    } else if text.contains('\0') {
        "it holds NUL bytes, as UTF-16 text does"
    } else if crate::cluster::text::is_placeholder(text) {
        return format!("config {UNFILLED}");
    } else if start.is_empty() {
        "it is only whitespace"
    } else if text.contains("clusters:") && (text.contains("contexts:") || text.contains("users:"))
    {
        return "this is a kubeconfig, not JSON".into();
    } else if pem::decode_base64(start.trim_end()).is_some_and(is_json) {
        "it is base64-encoded twice"
    } else if start.starts_with(|c: char| c.is_ascii_alphabetic() || c == '-')
        && start.contains(':')
    {
        "it looks like YAML"
    } else {
        let (line, column) = (error.line(), error.column().max(1));
        let cause = if error.is_eof() { "it ends too soon" } else { cause_at(text, line, error) };
        return format!("config is not JSON at line {line}, column {column}: {cause}");
    };
    format!("config is not JSON: {whole}")
}

fn cause_at(text: &str, line: usize, error: &serde_json::Error) -> &'static str {
    let line_start: usize =
        text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let offset = text.floor_char_boundary((line_start + error.column()).saturating_sub(1));
    let (before, rest) = text.split_at(offset);
    let reason = error.to_string();
    match rest.chars().next() {
        _ if reason.starts_with("control character") => "a string holds a raw line break or tab",
        _ if reason.starts_with("invalid escape") => "a backslash begins no valid escape",
        Some('/' | '#') => "JSON has no comments",
        _ if reason.starts_with("trailing characters") => "there is more after the closing brace",
        Some('}' | ']') if before.trim_end().ends_with(',') => "JSON has no trailing commas",
        Some('\'') => "JSON strings take double quotes",
        Some('\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}') => "a quote is typographic",
        Some('\u{a0}') => "a space is a non-breaking one",
        Some('"') => "a comma or colon is missing",
        _ if reason.starts_with("key must be a string") => "field names take double quotes",
        _ => "this is not a JSON value",
    }
}

fn depth(json: &str) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;
    let mut in_string = false;
    let mut escaped = false;
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Why `text` is not base64, as the end of a sentence that begins with the field's name.
pub fn base64(text: &str) -> String {
    let cause = if pem::mentions_pem(text.as_bytes()) {
        return "is raw PEM, but must be base64-encoded".into();
    } else if crate::cluster::text::is_placeholder(text) {
        return UNFILLED.into();
    } else if text.contains([' ', '\t']) {
        "it holds spaces"
    } else if text.starts_with(['/', '~', '.']) && text.contains('.') {
        "it looks like a file path"
    } else if text.contains(['-', '_']) {
        "it uses - or _, where the standard alphabet has + and /"
    } else if ["=", "=="].iter().any(|end| pem::decode_base64(format!("{text}{end}")).is_some()) {
        "its = padding is missing"
    } else {
        "it is cut short or holds other characters"
    };
    format!("is not base64: {cause}")
}

/// Identifies an unreadable config apart from its credentials, so that rotating one does not
/// make the same mistake count as a new one.
pub fn fingerprint(text: &str) -> Fingerprint {
    static CREDENTIAL: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(r#"(?i)(bearerToken|password|certData|keyData)["']? *: *["']?[^"'\n]*"#)
    });
    match &*CREDENTIAL {
        Ok(credential) => Fingerprint::of([&*credential.replace_all(text, "$1")]),
        Err(_) => Fingerprint::of([text]),
    }
}
