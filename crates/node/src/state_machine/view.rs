//! Reading a whole table as of one log index, for a snapshot, a backup or a hash.
//!
//! A view shares no lock with its replica. It never holds up applying, and it can be read to its end
//! however much is written meanwhile, even if the replica moves away.

use std::sync::Arc;

use bytes::Bytes;
use linkraft_core::shard::LinkKey;
use linkraft_schema::backup::Chunk;
use linkraft_schema::codec;
use linkraft_storage::Key;
use linkraft_supervisor::Result;

use super::Machine;
use super::export::Exporter;
use crate::store::keys::Parts;
use crate::store::{Header, Pairs, Read, Staged, Store, TableSnapshot, keys};

const PART_BYTES: usize = 256 << 10;

/// A table as of one log index, read once from start to end.
pub struct View {
    table: TableSnapshot,
    pub header: Header,
    exporter: Exporter,
    next_key: Key,
}

impl View {
    pub(super) fn open(machine: &mut Machine, header: &Header) -> Result<Self> {
        Ok(Self {
            table: machine.whole_table()?.snapshot(),
            header: header.clone(),
            exporter: machine.exporter(),
            next_key: keys::after(keys::HEADER),
        })
    }

    /// The next part, or `None` at the end.
    pub fn next_pairs(&mut self) -> Result<Option<Pairs>> {
        let (mut pairs, mut bytes) = (Pairs::new(), 0);
        self.table.for_scans().scan(&self.next_key, keys::END, &mut |key, value| {
            pairs.push((Bytes::copy_from_slice(key), Bytes::copy_from_slice(value)));
            bytes += key.len() + value.len();
            Ok(bytes < PART_BYTES)
        })?;
        let Some((last, _)) = pairs.last() else { return Ok(None) };
        self.next_key = keys::after(last);
        Ok(Some(pairs))
    }

    /// The next part as a backup holds it, or `None` at the end.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let part = self.exporter.part(self.table.for_scans(), &self.next_key, PART_BYTES)?;
        Ok(part.map(|(saved, next_key)| {
            self.next_key = next_key;
            Chunk::new(saved)
        }))
    }

    /// The keys of the next links, or none at the end.
    pub fn next_link_keys(&mut self) -> Result<Vec<LinkKey>> {
        let (mut found, mut bytes) = (Vec::new(), 0);
        let from = std::cmp::max(&self.next_key[..], &[keys::LINK]);
        self.table.for_scans().scan(from, &[keys::LINK + 1], &mut |key, _| {
            found.push(Parts(&key[1..]).link()?);
            bytes += key.len();
            Ok(bytes < PART_BYTES)
        })?;
        if let Some(last) = found.last() {
            self.next_key = keys::after(&keys::of_link(keys::LINK, last));
        }
        Ok(found)
    }

    /// A hash of everything in the view.
    pub fn digest(mut self) -> Result<[u8; 32]> {
        let mut hasher = blake3::Hasher::new();
        while let Some(pairs) = self.next_pairs()? {
            hasher.update(&codec::to_bytes(&pairs));
        }
        Ok(hasher.finalize().into())
    }

    pub fn copy_into(mut self, store: &Arc<Store>) -> Result<Staged> {
        let mut staged = Staged::new(store);
        while let Some(pairs) = self.next_pairs()? {
            staged.add(&pairs)?;
        }
        Ok(staged)
    }
}
