//! One sled database as a store of named pages, one to a leaf.
//!
//! sled makes everything between two flushes durable as one unit, and only this module flushes. For
//! that, sled's own flusher has to be on and never due: with it off, dropping any handle flushes,
//! and every scan holds a handle of its own.
//!
//! This version of sled never evicts a leaf that has been written: flushing sets the leaf's
//! `max_unflushed_epoch`, nothing clears it, and eviction passes over leaves that have one. Closing
//! and reopening the database is the only way to release them.
//!
//! It also overwrites the last byte of a leaf that comes to exactly 65,529 bytes, with the length
//! that it stores after it. So a large page is stored in *pieces*, and no leaf comes near that size.
//!
//! After any error, a read's included, sled fails its next flush, and every flush after that waits
//! for the failed one for ever. Closing flushes too. So a database that has failed is
//! never written or dropped again.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use linkraft_supervisor::{Fatal, Result};
use parking_lot::{Mutex, RwLock};
use sled::{Config, Db, Tree};

use super::errors::{classify, opening};
use super::metadata;
use super::spinning::unless_spinning;
use crate::engine::Key;

/// The least that sled allows. A leaf splits on its third page, and leaves the first behind.
const LEAF_FANOUT: usize = 3;
/// What a page is meant to hold. A read decodes one, and sled keeps a few hundred bytes in memory
/// for each that it stores.
pub const PAGE_BYTES: usize = 8000;
/// Every piece of a page has this size but the last, which may be empty.
const PIECE_BYTES: usize = 60_000 / LEAF_FANOUT;
/// sled moves pages down to shrink a file that is emptier than this. A database that is not being
/// written empties for a while, and then fills again.
const LEAST_FILL: f32 = 0.8;

pub type Page = sled::InlineArray;

pub struct Pages {
    config: Config,
    /// `None` after a failed reopen.
    open: RwLock<Option<Open>>,
    written: Mutex<Written>,
    has_failed: AtomicBool,
}

struct Open {
    /// A handle is not `Sync`, and is slow to clone, so readers borrow them from here.
    idle_handles: Mutex<Vec<Tree<LEAF_FANOUT>>>,
    /// Disk space is freed by the handle that gave it up, so one handle does all the writing.
    writer: Mutex<Tree<LEAF_FANOUT>>,
    database: Mutex<Db<LEAF_FANOUT>>,
}

/// Since the database was opened.
#[derive(Default)]
struct Written {
    /// The size of each page that sled cannot evict.
    pinned: BTreeMap<Vec<u8>, usize>,
    /// A leaf that is emptied is merged into the one before it, which is then pinned too.
    neighbours: usize,
    unflushed_bytes: usize,
    /// A change is in memory in part, and must never be flushed.
    is_torn: bool,
}

/// The keys of a page's pieces, which sort in this order.
fn piece_keys(name: &[u8]) -> impl Iterator<Item = Key> {
    (0_u32..).map(move |number| {
        let suffix = number.to_be_bytes();
        name.iter().chain(if number == 0 { &[][..] } else { &suffix }).copied().collect()
    })
}

impl Open {
    fn new(config: &Config) -> Result<Self> {
        metadata::rebuild(&config.path)?;
        // Each open starts a program, which has copies of every database's locks until it runs.
        static OPENING: Mutex<()> = Mutex::new(());
        let _alone = OPENING.lock();
        let database: Db<LEAF_FANOUT> = opening(|| config.open()).map_err(classify)?;
        metadata::retain(&config.path)?;
        let writer = Mutex::new(Tree::clone(&database));
        Ok(Self { idle_handles: Mutex::default(), writer, database: Mutex::new(database) })
    }

    /// Also reads every leaf, so that one that is lost stops the start and cannot hang a later read.
    fn checked(config: Config) -> Result<Self> {
        unless_spinning(move |step| {
            let open = Self::new(&config)?;
            let read_all =
                |tree: &Tree<LEAF_FANOUT>| tree.iter().try_for_each(|item| item.map(|_| step()));
            if let Err(error) = opening(|| open.read(read_all)) {
                std::mem::forget(open);
                return Err(classify(error));
            }
            Ok(open)
        })
    }

    fn read<T>(&self, read: impl FnOnce(&Tree<LEAF_FANOUT>) -> T) -> T {
        let idle = self.idle_handles.lock().pop();
        let tree = idle.unwrap_or_else(|| Tree::clone(&self.database.lock()));
        let result = read(&tree);
        self.idle_handles.lock().push(tree);
        result
    }
}

