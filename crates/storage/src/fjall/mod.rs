//! The fjall engine. A checkpoint is already sorted, so it goes straight into table files by
//! ingestion, past the journal and the memtable, and there is nothing to replay at start-up.

mod compactor;
mod errors;
mod journals;
mod log;
mod snapshot;
#[cfg(test)]
mod tests;

use std::path::Path;

use fjall::config::{CompressionPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{AbstractTree, CompressionType, Database, Keyspace, KeyspaceCreateOptions};
use linkraft_supervisor::Result;

use self::compactor::Compactor;
pub use self::compactor::LARGEST_COMPACTION_BYTES;
use self::errors::{classify, open_checked};
pub use self::log::LogDatabase;
use crate::engine::{Batch, Engine, Prefix, Reader, Throttle, Visit, prefixed, size_of_write};

/// Each run that awaits compaction costs every read a filter probe. Ingestion has no brake of its own.
const MOST_UNCOMPACTED_RUNS: usize = 12;
/// Within the share of file descriptors that the router leaves free.
pub const OPEN_FILES: usize = 512;
/// Only these errors show the cause of a failure in one of fjall's workers.
pub const LOG_FILTER: &str = "fjall=error,lsm_tree=error,sfa=error";

pub struct Fjall {
    compactor: Compactor,
    tables: Keyspace,
    database: Database,
}

impl Fjall {
    pub fn open(path: &Path, cache_bytes: usize) -> Result<Self> {
        // There is no memtable to flush, and the compactor does the rest of the workers' job.
        let builder = Database::builder(path)
            .worker_threads_unchecked(0)
            .cache_size(cache_bytes as u64)
            .max_cached_files(Some(OPEN_FILES));
        let database = open_checked(path, builder)?;
        // Filters and indexes stay in memory, at about two bytes a link: a create's check that its
        // code is free then needs no read at all.
        let options = || {
            KeyspaceCreateOptions::default()
                .data_block_compression_policy(CompressionPolicy::new([
                    CompressionType::None,
                    CompressionType::None,
                    CompressionType::Lz4,
                ]))
                .filter_block_pinning_policy(PinningPolicy::all(true))
                .index_block_pinning_policy(PinningPolicy::all(true))
                .filter_block_partitioning_policy(PartitioningPolicy::all(false))
                .index_block_partitioning_policy(PartitioningPolicy::all(false))
        };
        let tables = database.keyspace("tables", options).map_err(classify)?;
        let compactor = Compactor::start(&database, &tables)?;
        compactor.request_step();
        Ok(Self { compactor, tables, database })
    }

    fn ingest(&self, batches: &[Batch<'_>], throttle: Throttle<'_>) -> fjall::Result<()> {
        let mut ingestion = self.tables.start_ingestion()?;
        for &(prefix, ref writes) in batches {
            for &(key, value) in writes {
                throttle(size_of_write((key, value)));
                match value {
                    Some(value) => ingestion.write(&prefixed(prefix, key)[..], value)?,
                    None => ingestion.write_tombstone(&prefixed(prefix, key)[..])?,
                }
            }
        }
        ingestion.finish()
    }
}

impl Reader for Fjall {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.tables.get(key).map_err(classify)?.map(|value| value.to_vec()))
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()> {
        for item in self.tables.range(from..until) {
            let (key, value) = item.into_inner().map_err(classify)?;
            if !visit(&key, &value)? {
                break;
            }
        }
        Ok(())
    }
}

impl Engine for Fjall {
    fn snapshot(&self, prefix: Prefix) -> Box<dyn Reader> {
        Box::new(snapshot::Snapshot::take(&self.database, &self.tables, prefix))
    }

    fn commit(&self, batches: &[Batch<'_>], throttle: Throttle<'_>) -> Result<()> {
        self.compactor.wait_while(|| self.tables.tree.l0_run_count() >= MOST_UNCOMPACTED_RUNS)?;
        self.ingest(batches, throttle).map_err(classify)?;
        self.compactor.request_step();
        Ok(())
    }

    fn drop_files(&self, from: &[u8], until: &[u8]) -> Result<()> {
        self.tables.tree.drop_range(from..until).map_err(|error| classify(error.into()))
    }

    fn reclaim(&self, removed_bytes: u64) -> Result<bool> {
        compactor::reclaim(&self.database, &self.tables, removed_bytes)
    }
}
