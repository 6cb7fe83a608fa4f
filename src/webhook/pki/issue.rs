//! Decides what the certificate Secret should hold. Pure, but for making keys.
//!
//! Users store this Secret, so its keys keep their meaning: `tls.crt` and `tls.key` are served,
//! `ca.crt` and `ca.key` sign them, and `previous-ca.crt` stays trusted through a roll-over.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use x509_parser::extensions::GeneralName;

use crate::cluster::keypair::Leaf;
use crate::cluster::pem;
use crate::cluster::validity::{self, Validity};

/// Certificates start in the past, for API servers whose clocks are behind ours.
const BACKDATE: Duration = Duration::from_mins(5);

#[derive(Debug, Clone, Copy)]
pub struct Lifetimes {
    pub ca: Duration,
    pub leaf: Duration,
}

impl Lifetimes {
    /// How long API servers are given to learn of a new CA before we present it.
    pub fn settle(self) -> Duration {
        (self.leaf / 10).min(Duration::from_secs(10))
    }

    /// How long the previous CA stays trusted: ample for every replica to have moved on.
    fn overlap(self) -> Duration {
        (self.ca / 3).min(Duration::from_mins(10))
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Certificates {
    pub cert: String,
    pub key: String,
    pub ca: String,
    ca_key: String,
    previous_ca: String,
}

impl Certificates {
    pub fn from_data(data: &BTreeMap<String, ByteString>) -> Self {
        let text = |key| {
            data.get(key).map(|bytes| String::from_utf8_lossy(&bytes.0).into()).unwrap_or_default()
        };
        Self {
            cert: text("tls.crt"),
            key: text("tls.key"),
            ca: text("ca.crt"),
            ca_key: text("ca.key"),
            previous_ca: text("previous-ca.crt"),
        }
    }

    pub fn to_data(&self) -> BTreeMap<String, ByteString> {
        let entries = [
            ("tls.crt", &self.cert),
            ("tls.key", &self.key),
            ("ca.crt", &self.ca),
            ("ca.key", &self.ca_key),
            ("previous-ca.crt", &self.previous_ca),
        ];
        entries.map(|(key, pem)| (key.to_owned(), ByteString(pem.clone().into()))).into()
    }

    /// What the API server should trust.
    pub fn bundle(&self) -> String {
        format!("{}{}", self.ca, self.previous_ca)
    }

    /// Replaces whatever is missing, damaged or in the last third of its life. `published` is
    /// what the API server trusts now, which other replicas may still depend on.
    pub fn renewed(
        &self,
        names: &BTreeSet<String>,
        published: &str,
        lifetimes: Lifetimes,
        now: Timestamp,
    ) -> Result<Self, rcgen::Error> {
        let mut next = self.clone();
        let ca = usable(&self.ca, &self.ca_key, lifetimes.ca, now);
        match ca.and_then(|validity| validity.start) {
            None => {
                (next.ca, next.ca_key) = new_ca(lifetimes.ca, now)?;
                let is_usable = |pem: &&str| !validity::of_bundle(pem.as_bytes()).is_empty();
                let previous = [published, &self.ca].into_iter().find(is_usable);
                next.previous_ca = previous.unwrap_or_default().to_owned();
            }
            Some(start) if now > start + BACKDATE + lifetimes.overlap() => next.previous_ca.clear(),
            Some(_) => {}
        }
        let fits = usable(&self.cert, &self.key, lifetimes.leaf, now).is_some()
            && is_for(&self.cert, names, &next.ca);
        if !fits {
            let issuer = Issuer::from_ca_cert_pem(&next.ca, KeyPair::from_pem(&next.ca_key)?)?;
            (next.cert, next.key) = new_leaf(&issuer, names, lifetimes.leaf, now)?;
        }
        Ok(next)
    }
}

fn usable(cert: &str, key: &str, lifetime: Duration, now: Timestamp) -> Option<Validity> {
    let leaf =
        Leaf::parse(cert.as_bytes()).ok().filter(|leaf| leaf.check_key(key.as_bytes()).is_ok())?;
    let signs = KeyPair::from_pem(key).is_ok();
    (signs && now + lifetime / 3 < leaf.validity.end).then_some(leaf.validity)
}

/// Whether a certificate covers `names` and was issued by `ca`, whose name is unique.
fn is_for(cert: &str, names: &BTreeSet<String>, ca: &str) -> bool {
    let check = || {
        let (cert, ca) = (pem::blocks(cert.as_bytes()), pem::blocks(ca.as_bytes()));
        let (_, cert) = x509_parser::parse_x509_certificate(cert.first()?.der.expose()).ok()?;
        let ca = validity::parse_certificate(ca.first()?.der.expose())?;
        let alternatives = cert.subject_alternative_name().ok()??;
        let covers = |name: &String| {
            alternatives.value.general_names.iter().any(|alternative| {
                match (alternative, name.parse()) {
                    (GeneralName::DNSName(dns), _) => dns == name,
                    (GeneralName::IPAddress(bytes), Ok(std::net::IpAddr::V4(ip))) => {
                        *bytes == ip.octets()
                    }
                    (GeneralName::IPAddress(bytes), Ok(std::net::IpAddr::V6(ip))) => {
                        *bytes == ip.octets()
                    }
                    _ => false,
                }
            })
        };
        Some(cert.issuer() == ca.subject() && names.iter().all(covers))
    };
    check() == Some(true)
}

fn new_ca(lifetime: Duration, now: Timestamp) -> Result<(String, String), rcgen::Error> {
    let name = format!("clusterwarden-ca-{:08x}", fastrand::u32(..));
    let mut params = params(&name, Vec::new(), lifetime, now)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    Ok((params.self_signed(&key)?.pem(), key.serialize_pem()))
}

fn new_leaf(
    issuer: &Issuer<'_, KeyPair>,
    names: &BTreeSet<String>,
    lifetime: Duration,
    now: Timestamp,
) -> Result<(String, String), rcgen::Error> {
    let mut params = params("clusterwarden", names.iter().cloned().collect(), lifetime, now)?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok((params.signed_by(&key, issuer)?.pem(), key.serialize_pem()))
}

fn params(
    name: &str,
    names: Vec<String>,
    lifetime: Duration,
    now: Timestamp,
) -> Result<CertificateParams, rcgen::Error> {
    let now = time::OffsetDateTime::from_unix_timestamp(now.as_second())
        .map_err(|_| rcgen::Error::Time)?;
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (now - BACKDATE, now + lifetime);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);
    const LIFETIMES: Lifetimes =
        Lifetimes { ca: Duration::from_hours(360 * 24), leaf: Duration::from_hours(30 * 24) };

    fn on_day(stored: &Certificates, day: u32, published: &str) -> Certificates {
        let names = ["clusterwarden.clusterwarden.svc".to_owned(), "127.0.0.1".to_owned()].into();
        let now = "2030-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + DAY * day;
        stored.renewed(&names, published, LIFETIMES, now).unwrap()
    }

    #[test]
    fn renews_the_leaf_in_its_last_third_and_keeps_the_ca() {
        let first = on_day(&Certificates::default(), 0, "");
        assert!(on_day(&Certificates::from_data(&first.to_data()), 19, &first.bundle()) == first);
        let second = on_day(&first, 21, &first.bundle());
        assert!(second.cert != first.cert && second.bundle() == first.ca);
    }

    #[test]
    fn trusts_both_cas_through_a_roll_over_and_then_drops_the_old() {
        let first = on_day(&Certificates::default(), 0, "");
        let rolled = on_day(&first, 241, &first.bundle());
        assert!(rolled.ca != first.ca && rolled.bundle().contains(&first.ca));
        assert!(on_day(&rolled, 242, &rolled.bundle()).bundle() == rolled.ca);
    }

    #[test]
    fn a_lost_or_damaged_secret_keeps_what_is_published_trusted() {
        let first = on_day(&Certificates::default(), 0, "");
        let damaged = Certificates { ca_key: first.key.clone(), ..first.clone() };
        for stored in [Certificates::default(), damaged] {
            let healed = on_day(&stored, 1, &first.bundle());
            assert!(healed.ca != first.ca && healed.bundle().contains(&first.ca));
        }
    }
}
