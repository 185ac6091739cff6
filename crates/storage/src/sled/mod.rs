//! The sled engine.
//!
//! sled rewrites every leaf that a flush touches, and links are spread evenly, so storing each link
//! as a key of its own would cost a large store a leaf's read and write for each create. So sled
//! holds *pages* of entries, which are written once.
//!
//! The keys are divided into *partitions* of a few megabytes. A commit adds one sorted run to each
//! partition that it touches, and a partition's runs are merged once they add up. A merge is thus
//! small whatever the store's size, and needs no spare disk to speak of.

mod errors;
mod filter;
mod metadata;
mod pages;
mod run;
mod scan;
mod snapshot;
mod spinning;
#[cfg(test)]
mod tests;
mod volumes;

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::path::Path;
use std::sync::Arc;

use linkraft_supervisor::Result;
use parking_lot::{Mutex, RwLock};
use xxhash_rust::xxh3::xxh3_64;

pub use self::errors::classify_panic;
use self::filter::KeyHash;
use self::run::{Run, Writer};
use self::scan::scan;
use self::volumes::{Volumes, WriterState};
use crate::engine::{
    Batch, Engine, Prefix, Reader, Throttle, Visit, Write, prefixed, size_of_write,
};

/// A volume keeps a file open for each size of leaf, and a few more.
pub const OPEN_FILES: usize = volumes::VOLUMES * 88;
/// sled logs routine events as errors, and names stored keys. The exception is a failed flush on
/// closing, which is not reported in any other way.
pub const LOG_FILTER: &str = "sled=off,sled::db=error";

/// What a partition is cut down to when all its runs are merged.
const PARTITION_BYTES: u64 = 4 << 20;
/// A partition's oldest run is merged with the newer ones once they weigh about this many times as much.
const TIER: u64 = 4;
/// The same for its other runs. Merging those frees no space, and only spares reads a few filters.
const UPPER_TIER: u64 = 10;
/// How much a commit merges for each byte that it writes or shadows. A merge that waits takes in more
/// runs for the same cost.
const MERGE_BUDGET: u64 = 4;
const TYPICAL_ENTRY_BYTES: u64 = 128;

/// Oldest first.
type Runs = Vec<Arc<Run>>;
/// By first key. Keys below the first partition are not stored.
type Partitions = BTreeMap<Vec<u8>, Runs>;

pub struct Sled {
    volumes: Arc<Volumes>,
    /// Readers hold it while they read, so a run that has been taken out can be deleted.
    partitions: RwLock<Partitions>,
    /// Held for the length of a commit.
    writer_state: Mutex<WriterState>,
    partition_bytes: u64,
}

fn partition_of<'a>(partitions: &'a Partitions, key: &[u8]) -> (&'a [u8], &'a [Arc<Run>]) {
    let found = partitions.range::<[u8], _>((Unbounded, Included(key))).next_back();
    found.map_or((&[], &[]), |(first_key, runs)| (first_key, runs))
}

/// An entry that shadows another weighs so much that a partition is merged whole by the time that
/// about half of its oldest run is shadowed.
fn weight(run: &Run, oldest: &Run) -> u64 {
    run.bytes + 2 * TIER * run.shadowing * (oldest.bytes / oldest.entries.max(1))
}

impl Sled {
    pub fn open(path: &Path, cache_bytes: usize) -> Result<Self> {
        let (volumes, writer_state, runs) = Volumes::open(path, cache_bytes)?;
        let mut partitions = Partitions::new();
        add(&mut partitions, runs.into_iter().map(Arc::new));
        Ok(Self {
            volumes: Arc::new(volumes),
            partitions: RwLock::new(partitions),
            writer_state: Mutex::new(writer_state),
            // A merge is in memory until it is flushed.
            partition_bytes: PARTITION_BYTES.min(cache_bytes as u64 / 4),
        })
    }

