//! Spreading a checkpoint's work out while nothing waits for it, so that requests keep their cores.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Written between two rests.
const SLICE_BYTES: usize = 256 << 10;
/// For each unit of time worked.
const REST_SHARE: u32 = 4;
/// Also how long it can take to notice that there is no more time.
const LONGEST_REST: Duration = Duration::from_millis(100);

pub struct Pace {
    slack_ends: Mutex<Instant>,
}

impl Pace {
    pub fn new() -> Self {
        Self { slack_ends: Mutex::new(Instant::now()) }
    }

    /// Replaces what was allowed before, for a commit that is under way too.
    pub fn allow(&self, slack: Duration) {
        *self.slack_ends.lock() = Instant::now() + slack;
    }

    fn rest_after(&self, work: Duration) -> Duration {
        let left = self.slack_ends.lock().saturating_duration_since(Instant::now());
        (work * REST_SHARE).min(LONGEST_REST).min(left)
    }

    /// For one commit to call with the size of each thing that it writes.
    pub fn rests(&self) -> impl FnMut(usize) {
        let (mut began, mut bytes) = (Instant::now(), 0);
        move |written| {
            bytes += written;
            if bytes >= SLICE_BYTES {
                std::thread::sleep(self.rest_after(began.elapsed()));
                (began, bytes) = (Instant::now(), 0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rests_end_with_the_slack() {
        let (pace, work) = (Pace::new(), Duration::from_millis(10));
        assert_eq!(pace.rest_after(work), Duration::ZERO);
        pace.allow(Duration::from_secs(3600));
        assert_eq!([work, work * 100].map(|work| pace.rest_after(work)), [work * 4, LONGEST_REST]);
        pace.allow(Duration::ZERO);
        assert_eq!(pace.rest_after(work), Duration::ZERO);
    }
}
