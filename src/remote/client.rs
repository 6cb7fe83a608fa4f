//! Builds a client from a list of allowed fields, so that nothing is run and no file is read.

use std::sync::LazyLock;
use std::time::Duration;

use http_body_util::Limited;
use kube::Client;
use kube::client::ClientBuilder;
use rustls::RootCertStore;
use tower::util::MapResponseLayer;

use super::Failure;
use crate::cluster::address::{self, Url};
use crate::cluster::config::Config;
use crate::cluster::{Redacted, pem};

const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// Left to itself, kube would read and parse these again for every client.
static SYSTEM_ROOTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let (mut usable, found) =
        (RootCertStore::empty(), rustls_native_certs::load_native_certs().certs);
    found
        .into_iter()
        .filter(|root| usable.add(root.clone()).is_ok())
        .map(|root| root.to_vec())
        .collect()
});

/// Exec plugins and cloud settings in `config` are not used.
pub async fn connect(server: &str, config: &Config) -> Result<Client, Failure> {
    let bad_server = || Failure::Unusable("the server is not an https URL");
    let url = Url::parse(server)
        .ok()
        .filter(|url| url.scheme == "https" && !url.has_userinfo)
        .ok_or_else(bad_server)?;
    let mut client = kube::Config::new(url.to_string().parse().map_err(|_| bad_server())?);
    let mut dialled = url.clone();
    if !config.proxy_url.is_empty() {
        let bad_proxy = || Failure::Unusable("the proxy is not a URL");
        dialled = Url::parse(config.proxy_url.expose()).map_err(|_| bad_proxy())?;
        client.proxy_url = Some(config.proxy_url.expose().parse().map_err(|_| bad_proxy())?);
    }
    refuse_link_local(&url, &dialled).await?;

    let tls = &config.tls;
    client.root_cert = Some(match tls.ca.is_empty() && !tls.insecure {
        true => SYSTEM_ROOTS.clone(),
        false => pem::certificates(tls.ca.expose()),
    });
    client.accept_invalid_certs = tls.insecure;
    client.tls_server_name = Some(tls.server_name.clone()).filter(|name| !name.is_empty());
    client.default_retry = false;
    let text = |value: &Redacted<String>| (!value.is_empty()).then(|| value.expose().clone());
    let encoded = |value: &Redacted<Vec<u8>>| {
        (!tls.cert.is_empty()).then(|| pem::encode_base64(value.expose()))
    };
    client.auth_info.token = text(&config.token).map(Into::into);
    client.auth_info.username = text(&config.username);
    client.auth_info.password = text(&config.password).map(Into::into);
    client.auth_info.client_certificate_data = encoded(&tls.cert);
    client.auth_info.client_key_data = encoded(&tls.key).map(Into::into);

    let builder = ClientBuilder::try_from(client).map_err(|_| {
        Failure::Unusable("its CA, client key or proxy is damaged, or of a kind that clusterwarden cannot connect with")
    })?;
    let bounded = MapResponseLayer::new(|response: http::Response<_>| {
        response.map(|body| Limited::new(body, MAX_RESPONSE_BYTES))
    });
    Ok(builder.with_layer(&bounded).build())
}

/// The client resolves the name again, but a metadata service would then fail the TLS handshake.
async fn refuse_link_local(server: &Url, dialled: &Url) -> Result<(), Failure> {
    let refusal = Failure::Unusable("the address is link-local, and is never dialled");
    if server.is_link_local() || dialled.is_link_local() {
        return Err(refusal);
    }
    let resolved = tokio::net::lookup_host((&*dialled.host, dialled.effective_port())).await;
    let mut resolved = resolved.map_err(|_| Failure::Dns)?;
    if resolved.any(|found| address::is_link_local(found.ip())) { Err(refusal) } else { Ok(()) }
}

pub async fn within_deadline<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(deadline, work).await.unwrap_or(Err(Failure::Timeout))
}
