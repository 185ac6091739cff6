//! The sled engine.
//!
//! sled rewrites every leaf that a flush touches, and links are spread evenly, so storing each link
//! as a key of its own would cost a large store a leaf's read and write for each create. So sled
//! holds *pages* of entries, which are written once.
//!
//! The keys are divided into *partitions* of a few megabytes. A commit adds one sorted run to each
//! partition that it touches, and a partition's runs are merged once they add up. A merge is thus
//! small whatever the store's size, and needs no spare disk to speak of.

mod filter;
mod pages;
mod run;
mod scan;

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use self::filter::KeyHash;
use self::pages::Pages;
use self::run::{Run, Writer};
use self::scan::scan;
use super::{Batch, Engine, Visit, Write, prefixed};

/// What a partition is cut down to when all its runs are merged.
const PARTITION_BYTES: u64 = 4 << 20;
/// A run is merged with the newer ones once they weigh this many times as much.
const TIER: u64 = 4;
/// How much a commit merges for each byte that it writes. Partitions fill in step, and would
/// otherwise all be merged in one commit. A merge that waits takes in more runs for the same cost.
const MERGE_ALLOWANCE: u64 = 4;

/// Oldest first.
type Runs = Vec<Arc<Run>>;
/// By first key. Keys below the first partition are not stored.
type Partitions = BTreeMap<Vec<u8>, Runs>;

pub struct Sled {
    pages: Pages,
    /// Readers hold it while they read, so a run that has been taken out can be deleted.
    partitions: RwLock<Partitions>,
    /// Held for the length of a commit.
    next_page: Mutex<u64>,
    partition_bytes: u64,
}

fn partition_of<'a>(partitions: &'a Partitions, key: &[u8]) -> (&'a [u8], &'a [Arc<Run>]) {
    let found = partitions.range::<[u8], _>((Unbounded, Included(key))).next_back();
    found.map_or((&[], &[]), |(first_key, runs)| (first_key, runs))
}

/// An entry that hides another weighs so much that a partition is merged whole by the time that
/// half of its oldest run is hidden.
fn weight(run: &Run, oldest: &Run) -> u64 {
    run.bytes + 2 * TIER * run.hiding * (oldest.bytes / oldest.entries.max(1))
}

impl Sled {
    pub fn open(path: &Path, cache_bytes: usize) -> io::Result<Self> {
        let pages = Pages::open(path, cache_bytes)?;
        let (mut partitions, runs) = (Partitions::new(), Run::load_all(&pages)?);
        let next_page = runs.last().map_or(0, Run::end);
        add(&mut partitions, runs.into_iter().map(Arc::new));
        Ok(Self {
            pages,
            partitions: RwLock::new(partitions),
            next_page: Mutex::new(next_page),
            // A merge is in memory until it is flushed.
            partition_bytes: PARTITION_BYTES.min(cache_bytes as u64 / 4),
        })
    }

