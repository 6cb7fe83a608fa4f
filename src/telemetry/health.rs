//! `/healthz`, `/readyz` and `/metrics`, over plain HTTP.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::metrics::Metrics;
use crate::net::{self, PLAIN_TEXT, respond};

const REQUEST_DEADLINE: Duration = Duration::from_secs(5);
/// Stalled clients here must not use up the file descriptors that the webhook needs.
const MAX_CONNECTIONS: usize = 64;
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// `fault` says why this replica should be restarted, and `waiting_for` why it is not ready.
pub async fn serve(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    fault: impl Fn() -> Option<String> + Send + Sync + 'static,
    waiting_for: impl Fn() -> Option<&'static str> + Send + Sync + 'static,
) {
    let answer = Arc::new(move |path: &str| match path {
        "/metrics" => respond(StatusCode::OK, OPENMETRICS, metrics.encode()),
        "/healthz" => probe_answer(fault().as_deref()),
        "/readyz" => probe_answer(waiting_for()),
        _ => respond(StatusCode::NOT_FOUND, PLAIN_TEXT, "try /metrics, /healthz or /readyz\n"),
    });
    net::accept_all(listener, MAX_CONNECTIONS, |stream, _| {
        let answer = answer.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path())))
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(tokio::time::timeout(REQUEST_DEADLINE, connection))
    })
    .await;
}

fn probe_answer(problem: Option<&str>) -> Response<Full<Bytes>> {
    match problem {
        None => respond(StatusCode::OK, PLAIN_TEXT, "ok\n"),
        Some(cause) => respond(StatusCode::SERVICE_UNAVAILABLE, PLAIN_TEXT, format!("{cause}\n")),
    }
}
