//! Noticing that a leader's history contradicts what this replica knows to be committed.
//!
//! That can only follow a rollback that nobody could tell. openraft assumes that it never happens,
//! and would accept the leader's entries on top of different ones.

use super::{Message, Replica};
use crate::raft_types::LogId;

/// Whether a log that holds `theirs` cannot also hold `committed`. Along a log, indexes rise and
/// leaders never go back.
fn contradicts(theirs: LogId, committed: LogId) -> bool {
    (theirs.index <= committed.index && theirs.leader_id > committed.leader_id)
        || (theirs.index >= committed.index && theirs.leader_id < committed.leader_id)
}

impl Replica {
    pub async fn conflicts_with(&self, message: &Message) -> bool {
        let Message::Append(request, checksum, _) = message else { return false };
        if checksum.is_some_and(|theirs| self.state.checksums.lock().differs_from(theirs)) {
            return true;
        }
        let Some(committed) = self.metrics(|metrics| metrics.local_committed) else { return false };
        let mut ids =
            request.prev_log_id.into_iter().chain(request.entries.iter().map(|entry| entry.log_id));
        if !ids.any(|id| contradicts(id, committed)) {
            return false;
        }
        // A deposed leader may well hold entries that were never committed. The vote in the metrics
        // can trail, so it is read from openraft itself.
        let vote = self.raft.with_raft_state(|state| *state.vote_ref()).await;
        vote.is_ok_and(|vote| request.vote.leader_id >= vote.leader_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::raft_types::Types;

    #[test]
    fn only_ids_that_cannot_share_a_log_contradict_each_other() {
        let id = |term, index| openraft::testing::log_id::<Types>(term, 1, index);
        for (theirs, is_conflict) in [
            (id(4, 9), false),
            (id(5, 9), false),
            (id(5, 10), false),
            (id(5, 11), false),
            (id(6, 11), false),
            (id(6, 9), true),
            (id(6, 10), true),
            (id(4, 10), true),
            (id(4, 11), true),
        ] {
            assert_eq!(contradicts(theirs, id(5, 10)), is_conflict, "{theirs}");
        }
    }
}
