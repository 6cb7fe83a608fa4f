//! Builds a kube client on our own [TLS](super::tls), through a proxy that may want a password.

use std::time::Duration;

use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Client;
use kube::client::retry::RetryPolicy;
use kube::client::{Body, ConfigExt};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use secrecy::ExposeSecret;
use tower::retry::RetryLayer;
use tower::util::BoxService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};
use tower_http::timeout::DeadlineBody;

use crate::cluster::config::Tls;

/// For a whole call to the hub, to the last byte of its answer. Watches end sooner than this.
const HUB_DEADLINE: Duration = Duration::from_secs(30);
/// An idle connection may have gone silent with the others, so it is gone by the time we notice.
const IDLE_LIFETIME: Duration = Duration::from_secs(15);
/// For each connection. It is also the most that the headers of an answer may take.
const READ_BUFFER_BYTES: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    /// Says what cannot be used, and quotes none of it.
    #[error("{0}")]
    Setting(&'static str),
    #[error("{}", super::api_error::describe(.0))]
    Plugin(Box<kube::Error>),
}

impl From<&'static str> for Unusable {
    fn from(cause: &'static str) -> Self {
        Self::Setting(cause)
    }
}

pub type Transport = BoxService<Request<Body>, Response<Incoming>, BoxError>;

/// A client on which no call outlasts [`HUB_DEADLINE`].
pub fn for_hub(transport: Transport, namespace: &str) -> Client {
    let service =
        ServiceBuilder::new().timeout(HUB_DEADLINE).service(transport).map_future(|call| async {
            let started = tokio::time::Instant::now();
            let response: Response<Incoming> = call.await?;
            let remaining = HUB_DEADLINE.saturating_sub(started.elapsed());
            Ok::<_, BoxError>(response.map(|body| DeadlineBody::new(remaining, body)))
        });
    Client::new(service, namespace)
}

pub fn tls_config(tls: &Tls) -> Result<ClientConfig, Unusable> {
    super::tls::client_config(tls).ok_or(Unusable::Setting("the client certificate or key is damaged, or of a kind that clusterwarden cannot connect with"))
}

/// `config` gives the address, the TLS server name, the proxy, the timeouts and any token.
pub fn transport(config: &kube::Config, tls: ClientConfig) -> Result<Transport, Unusable> {
    // kube would panic on such a token.
    let token = config.auth_info.token.as_ref().map_or("", ExposeSecret::expose_secret);
    http::HeaderValue::from_str(token)
        .or(Err("the token holds a line break or a control character"))?;
    let server_name = config.tls_server_name.clone().filter(|name| !name.is_empty());
    let server_name = server_name.map(ServerName::try_from).transpose();
    let server_name = server_name.or(Err("the TLS server name is not a host name"))?;
    let builder = Builder { config, tls, server_name };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = &config.proxy_url else { return builder.finish(tcp) };

    let unsupported = "the proxy is not an http, https or socks5 URL";
    let proxy = Matcher::builder().all(proxy.to_string()).build().intercept(&config.cluster_url);
    let proxy = proxy.ok_or(unsupported)?;
    match proxy.uri().scheme_str() {
        Some("http" | "https") => {
            let tunnel = Tunnel::new(proxy.uri().clone(), builder.with_tls(tcp));
            builder.finish(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth))
        }
        Some("socks5" | "socks5h") => {
            let socks = SocksV5::new(proxy.uri().clone(), tcp);
            builder.finish(match proxy.raw_auth() {
                Some((user, password)) => socks.with_auth(user.into(), password.into()),
                None => socks,
            })
        }
        _ => Err(unsupported.into()),
    }
}

struct Builder<'a> {
    config: &'a kube::Config,
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
}

impl Builder<'_> {
    fn with_tls<C>(&self, connector: C) -> HttpsConnector<C> {
        let mut builder =
            HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        if let Some(name) = self.server_name.clone() {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        builder.enable_http1().wrap_connector(connector)
    }

    fn finish<C>(&self, connector: C) -> Result<Transport, Unusable>
    where
        C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
        C::Response: Connection + Read + Write + Send + Unpin,
    {
        let config = self.config;
        let mut connector = TimeoutConnector::new(self.with_tls(connector));
        connector.set_connect_timeout(config.connect_timeout);
        connector.set_read_timeout(config.read_timeout);
        connector.set_write_timeout(config.write_timeout);
        let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_LIFETIME)
            .http1_max_buf_size(READ_BUFFER_BYTES)
            .build(connector);
        let auth = config.auth_layer().map_err(|error| match config.auth_info.exec {
            Some(_) => Unusable::Plugin(error.into()),
            None => "its token file or auth provider gives no token".into(),
        })?;
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(
                config.default_retry.then(|| RetryLayer::new(RetryPolicy::server_retry())),
            )
            .option_layer(auth)
            .layer(
                config.extra_headers_layer().or(Err("whom it impersonates is not a valid name"))?,
            )
            .map_err(BoxError::from)
            .service(http);
        Ok(service.boxed())
    }
}
