//! Servers that misbehave.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use lab::Authority;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A server with a certificate from `authority`, which gives one answer to every request.
pub fn always_answering(authority: &Authority, status_and_headers: String) -> String {
    let answer =
        format!("HTTP/1.1 {status_and_headers}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
    always_sending(authority, answer)
}

/// Sends `body` to every request, and then waits for ever if `missing_bytes` are still to come.
pub fn always_listing(authority: &Authority, body: &str, missing_bytes: usize) -> String {
    let length = body.len() + missing_bytes;
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n");
    always_sending(authority, head + body)
}

fn always_sending(authority: &Authority, answer: String) -> String {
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
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let session = rustls::ServerConnection::new(config.clone()).unwrap();
            let mut stream = rustls::StreamOwned::new(session, socket);
            let answer = answer.clone();
            std::thread::spawn(move || {
                let _ = stream
                    .read(&mut [0; 16 << 10])
                    .and_then(|_| stream.write_all(answer.as_bytes()));
                // Until the client hangs up.
                let _ = stream.read_to_end(&mut Vec::new());
            });
        }
    });
    url
}

pub fn closed_port() -> String {
    format!("https://127.0.0.1:{}", lab::free_port())
}
