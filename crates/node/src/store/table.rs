//! One replica's keys and values: recent writes in memory, over its prefix in the engine.
//!
//! Writes reach the engine only at a checkpoint, sorted and in bulk. Until then the log holds them.

use std::sync::{Arc, Weak};

use linkraft_schema::codec::{self, Versioned};
use linkraft_supervisor::Result;
use parking_lot::Mutex;
use serde::Serialize;

use super::overlay::Overlay;
use linkraft_storage::{Engine, Key, Prefix, Visit, prefixed};

/// A view that needs more old values than this is given up; its reader starts again.
const UNDO_BYTES: usize = 128 << 20;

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
    prefix: Prefix,
    recent: Overlay,
    /// The writes that a checkpoint is committing. They hide its progress from readers.
    frozen: Arc<Overlay>,
    views: Vec<Weak<Mutex<Undo>>>,
}

/// The value that each key changed since a view was opened had then.
pub type Undo = Overlay;

impl Table {
    pub fn new(engine: Arc<dyn Engine>, prefix: Prefix) -> Self {
        Self {
            engine,
            prefix,
            recent: Overlay::default(),
            frozen: Arc::default(),
            views: Vec::new(),
        }
    }

    pub fn prefix(&self) -> Prefix {
        self.prefix
    }

    pub fn recent_bytes(&self) -> usize {
        self.recent.bytes()
    }

    pub fn put(&mut self, key: Key, value: &(impl Versioned + Serialize)) -> Result<()> {
        thread_local!(static SCRATCH: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) });
        let encoded = SCRATCH.with_borrow_mut(|scratch| {
            scratch.clear();
            codec::encode_into(value, scratch);
            scratch[..].into()
        });
        self.write(key, Some(encoded))
    }

    pub fn remove(&mut self, key: Key) -> Result<()> {
        self.write(key, None)
    }

    fn write(&mut self, key: Key, value: Option<Box<[u8]>>) -> Result<()> {
        self.views
            .retain(|view| view.upgrade().is_some_and(|undo| undo.lock().bytes() <= UNDO_BYTES));
        for undo in self.views.iter().filter_map(Weak::upgrade) {
            let mut undo = undo.lock();
            if undo.get(&key).is_none() {
                undo.insert(key.clone(), self.with_value(&key, |value| Ok(value.into()))?);
            }
        }
        self.recent.insert(key, value);
        Ok(())
    }

    /// Hands the recent writes to a checkpoint, which calls [`Self::thaw`] once they are committed.
    pub fn freeze(&mut self) -> Arc<Overlay> {
        let next = self.recent.successor();
        self.frozen = Arc::new(std::mem::replace(&mut self.recent, next));
        self.frozen.clone()
    }

    pub fn thaw(&mut self) {
        self.frozen = Arc::default();
    }

    /// Starts keeping old values, for as long as the result lives.
    pub fn open_view(&mut self) -> Arc<Mutex<Undo>> {
        let undo = Arc::new(Mutex::new(Undo::ordered()));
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
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.recent.get(key).or_else(|| self.frozen.get(key)) {
            Some(written) => written.map(read).transpose(),
            None => self.engine.get(&prefixed(self.prefix, key))?.as_deref().map(read).transpose(),
        }
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()> {
        let stored = |visit: Visit<'_>| {
            let mut without_prefix =
                |key: &[u8], value: &[u8]| visit(&key[size_of::<Prefix>()..], value);
            self.engine.scan(
                &prefixed(self.prefix, from),
                &prefixed(self.prefix, until),
                &mut without_prefix,
            )
        };
        let checkpointed = |visit: Visit<'_>| self.frozen.scan_over((from, until), stored, visit);
        self.recent.scan_over((from, until), checkpointed, visit)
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
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.undo.get(key) {
            Some(old) => old.map(read).transpose(),
            None => self.table.with_value(key, read),
        }
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()> {
        self.undo.scan_over((from, until), |visit| self.table.scan(from, until, visit), visit)
    }
}
