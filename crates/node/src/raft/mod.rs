//! One replica of one group: openraft, with its settings and the traits that it calls.

mod appends;
mod conflict;
mod failover;
mod log;
mod membership;
mod network;
mod progress;
mod proposer;
mod replica;
mod rest;
mod retention;
mod snapshot;
mod spares;
mod state_machine;

use std::time::Duration;

use linkraft_schema::directory::Group;
pub use log::{GroupLog, Log};
pub use network::{Message, Network, send_pulse};
use openraft::{Config, SnapshotPolicy};
pub use proposer::Proposer;
pub use replica::Replica;
pub use rest::Resting;
pub use snapshot::Outgoing;
pub use state_machine::StateMachine;

use crate::raft_types::Types;

pub type Raft = openraft::Raft<Types, StateMachine>;

/// One timer drives every group's heartbeats, so that they share their writes to each peer.
pub const TICK: Duration = Duration::from_millis(100);
/// For this long after it has heard from its leader, a follower supports no election.
const LEASE: Duration = Duration::from_millis(400);

pub fn config(group: Group) -> Config {
    Config {
        cluster_name: group.to_string(),
        enable_tick: false,
        // Just under the tick, so that a tick that comes a little early still finds one due.
        heartbeat_interval: TICK.as_millis() as u64 * 8 / 10,
        // Replication proves as much as a heartbeat does.
        heartbeat_min_interval: Some(50),
        // A follower waits for the lease and then a random time-out: 650 to 800 ms.
        election_timeout_min: 250,
        election_timeout_max: LEASE.as_millis() as u64,
        enable_pre_vote: Some(true),
        // `failover` does this job.
        quorum_loss_probe_interval: None,
        backoff: Some("25ms 50ms 100ms ...200ms".into()),
        // Messages are bounded in bytes by the log reader.
        max_payload_entries: 1024,
        // Checkpoints decide when the log is purged; see `tasks::checkpoints`.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        api_channel_size: Some(1024),
        notification_channel_size: Some(1024),
        allow_log_reversion: Some(false),
        ..Config::default()
    }
}
