//! Streaming a snapshot to a replica that the log can no longer catch up.
//!
//! Parts are numbered and hashed. The receiver stages them under a fresh prefix and tells openraft
//! only once the hash of the whole matches, so a broken transfer leaves the replica as it was.
//!
//! A snapshot holds only committed entries, so any replica may send its parts. Only the ending must
//! come from the leader, which need not be the one that began the transfer.

mod incoming;
mod outgoing;
mod transfer;

use std::time::Duration;

use bytes::Bytes;
pub use incoming::Incoming;
use openraft::type_config::alias::SnapshotMetaOf;
pub use outgoing::Outgoing;
use serde::{Deserialize, Serialize};

use crate::raft_types::{Types, Vote};

/// The receiver may have to wait for a checkpoint before it can commit.
const WAIT: Duration = Duration::from_secs(120);

type Meta = SnapshotMetaOf<Types>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    transfer: u64,
    number: u64,
    body: Body,
}

/// A transfer's parts come in this order, with any number of `Pairs`.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Body {
    Start,
    Meta(Meta),
    /// Encoded `Pairs`.
    Pairs(Bytes),
    /// The hash of all the pairs.
    Checksum([u8; 32]),
}

impl Part {
    pub fn is_first(&self) -> bool {
        matches!(self.body, Body::Start)
    }
}

/// A transfer as its receiver describes it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Arrival {
    transfer: u64,
    meta: Meta,
    is_whole: bool,
}

/// Has a whole transfer installed. It may be sent again, under a later vote too.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    transfer: u64,
    vote: Vote,
    meta: Meta,
}
