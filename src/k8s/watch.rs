//! Turns kube's watch events into plain changes, without keeping the objects.

use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::time::Duration;

use compact_str::CompactString;
use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::backoff::Backoff;
use super::list::PAGE_SIZE;
use crate::cluster::text;
use crate::k8s::api_error;

const RETRY: Duration = Duration::from_secs(1);
const BACKOFF: Backoff = Backoff { first: RETRY, longest: Duration::from_secs(30) };
/// A watch that resumes says nothing, so going this long without an error counts as recovery.
const QUIET: Duration = Duration::from_secs(2);

/// An object's namespace, which is empty if it has none, and its name. Each cluster has
/// about ten of these, so short ones are kept off the heap.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub namespace: CompactString,
    pub name: CompactString,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &impl Resource) -> Self {
        let meta = object.meta();
        Self::new(meta.namespace.as_deref().unwrap_or(""), meta.name.as_deref().unwrap_or(""))
    }

    /// Reads `namespace/name`. Annotations and statuses hold these, and they end up in URLs.
    pub fn parse(id: &str) -> Option<Self> {
        let (namespace, name) = id.split_once('/')?;
        (text::is_dns_label(namespace) && text::is_dns_subdomain(name))
            .then(|| Self::new(namespace, name))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The namespaces in which we look for sources. Empty means all.
#[derive(Debug, Clone, Default)]
pub struct Scope(Vec<String>);

impl Scope {
    pub fn new(namespaces: Vec<String>) -> Self {
        Self(namespaces)
    }

    pub fn contains(&self, namespace: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|listed| listed == namespace)
    }

    /// Each watch that it takes to cover the scope; `None` is the whole hub.
    pub fn parts(&self) -> Vec<Option<String>> {
        match &self.0[..] {
            [] => vec![None],
            listed => listed.iter().cloned().map(Some).collect(),
        }
    }

    pub fn apis<K>(&self, client: &Client) -> Vec<Api<K>>
    where
        K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        let api = |part: Option<String>| match part {
            Some(namespace) => Api::namespaced(client.clone(), &namespace),
            None => Api::all(client.clone()),
        };
        self.parts().into_iter().map(api).collect()
    }
}

pub enum Change<K> {
    Put(K),
    /// With the object's last state, unless it went while the watch was down.
    Gone(Key, Option<K>),
    /// Every object has been reported.
    Current,
    /// Changes may be missed until the next `Current`.
    Behind,
    /// The kind is not served, or we may not read it.
    Unavailable,
}

impl<K> Change<K> {
    pub fn map<T>(self, convert: impl FnOnce(K) -> T) -> Change<T> {
        match self {
            Self::Put(object) => Change::Put(convert(object)),
            Self::Gone(key, last) => Change::Gone(key, last.map(convert)),
            Self::Current => Change::Current,
            Self::Behind => Change::Behind,
            Self::Unavailable => Change::Unavailable,
        }
    }
}

pub trait Watchable: Resource + Clone + DeserializeOwned + Debug + Send + 'static {}
impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watchable for K {}

pub fn config() -> watcher::Config {
    watcher::Config::default().page_size(PAGE_SIZE)
}

/// Remembers which objects exist, so that a fresh list can tell which have gone.
#[derive(Default)]
pub struct Mirror {
    known: HashSet<Key>,
    /// While a list is under way, the known objects that it has not shown yet.
    unlisted: Option<HashSet<Key>>,
    /// `Current` is yet to be reported.
    is_behind: bool,
    last_error: Option<String>,
}

impl Mirror {
    /// Reports changes for ever.
    pub async fn run<K: Watchable>(
        api: Api<K>,
        config: watcher::Config,
        mut apply: impl FnMut(Change<K>),
    ) {
        let mut mirror = Self::default();
        loop {
            mirror.until_refused(api.clone(), config.clone(), &mut apply).await;
            sleep(RETRY).await;
        }
    }

