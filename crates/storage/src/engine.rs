//! The storage engines, behind one narrow trait.
//!
//! An engine is only written at checkpoints: large, sorted batches from one thread at a time.

use std::fmt;
use std::ops::Bound;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use linkraft_supervisor::Result;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{fjall, sled};

pub type Key = SmallVec<[u8; 32]>;
/// A key and its new value; `None` removes.
pub type Write<'a> = (&'a [u8], Option<&'a [u8]>);
/// Writes to one prefix, in ascending order of key.
pub type Batch<'a> = (Prefix, Vec<Write<'a>>);
/// Gets each key and value of a scan, and says whether to go on.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool>;
/// Gets the size of each entry that a commit writes. It may sleep, so no reader may be waiting.
pub type Throttle<'a> = &'a mut dyn FnMut(usize);

/// The first four bytes of every stored key: one table's part of the engine.
pub type Prefix = u32;

pub fn prefixed(prefix: Prefix, key: &[u8]) -> Key {
    let mut whole = Key::from_slice(&prefix.to_be_bytes());
    whole.extend_from_slice(key);
    whole
}

/// The first key that can have this prefix, and the end of those that can.
pub(crate) fn bounds_of(prefix: Prefix) -> (Key, Bound<Key>) {
    let next = prefix.checked_add(1).map(|next| prefixed(next, &[]));
    (prefixed(prefix, &[]), next.map_or(Bound::Unbounded, Bound::Excluded))
}

pub(crate) fn size_of_write((key, value): Write<'_>) -> usize {
    key.len() + value.map_or(0, <[u8]>::len)
}

/// An engine, or a snapshot of one.
pub trait Reader: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Visits `from..until` in order. A commit may show in part while it is under way.
    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()>;
}

pub trait Engine: Reader {
    /// Fixes what the keys of one prefix hold. It reads nothing, and never holds up a commit. Until it
    /// is dropped, the files that hold those keys now keep their space on the disk.
    fn snapshot(&self, prefix: Prefix) -> Box<dyn Reader>;

    /// Writes batches, given in ascending order of prefix, and syncs them. After a crash, each
    /// batch is there whole or not at all, and the last one only with all the others.
    fn commit(&self, batches: &[Batch<'_>], throttle: Throttle<'_>) -> Result<()>;

    /// Gives up the files that hold nothing but keys of `from..until`, where the engine has such. Their
    /// space is free after the next commit. Any key of the range may remain, or go back to an earlier value.
    fn drop_files(&self, _from: &[u8], _until: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Rewrites the files that still hold removed entries of about this size, where the engine finds
    /// that worth it, and says whether it did. Their space is free after the next commit.
    fn reclaim(&self, _removed_bytes: u64) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    #[default]
    Fjall,
    Sled,
}

impl EngineKind {
    pub fn open(self, path: &Path, cache_bytes: usize) -> Result<Arc<dyn Engine>> {
        Ok(match self {
            Self::Sled => Arc::new(sled::Sled::open(path, cache_bytes)?),
            Self::Fjall => Arc::new(fjall::Fjall::open(path, cache_bytes)?),
        })
    }
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sled => "sled",
            Self::Fjall => "fjall",
        })
    }
}

