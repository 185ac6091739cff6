//! The types that openraft is instantiated with. The log and the store hold some of them.

use std::fmt;

use bytes::Bytes;
use openraft::EntryPayload;
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};

openraft::declare_raft_types!(
    pub Types:
        D = Payload,
        R = Bytes,
        Node = openraft::EmptyNode,
);

pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = alias::StoredMembershipOf<Types>;

/// An encoded command. The router encodes it once, and only applying decodes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Payload(pub Bytes);

/// Shows only the size, so that no log line can hold a destination.
impl fmt::Display for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Roughly what an entry takes in memory.
pub fn weight(entry: &Entry) -> usize {
    let payload =
        if let EntryPayload::Normal(payload) = &entry.payload { payload.0.len() } else { 0 };
    size_of::<Entry>() + payload
}
