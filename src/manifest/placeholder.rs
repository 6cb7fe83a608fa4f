//! Recognises values that are encrypted or filled in later, and puts [`UNSEEN`] in their place.

use serde::de::IgnoredAny;

use crate::cluster::config::UNSEEN;

/// Bounds the search for a placeholder's end, which would otherwise be quadratic.
const MAX_LENGTH: usize = 512;

#[derive(Clone, Copy, Default)]
pub struct Placeholders {
    /// Whether `<name>` is one. Unless argocd-vault-plugin is told where to look it up, it
    /// reaches the cluster as it stands, as do the blanks in a copied example.
    pub bare_names: bool,
    /// Whether the notations of tools that enclose a Secret count, such as `$(name)` and `%s`.
    pub is_enclosed: bool,
}

impl Placeholders {
    /// `None` if the text has no placeholder.
    pub fn mask(self, text: &str) -> Option<String> {
        self.replace(text, false)
    }

    /// Keeps JSON well-formed, so that the fields around a placeholder can still be read.
    pub fn mask_json(self, text: &str) -> Option<String> {
        self.replace(text, true)
    }

    fn replace(self, text: &str, is_json: bool) -> Option<String> {
        if is_encrypted(text) {
            return Some(UNSEEN.to_owned());
        }
        let bytes = text.as_bytes();
        let mut masked = String::new();
        let mut copied = 0;
        let mut at = 0;
        let mut in_string = false;
        let mut may_supply_syntax = false;
        while let Some(&byte) = bytes.get(at) {
            let starts_value = at == 0 || in_string && bytes[at - 1] == b'"';
            let length = match byte {
                b'$' if starts_value && !matches!(bytes.get(at + 1), Some(b'{' | b'(')) => {
                    variable_length(&bytes[at..])
                }
                b'{' | b'$' | b'<' | b'r' | b'(' | b'%' => self.inline_length(&bytes[at..]),
                b'v' | b'>' if starts_value => vault_length(&bytes[at..]),
                _ => None,
            };
            if let Some(length) = length {
                let is_value = in_string || text[..at].trim_end().ends_with([':', '\'']);
                may_supply_syntax |= !is_value || is_control(&text[at..at + length]);
                let quote = if is_json && !in_string { "\"" } else { "" };
                masked.extend([&text[copied..at], quote, UNSEEN, quote]);
                at += length;
                copied = at;
                continue;
            }
            in_string ^= byte == b'"';
            // Neither `\"` nor envsubst's `$${` means what its second character would.
            at += if matches!(bytes[at..], [b'\\', b'"' | b'\\', ..] | [b'$', b'$', ..]) {
                2
            } else {
                1
            };
        }
        let masked = (copied > 0).then(|| masked + &text[copied..])?;
        // Where a template may write punctuation, a syntax error proves nothing.
        let is_opaque =
            is_json && may_supply_syntax && serde_json::from_str::<IgnoredAny>(&masked).is_err();
        Some(if is_opaque { UNSEEN.to_owned() } else { masked })
    }

    fn inline_length(self, rest: &[u8]) -> Option<usize> {
        let near = &rest[..rest.len().min(MAX_LENGTH)];
        match near {
            [b'{', b'{', ..] => action_length(near),
            [b'$', b'{', b'A'..=b'Z' | b'a'..=b'z' | b'_', ..] => closed_by(b'}', near),
            [b'<', ..] if self.bare_names || near.starts_with(b"<path:") => closed_by(b'>', near),
            [b'r', b'e', b'f', b'+', ..] => reference_length(near),
            _ if !self.is_enclosed => None,
            [b'$', b'(', ..] => closed_by(b')', near),
            [b'(', b'(', ..] => {
                closed_by(b')', near).filter(|&it| near.get(it) == Some(&b')')).map(|it| it + 1)
            }
            [b'<', b'%', ..] => closed_by(b'>', near),
            [b'{', b'%', ..] => closed_by(b'}', near),
            [b'%', b's', ..] => Some(2),
            _ => None,
        }
    }
}

/// SOPS encrypts whole values.
pub fn is_encrypted(text: &str) -> bool {
    text.starts_with("ENC[") && text.trim_end().ends_with(']')
}

/// Whether a value only keeps the place of one that a tool sets, as `server: patched` does.
pub fn is_blank(key: &str, text: &str) -> bool {
    text.is_empty() || matches!(key, "server" | "config") && !text.contains(['.', ':', '{'])
}

/// envsubst's `$NAME`. Passwords hold dollar signs too, so only a whole value counts.
fn variable_length(text: &[u8]) -> Option<usize> {
    let is_name = |byte: &&u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || **byte == b'_';
    let length = 1 + text[1..].iter().take_while(is_name).count();
    let is_whole = matches!(text.get(length), None | Some(b'"' | b'\n'));
    (is_whole && text.get(1).is_some_and(u8::is_ascii_uppercase)).then_some(length)
}

