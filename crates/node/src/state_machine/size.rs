//! Estimating a shard's size, by which it splits.
//!
//! Links lie in order of hash, so a table's first few are a fair sample of all.

use linkraft_storage::Key;
use linkraft_supervisor::Result;

use crate::store::{Read, keys};

const SAMPLED_LINKS: u64 = 64;
/// A link's share of the list index, and what the engine adds to its key and value.
const OVERHEAD_BYTES: u64 = 24;
/// What is assumed until a table has had a checkpoint with links.
const USUAL_LINK_BYTES: u64 = 150;

/// The mean size of a link in `table`, with its statistics.
pub fn link_bytes(table: &impl Read) -> Result<u64> {
    let (mut links, mut bytes, mut last) = (0, 0, Key::new());
    table.scan(&[keys::LINK], &[keys::LINK + 1], &mut |key, value| {
        (links, bytes, last) = (links + 1, bytes + key.len() + value.len(), key.into());
        Ok(links < SAMPLED_LINKS)
    })?;
    let Some((_, link)) = last.split_first() else { return Ok(USUAL_LINK_BYTES) };
    table.scan(&[keys::TALLY], &keys::join(&[&[keys::TALLY], link, &[0]]), &mut |key, value| {
        bytes += key.len() + value.len();
        Ok(true)
    })?;
    Ok(bytes as u64 / links + OVERHEAD_BYTES)
}
