//! Deciding how much of a replica's log is kept.
//!
//! The log is purged up to the checkpoint before the last, so that a follower that was away briefly
//! needs no snapshot. A leader also keeps what its live followers lack, within a budget of bytes. For
//! one that is receiving a snapshot, that is everything after the snapshot. openraft would purge
//! that, and then have to send another.
//!
//! A leader tells its followers where that begins, and they keep as much, since any may lead next.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use linkraft_core::limits::FOLLOWER_GRACE;
use openraft::LogIdOptionExt;
use parking_lot::Mutex;

use super::Replica;

/// The first entry that a group's followers need, as it passes from the leader to the other replicas.
#[derive(Default)]
pub struct Needed {
    announced: AtomicU64,
    heard: Mutex<Option<(u64, Instant)>>,
}

impl Needed {
    pub fn announced(&self) -> u64 {
        self.announced.load(Ordering::Relaxed)
    }

    pub fn hear(&self, first: u64) {
        *self.heard.lock() = Some((first, Instant::now()));
    }

    /// A leader's word outlasts it for long enough that the next one can find its followers.
    fn heard(&self) -> Option<u64> {
        self.heard.lock().filter(|(_, at)| at.elapsed() < FOLLOWER_GRACE).map(|(first, _)| first)
    }
}

#[derive(Clone, Copy, Default)]
struct Checkpoint {
    /// How many entries it holds.
    entries: u64,
    /// The size of all entries that this process had applied by then.
    bytes: u64,
}

/// The checkpoints since the start of the log, oldest first.
#[derive(Default)]
pub struct Retention(VecDeque<Checkpoint>);

impl Retention {
    /// Notes a checkpoint, and gives the index of the first entry to keep.
    fn advance(&mut self, latest: Checkpoint, needed: u64, budget_bytes: u64) -> u64 {
        let previous = self.0.back().map_or(0, |previous| previous.entries);
        if self.0.is_empty() || latest.entries > previous {
            self.0.push_back(latest);
        }
        let mut first = needed.min(previous);
        while let Some(&next) = self.0.get(1).filter(|next| next.entries <= previous)
            && (next.entries <= first || latest.bytes - self.0[0].bytes > budget_bytes)
        {
            first = first.max(next.entries);
            self.0.pop_front();
        }
        first
    }
}

impl Replica {
    /// The first entry that a live follower lacks, or will lack once it has its snapshot.
    fn needed_by_followers(&self) -> u64 {
        let mut needed = self.followers(FOLLOWER_GRACE);
        for (follower, copied) in self.network.outgoing.resume_points() {
            let held = needed.entry(follower).or_default();
            *held = copied.max(*held);
        }
        needed.into_values().chain(self.network.needed.heard()).min().unwrap_or(u64::MAX)
    }

    /// A leader calls this at every tick.
    pub fn announce_needed(&self) {
        self.network.needed.announced.store(self.needed_by_followers(), Ordering::Relaxed);
    }

    /// Whether the log is being kept for a follower that is behind the last checkpoint.
    pub fn keeps_log_for_follower(&self) -> bool {
        self.needed_by_followers() < self.state.summary(|summary| summary.durable.next_index())
    }

    /// Purges what the checkpoint that has just ended makes unnecessary.
    pub async fn purge_log(&self, budget_bytes: u64) {
        let needed = self.needed_by_followers();
        let entries = self.state.summary(|summary| summary.durable.next_index());
        let latest = Checkpoint { entries, bytes: self.state.applied_bytes() };
        let first = self.retention.lock().advance(latest, needed, budget_bytes);
        let (purged, is_covered) = self.metrics(|metrics| {
            (metrics.purged.next_index(), metrics.snapshot == metrics.last_applied)
        });
        if first <= purged && is_covered {
            return;
        }
        if self.raft.is_leader() && (purged..first).contains(&needed) {
            tracing::warn!(
                "a follower of {} is further behind than the {budget_bytes} bytes of log that the disk \
                 has room for, so it will need a snapshot; free some space, or write less",
                self.group
            );
        }
        // openraft purges only what a snapshot covers; this round's serves the next round.
        let trigger = self.raft.trigger();
        let purged = match first.checked_sub(1) {
            Some(last) => trigger.purge_log(last).await,
            None => Ok(()),
        };
        if let Err(stopped) = purged.and(trigger.snapshot().await) {
            tracing::debug!("cannot purge the log of {}: {stopped}", self.group);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first entry that is kept after 100 checkpoints, each of 10 entries and 1,000 bytes.
    fn first_kept(needed: u64, budget_bytes: u64) -> (u64, usize) {
        let (mut retention, mut first) = (Retention::default(), 0);
        for count in 1..=100 {
            let latest = Checkpoint { entries: count * 10, bytes: count * 1000 };
            first = first.max(retention.advance(latest, needed, budget_bytes));
        }
        (first, retention.0.len())
    }

    #[test]
    fn the_log_is_kept_for_a_follower_as_far_as_the_budget_goes() {
        assert_eq!(first_kept(u64::MAX, u64::MAX), (990, 2));
        assert_eq!(first_kept(15, u64::MAX), (15, 100));
        assert_eq!(first_kept(15, 20_000), (800, 21));
        assert_eq!(first_kept(15, 0), (990, 2));
    }
}
