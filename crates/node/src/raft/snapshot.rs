//! Streaming a snapshot to a replica that the log can no longer catch up.
//!
//! Parts are numbered and hashed. The receiver stages them under a fresh prefix and tells openraft
//! only once the hash of the whole matches, so a broken transfer leaves the replica as it was.

use std::time::Duration;

use bytes::Bytes;
use linkraft_rpc::calls::Refusal;
use linkraft_schema::codec;
use linkraft_schema::directory::node_of;
use openraft::Snapshot;
use openraft::errors::Unreachable;
use openraft::raft::SnapshotResponse;
use openraft::type_config::alias::SnapshotMetaOf;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Replica;
use super::network::{Message, ReplicaClient};
use super::state_machine::{SnapshotData, meta_of};
use crate::fault_injection;
use crate::raft_types::{Types, Vote};
use crate::state_machine::{VIEW_LOST, View};
use crate::store::{Pairs, Staged};

/// Leaves disk and network for requests while a shard is copied.
const BYTES_PER_SECOND: f64 = 48e6;
/// The receiver may have to wait for a checkpoint before it can commit.
const WAIT: Duration = Duration::from_secs(120);

#[derive(Debug, Serialize, Deserialize)]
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    transfer: u64,
    checksum: [u8; 32],
    vote: Vote,
    meta: SnapshotMetaOf<Types>,
}

pub async fn send(
    client: &ReplicaClient,
    vote: Vote,
    mut view: Box<View>,
) -> Result<SnapshotResponse<Types>, Unreachable<Types>> {
    let (transfer, meta) = (rand::random(), meta_of(&view.header));
    let (mut hasher, mut pairs) = (blake3::Hasher::new(), Pairs::new());
    for number in 0.. {
        let (started, encoded) = (Instant::now(), codec::to_bytes(&pairs));
        let due = started + Duration::from_secs_f64(encoded.len() as f64 / BYTES_PER_SECOND);
        hasher.update(&encoded);
        client
            .send::<()>(Message::SnapshotPart(Part { transfer, number, pairs: encoded }), WAIT)
            .await?;
        if number == 0 {
            tracing::info!(
                "sending a snapshot of {} to node {}",
                client.network.group,
                node_of(client.to)
            );
        } else {
            fault_injection::crash_point("snapshot-send");
        }
        let read = client
            .network
            .cluster
            .supervisor()
            .on_disk(move || Ok((view.next_pairs()?, view)))
            .await;
        let (next, rest) = read.map_err(|fatal| Unreachable::new(&fatal))?;
        (pairs, view) = (next.ok_or_else(|| Unreachable::new(&Refusal::failed(VIEW_LOST)))?, rest);
        if pairs.is_empty() {
            break;
        }
        tokio::time::sleep_until(due).await;
    }
    drop(view);
    client
        .send(
            Message::SnapshotEnding(Ending {
                transfer,
                checksum: hasher.finalize().into(),
                vote,
                meta,
            }),
            WAIT,
        )
        .await
}

/// The transfer that a replica is receiving. A new one replaces it.
#[derive(Default)]
pub struct Incoming(Mutex<Option<Box<Transfer>>>);

struct Transfer {
    id: u64,
    parts: u64,
    hasher: blake3::Hasher,
    staged: Staged,
    active_at: Instant,
}

fn out_of_step() -> Refusal {
    Refusal::Failed("the snapshot's parts do not add up".into())
}

impl Incoming {
    pub async fn take_part(&self, replica: &Replica, part: Part) -> Result<(), Refusal> {
        let pairs: Pairs = codec::from_bytes(&part.pairs).map_err(Refusal::failed)?;
        let mut transfer = if part.number == 0 {
            self.0.lock().take();
            let staged = Staged::new(replica.state.store());
            Box::new(Transfer {
                id: part.transfer,
                parts: 0,
                hasher: blake3::Hasher::new(),
                staged,
                active_at: Instant::now(),
            })
        } else {
            self.0
                .lock()
                .take_if(|open| (open.id, open.parts) == (part.transfer, part.number))
                .ok_or_else(out_of_step)?
        };
        transfer.hasher.update(&part.pairs);
        (transfer.parts, transfer.active_at) = (transfer.parts + 1, Instant::now());
        let transfer =
            replica.on_disk(move || transfer.staged.add(&pairs).map(|()| transfer)).await?;
        self.0.lock().get_or_insert(transfer);
        Ok(())
    }

    pub async fn take_ending(
        &self,
        replica: &Replica,
        ending: Ending,
    ) -> Result<SnapshotResponse<Types>, Refusal> {
        let transfer = self.0.lock().take_if(|open| open.id == ending.transfer);
        let transfer = transfer
            .filter(|whole| whole.hasher.finalize() == ending.checksum)
            .ok_or_else(out_of_step)?;
        let snapshot =
            Snapshot { meta: ending.meta, snapshot: SnapshotData::Received(transfer.staged) };
        let response = replica
            .raft
            .install_full_snapshot(ending.vote, snapshot)
            .await
            .map_err(|_| Refusal::NotHere)?;
        if response.vote == ending.vote {
            tracing::info!("installed a snapshot of {}", replica.group);
        }
        Ok(response)
    }

    /// Frees the space of a transfer whose sender has gone.
    pub fn drop_if_abandoned(&self) {
        self.0.lock().take_if(|open| open.active_at.elapsed() > WAIT);
    }
}
