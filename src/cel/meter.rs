//! The budget that keeps a rule from stalling admission.
//!
//! The budget counts work, not time: a rule gives the same verdict on every machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::Val;

use super::library::Object;

/// One step is a value handled, or this much text.
pub const BYTES_PER_STEP: usize = 32;
/// Copying and comparing recurse into a value, and a chain of variables could nest one without
/// end. Parsed JSON nests no deeper than 128.
const MAX_NESTING: usize = 160;

/// Steps that one or more expressions may spend between them.
#[derive(Debug)]
pub struct Budget(pub(super) Arc<Meter>);

impl Budget {
    pub const DEFAULT: usize = 100_000;

    pub fn new(steps: usize) -> Self {
        Self(Arc::new(Meter { limit: steps.min(usize::MAX - 1), spent: AtomicUsize::new(0) }))
    }
}

#[derive(Debug)]
pub struct Meter {
    pub limit: usize,
    spent: AtomicUsize,
}

impl Meter {
    pub fn spend(&self, steps: usize) -> Result<(), ExecutionError> {
        let add = |spent: usize| spent.saturating_add(steps);
        let before = self.spent.update(Ordering::Relaxed, Ordering::Relaxed, add);
        if add(before) > self.limit { Err(stop()) } else { Ok(()) }
    }

    /// Fails if a result of this weight could not be paid for. Whatever reads the result pays.
    pub fn reserve(&self, steps: usize) -> Result<(), ExecutionError> {
        let left = self.limit.saturating_sub(self.spent.load(Ordering::Relaxed));
        if steps > left { self.spend(steps) } else { Ok(()) }
    }

    pub fn is_spent(&self) -> bool {
        self.spent.load(Ordering::Relaxed) > self.limit
    }
}

/// Unwinds the evaluation. No user sees this error, since the run knows why it stopped.
pub fn stop() -> ExecutionError {
    ExecutionError::InternalError(String::new())
}

/// The steps that it takes to copy or compare a value.
pub fn weight(value: &dyn Val) -> usize {
    weigh(value, MAX_NESTING)
}

fn weigh(value: &dyn Val, levels: usize) -> usize {
    let Some(levels) = levels.checked_sub(1) else { return usize::MAX };
    let add = |sum: usize, part: &dyn Val| sum.saturating_add(weigh(part, levels));
    if let Some(text) = value.downcast_ref::<CelString>() {
        1 + text.inner().len() / BYTES_PER_STEP
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        1 + bytes.inner().len() / BYTES_PER_STEP
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().fold(1, |sum, item| add(sum, item.as_ref()))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().fold(1, |sum, (key, value)| add(add(sum, key.inner()), value.as_ref()))
    } else if let Some(object) = value.downcast_ref::<Object>() {
        1 + object.size() / BYTES_PER_STEP
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(1, |it| add(1, it))
    }
}
