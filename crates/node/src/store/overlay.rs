//! Writes that are in memory, laid over the keys below them.
//!
//! Most keys are only ever looked up, and a hash table does that faster than a tree. So
//! only the lists' indexes are kept in order. The rest is sorted when it is committed or copied.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Bound;

use foldhash::HashMap;
use linkraft_storage::{Key, Visit, Write};
use linkraft_supervisor::Result;

use super::keys::FIRST_INDEX;

/// What a write takes in memory besides its value.
const OVERHEAD_BYTES: usize = 80;

/// `None` removes.
type Value = Option<Box<[u8]>>;

#[derive(Clone)]
pub struct Overlay {
    /// The keys below this one are hashed.
    first_ordered: &'static [u8],
    hashed: HashMap<Key, Value>,
    ordered: BTreeMap<Key, Value>,
    bytes: usize,
}

fn as_write<'a>((key, value): (&'a Key, &'a Value)) -> Write<'a> {
    (key, value.as_deref())
}

impl Default for Overlay {
    fn default() -> Self {
        Self { first_ordered: FIRST_INDEX, ..Self::ordered() }
    }
}

impl Overlay {
    /// For writes that are scanned often, or that come in order.
    pub fn ordered() -> Self {
        Self { first_ordered: &[], hashed: HashMap::default(), ordered: BTreeMap::new(), bytes: 0 }
    }

    /// With room for as many writes as `self` has.
    pub fn successor(&self) -> Self {
        let hashed = HashMap::with_capacity_and_hasher(self.hashed.len(), Default::default());
        Self { hashed, ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `Some(None)` where the key is removed.
    pub fn get(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        let found =
            if key < self.first_ordered { self.hashed.get(key) } else { self.ordered.get(key) };
        found.map(Option::as_deref)
    }

    pub fn insert(&mut self, key: Key, value: Value) {
        let size = |value: &Value| OVERHEAD_BYTES + value.as_ref().map_or(0, |value| value.len());
        self.bytes += size(&value);
        let old = if key[..] < *self.first_ordered {
            self.hashed.insert(key, value)
        } else {
            self.ordered.insert(key, value)
        };
        self.bytes -= old.as_ref().map_or(0, size);
    }

    pub fn sorted(&self) -> Vec<Write<'_>> {
        // Sorting by a copy of each key's start seldom has to fetch the key.
        let start = |key: &[u8]| {
            let (mut start, length) = ([0; 16], key.len().min(16));
            start[..length].copy_from_slice(&key[..length]);
            u128::from_be_bytes(start)
        };
        let mut hashed: Vec<_> =
            self.hashed.iter().map(as_write).map(|write| (start(write.0), write)).collect();
        hashed.sort_unstable();
        hashed
            .into_iter()
            .map(|(_, write)| write)
            .chain(self.ordered.iter().map(as_write))
            .collect()
    }

    /// Scans these writes laid over whatever `below` scans.
    pub fn scan_over(
        &self,
        (from, until): (&[u8], &[u8]),
        below: impl FnOnce(Visit<'_>) -> Result<()>,
        visit: Visit<'_>,
    ) -> Result<()> {
        let hashed = (from < self.first_ordered).then_some(&self.hashed).into_iter().flatten();
        let mut hashed: BinaryHeap<_> = hashed
            .map(as_write)
            .filter(|(key, _)| (from..until).contains(key))
            .map(Reverse)
            .collect();
        let range = (Bound::Included(from), Bound::Excluded(until.max(from)));
        let mut writes = std::iter::from_fn(|| Some(hashed.pop()?.0))
            .chain(self.ordered.range::<[u8], _>(range).map(as_write))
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
