//! Kinds that may be installed, upgraded or removed while we run.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::api::{ApiResource, GroupVersionKind, ListParams};
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Resource};

use super::backoff::Backoff;
use super::decode::Decodable;
use super::mirror::{Change, Mirror};
use super::{api_error, watch};

const DISCOVER_EVERY: Duration = Duration::from_secs(2);
/// A CRD that is not installed along with us is mostly never installed.
const WHILE_ABSENT: Backoff = Backoff { first: DISCOVER_EVERY, longest: Duration::from_secs(10) };
/// Rights are granted more rarely than CRDs arrive, and each refusal fills the audit log.
const FORBIDDEN_RETRY: Duration = Duration::from_secs(10);

/// A kind as the API server serves it now.
#[derive(Debug, Clone)]
pub struct Served {
    pub resource: ApiResource,
    pub namespaced: bool,
}

impl Served {
    pub fn api<K>(&self, client: &Client, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }

    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.resource.plural, self.resource.group)
    }
}

/// Tries the `preferred` versions in order, then any other that the server has.
pub async fn discover(
    client: &Client,
    group: &str,
    kind: &str,
    preferred: &[&str],
) -> kube::Result<Option<Served>> {
    let find = |version: &str, list: Option<APIResourceList>| {
        let found =
            list?.resources.into_iter().find(|r| r.kind == kind && !r.name.contains('/'))?;
        let gvk = GroupVersionKind::gvk(group, version, kind);
        let resource = ApiResource::from_gvk_with_plural(&gvk, &found.name);
        Some(Served { resource, namespaced: found.namespaced })
    };
    if group.is_empty() {
        return Ok(find("v1", Some(client.list_core_api_resources("v1").await?)));
    }
    let request = http::Request::get(format!("/apis/{group}")).body(Vec::new());
    let found = client.request::<APIGroup>(request.map_err(kube::Error::HttpError)?).await;
    let mut versions = optional(found)?.map(|group| group.versions).unwrap_or_default();
    versions.sort_by_key(|v| preferred.iter().position(|p| *p == v.version).unwrap_or(usize::MAX));
    for version in versions {
        let list = optional(client.list_api_group_resources(&version.group_version).await)?;
        if let Some(served) = find(&version.version, list) {
            return Ok(Some(served));
        }
    }
    Ok(None)
}

/// Reads any 404 as absence, whether of the object or of its kind.
pub fn optional<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if api_error::status(&error) == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

/// Reports changes to a kind for ever, waiting while it is not served.
pub async fn watch_when_served<K>(
    client: &Client,
    namespace: Option<&str>,
    (group, kind, preferred): (&str, &str, &[&str]),
    params: ListParams,
    mut apply: impl FnMut(Option<&Served>, Change<K>),
) where
    K: Decodable + Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
{
    let mut mirror = Mirror::default();
    let mut times_absent = 0_u32;
    let mut logged = None;
    loop {
        let mut pause = DISCOVER_EVERY;
        let discovered = discover(client, group, kind, preferred).await;
        logged.take_if(|_| discovered.is_ok());
        match discovered {
            Ok(Some(served)) => {
                let mut apply = |change| apply(Some(&served), change);
                let api = served.api(client, namespace);
                let report = |event| mirror.on_event(event, &mut apply);
                if watch::until_refused(api, params.clone(), report).await == 403 {
                    apply(Change::Unavailable);
                    pause = FORBIDDEN_RETRY;
                }
                times_absent = 0;
            }
            Ok(None) if times_absent == 0 => {
                tracing::info!(
                    group,
                    kind,
                    "the kind {kind} is not installed; waiting for its CRD"
                );
                mirror.forget_all(&mut |change| apply(None, change));
                apply(None, Change::Unavailable);
                times_absent = 1;
            }
            Ok(None) => {
                pause = WHILE_ABSENT.delay(times_absent - 1);
                times_absent = times_absent.saturating_add(1);
            }
            Err(error) => {
                let error = api_error::describe(&error);
                if logged.as_ref() != Some(&error) {
                    tracing::warn!(group, kind, error, "cannot find out whether a kind is served");
                    logged = Some(error);
                }
                apply(None, Change::Behind);
                times_absent = 0;
            }
        }
        tokio::time::sleep(pause).await;
    }
}
