//! Filling a new table in parts, as a snapshot or an upgrade does.

use std::sync::Arc;

use bytes::Bytes;
use linkraft_schema::codec;
use linkraft_storage::Prefix;
use linkraft_supervisor::Result;

use super::overlay::Overlay;
use super::{Header, Store, keys};
use crate::fault_injection;

/// Each commit syncs, so parts are gathered first.
const STAGED_BYTES: usize = 8 << 20;

/// Keys and values, in order. The same for every engine.
pub type Pairs = Vec<(Bytes, Bytes)>;

/// A table on its way in. Dropped unfinished, it is deleted.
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

    pub fn add(&mut self, pairs: &Pairs) -> Result<()> {
        pairs.iter().try_for_each(|(key, value)| self.put(key, value))
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.writes.insert((key, Some(value)));
        if self.writes.bytes() >= STAGED_BYTES.min(self.store.checkpoint_bytes) {
            self.commit()?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.store.commit_at_once(vec![(
            self.prefix,
            std::mem::replace(&mut self.writes, Overlay::ordered()).sorted(),
        )])?;
        fault_injection::crash_point("snapshot-install");
        Ok(())
    }

    /// Makes the table count, durably.
    pub fn finish(mut self, header: &Header) -> Result<Prefix> {
        self.writes.insert((keys::HEADER, Some(&codec::encode(header))));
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
