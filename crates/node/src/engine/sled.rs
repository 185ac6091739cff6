//! The sled engine.
//!
//! sled makes everything between two flushes durable as one unit, and only `commit` flushes. So a
//! batch is atomic without `apply_batch`, which would lock every leaf that it touches against
//! readers for as long as it runs. For that, sled's own flusher has to be on and never due: with it
//! off, dropping any handle flushes, and every scan holds a handle of its own.
//!
//! This version of sled never evicts a leaf that has been written: flushing sets the leaf's
//! `max_unflushed_epoch`, nothing clears it, and eviction passes over leaves that have one. Closing
//! and reopening the database is the only way to release them, so that is what `commit` does once
//! they add up to the allowance.
//!
//! After any error, a read's included, sled fails its next flush, and every flush after that waits
//! for the failed one for ever. Closing flushes too. So a database that has failed is
//! never written or dropped again.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};
use sled::{Config, Db, Tree};

use super::{Engine, Prefix, Visit, Writes, prefixed};
use crate::folder::{disk_bytes, unless_missing};

const LEAF_FANOUT: usize = 64;
/// A leaf splits in half when full, so it averages about 70%.
const ENTRIES_PER_LEAF: u64 = LEAF_FANOUT as u64 * 7 / 10;
/// What an entry takes in memory besides its key and value.
const ENTRY_OVERHEAD_BYTES: u64 = 56;
/// Small batches share a flush, which syncs several files.
const KEYS_PER_FLUSH: u64 = 8192;

pub struct Sled {
    config: Config,
    pinned_allowance_bytes: u64,
    /// `None` after a failed reopen.
    open: RwLock<Option<Open>>,
    writing: Mutex<Written>,
    has_failed: AtomicBool,
}

struct Open {
    /// A handle is not `Sync`, and is slow to clone, so threads borrow them from here.
    idle_handles: Mutex<Vec<Tree<LEAF_FANOUT>>>,
    database: Mutex<Db<LEAF_FANOUT>>,
}

/// Totals since the database was opened.
#[derive(Default)]
struct Written {
    entries: u64,
    entry_bytes: u64,
    leaves: u64,
    leaf_disk_bytes: u64,
    /// A batch is in memory in part, and must never be flushed.
    is_torn: bool,
}

impl Written {
    fn pinned_bytes(&self, disk_bytes: u64) -> u64 {
        // A leaf that is flushed twice is pinned once, so no more are pinned than exist.
        let all_leaves = disk_bytes / (self.leaf_disk_bytes / self.leaves.max(1)).max(1);
        let entry_bytes = self.entry_bytes / self.entries.max(1) + ENTRY_OVERHEAD_BYTES;
        self.leaves.min(all_leaves) * ENTRIES_PER_LEAF * entry_bytes
    }
}

/// Makes sure that a log follows sled's newest metadata snapshot. Recovery folds the logs into a
/// snapshot named after the last of them and deletes the old snapshot, so with no log it deletes
/// the one that it has just written, and the database is gone at the open after that. A crash
/// between an open and its first flush leaves no log.
fn ensure_metadata_log(database: &Path) -> io::Result<()> {
    let (folder, mut newest) = (database.join("metadata"), None);
    for entry in unless_missing(fs::read_dir(&folder))?.into_iter().flatten() {
        let name = entry?.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("snapshot_"));
        newest = newest.max(number.and_then(|number| u64::from_str_radix(number, 16).ok()));
    }
    let Some(snapshot) = newest else { return Ok(()) };
    let log = folder.join(format!("log_{:016x}", snapshot.saturating_add(1)));
    File::options().append(true).create(true).open(log).map(drop)
}

impl Open {
    fn new(config: &Config) -> io::Result<Self> {
        ensure_metadata_log(&config.path)?;
        Ok(Self { idle_handles: Mutex::default(), database: Mutex::new(config.open()?) })
    }
}

impl Sled {
    pub fn open(path: &Path, cache_bytes: usize) -> io::Result<Self> {
        let config = Config::new()
            .path(path)
            .flush_every_ms(Some(usize::MAX))
            .cache_capacity_bytes(cache_bytes)
            .zstd_compression_level(-5);
        let open = RwLock::new(Some(Open::new(&config)?));
        Ok(Self {
            config,
            pinned_allowance_bytes: 2 * cache_bytes as u64,
            open,
            writing: Mutex::default(),
            has_failed: AtomicBool::new(false),
        })
    }

