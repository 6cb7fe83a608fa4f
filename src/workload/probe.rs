//! Tests a connection as Argo CD would make it.
//!
//! `/version` answers anyone, so the verdict rests on a call that needs both the credential and a
//! right. Exec and cloud credentials are never run: such a cluster is only reachable or not.

use std::time::Duration;

use http::{Method, header};
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::SelfSubjectRulesReview;
use kube::Client;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::connectivity::{Connectivity, State};
use super::{Dial, Failure, within_deadline};
use crate::cluster::address::{self, Server};
use crate::cluster::config::Auth;
use crate::cluster::{ClusterSecret, Endpoint, text};

const SETTLING_POLL: Duration = Duration::from_millis(100);
const SETTLING_POLLS: u32 = 5;

/// Where the probe runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProbeFrom {
    Hub,
    /// Here the hub's own names mean nothing, or another cluster.
    Workstation,
}

#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub dial: &'a dyn Dial,
    pub from: ProbeFrom,
    pub deadline: Duration,
}

impl Probe<'_> {
    pub async fn secret(self, secret: &ClusterSecret) -> Connectivity {
        let Some(endpoint) = Endpoint::of(secret) else {
            return State::NotProbed.because("Argo CD cannot read the Secret's config");
        };
        match secret.expiry().filter(|end| *end < Timestamp::now() && secret.url().is_some()) {
            Some(end) => State::Expired.because(format!("the credential expired at {end}")),
            None => self.run(&endpoint, &secret.namespaces()).await,
        }
    }

    /// `namespaces` are those that Argo CD is limited to.
    pub async fn run(self, endpoint: &Endpoint, namespaces: &[String]) -> Connectivity {
        if matches!(endpoint.config.auth(), Auth::Aws | Auth::Exec) {
            return self.run_anonymously(endpoint).await;
        }
        if let Some(result) = self.without_dialling(endpoint) {
            return result;
        }
        let attempt = authenticate(self.dial, endpoint, namespaces.first());
        let client = match within_deadline(self.deadline, attempt).await {
            Ok(client) => client,
            Err(failure) => return failure.into(),
        };
        // The verdict stands whatever becomes of this.
        let version = within_deadline(self.deadline, version(&client)).await.unwrap_or_default();
        Connectivity { version, ..State::Connected.because("the cluster accepts the credential") }
    }

    /// For a binding that was made a moment ago, which an API server may not know yet.
    pub async fn run_waiting_for_rbac(
        self,
        endpoint: &Endpoint,
        namespaces: &[String],
    ) -> Connectivity {
        for poll in 1..SETTLING_POLLS {
            let found = self.run(endpoint, namespaces).await;
            if !matches!(found.state, State::Unauthorized | State::Forbidden) {
                return found;
            }
            tokio::time::sleep(SETTLING_POLL * poll).await;
        }
        self.run(endpoint, namespaces).await
    }

    /// Tests the address and the CA, and sends no credential.
    pub async fn run_anonymously(self, endpoint: &Endpoint) -> Connectivity {
        match self.without_dialling(endpoint) {
            Some(result) => result,
            None => within_deadline(self.deadline, reach(self.dial, endpoint))
                .await
                .unwrap_or_else(Connectivity::from),
        }
    }

    /// The result for an address that is not to be dialled.
    fn without_dialling(self, Endpoint { server, config }: &Endpoint) -> Option<Connectivity> {
        let skip = |cause: &str| Some(State::NotProbed.because(cause));
        let server = server.expose().trim_end_matches('/');
        let url = match Server::parse(server) {
            Ok(Server::Url(url)) => url,
            Ok(Server::EksArn(_)) => return skip("only AWS can resolve an EKS ARN"),
            Err(_) => return skip("the server is not a URL"),
        };
        let is_hubs_name =
            url.is_in_cluster_host() || (url.is_cluster_local() && !url.is_loopback());
        if server == address::IN_CLUSTER {
            Some(
                State::Unverified
                    .because("the cluster is the hub, which Argo CD reaches from its own pod"),
            )
        } else if url.is_link_local() {
            skip("the address is link-local, and is never dialled")
        } else if url.authenticates_elsewhere() && config.auth() == Auth::None {
            skip("Argo CD reaches the cluster by an agent or by its own network identity")
        } else if is_hubs_name && self.from == ProbeFrom::Workstation {
            skip("the server's name has a meaning only inside the hub")
        } else {
            None
        }
    }
}

async fn reach(dial: &dyn Dial, endpoint: &Endpoint) -> Result<Connectivity, Failure> {
    let client = dial.dial(&endpoint.without_credentials()).await?;
    let version = match version(&client).await {
        Err(failure) if failure.is_about_credential() => None,
        answer => answer?,
    };
    let message = "the server answers, but only Argo CD can produce the credential";
    Ok(Connectivity { version, ..State::Unverified.because(message) })
}

