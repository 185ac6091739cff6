//! The database behind the Raft log: small batches that are synced at once, to fjall's journal.

use std::ops::Range;
use std::path::Path;

use fjall::config::{CompressionPolicy, FilterPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode};
use linkraft_supervisor::Result;

use super::{check_manifests, classify};

const MEMTABLE_BYTES: u64 = 16 << 20;
const CACHE_BYTES: u64 = 4 << 20;

/// Clones share the database, which closes with the last of them.
#[derive(Clone)]
pub struct LogDatabase {
    database: Database,
    entries: Keyspace,
}

impl LogDatabase {
    pub fn open(path: &Path) -> Result<Self> {
        check_manifests(path)?;
        let builder = Database::builder(path).cache_size(CACHE_BYTES).worker_threads(1);
        let database =
            builder.journal_compression(CompressionType::None).open().map_err(classify)?;
        let options = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES)
                .filter_policy(FilterPolicy::disabled())
                .data_block_compression_policy(CompressionPolicy::disabled())
        };
        let entries = database.keyspace("entries", options).map_err(classify)?;
        Ok(Self { database, entries })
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
        batch.commit().map_err(classify)
    }
}
