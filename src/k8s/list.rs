//! Reads a list a page at a time, so that memory follows neither its length nor its objects' size.

use futures::{AsyncReadExt, Stream, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{Api, ListParams};
use kube::core::Request;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::decode::{self, Decodable, Decoded};
use crate::cluster::keys;

const MAX_PAGE_OBJECTS: u32 = 100;
/// The API server limits a page only by its objects, so a larger page is dropped and asked for
/// again with fewer.
const MAX_PAGE_BYTES: u64 = 2 << 20;

#[derive(Deserialize)]
pub(super) struct Page {
    pub metadata: ListMeta,
    items: Option<Vec<Box<RawValue>>>,
}

impl Page {
    pub fn objects<K: Decodable>(self) -> impl Iterator<Item = kube::Result<Decoded<K>>> + Send {
        self.items.into_iter().flatten().map(|json| decode::decode(json.get()))
    }
}

pub fn paged<K: Decodable>(
    api: Api<K>,
    params: ListParams,
) -> impl Stream<Item = kube::Result<Decoded<K>>> + Send {
    pages(api, params).map_ok(|page| stream::iter(page.objects())).try_flatten()
}

/// For forecasting a server-side apply, which depends on who manages each field.
pub fn with_managed_fields<K: Decodable>(
    api: Api<K>,
    params: ListParams,
) -> impl Stream<Item = kube::Result<Decoded<K>>> + Send {
    let items =
        pages(api, params).map_ok(|page| stream::iter(page.items.into_iter().flatten().map(Ok)));
    items.try_flatten().and_then(async |json| decode::decode_with_managed_fields(json.get()))
}

/// Leaves out what cannot be decoded, for callers whose watch reports that.
pub fn decodable<K: Decodable>(
    api: Api<K>,
    params: ListParams,
) -> impl Stream<Item = kube::Result<K>> + Send {
    paged(api, params).try_filter_map(|object| std::future::ready(Ok(object.ok())))
}

pub fn cluster_secrets(
    api: Api<Secret>,
) -> impl Stream<Item = kube::Result<Decoded<Secret>>> + Send {
    paged(api, ListParams::default().labels(keys::CLUSTER_SELECTOR))
}

/// The Secrets that could be clusters but for the type label. The type leaves out Helm releases,
/// certificates and tokens.
pub fn unlabelled_secrets(
    api: Api<Secret>,
) -> impl Stream<Item = kube::Result<Decoded<Secret>>> + Send {
    let selector = format!("{}!={}", keys::TYPE, keys::TYPE_CLUSTER);
    paged(api, ListParams::default().labels(&selector).fields("type=Opaque"))
}

pub(super) fn pages<K: Decodable>(
    api: Api<K>,
    params: ListParams,
) -> impl Stream<Item = kube::Result<Page>> + Send {
    let collection = Request::new(api.resource_url());
    let client = api.into_client();
    stream::try_unfold(Some(params.limit(MAX_PAGE_OBJECTS)), move |params| {
        let collection = collection.clone();
        let client = client.clone();
        async move {
            let Some(mut params) = params else { return Ok(None) };
            let body = loop {
                let request = if K::metadata_api() {
                    collection.list_metadata(&params)
                } else {
                    collection.list(&params)
                };
                let response =
                    client.request_stream(request.map_err(kube::Error::BuildRequest)?).await?;
                // A page of one cannot shrink, so it is read whole. etcd bounds its size.
                let smaller_limit =
                    params.limit.filter(|limit| *limit > 1).map(|it| it.div_ceil(10));
                let mut response =
                    response.take(smaller_limit.map_or(u64::MAX, |_| MAX_PAGE_BYTES));
                let mut body = Vec::new();
                response.read_to_end(&mut body).await.map_err(kube::Error::ReadEvents)?;
                if response.limit() > 0 {
                    break body;
                }
                params.limit = smaller_limit;
            };
            let page: Page = serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
            params.limit = params.limit.map(|limit| next_limit(limit, body.len() as u64));
            let token = page.metadata.continue_.as_ref().filter(|token| !token.is_empty());
            let next = token.map(|token| params.continue_token(token));
            Ok(Some((page, next)))
        }
    })
}

/// Aims at half of what a page may hold.
fn next_limit(limit: u32, page_bytes: u64) -> u32 {
    let fitting = u64::from(limit) * MAX_PAGE_BYTES / 2 / page_bytes.max(1);
    fitting.clamp(1, MAX_PAGE_OBJECTS.into()) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_sized_by_the_last() {
        for (limit, kib, next) in
            [(100, 400, 100), (100, 2000, 51), (1, 494, 2), (1, 1500, 1), (1, 2, 100), (5, 0, 100)]
        {
            assert_eq!(next_limit(limit, kib << 10), next, "{limit} objects in {kib} KiB");
        }
    }
}
