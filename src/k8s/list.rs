//! Reads a list a page at a time, so that memory does not follow its length.

use std::fmt::Debug;

use futures::{Stream, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ListParams};
use serde::de::DeserializeOwned;

use crate::cluster::keys;

pub const PAGE_SIZE: u32 = 100;

pub fn paged<K>(api: Api<K>, params: ListParams) -> impl Stream<Item = kube::Result<K>> + Send
where
    K: kube::Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let pages = stream::try_unfold(Some(params.limit(PAGE_SIZE)), move |params| {
        let api = api.clone();
        async move {
            let Some(params) = params else { return Ok::<_, kube::Error>(None) };
            let page = api.list(&params).await?;
            let next = page.metadata.continue_.filter(|token| !token.is_empty());
            let items = stream::iter(page.items.into_iter().map(Ok));
            Ok(Some((items, next.map(|token| params.continue_token(&token)))))
        }
    });
    pages.try_flatten()
}

pub fn cluster_secrets(api: Api<Secret>) -> impl Stream<Item = kube::Result<Secret>> + Send {
    paged(api, ListParams::default().labels(keys::CLUSTER_SELECTOR))
}
