//! Reading a whole table as of one log index, for a snapshot, a backup or a hash.
//!
//! A view neither holds the table in memory nor stops its writes for longer than one part takes.

use std::sync::Arc;

use bytes::Bytes;
use linkraft_schema::backup::Chunk;
use linkraft_schema::codec;
use linkraft_storage::Key;
use linkraft_supervisor::{Fatal, Result};
use parking_lot::Mutex;

use super::State;
use super::export::Exporter;
use super::state::Live;
use crate::store::{Earlier, Header, Pairs, Read, Staged, Store, Undo, keys};

const PART_BYTES: usize = 256 << 10;

pub const VIEW_LOST: &str = "the shard was moved or changed too much while it was being read";

/// A table as of one log index, read once from start to end.
pub struct View {
    state: Arc<State>,
    undo: Arc<Mutex<Undo>>,
    pub header: Header,
    exporter: Exporter,
    next_key: Key,
}

impl View {
    pub(super) fn open(state: &Arc<State>, live: &mut Live) -> Result<Self> {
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

    fn read<T>(&self, read: impl FnOnce(&Earlier<'_>) -> Result<T>) -> Result<Option<T>> {
        let live = self.state.live.read();
        let table = live.machine.table();
        let is_kept = !live.is_discarded && table.keeps(&self.undo);
        is_kept.then(|| read(&Earlier { table, undo: &self.undo.lock() })).transpose()
    }

    /// The next part, which is empty at the end. `None` where the view could not be kept, because
    /// the replica was replaced or too much changed meanwhile.
    pub fn next_pairs(&mut self) -> Result<Option<Pairs>> {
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
    pub fn next_chunk(&mut self) -> Result<Option<Option<Chunk>>> {
        let Some(part) =
            self.read(|table| self.exporter.part(table, &self.next_key, PART_BYTES))?
        else {
            return Ok(None);
        };
        Ok(Some(part.map(|(saved, next_key)| {
            self.next_key = next_key;
            Chunk::new(saved)
        })))
    }

    /// Says whether the view was kept to its end.
    fn read_all(mut self, mut take: impl FnMut(&Pairs) -> Result<()>) -> Result<bool> {
        while let Some(pairs) = self.next_pairs()? {
            if pairs.is_empty() {
                return Ok(true);
            }
            take(&pairs)?;
        }
        Ok(false)
    }

    /// A hash of everything in the view.
    pub fn digest(self) -> Result<Option<[u8; 32]>> {
        let mut hasher = blake3::Hasher::new();
        let was_kept = self.read_all(|pairs| {
            hasher.update(&codec::to_bytes(pairs));
            Ok(())
        })?;
        Ok(was_kept.then(|| hasher.finalize().into()))
    }

    pub fn copy_into(self, store: &Arc<Store>) -> Result<Staged> {
        let mut staged = Staged::new(store);
        let was_kept = self.read_all(|pairs| staged.add(pairs))?;
        was_kept.then_some(staged).ok_or_else(|| Fatal::bug(VIEW_LOST))
    }
}
