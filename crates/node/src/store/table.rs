//! One replica's keys and values: recent writes in memory, over its prefix in the engine.
//!
//! Writes reach the engine only at a checkpoint, sorted and in bulk. Until then the log holds them.

use std::io;
use std::ops::Bound;
use std::sync::{Arc, Weak};

use linkraft_wire::codec;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::{Engine, Key, Prefix, Visit, Writes, prefixed};

/// What a write takes in memory besides its key and value.
const WRITE_OVERHEAD_BYTES: usize = 72;
/// A view that needs more old values than this is given up; its reader starts again.
const UNDO_BYTES: usize = 128 << 20;

/// Ordered keys and values.
pub trait Read {
    fn with_value<T>(
        &self,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> io::Result<T>,
    ) -> io::Result<Option<T>>;

    /// Visits `from..until` in order.
    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> io::Result<()>;

    fn get<T: DeserializeOwned>(&self, key: &[u8]) -> io::Result<Option<T>> {
        self.with_value(key, |value| Ok(codec::decode(value)?))
    }
}

/// Scans `writes` laid over whatever `below` scans.
fn scan_over(
    writes: &Writes,
    (from, until): (&[u8], &[u8]),
    below: impl FnOnce(Visit<'_>) -> io::Result<()>,
    visit: Visit<'_>,
) -> io::Result<()> {
    let mut writes = writes
        .range::<[u8], _>((Bound::Included(from), Bound::Excluded(until.max(from))))
        .peekable();
    let mut wanted = true;
    below(&mut |key, value| {
        let mut hidden = false;
        while wanted
            && let Some((written, value)) = writes.next_if(|(written, _)| written[..] <= *key)
        {
            hidden = written[..] == *key;
            wanted = value.as_ref().map_or(Ok(true), |value| visit(written, value))?;
        }
        wanted = wanted && (hidden || visit(key, value)?);
        Ok(wanted)
    })?;
    while wanted && let Some((written, value)) = writes.next() {
        wanted = value.as_ref().map_or(Ok(true), |value| visit(written, value))?;
    }
    Ok(())
}

pub struct Table {
    engine: Arc<dyn Engine>,
    prefix: Prefix,
    recent: Writes,
    recent_bytes: usize,
    /// The writes that a checkpoint is committing. They hide its progress from readers.
    frozen: Arc<Writes>,
    views: Vec<Weak<Mutex<Undo>>>,
}

/// The value that each key changed since a view was opened had then.
#[derive(Default)]
pub struct Undo {
    old: Writes,
    bytes: usize,
}

impl Table {
    pub fn new(engine: Arc<dyn Engine>, prefix: Prefix) -> Self {
        Self {
            engine,
            prefix,
            recent: Writes::new(),
            recent_bytes: 0,
            frozen: Arc::default(),
            views: Vec::new(),
        }
    }

    pub fn prefix(&self) -> Prefix {
        self.prefix
    }

    pub fn recent_bytes(&self) -> usize {
        self.recent_bytes
    }

    pub fn put(&mut self, key: Key, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
        thread_local!(static SCRATCH: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) });
        let encoded = SCRATCH.with_borrow_mut(|scratch| {
            scratch.clear();
            codec::encode_into(value, scratch);
            scratch[..].into()
        });
        self.write(key, Some(encoded))
    }

    pub fn remove(&mut self, key: Key) -> io::Result<()> {
        self.write(key, None)
    }

    fn write(&mut self, key: Key, value: Option<Box<[u8]>>) -> io::Result<()> {
        let size = |value: &Option<Box<[u8]>>| {
            WRITE_OVERHEAD_BYTES + value.as_ref().map_or(0, |value| value.len())
        };
        self.views
            .retain(|view| view.upgrade().is_some_and(|undo| undo.lock().bytes <= UNDO_BYTES));
        for undo in self.views.iter().filter_map(Weak::upgrade) {
            let mut undo = undo.lock();
            if !undo.old.contains_key(&key) {
                let old = self.with_value(&key, |value| Ok(value.into()))?;
                undo.bytes += size(&old);
                undo.old.insert(key.clone(), old);
            }
        }
        self.recent_bytes += size(&value);
        self.recent_bytes -= self.recent.insert(key, value).as_ref().map_or(0, size);
        Ok(())
    }

    /// Hands the recent writes to a checkpoint, which calls [`Self::thaw`] once they are committed.
    pub fn freeze(&mut self) -> Arc<Writes> {
        self.recent_bytes = 0;
        self.frozen = Arc::new(std::mem::take(&mut self.recent));
        self.frozen.clone()
    }

    pub fn thaw(&mut self) {
        self.frozen = Arc::default();
    }

    /// Starts keeping old values, for as long as the result lives.
    pub fn open_view(&mut self) -> Arc<Mutex<Undo>> {
        let undo = Arc::default();
        self.views.push(Arc::downgrade(&undo));
        undo
    }

    /// Whether old values are still being kept in `undo`.
    pub fn keeps(&self, undo: &Arc<Mutex<Undo>>) -> bool {
        self.views.iter().any(|view| view.as_ptr() == Arc::as_ptr(undo))
    }
}

impl Read for Table {
    fn with_value<T>(
        &self,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        match self.recent.get(key).or_else(|| self.frozen.get(key)) {
            Some(written) => written.as_deref().map(read).transpose(),
            None => self.engine.get(&prefixed(self.prefix, key))?.as_deref().map(read).transpose(),
        }
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> io::Result<()> {
        let stored = |visit: Visit<'_>| {
            let mut without_prefix =
                |key: &[u8], value: &[u8]| visit(&key[size_of::<Prefix>()..], value);
            self.engine.scan(
                &prefixed(self.prefix, from),
                &prefixed(self.prefix, until),
                &mut without_prefix,
            )
        };
        let checkpointed = |visit: Visit<'_>| scan_over(&self.frozen, (from, until), stored, visit);
        scan_over(&self.recent, (from, until), checkpointed, visit)
    }
}

/// A table as it was when a view was opened.
pub struct Earlier<'a> {
    pub table: &'a Table,
    pub undo: &'a Undo,
}

impl Read for Earlier<'_> {
    fn with_value<T>(
        &self,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        match self.undo.old.get(key) {
            Some(old) => old.as_deref().map(read).transpose(),
            None => self.table.with_value(key, read),
        }
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> io::Result<()> {
        scan_over(&self.undo.old, (from, until), |visit| self.table.scan(from, until, visit), visit)
    }
}
