//! Monotonic instants that fit in an atomic.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use tokio::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn micros(at: Instant) -> i64 {
    match at.checked_duration_since(*ORIGIN) {
        Some(after) => after.as_micros() as i64,
        None => -(ORIGIN.duration_since(at).as_micros() as i64),
    }
}

/// The latest time at which something was known to be current.
pub struct Proof(AtomicI64);

impl Default for Proof {
    fn default() -> Self {
        Self(AtomicI64::new(i64::MIN))
    }
}

impl Proof {
    pub fn renew(&self, as_of: Instant) {
        self.0.fetch_max(micros(as_of), Ordering::Release);
    }

    pub fn has_ever_held(&self) -> bool {
        self.0.load(Ordering::Acquire) != i64::MIN
    }

    pub fn is_within(&self, age: Duration, now: Instant) -> bool {
        self.0.load(Ordering::Acquire) > micros(now) - age.as_micros() as i64
    }
}
