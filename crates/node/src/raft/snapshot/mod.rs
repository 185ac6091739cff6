//! Streaming a snapshot to a replica that the log can no longer catch up.
//!
//! Parts are numbered and hashed. The receiver stages them under a fresh prefix and tells openraft
//! only once the hash of the whole matches, so a broken transfer leaves the replica as it was.

mod incoming;
mod outgoing;

use std::time::Duration;

use bytes::Bytes;
pub use incoming::Incoming;
use openraft::type_config::alias::SnapshotMetaOf;
pub use outgoing::Outgoing;
use serde::{Deserialize, Serialize};

use crate::raft_types::{Types, Vote};

/// The receiver may have to wait for a checkpoint before it can commit.
const WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    transfer: u64,
    /// Part 0 is empty, and starts the transfer.
    number: u64,
    /// Encoded `Pairs`.
    pairs: Bytes,
}

impl Part {
    pub fn is_first(&self) -> bool {
        self.number == 0
    }
}

/// It may be sent again, under a later vote too.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    transfer: u64,
    checksum: [u8; 32],
    vote: Vote,
    meta: SnapshotMetaOf<Types>,
}