async fn authenticate(
    dial: &dyn Dial,
    endpoint: &Endpoint,
    namespace: Option<&String>,
) -> Result<Client, Failure> {
    #[derive(Deserialize)]
    struct List {
        /// Only its presence counts.
        #[serde(rename = "items")]
        _items: IgnoredAny,
    }
    let client = dial.dial(endpoint).await?;
    let path = match namespace {
        Some(name) if text::is_dns_label(name) => {
            format!("/api/v1/namespaces/{name}/serviceaccounts?limit=1")
        }
        Some(_) => return Err(Failure::Unusable("the Secret's namespaces are not valid names")),
        None => "/api/v1/namespaces?limit=1".to_owned(),
    };
    match call::<List>(&client, &path, None, "list resources").await {
        Ok(_) => {}
        // An account that was given only a few kinds is as its owner meant it.
        Err(Failure::Forbidden(_)) if may_list_anything(&client, namespace).await => {}
        Err(failure) => return Err(failure),
    }
    Ok(client)
}

async fn may_list_anything(client: &Client, namespace: Option<&String>) -> bool {
    let review = json!({ "spec": { "namespace": namespace.map_or("default", String::as_str) } });
    let path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
    let answer = call::<SelfSubjectRulesReview>(client, path, Some(review), "review its rights");
    let status = answer.await.ok().and_then(|answer| answer.status);
    status.into_iter().flat_map(|status| status.resource_rules).any(|rule| {
        // Every service account may list trust bundles.
        rule.verbs.iter().any(|verb| verb == "list" || verb == "*")
            && rule.resources.is_none_or(|resources| resources != ["clustertrustbundles"])
    })
}

pub async fn version(client: &Client) -> Result<Option<String>, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        git_version: Option<String>,
    }
    let answer: Version = call(client, "/version", None, "read its version").await?;
    Ok(answer.git_version.as_deref().and_then(release))
}

/// Only the numbers are kept, since the rest is whatever text the server likes.
fn release(git_version: &str) -> Option<String> {
    let numbers = git_version.strip_prefix('v')?.split(['-', '+']).next()?.split('.');
    match numbers.map(str::parse).collect::<Result<Vec<u16>, _>>().ok()?[..] {
        [major, minor, patch] => Some(format!("v{major}.{minor}.{patch}")),
        _ => None,
    }
}

/// A GET, or with a body a POST. A redirect is an answer like any other, and is not followed.
pub(super) async fn call<T: DeserializeOwned>(
    client: &Client,
    path: &str,
    body: Option<Value>,
    doing: &str,
) -> Result<T, Failure> {
    let request = http::Request::builder()
        .method(if body.is_some() { Method::POST } else { Method::GET })
        .uri(path)
        .header(header::CONTENT_TYPE, "application/json")
        .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default().into())
        .map_err(|_| Failure::Unusable("its address cannot be put in a request"))?;
    let response = client.send(request).await.map_err(|error| Failure::of(&error, doing))?;
    if !response.status().is_success() {
        return Err(Failure::of_status(response.status().as_u16(), doing));
    }
    let bytes = response.into_body().collect_bytes().await;
    let bytes = bytes.map_err(|error| Failure::of(&error, doing))?;
    serde_json::from_slice(&bytes).map_err(|_| Failure::NotKubernetes)
}

#[cfg(test)]
mod tests {
    use futures::future::BoxFuture;

    use super::*;
    use crate::cluster::{RawSecret, field};

    /// A network in which no name resolves.
    struct Offline;

    impl Dial for Offline {
        fn dial<'a>(&'a self, _: &'a Endpoint) -> BoxFuture<'a, Result<Client, Failure>> {
            Box::pin(async { Err(Failure::Dns) })
        }
    }

    #[tokio::test]
    async fn knows_what_never_to_dial() {
        let token = r#"{"bearerToken":"t"}"#;
        let [dialled, skipped, the_hub] = ["DNSFailed", "NotProbed", "Unverified"];
        for (server, config, from_hub, from_workstation) in [
            ("https://a.example", token, dialled, dialled),
            ("https://169.254.1.1", token, skipped, skipped),
            ("https://[fe80::1]", token, skipped, skipped),
            ("https://kubernetes.default.svc", token, the_hub, the_hub),
            ("https://kubernetes.default:443", token, dialled, skipped),
            ("https://vcluster.team.svc", token, dialled, skipped),
            ("https://edge-control-plane", "{}", skipped, skipped),
            ("arn:aws:eks:eu-west-1:1:cluster/a", "{}", skipped, skipped),
            ("https://a.example", "{", skipped, skipped),
        ] {
            let mut secret = RawSecret::default();
            secret.set(field::SERVER, server);
            secret.set(field::CONFIG, config);
            let secret = secret.into();
            for (from, state) in
                [(ProbeFrom::Hub, from_hub), (ProbeFrom::Workstation, from_workstation)]
            {
                let probe = Probe { dial: &Offline, from, deadline: Duration::from_secs(1) };
                assert_eq!(probe.secret(&secret).await.state.as_str(), state, "{server}");
            }
        }
    }

    #[test]
    fn keeps_only_the_numbers_of_a_version() {
        assert_eq!(release("v1.33.2-eks-CANARY").as_deref(), Some("v1.33.2"));
        assert_eq!(release("v1.31.4+k3s1").as_deref(), Some("v1.31.4"));
        assert_eq!(release("v1.2.\u{1b}[2J"), None);
    }
}
