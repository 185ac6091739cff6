//! Keeping a transfer going through openraft's attempts to send a snapshot.
//!
//! openraft gives a snapshot up whenever the leader's quorum is late with an answer, and starts
//! another. A large shard might never arrive like that. So the parts are sent by a task of their own,
//! and openraft's next attempt takes the same transfer up again. The task outlasts the lead too, and the
//! next leader takes its transfer over.
//!
//! openraft goes on from the index that it was told before the attempt. What is sent is never older
//! than that, and a follower ignores entries that it has already.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use linkraft_core::limits::FOLLOWER_GRACE;
use linkraft_schema::directory::{ReplicaId, node_of};
use openraft::LogIdOptionExt;
use openraft::raft::SnapshotResponse;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Meta;
use super::transfer::{Sent, Transfer, failure};
use crate::raft::network::ReplicaClient;
use crate::raft_types::{Types, Vote};

/// How long a transfer that has ended, and the log after it, is kept once no attempt waits for it.
const LINGER: Duration = Duration::from_secs(10);

/// A replica's transfers, by their receivers.
#[derive(Default)]
pub struct Outgoing(Mutex<BTreeMap<ReplicaId, Entry>>);

struct Entry {
    /// Shared with the attempt that waits for it, if there is one.
    transfer: Arc<Transfer>,
    /// What openraft was told that the snapshot holds.
    announced: Meta,
    is_installed: bool,
    awaited_at: Instant,
}

impl Entry {
    fn is_awaited(&self) -> bool {
        Arc::strong_count(&self.transfer) > 1
    }
}

impl Outgoing {
    /// What to announce to openraft so that every interrupted transfer can be taken up again.
    pub fn interrupted(&self) -> Option<Meta> {
        let entries = self.0.lock();
        let idle = entries.values().filter(|entry| !entry.is_installed && !entry.is_awaited());
        idle.map(|entry| &entry.announced).min_by_key(|meta| meta.last_log_id).cloned()
    }

    /// For each receiver, the first entry that it will be sent after its snapshot.
    pub fn resume_points(&self) -> Vec<(ReplicaId, u64)> {
        let entries = self.0.lock();
        // Once a receiver has its snapshot, the log is kept for it as for any other follower.
        let counts =
            |entry: &Entry| !entry.is_installed || entry.awaited_at.elapsed() < FOLLOWER_GRACE;
        let counted = entries.iter().filter(|(_, entry)| counts(entry));
        counted.map(|(&to, entry)| (to, entry.announced.last_log_id.next_index())).collect()
    }

    pub fn drop_abandoned(&self) {
        self.0.lock().retain(|_, entry| {
            if entry.is_awaited() || entry.transfer.is_under_way() {
                entry.awaited_at = Instant::now();
            }
            entry.awaited_at.elapsed() < LINGER
        });
    }

    /// One attempt to give the client's replica everything up to `announced`.
    pub async fn send(
        &self,
        client: &ReplicaClient,
        vote: Vote,
        announced: Meta,
    ) -> Sent<SnapshotResponse<Types>> {
        let earlier = self.0.lock().remove(&client.to).filter(|entry| {
            !entry.is_installed && client.network.log.continues(entry.transfer.meta.last_log_id)
        });
        let transfer = match earlier {
            Some(entry) => entry.transfer,
            None => Arc::new(Transfer::open(client).await?),
        };
        let is_older = transfer.meta.last_log_id < announced.last_log_id;
        let announced = if is_older { transfer.meta.clone() } else { announced };
        let awaited_at = Instant::now();
        let entry =
            Entry { transfer: transfer.clone(), announced, is_installed: false, awaited_at };
        self.0.lock().insert(client.to, entry);
        if is_older {
            return Err(failure("the next attempt must announce the older snapshot"));
        }

        let response = transfer.finish(client, vote).await;
        let mut entries = self.0.lock();
        if let Err(error) = &response {
            let (group, node) = (client.network.group, node_of(client.to));
            tracing::info!("the snapshot of {group} did not reach node {node}: {error}");
            entries.remove(&client.to);
        } else if let Some(entry) = entries.get_mut(&client.to) {
            (entry.is_installed, entry.awaited_at) = (true, Instant::now());
        }
        response
    }
}
