//! An HTTPS server whose answers a test decides: a gateway in front of a cluster, or a bad peer.

use std::io;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use crate::listener::Listener;
use crate::port::loopback;
use crate::{Api, KeyPair, Reply, http1};

/// One request to a [`Gateway`].
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    /// The bearer token, or empty.
    pub token: String,
    pub body: Option<Value>,
}

impl Call {
    /// Makes the same request of a real API server.
    pub fn forward(&self, to: &Api) -> Reply {
        to.request(&self.method, &self.path, self.body.as_ref())
    }

    /// A Status with this code.
    pub fn refuse(&self, code: u16) -> Reply {
        let body = json!({"kind": "Status", "status": "Failure", "code": code});
        Reply { code, body, warnings: Vec::new() }
    }
}

pub struct Gateway {
    listener: Listener,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Gateway {
    pub fn start(pair: &KeyPair, answer: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        let (config, calls) = (tls_config(pair), Arc::new(Mutex::new(Vec::new())));
        let seen = calls.clone();
        let answer = Arc::new(move |call: Call| {
            seen.lock().expect("no holder panics").push(call.clone());
            answer(&call)
        });
        let listener = Listener::start(move |socket| {
            let (config, answer) = (config.clone(), answer.clone());
            thread::spawn(move || serve(socket, config, &*answer));
        });
        Self { listener, calls }
    }

    pub fn port(&self) -> u16 {
        self.listener.port()
    }

    pub fn url(&self) -> String {
        format!("https://{}", loopback(self.port()))
    }

    /// Every request so far, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().expect("no holder panics").clone()
    }
}

fn tls_config(pair: &KeyPair) -> Arc<rustls::ServerConfig> {
    let chain = vec![CertificateDer::from_pem_slice(pair.cert.as_bytes()).expect("a certificate")];
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).expect("a key");
    #[expect(deprecated, reason = "ring is the provider that the product uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().expect("TLS versions");
    Arc::new(config.with_no_client_auth().with_single_cert(chain, key).expect("a key pair"))
}

fn serve(
    socket: TcpStream,
    config: Arc<rustls::ServerConfig>,
    answer: &dyn Fn(Call) -> Reply,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let session = rustls::ServerConnection::new(config).map_err(io::Error::other)?;
    http1::serve(rustls::StreamOwned::new(session, socket), &|call| Some(answer(call)))
}
