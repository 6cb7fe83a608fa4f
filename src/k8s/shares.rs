//! A semaphore for each namespace, so that one cannot take all of something that is shared.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use compact_str::CompactString;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub struct Shares {
    permits_each: usize,
    /// Only those that someone holds.
    in_use: Mutex<HashMap<CompactString, Weak<Semaphore>>>,
}

impl Shares {
    pub fn new(permits_each: usize) -> Self {
        Self { permits_each, in_use: Mutex::default() }
    }

    pub fn of(&self, owner: &str) -> Arc<Semaphore> {
        let mut all = self.in_use.lock();
        if let Some(share) = all.get(owner).and_then(Weak::upgrade) {
            return share;
        }
        all.retain(|_, share| share.strong_count() > 0);
        let share = Arc::new(Semaphore::new(self.permits_each));
        all.insert(owner.into(), Arc::downgrade(&share));
        share
    }
}
