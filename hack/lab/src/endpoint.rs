//! Blocking HTTP and HTTPS, one attempt to a request. The only async code in the lab.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{CONTENT_TYPE, WARNING};
use kube::client::Body;
use kube::config::AuthInfo;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::port::loopback;
use crate::wait::DEADLINE;

pub const JSON: &str = "application/json";

/// The kubelet's default for a probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("start tokio"));

/// A server's answer.
#[derive(Clone, Debug)]
#[must_use = "the request may have been refused; call `ok` if it must not be"]
pub struct Reply {
    /// The HTTP status, or 0 when no answer came.
    pub code: u16,
    /// A JSON string when the answer was not JSON, or none came.
    pub body: Value,
    /// What kubectl would print after `Warning: `.
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// The body. Panics unless the status is 2xx.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "the request failed with status {}: {}", self.code, self.message());
        self.body
    }

    /// A Status's message, or the text of a body that is not JSON. Otherwise empty.
    pub fn message(&self) -> &str {
        self.body["message"].as_str().or(self.body.as_str()).unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Endpoint(kube::Client);

impl Endpoint {
    pub fn plain(port: u16) -> Self {
        Self::new(&format!("http://{}", loopback(port)), "", None, AuthInfo::default())
    }

    /// Trusts the certificates in `ca_pem` and no others.
    pub fn new(url: &str, ca_pem: &str, server_name: Option<&str>, auth: AuthInfo) -> Self {
        let mut config = kube::Config::new(url.parse().expect("a URL"));
        config.root_cert = Some(certificates(ca_pem));
        config.tls_server_name = server_name.map(str::to_owned);
        config.auth_info = auth;
        // A retry would hide the very failures that tests count.
        config.default_retry = false;
        let _context = RUNTIME.enter();
        Self(config.try_into().expect("build an HTTP client"))
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: Vec<u8>) -> Reply {
        self.send_within(DEADLINE, method, path, content_type, body)
    }

    pub fn json(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        self.send(method, path, JSON, body.map(Value::to_string).unwrap_or_default().into())
    }

    /// Whether a health endpoint promptly answers 200.
    pub fn probe(&self, path: &str) -> bool {
        self.send_within(PROBE_TIMEOUT, "GET", path, JSON, Vec::new()).code == 200
    }

    fn send_within(
        &self,
        timeout: Duration,
        method: &str,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Reply {
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header(CONTENT_TYPE, content_type).body(Body::from(body));
        let exchange = self.exchange(request.expect("a valid method and path"));
        let outcome = RUNTIME.block_on(async { tokio::time::timeout(timeout, exchange).await? });
        outcome.unwrap_or_else(|error| Reply {
            code: 0,
            body: format!("{method} {path}: {error:?}").into(),
            warnings: Vec::new(),
        })
    }

    async fn exchange(&self, request: http::Request<Body>) -> Result<Reply, Box<dyn Error>> {
        let (head, body) = self.0.send(request).await?.into_parts();
        let bytes = body.collect_bytes().await?;
        let as_text = |_| String::from_utf8_lossy(&bytes).into();
        let warnings = head.headers.get_all(WARNING).iter();
        Ok(Reply {
            code: head.status.as_u16(),
            body: serde_json::from_slice(&bytes).unwrap_or_else(as_text),
            warnings: warnings.map(|header| warning_text(header.as_bytes())).collect(),
        })
    }
}

/// The header reads `299 - "text"`, with quotes and backslashes escaped as in JSON.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    serde_json::from_str(header.trim_start_matches("299 - ")).unwrap_or_else(|_| header.into())
}

/// The DER of each block in a PEM bundle.
fn certificates(pem: &str) -> Vec<Vec<u8>> {
    // Between the dashes come, in turn: a gap, BEGIN, the base64, END.
    let blocks = pem.split("-----").skip(2).step_by(4);
    let blocks = blocks.map(|block| block.split_whitespace().collect::<String>());
    blocks.map(|block| BASE64_STANDARD.decode(block).expect("a PEM bundle")).collect()
}
