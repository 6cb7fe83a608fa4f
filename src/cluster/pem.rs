//! PEM and base64, accepting what Go accepts.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use bstr::ByteSlice;

use super::Redacted;

/// Padding is required, but stray bits in the last character are not checked.
const GO_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

pub fn encode_base64(bytes: impl AsRef<[u8]>) -> String {
    GO_BASE64.encode(bytes)
}

/// Decodes standard base64, skipping line breaks.
pub fn decode_base64(text: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    let mut text = Cow::from(text.as_ref());
    if text.find_byteset("\r\n").is_some() {
        text.to_mut().retain(|byte| !b"\r\n".contains(byte));
    }
    GO_BASE64.decode(text).ok()
}

#[derive(Debug)]
pub struct Block {
    pub label: String,
    /// Headers mark a key that is encrypted in the old OpenSSL way.
    pub has_headers: bool,
    pub der: Redacted<Vec<u8>>,
}

impl Block {
    pub fn is_certificate(&self) -> bool {
        self.label == "CERTIFICATE"
    }

    pub fn is_private_key(&self) -> bool {
        self.label == "PRIVATE KEY" || self.label.ends_with(" PRIVATE KEY")
    }
}

/// The well-formed blocks. Text between blocks, and any damaged block, is skipped.
pub fn blocks(pem: &[u8]) -> Vec<Block> {
    let text = pem.to_str_lossy();
    let mut blocks = Vec::new();
    let mut open = None;
    let mut body = String::with_capacity(text.len());
    let mut has_headers = false;
    for line in text.lines().map(|line| line.trim_end_matches([' ', '\t'])) {
        if let Some(label) = marker(line, "-----BEGIN ") {
            (open, has_headers) = (Some(label), false);
            body.clear();
        } else if let Some(label) = marker(line, "-----END ") {
            if open.take() == Some(label)
                && let Some(der) =
                    decode_base64(&body).or_else(|| decode_base64(body.replace([' ', '\t'], "")))
            {
                blocks.push(Block { label: label.to_owned(), has_headers, der: der.into() });
            }
        } else if body.is_empty() && line.contains(':') {
            has_headers = true;
        } else {
            body.push_str(line);
        }
    }
    blocks
}

fn marker<'a>(line: &'a str, prefix: &str) -> Option<&'a str> {
    line.strip_prefix(prefix)?.strip_suffix("-----")
}

/// The DER of each certificate. A CA file can hold a private key as well, which is left out.
pub fn certificates(bundle: &[u8]) -> Vec<Vec<u8>> {
    let blocks = blocks(bundle).into_iter().filter(Block::is_certificate);
    blocks.map(|block| block.der.expose().clone()).collect()
}

pub fn bundle_of(certificates: &[Vec<u8>]) -> Vec<u8> {
    let mut bundle = Vec::new();
    for der in certificates {
        bundle.extend(b"-----BEGIN CERTIFICATE-----\n");
        for line in encode_base64(der).as_bytes().chunks(64) {
            bundle.extend(line.iter().chain(b"\n"));
        }
        bundle.extend(b"-----END CERTIFICATE-----\n");
    }
    bundle
}

pub fn mentions_pem(bytes: &[u8]) -> bool {
    bytes.contains_str("-----BEGIN")
}

/// Why `bytes` holds no usable block, as the end of a sentence that begins with the field's name.
pub fn diagnose(bytes: &[u8]) -> &'static str {
    let blocks = blocks(bytes);
    if blocks.iter().any(Block::is_private_key) {
        "holds a private key"
    } else if blocks.iter().any(Block::is_certificate) {
        "holds a certificate"
    } else if !blocks.is_empty() {
        "holds PEM of another kind"
    } else if mentions_pem(bytes) && bytes.contains_str("\\n") {
        "holds PEM with \\n written out in place of its line breaks"
    } else if mentions_pem(bytes) {
        "holds PEM that is cut short, indented or has lost its line breaks"
    } else if decode_base64(bytes.trim_ascii()).is_some_and(|inner| mentions_pem(&inner)) {
        "is base64-encoded twice"
    } else if bytes.starts_with(&[0x30, 0x82]) || bytes.starts_with(&[0x30, 0x81]) {
        "holds DER, without the BEGIN and END lines of PEM"
    } else {
        "does not decode to PEM"
    }
}