    fn with_tree<T>(
        &self,
        work: impl FnOnce(&Tree<LEAF_FANOUT>) -> io::Result<T>,
    ) -> io::Result<T> {
        let open = self.open.read();
        let open = open.as_ref().ok_or_else(|| io::Error::other("an earlier write failed"))?;
        let idle = open.idle_handles.lock().pop();
        let tree = idle.unwrap_or_else(|| Tree::clone(&open.database.lock()));
        let result = work(&tree).inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed));
        open.idle_handles.lock().push(tree);
        result
    }

    fn check_sound(&self, written: &Written) -> io::Result<()> {
        let is_sound = !written.is_torn && !self.has_failed.load(Ordering::Relaxed);
        if is_sound { Ok(()) } else { Err(io::Error::other("an earlier read or write failed")) }
    }

    fn flush(&self, written: &mut Written) -> io::Result<()> {
        let flushed = self.with_tree(Tree::flush)?;
        written.leaves += flushed.objects_flushed;
        written.leaf_disk_bytes += flushed.write_batch.heap_bytes_written;
        if written.pinned_bytes(disk_bytes(&self.config.path)?) > self.pinned_allowance_bytes {
            let mut open = self.open.write();
            // A reader may have failed since the flush.
            self.check_sound(written)?;
            *open = None;
            *open = Some(Open::new(&self.config)?);
            *written = Written::default();
        }
        Ok(())
    }
}

impl Engine for Sled {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.with_tree(|tree| tree.get(key))?.map(|value| value.to_vec()))
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> io::Result<()> {
        self.with_tree(|tree| {
            // Given an upper bound, sled reads on to the end of the tree in search of more.
            for item in tree.range(from..) {
                let (key, value) = item?;
                if *key >= *until || !visit(&key, &value)? {
                    break;
                }
            }
            Ok(())
        })
    }

    fn commit(&self, batches: &[(Prefix, &Writes)]) -> io::Result<()> {
        let mut written = self.writing.lock();
        self.check_sound(&written)?;
        let mut unflushed = 0;
        for &(prefix, writes) in batches {
            if unflushed >= KEYS_PER_FLUSH {
                self.flush(&mut written)?;
                unflushed = 0;
            }
            written.is_torn = true;
            self.with_tree(|tree| {
                for (key, value) in writes {
                    let key = prefixed(prefix, key);
                    written.entry_bytes +=
                        (key.len() + value.as_ref().map_or(0, |value| value.len())) as u64;
                    match value {
                        Some(value) => tree.insert(key, &value[..])?,
                        None => tree.remove(key)?,
                    };
                }
                Ok(())
            })?;
            written.is_torn = false;
            written.entries += writes.len() as u64;
            unflushed += writes.len() as u64;
        }
        self.flush(&mut written)
    }
}

impl Drop for Sled {
    fn drop(&mut self) {
        if self.check_sound(&self.writing.lock()).is_err() {
            std::mem::forget(self.open.get_mut().take());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;
    use crate::engine::Key;

    #[test]
    fn a_power_cut_between_an_open_and_its_first_flush_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Sled::open(folder.path(), 1 << 20).unwrap();
        let writes = Writes::from([(Key::from_slice(b"key"), Some([1].into()))]);
        open().commit(&[(1, &writes)]).unwrap();
        drop(open());
        // The open made an empty log, and did not sync its name.
        let files = fs::read_dir(folder.path().join("metadata")).unwrap().map(Result::unwrap);
        let logs: Vec<_> =
            files.filter(|file| file.file_name().to_string_lossy().starts_with("log_")).collect();
        assert!(matches!(&logs[..], [log] if log.metadata().unwrap().len() == 0), "{logs:?}");
        fs::remove_file(logs[0].path()).unwrap();
        for _ in 0..2 {
            assert_eq!(open().get(&prefixed(1, b"key")).unwrap(), Some(vec![1]));
        }
    }

    #[test]
    fn a_scan_does_not_make_half_a_batch_durable() {
        let folder = tempfile::tempdir().unwrap();
        let sled = Sled::open(folder.path(), 1 << 20).unwrap();
        sled.commit(&[]).unwrap();
        sled.with_tree(|tree| tree.insert(b"half", b"of a batch")).unwrap();
        sled.scan(b"a", b"z", &mut |_, _| Ok(true)).unwrap();
        assert_eq!(sled.with_tree(Tree::flush).unwrap().objects_flushed, 1);
    }

    #[test]
    fn a_damaged_database_fails_and_closes_without_hanging() {
        let folder = tempfile::tempdir().unwrap();
        let value = b"a value that stands out in the files";
        let writes = Writes::from([(Key::from_slice(b"key"), Some(value[..].into()))]);
        Sled::open(folder.path(), 1 << 20).unwrap().commit(&[(1, &writes)]).unwrap();
        for slab in fs::read_dir(folder.path().join("slabs")).unwrap() {
            let path = slab.unwrap().path();
            let mut bytes = fs::read(&path).unwrap();
            if let Some(place) = bytes.windows(value.len()).position(|part| part == value) {
                bytes[place] ^= 1;
                fs::write(path, bytes).unwrap();
            }
        }

        let sled = Sled::open(folder.path(), 1 << 20).unwrap();
        assert_eq!(sled.get(&prefixed(1, b"key")).unwrap_err().kind(), io::ErrorKind::InvalidData);
        let (report, reported) = mpsc::channel();
        std::thread::spawn(move || {
            let failed = [sled.commit(&[]).is_err(), sled.commit(&[]).is_err()];
            drop(sled);
            report.send(failed)
        });
        assert_eq!(reported.recv_timeout(Duration::from_secs(60)), Ok([true; 2]));
    }
}
