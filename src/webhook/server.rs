//! HTTPS for the API server, with a bound on everything that a client controls.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::review::{Malformed, Review};
use super::{Admission, guardrail_review, policy_review};
use crate::cluster::text;
use crate::net::{self, Activity, PLAIN_TEXT, respond};
use crate::webhook::pki::ServedCertificate;

/// An update carries two base64-encoded Secrets and their metadata; a legal one reaches 6 MB.
const MAX_BODY_BYTES: usize = 8 << 20;
/// Bodies past this size need a permit, which bounds memory without delaying ordinary ones.
const LARGE_BODY_BYTES: usize = 128 << 10;
const LARGE_BODIES: usize = 2;
const MAX_CONNECTIONS: usize = 512;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// As much of a review's UID as is logged.
const MAX_UID_CHARS: usize = 64;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
const BODY_DEADLINE: Duration = Duration::from_secs(5);
const FIRST_REVIEW_DEADLINE: Duration = Duration::from_secs(15);
/// Longer than the API server keeps an idle connection, so that we never close one as it is reused.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error(
        "the routes are /mutate and /validate, and for our own objects /validate-policy and /validate-guardrail"
    )]
    Route,
    #[error("send an AdmissionReview with POST")]
    Method,
    #[error("the body is too large: the limit is 8 MiB")]
    TooLarge,
    #[error("the body did not arrive in full within {BODY_DEADLINE:?}")]
    Incomplete,
    #[error("the review failed; see the log")]
    Failed,
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

impl Refusal {
    fn status(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Route => (StatusCode::NOT_FOUND, "route"),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, "method"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::Incomplete => (StatusCode::REQUEST_TIMEOUT, "incomplete"),
            Self::Failed => (StatusCode::INTERNAL_SERVER_ERROR, "failed"),
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, "malformed"),
        }
    }
}

pub struct Server {
    tls: TlsAcceptor,
    admission: Admission,
    large_bodies: Semaphore,
    policy_reviews: Arc<Mutex<()>>,
    /// Once cancelled, each response tells its client to connect anew, and so elsewhere.
    shutdown_started: CancellationToken,
}

impl Server {
    pub fn new(
        certificate: Arc<ServedCertificate>,
        admission: Admission,
        shutdown_started: CancellationToken,
    ) -> Result<Arc<Self>, rustls::Error> {
        let provider = Arc::new(crate::k8s::tls::crypto());
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(certificate);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        let tls = Arc::new(config).into();
        let large_bodies = Semaphore::new(LARGE_BODIES);
        Ok(Arc::new(Self {
            tls,
            admission,
            large_bodies,
            policy_reviews: Arc::default(),
            shutdown_started,
        }))
    }

    /// Serves until `stop_listening`, then finishes the requests under way.
    pub async fn run(self: Arc<Self>, listener: TcpListener, stop_listening: CancellationToken) {
        let tasks = TaskTracker::new();
        let accepting = net::accept_all(listener, MAX_CONNECTIONS, |stream, activity| {
            let server = self.clone();
            let stop_listening = stop_listening.child_token();
            tasks.spawn(async move {
                let mut served = pin!(server.serve_connection(stream, &activity, stop_listening));
                let is_open = timeout(FIRST_REVIEW_DEADLINE, &mut served).await.is_err();
                if is_open && activity.has_request() {
                    served.await;
                }
            })
        });
        stop_listening.run_until_cancelled(accepting).await;
        tasks.close();
        if timeout(DRAIN_DEADLINE, tasks.wait()).await.is_err() {
            tracing::warn!("closing connections that did not drain");
        }
    }

