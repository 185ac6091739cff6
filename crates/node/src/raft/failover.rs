//! Replacing a leader that is gone, or that has lost its quorum.
//!
//! A silent leader may only be overloaded, so its followers wait for well over a lease. But one whose
//! node takes no connections has most likely been killed. They then ask for votes the moment that their
//! leases end. No lease is cut short, and a pre-vote comes first, so a wrong guess deposes nobody.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use linkraft_core::api::NodeId;
use linkraft_schema::directory::node_of;
use openraft::Instant as _;
use tokio::time::{Instant, sleep, sleep_until};

use super::{LEASE, Replica, TICK};

/// The other followers' leases can end a little later, so a campaign is tried several times.
const ATTEMPTS: usize = 8;
const ATTEMPT_PAUSE: Duration = Duration::from_millis(20);
/// A leader without a quorum speaks and keeps silent in turns of this length. A silent turn is long
/// enough for the followers that it still reaches to elect another.
const TURN: Duration = Duration::from_secs(1);

fn is_silent_turn(without_quorum: Duration) -> bool {
    without_quorum.as_millis() / TURN.as_millis() % 2 == 1
}

impl Replica {
    /// How long ago a quorum acknowledged this leader to openraft.
    pub(super) fn since_quorum(&self) -> Option<Duration> {
        self.metrics(|metrics| metrics.last_quorum_acked.map(|at| at.elapsed()))
    }

    /// A leader whose group is awake calls this at every tick. openraft has such a check too, but would
    /// take a rest for the loss of a quorum.
    pub fn check_quorum(&self) {
        let woke_at = self.rest.lock().woke_at();
        let silence = self.since_quorum().into_iter().chain(woke_at.map(|at| at.elapsed())).min();
        // A sole voter is its own quorum, which openraft notes only when a learner answers.
        let is_muted = silence.is_some_and(is_silent_turn) && !self.is_sole_voter();
        self.network.is_muted.store(is_muted, Ordering::Relaxed);
    }

    /// When this follower's lease ends, if that is about now and its leader is on one of these nodes.
    pub fn lease_end_under(&self, nodes: &[NodeId], now: Instant) -> Option<Instant> {
        let vote = self.log.position().vote.filter(|vote| vote.committed)?;
        if !nodes.contains(&node_of(vote.leader_id.node_id)) {
            return None;
        }
        let appended_at = self.metrics(|metrics| metrics.last_leader_contact);
        let appended_at = appended_at.and_then(|at| now.checked_sub(at.elapsed()));
        let rest = self.rest.lock();
        let end = appended_at.max(rest.pulsed_at())? + LEASE;
        (!rest.is_stopping() && end < now + 2 * TICK && now < end + LEASE / 2).then_some(end)
    }

    /// Seeks the lead from `lease_end` on, unless somebody else does first.
    pub async fn campaign(self: Arc<Self>, lease_end: Instant) {
        let vote = self.log.position().vote;
        sleep_until(lease_end).await;
        for _ in 0..ATTEMPTS {
            sleep(ATTEMPT_PAUSE.mul_f64(rand::random_range(0.25..1.75))).await;
            if self.log.position().vote != vote
                || (!self.is_led_at_rest() && self.raft.trigger().elect(true).await.is_err())
            {
                break;
            }
        }
        self.is_campaigning.store(false, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leader_without_a_quorum_is_silent_every_other_second() {
        let silent =
            [0, 999, 1000, 1999, 2000, 3000].map(Duration::from_millis).map(is_silent_turn);
        assert_eq!(silent, [false, false, true, true, false, true]);
    }
}