    /// Writes one run for each partition that the batches touch.
    fn write(
        &self,
        batches: &[Batch<'_>],
        writer_state: &mut WriterState,
        throttle: Throttle<'_>,
    ) -> Result<Vec<Run>> {
        let entries = batches.iter().flat_map(|(prefix, writes)| {
            writes.iter().map(|&(key, value)| (prefixed(*prefix, key), value))
        });
        let (partitions, mut entries, mut written) =
            (self.partitions.read(), entries.peekable(), Vec::new());
        while let Some((first, _)) = entries.peek() {
            let (partition, runs) = partition_of(&partitions, first);
            let end = partitions.range::<[u8], _>((Excluded(&first[..]), Unbounded)).next();
            let mut writer =
                Writer::new(&self.volumes, writer_state, partition, runs, self.partition_bytes);
            while let Some((key, value)) =
                entries.next_if(|(key, _)| end.is_none_or(|(end, _)| key[..] < end[..]))
            {
                throttle(size_of_write((&key, value)));
                writer.add((&key, value))?;
            }
            written.extend(writer.finish()?);
        }
        Ok(written)
    }

    /// Replaces a partition's runs from `first` on, and gives the bytes that it wrote.
    fn merge(
        &self,
        partition: &[u8],
        first: usize,
        writer_state: &mut WriterState,
        throttle: Throttle<'_>,
    ) -> Result<u64> {
        let mut kept = self.partitions.read()[partition].clone();
        let old = kept.split_off(first);
        // Even pieces with some slack, or the last would be a sliver.
        let bytes: u64 = old.iter().map(|run| run.bytes).sum();
        let piece_bytes = bytes / bytes.div_ceil(self.partition_bytes).max(1) * 9 / 8;
        let mut writer = Writer::new(&self.volumes, writer_state, partition, &kept, piece_bytes);
        scan(&self.volumes, &old, &[], |entry| {
            throttle(size_of_write(entry));
            writer.add(entry).map(|()| true)
        })?;
        let merged = writer.finish()?;
        let written = merged.iter().map(|run| run.bytes).sum();
        {
            let mut partitions = self.partitions.write();
            partitions.remove(partition);
            add(&mut partitions, kept.into_iter().chain(merged.into_iter().map(Arc::new)));
        }
        old.into_iter().for_each(|run| writer_state.remove_run(run));
        Ok(written)
    }
}

/// The first of a partition's runs that is due to be merged with all after it.
fn due(runs: &[Arc<Run>]) -> Option<usize> {
    let weights: Vec<u64> = runs.iter().map(|run| weight(run, &runs[0])).collect();
    (0..runs.len()).find(|&first| {
        // Partitions fill in step, so each has a share of its own, or they would all be due at once.
        let percent = 60 + xxh3_64(&runs[first].number.to_be_bytes()) % 81;
        let tier = if first == 0 { TIER } else { UPPER_TIER };
        weights[first + 1..].iter().sum::<u64>() * 100 >= percent * tier * weights[first]
    })
}

fn add(partitions: &mut Partitions, runs: impl Iterator<Item = Arc<Run>>) {
    runs.for_each(|run| partitions.entry(run.partition.clone()).or_default().push(run));
}

fn get_from(volumes: &Volumes, partitions: &Partitions, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let hash = KeyHash::of(key);
    let runs = partition_of(partitions, key).1.iter().rev().filter(|run| run.may_have(hash));
    let mut found = runs.filter_map(|run| run.get(volumes, key).transpose());
    Ok(found.next().transpose()?.flatten())
}

fn scan_over(
    volumes: &Volumes,
    partitions: &Partitions,
    (from, until): (&[u8], &[u8]),
    visit: Visit<'_>,
) -> Result<()> {
    let first = partition_of(partitions, from).0;
    let reached = partitions.range::<[u8], _>((Included(first), Unbounded));
    for (_, runs) in reached.take_while(|(start, _)| start[..] < *until) {
        let wanted = |(key, value): Write<'_>| {
            Ok(key < until && value.map_or(Ok(true), |value| visit(key, value))?)
        };
        if !scan(volumes, runs, from, wanted)? {
            break;
        }
    }
    Ok(())
}

impl Reader for Sled {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        get_from(&self.volumes, &self.partitions.read(), key)
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()> {
        scan_over(&self.volumes, &self.partitions.read(), (from, until), visit)
    }
}

impl Engine for Sled {
    fn snapshot(&self, prefix: Prefix) -> Box<dyn Reader> {
        Box::new(snapshot::Snapshot::take(&self.volumes, &self.partitions.read(), prefix))
    }

    fn commit(&self, batches: &[Batch<'_>], throttle: Throttle<'_>) -> Result<()> {
        let mut writer_state = self.writer_state.lock();
        let written = self.volumes.change(&mut writer_state, |writer_state| {
            self.write(batches, writer_state, throttle)
        })?;
        let earned = |run: &Run| MERGE_BUDGET * (run.bytes + run.shadowing * TYPICAL_ENTRY_BYTES);
        let (mut budget, mut merges) = (written.iter().map(earned).sum::<u64>(), Vec::new());
        add(&mut self.partitions.write(), written.into_iter().map(Arc::new));
        for (partition, runs) in self.partitions.read().iter() {
            merges.extend(due(runs).map(|first| (runs.len() - first, partition.clone(), first)));
        }
        // Those that rid reads of the most runs go first.
        merges.sort_unstable();
        while budget > 0
            && let Some((_, partition, first)) = merges.pop()
        {
            let merge = |writer_state: &mut WriterState| {
                self.merge(&partition, first, writer_state, throttle)
            };
            let bytes = self.volumes.change(&mut writer_state, merge)?;
            budget = budget.saturating_sub(bytes);
        }
        self.volumes.flush(&mut writer_state)
    }
}
