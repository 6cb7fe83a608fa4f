//! Servers that misbehave.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use lab::Authority;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A server with a certificate from `authority`, which gives one answer to every request.
pub fn always_answering(authority: &Authority, status_and_headers: String) -> String {
    let pair = authority.server(&["127.0.0.1"]);
    let chain = vec![CertificateDer::from_pem_slice(pair.cert.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    #[expect(deprecated, reason = "ring is the provider that the product uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(chain, key);
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    let answer =
        format!("HTTP/1.1 {status_and_headers}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let session = rustls::ServerConnection::new(config.clone()).unwrap();
            let mut stream = rustls::StreamOwned::new(session, socket);
            let _ =
                stream.read(&mut [0; 16 << 10]).and_then(|_| stream.write_all(answer.as_bytes()));
        }
    });
    url
}

pub fn closed_port() -> String {
    format!("https://127.0.0.1:{}", lab::free_port())
}