    /// Reports changes until the API server answers 403 or 404, and returns which.
    pub async fn until_refused<K: Watchable>(
        &mut self,
        api: Api<K>,
        config: watcher::Config,
        apply: &mut impl FnMut(Change<K>),
    ) -> u16 {
        let path = api.resource_url().to_owned();
        let mut events = watcher::watcher(api, config).boxed();
        self.unlisted = Some(HashSet::new());
        self.is_behind = false;
        let mut failures = 0;
        loop {
            let next = if self.is_behind {
                timeout(QUIET, events.next()).await
            } else {
                Ok(events.next().await)
            };
            match next {
                Err(_quiet) => self.catch_up(apply),
                Ok(Some(Ok(event))) => self.on_event(event, apply),
                Ok(Some(Err(error))) => match describe(&error) {
                    // An expired resource version is routine, and the list that follows mends it.
                    (Some(410), _) => {}
                    (status, error) => {
                        if self.last_error.as_ref() != Some(&error) {
                            tracing::warn!(path, error, "cannot watch");
                        }
                        self.on_error(error, apply);
                        if let Some(refusal @ (403 | 404)) = status {
                            return refusal;
                        }
                        sleep(BACKOFF.delay(failures)).await;
                        failures += 1;
                    }
                },
                Ok(None) => return 404,
            }
            if !self.is_behind {
                failures = 0;
            }
        }
    }

    fn on_event<K: Resource>(&mut self, event: Event<K>, apply: &mut impl FnMut(Change<K>)) {
        match event {
            Event::Init => self.unlisted = Some(self.known.clone()),
            Event::InitApply(object) | Event::Apply(object) => {
                let key = Key::of(&object);
                if let Some(unlisted) = &mut self.unlisted {
                    unlisted.remove(&key);
                }
                self.known.insert(key);
                apply(Change::Put(object));
            }
            Event::Delete(object) => {
                let key = Key::of(&object);
                self.known.remove(&key);
                apply(Change::Gone(key, Some(object)));
            }
            Event::InitDone => {
                for key in self.unlisted.take().into_iter().flatten() {
                    self.known.remove(&key);
                    apply(Change::Gone(key, None));
                }
                self.is_behind = true;
            }
        }
        self.catch_up(apply);
    }

    fn on_error<K>(&mut self, error: String, apply: &mut impl FnMut(Change<K>)) {
        self.is_behind = true;
        self.last_error = Some(error);
        apply(Change::Behind);
    }

    /// An event, or a quiet moment, shows that the watch works. Half a list is not enough.
    fn catch_up<K>(&mut self, apply: &mut impl FnMut(Change<K>)) {
        if self.is_behind && self.unlisted.is_none() {
            self.is_behind = false;
            self.last_error = None;
            apply(Change::Current);
        }
    }

    pub fn forget_all<K>(&mut self, apply: &mut impl FnMut(Change<K>)) {
        self.known.drain().for_each(|key| apply(Change::Gone(key, None)));
    }
}

pub fn describe(error: &watcher::Error) -> (Option<u16>, String) {
    match error {
        watcher::Error::InitialListFailed(cause)
        | watcher::Error::WatchStartFailed(cause)
        | watcher::Error::WatchFailed(cause) => {
            (api_error::status(cause), api_error::describe(cause))
        }
        watcher::Error::WatchError(status) => (Some(status.code), status.message.clone()),
        other => (None, other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    /// Each word of `script` is a step, and `+a` or `-a` is an event about Secret `a`.
    fn reported(script: &str) -> String {
        let mut mirror = Mirror::default();
        let mut words = Vec::new();
        let apply = &mut |change: Change<Secret>| {
            words.push(match change {
                Change::Put(secret) => format!("+{}", Key::of(&secret).name),
                Change::Gone(key, _) => format!("-{}", key.name),
                Change::Current => "current".into(),
                Change::Behind | Change::Unavailable => "behind".into(),
            });
        };
        for word in script.split(' ') {
            let mut secret = Secret::default();
            secret.metadata.name = Some(word[1..].into());
            match word {
                "list" => mirror.on_event(Event::Init, apply),
                "listed" => mirror.on_event(Event::InitDone, apply),
                "error" => mirror.on_error(word.into(), apply),
                "quiet" => mirror.catch_up(apply),
                _ if word.starts_with('+') => mirror.on_event(Event::Apply(secret), apply),
                _ => mirror.on_event(Event::Delete(secret), apply),
            }
        }
        words.join(" ")
    }

    #[test]
    fn only_a_whole_list_shows_what_has_gone() {
        let cases = [
            ("list +a +b listed -a", "+a +b current -a"),
            ("list +a +b listed list +b listed", "+a +b current +b -a current"),
            ("list +a +b listed list +b error quiet", "+a +b current +b behind"),
            ("list +a listed list error list +a listed", "+a current behind +a current"),
            ("list +a listed -a list listed", "+a current -a current"),
            ("list listed error quiet quiet", "current behind current"),
            ("list listed error +a", "current behind +a current"),
        ];
        for (script, expected) in cases {
            assert_eq!(reported(script), expected, "{script}");
        }
    }
}