    /// Writes one run for each partition that the batches touch.
    fn write(&self, batches: &[Batch<'_>], next_page: &mut u64) -> io::Result<Vec<Run>> {
        let entries = batches.iter().flat_map(|(prefix, writes)| {
            writes.iter().map(|&(key, value)| (prefixed(*prefix, key), value))
        });
        let (partitions, mut entries, mut written) =
            (self.partitions.read(), entries.peekable(), Vec::new());
        while let Some((first, _)) = entries.peek() {
            let (partition, runs) = partition_of(&partitions, first);
            let end = partitions.range::<[u8], _>((Excluded(&first[..]), Unbounded)).next();
            let mut writer =
                Writer::new(&self.pages, next_page, partition, runs, self.partition_bytes);
            while let Some((key, value)) =
                entries.next_if(|(key, _)| end.is_none_or(|(end, _)| key[..] < end[..]))
            {
                writer.add((&key, value))?;
            }
            written.extend(writer.finish()?);
        }
        Ok(written)
    }

    /// Replaces a partition's runs from `first` on, and gives the bytes that it wrote.
    fn merge(&self, partition: &[u8], first: usize, next_page: &mut u64) -> io::Result<u64> {
        let mut kept = self.partitions.read()[partition].clone();
        let old = kept.split_off(first);
        // Even pieces with some slack, or the last would be a sliver.
        let bytes: u64 = old.iter().map(|run| run.bytes).sum();
        let piece_bytes = bytes / bytes.div_ceil(self.partition_bytes).max(1) * 9 / 8;
        let mut writer = Writer::new(&self.pages, next_page, partition, &kept, piece_bytes);
        scan(&self.pages, &old, &[], |entry| writer.add(entry).map(|()| true))?;
        let merged = writer.finish()?;
        let written = merged.iter().map(|run| run.bytes).sum();
        {
            let mut partitions = self.partitions.write();
            partitions.remove(partition);
            add(&mut partitions, kept.into_iter().chain(merged.into_iter().map(Arc::new)));
        }
        old.iter().try_for_each(|run| run.delete(&self.pages)).map(|()| written)
    }
}

/// The first of a partition's runs that is due to be merged with all after it.
fn due(runs: &[Arc<Run>]) -> Option<usize> {
    let weights: Vec<u64> = runs.iter().map(|run| weight(run, &runs[0])).collect();
    (0..runs.len()).find(|&first| weights[first + 1..].iter().sum::<u64>() >= TIER * weights[first])
}

fn add(partitions: &mut Partitions, runs: impl Iterator<Item = Arc<Run>>) {
    runs.for_each(|run| partitions.entry(run.partition.clone()).or_default().push(run));
}

impl Engine for Sled {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let (partitions, hash) = (self.partitions.read(), KeyHash::of(key));
        let runs = partition_of(&partitions, key).1.iter().rev().filter(|run| run.may_have(hash));
        let mut found = runs.filter_map(|run| run.get(&self.pages, key).transpose());
        Ok(found.next().transpose()?.flatten())
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> io::Result<()> {
        let partitions = self.partitions.read();
        let first = partition_of(&partitions, from).0;
        let reached = partitions.range::<[u8], _>((Included(first), Unbounded));
        for (_, runs) in reached.take_while(|(start, _)| start[..] < *until) {
            let wanted = |(key, value): Write<'_>| {
                Ok(key < until && value.map_or(Ok(true), |value| visit(key, value))?)
            };
            if !scan(&self.pages, runs, from, wanted)? {
                break;
            }
        }
        Ok(())
    }

    fn commit(&self, batches: &[Batch<'_>]) -> io::Result<()> {
        let mut next_page = self.next_page.lock();
        let written = self.pages.change(|| self.write(batches, &mut next_page))?;
        let (mut allowance, mut merges) = (0, Vec::new());
        {
            let mut partitions = self.partitions.write();
            for run in &written {
                let oldest = partition_of(&partitions, &run.partition).1.first();
                allowance += MERGE_ALLOWANCE * weight(run, oldest.map_or(run, Arc::as_ref));
            }
            add(&mut partitions, written.into_iter().map(Arc::new));
        }
        for (partition, runs) in self.partitions.read().iter() {
            merges.extend(due(runs).map(|first| (runs.len() - first, partition.clone(), first)));
        }
        // Those that rid reads of the most runs go first.
        merges.sort_unstable();
        while allowance > 0
            && let Some((_, partition, first)) = merges.pop()
        {
            let bytes = self.pages.change(|| self.merge(&partition, first, &mut next_page))?;
            allowance = allowance.saturating_sub(bytes);
        }
        self.pages.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng};

    use super::*;

    fn runs(sled: &Sled) -> Vec<Runs> {
        sled.partitions.read().values().cloned().collect()
    }

    #[test]
    fn merging_keeps_partitions_small_and_shallow_and_frees_what_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let sled = Sled::open(folder.path(), 64 << 10).unwrap();
        let (mut rng, mut keys) = (rand::rngs::StdRng::seed_from_u64(1), BTreeSet::new());
        for _ in 0..60 {
            let new: BTreeSet<[u8; 8]> = (0..200).map(|_| rng.random()).collect();
            sled.commit(&[(1, new.iter().map(|key| (&key[..], Some(&[7; 100][..]))).collect())])
                .unwrap();
            keys.extend(new);
        }
        assert!(runs(&sled).len() > 10);
        for partition in runs(&sled) {
            let bytes: u64 = partition.iter().map(|run| run.bytes).sum();
            assert!(partition.len() <= 12, "{} runs", partition.len());
            assert!(bytes < 8 * sled.partition_bytes, "{bytes} bytes");
        }
        sled.commit(&[(1, keys.iter().map(|key| (&key[..], None)).collect())]).unwrap();
        assert_eq!(runs(&sled).len(), 0);
        drop(sled);
        assert_eq!(runs(&Sled::open(folder.path(), 64 << 10).unwrap()).len(), 0);
    }
}