    async fn serve_connection(
        &self,
        stream: TcpStream,
        activity: &Activity,
        stop_listening: CancellationToken,
    ) {
        let _ = stream.set_nodelay(true);
        let stream = match timeout(HANDSHAKE_DEADLINE, self.tls.accept(stream)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => return tracing::debug!(%error, "handshake failed"),
            Err(_) => return tracing::debug!("handshake timed out"),
        };
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.answer(request, activity).await)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_DEADLINE)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        if stop_listening.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        activity: &Activity,
    ) -> Response<Full<Bytes>> {
        let mut response = match self.review(request).await {
            Ok(body) => {
                activity.note_request();
                respond(StatusCode::OK, "application/json", body)
            }
            Err(refusal) => {
                let (status, reason) = refusal.status();
                tracing::debug!(%refusal, "refused a request");
                self.admission.metrics.bad_requests.get_or_create(&[("reason", reason)]).inc();
                respond(status, PLAIN_TEXT, format!("{refusal}\n"))
            }
        };
        if self.shutdown_started.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn review(&self, request: Request<Incoming>) -> Result<Vec<u8>, Refusal> {
        let (head, body) = request.into_parts();
        let (body, permit) =
            timeout(BODY_DEADLINE, self.read(body)).await.map_err(|_| Refusal::Incomplete)??;
        let route = match head.uri.path() {
            "/mutate" => "mutate",
            "/validate" => "validate",
            "/validate-policy" => "validate-policy",
            "/validate-guardrail" => "validate-guardrail",
            _ => return Err(Refusal::Route),
        };
        if head.method != Method::POST {
            return Err(Refusal::Method);
        }
        if route == "validate-policy" {
            return self.compile(permit, move || policy_review::answer(&body)).await;
        } else if route == "validate-guardrail" {
            let hub = self.admission.guardrails.clone();
            return self.compile(permit, move || guardrail_review::answer(&body, &hub)).await;
        }
        let started = Instant::now();
        let mut review = Review::parse(&body)?;
        drop(body);
        let uid = std::mem::take(&mut review.uid);
        let operation = review.operation.as_str();
        let span = tracing::info_span!(
            "review",
            uid = &*text::shorten(&uid, MAX_UID_CHARS),
            route,
            operation
        );
        let counted = !super::self_test::is_self_test(&review);
        let verdict = match route {
            "mutate" => span.in_scope(|| self.admission.mutate(review)),
            _ => self.admission.validate(review).instrument(span).await,
        };
        let outcome = if !verdict.allowed {
            "denied"
        } else if verdict.is_patch() {
            "patched"
        } else {
            "allowed"
        };
        if counted {
            let metrics = &self.admission.metrics;
            metrics
                .admissions
                .get_or_create(&[("route", route), ("operation", operation), ("verdict", outcome)])
                .inc();
            metrics
                .admission_seconds
                .get_or_create(&[("route", route)])
                .observe(started.elapsed().as_secs_f64());
        }
        Ok(verdict.into_body(uid))
    }

    /// On another thread, and one at a time: no review of a Secret waits for a policy to compile.
    async fn compile(
        &self,
        large_body: Option<SemaphorePermit<'_>>,
        answer: impl FnOnce() -> Result<Vec<u8>, Malformed> + Send + 'static,
    ) -> Result<Vec<u8>, Refusal> {
        let turn = self.policy_reviews.clone().lock_owned().await;
        drop(large_body);
        let review = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            answer()
        });
        Ok(review.await.or(Err(Refusal::Failed))??)
    }

    async fn read(
        &self,
        mut body: Incoming,
    ) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), Refusal> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut bytes = Vec::with_capacity(declared.min(LARGE_BODY_BYTES));
        let mut permit = None;
        let mut too_large = declared > MAX_BODY_BYTES;
        // An oversized body is still read, and dropped: a client that is cut off while sending
        // sees a reset instead of our answer.
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|_| Refusal::Incomplete)?.into_data() else { continue };
            too_large |= bytes.len() + data.len() > MAX_BODY_BYTES;
            if too_large {
                (bytes, permit) = (Vec::new(), None);
                continue;
            }
            if permit.is_none() && bytes.len() + data.len() > LARGE_BODY_BYTES {
                permit = self.large_bodies.acquire().await.ok();
            }
            bytes.extend_from_slice(&data);
        }
        if too_large { Err(Refusal::TooLarge) } else { Ok((bytes, permit)) }
    }
}
