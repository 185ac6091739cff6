//! When a process last heard from each shard's leader, as its data folder keeps that for the next run.

use std::collections::{BTreeMap, VecDeque};

use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_core::time::Time;

use crate::{layout, versioned};

/// The links of a shard that are known to have changed last. A replica that lacks those changes is
/// still right about its other links.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecentChanges {
    /// `links` has every known change after this count.
    listed_after: u64,
    /// Each with a count of changes by which it had changed.
    links: VecDeque<(u64, LinkKey)>,
}

layout!(RecentChanges { listed_after, links });

impl RecentChanges {
    /// Notes that any link may have changed up to this count.
    pub fn note_unlisted(&mut self, count: u64) {
        self.listed_after = self.listed_after.max(count);
    }

    /// Notes that a link had changed by this count, and remembers the last `most` such links.
    pub fn note(&mut self, count: u64, key: &LinkKey, most: usize) {
        self.links.push_back((count, key.clone()));
        while self.links.len() > most
            && let Some((forgotten, _)) = self.links.pop_front()
        {
            self.note_unlisted(forgotten);
        }
    }

    /// Whether every known change that a replica at `count` lacks is listed.
    pub fn lists_all_after(&self, count: u64) -> bool {
        count >= self.listed_after
    }

    /// The count at which a replica is sure to have every known change of this link.
    pub fn needed_for(&self, key: &LinkKey) -> u64 {
        let own = self.links.iter().filter(|(_, changed)| changed == key);
        own.map(|&(count, _)| count).fold(self.listed_after, u64::max)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contact {
    /// By the process's wall clock.
    pub at: Time,
    /// How many changes the shard had had by then.
    pub changes: u64,
    /// Covers those changes, and the later ones of any link that the process has served.
    pub recent: RecentChanges,
}

layout!(Contact { at, changes, recent });

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contacts {
    /// The contacts do not count beside an older copy of the directory than this.
    pub directory_revision: u64,
    pub shards: BTreeMap<ShardId, Contact>,
    /// How many shards the process knew of. The contacts cover the children of any later split too.
    pub shard_count: u16,
}

layout!(Contacts { directory_revision, shards, shard_count });
versioned!(Contacts, "the last contacts with leaders", version 1);

impl Contacts {
    /// Whether a crash that left `earlier` on disk in place of these would lose nothing but time.
    pub fn differs_only_in_time(&self, earlier: &Self) -> bool {
        let is_same = |((shard, now), (same, then)): ((_, &Contact), (_, &Contact))| {
            (shard, now.changes, &now.recent) == (same, then.changes, &then.recent)
        };
        (self.directory_revision, self.shard_count)
            == (earlier.directory_revision, earlier.shard_count)
            && self.shards.len() == earlier.shards.len()
            && self.shards.iter().zip(&earlier.shards).all(is_same)
    }
}
