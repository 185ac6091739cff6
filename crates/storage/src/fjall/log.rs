//! The database behind the Raft log: small batches that are synced at once, to fjall's journal.
//!
//! fjall flushes and compacts it on one worker, because with several the first spins. But that one
//! can deadlock. Each commit to a full memtable leaves a request to rotate it in a queue of 1,000,
//! and rotating puts a flush into the same queue, waiting for room. So after a slow flush the worker
//! would wait for itself. The queue is kept short by rotating here when the worker is late.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fjall::config::{CompressionPolicy, FilterPolicy};
use fjall::{
    AbstractTree, CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode,
};
use linkraft_supervisor::{Fatal, Result, memory};

use super::errors::{classify, open_checked};
use super::journals::open_intact;

const MEMTABLE_BYTES: usize = 16 << 20;
const CACHE_BYTES: u64 = 4 << 20;
/// How many commits to a full memtable the worker may let pass. Rotating also frees old memtables
/// and deletes files, so it is left to the worker unless that is busy.
const MOST_LATE_COMMITS: u32 = 16;
/// fjall makes a commit wait at 4 and 30 of these, for ever if its worker fails meanwhile. Waiting a
/// little earlier lets a commit notice the failure.
const MOST_SEALED_MEMTABLES: usize = 3;
const MOST_UNCOMPACTED_RUNS: usize = 26;
const WORKER_POLL: Duration = Duration::from_millis(5);

/// Clones share the database, which closes with the last of them.
#[derive(Clone)]
pub struct LogDatabase {
    database: Database,
    entries: Keyspace,
    /// The commits in a row that have left the memtable full.
    late_commits: Arc<AtomicU32>,
}

impl LogDatabase {
    /// The caller must hold the lock of the data folder.
    pub fn open(path: &Path) -> Result<Self> {
        open_intact(path, || Self::open_once(path))
    }

    fn open_once(path: &Path) -> Result<Self> {
        let builder = Database::builder(path).cache_size(CACHE_BYTES).worker_threads(1);
        let database = open_checked(path, builder.journal_compression(CompressionType::None))?;
        let options = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(memory::scaled(MEMTABLE_BYTES) as u64)
                .filter_policy(FilterPolicy::disabled())
                .data_block_compression_policy(CompressionPolicy::disabled())
        };
        let entries = database.keyspace("entries", options).map_err(classify)?;
        Ok(Self { database, entries, late_commits: Arc::default() })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<impl AsRef<[u8]>>> {
        self.entries.get(key).map_err(classify)
    }

    /// Keys and values, in order.
    pub fn range<K: AsRef<[u8]>>(
        &self,
        keys: Range<K>,
    ) -> impl DoubleEndedIterator<Item = Result<(impl AsRef<[u8]>, impl AsRef<[u8]>)>> {
        self.entries.range(keys).map(|item| item.into_inner().map_err(classify))
    }

    /// Writes atomically; a value of `None` removes. Each key may come only once, because writes
    /// within a fjall batch have no order.
    pub fn commit<'a>(
        &self,
        writes: impl IntoIterator<Item = crate::Write<'a>>,
        sync: bool,
    ) -> Result<()> {
        let durability = if sync { PersistMode::SyncData } else { PersistMode::Buffer };
        let mut batch = self.database.batch().durability(Some(durability));
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(&self.entries, key, value),
                None => batch.remove(&self.entries, key),
            }
        }
        self.wait_for_worker()
            .and_then(|()| batch.commit())
            .and_then(|()| self.rotate_if_late())
            .map_err(|error| self.diagnose(error))
    }

    fn wait_for_worker(&self) -> fjall::Result<()> {
        let tree = &self.entries.tree;
        while tree.sealed_memtable_count() >= MOST_SEALED_MEMTABLES
            || tree.l0_run_count() >= MOST_UNCOMPACTED_RUNS
        {
            // This fails if the worker has.
            self.database.persist(PersistMode::Buffer)?;
            std::thread::sleep(WORKER_POLL);
        }
        Ok(())
    }

    fn rotate_if_late(&self) -> fjall::Result<()> {
        if self.entries.tree.active_memtable().size() <= memory::scaled(MEMTABLE_BYTES) as u64 {
            self.late_commits.store(0, Ordering::Relaxed);
        } else if self.late_commits.fetch_add(1, Ordering::Relaxed) >= MOST_LATE_COMMITS {
            self.entries.rotate_memtable()?;
        }
        Ok(())
    }

    /// A worker that fails does not pass its error on. If it met damage, reading the log meets it again.
    fn diagnose(&self, error: fjall::Error) -> Fatal {
        if matches!(error, fjall::Error::Poisoned)
            && let Some(cause) = self.entries.iter().find_map(|item| item.key().err())
        {
            return classify(cause);
        }
        classify(error)
    }
}
