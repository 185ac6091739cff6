//! Linkraft's side of openraft: its types, its settings, and the traits that it calls.

mod network;
mod snapshot;
mod state_machine;

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use linkraft_wire::directory::Group;
pub use network::{Message, Network};
use openraft::type_config::alias;
use openraft::{Config, EntryPayload, SnapshotPolicy};
use serde::{Deserialize, Serialize};
pub use snapshot::Incoming;
pub use state_machine::StateMachine;

openraft::declare_raft_types!(
    pub Types:
        D = Payload,
        R = Bytes,
        Node = openraft::EmptyNode,
);

pub type Raft = openraft::Raft<Types, StateMachine>;
pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = alias::StoredMembershipOf<Types>;

/// One timer drives every group's heartbeats, so that they share their writes to each peer.
pub const TICK: Duration = Duration::from_millis(100);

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

pub fn config(group: Group) -> Config {
    Config {
        cluster_name: group.to_string(),
        enable_tick: false,
        // Just under the tick, so that a tick that comes a little early still finds one due.
        heartbeat_interval: TICK.as_millis() as u64 * 8 / 10,
        // Replication proves as much as a heartbeat does.
        heartbeat_min_interval: Some(50),
        // A follower waits for the maximum and then a random time-out: 650 to 800 ms.
        election_timeout_min: 250,
        election_timeout_max: 400,
        enable_pre_vote: Some(true),
        // A leader that can send but not hear goes quiet, so that its followers elect another.
        quorum_loss_probe_interval: Some(1000),
        backoff: Some("25ms 50ms 100ms ...200ms".into()),
        // Messages are bounded in bytes by the log reader.
        max_payload_entries: 1024,
        // Checkpoints decide when the log is purged; see `upkeep`.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        api_channel_size: Some(1024),
        notification_channel_size: Some(1024),
        allow_log_reversion: Some(false),
        ..Config::default()
    }
}
