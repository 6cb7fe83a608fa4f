//! Talking to one replica directly, at the pace that a test chooses.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{Api, Warden, kind};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

use crate::support::stage::base64;

pub const HOST: &str = "clusterwarden.clusterwarden.svc";

pub fn dial(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

/// All that a server sends before it ends the connection, which it must do.
#[track_caller]
pub fn read_to_close(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "the connection stayed open");
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The whole answer of `/readyz`, which is empty while nothing listens.
pub fn readiness(warden: &Warden) -> String {
    probe(warden, "/readyz")
}

pub fn liveness(warden: &Warden) -> String {
    probe(warden, "/healthz")
}

fn probe(warden: &Warden, path: &str) -> String {
    let Ok(mut stream) = TcpStream::connect(("127.0.0.1", warden.metrics_port())) else {
        return String::new();
    };
    let _ = stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: lab\r\n\r\n").as_bytes());
    read_to_close(stream)
}

/// What the API server trusts.
pub fn ca_bundle(hub: &Api) -> String {
    let configuration = hub.get(kind::VALIDATING_WEBHOOK, "", "clusterwarden").unwrap();
    let bundle = configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str();
    String::from_utf8(STANDARD.decode(bundle.unwrap_or_default()).unwrap()).unwrap()
}

/// The review of a dry-run create of a Secret that is written with `stringData`.
pub fn review(secret: &Value) -> String {
    let mut object = secret.clone();
    let data = object.as_object_mut().unwrap().remove("stringData").unwrap();
    let entries = data.as_object().unwrap().iter();
    object["data"] = entries.map(|(key, text)| (key, base64(text.as_str().unwrap()))).collect();
    json!({"request": {
        "uid": "1",
        "operation": "CREATE",
        "dryRun": true,
        "namespace": secret["metadata"]["namespace"],
        "userInfo": {"username": "lab"},
        "object": object,
    }})
    .to_string()
}

pub struct Wire(pub StreamOwned<ClientConnection, TcpStream>);

impl Wire {
    /// Completes a handshake, trusting `bundle` alone.
    #[expect(deprecated, reason = "ring is the one provider that is built")]
    pub fn open(warden: &Warden, bundle: &str) -> std::io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots
            .add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tls = ClientConnection::new(Arc::new(config), HOST.try_into().unwrap()).unwrap();
        let mut stream = dial(warden.webhook_port());
        while tls.is_handshaking() {
            tls.complete_io(&mut stream)?;
        }
        Ok(Self(StreamOwned::new(tls, stream)))
    }

    /// Panics unless the API server trusts the replica. Only a bundle that has changed since it
    /// was read excuses a failed handshake.
    #[track_caller]
    pub fn trusted(warden: &Warden, hub: &Api) -> Self {
        let bundle = ca_bundle(hub);
        Self::open(warden, &bundle).unwrap_or_else(|error| {
            let newer = ca_bundle(hub);
            assert!(newer != bundle, "caBundle does not vouch for the replica: {error}");
            Self::open(warden, &newer).unwrap()
        })
    }

    pub fn presents(&self, cert: &str) -> bool {
        let expected = CertificateDer::from_pem_slice(cert.as_bytes()).unwrap();
        self.0.conn.peer_certificates().unwrap()[0] == expected
    }

    /// The server may hang up part-way, which reading then shows.
    pub fn send(&mut self, text: &str) {
        let _ = self.0.write_all(text.as_bytes()).and_then(|()| self.0.flush());
    }

    /// Starts a review, and returns once the server is waiting for its body.
    pub fn begin(&mut self, length: usize) {
        self.send(&format!(
            "POST /validate HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n\
             Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
        ));
        let mut interim = [0; 25];
        self.0.read_exact(&mut interim).unwrap();
        assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
    }

    /// Sends the body, and returns the review's `response`.
    #[track_caller]
    pub fn finish(mut self, body: &str) -> Value {
        self.send(body);
        let answer = read_to_close(self.0);
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        let (_, body) = answer.split_once("\r\n\r\n").unwrap();
        serde_json::from_str::<Value>(body).unwrap()["response"].take()
    }

    #[track_caller]
    pub fn validate(mut self, secret: &Value) -> Value {
        let body = review(secret);
        self.begin(body.len());
        self.finish(&body)
    }
}
