//! Certificates, made afresh for each run so that no key is ever committed.

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyUsagePurpose,
};
use time::OffsetDateTime;

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

/// A certificate and its private key, as PEM.
#[derive(Clone, Debug)]
pub struct KeyPair {
    pub cert: String,
    pub key: String,
}

/// A certificate authority.
pub struct Authority(CertifiedIssuer<'static, rcgen::KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let now = Timestamp::now();
        let mut params = params(&crate::unique("lab-ca"), &[], now - YEAR, now + YEAR * 10);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("sign the CA"))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A client certificate, good for a year, for a Kubernetes user in at most two groups.
    #[track_caller]
    pub fn client(&self, user: &str, groups: &[&str]) -> KeyPair {
        let now = Timestamp::now();
        self.client_valid(user, groups, now - HOUR, now + YEAR)
    }

    #[track_caller]
    pub fn client_valid(
        &self,
        user: &str,
        groups: &[&str],
        not_before: Timestamp,
        not_after: Timestamp,
    ) -> KeyPair {
        // rcgen keeps one value for each type of name, but has two ways to say "organization".
        let slots = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
        assert!(groups.len() <= slots.len(), "a lab certificate holds at most two groups");
        let mut params = params(user, &[], not_before, not_after);
        for (slot, group) in slots.into_iter().zip(groups) {
            params.distinguished_name.push(slot, *group);
        }
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// A serving certificate, good for a year, for host names and IP addresses.
    pub fn server(&self, names: &[&str]) -> KeyPair {
        let now = Timestamp::now();
        let params = params("lab-server", names, now - HOUR, now + YEAR);
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    fn issue(&self, mut params: CertificateParams, usage: ExtendedKeyUsagePurpose) -> KeyPair {
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        let key = new_key();
        let cert = params.signed_by(&key, &self.0).expect("sign a certificate");
        KeyPair { cert: cert.pem(), key: key.serialize_pem() }
    }
}

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}

pub(crate) fn new_key() -> rcgen::KeyPair {
    rcgen::KeyPair::generate().expect("generate a key")
}

fn params(subject: &str, names: &[&str], from: Timestamp, to: Timestamp) -> CertificateParams {
    let date = |at: Timestamp| OffsetDateTime::from_unix_timestamp(at.as_second()).expect("a date");
    let names: Vec<String> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).expect("host names or IP addresses");
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    params.not_before = date(from);
    params.not_after = date(to);
    params
}
