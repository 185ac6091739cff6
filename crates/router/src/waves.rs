//! Sending the shards' commands together.
//!
//! Left to themselves, the shards' lanes drift apart, and each command then pays for its own socket
//! writes, thread wake-ups and fsyncs on every node. A lane therefore waits for the commands that
//! are under way to end, and leaves with the others that waited. With nothing under way it leaves at
//! once.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// How long a slow shard can hold up the others. It then drops out until it has answered.
const WAVE_WAIT: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Waves {
    current: Mutex<Wave>,
    changed: Notify,
}

#[derive(Default)]
struct Wave {
    number: u64,
    under_way: usize,
    ends_by: Option<Instant>,
    waiting_for_next: usize,
}

/// A command's place in a wave, until it is dropped.
pub struct Place<'a> {
    waves: &'a Waves,
    number: u64,
}

impl Waves {
    /// Must not be cancelled, or the next wave waits out its time for a lane that never left.
    pub async fn join(&self) -> Place<'_> {
        let number = {
            let mut wave = self.current.lock();
            wave.waiting_for_next += 1;
            wave.number + 1
        };
        // Lets the requests that have already arrived reach their lanes.
        tokio::task::yield_now().await;
        loop {
            let changed = self.changed.notified();
            let ends_by = {
                let (mut wave, now) = (self.current.lock(), Instant::now());
                match wave.ends_by.filter(|&ends_by| wave.under_way > 0 && now < ends_by) {
                    _ if wave.number >= number => break,
                    Some(ends_by) => ends_by,
                    None => {
                        let under_way = wave.waiting_for_next;
                        *wave = Wave {
                            number,
                            under_way,
                            ends_by: Some(now + WAVE_WAIT),
                            waiting_for_next: 0,
                        };
                        self.changed.notify_waiters();
                        break;
                    }
                }
            };
            tokio::time::timeout_at(ends_by, changed).await.ok();
        }
        Place { waves: self, number }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut wave = self.waves.current.lock();
        if wave.number == self.number {
            wave.under_way -= 1;
            if wave.under_way == 0 {
                self.waves.changed.notify_waiters();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn lanes_that_waited_leave_together_and_a_stuck_one_is_left_behind() {
        let waves = Waves::default();
        let stuck = waves.join().await;
        let (second, third) = tokio::join!(waves.join(), waves.join());
        assert_eq!([stuck.number, second.number, third.number], [1, 2, 2]);
        drop((second, third));
        assert_eq!(waves.current.lock().under_way, 0);
    }
}
