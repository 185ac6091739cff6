//! Telling a data folder from an older copy of itself.
//!
//! A *run* is one process's use of a folder, from its start to its end. The folder's log counts its
//! syncs through all runs, and records where each run began. Peers remember the furthest [`Progress`]
//! that they have seen of each node. A folder whose [`RunHistory`] does not include that progress has
//! forgotten votes or writes that others may count on, however long it has run since.

use std::collections::BTreeMap;

use linkraft_core::api::NodeId;
use serde::{Deserialize, Serialize};

use crate::versioned;

/// A peer that has missed more restarts than this can no longer be checked against.
const REMEMBERED_RUNS: usize = 256;

/// How far a node's log had got, in one of its runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Drawn at random when the run began.
    pub run: u64,
    pub syncs: u64,
}

/// A folder's latest runs, oldest first, each with the count of syncs that it found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunHistory(Vec<Progress>);

versioned!(RunHistory, "a folder's runs", version 1);

/// The furthest progress that a process has seen of each node.
pub type Sightings = BTreeMap<NodeId, Progress>;

versioned!(Sightings, "what was seen of the peers", version 1);

impl RunHistory {
    pub fn begin(&mut self, start: Progress) {
        self.0.push(start);
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED_RUNS));
    }

    /// Where the current run began.
    pub fn current(&self) -> Progress {
        self.0.last().copied().unwrap_or_default()
    }

    /// Whether the folder holds everything that it had written when it was seen at `seen`.
    pub fn includes(&self, seen: Progress) -> bool {
        match self.0.iter().position(|start| start.run == seen.run) {
            Some(place) => self.0.get(place + 1).is_none_or(|next| seen.syncs <= next.syncs),
            None => self.0.len() == REMEMBERED_RUNS && seen.syncs <= self.0[0].syncs,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(starts: impl IntoIterator<Item = (u64, u64)>) -> RunHistory {
        let mut history = RunHistory::default();
        starts.into_iter().for_each(|(run, syncs)| history.begin(Progress { run, syncs }));
        history
    }

    #[test]
    fn a_folder_includes_only_what_its_own_runs_wrote() {
        let history = history([(1, 0), (2, 50), (3, 80)]);
        for (run, syncs, is_included) in [
            (1, 50, true),
            // The folder was copied while run 1 went on, and has since passed that count by itself.
            (1, 51, false),
            (2, 60, true),
            (3, 9000, true),
            // The folder was copied between two runs, and this one was another copy's.
            (7, 50, false),
        ] {
            assert_eq!(history.includes(Progress { run, syncs }), is_included, "{run} {syncs}");
        }
    }

    #[test]
    fn a_run_that_is_too_old_to_be_remembered_is_not_held_against_a_folder() {
        let history = history((0..1000).map(|run| (run, run * 10)));
        assert!(history.includes(Progress { run: 5, syncs: 55 }));
        assert!(!history.includes(Progress { run: 5000, syncs: 9000 }));
    }
}
