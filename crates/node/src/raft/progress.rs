//! Which replicas keep up with their leader, and holding batches back for one that does not.
//!
//! A replica keeps up if it has applied what was committed a second ago. A count of entries would say
//! little, since an entry is one link or thousands. Neither would holding the entries, since a
//! replica can lead only once it has applied them.
//!
//! A follower applies no faster than its leader, so under an import at full speed one that is behind
//! would stay behind. Large commands therefore wait a little while such a follower is not gaining.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use linkraft_schema::directory::ReplicaId;
use openraft::LogIdOptionExt;
use parking_lot::Mutex;

use super::Replica;
use crate::raft_types::{Entry, weight};

const MOST_DELAY: Duration = Duration::from_secs(1);
/// A follower that has answered within this time counts as up.
pub const CONTACT: Duration = Duration::from_millis(600);
/// How much of the log a follower takes ahead of applying it.
const BACKLOG_BYTES: usize = 8 << 20;
/// Well within the time for which a leader waits for an answer.
const BACKLOG_WAIT: Duration = Duration::from_secs(1);
/// A command of this size holds a batch. Smaller ones are never held back.
const LARGE_COMMAND_BYTES: usize = 16 << 10;
/// How many entries a follower that is behind should apply for each that is committed.
const CATCH_UP_SPEED: u64 = 2;
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const PAUSE_POLL: Duration = Duration::from_millis(20);
/// A follower that has applied nothing for this long is stuck or awaits a snapshot. Waiting cannot help it.
const STANDSTILL: Duration = Duration::from_secs(3);

/// What a leader knows beyond what openraft keeps.
#[derive(Default)]
pub struct Progress {
    followers: Mutex<BTreeMap<ReplicaId, Follower>>,
    commits: Mutex<Commits>,
}

#[derive(Default)]
struct Follower {
    /// How many entries it had applied when it last answered.
    applied: u64,
    advanced_at: Option<Instant>,
    /// How many entries it had applied, and how many were committed, when it began to catch up.
    start: Option<(u64, u64)>,
}

impl Follower {
    fn note_applied(&mut self, now: Instant, applied: u64) {
        if std::mem::replace(&mut self.applied, applied) < applied {
            self.advanced_at = Some(now);
        }
    }

    /// Whether it is behind and at work, but gains too slowly.
    fn is_outrun(&mut self, now: Instant, committed: u64, due: u64) -> bool {
        let is_at_work = self.advanced_at.is_some_and(|at| now.duration_since(at) < STANDSTILL);
        if self.applied >= due || !is_at_work {
            self.start = None;
            return false;
        }
        let (applied_then, committed_then) = *self.start.get_or_insert((self.applied, committed));
        self.applied.saturating_sub(applied_then)
            < CATCH_UP_SPEED * committed.saturating_sub(committed_then)
    }
}

/// How many entries were committed at some recent times of one term, oldest first.
#[derive(Default)]
struct Commits {
    term: u64,
    counts: VecDeque<(Instant, u64)>,
}

impl Commits {
    /// Notes the count, and gives the one of [`MOST_DELAY`] ago, or else the term's first.
    fn note(&mut self, term: u64, now: Instant, committed: u64) -> u64 {
        if std::mem::replace(&mut self.term, term) != term {
            self.counts.clear();
        }
        if self.counts.back().is_none_or(|&(_, last)| last < committed) {
            self.counts.push_back((now, committed));
        }
        while self.counts.get(1).is_some_and(|&(at, _)| now.duration_since(at) >= MOST_DELAY) {
            self.counts.pop_front();
        }
        self.counts.front().map_or(committed, |&(_, count)| count)
    }
}

impl Progress {
    pub fn note_applied(&self, follower: ReplicaId, applied: u64) {
        self.followers.lock().entry(follower).or_default().note_applied(Instant::now(), applied);
    }

    /// How many entries a follower had applied when it last answered.
    pub fn applied_by(&self, follower: ReplicaId) -> u64 {
        self.followers.lock().get(&follower).map_or(0, |follower| follower.applied)
    }
}

impl Replica {
    /// How many entries this replica has applied.
    pub fn applied(&self) -> u64 {
        self.state.summary(|summary| summary.header.applied.next_index())
    }

