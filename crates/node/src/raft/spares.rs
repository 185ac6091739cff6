//! Sending at once to only as many followers as a commit needs.
//!
//! A follower pays for each message that it gets with an fsync, and so does little more work for a
//! hundred entries than for one. So a leader sends without delay to its quickest followers, which
//! make a quorum with it. The others are *spares*: they get the same entries, gathered for a few
//! milliseconds. Their answers count like any other, so if a quick follower stalls or dies, commits
//! are that much slower until the next tick puts a spare in its place.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use linkraft_schema::directory::{ReplicaId, node_of};
use parking_lot::Mutex;

use super::Replica;

/// A follower is slow if it takes twice as long to answer as the quickest, and this much more.
const SLOW_MARGIN: Duration = Duration::from_millis(2);
/// The weight of the latest answer in a follower's mean is one in this many.
const SMOOTHING: u32 = 8;

#[derive(Default)]
pub struct Spares(Mutex<BTreeMap<ReplicaId, Follower>>);

#[derive(Default)]
struct Follower {
    /// The mean time that it takes to store entries and answer.
    round_trip: Duration,
    /// When the oldest entries that it has not acknowledged were sent.
    sent_at: Option<Instant>,
    is_spare: bool,
}

impl Follower {
    fn delay(&self) -> Duration {
        self.round_trip.max(self.sent_at.map_or(Duration::ZERO, |at| at.elapsed()))
    }
}

impl Spares {
    pub fn note_sent(&self, to: ReplicaId) {
        self.0.lock().entry(to).or_default().sent_at.get_or_insert_with(Instant::now);
    }

    /// Notes that a follower has stored what it was sent, and says whether it is a spare.
    pub fn note_stored(&self, by: ReplicaId) -> bool {
        let mut followers = self.0.lock();
        let follower = followers.entry(by).or_default();
        if let Some(sent_at) = follower.sent_at.take() {
            follower.round_trip =
                (follower.round_trip * (SMOOTHING - 1) + sent_at.elapsed()) / SMOOTHING;
        }
        follower.is_spare
    }
}

/// The followers that are not among the `needed` quickest. Those that are about as quick go in order
/// of node, so that a node's groups choose alike and share their messages and fsyncs.
fn choose_spares(mut delays: Vec<(ReplicaId, Duration)>, needed: usize) -> Vec<ReplicaId> {
    let least = delays.iter().map(|&(_, delay)| delay).min().unwrap_or_default();
    let slow = least * 2 + SLOW_MARGIN;
    delays.sort_by_key(|&(id, delay)| (delay.max(slow), node_of(id)));
    delays.into_iter().skip(needed).map(|(id, _)| id).collect()
}

impl Replica {
    /// A leader calls this at every tick. A replica that is catching up is never a spare, and there
    /// are none while the voters change.
    pub fn choose_spares(&self) {
        let needed =
            self.metrics(|metrics| match &metrics.membership_config.get_joint_config()[..] {
                [voters] if voters.contains(&self.id) => voters.len() / 2,
                _ => usize::MAX,
            });
        let others = self.voters_keeping_up().into_iter().filter(|&id| id != self.id);
        let mut followers = self.network.spares.0.lock();
        let delays = others.map(|id| (id, followers.entry(id).or_default().delay())).collect();
        let spares = choose_spares(delays, needed);
        followers.iter_mut().for_each(|(id, follower)| follower.is_spare = spares.contains(id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_nodes_are_preferred_unless_they_are_much_slower() {
        for (millis, needed, spares) in [
            (&[1, 1][..], 1, &[3][..]),
            (&[3, 1], 1, &[3]),
            (&[5, 1], 1, &[2]),
            (&[90, 1, 40, 1], 2, &[4, 2]),
            (&[1], 1, &[]),
            (&[1, 1], usize::MAX, &[]),
        ] {
            let delays = (2..).zip(millis.iter().copied().map(Duration::from_millis)).collect();
            assert_eq!(choose_spares(delays, needed), spares, "{millis:?}");
        }
    }
}
