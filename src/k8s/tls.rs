//! TLS for a client, accepting the certificates that Go's does and no others.
//!
//! rustls alone is stricter about a client's certificate and about a server's certificate that
//! stands for its CA, and more lenient about the CA itself.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, NamedGroup, RootCertStore,
    SignatureScheme,
};
use x509_parser::certificate::X509Certificate;
use x509_parser::x509::X509Version;

use crate::cluster::config::Tls;
use crate::cluster::keypair::Leaf;
use crate::cluster::pem::{self, Block};
use crate::cluster::validity::Validity;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but kube and rcgen use it too"
)]
pub fn crypto() -> CryptoProvider {
    let mut provider = rustls::crypto::ring::default_provider();
    // As in Go, X25519 is offered first. P-384 would be half the cost of a probe.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}

/// `None` if the client certificate or its key is damaged, or of a kind that ring cannot sign with.
pub fn client_config(tls: &Tls) -> Option<ClientConfig> {
    let provider = Arc::new(crypto());
    let trust = match tls {
        Tls { insecure: true, .. } => Trust::Anyone,
        Tls { ca, .. } if ca.is_empty() => Trust::System,
        Tls { ca, .. } => Trust::Bundle(certificates(ca.expose())),
    };
    let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.clone());
    let builder = builder.with_safe_default_protocol_versions().ok()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = if tls.cert.is_empty() {
        builder.with_no_client_auth()
    } else {
        builder.with_client_cert_resolver(Arc::new(client_certificate(tls, &provider)?))
    };
    // A TLS session ticket is a credential, and would hide that a certificate has changed.
    config.resumption = Resumption::disabled();
    Some(config)
}

fn client_certificate(tls: &Tls, provider: &CryptoProvider) -> Option<SingleCertAndKey> {
    // rustls would parse the certificate to check the pair, and cannot parse X.509 v1.
    Leaf::parse(tls.cert.expose()).ok()?.check_key(tls.key.expose()).ok()?;
    let key = pem::blocks(tls.key.expose()).into_iter().find(Block::is_private_key)?;
    let key = PrivateKeyDer::try_from(key.der.expose().clone()).ok()?;
    let key = provider.key_provider.load_private_key(key).ok()?;
    Some(CertifiedKey::new(certificates(tls.cert.expose()), key).into())
}

fn certificates(bundle: &[u8]) -> Vec<CertificateDer<'static>> {
    pem::certificates(bundle).into_iter().map(CertificateDer::from).collect()
}

