//! Certificates, made afresh for each run so that no key is ever committed.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyUsagePurpose,
};
use time::OffsetDateTime;

use crate::{Scratch, run, tool};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

/// A certificate and its private key, as PEM.
#[derive(Clone, Debug)]
pub struct KeyPair {
    pub cert: String,
    pub key: String,
}

/// A certificate authority.
pub struct Authority {
    issuer: CertifiedIssuer<'static, rcgen::KeyPair>,
    leaf_key: fn() -> rcgen::KeyPair,
}

impl Authority {
    /// An authority with ECDSA keys, which are quick to make.
    pub fn new() -> Self {
        Self::with_keys(new_key(), new_key)
    }

    /// An authority with RSA keys, as kubeadm's is. Its certificates share one key, to save time.
    pub fn rsa() -> Self {
        static LEAF: LazyLock<String> = LazyLock::new(|| new_rsa_key().serialize_pem());
        Self::with_keys(new_rsa_key(), || rcgen::KeyPair::from_pem(&LEAF).expect("an RSA key"))
    }

    fn with_keys(key: rcgen::KeyPair, leaf_key: fn() -> rcgen::KeyPair) -> Self {
        let now = Timestamp::now();
        let mut params = params(&crate::unique("lab-ca"), &[], now - YEAR, now + YEAR * 10);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Self { issuer: CertifiedIssuer::self_signed(params, key).expect("sign the CA"), leaf_key }
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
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

    /// An admin's X.509 v1 certificate, as MicroK8s issues it.
    #[track_caller]
    pub fn admin_v1(&self) -> KeyPair {
        let scratch = Scratch::new();
        let key = (self.leaf_key)().serialize_pem();
        scratch.write("key", &key);
        scratch.write("ca.crt", self.pem());
        scratch.write("ca.key", self.issuer.key().serialize_pem());
        let openssl = |arguments: &str, input: &str| {
            let mut command = tool("openssl");
            command.current_dir(scratch.path()).args(arguments.split(' '));
            run(command, input).ok()
        };
        let request =
            "req -new -x509v1 -key key -subj /CN=admin/O=system:masters -config /dev/null";
        let cert = openssl(&format!("{request} -CA ca.crt -CAkey ca.key"), "");
        assert!(openssl("x509 -noout -text", &cert).contains("Version: 1 "), "it is not v1");
        KeyPair { cert, key }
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
        let key = (self.leaf_key)();
        let cert = params.signed_by(&key, &self.issuer).expect("sign a certificate");
        KeyPair { cert: cert.pem(), key: key.serialize_pem() }
    }
}

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}

/// rcgen can sign with an RSA key, but cannot make one.
pub(crate) fn new_rsa_key() -> rcgen::KeyPair {
    let mut openssl = tool("openssl");
    openssl.args(["genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"]);
    rcgen::KeyPair::from_pem(&run(openssl, "").ok()).expect("an RSA key")
}

fn new_key() -> rcgen::KeyPair {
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
