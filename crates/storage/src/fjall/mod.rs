//! The fjall engine. A checkpoint is already sorted, so it goes straight into table files by
//! ingestion, past the journal and the memtable, and there is nothing to replay at start-up.

mod log;

use std::fs;
use std::path::Path;
use std::time::Duration;

use fjall::config::{CompressionPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{
    AbstractTree, CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode,
};
use linkraft_supervisor::{Fatal, Result};
use xxhash_rust::xxh3::xxh3_128;

pub use self::log::LogDatabase;
use crate::engine::{Batch, Engine, Throttle, Visit, prefixed, size_of_write};
use crate::files::unless_missing;

/// Each run that awaits compaction costs every read a filter probe. Ingestion has no brake of its own.
const MOST_UNCOMPACTED_RUNS: usize = 12;
/// Within the share of file descriptors that the router leaves free.
const OPEN_FILES: usize = 512;
const COMPACTION_POLL: Duration = Duration::from_millis(20);

pub struct Fjall {
    database: Database,
    tables: Keyspace,
}

fn classify(error: fjall::Error) -> Fatal {
    match error {
        fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => {
            crate::files::classify_read(error)
        }
        fjall::Error::Poisoned => Fatal::disk("an earlier write failed"),
        other => Fatal::damage(other),
    }
}

/// Fails where a keyspace's list of tables does not match the checksum that fjall stores for it and
/// never reads. A flipped bit there could hide a table, or rank an old one above a new one.
fn check_manifests(database: &Path) -> Result<()> {
    for keyspace in unless_missing(fs::read_dir(database.join("keyspaces")))?.into_iter().flatten()
    {
        let keyspace = keyspace?.path();
        // fjall drops a keyspace without this file as unfinished, and the watermark then objects.
        let Some(current) = unless_missing(fs::read(keyspace.join("current")))? else { continue };
        let mismatch =
            || Fatal::damage(format!("the manifest in {} fails its checksum", keyspace.display()));
        let (version, checksum) = current.split_first_chunk().ok_or_else(mismatch)?;
        let manifest = fs::read(keyspace.join(format!("v{}", u64::from_le_bytes(*version))))
            .map_err(crate::files::classify_read)?;
        if !checksum.starts_with(&xxh3_128(&manifest).to_le_bytes()) {
            return Err(mismatch());
        }
    }
    Ok(())
}

impl Fjall {
    pub fn open(path: &Path, cache_bytes: usize) -> Result<Self> {
        check_manifests(path)?;
        let database = Database::builder(path)
            .cache_size(cache_bytes as u64)
            .max_cached_files(Some(OPEN_FILES))
            .open()
            .map_err(classify)?;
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
        Ok(Self { database, tables })
    }

    fn ingest(&self, batches: &[Batch<'_>], throttle: Throttle<'_>) -> fjall::Result<()> {
        loop {
            // Fails if a background compaction has.
            self.database.persist(PersistMode::Buffer)?;
            if self.tables.tree.l0_run_count() < MOST_UNCOMPACTED_RUNS
                || self.database.active_compactions() == 0
            {
                break;
            }
            std::thread::sleep(COMPACTION_POLL);
        }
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

impl Engine for Fjall {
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

    fn commit(&self, batches: &[Batch<'_>], throttle: Throttle<'_>) -> Result<()> {
        self.ingest(batches, throttle).map_err(classify)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_anywhere_in_the_manifest_is_damage() {
        let folder = tempfile::tempdir().unwrap();
        let batch = (1, vec![(&b"key"[..], Some(&[1][..]))]);
        Fjall::open(folder.path(), 1 << 20).unwrap().commit(&[batch], &mut drop).unwrap();
        let keyspace = folder.path().join("keyspaces/1");
        let current = fs::read(keyspace.join("current")).unwrap();
        let manifest = keyspace.join(format!("v{}", current[0]));
        let sound = fs::read(&manifest).unwrap();
        for place in 0..sound.len() {
            let mut bytes = sound.clone();
            bytes[place] ^= 0x10;
            fs::write(&manifest, bytes).unwrap();
            let refusal = Fjall::open(folder.path(), 1 << 20).err();
            assert!(matches!(refusal, Some(Fatal::Damage(_))), "byte {place}: {refusal:?}");
        }
        fs::write(&manifest, sound).unwrap();
        let engine = Fjall::open(folder.path(), 1 << 20).unwrap();
        assert_eq!(engine.get(&prefixed(1, b"key")).unwrap(), Some(vec![1]));
    }
}
