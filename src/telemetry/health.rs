//! `/healthz`, `/readyz` and `/metrics`, over plain HTTP.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::metrics::Metrics;

const REQUEST_DEADLINE: Duration = Duration::from_secs(5);
/// Stalled clients here must not use up the file descriptors that the webhook needs.
const MAX_CONNECTIONS: usize = 64;
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
pub const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// `waiting_for` names what keeps this replica from being ready.
pub async fn serve(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    waiting_for: impl Fn() -> Option<&'static str> + Send + Sync + 'static,
) {
    let answer = Arc::new(move |path: &str| match path {
        "/metrics" => respond(StatusCode::OK, OPENMETRICS, metrics.encode()),
        "/healthz" => respond(StatusCode::OK, PLAIN_TEXT, "ok\n"),
        "/readyz" => match waiting_for() {
            None => respond(StatusCode::OK, PLAIN_TEXT, "ok\n"),
            Some(cause) => {
                respond(StatusCode::SERVICE_UNAVAILABLE, PLAIN_TEXT, format!("{cause}\n"))
            }
        },
        _ => respond(StatusCode::NOT_FOUND, PLAIN_TEXT, "try /metrics, /healthz or /readyz\n"),
    });
    let mut open = VecDeque::<AbortOnDropHandle<_>>::new();
    loop {
        let stream = accept(&listener).await;
        let answer = answer.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path())))
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        open.retain(|task| !task.is_finished());
        if open.len() >= MAX_CONNECTIONS {
            open.pop_front();
        }
        let task = tokio::spawn(tokio::time::timeout(REQUEST_DEADLINE, connection));
        open.push_back(AbortOnDropHandle::new(task));
    }
}

/// Waits out failures such as running out of file descriptors.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

pub fn respond(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}