/// Any thread may read, and one at a time may write.
impl Pages {
    pub fn open(path: &Path, cache_bytes: usize) -> Result<Self> {
        let config = Config { target_heap_file_fill_ratio: LEAST_FILL, ..Config::new() }
            .path(path)
            .flush_every_ms(Some(usize::MAX))
            .cache_capacity_bytes(cache_bytes)
            .zstd_compression_level(-5);
        let open = if metadata::was_unprotected(path)? {
            Open::checked(config.clone())
        } else {
            Open::new(&config)
        };
        let open = RwLock::new(Some(open?));
        Ok(Self { config, open, written: Mutex::default(), has_failed: AtomicBool::new(false) })
    }

    fn with_open<T>(&self, work: impl FnOnce(&Open) -> Result<T>) -> Result<T> {
        let open = self.open.read();
        let open = open.as_ref().ok_or_else(|| Fatal::disk("an earlier write failed"))?;
        work(open).inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))
    }

    fn check_usable(&self) -> Result<()> {
        let is_usable = !self.written.lock().is_torn && !self.has_failed.load(Ordering::Relaxed);
        if is_usable { Ok(()) } else { Err(Fatal::disk("an earlier read or write failed")) }
    }

    pub fn get(&self, name: &[u8]) -> Result<Option<Page>> {
        let get = |tree: &Tree<LEAF_FANOUT>| {
            let mut whole = Vec::new();
            for key in piece_keys(name) {
                match tree.get(key).map_err(classify)? {
                    Some(piece) if piece.len() == PIECE_BYTES => whole.extend_from_slice(&piece),
                    Some(last) if !whole.is_empty() => {
                        whole.extend_from_slice(&last);
                        break;
                    }
                    only => return Ok(only),
                }
            }
            Ok(Some(whole.into()))
        };
        self.with_open(|open| open.read(get))
    }

    /// Visits the pages whose names start with `first_byte`, in order.
    pub fn each_named(
        &self,
        first_byte: u8,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let each = |tree: &Tree<LEAF_FANOUT>| {
            let mut page = Vec::new();
            // Given an upper bound, sled reads on to the end of the tree in search of more.
            for item in tree.range([first_byte]..) {
                let (key, piece) = item.map_err(classify)?;
                if !key.starts_with(&[first_byte]) {
                    break;
                }
                page.extend_from_slice(&piece);
                if piece.len() < PIECE_BYTES {
                    visit(&std::mem::take(&mut page))?;
                }
            }
            Ok(())
        };
        self.with_open(|open| open.read(each))
    }

    /// Runs calls of [`Self::put`] and [`Self::remove`] that a crash must leave whole or undone.
    pub fn change<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_usable()?;
        self.written.lock().is_torn = true;
        change().inspect(|_| self.written.lock().is_torn = false)
    }

    pub fn put(&self, name: &[u8], page: &[u8]) -> Result<()> {
        let (whole_pieces, last) = page.as_chunks::<PIECE_BYTES>();
        let pieces = whole_pieces.iter().map(|piece| &piece[..]).chain([last]);
        for (piece, key) in pieces.zip(piece_keys(name)) {
            self.with_open(|open| open.writer.lock().insert(key, piece).map_err(classify))?;
        }
        let mut written = self.written.lock();
        written.pinned.insert(name.into(), page.len());
        written.unflushed_bytes += page.len();
        Ok(())
    }

    /// Removes pages that lie next to each other.
    pub fn remove(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
        for name in names {
            for key in piece_keys(name.as_ref()) {
                let piece =
                    self.with_open(|open| open.writer.lock().remove(key).map_err(classify))?;
                if piece.is_none_or(|piece| piece.len() < PIECE_BYTES) {
                    break;
                }
            }
            self.written.lock().pinned.remove(name.as_ref());
        }
        self.written.lock().neighbours += 1;
        Ok(())
    }

    /// Makes every change so far durable.
    pub fn flush(&self) -> Result<()> {
        // As a change, so that a panic within sled leaves the database marked too.
        self.change(|| {
            self.with_open(|open| open.writer.lock().flush().map_err(classify))?;
            Ok(metadata::retain(&self.config.path)?)
        })?;
        self.written.lock().unflushed_bytes = 0;
        Ok(())
    }

    pub fn unflushed_bytes(&self) -> usize {
        self.written.lock().unflushed_bytes
    }

    /// What only [`Self::reopen`] releases.
    pub fn pinned_bytes(&self) -> usize {
        let written = self.written.lock();
        written.pinned.values().sum::<usize>() + written.neighbours * PAGE_BYTES
    }

    /// Call it straight after a flush. Readers wait meanwhile.
    pub fn reopen(&self) -> Result<()> {
        // Opening syncs every disk of the machine. This leaves it little to do while readers wait.
        rustix::fs::sync();
        let started = Instant::now();
        let mut open = self.open.write();
        // A reader may have failed since the flush.
        self.check_usable()?;
        *open = None;
        *open = Some(Open::new(&self.config)?);
        *self.written.lock() = Written::default();
        tracing::debug!("reopening sled held reads up for {:?}", started.elapsed());
        Ok(())
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.check_usable().is_err() {
            std::mem::forget(self.open.get_mut().take());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::mpsc;
    use std::time::Duration;

    use rand::{RngExt, SeedableRng};

    use super::*;

    fn store(pages: &Pages, name: &[u8], page: &[u8]) -> Result<()> {
        pages.change(|| pages.put(name, page)).and_then(|()| pages.flush())
    }

    #[test]
    fn a_power_cut_between_an_open_and_its_first_flush_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Pages::open(folder.path(), 1 << 20).unwrap();
        store(&open(), b"name", b"page").unwrap();
        drop(open());
        // The open made an empty log, and did not sync its name.
        let files = fs::read_dir(folder.path().join("metadata")).unwrap().map(|file| file.unwrap());
        let logs: Vec<_> =
            files.filter(|file| file.file_name().to_string_lossy().starts_with("log_")).collect();
        assert!(matches!(&logs[..], [log] if log.metadata().unwrap().len() == 0), "{logs:?}");
        fs::remove_file(logs[0].path()).unwrap();
        for _ in 0..2 {
            assert_eq!(open().get(b"name").unwrap().unwrap(), b"page");
        }
    }

    #[test]
    fn pages_of_every_awkward_size_come_back_whole_and_go_whole() {
        let folder = tempfile::tempdir().unwrap();
        let pages = Pages::open(folder.path(), 1 << 20).unwrap();
        // Zeros and then noise, so that one of the large pages compresses to the size that sled spoils.
        let mut noise = vec![0; 70_000];
        rand::rngs::StdRng::seed_from_u64(1).fill(&mut noise[4000..]);
        let sizes = [0, 19_999, 20_000, 20_001, 40_000].into_iter().chain(69_300..69_536);
        let stored: Vec<_> = sizes.zip(0..).map(|(size, n)| ([1, n], &noise[..size])).collect();
        stored.iter().for_each(|(name, page)| pages.put(name, page).unwrap());
        pages.flush().unwrap();
        pages.reopen().unwrap();

        let mut listed = Vec::new();
        let list = |page: &[u8]| {
            listed.push(page.to_vec());
            Ok(())
        };
        pages.each_named(1, list).unwrap();
        assert!(listed.iter().eq(stored.iter().map(|(_, page)| page)));
        for (name, page) in &stored {
            assert!(pages.get(name).unwrap().unwrap() == page, "{} bytes", page.len());
            pages.remove([name]).unwrap();
        }
        pages.each_named(1, |page| panic!("{} bytes are left", page.len())).unwrap();
    }

    #[test]
    fn a_scan_does_not_make_half_a_change_durable() {
        let folder = tempfile::tempdir().unwrap();
        let pages = Pages::open(folder.path(), 1 << 20).unwrap();
        pages.flush().unwrap();
        pages.put(b"half", b"of a change").unwrap();
        pages.each_named(b'h', |_| Ok(())).unwrap();
        assert_eq!(
            pages
                .with_open(|open| open.writer.lock().flush().map_err(classify))
                .unwrap()
                .objects_flushed,
            1
        );
    }

    #[test]
    fn written_pages_are_released_by_a_reopen() {
        let folder = tempfile::tempdir().unwrap();
        let pages = Pages::open(folder.path(), 1 << 20).unwrap();
        let misses =
            || pages.with_open(|open| Ok(open.read(Tree::storage_stats).cache.cache_misses));
        (0..9).for_each(|n| store(&pages, &[n], &[n; 8000]).unwrap());
        assert_eq!(pages.pinned_bytes(), 9 * 8000);
        pages.reopen().unwrap();
        let before = misses().unwrap();
        assert_eq!(pages.get(&[4]).unwrap().unwrap()[0], 4);
        assert_eq!(misses().unwrap(), before + 1);
    }

    #[test]
    fn a_damaged_database_fails_and_closes_without_hanging() {
        let folder = tempfile::tempdir().unwrap();
        let page = b"a page that stands out in the files";
        store(&Pages::open(folder.path(), 1 << 20).unwrap(), b"name", page).unwrap();
        for slab in fs::read_dir(folder.path().join("slabs")).unwrap() {
            let path = slab.unwrap().path();
            let mut bytes = fs::read(&path).unwrap();
            if let Some(place) = bytes.windows(page.len()).position(|part| part == page) {
                bytes[place] ^= 1;
                fs::write(path, bytes).unwrap();
            }
        }

        let pages = Pages::open(folder.path(), 1 << 20).unwrap();
        assert!(matches!(pages.get(b"name"), Err(Fatal::Damage(_))));
        let (report, reported) = mpsc::channel();
        std::thread::spawn(move || {
            let failed = [pages.flush().is_err(), pages.flush().is_err()];
            drop(pages);
            report.send(failed)
        });
        assert_eq!(reported.recv_timeout(Duration::from_secs(60)), Ok([true; 2]));
    }
}
