//! Sending snapshots.
//!
//! openraft gives a snapshot up whenever the leader's quorum is late with an answer, and starts
//! another. A large shard might never arrive like that. So the parts are sent by a task of their own,
//! and openraft's next attempt takes the same transfer up again.
//!
//! openraft goes on from the index that it was told before the attempt. What is sent is never older
//! than that, and a follower ignores entries that it has already.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use linkraft_rpc::calls::Refusal;
use linkraft_schema::codec;
use linkraft_schema::directory::{ReplicaId, node_of};
use openraft::LogIdOptionExt;
use openraft::errors::Unreachable;
use openraft::raft::SnapshotResponse;
use openraft::type_config::alias::SnapshotMetaOf;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Ending, Part, WAIT};
use crate::fault_injection;
use crate::raft::network::{Message, ReplicaClient};
use crate::raft::state_machine::meta_of;
use crate::raft_types::{Types, Vote};
use crate::state_machine::View;
use crate::store::Pairs;

/// Leaves disk and network for requests while a shard is copied.
const BYTES_PER_SECOND: f64 = 48e6;
/// How long a transfer, and the log after it, is kept once no attempt waits for it.
const LINGER: Duration = Duration::from_secs(10);
/// A part that gets no answer is sent again this often, so that a broken connection costs no copy.
const PART_RETRIES: usize = 40;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

type Meta = SnapshotMetaOf<Types>;
type Sent<T> = Result<T, Unreachable<Types>>;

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

/// Dropping it ends the task that sends the parts.
struct Transfer {
    id: u64,
    meta: Meta,
    /// Set once all parts have arrived.
    checksum: watch::Receiver<Option<Sent<[u8; 32]>>>,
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
        entries.iter().map(|(&to, entry)| (to, entry.announced.last_log_id.next_index())).collect()
    }

    pub fn drop_abandoned(&self) {
        self.0.lock().retain(|_, entry| {
            if entry.is_awaited() {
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
            !entry.is_installed && entry.transfer.meta.last_log_id >= announced.last_log_id
        });
        let transfer = match earlier {
            Some(entry) => entry.transfer,
            None => Arc::new(Transfer::begin(client).await?),
        };
        let awaited_at = Instant::now();
        let entry =
            Entry { transfer: transfer.clone(), announced, is_installed: false, awaited_at };
        self.0.lock().insert(client.to, entry);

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

impl Transfer {
    /// Opens no view until the receiver has answered, as openraft keeps trying one that is down.
    async fn begin(client: &ReplicaClient) -> Sent<Self> {
        let mut parts = Parts { transfer: rand::random(), sent: 0, hasher: blake3::Hasher::new() };
        parts.send(client, &Pairs::new()).await?;
        let (state, supervisor) =
            (client.network.state.clone(), client.network.cluster.supervisor());
        let view = supervisor.on_disk(move || state.view()).await;
        let view = view.map_err(|fatal| Unreachable::new(&fatal))?;
        let view = view.ok_or_else(|| Unreachable::new(&Refusal::NotHere))?;
        tracing::info!(
            "sending a snapshot of {} to node {}",
            client.network.group,
            node_of(client.to)
        );

        let (done, checksum) = watch::channel(None);
        let transfer = Self { id: parts.transfer, meta: meta_of(&view.header), checksum };
        let client = client.clone();
        supervisor.spawn("send_snapshot", async move {
            tokio::select! {
                sent = parts.send_all(&client, view) => drop(done.send_replace(Some(sent))),
                () = done.closed() => {}
            }
        });
        Ok(transfer)
    }

    /// Each attempt sends its own ending, because openraft takes the answer as proof that the
    /// follower still followed this leader when the attempt began.
    async fn finish(&self, client: &ReplicaClient, vote: Vote) -> Sent<SnapshotResponse<Types>> {
        let mut updates = self.checksum.clone();
        let sent = updates.wait_for(Option::is_some).await.ok().and_then(|sent| sent.clone());
        let checksum = sent.ok_or_else(|| Unreachable::new(&Refusal::NotHere))??;
        let ending = Ending { transfer: self.id, checksum, vote, meta: self.meta.clone() };
        client.send(Message::SnapshotEnding(ending), WAIT).await
    }
}

struct Parts {
    transfer: u64,
    sent: u64,
    hasher: blake3::Hasher,
}

impl Parts {
    async fn send(&mut self, client: &ReplicaClient, pairs: &Pairs) -> Sent<()> {
        let (started, pairs) = (Instant::now(), codec::to_bytes(pairs));
        let due = started + Duration::from_secs_f64(pairs.len() as f64 / BYTES_PER_SECOND);
        self.hasher.update(&pairs);
        let part = Part { transfer: self.transfer, number: self.sent, pairs };
        let mut retries = if part.is_first() { 0 } else { PART_RETRIES };
        loop {
            match client.send(Message::SnapshotPart(part.clone()), WAIT).await {
                Ok(true) => break,
                Ok(false) => {
                    let reason = "it has restarted, or has begun to take another snapshot";
                    return Err(Unreachable::new(&Refusal::failed(reason)));
                }
                Err(error) if retries == 0 => return Err(error),
                Err(_) => retries -= 1,
            }
            sleep(RETRY_PAUSE).await;
        }
        self.sent += 1;
        sleep_until(due).await;
        Ok(())
    }

    /// Reads each part while the one before it is on its way. Gives the hash of them all.
    async fn send_all(mut self, client: &ReplicaClient, view: View) -> Sent<[u8; 32]> {
        let read = async |mut view: View| {
            let supervisor = client.network.cluster.supervisor();
            let read =
                supervisor.on_disk(move || Ok(view.next_pairs()?.map(|pairs| (pairs, view))));
            read.await.map_err(|fatal| Unreachable::new(&fatal))
        };
        let mut next = read(view).await?;
        while let Some((pairs, view)) = next {
            (next, ()) = tokio::try_join!(read(view), self.send(client, &pairs))?;
            fault_injection::crash_point("snapshot-send");
        }
        Ok(self.hasher.finalize().into())
    }
}
