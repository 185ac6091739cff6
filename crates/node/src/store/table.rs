//! One replica's keys and values: recent writes in memory, over its prefix in the engine.
//!
//! Writes reach the engine only at a checkpoint, sorted and in bulk. Until then the log holds them.

use std::sync::Arc;

use linkraft_schema::codec::{self, Versioned};
use linkraft_storage::{Engine, Key, Prefix, Reader, Visit, prefixed};
use linkraft_supervisor::Result;
use serde::Serialize;

use super::layers::Layers;

/// Ordered keys and values.
pub trait Read {
    fn with_value<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> Result<T>)
    -> Result<Option<T>>;

    /// Visits `from..until` in order.
    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()>;

    fn get<T: Versioned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.with_value(key, |value| Ok(codec::decode(value)?))
    }
}

pub struct Table {
    engine: Arc<dyn Engine>,
    /// Where reads go: the engine itself, or in a copy, the engine as it was.
    stored: Arc<dyn Reader>,
    prefix: Prefix,
    recent: Layers,
    /// The writes that a checkpoint is committing. They hide its progress from readers.
    frozen: Layers,
}

impl Table {
    pub fn new(engine: Arc<dyn Engine>, prefix: Prefix) -> Self {
        Self {
            stored: engine.clone(),
            engine,
            prefix,
            recent: Layers::default(),
            frozen: Layers::default(),
        }
    }

    pub fn prefix(&self) -> Prefix {
        self.prefix
    }

    /// The table with these writes in memory, in place of any that it had.
    pub fn under(self, recent: Layers) -> Self {
        Self { recent, ..self }
    }

    /// The writes that are not known to be in the engine.
    pub fn unsaved(&self) -> Layers {
        self.frozen.under(&self.recent)
    }

    /// Whether a checkpoint is committing some of its writes.
    pub fn is_frozen(&self) -> bool {
        self.frozen.bytes() > 0
    }

    pub fn recent_bytes(&self) -> usize {
        self.recent.bytes()
    }

    pub fn put(&mut self, key: Key, value: &(impl Versioned + Serialize)) -> Result<()> {
        thread_local!(static SCRATCH: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) });
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.clear();
            codec::encode_into(value, scratch);
            self.recent.insert((&key, Some(scratch)));
        });
        Ok(())
    }

    pub fn remove(&mut self, key: Key) -> Result<()> {
        self.recent.insert((&key, None));
        Ok(())
    }

    /// Hands the recent writes to a checkpoint, which calls [`Self::thaw`] once they are committed.
    pub fn freeze(&mut self) -> Layers {
        let next = self.recent.successor();
        self.frozen = std::mem::replace(&mut self.recent, next);
        self.frozen.clone()
    }

    pub fn thaw(&mut self) {
        self.frozen = Layers::default();
    }

    /// The table as it is now, to be read while this one is written.
    pub fn for_reading(&self) -> Self {
        Self {
            engine: self.engine.clone(),
            stored: self.engine.snapshot(self.prefix).into(),
            prefix: self.prefix,
            recent: self.recent.clone(),
            frozen: self.frozen.clone(),
        }
    }

    /// It copies and reads nothing, and nothing that later happens to the table shows in it.
    pub fn snapshot(&self) -> TableSnapshot {
        TableSnapshot {
            stored: self.engine.snapshot(self.prefix),
            prefix: self.prefix,
            writes: self.unsaved(),
            is_flattened: false,
        }
    }
}

/// Reads a key from the write that memory has of it, or else from the engine.
fn with_value<T>(
    written: Option<Option<&[u8]>>,
    (stored, prefix): (&dyn Reader, Prefix),
    key: &[u8],
    read: impl FnOnce(&[u8]) -> Result<T>,
) -> Result<Option<T>> {
    match written {
        Some(written) => written.map(read).transpose(),
        None => stored.get(&prefixed(prefix, key))?.as_deref().map(read).transpose(),
    }
}

fn scan(
    writes: &Layers,
    (stored, prefix): (&dyn Reader, Prefix),
    (from, until): (&[u8], &[u8]),
    visit: Visit<'_>,
) -> Result<()> {
    let below = |visit: Visit<'_>| {
        let mut without_prefix =
            |key: &[u8], value: &[u8]| visit(&key[size_of::<Prefix>()..], value);
        stored.scan(&prefixed(prefix, from), &prefixed(prefix, until), &mut without_prefix)
    };
    writes.scan_over((from, until), &below, visit)
}

impl Read for Table {
    fn with_value<T>(
        &self,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let written = self.recent.get(key).or_else(|| self.frozen.get(key));
        with_value(written, (&*self.stored, self.prefix), key, read)
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()> {
        scan(&self.unsaved(), (&*self.stored, self.prefix), (from, until), visit)
    }
}

/// A table as it was at one moment. It outlasts checkpoints, and the table's deletion too.
pub struct TableSnapshot {
    stored: Box<dyn Reader>,
    prefix: Prefix,
    writes: Layers,
    is_flattened: bool,
}

impl TableSnapshot {
    /// Sorts the writes that were in memory, once, so that each of many scans need not.
    pub fn for_scans(&mut self) -> &Self {
        if !std::mem::replace(&mut self.is_flattened, true) {
            self.writes = self.writes.flattened();
        }
        self
    }
}

impl Read for TableSnapshot {
    fn with_value<T>(
        &self,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        with_value(self.writes.get(key), (&*self.stored, self.prefix), key, read)
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()> {
        scan(&self.writes, (&*self.stored, self.prefix), (from, until), visit)
    }
}
