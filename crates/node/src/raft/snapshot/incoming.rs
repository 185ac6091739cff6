//! Receiving snapshots.

use linkraft_rpc::calls::Refusal;
use linkraft_schema::codec;
use openraft::Snapshot;
use openraft::raft::SnapshotResponse;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Ending, Part, WAIT};
use crate::raft::Replica;
use crate::raft::state_machine::SnapshotData;
use crate::raft_types::Types;
use crate::store::{Pairs, Staged};

#[derive(Default)]
pub struct Incoming {
    /// The transfer that the replica is receiving. A new one replaces it.
    open: Mutex<Option<Box<Transfer>>>,
    /// The id of the last transfer that was installed. It is held while one is being installed.
    installed: Mutex<Option<u64>>,
}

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
    /// Says whether the part belongs to the open transfer. The latest part may come again.
    pub async fn take_part(&self, replica: &Replica, part: Part) -> Result<bool, Refusal> {
        let pairs: Pairs = codec::from_bytes(&part.pairs).map_err(Refusal::failed)?;
        let mut open = self.open.lock().await;
        if part.is_first() {
            *open = Some(Box::new(Transfer {
                id: part.transfer,
                parts: 0,
                hasher: blake3::Hasher::new(),
                staged: Staged::new(replica.state.store()),
                active_at: Instant::now(),
            }));
        }
        let is_at = |open: &Transfer, parts| (open.id, open.parts) == (part.transfer, parts);
        let Some(mut transfer) = open.take_if(|open| is_at(open, part.number)) else {
            return Ok(open
                .as_ref()
                .is_some_and(|open| is_at(open, part.number.saturating_add(1))));
        };
        transfer.hasher.update(&part.pairs);
        (transfer.parts, transfer.active_at) = (transfer.parts + 1, Instant::now());
        *open =
            Some(replica.on_disk(move || transfer.staged.add(&pairs).map(|()| transfer)).await?);
        Ok(true)
    }

    pub async fn take_ending(
        &self,
        replica: &Replica,
        ending: Ending,
    ) -> Result<SnapshotResponse<Types>, Refusal> {
        let mut installed = self.installed.lock().await;
        let is_repeated = *installed == Some(ending.transfer);
        let data = if is_repeated {
            // openraft only answers a snapshot that is no newer than what the replica has.
            SnapshotData::Local(replica.state.clone())
        } else {
            let transfer = self.open.lock().await.take_if(|open| open.id == ending.transfer);
            let whole = transfer.filter(|whole| whole.hasher.finalize() == ending.checksum);
            SnapshotData::Received(whole.ok_or_else(out_of_step)?.staged)
        };
        let snapshot = Snapshot { meta: ending.meta, snapshot: data };
        let response = replica
            .raft
            .install_full_snapshot(ending.vote, snapshot)
            .await
            .map_err(|_| Refusal::NotHere)?;
        if response.vote == ending.vote && !is_repeated {
            *installed = Some(ending.transfer);
            tracing::info!("installed a snapshot of {}", replica.group);
        }
        Ok(response)
    }

    /// Frees the space of a transfer whose sender has gone.
    pub fn drop_if_abandoned(&self) {
        if let Ok(mut open) = self.open.try_lock() {
            open.take_if(|open| open.active_at.elapsed() > WAIT);
        }
    }
}
