//! Letting a group rest while nothing is written to it.
//!
//! openraft's heartbeats cost each group a message to each follower, and a dozen wake-ups, ten times
//! a second. So a leader stops them once its log has stood still for a second. Its node then sends
//! each other node one *pulse* at every tick, which lists all such groups and never reaches openraft.
//!
//! A follower confirms a group in a pulse only if its vote and its log are still the leader's. That
//! proves what a heartbeat's answer does: nobody else had been elected when the pulse was sent. It then
//! also does what openraft does after a heartbeat. It calls no election, and for the length of a lease
//! it supports none. When the pulses stop, it leaves both to openraft again.
//!
//! A write wakes the group. So does a follower that does not confirm it, or the loss of a quorum.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use linkraft_rpc::calls::PROOF_AGE;
use linkraft_schema::directory::{Group, ReplicaId, node_of};
use openraft::{LinearizerOption, LogIdOptionExt};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::log::Position;
use super::{LEASE, Replica};

/// How long a group's log stands still before it rests, and how long it rests without a quorum.
const CALM: Duration = Duration::from_secs(1);
/// How long a follower waits for the next pulse. With the wait for a tick, this is about as long as
/// openraft waits for a heartbeat.
const PULSE_WAIT: Range<Duration> = Duration::from_millis(600)..Duration::from_millis(700);

/// One group's part of a pulse.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Resting {
    pub group: Group,
    pub to: ReplicaId,
    position: Position,
}

/// What a replica knows of its group's rest, as its leader or as a follower.
pub struct Rest {
    /// The log's position at the last tick, and when the group was last seen to be at work.
    position: Position,
    active_at: Instant,
    /// Set while this replica leads and the group rests, at `position`.
    members: Option<Members>,
    /// When the last rest ended or the vote changed. No heartbeat was due before that.
    woke_at: Option<Instant>,
    /// When the last pulse that each follower confirmed was sent. They are all of the present term.
    confirmed: BTreeMap<ReplicaId, Instant>,
    /// When this replica last confirmed a pulse.
    pulsed_at: Option<Instant>,
    /// Until when it keeps openraft from calling an election.
    waits_until: Option<Instant>,
    /// Only an append makes a replica compare its history with the leader's, so one has to come first.
    has_had_append: bool,
    is_stopping: bool,
}

/// The replicas other than the leader.
struct Members {
    voters: Vec<ReplicaId>,
    learners: Vec<ReplicaId>,
}

impl Members {
    fn all(&self) -> impl Iterator<Item = ReplicaId> {
        self.voters.iter().chain(&self.learners).copied()
    }

    /// Whether the leader and the voters of which `holds` is true are a majority.
    fn has_quorum(&self, holds: impl Fn(ReplicaId) -> bool) -> bool {
        self.voters.iter().filter(|&&id| holds(id)).count() >= self.voters.len().div_ceil(2)
    }
}

impl Default for Rest {
    fn default() -> Self {
        Self {
            position: Position::default(),
            active_at: Instant::now(),
            members: None,
            woke_at: None,
            confirmed: BTreeMap::new(),
            pulsed_at: None,
            waits_until: None,
            has_had_append: false,
            is_stopping: false,
        }
    }
}

impl Rest {
    pub(super) fn note_append(&mut self) {
        self.has_had_append = true;
    }

    pub(super) fn pulsed_at(&self) -> Option<Instant> {
        self.pulsed_at
    }

    pub(super) fn woke_at(&self) -> Option<Instant> {
        self.woke_at
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    pub(super) fn has_confirmed(&self, follower: ReplicaId, age: Duration, now: Instant) -> bool {
        self.confirmed.get(&follower).is_some_and(|&sent_at| now < sent_at + age)
    }

    fn has_quorum(&self, age: Duration, now: Instant) -> bool {
        let has_confirmed = |id| self.has_confirmed(id, age, now);
        self.members.as_ref().is_some_and(|members| members.has_quorum(has_confirmed))
    }

    fn wake(&mut self, now: Instant) {
        self.active_at = now;
        if self.members.take().is_some() {
            self.woke_at = Some(now);
        }
    }

    /// Ends the rest if the log has moved, or if no quorum has confirmed it for long.
    fn follow(&mut self, position: Position, now: Instant) {
        if position.vote != self.position.vote {
            self.confirmed.clear();
            self.woke_at = Some(now);
        }
        let is_unconfirmed = self.members.is_some()
            && now >= self.active_at + 2 * CALM
            && !self.has_quorum(CALM, now);
        if std::mem::replace(&mut self.position, position) != position || is_unconfirmed {
            self.wake(now);
        }
    }
}

impl Replica {
    /// Every replica calls this at every tick. It says whether the replica leads a group that rests,
    /// and if so gives `pulse` the part for each follower.
    pub fn rests(&self, now: Instant, mut pulse: impl FnMut(Resting)) -> bool {
        let (position, mut rest) = (self.log.position(), self.rest.lock());
        if rest.waits_until.take_if(|until| now >= *until).is_some() && !rest.is_stopping {
            self.raft.runtime_config().elect(true);
        }
        rest.follow(position, now);
        if !self.raft.is_leader() {
            rest.wake(now);
        } else if rest.members.is_none() && now >= rest.active_at + CALM {
            rest.members = self.members_at_rest(position);
            rest.active_at = now - CALM;
        }
        let Some(members) = &rest.members else { return false };
        members.all().for_each(|to| pulse(Resting { group: self.group, to, position }));
        true
    }

    /// Whether this replica leads a group that rests.
    pub fn is_resting(&self) -> bool {
        self.rest.lock().members.is_some()
    }

