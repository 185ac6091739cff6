//! Several sled databases, the *volumes*, as one store of runs.
//!
//! A database has to be reopened to release what was written to it, which holds up its readers for
//! a time that grows with its size. So new runs go to one volume until that is due; then it alone
//! is reopened, and the smallest takes over.
//!
//! sled cannot change two databases at once. So each flush of new runs includes a *manifest*, which
//! lists the runs that count, and the latest manifest in any volume holds. The runs that it leaves
//! out are deleted only once it is durable, and one that it lists but no volume has is damage.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use linkraft_schema::{codec, versioned};
use linkraft_supervisor::{Fatal, Result};
use serde::{Deserialize, Serialize};

use super::pages::Pages;
use super::run::Run;
use crate::files::{sync_tree, unless_missing};

pub const VOLUMES: usize = 8;
/// Small changes share a flush, which syncs several files.
const BYTES_PER_FLUSH: usize = 4 << 20;
/// Sorts before the names that runs use.
const MANIFEST: &[u8] = &[0];

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    /// One more than the last one's.
    sequence: u64,
    runs: BTreeSet<u64>,
}

versioned!(Manifest, "the list of stored runs", version 1);

pub struct Volumes {
    folder: PathBuf,
    cache_bytes: usize,
    /// They are made as they are needed.
    all: [OnceLock<Box<Pages>>; VOLUMES],
}

/// What the one writer keeps.
pub struct WriterState {
    pub volume: usize,
    pub next_page: u64,
    /// As the next flush will store it.
    manifest: Manifest,
    /// The size of each volume's runs that count.
    sizes: [u64; VOLUMES],
    /// The runs that are stored, and count no longer.
    dropped: Vec<Arc<Run>>,
}

impl WriterState {
    pub fn add_run(&mut self, run: &Run) {
        self.manifest.runs.insert(run.number);
        self.sizes[run.volume] += run.bytes;
    }

    /// It stays readable until the next flush, and after that for as long as a snapshot holds it.
    pub fn remove_run(&mut self, run: Arc<Run>) {
        self.manifest.runs.remove(&run.number);
        self.sizes[run.volume] -= run.bytes;
        self.dropped.push(run);
    }
}

impl Volumes {
    /// Also gives the runs that count, oldest first. It deletes nothing.
    pub fn open(folder: &Path, cache_bytes: usize) -> Result<(Self, WriterState, Vec<Run>)> {
        let volumes = Self { folder: folder.into(), cache_bytes, all: Default::default() };
        let (mut latest, mut runs) = (Manifest::default(), Vec::new());
        for number in 0..VOLUMES {
            if volumes.path(number).try_exists()? {
                let pages = volumes.open_one(number)?;
                let stored = pages.get(MANIFEST)?.map(|stored| codec::decode(&stored));
                let manifest: Manifest = stored.transpose()?.unwrap_or_default();
                latest = std::cmp::max_by_key(latest, manifest, |manifest| manifest.sequence);
                runs.extend(Run::load_all(pages, number)?);
            }
        }
        runs.sort_unstable_by_key(|run| run.number);
        let next_page = runs.last().map_or(0, Run::end);
        let (runs, dropped): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|run| latest.runs.contains(&run.number));
        if runs.len() != latest.runs.len() {
            return Err(Fatal::damage(format!(
                "some stored runs are missing from {}",
                folder.display()
            )));
        }
        let dropped = dropped.into_iter().map(Arc::new).collect();
        let mut state =
            WriterState { volume: 0, next_page, manifest: latest, sizes: [0; VOLUMES], dropped };
        runs.iter().for_each(|run| state.add_run(run));
        volumes.choose_volume(&mut state)?;
        Ok((volumes, state, runs))
    }

    fn path(&self, number: usize) -> PathBuf {
        self.folder.join(number.to_string())
    }

    /// Reads get a quarter of the cache, and what has been written gets the rest.
    fn pinned_budget_bytes(&self) -> usize {
        self.cache_bytes / 4 * 3
    }

    fn open_one(&self, number: usize) -> Result<&Pages> {
        let pages = Pages::open(&self.path(number), self.cache_bytes / 4 / VOLUMES)?;
        Ok(self.all[number].get_or_init(|| Box::new(pages)))
    }

    /// Under another name, since sled cannot open a database whose making was cut short.
    fn make(&self, number: usize) -> Result<()> {
        let unfinished = self.folder.join("new");
        unless_missing(fs::remove_dir_all(&unfinished))?;
        Pages::open(&unfinished, 0)?.flush()?;
        // sled leaves one of its files to the `sync` command, and goes on if there is none.
        sync_tree(&unfinished)?;
        fs::rename(&unfinished, self.path(number))?;
        File::open(&self.folder)?.sync_all()?;
        self.open_one(number).map(drop)
    }

    pub fn get(&self, number: usize) -> Result<&Pages> {
        self.all[number].get().map(Box::as_ref).ok_or_else(|| Fatal::damage("a volume is missing"))
    }

    /// Moves on to the smallest volume, or to a new one where that is already half a turn's size.
    fn choose_volume(&self, state: &mut WriterState) -> Result<()> {
        let threshold_of_new = self.pinned_budget_bytes() as u64 / 2;
        let size = |&number: &usize| {
            if self.all[number].get().is_some() { state.sizes[number] } else { threshold_of_new }
        };
        state.volume = (0..VOLUMES).min_by_key(size).unwrap_or_default();
        if self.all[state.volume].get().is_some() { Ok(()) } else { self.make(state.volume) }
    }

    /// Runs `write`, which adds runs to the current volume. A crash leaves all of it or none.
    pub fn change<T>(
        &self,
        state: &mut WriterState,
        write: impl FnOnce(&mut WriterState) -> Result<T>,
    ) -> Result<T> {
        if self.get(state.volume)?.unflushed_bytes() >= BYTES_PER_FLUSH {
            self.flush(state)?;
        }
        self.get(state.volume)?.change(|| write(state))
    }

    /// Makes every change so far durable.
    pub fn flush(&self, state: &mut WriterState) -> Result<()> {
        let current = self.get(state.volume)?;
        state.manifest.sequence += 1;
        current.change(|| current.put(MANIFEST, &codec::encode(&state.manifest)))?;
        current.flush()?;

        let unheld = state.dropped.extract_if(.., |run| Arc::strong_count(run) == 1);
        let mut dropped: Vec<_> = unheld.collect();
        dropped.sort_unstable_by_key(|run| (run.volume, run.number));
        for runs in dropped.chunk_by(|a, b| a.volume == b.volume) {
            let pages = self.get(runs[0].volume)?;
            pages.change(|| runs.iter().try_for_each(|run| run.delete(pages)))?;
            pages.flush()?;
        }
        self.release_memory(state)
    }

    /// Reopens the volumes that pin the most, until the rest are within the budget.
    fn release_memory(&self, state: &mut WriterState) -> Result<()> {
        let pinned = |number: usize| self.get(number).map_or(0, Pages::pinned_bytes);
        while (0..VOLUMES).map(pinned).sum::<usize>() > self.pinned_budget_bytes() {
            let fullest = (0..VOLUMES).max_by_key(|&number| pinned(number)).unwrap_or_default();
            self.get(fullest)?.reopen()?;
            if fullest == state.volume {
                self.choose_volume(state)?;
            }
        }
        Ok(())
    }
}
