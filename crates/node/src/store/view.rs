//! Moving a whole table in parts: out of a fixed [`View`], and into a [`Staged`] prefix.
//!
//! Neither holds the table in memory or stops its writes for longer than one part takes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use linkraft_wire::calls::Chunk;
use linkraft_wire::codec;
use linkraft_wire::saved::Saved;
use parking_lot::Mutex;

use super::overlay::Overlay;
use super::state::Live;
use super::table::{Earlier, Undo};
use super::{Header, Read, State, Store};
use crate::engine::{Key, Prefix};
use crate::fault;
use crate::machine::{Exporter, keys};

const PART_BYTES: usize = 256 << 10;
/// Each commit syncs, so parts are gathered first.
const STAGED_BYTES: usize = 8 << 20;

pub const VIEW_LOST: &str = "the shard was moved or changed too much while it was being read";

/// Keys and values, in order. The same for every engine.
pub type Pairs = Vec<(Bytes, Bytes)>;

/// A table as of one log index, read once from start to end.
pub struct View {
    state: Arc<State>,
    undo: Arc<Mutex<Undo>>,
    pub header: Header,
    exporter: Exporter,
    next_key: Key,
}

impl View {
    pub(super) fn open(state: &Arc<State>, live: &mut Live) -> io::Result<Self> {
        let undo = live.machine.whole_table()?.open_view();
        let (header, exporter) = (live.header.clone(), live.machine.exporter());
        Ok(Self {
            state: state.clone(),
            undo,
            header,
            exporter,
            next_key: keys::after(keys::HEADER),
        })
    }

    fn read<T>(&self, read: impl FnOnce(&Earlier<'_>) -> io::Result<T>) -> io::Result<Option<T>> {
        let live = self.state.live.read();
        let table = live.machine.table();
        let is_kept = !live.is_discarded && table.keeps(&self.undo);
        is_kept.then(|| read(&Earlier { table, undo: &self.undo.lock() })).transpose()
    }

    /// The next part, which is empty at the end. `None` where the view could not be kept, because
    /// the replica was replaced or too much changed meanwhile.
    pub fn next_pairs(&mut self) -> io::Result<Option<Pairs>> {
        let pairs = self.read(|table| {
            let (mut pairs, mut bytes) = (Pairs::new(), 0);
            table.scan(&self.next_key, keys::END, &mut |key, value| {
                pairs.push((Bytes::copy_from_slice(key), Bytes::copy_from_slice(value)));
                bytes += key.len() + value.len();
                Ok(bytes < PART_BYTES)
            })?;
            Ok(pairs)
        })?;
        if let Some((last, _)) = pairs.as_ref().and_then(|pairs| pairs.last()) {
            self.next_key = keys::after(last);
        }
        Ok(pairs)
    }

    /// The next part as a backup holds it. The outer `None` is as for [`Self::next_pairs`], and
    /// the inner one is the end.
    pub fn next_chunk(&mut self) -> io::Result<Option<Option<Chunk>>> {
        let Some(part) =
            self.read(|table| self.exporter.part(table, &self.next_key, PART_BYTES))?
        else {
            return Ok(None);
        };
        Ok(Some(part.map(|(saved, next_key)| {
            self.next_key = next_key;
            let links =
                saved.iter().filter(|item| matches!(item, Saved::Link { .. })).count() as u32;
            Chunk { links, payload: codec::encode(&saved) }
        })))
    }

    /// Says whether the view was kept to its end.
    fn read_all(mut self, mut take: impl FnMut(&Pairs) -> io::Result<()>) -> io::Result<bool> {
        while let Some(pairs) = self.next_pairs()? {
            if pairs.is_empty() {
                return Ok(true);
            }
            take(&pairs)?;
        }
        Ok(false)
    }

    /// A hash of everything in the view.
    pub fn digest(self) -> io::Result<Option<[u8; 32]>> {
        let mut hasher = blake3::Hasher::new();
        let was_kept =
            self.read_all(|pairs| io::Write::write_all(&mut hasher, &codec::encode(pairs)))?;
        Ok(was_kept.then(|| hasher.finalize().into()))
    }

    pub fn copy_into(self, store: &Arc<Store>) -> io::Result<Staged> {
        let mut staged = Staged::new(store);
        let was_kept = self.read_all(|pairs| staged.add(pairs))?;
        was_kept.then_some(staged).ok_or_else(|| io::Error::other(VIEW_LOST))
    }
}

/// A snapshot on its way in. Dropped unfinished, it is deleted.
pub struct Staged {
    store: Arc<Store>,
    prefix: Prefix,
    writes: Overlay,
    is_finished: bool,
}

impl Staged {
    pub fn new(store: &Arc<Store>) -> Self {
        Self {
            store: store.clone(),
            prefix: store.new_prefix(),
            writes: Overlay::ordered(),
            is_finished: false,
        }
    }

    pub fn add(&mut self, pairs: &Pairs) -> io::Result<()> {
        for (key, value) in pairs {
            self.writes.insert(key[..].into(), Some(value[..].into()));
        }
        if self.writes.bytes() >= STAGED_BYTES.min(self.store.checkpoint_bytes) {
            self.commit()?;
        }
        Ok(())
    }

    fn commit(&mut self) -> io::Result<()> {
        self.store.pace.allow(Duration::ZERO);
        self.store.commit(vec![(
            self.prefix,
            std::mem::replace(&mut self.writes, Overlay::ordered()).sorted(),
        )])?;
        fault::crash_point("snapshot-install");
        Ok(())
    }

    pub(super) fn finish(mut self, header: &Header) -> io::Result<Prefix> {
        self.writes.insert(keys::HEADER.into(), Some(codec::encode(header)[..].into()));
        self.is_finished = true;
        self.commit().map(|()| self.prefix)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_finished {
            self.store.discard(self.prefix);
        }
    }
}
