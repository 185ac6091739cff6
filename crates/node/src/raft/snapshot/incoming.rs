//! Receiving snapshots.

use std::time::Duration;

use linkraft_rpc::calls::Refusal;
use linkraft_schema::codec;
use openraft::Snapshot;
use openraft::raft::SnapshotResponse;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Arrival, Body, Ending, Meta, Part, WAIT};
use crate::raft::Replica;
use crate::raft::state_machine::SnapshotData;
use crate::raft_types::Types;
use crate::store::{Pairs, Staged};

/// A sender that has sent no part for this long has gone, and a new leader does not wait for it.
const SENDER_SILENCE: Duration = Duration::from_secs(10);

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
    meta: Option<Meta>,
    hasher: blake3::Hasher,
    staged: Staged,
    is_whole: bool,
    active_at: Instant,
}

impl Incoming {
    /// Says whether the part belongs to the open transfer. The latest part may come again.
    pub async fn take_part(&self, replica: &Replica, part: Part) -> Result<bool, Refusal> {
        let mut open = self.open.lock().await;
        if part.is_first() {
            *open = Some(Box::new(Transfer {
                id: part.transfer,
                parts: 0,
                meta: None,
                hasher: blake3::Hasher::new(),
                staged: Staged::new(replica.state.store()),
                is_whole: false,
                active_at: Instant::now(),
            }));
        }
        let is_at = |open: &Transfer, parts| (open.id, open.parts) == (part.transfer, parts);
        let Some(mut transfer) = open.take_if(|open| is_at(open, part.number)) else {
            return Ok(open
                .as_ref()
                .is_some_and(|open| is_at(open, part.number.saturating_add(1))));
        };
        match part.body {
            Body::Start => {}
            Body::Meta(meta) => transfer.meta = Some(meta),
            Body::Pairs(encoded) => {
                let pairs: Pairs = codec::from_bytes(&encoded).map_err(Refusal::failed)?;
                transfer.hasher.update(&encoded);
                let add = move || transfer.staged.add(&pairs).map(|()| transfer);
                transfer = replica.on_disk(add).await?;
            }
            Body::Checksum(sum) if transfer.hasher.finalize() == sum => transfer.is_whole = true,
            Body::Checksum(_) => return Err(Refusal::failed("the snapshot's parts do not add up")),
        }
        (transfer.parts, transfer.active_at) = (transfer.parts + 1, Instant::now());
        *open = Some(transfer);
        Ok(true)
    }

    /// The transfer that is whole, or whose parts are still coming.
    pub async fn arrival(&self) -> Option<Arrival> {
        let open = self.open.lock().await;
        let open =
            open.as_ref().filter(|it| it.is_whole || it.active_at.elapsed() < SENDER_SILENCE)?;
        Some(Arrival { transfer: open.id, meta: open.meta.clone()?, is_whole: open.is_whole })
    }

    /// Gives `None` if that transfer is neither whole nor the last one installed.
    pub async fn take_ending(
        &self,
        replica: &Replica,
        ending: Ending,
    ) -> Result<Option<SnapshotResponse<Types>>, Refusal> {
        let mut installed = self.installed.lock().await;
        // openraft would throw the snapshot away for a deposed leader, whose successor needs it.
        let vote = replica.raft.with_raft_state(|state| *state.vote_ref()).await;
        let vote = vote.map_err(|_| Refusal::NotHere)?;
        if vote > ending.vote {
            return Ok(Some(SnapshotResponse::new(vote)));
        }
        let is_repeated = *installed == Some(ending.transfer);
        let data = if is_repeated {
            // openraft only answers a snapshot that is no newer than what the replica has.
            SnapshotData::Local(replica.state.clone())
        } else {
            let mut open = self.open.lock().await;
            let whole = open.take_if(|open| open.id == ending.transfer && open.is_whole);
            let Some(whole) = whole else { return Ok(None) };
            SnapshotData::Received(whole.staged)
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
        Ok(Some(response))
    }

    /// Frees the space of a transfer whose sender has gone.
    pub fn drop_if_abandoned(&self) {
        if let Ok(mut open) = self.open.try_lock() {
            open.take_if(|open| open.active_at.elapsed() > WAIT);
        }
    }
}
