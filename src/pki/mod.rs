//! The webhook's own certificate: issued by us, or read from files.

mod issue;
mod manage;
mod trust;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

pub use issue::Lifetimes;

use crate::cluster::validity::{self, Validity};
use crate::runtime::metrics::Metrics;
use crate::runtime::reload::{self, Files};
use crate::runtime::server::Shared;

pub enum Mode {
    SelfManaged(Lifetimes),
    /// Mounted from a Secret that cert-manager, or anything else, keeps.
    Files {
        cert: PathBuf,
        key: PathBuf,
    },
}

/// What the next handshake presents.
#[derive(Debug, Default)]
pub struct ServedCertificate(RwLock<Option<Arc<CertifiedKey>>>);

impl ServedCertificate {
    pub fn is_set(&self) -> bool {
        self.0.read().is_some()
    }

    fn set(&self, pair: Arc<CertifiedKey>, metrics: &Metrics) {
        let end = end_of(&pair.cert).map_or(0, Timestamp::as_second);
        metrics.certificate_expiry.get_or_create(&[]).set(end);
        *self.0.write() = Some(pair);
    }
}

impl ResolvesServerCert for ServedCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

pub fn start(mode: Mode, shared: &Shared) -> anyhow::Result<Arc<ServedCertificate>> {
    let served = Arc::new(ServedCertificate::default());
    let (certificate, metrics) = (served.clone(), shared.metrics.clone());
    match mode {
        Mode::SelfManaged(lifetimes) => {
            tokio::spawn(manage::run(shared.clone(), lifetimes, certificate));
        }
        Mode::Files { cert, key } => {
            let parse = |files: &[Vec<u8>]| load(&files[0], &files[1]);
            let mut pair =
                Files { what: "certificate", paths: vec![cert, key], parse }.follow(&metrics)?;
            tokio::spawn(async move {
                loop {
                    certificate.set(pair.borrow_and_update().clone(), &metrics);
                    reload::changed(&mut pair).await;
                }
            });
        }
    }
    Ok(served)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but kube and rcgen use it too"
)]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn end_of(chain: &[CertificateDer<'_>]) -> Option<Timestamp> {
    validity::parse_certificate(chain.first()?).map(|leaf| Validity::of(&leaf).end)
}

fn load(cert: &[u8], key: &[u8]) -> anyhow::Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(cert).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty()).context("there is no PEM certificate")?;
    ensure!(end_of(&chain).is_none_or(|end| end > Timestamp::now()), "the certificate has expired");
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("there is no PEM private key")?;
    CertifiedKey::from_der(chain, key, &crypto()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => anyhow!("the key does not belong to the certificate"),
        other => other.into(),
    })
}
