//! Builds a client from a list of allowed fields, so that nothing is run and no file is read.

use std::time::Duration;

use futures::future::BoxFuture;
use kube::Client;
use tower::ServiceExt;

use super::Failure;
use super::proxy::ProxyEnvironment;
use super::response::AnswerLimit;
use crate::cluster::address::{self, Url};
use crate::cluster::{Endpoint, Redacted};
use crate::k8s;

/// kube panics if the address and a request's path together are too long for a URL.
const MAX_SERVER_BYTES: usize = 2048;

/// The way to workload clusters. The model test puts simulated ones behind it.
pub trait Dial: Send + Sync {
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, Result<Client, Failure>>;
}

pub struct Network;

impl Dial for Network {
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, Result<Client, Failure>> {
        Box::pin(connect(endpoint))
    }
}

/// Exec plugins and cloud settings are not used.
async fn connect(Endpoint { server, config }: &Endpoint) -> Result<Client, Failure> {
    let bad_server = || Failure::Unusable("the server is not an https URL");
    let url =
        Url::parse(server.expose()).ok().filter(|_| server.expose().len() <= MAX_SERVER_BYTES);
    let url =
        url.filter(|url| url.scheme == "https" && !url.has_userinfo).ok_or_else(bad_server)?;
    let mut client = kube::Config::new(url.exact().parse().map_err(|_| bad_server())?);

    let proxy = Some(config.proxy_url.clone()).filter(|proxy| !proxy.is_empty());
    let mut dialled = url.clone();
    if let Some(proxy) = proxy.or_else(|| ProxyEnvironment::read().proxy_for(&url)) {
        let bad_proxy = || Failure::Unusable("the proxy is not a URL");
        dialled = Url::parse(proxy.expose()).map_err(|_| bad_proxy())?;
        client.proxy_url = Some(proxy.expose().parse().map_err(|_| bad_proxy())?);
    }
    refuse_link_local(&url, &dialled).await?;

    let text = |value: &Redacted<String>| (!value.is_empty()).then(|| value.expose().clone());
    client.auth_info.token = text(&config.token).map(Into::into);
    client.auth_info.username = text(&config.username);
    client.auth_info.password = text(&config.password).map(Into::into);
    client.default_retry = false;
    client.tls_server_name = Some(config.tls.server_name.clone());
    let transport = k8s::client::transport(&client, k8s::client::tls_config(&config.tls)?)?;
    let limit = AnswerLimit::default();
    Ok(Client::new(transport.and_then(|response| limit.read(response)), client.default_namespace))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::config::Config;

    #[tokio::test]
    async fn what_cannot_go_in_a_request_is_refused_and_does_not_panic() {
        let long = format!("https://127.0.0.1/{}", "a".repeat(65_500));
        for (server, token, cause) in
            [(&*long, "t", "not an https URL"), ("https://127.0.0.1", "t\n", "line break")]
        {
            let config = Config { token: token.to_owned().into(), ..Config::default() };
            let failure =
                connect(&Endpoint { server: server.to_owned().into(), config }).await.err();
            assert!(failure.unwrap().to_string().contains(cause));
        }
    }
}
