//! Monotonic instants that fit in an atomic.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use tokio::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The microseconds from a fixed moment in this process to `at`.
pub fn micros(at: Instant) -> i64 {
    match at.checked_duration_since(*ORIGIN) {
        Some(after) => after.as_micros() as i64,
        None => -(ORIGIN.duration_since(at).as_micros() as i64),
    }
}

/// An instant that only moves forward, such as the last time that a copy was confirmed. It starts
/// unset, which is earlier than every instant.
pub struct AtomicInstant(AtomicI64);

impl Default for AtomicInstant {
    fn default() -> Self {
        Self(AtomicI64::new(i64::MIN))
    }
}

impl Clone for AtomicInstant {
    fn clone(&self) -> Self {
        Self(AtomicI64::new(self.0.load(Ordering::Acquire)))
    }
}

impl AtomicInstant {
    pub fn advance_to(&self, as_of: Instant) {
        self.0.fetch_max(micros(as_of), Ordering::Release);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Acquire) != i64::MIN
    }

    /// Whether it is less than `age` before `now`.
    pub fn is_within(&self, age: Duration, now: Instant) -> bool {
        self.0.load(Ordering::Acquire) > micros(now) - age.as_micros() as i64
    }
}
