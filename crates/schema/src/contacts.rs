//! When a process last heard from each shard's leader, as its data folder keeps that for the next run.

use std::collections::BTreeMap;

use linkraft_core::shard::ShardId;
use linkraft_core::time::Time;

use crate::{layout, versioned};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contact {
    /// By the process's wall clock.
    pub at: Time,
    /// A replica with fewer of the shard's changes than this is older than the contact, or than a
    /// redirect that the process has served.
    pub changes: u64,
}

layout!(Contact { at, changes });

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contacts {
    /// The contacts do not count beside an older copy of the directory than this.
    pub directory_revision: u64,
    pub shards: BTreeMap<ShardId, Contact>,
}

layout!(Contacts { directory_revision, shards });
versioned!(Contacts, "the last contacts with leaders", version 1);

impl Contacts {
    /// Whether a crash that left `earlier` on disk in place of these would lose nothing but time.
    pub fn differs_only_in_time(&self, earlier: &Self) -> bool {
        let counts = |(&shard, contact): (&ShardId, &Contact)| (shard, contact.changes);
        self.directory_revision == earlier.directory_revision
            && self.shards.iter().map(counts).eq(earlier.shards.iter().map(counts))
    }
}
