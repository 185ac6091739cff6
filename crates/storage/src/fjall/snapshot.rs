//! A snapshot of the fjall engine: the table files that held a prefix at one moment.
//!
//! fjall's own snapshot keeps every table that is written while it is open, with its filter in memory,
//! so under heavy writes it grows as fast as compaction writes. But tables never change, all data is
//! in them, and a table's file stays for as long as a handle to it does. So holding the handles costs
//! no more than the size of those tables.

use std::ops::Bound::{Excluded, Included};

use fjall::{AbstractTree, Database, Keyspace};
use linkraft_supervisor::Result;
use lsm_tree::merge::Merger;
use lsm_tree::mvcc_stream::MvccStream;
use lsm_tree::table::filter::standard_bloom::Builder as Filter;
use lsm_tree::{SeqNo, Table, UserKey};

use super::errors::classify;
use crate::engine::{Prefix, Reader, Visit, bounds_of};

pub struct Snapshot {
    /// Newest first. The tables of a run are in order of key, and do not overlap.
    runs: Vec<Vec<Table>>,
    /// Opening the folder again would delete the tables that compaction has replaced.
    _database: Database,
}

impl Snapshot {
    pub fn take(database: &Database, tables: &Keyspace, prefix: Prefix) -> Self {
        let (version, (from, until)) = (tables.tree.current_version(), bounds_of(prefix));
        let bounds = (Included(&from[..]), until.as_ref().map(|until| &until[..]));
        let is_needed = |table: &&Table| table.metadata.key_range.overlaps_with_bounds(&bounds);
        let runs = version.iter_levels().flat_map(|level| level.iter());
        let runs =
            runs.map(|run| tables_from(run, &from).iter().take_while(is_needed).cloned().collect());
        Self { runs: runs.collect(), _database: database.clone() }
    }
}

/// The tables of a run that do not end before `key`.
fn tables_from<'a>(run: &'a [Table], key: &[u8]) -> &'a [Table] {
    &run[run.partition_point(|table| table.metadata.key_range.max()[..] < *key)..]
}

impl Reader for Snapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let hash = Filter::get_hash(key);
        let tables = self.runs.iter().filter_map(|run| tables_from(run, key).first());
        let mut found = tables.filter_map(|table| table.get(key, SeqNo::MAX, hash).transpose());
        let newest = found.next().transpose().map_err(|error| classify(error.into()))?;
        Ok(newest.filter(|entry| !entry.is_tombstone()).map(|entry| entry.value.to_vec()))
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()> {
        let bounds = (Included(UserKey::from(from)), Excluded(UserKey::from(until)));
        let runs = self.runs.iter().map(|run| {
            let tables = tables_from(run, from).iter();
            let reached = tables.filter(|table| table.metadata.key_range.min()[..] < *until);
            reached.flat_map(|table| table.range(bounds.clone()))
        });
        for entry in MvccStream::new(Merger::new(runs.collect())) {
            let entry = entry.map_err(|error| classify(error.into()))?;
            if !entry.is_tombstone() && !visit(&entry.key.user_key, &entry.value)? {
                break;
            }
        }
        Ok(())
    }
}
