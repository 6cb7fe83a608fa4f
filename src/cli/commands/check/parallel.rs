//! Spreads work over the cores.

use std::num::NonZero;
use std::{panic, thread};

use parking_lot::Mutex;

/// Like `Iterator::map`, with the results in the order of the items.
pub fn map<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let workers = thread::available_parallelism().map_or(1, NonZero::get).min(items.len());
    let queue = Mutex::new(items.into_iter().enumerate());
    let drain = || -> Vec<_> {
        let taken = std::iter::from_fn(|| queue.lock().next());
        taken.map(|(index, item)| (index, work(item))).collect()
    };
    let mut results = thread::scope(|scope| {
        // Where threads are rationed, this one does the rest.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (1..workers).filter_map(spawn).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