    /// The other replicas, if a quorum has applied the whole log and so has every one that is up.
    fn members_at_rest(&self, position: Position) -> Option<Members> {
        let members = self.metrics(|metrics| {
            let membership = &metrics.membership_config;
            let [voters] = &membership.get_joint_config()[..] else { return None };
            let others = membership.nodes().map(|(&id, _)| id).filter(|&id| id != self.id);
            let (others, learners) = others.partition(|id| voters.contains(id));
            let is_done = metrics.last_applied == position.last && voters.contains(&self.id);
            is_done.then_some(Members { voters: others, learners })
        })?;
        let is_up = |id| self.network.cluster.is_reachable(node_of(id));
        let is_done = |id| self.network.progress.applied_by(id) >= position.last.next_index();
        let is_of_this_term = position.last?.leader_id == position.vote?.leader_id;
        let may_rest = is_of_this_term
            && members.has_quorum(|id| is_up(id) && is_done(id))
            && members.all().all(|id| is_done(id) || !is_up(id));
        may_rest.then_some(members)
    }

    /// Takes in a follower's answer to its part of a pulse.
    pub fn note_pulse_answer(&self, part: Resting, sent_at: Instant, is_confirmed: bool) {
        let mut rest = self.rest.lock();
        if part.position != rest.position {
            return;
        }
        if is_confirmed {
            rest.confirmed.insert(part.to, sent_at);
        } else {
            rest.wake(Instant::now());
        }
    }

    /// A follower's answer to its part of a pulse.
    pub fn confirm(&self, part: Resting, now: Instant) -> bool {
        let is_in_step = part.to == self.id
            && self.log.position() == part.position
            && self.applied() == part.position.last.next_index();
        let mut rest = self.rest.lock();
        if !(is_in_step && rest.has_had_append) {
            return false;
        }
        rest.pulsed_at = Some(now);
        if rest.waits_until.replace(now + rand::random_range(PULSE_WAIT)).is_none() {
            self.raft.runtime_config().elect(false);
        }
        true
    }

    /// The term in which this replica leads, if its group rests and a quorum has confirmed a pulse that
    /// was sent within `age`. The replica has then applied every acknowledged write.
    pub(super) fn term_at_rest(&self, age: Duration) -> Option<u64> {
        let (position, rest) = (self.log.position(), self.rest.lock());
        let is_proven = position == rest.position && rest.has_quorum(age, Instant::now());
        is_proven.then_some(position.vote?.leader_id.term)
    }

    /// Whether pulses show that the group has a leader, which openraft does not know.
    pub(super) fn is_led_at_rest(&self) -> bool {
        let pulsed_at = self.rest.lock().pulsed_at;
        pulsed_at.is_some_and(|at| at.elapsed() < LEASE) || self.term_at_rest(LEASE).is_some()
    }

    /// Comes before anything that a leader appends. openraft refuses to append once its own lease has
    /// lapsed, as it does at rest, so this renews it.
    pub async fn wake(&self) {
        let now = Instant::now();
        let has_just_woken = {
            let mut rest = self.rest.lock();
            rest.wake(now);
            rest.woke_at.is_some_and(|at| now < at + LEASE)
        };
        if has_just_woken && self.since_quorum().is_none_or(|silence| silence >= PROOF_AGE) {
            let renew = self.raft.get_read_linearizer(LinearizerOption::new(Some(PROOF_AGE), true));
            // If this fails, so does the append.
            Box::pin(renew).await.ok();
        }
    }

    /// Makes this replica call no more elections, because its node is stopping.
    pub fn stop_campaigning(&self) {
        let mut rest = self.rest.lock();
        rest.is_stopping = true;
        self.raft.runtime_config().elect(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::raft_types::{Types, Vote};

    fn position(term: u64, index: u64) -> Position {
        let last = openraft::testing::log_id::<Types>(term, 1, index);
        Position { vote: Some(Vote::new_committed(term, 1)), last: Some(last) }
    }

    /// The leader of five voters and a learner. Its group has rested since `start`.
    fn resting(start: Instant, confirmed: &[ReplicaId]) -> Rest {
        Rest {
            position: position(1, 7),
            active_at: start - CALM,
            members: Some(Members { voters: vec![2, 3, 4, 5], learners: vec![6] }),
            confirmed: confirmed.iter().map(|&id| (id, start)).collect(),
            ..Rest::default()
        }
    }

    #[test]
    fn only_a_recent_majority_of_voters_is_proof() {
        let start = Instant::now() + CALM;
        for (confirmed, after, is_proof) in [
            (&[2, 3][..], Duration::ZERO, true),
            (&[2, 3], PROOF_AGE, false),
            (&[2], Duration::ZERO, false),
            (&[2, 6], Duration::ZERO, false),
        ] {
            let has_quorum = resting(start, confirmed).has_quorum(PROOF_AGE, start + after);
            assert_eq!(has_quorum, is_proof, "{confirmed:?} after {after:?}");
        }
        let pair = Members { voters: vec![2], learners: Vec::new() };
        assert!(pair.has_quorum(|_| true) && !pair.has_quorum(|_| false));
    }

    #[test]
    fn a_rest_ends_with_a_new_entry_a_new_vote_or_a_lost_quorum() {
        let start = Instant::now() + CALM;
        for (at, after, goes_on, confirmations) in [
            (position(1, 7), CALM / 2, true, 2),
            (position(1, 7), CALM, false, 2),
            (position(1, 8), CALM / 2, false, 2),
            (position(2, 7), CALM / 2, false, 0),
        ] {
            let mut rest = resting(start, &[2, 3]);
            rest.follow(at, start + after);
            assert_eq!((rest.members.is_some(), rest.confirmed.len()), (goes_on, confirmations));
        }
    }
}
