//! A closed-loop load generator, on one thread so that it leaves the server a core.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub const SERVICE: &str = "clusterwarden.clusterwarden.svc";
const CONNECTIONS: usize = 16;

pub struct Target {
    pub port: u16,
    pub ca: String,
    pub path: &'static str,
}

#[expect(deprecated, reason = "the same provider as the server's")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    Arc::new(provider)
}

impl Target {
    /// Whether one review is allowed.
    pub fn allows(&self, review: &str) -> bool {
        runtime().block_on(async {
            exchange(&mut self.connect().await, &self.request(review), &mut Vec::new()).await
        })
    }

    /// Sends a review over and over, and returns each latency. Every one must be allowed.
    /// `connected` is called once the handshakes are done.
    pub fn hammer(
        &self,
        review: &str,
        duration: Duration,
        connected: impl FnOnce(),
    ) -> Vec<Duration> {
        runtime().block_on(async {
            let mut streams = Vec::new();
            for _ in 0..CONNECTIONS {
                streams.push(self.connect().await);
            }
            connected();
            let (mut tasks, end) = (JoinSet::new(), Instant::now() + duration);
            for mut stream in streams {
                let request = self.request(review);
                tasks.spawn(async move {
                    let (mut latencies, mut buffer) = (Vec::new(), Vec::new());
                    while Instant::now() < end {
                        let sent = Instant::now();
                        assert!(
                            exchange(&mut stream, &request, &mut buffer).await,
                            "a good review was denied"
                        );
                        latencies.push(sent.elapsed());
                    }
                    latencies
                });
            }
            tasks.join_all().await.concat()
        })
    }

    fn request(&self, review: &str) -> Vec<u8> {
        let head = format!(
            "POST {} HTTP/1.1\r\nhost: {SERVICE}\r\ncontent-type: application/json\r\ncontent-length: {}",
            self.path,
            review.len()
        );
        format!("{head}\r\n\r\n{review}").into()
    }

    async fn connect(&self) -> TlsStream<TcpStream> {
        connect(&connector(&self.ca), self.port, SERVICE).await
    }
}

/// Every connection makes a whole handshake.
pub fn connector(ca: &str) -> TlsConnector {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
    let mut config = rustls::ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .expect("ring supports them")
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.resumption = rustls::client::Resumption::disabled();
    Arc::new(config).into()
}

pub async fn connect(
    connector: &TlsConnector,
    port: u16,
    name: &'static str,
) -> TlsStream<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await.expect("it is listening");
    stream.set_nodelay(true).expect("a TCP socket");
    let name = ServerName::try_from(name).expect("a name or an address");
    connector.connect(name, stream).await.expect("a handshake")
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime")
}

/// Returns the verdict.
async fn exchange(stream: &mut TlsStream<TcpStream>, request: &[u8], buffer: &mut Vec<u8>) -> bool {
    stream.write_all(request).await.expect("the server reads");
    stream.flush().await.expect("the server reads");
    buffer.clear();
    loop {
        buffer.reserve(4096);
        assert!(
            stream.read_buf(buffer).await.expect("the server answers") > 0,
            "the server hung up"
        );
        let Some((head, body)) =
            std::str::from_utf8(buffer).ok().and_then(|text| text.split_once("\r\n\r\n"))
        else {
            continue;
        };
        let length = head.lines().find_map(|line| {
            line.split_once(": ").filter(|(name, _)| name.eq_ignore_ascii_case("content-length"))
        });
        if body.len() >= length.and_then(|(_, value)| value.parse().ok()).expect("a length") {
            assert!(head.starts_with("HTTP/1.1 200"), "{head}\n{body}");
            return body.contains(r#""allowed":true"#);
        }
    }
}
