//! Writes that are in memory, laid over the keys below them.
//!
//! Most keys are only ever looked up, and a hash table does that faster than a tree. So
//! only the lists' indexes are kept in order. The rest is sorted when it is committed or copied.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::hash::BuildHasher;
use std::ops::Bound;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use linkraft_storage::{Key, Visit, Write};
use linkraft_supervisor::Result;

use super::arena::{Arena, Place};
use super::keys::FIRST_INDEX;

/// What a key takes in memory besides its writes: its place in an index, and in a checkpoint's list.
const OVERHEAD_BYTES: usize = 64;

#[derive(Clone)]
pub struct Overlay {
    /// The keys below this one are hashed.
    first_ordered: &'static [u8],
    /// It also holds the writes that later ones have replaced.
    arena: Arena,
    hasher: RandomState,
    hashed: HashTable<Place>,
    ordered: BTreeMap<Key, Place>,
}

impl Default for Overlay {
    fn default() -> Self {
        Self { first_ordered: FIRST_INDEX, ..Self::ordered() }
    }
}

impl Overlay {
    /// For writes that are scanned often, or that come in order.
    pub fn ordered() -> Self {
        Self {
            first_ordered: &[],
            arena: Arena::default(),
            hasher: RandomState::default(),
            hashed: HashTable::new(),
            ordered: BTreeMap::new(),
        }
    }

    /// With room for as many writes as `self` has.
    pub fn successor(&self) -> Self {
        Self { hashed: HashTable::with_capacity(self.hashed.len()), ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.arena.bytes() + (self.hashed.len() + self.ordered.len()) * OVERHEAD_BYTES
    }

    /// `Some(None)` where the key is removed.
    pub fn get(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        let found = if key < self.first_ordered {
            self.hashed.find(self.hasher.hash_one(key), |&place| self.arena.get(place).0 == key)
        } else {
            self.ordered.get(key)
        };
        found.map(|&place| self.arena.get(place).1)
    }

    pub fn insert(&mut self, write @ (key, _): Write<'_>) {
        let place = self.arena.push(write);
        if key < self.first_ordered {
            let key_at = |&place: &Place| self.arena.get(place).0;
            let hash_at = |place: &Place| self.hasher.hash_one(key_at(place));
            let hash = self.hasher.hash_one(key);
            self.hashed.entry(hash, |other| key_at(other) == key, hash_at).insert(place);
        } else {
            self.ordered.insert(key.into(), place);
        }
    }

    /// Takes in the writes of an overlay that lies on top of this one.
    pub fn absorb(&mut self, upper: &Self) {
        upper.hashed_writes().chain(upper.ordered_writes()).for_each(|write| self.insert(write));
    }

    fn hashed_writes(&self) -> impl Iterator<Item = Write<'_>> {
        self.hashed.iter().map(|&place| self.arena.get(place))
    }

    fn ordered_writes(&self) -> impl Iterator<Item = Write<'_>> {
        self.ordered.values().map(|&place| self.arena.get(place))
    }

    pub fn sorted(&self) -> Vec<Write<'_>> {
        // Sorting by a copy of each key's start seldom has to fetch the key.
        let start = |key: &[u8]| {
            let (mut start, length) = ([0; 16], key.len().min(16));
            start[..length].copy_from_slice(&key[..length]);
            u128::from_be_bytes(start)
        };
        let mut hashed: Vec<_> =
            self.hashed_writes().map(|write| (start(write.0), write)).collect();
        hashed.sort_unstable();
        hashed.into_iter().map(|(_, write)| write).chain(self.ordered_writes()).collect()
    }

    /// Scans these writes laid over whatever `below` scans.
    pub fn scan_over(
        &self,
        (from, until): (&[u8], &[u8]),
        below: impl FnOnce(Visit<'_>) -> Result<()>,
        visit: Visit<'_>,
    ) -> Result<()> {
        let hashed =
            (from < self.first_ordered).then(|| self.hashed_writes()).into_iter().flatten();
        let mut hashed: BinaryHeap<_> =
            hashed.filter(|(key, _)| (from..until).contains(key)).map(Reverse).collect();
        let range = (Bound::Included(from), Bound::Excluded(until.max(from)));
        let mut writes = std::iter::from_fn(|| Some(hashed.pop()?.0))
            .chain(self.ordered.range::<[u8], _>(range).map(|(_, &place)| self.arena.get(place)))
            .peekable();
        let mut wanted = true;
        below(&mut |key, value| {
            let mut hidden = false;
            while wanted
                && let Some((written, value)) = writes.next_if(|&(written, _)| written <= key)
            {
                hidden = written == key;
                wanted = value.map_or(Ok(true), |value| visit(written, value))?;
            }
            wanted = wanted && (hidden || visit(key, value)?);
            Ok(wanted)
        })?;
        while wanted && let Some((written, value)) = writes.next() {
            wanted = value.map_or(Ok(true), |value| visit(written, value))?;
        }
        Ok(())
    }
}
