//! The webhook's own certificate: issued by us, or read from files.

mod issue;
mod manage;
mod trust;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, anyhow, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use kube::Client;
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;

pub use issue::Lifetimes;
pub use trust::apis as webhook_configurations;

use crate::cluster::keys;
use crate::cluster::validity::{self, Validity};
use crate::config::read::InputFile;
use crate::k8s::reload::{Files, Loaded};
use crate::k8s::tls::crypto;
use crate::telemetry::metrics::Metrics;

/// What keeping the certificate takes.
#[derive(Clone)]
pub struct Handles {
    pub client: Client,
    /// Our own namespace.
    pub namespace: String,
    pub metrics: Arc<Metrics>,
}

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

/// Fails if files are named and do not load. The future keeps the certificate current for ever.
pub fn start(
    mode: Mode,
    handles: Handles,
    served: Arc<ServedCertificate>,
) -> anyhow::Result<BoxFuture<'static, ()>> {
    match mode {
        Mode::SelfManaged(lifetimes) => Ok(manage::run(handles, lifetimes, served).boxed()),
        Mode::Files { cert, key } => {
            let host = service_host(&handles.namespace);
            let first_fitted = OnceLock::new();
            let names = format!("certificate {} and {}", cert.display(), key.display());
            let parse = move |files: &[InputFile]| {
                // One file may hold both.
                let (cert, key) = files.first().zip(files.last()).context("there is no file")?;
                let pair = load(&cert.bytes, &key.bytes).with_context(|| names.clone())?;
                // A webhook that is called by URL has a name that we do not know.
                let fits = is_valid_for(&pair, &host);
                let must_fit = *first_fitted.get_or_init(|| fits);
                ensure!(fits || !must_fit, "{names}: the certificate is not for {host}");
                Ok(pair)
            };
            let files = Files { what: "certificate", paths: vec![cert, key], parse };
            let first = files.load()?;
            served.set(first.value.into(), &handles.metrics);
            let valid = handles.metrics.file_valid(files.what);
            valid.set(1);
            let apply = move |loaded: anyhow::Result<Loaded<CertifiedKey>>| {
                if let Ok(loaded) = loaded {
                    served.set(loaded.value.into(), &handles.metrics);
                }
            };
            Ok(files.watch(first.contents, valid, apply).boxed())
        }
    }
}

fn service_host(namespace: &str) -> String {
    format!("{}.{namespace}.svc", keys::SERVICE)
}

fn is_valid_for(pair: &CertifiedKey, host: &str) -> bool {
    let leaf = pair.cert.first().and_then(|leaf| ParsedCertificate::try_from(leaf).ok());
    let both = leaf.zip(ServerName::try_from(host).ok());
    both.is_some_and(|(leaf, name)| rustls::client::verify_server_name(&leaf, &name).is_ok())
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
