//! Waiting on conditions instead of sleeping.

use std::thread;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(25);

/// Only a failing test waits this long, so it can suit the busiest machine.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);

/// Polls until there is a value. `what` completes the sentence "timed out waiting until …".
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "timed out after {DEADLINE:?} waiting until {what}");
        thread::sleep(POLL);
    }
}

/// Polls until a condition holds.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