impl FromStr for EngineKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Sled, Self::Fjall]
            .into_iter()
            .find(|kind| kind.to_string() == text)
            .ok_or("expected fjall or sled")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng};

    use super::*;

    fn contents(
        engine: &dyn Reader,
        from: &[u8],
        until: &[u8],
        most: usize,
    ) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut seen = Vec::new();
        let mut visit = |key: &[u8], value: &[u8]| {
            seen.push((key.to_vec(), value.to_vec()));
            Ok(seen.len() < most)
        };
        engine.scan(from, until, &mut visit).unwrap();
        seen
    }

    fn behaves_as_a_sorted_map_across_reopens(kind: EngineKind) {
        let folder = tempfile::tempdir().unwrap();
        let mut rng = rand::rngs::StdRng::seed_from_u64(1);
        let mut model = BTreeMap::new();
        for round in 0..4 {
            let engine = kind.open(folder.path(), 64 << 10).unwrap();
            for _ in 0..3 {
                let mut batches = [(1, BTreeMap::new()), (2, BTreeMap::new())];
                for (prefix, writes) in &mut batches {
                    for _ in 0..2000 {
                        let key = Key::from_slice(&rng.random_range(0..3000_u16).to_be_bytes());
                        let keep = rng.random_bool(if round == 2 { 0.02 } else { 0.8 });
                        let value = keep.then(|| vec![rng.random(); rng.random_range(0..200)]);
                        model.insert(prefixed(*prefix, &key).to_vec(), value.clone());
                        writes.insert(key, value);
                    }
                }
                let batches = batches.each_ref().map(|(prefix, writes)| {
                    (
                        *prefix,
                        writes.iter().map(|(key, value)| (&key[..], value.as_deref())).collect(),
                    )
                });
                engine.commit(&batches, &mut drop).unwrap();
            }
            for (key, value) in &model {
                assert_eq!(&engine.get(key).unwrap(), value);
            }
            let (from, until) = (prefixed(1, &[5]).to_vec(), prefixed(2, &[3]).to_vec());
            let live = model
                .range(from.clone()..until.clone())
                .filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
            let live: Vec<_> = live.collect();
            assert_eq!(contents(&*engine, &from, &until, usize::MAX), live);
            assert_eq!(contents(&*engine, &from, &until, 3), live[..3]);
        }
    }

    const KEYS: u16 = 2000;
    const VALUE_BYTES: usize = 500;

    /// Gives every key of three prefixes a random value, but removes a tenth that moves with `round`.
    fn rewrite(engine: &dyn Engine, round: u16) {
        let value = |key: u16| {
            let bytes = rand::random_iter().take(VALUE_BYTES);
            (!(key + round).is_multiple_of(10)).then(|| bytes.collect::<Vec<u8>>())
        };
        let writes: Vec<_> = (0..KEYS).map(|key| (key.to_be_bytes(), value(key))).collect();
        let writes: Vec<_> =
            writes.iter().map(|(key, value)| (&key[..], value.as_deref())).collect();
        engine.commit(&[1, 2, 3].map(|prefix| (prefix, writes.clone())), &mut drop).unwrap();
    }

    fn snapshots_outlast_rewrites_and_keep_only_their_own_files(kind: EngineKind) {
        const ROUNDS: u16 = 40;
        let folder = tempfile::tempdir().unwrap();
        let engine = kind.open(folder.path(), 16 << 20).unwrap();
        let (from, until, mut snapshots) = (prefixed(2, &[]), prefixed(3, &[]), Vec::new());
        for round in 0..ROUNDS {
            if [0, 3, 6].contains(&round) {
                snapshots.push((engine.snapshot(2), contents(&*engine, &from, &until, usize::MAX)));
            }
            rewrite(&*engine, round);
        }
        for (snapshot, then) in &snapshots {
            assert!(contents(&**snapshot, &from, &until, usize::MAX) == *then);
            let by_key: BTreeMap<_, _> = then.iter().cloned().collect();
            for key in (0..KEYS).map(|key| prefixed(2, &key.to_be_bytes())) {
                assert_eq!(snapshot.get(&key).unwrap().as_ref(), by_key.get(&key[..]));
            }
            if let Some(some) = then.get(700..710) {
                assert_eq!(contents(&**snapshot, &some[0].0, &some[9].0, usize::MAX), some[..9]);
            }
        }
        let written = u64::from(ROUNDS) * 3 * u64::from(KEYS) * VALUE_BYTES as u64;
        let kept = crate::files::disk_bytes(folder.path()).unwrap();
        assert!(kept < written * 3 / 4, "{kept} of {written} bytes are still on the disk");
    }

    #[test]
    fn sleds_snapshots_outlast_rewrites_and_keep_only_their_own_files() {
        snapshots_outlast_rewrites_and_keep_only_their_own_files(EngineKind::Sled);
    }

    #[test]
    fn fjalls_snapshots_outlast_rewrites_and_keep_only_their_own_files() {
        snapshots_outlast_rewrites_and_keep_only_their_own_files(EngineKind::Fjall);
    }

    #[test]
    fn sled_behaves_as_a_sorted_map_across_reopens() {
        behaves_as_a_sorted_map_across_reopens(EngineKind::Sled);
    }

    #[test]
    fn fjall_behaves_as_a_sorted_map_across_reopens() {
        behaves_as_a_sorted_map_across_reopens(EngineKind::Fjall);
    }
}
