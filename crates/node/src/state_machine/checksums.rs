//! Noticing that two replicas have applied different commands.
//!
//! Raft rules that out unless a node has run from an old copy of its folder, at a time when no peer
//! that knew better was up. Entries can then differ even under the same log id. So each replica keeps
//! a running hash of its commands, and a leader sends its own with every append.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const REMEMBERED: usize = 512;

/// A replica's running hash once it had applied the entry at `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub index: u64,
    pub hash: u64,
}

#[derive(Default)]
pub struct Checksums {
    /// This replica's own, in order of index.
    recent: VecDeque<Checksum>,
    /// A leader's, from further on than this replica had got.
    awaited: Option<Checksum>,
    has_differed: bool,
}

impl Checksums {
    pub fn latest(&self) -> Option<Checksum> {
        self.recent.back().copied()
    }

    pub fn record(&mut self, own: Checksum) {
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(own);
        if let Some(awaited) = self.awaited.take_if(|awaited| awaited.index <= own.index) {
            self.differs_from(awaited);
        }
    }

    /// Whether this or any earlier checksum of another replica has differed from this one's. One
    /// that is ahead is compared once this replica gets there.
    pub fn differs_from(&mut self, other: Checksum) -> bool {
        match self.recent.binary_search_by_key(&other.index, |own| own.index) {
            Ok(place) => self.has_differed |= self.recent[place] != other,
            Err(place) if place == self.recent.len() => _ = self.awaited.get_or_insert(other),
            Err(_) => {}
        }
        self.has_differed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_shows_whether_the_other_replica_is_behind_or_ahead() {
        let at = |index, hash| Checksum { index, hash };
        for (other, differs) in
            [(at(1, 1), false), (at(1, 0), true), (at(4, 4), false), (at(4, 0), true)]
        {
            let mut checksums = Checksums::default();
            (0..3).for_each(|index| checksums.record(at(index, index)));
            checksums.differs_from(other);
            (3..6).for_each(|index| checksums.record(at(index, index)));
            assert_eq!(checksums.differs_from(at(9, 0)), differs, "{other:?}");
        }
    }
}
