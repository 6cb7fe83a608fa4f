//! Caps the number of connections without letting stalled ones shut others out.
//!
//! At the cap a newcomer is not refused. The connection with the least claim to stay makes room:
//! first one that never completed a review, then the one idle for longest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: usize = 512;

#[derive(Default)]
pub struct Connections {
    open: Mutex<(u64, HashMap<u64, Arc<State>>)>,
}

struct State {
    activity: Mutex<Activity>,
    evicted: CancellationToken,
}

/// The connection with the least activity is the first to be evicted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    has_completed_review: bool,
    /// When it last completed a review, or else was opened.
    at: Instant,
}

/// A connection's place, given up on drop.
pub struct Slot {
    id: u64,
    state: Arc<State>,
    connections: Arc<Connections>,
}

impl Connections {
    pub fn open(self: &Arc<Self>) -> Slot {
        let (last_id, open) = &mut *self.open.lock();
        if open.len() >= MAX_CONNECTIONS {
            let idlest =
                open.iter().min_by_key(|(_, state)| *state.activity.lock()).map(|(id, _)| *id);
            if let Some(state) = idlest.and_then(|id| open.remove(&id)) {
                state.evicted.cancel();
            }
        }
        *last_id += 1;
        let state = Arc::new(State {
            activity: Mutex::new(Activity { has_completed_review: false, at: Instant::now() }),
            evicted: CancellationToken::new(),
        });
        open.insert(*last_id, state.clone());
        Slot { id: *last_id, state, connections: self.clone() }
    }
}

impl Slot {
    pub fn note_review(&self) {
        *self.state.activity.lock() = Activity { has_completed_review: true, at: Instant::now() };
    }

    pub fn has_completed_review(&self) -> bool {
        self.state.activity.lock().has_completed_review
    }

    pub async fn evicted(&self) {
        self.state.evicted.cancelled().await;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.connections.open.lock().1.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_connections_never_displaces_one_that_sends_reviews() {
        let connections = Arc::new(Connections::default());
        let api_server = connections.open();
        api_server.note_review();
        let flood: Vec<_> = (0..2 * MAX_CONNECTIONS).map(|_| connections.open()).collect();
        let is_open = |slot: &Slot| !slot.state.evicted.is_cancelled();
        assert!(is_open(&api_server) && !is_open(&flood[0]) && flood.last().is_some_and(is_open));
        assert_eq!(flood.iter().filter(|slot| is_open(slot)).count(), MAX_CONNECTIONS - 1);
    }
}
