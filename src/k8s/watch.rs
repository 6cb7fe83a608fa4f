//! Lists a kind and then watches it, keeping none of its objects.
//!
//! kube's watcher fails a whole list for one object, holds pages of any size, and cannot tell a
//! watch that has resumed from one that hangs.

use std::convert::Infallible;
use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use kube::Api;
use kube::api::{ListParams, WatchParams};
use kube::core::Request;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until};

use super::backoff::Backoff;
use super::decode::{Decodable, Decoded, Outline};
use super::{api_error, list};

/// The API server ends each watch before the client's deadline. One that it does not end has gone
/// silent, and fails.
const TIMEOUT_SECONDS: Range<u32> = 20..26;
/// After a failure, the end of a short watch is quick evidence that watching works again.
const TIMEOUT_SECONDS_AFTER_FAILURE: u32 = 1;
/// A server that ends every watch at once is not asked more often than this.
const SHORTEST_CYCLE: Duration = Duration::from_secs(1);
const BACKOFF: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(10) };

pub enum Event<K> {
    ListStarted,
    /// The object is in the list, or was added or changed.
    Put(Decoded<K>),
    Deleted(Decoded<K>),
    ListEnded,
    /// The API server has shown that the watch works, with nothing to report.
    Alive,
    Failed,
}

/// Reports events for ever.
pub async fn run<K: Decodable>(api: Api<K>, params: ListParams, report: impl FnMut(Event<K>)) {
    Watch::new(api, params, report).run_until(|_| None::<Infallible>).await;
}

/// Reports events until the API server answers 403 or 404, and returns which.
pub async fn until_refused<K: Decodable>(
    api: Api<K>,
    params: ListParams,
    report: impl FnMut(Event<K>),
) -> u16 {
    let refusal = |status: Option<u16>| status.filter(|status| matches!(status, 403 | 404));
    Watch::new(api, params, report).run_until(refusal).await
}

struct Watch<K, R> {
    api: Api<K>,
    params: ListParams,
    report: R,
    /// Where the next watch resumes. Without it, a list comes first.
    resource_version: Option<String>,
    /// How many attempts in a row have failed.
    failures: u32,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<K: Decodable, R: FnMut(Event<K>)> Watch<K, R> {
    fn new(api: Api<K>, params: ListParams, report: R) -> Self {
        Self { api, params, report, resource_version: None, failures: 0 }
    }

    /// `is_final` is given the HTTP status of each failure.
    async fn run_until<T>(mut self, is_final: impl Fn(Option<u16>) -> Option<T>) -> T {
        let mut logged = None;
        let mut is_listing = false;
        loop {
            let follows_list = std::mem::replace(&mut is_listing, self.resource_version.is_none());
            let result = match self.resource_version.clone() {
                None => self.list().await,
                Some(version) => self.watch(&version).await,
            };
            let Err(error) = result else {
                logged.take_if(|_| self.failures == 0);
                continue;
            };
            let status = api_error::status(&error);
            if !can_resume_after(&error) {
                self.resource_version = None;
            }
            // An expired resource version is routine, unless a list has only just given it.
            if status == Some(410) && !follows_list && !is_listing {
                continue;
            }
            let error = api_error::describe(&error);
            if logged.as_ref() != Some(&error) {
                tracing::warn!(path = self.api.resource_url(), error, "cannot watch a resource");
                logged = Some(error);
            }
            (self.report)(Event::Failed);
            if let Some(end) = is_final(status) {
                return end;
            }
            sleep(BACKOFF.delay(self.failures)).await;
            self.failures = self.failures.saturating_add(1);
        }
    }

    async fn list(&mut self) -> kube::Result<()> {
        (self.report)(Event::ListStarted);
        let mut pages = pin!(list::pages(self.api.clone(), self.params.clone()));
        let mut version = None;
        while let Some(mut page) = pages.try_next().await? {
            version = page.metadata.resource_version.take();
            for object in page.objects() {
                (self.report)(Event::Put(object?));
            }
        }
        self.resource_version = Some(version.unwrap_or_default());
        (self.report)(Event::ListEnded);
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> kube::Result<()> {
        let started = Instant::now();
        let params = WatchParams {
            label_selector: self.params.label_selector.clone(),
            field_selector: self.params.field_selector.clone(),
            timeout: Some(match self.failures {
                0 => fastrand::u32(TIMEOUT_SECONDS),
                _ => TIMEOUT_SECONDS_AFTER_FAILURE,
            }),
            ..WatchParams::default()
        };
        let collection = Request::new(self.api.resource_url());
        let request = if K::metadata_api() {
            collection.watch_metadata(&params, version)
        } else {
            collection.watch(&params, version)
        };
        let client = self.api.clone().into_client();
        let response = client.request_stream(request.map_err(kube::Error::BuildRequest)?).await?;
        let mut lines = pin!(response.lines());
        while let Some(line) = lines.try_next().await.map_err(kube::Error::ReadEvents)? {
            self.on_line(&line)?;
        }
        self.failures = 0;
        (self.report)(Event::Alive);
        sleep_until(started + SHORTEST_CYCLE).await;
        Ok(())
    }

    fn on_line(&mut self, line: &str) -> kube::Result<()> {
        let line: Line = serde_json::from_str(line).map_err(kube::Error::SerdeError)?;
        let json = line.object.get();
        if line.r#type == "ERROR" {
            return Err(
                serde_json::from_str(json).map_or_else(kube::Error::SerdeError, kube::Error::Api)
            );
        }
        let mut outline = Outline::of(json)?;
        if let Some(version) = outline.metadata.resource_version.take() {
            self.resource_version = Some(version);
        }
        (self.report)(match line.r#type {
            "BOOKMARK" => Event::Alive,
            "DELETED" => Event::Deleted(outline.decode(json)),
            _ => Event::Put(outline.decode(json)),
        });
        Ok(())
    }
}

/// Whether the fault lay with the connection or the server's load, and not with our place.
fn can_resume_after(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 429,
        kube::Error::SerdeError(_) => false,
        _ => true,
    }
}
