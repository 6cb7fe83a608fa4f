//! Turns the events of a watch into changes: what has gone, and whether we are up to date.

use std::collections::HashSet;
use std::time::Duration;

use kube::api::ListParams;
use kube::{Api, Resource};

use super::Key;
use super::decode::{self, Decodable, Undecodable};
use super::watch::{self, Event};

const REFUSED_RETRY: Duration = Duration::from_secs(2);

pub enum Change<K> {
    Put(K),
    /// The object exists, and its state is not known.
    Undecodable(Box<Undecodable>),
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
            Self::Undecodable(object) => Change::Undecodable(object),
            Self::Gone(key, last) => Change::Gone(key, last.map(convert)),
            Self::Current => Change::Current,
            Self::Behind => Change::Behind,
            Self::Unavailable => Change::Unavailable,
        }
    }
}

/// Remembers which objects exist, so that a fresh list can tell which have gone.
#[derive(Default)]
pub struct Mirror {
    known: HashSet<Key>,
    /// While a list is under way, the known objects that it has not shown yet.
    unlisted: Option<HashSet<Key>>,
    /// `Current` is yet to be reported.
    is_behind: bool,
}

impl Mirror {
    /// Reports changes for ever.
    pub async fn run<K: Decodable>(
        api: Api<K>,
        params: ListParams,
        mut apply: impl FnMut(Change<K>),
    ) {
        let mut mirror = Self::default();
        watch::run(api, params, |event| mirror.on_event(event, &mut apply)).await;
    }

    /// Also reports [`Change::Unavailable`] each time that the API server refuses.
    pub async fn run_through_refusals<K: Decodable>(
        api: Api<K>,
        params: ListParams,
        mut apply: impl FnMut(Change<K>),
    ) {
        let mut mirror = Self::default();
        loop {
            let report = |event| mirror.on_event(event, &mut apply);
            watch::until_refused(api.clone(), params.clone(), report).await;
            apply(Change::Unavailable);
            tokio::time::sleep(REFUSED_RETRY).await;
        }
    }

    pub fn on_event<K: Resource>(&mut self, event: Event<K>, apply: &mut impl FnMut(Change<K>)) {
        match event {
            Event::ListStarted => self.unlisted = Some(self.known.clone()),
            Event::Put(object) => {
                let key = decode::key_of(&object);
                if let Some(unlisted) = &mut self.unlisted {
                    unlisted.remove(&key);
                }
                self.known.insert(key);
                apply(object.map_or_else(Change::Undecodable, Change::Put));
            }
            Event::Deleted(object) => {
                let key = decode::key_of(&object);
                self.known.remove(&key);
                apply(Change::Gone(key, object.ok()));
            }
            Event::ListEnded => {
                for key in self.unlisted.take().into_iter().flatten() {
                    self.known.remove(&key);
                    apply(Change::Gone(key, None));
                }
                self.is_behind = true;
            }
            Event::Alive => {}
            Event::Failed => {
                self.is_behind = true;
                return apply(Change::Behind);
            }
        }
        // Whatever the API server sends shows that the watch works. Half a list is not enough.
        if self.is_behind && self.unlisted.is_none() {
            self.is_behind = false;
            apply(Change::Current);
        }
    }

    pub fn forget_all<K>(&mut self, apply: &mut impl FnMut(Change<K>)) {
        self.known.drain().for_each(|key| apply(Change::Gone(key, None)));
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    /// Each word of `script` is an event. `+a`, `-a` and `?a` put, delete and garble Secret `a`.
    fn reported(script: &str) -> String {
        let mut mirror = Mirror::default();
        let mut words = Vec::new();
        let apply = &mut |change: Change<Secret>| {
            words.push(match change {
                Change::Put(secret) => format!("+{}", Key::of(&secret).name),
                Change::Undecodable(object) => format!("?{}", object.key.name),
                Change::Gone(key, _) => format!("-{}", key.name),
                Change::Current => "current".into(),
                Change::Behind | Change::Unavailable => "behind".into(),
            });
        };
        for word in script.split(' ') {
            let data = if word.starts_with('?') { "1" } else { "{}" };
            let json = format!(r#"{{"metadata": {{"name": "{}"}}, "data": {data}}}"#, &word[1..]);
            let secret = decode::decode(&json).unwrap();
            let event = match word {
                "list" => Event::ListStarted,
                "listed" => Event::ListEnded,
                "error" => Event::Failed,
                "alive" => Event::Alive,
                _ if word.starts_with('-') => Event::Deleted(secret),
                _ => Event::Put(secret),
            };
            mirror.on_event(event, apply);
        }
        words.join(" ")
    }

    #[test]
    fn only_a_whole_list_shows_what_has_gone_and_only_evidence_shows_recovery() {
        let cases = [
            ("list +a +b listed -a", "+a +b current -a"),
            ("list +a +b listed list +b listed", "+a +b current +b -a current"),
            ("list +a +b listed list +b error list", "+a +b current +b behind"),
            ("list +a listed list error list +a listed", "+a current behind +a current"),
            ("list +a listed -a list listed", "+a current -a current"),
            ("list listed error error", "current behind behind"),
            ("list listed error alive alive", "current behind current"),
            ("list listed error +a", "current behind +a current"),
            ("list +a +b listed list ?a +b listed", "+a +b current ?a +b current"),
        ];
        for (script, expected) in cases {
            assert_eq!(reported(script), expected, "{script}");
        }
    }
}