#[derive(Debug)]
enum Trust {
    Anyone,
    System,
    Bundle(Vec<CertificateDer<'static>>),
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn verify_chain(
        &self,
        leaf: &ParsedCertificate,
        intermediates: &[CertificateDer],
        bundle: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), Error> {
        let unknown = Error::from(CertificateError::UnknownIssuer);
        let mut failure = unknown.clone();
        for authority in bundle {
            let Some(longest_path) = longest_path_under(authority, now) else { continue };
            let mut root = RootCertStore::empty();
            root.add_parsable_certificates([authority.clone()]);
            let path = &intermediates[..intermediates.len().min(longest_path)];
            match verify_server_cert_signed_by_trust_anchor(
                leaf,
                &root,
                path,
                now,
                self.algorithms.all,
            ) {
                Ok(()) => return Ok(()),
                Err(error) if failure == unknown => failure = error,
                Err(_) => {}
            }
        }
        Err(failure)
    }
}

/// How many intermediates a CA allows, or `None` if it may not sign a server's certificate now.
fn longest_path_under(authority: &CertificateDer, now: UnixTime) -> Option<usize> {
    let authority = check_use(authority, now).ok()?;
    if authority.key_usage().ok()?.is_some_and(|usage| !usage.value.key_cert_sign()) {
        return None;
    }
    match authority.basic_constraints().ok()?.map(|extension| extension.value) {
        Some(limits) if limits.ca => {
            Some(limits.path_len_constraint.map_or(usize::MAX, |n| n as usize))
        }
        None if authority.version() != X509Version::V3 => Some(usize::MAX),
        _ => None,
    }
}

/// What Go asks of every certificate in a server's chain, the trusted one included.
fn check_use<'a>(
    der: &'a CertificateDer,
    now: UnixTime,
) -> Result<X509Certificate<'a>, CertificateError> {
    let (_, certificate) =
        x509_parser::parse_x509_certificate(der).or(Err(CertificateError::BadEncoding))?;
    let now = Timestamp::from_second(now.as_secs().cast_signed()).unwrap_or(Timestamp::MAX);
    let Validity { start, end } = Validity::of(&certificate);
    let purposes = certificate.extended_key_usage().or(Err(CertificateError::BadEncoding))?;
    if now > end {
        Err(CertificateError::Expired)
    } else if start.is_some_and(|start| now < start) {
        Err(CertificateError::NotValidYet)
    } else if purposes.is_some_and(|it| !it.value.server_auth && !it.value.any) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(certificate)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let leaf = ParsedCertificate::try_from(presented);
        match &self.trust {
            Trust::Anyone => return Ok(ServerCertVerified::assertion()),
            Trust::System => verify_server_cert_signed_by_trust_anchor(
                leaf.as_ref().map_err(Error::clone)?,
                &SYSTEM_ROOTS,
                intermediates,
                now,
                self.algorithms.all,
            )?,
            Trust::Bundle(bundle) if bundle.contains(presented) => drop(check_use(presented, now)?),
            Trust::Bundle(bundle) => {
                self.verify_chain(leaf.as_ref().map_err(Error::clone)?, intermediates, bundle, now)?
            }
        }
        verify_server_name(&leaf?, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            Trust::Anyone => Ok(HandshakeSignatureValid::assertion()),
            _ => rustls::crypto::verify_tls12_signature(
                message,
                certificate,
                signature,
                &self.algorithms,
            ),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            Trust::Anyone => Ok(HandshakeSignatureValid::assertion()),
            _ => rustls::crypto::verify_tls13_signature(
                message,
                certificate,
                signature,
                &self.algorithms,
            ),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose,
        IsCa, KeyPair, KeyUsagePurpose, date_time_ymd,
    };

    use super::*;

    type Issued = CertifiedIssuer<'static, KeyPair>;

    fn issue(
        name: &str,
        by: Option<&Issued>,
        change: impl FnOnce(&mut CertificateParams),
    ) -> Issued {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        change(&mut params);
        let key = KeyPair::generate().unwrap();
        match by {
            Some(issuer) => CertifiedIssuer::signed_by(params, key, issuer).unwrap(),
            None => CertifiedIssuer::self_signed(params, key).unwrap(),
        }
    }

    fn ca(params: &mut CertificateParams) {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }

    fn expire(params: &mut CertificateParams) {
        params.not_after = date_time_ymd(2001, 1, 1);
    }

    fn for_clients(params: &mut CertificateParams) {
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    }

    /// The chain starts with the server's own certificate.
    fn verify(chain: &[&Issued], bundle: &[&Issued]) -> Result<(), Error> {
        let ders = |all: &[&Issued]| Vec::from_iter(all.iter().map(|it| it.der().clone()));
        let algorithms = crypto().signature_verification_algorithms;
        let verifier = Verifier { trust: Trust::Bundle(ders(bundle)), algorithms };
        let (chain, name) = (ders(chain), ServerName::try_from("api.example").unwrap());
        verifier.verify_server_cert(&chain[0], &chain[1..], &name, &[], UnixTime::now()).map(drop)
    }

    #[test]
    fn a_servers_own_certificate_is_trusted_within_its_name_time_and_purpose() {
        let root = issue("root", None, ca);
        let pinned = |name, by, change: fn(&mut CertificateParams)| {
            let leaf = issue(name, by, change);
            verify(&[&leaf], &[&leaf])
        };
        assert_eq!(pinned("api.example", Some(&root), |_| ()), Ok(()));
        assert_eq!(pinned("api.example", None, ca), Ok(()));
        assert_eq!(pinned("api.example", None, expire), Err(CertificateError::Expired.into()));
        assert_eq!(
            pinned("api.example", None, for_clients),
            Err(CertificateError::InvalidPurpose.into())
        );
        let misnamed = pinned("other.example", None, |_| ());
        assert!(format!("{misnamed:?}").contains("NotValidForName"), "{misnamed:?}");
    }

    #[test]
    fn only_a_ca_that_may_sign_now_verifies_a_server() {
        let unknown = || Err(CertificateError::UnknownIssuer.into());
        let under = |change: &dyn Fn(&mut CertificateParams)| {
            let root = issue("root", None, |params| {
                ca(params);
                change(params);
            });
            let intermediate = issue("intermediate", Some(&root), ca);
            let [direct, indirect] =
                [&root, &intermediate].map(|by| issue("api.example", Some(by), |_| ()));
            let bundle = [&issue("other", None, ca), &root];
            [verify(&[&direct], &bundle), verify(&[&indirect, &intermediate], &bundle)]
        };
        assert_eq!(under(&|_| ()), [Ok(()), Ok(())]);
        let no_intermediates = IsCa::Ca(BasicConstraints::Constrained(0));
        assert_eq!(under(&|params| params.is_ca = no_intermediates), [Ok(()), unknown()]);
        assert_eq!(under(&expire), [unknown(), unknown()]);
        assert_eq!(under(&for_clients), [unknown(), unknown()]);
        assert_eq!(under(&|params| params.is_ca = IsCa::ExplicitNoCa), [unknown(), unknown()]);
        let signing_only = || vec![KeyUsagePurpose::DigitalSignature];
        assert_eq!(under(&|params| params.key_usages = signing_only()), [unknown(), unknown()]);
    }
}
