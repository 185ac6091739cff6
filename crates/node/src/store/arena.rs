//! Writes packed one after another in large blocks of memory.
//!
//! That spares each write an allocation, and puts a key beside its value, so that a checkpoint finds
//! both with one miss of the processor's cache. Nothing is freed until the whole arena is.

use linkraft_storage::Write;

/// Each block is as large as all before it, within these bounds, so that an idle group's is small.
const SMALLEST_BLOCK_BYTES: usize = 512;
const LARGEST_BLOCK_BYTES: usize = 64 << 10;
/// Stands in for the length of the value where a write removes its key.
const REMOVED: u32 = u32::MAX;

/// Where a write is. Limits on commands keep every key and value far below 4 GiB.
#[derive(Clone, Copy)]
pub struct Place {
    block: u32,
    offset: u32,
    key_bytes: u32,
    value_bytes: u32,
}

#[derive(Clone, Default)]
pub struct Arena {
    blocks: Vec<Vec<u8>>,
    bytes: usize,
}

impl Arena {
    /// The memory that the blocks take, but for the room that is left in the last.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, (key, value): Write<'_>) -> Place {
        let needed = key.len() + value.map_or(0, <[u8]>::len);
        let room = self.blocks.last().map(|block| block.capacity() - block.len());
        if room.is_none_or(|room| room < needed) {
            self.bytes += room.unwrap_or(0);
            let usual = self.bytes.clamp(SMALLEST_BLOCK_BYTES, LARGEST_BLOCK_BYTES);
            self.blocks.push(Vec::with_capacity(usual.max(needed)));
        }
        let last = self.blocks.len() - 1;
        let block = &mut self.blocks[last];
        let offset = block.len() as u32;
        block.extend_from_slice(key);
        block.extend_from_slice(value.unwrap_or_default());
        self.bytes += needed;
        let value_bytes = value.map_or(REMOVED, |value| value.len() as u32);
        Place { block: last as u32, offset, key_bytes: key.len() as u32, value_bytes }
    }

    pub fn get(&self, place: Place) -> Write<'_> {
        let write = &self.blocks[place.block as usize][place.offset as usize..];
        let (key, rest) = write.split_at(place.key_bytes as usize);
        (key, (place.value_bytes != REMOVED).then(|| &rest[..place.value_bytes as usize]))
    }
}
