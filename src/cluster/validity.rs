//! When certificates and tokens can be used.

use jiff::{SignedDuration, Timestamp};
use x509_parser::certificate::{X509Certificate, X509CertificateParser};
use x509_parser::nom::Parser;

use super::pem;

/// However long a credential lives, a month is enough notice.
const LONGEST_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The notice for a token that does not say when it was issued.
const DEFAULT_NOTICE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A freshly issued credential can come from a clock that is ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Validity {
    pub start: Option<Timestamp>,
    pub end: Timestamp,
}

impl Validity {
    pub fn of(certificate: &X509Certificate<'_>) -> Self {
        let validity = certificate.validity();
        Self {
            start: Timestamp::from_second(validity.not_before.timestamp()).ok(),
            // "Never" is written as the end of the year 9999, which is just out of range.
            end: Timestamp::from_second(validity.not_after.timestamp()).unwrap_or(Timestamp::MAX),
        }
    }

    pub fn lifetime(&self) -> Option<SignedDuration> {
        self.start.map(|start| self.end.duration_since(start))
    }

    /// Why it cannot be used at `now`, if it cannot.
    pub fn why_unusable(&self, now: Timestamp) -> Option<String> {
        match self.start {
            _ if now > self.end => Some(format!("expired at {}", self.end)),
            Some(start) if start.duration_since(now) > CLOCK_SKEW => {
                Some(format!("is not valid until {start}"))
            }
            _ => None,
        }
    }

    /// When the last fifth of its life begins.
    pub fn notice(&self) -> Timestamp {
        let notice = self.lifetime().map_or(DEFAULT_NOTICE, |life| (life / 5).min(LONGEST_NOTICE));
        self.end.checked_sub(notice).unwrap_or(self.end)
    }
}

pub fn parse_certificate(der: &[u8]) -> Option<X509Certificate<'_>> {
    let parsed = X509CertificateParser::new().with_deep_parse_extensions(false).parse(der);
    parsed.ok().filter(|(rest, _)| rest.is_empty()).map(|(_, certificate)| certificate)
}

/// The validity of each certificate in a CA bundle that Go would load.
pub fn of_bundle(bundle: &[u8]) -> Vec<Validity> {
    pem::blocks(bundle)
        .iter()
        .filter(|block| block.is_certificate() && !block.has_headers)
        .filter_map(|block| parse_certificate(block.der.expose()).as_ref().map(Validity::of))
        .collect()
}