/// A Go template action that decides which text appears.
fn is_control(placeholder: &str) -> bool {
    let mut words = placeholder.strip_prefix("{{").unwrap_or_default().split([' ', '-', '}']);
    let first = words.find(|word| !word.is_empty());
    matches!(first, Some("if" | "else" | "range" | "with" | "end" | "template" | "include"))
}

fn closed_by(closer: u8, text: &[u8]) -> Option<usize> {
    let end = text.iter().position(|&byte| byte == closer || matches!(byte, b'"' | b'\n'))?;
    (text[end] == closer).then_some(end + 1)
}

/// `{{ index . "token" }}`. Its quotes pair up, unlike those between a password that holds `{{`
/// and the `}}` that ends the JSON around it.
fn action_length(text: &[u8]) -> Option<usize> {
    let mut in_string = false;
    for at in 2..text.len() {
        match text[at..] {
            [b'"', ..] => in_string = !in_string,
            _ if in_string => {}
            [b'}', b'}', ..] => return Some(at + 2),
            [b'{' | b'}', ..] => return None,
            _ => {}
        }
    }
    None
}

/// `ref+vault://path#key` as vals reads it, with a closing `+` inside a longer value.
fn reference_length(text: &[u8]) -> Option<usize> {
    let start = "ref+".len();
    let scheme = text[start..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    if scheme == 0 || !text[start + scheme..].starts_with(b"://") {
        return None;
    }
    let end = start + text[start..].iter().take_while(|&&b| is_unbroken(b) && b != b'+').count();
    Some(end + usize::from(text.get(end) == Some(&b'+')))
}

/// `vault:path#key` and `vault:v1:ciphertext` of Bank-Vaults, but not the address `vault:8200`.
fn vault_length(text: &[u8]) -> Option<usize> {
    let path = text.strip_prefix(b">>").unwrap_or(text).strip_prefix(b"vault:")?;
    let length = path.iter().take_while(|&&byte| is_unbroken(byte)).count();
    let is_reference = path[..length].contains(&b'#') || matches!(path, [b'v', b'1'..=b'9', ..]);
    is_reference.then_some(text.len() - path.len() + length)
}

fn is_unbroken(byte: u8) -> bool {
    byte.is_ascii_graphic() && byte != b'"'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn masked(json: &str) -> Option<String> {
        Placeholders::default().mask_json(json).map(|text| text.replace(UNSEEN, "?"))
    }

    #[test]
    fn replaces_only_the_placeholder() {
        for (json, expected) in [
            (r#"{"a":"{{ index . "t" }}","b":{"c":true}}"#, r#"{"a":"?","b":{"c":true}}"#),
            (r#"{"b":{"c":{{ .c | toJson }}}}"#, r#"{"b":{"c":"?"}}"#),
            (r#"{"a":"é\"${A:=b}é","b":${B}}"#, r#"{"a":"é\"?é","b":"?"}"#),
            (r#"{"a":"<path:kv/a#b | base64encode>"}"#, r#"{"a":"?"}"#),
            (r#"{"a":"vault:kv/a#b","b":"x ref+awsssm://a/b+ y"}"#, r#"{"a":"?","b":"x ? y"}"#),
            ("ENC[AES256_GCM,data:AA==,type:str]", "?"),
            (r#"{"a":"$CA_1","b":"$ecret","c":"$A!"}"#, r#"{"a":"?","b":"$ecret","c":"$A!"}"#),
            (r#"{"a":"${A}",}"#, r#"{"a":"?",}"#),
            (r#"{"a":1{{ if .b }},"b":2{{ end }}}"#, "?"),
            (r#"{"a":1,${REST}}"#, "?"),
        ] {
            assert_eq!(masked(json).as_deref(), Some(expected));
        }
    }

    #[test]
    fn leaves_real_values() {
        for json in [
            r#"{"password":"a{{b","tlsClientConfig":{"insecure":true}}"#,
            r#"{"password":"a${b","c":"$${D}"}"#,
            r#"{"a":"vault:8200","b":"https://vault:8200/#x","caData":"AAref+AA/B"}"#,
            r#"{"caData":"<base64 encoded certificate>"}"#,
        ] {
            assert_eq!(masked(json), None, "{json}");
        }
    }

    proptest! {
        #[test]
        fn masks_or_leaves_any_text(text in r#"(\{\{|\}\}|\$\{a|[}<>"\\é#+ ()%s$]|ref\+a://|vault:){0,12}"#) {
            let masked = Placeholders { bare_names: true, is_enclosed: true }.mask_json(&text);
            prop_assert!(masked.is_none_or(|masked| masked.contains(UNSEEN)));
        }
    }
}
