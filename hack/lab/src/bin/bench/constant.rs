//! The floor: a webhook on the same HTTP and TLS stack that allows everything.

use std::convert::Infallible;
use std::process::Command;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use lab::{KeyPair, Process, Scratch, free_port};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;

/// It runs as a process of its own, so that its CPU time can be told from the client's.
pub const COMMAND: &str = "constant";
/// This user's Secrets get a constant patch, to show what applying one costs the API server.
pub const PATCHED: &str = "patched";
const PATCH: &str = r#"[{"op":"add","path":"/metadata/annotations","value":{"clusterwarden.io/managed-by":"admin"}}]"#;

pub struct Constant {
    pub process: Process,
    pub port: u16,
    _scratch: Scratch,
}

impl Constant {
    pub fn start(pair: &KeyPair) -> Self {
        let (scratch, port) = (Scratch::new(), free_port());
        let mut command = Command::new(std::env::current_exe().expect("our own path"));
        command
            .arg(COMMAND)
            .arg(scratch.write("cert", &pair.cert))
            .arg(scratch.write("key", &pair.key));
        let process = Process::spawn(COMMAND, command.arg(port.to_string()));
        process.wait_ready(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { process, port, _scratch: scratch }
    }
}

pub fn serve(args: &[String]) {
    let [cert, key, port] = args else { panic!("expected a pair and a port") };
    let chain = vec![CertificateDer::from_pem_file(cert).expect("a certificate")];
    let config = rustls::ServerConfig::builder_with_provider(crate::load::crypto())
        .with_safe_default_protocol_versions()
        .expect("ring supports them")
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key).expect("a key"))
        .expect("a pair");
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    crate::load::runtime().block_on(async {
        let webhook = TcpListener::bind(format!("127.0.0.1:{port}")).await.expect("a free port");
        while let Ok((stream, _)) = webhook.accept().await {
            stream.set_nodelay(true).expect("a TCP socket");
            let handshake = tls.accept(stream);
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await.ok()?);
                http1::Builder::new().serve_connection(stream, service_fn(allow)).await.ok()
            });
        }
    });
}

/// Echoes the uid, which is the first one in a review, without parsing the rest.
async fn allow(request: http::Request<Incoming>) -> Result<http::Response<String>, Infallible> {
    let mutates = request.uri().path() == "/mutate";
    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let start = String::from_utf8_lossy(&body[..body.len().min(256)]);
    let uid = start
        .split_once(r#""uid":""#)
        .and_then(|(_, rest)| rest.split('"').next())
        .unwrap_or_default();
    let user = format!(r#""username":"{PATCHED}""#);
    let patch = match mutates && str::from_utf8(&body).is_ok_and(|body| body.contains(&user)) {
        true => format!(r#","patchType":"JSONPatch","patch":"{}""#, crate::inputs::base64(PATCH)),
        false => String::new(),
    };
    let review = format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true{patch}}}}}"#
    );
    Ok(http::Response::builder()
        .header("content-type", "application/json")
        .body(review)
        .expect("a valid response"))
}
