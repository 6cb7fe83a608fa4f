//! How long to wait before trying again.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// Doubles with each earlier failure.
    pub fn delay(self, earlier_failures: u32) -> Duration {
        jitter(self.first.saturating_mul(2u32.saturating_pow(earlier_failures)).min(self.longest))
    }
}

/// Up to a fifth sooner, so that what started together drifts apart.
pub fn jitter(delay: Duration) -> Duration {
    delay.mul_f64(1.0 - fastrand::f64() / 5.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit_and_is_never_the_same_for_all() {
        let backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
        for (failures, seconds) in [(0, 1.0), (1, 2.0), (5, 32.0), (6, 60.0), (u32::MAX, 60.0)] {
            let delays: Vec<_> = (0..100).map(|_| backoff.delay(failures).as_secs_f64()).collect();
            assert!(delays.iter().all(|delay| (seconds * 0.8..=seconds).contains(delay)));
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }
}
