//! Builds a kube client on our own [TLS](super::tls), through a proxy that may want a password.

use http::Uri;
use http_body_util::Limited;
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Client;
use kube::client::ConfigExt;
use kube::client::retry::RetryPolicy;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use secrecy::ExposeSecret;
use tower::retry::RetryLayer;
use tower::{BoxError, Service, ServiceBuilder};

use crate::cluster::config::Tls;

/// Says what cannot be used, and quotes none of it.
pub type Unusable = &'static str;

/// `config` gives the address, the proxy, the timeouts and any token. Its TLS settings are not used.
pub fn build(
    config: &kube::Config,
    tls: &Tls,
    max_response_bytes: usize,
) -> Result<Client, Unusable> {
    // kube would panic on such a token.
    let token = config.auth_info.token.as_ref().map_or("", ExposeSecret::expose_secret);
    http::HeaderValue::from_str(token)
        .or(Err("the token holds a line break or a control character"))?;
    let builder = Builder {
        config,
        tls: super::tls::client_config(tls).ok_or(
            "the client certificate or key is damaged, or of a kind that clusterwarden cannot connect with",
        )?,
        server_name: match &*tls.server_name {
            "" => None,
            name => Some(name.to_owned().try_into().or(Err("the TLS server name is not a host name"))?),
        },
        max_response_bytes,
    };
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
        _ => Err(unsupported),
    }
}

struct Builder<'a> {
    config: &'a kube::Config,
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
    max_response_bytes: usize,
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

    fn finish<C>(&self, connector: C) -> Result<Client, Unusable>
    where
        C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
        C::Response: Connection + Read + Write + Send + Unpin,
    {
        let config = self.config;
        let limit = self.max_response_bytes;
        let mut connector = TimeoutConnector::new(self.with_tls(connector));
        connector.set_connect_timeout(config.connect_timeout);
        connector.set_read_timeout(config.read_timeout);
        connector.set_write_timeout(config.write_timeout);
        let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(connector);
        let service = ServiceBuilder::new()
            .map_response(move |response: http::Response<_>| {
                response.map(|body| Limited::new(body, limit))
            })
            .layer(config.base_uri_layer())
            .option_layer(
                config.default_retry.then(|| RetryLayer::new(RetryPolicy::server_retry())),
            )
            .option_layer(
                config.auth_layer().or(Err("its token file or auth provider gives no token"))?,
            )
            .layer(
                config.extra_headers_layer().or(Err("whom it impersonates is not a valid name"))?,
            )
            .map_err(BoxError::from)
            .service(http);
        Ok(Client::new(service, &config.default_namespace))
    }
}