    /// A leader calls this at every tick. It gives how many entries a replica must have applied.
    pub fn note_committed(&self) -> u64 {
        let (term, committed) =
            self.metrics(|metrics| (metrics.current_term, metrics.local_committed.next_index()));
        self.network.progress.commits.lock().note(term, Instant::now(), committed)
    }

    /// Where this replica leads: the voters and learners that keep up, which may include itself.
    pub fn keeping_up(&self) -> Vec<ReplicaId> {
        let (due, followers) = (self.note_committed().max(1), self.followers(CONTACT));
        let own = (self.applied() >= due).then_some(self.id);
        let known = self.network.progress.followers.lock();
        let keeps_up = |&(id, held): &(ReplicaId, u64)| {
            known.get(&id).is_some_and(|follower| follower.applied.min(held) >= due)
        };
        followers.into_iter().filter(keeps_up).map(|(id, _)| id).chain(own).collect()
    }

    /// The voters among [`Self::keeping_up`].
    pub fn voters_keeping_up(&self) -> Vec<ReplicaId> {
        let keeping_up = self.keeping_up();
        self.raft.voter_ids().filter(|id| keeping_up.contains(id)).collect()
    }

    fn outruns_a_follower(&self) -> bool {
        let committed = self.metrics(|metrics| metrics.local_committed.next_index());
        let (due, now) = (self.note_committed(), Instant::now());
        let mut followers = self.network.progress.followers.lock();
        // Each is asked, so that each notes when it began to catch up.
        followers
            .values_mut()
            .fold(false, |any, follower| any | follower.is_outrun(now, committed, due))
    }

    /// Waits, for a limited time, before a command of this size is proposed.
    pub(super) async fn let_followers_gain(&self, command_bytes: usize) {
        let began = Instant::now();
        while command_bytes >= LARGE_COMMAND_BYTES
            && began.elapsed() < LONGEST_PAUSE
            && self.outruns_a_follower()
        {
            tokio::time::sleep(PAUSE_POLL).await;
        }
    }

    /// Holds a follower's next entries back while many like them wait to be applied. openraft reads
    /// up to 1,024 waiting entries into memory at once, however large they are.
    pub(super) async fn make_room_for(&self, entries: &[Entry]) {
        let bytes: usize = entries.iter().map(weight).sum();
        let Some(room) = (BACKLOG_BYTES * entries.len()).checked_div(bytes) else { return };
        let committed = self.metrics(|metrics| metrics.local_committed.index());
        if let Some(due) = committed.and_then(|committed| committed.checked_sub(room as u64))
            && self.applied() <= due
        {
            let wait = self.raft.wait(Some(BACKLOG_WAIT));
            // After a time-out the entries are taken anyway, and a stopped replica refuses them.
            wait.applied_index_at_least(Some(due), "room for more entries").await.ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_follower_that_is_behind_and_at_work_and_slow_is_waited_for() {
        let (mut follower, start) = (Follower::default(), Instant::now());
        for (secs, applied, committed, due, is_outrun) in [
            (0, 0, 100, 90, false),
            (1, 50, 110, 100, false),
            (2, 60, 120, 110, true),
            (3, 90, 125, 120, false),
            (4, 91, 140, 125, true),
            (8, 91, 180, 170, false),
            (9, 185, 190, 180, false),
        ] {
            let now = start + Duration::from_secs(secs);
            follower.note_applied(now, applied);
            assert_eq!(follower.is_outrun(now, committed, due), is_outrun, "at {secs} s");
        }
    }

    #[test]
    fn what_is_due_was_committed_a_second_ago_in_this_term() {
        let (mut commits, start) = (Commits::default(), Instant::now());
        for (term, millis, committed, due) in [
            (1, 0, 10, 10),
            (1, 500, 5000, 10),
            (1, 1400, 9000, 10),
            (1, 1500, 9001, 5000),
            (1, 9000, 9001, 9001),
            (1, 9100, 9500, 9001),
            (3, 9200, 9600, 9600),
        ] {
            let now = start + Duration::from_millis(millis);
            assert_eq!(commits.note(term, now, committed), due, "at {millis} ms");
        }
    }
}
