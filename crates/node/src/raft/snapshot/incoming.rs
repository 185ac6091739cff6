//! Receiving snapshots.

use linkraft_rpc::calls::Refusal;
use linkraft_schema::codec;
use openraft::Snapshot;
use openraft::raft::SnapshotResponse;
use parking_lot::Mutex;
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
    installed: tokio::sync::Mutex<Option<u64>>,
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
    pub async fn take_part(&self, replica: &Replica, part: Part) -> Result<(), Refusal> {
        let pairs: Pairs = codec::from_bytes(&part.pairs).map_err(Refusal::failed)?;
        let mut transfer = if part.number == 0 {
            self.open.lock().take();
            let staged = Staged::new(replica.state.store());
            Box::new(Transfer {
                id: part.transfer,
                parts: 0,
                hasher: blake3::Hasher::new(),
                staged,
                active_at: Instant::now(),
            })
        } else {
            self.open
                .lock()
                .take_if(|open| (open.id, open.parts) == (part.transfer, part.number))
                .ok_or_else(out_of_step)?
        };
        transfer.hasher.update(&part.pairs);
        (transfer.parts, transfer.active_at) = (transfer.parts + 1, Instant::now());
        let transfer =
            replica.on_disk(move || transfer.staged.add(&pairs).map(|()| transfer)).await?;
        self.open.lock().get_or_insert(transfer);
        Ok(())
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
            let transfer = self.open.lock().take_if(|open| open.id == ending.transfer);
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
        self.open.lock().take_if(|open| open.active_at.elapsed() > WAIT);
    }
}
