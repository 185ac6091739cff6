//! One snapshot on its way to one replica, as the sending side sees it.
//!
//! A task either sends the parts, or waits for those that an earlier leader is still sending.

use std::time::Duration;

use linkraft_rpc::calls::Refusal;
use linkraft_schema::codec;
use linkraft_schema::directory::node_of;
use openraft::errors::Unreachable;
use openraft::raft::SnapshotResponse;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Arrival, Body, Ending, Meta, Part, WAIT};
use crate::fault_injection;
use crate::raft::network::{Message, ReplicaClient};
use crate::raft::state_machine::meta_of;
use crate::raft_types::{Types, Vote};
use crate::state_machine::View;
use crate::store::Pairs;

/// Leaves disk and network for requests while a shard is copied.
const BYTES_PER_SECOND: f64 = 48e6;
/// A message that gets no answer is sent again this often, so that a broken connection costs no copy.
const RETRIES: usize = 40;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const ARRIVAL_POLL: Duration = Duration::from_millis(200);
const NOT_OPEN: &str = "it has restarted, or has begun to take another snapshot";

pub type Sent<T> = Result<T, Unreachable<Types>>;

pub fn failure(reason: &str) -> Unreachable<Types> {
    Unreachable::new(&Refusal::failed(reason))
}

/// Dropping it ends its task.
pub struct Transfer {
    id: u64,
    pub meta: Meta,
    /// Set once the receiver has all parts, or never will.
    outcome: watch::Receiver<Option<Sent<()>>>,
}

impl Transfer {
    /// Takes over the transfer that the receiver already has open, where it can, or else begins one.
    pub async fn open(client: &ReplicaClient) -> Sent<Self> {
        let arrival: Option<Arrival> = client.send(Message::SnapshotInquiry, WAIT).await?;
        match arrival.filter(|arrival| client.network.log.continues(arrival.meta.last_log_id)) {
            Some(arrival) => Self::take_over(client, arrival),
            None => Self::begin(client).await,
        }
    }

    fn take_over(client: &ReplicaClient, arrival: Arrival) -> Sent<Self> {
        // Only then is the snapshot sure to be of this replica's history. A true leader soon gets there.
        if client.network.state.summary(|summary| summary.header.applied) < arrival.meta.last_log_id
        {
            return Err(failure("it is receiving a snapshot that is newer than this replica"));
        }
        let (group, node) = (client.network.group, node_of(client.to));
        tracing::info!("taking over the snapshot of {group} that is on its way to node {node}");
        let arrives = await_arrival(client.clone(), arrival.transfer);
        Ok(Self::spawn(client, arrival.transfer, arrival.meta, arrives))
    }

    /// Opens no view until the receiver has taken the first part, as openraft keeps trying one that refuses.
    async fn begin(client: &ReplicaClient) -> Sent<Self> {
        let (id, hasher) = (rand::random(), blake3::Hasher::new());
        let mut parts = Parts { client: client.clone(), transfer: id, sent: 0, hasher };
        parts.send(Body::Start).await?;
        let state = client.network.state.clone();
        let view = client.network.cluster.supervisor().on_disk(move || state.view()).await;
        let view = view.map_err(|fatal| Unreachable::new(&fatal))?;
        let view = view.ok_or_else(|| Unreachable::new(&Refusal::NotHere))?;
        let (group, node) = (client.network.group, node_of(client.to));
        tracing::info!("sending a snapshot of {group} to node {node}");
        Ok(Self::spawn(client, id, meta_of(&view.header), parts.send_all(view)))
    }

    fn spawn(
        client: &ReplicaClient,
        id: u64,
        meta: Meta,
        work: impl Future<Output = Sent<()>> + Send + 'static,
    ) -> Self {
        let (done, outcome) = watch::channel(None);
        client.network.cluster.supervisor().spawn("send_snapshot", async move {
            tokio::select! {
                sent = work => drop(done.send_replace(Some(sent))),
                () = done.closed() => {}
            }
        });
        Self { id, meta, outcome }
    }

    pub fn is_under_way(&self) -> bool {
        self.outcome.borrow().is_none()
    }

    /// Each attempt sends its own ending, because openraft takes the answer as proof that the
    /// follower still followed this leader when the attempt began.
    pub async fn finish(
        &self,
        client: &ReplicaClient,
        vote: Vote,
    ) -> Sent<SnapshotResponse<Types>> {
        let mut updates = self.outcome.clone();
        let sent = updates.wait_for(Option::is_some).await.ok().and_then(|sent| sent.clone());
        sent.ok_or_else(|| Unreachable::new(&Refusal::NotHere))??;
        let ending =
            || Message::SnapshotEnding(Ending { transfer: self.id, vote, meta: self.meta.clone() });
        let response: Option<_> = send_with_retries(client, RETRIES, ending).await?;
        response.ok_or_else(|| failure(NOT_OPEN))
    }
}

async fn send_with_retries<T: DeserializeOwned>(
    client: &ReplicaClient,
    retries: usize,
    message: impl Fn() -> Message,
) -> Sent<T> {
    for _ in 0..retries {
        if let Ok(answer) = client.send(message(), WAIT).await {
            return Ok(answer);
        }
        sleep(RETRY_PAUSE).await;
    }
    client.send(message(), WAIT).await
}

async fn await_arrival(client: ReplicaClient, transfer: u64) -> Sent<()> {
    loop {
        let arrival: Option<Arrival> =
            send_with_retries(&client, RETRIES, || Message::SnapshotInquiry).await?;
        match arrival.filter(|arrival| arrival.transfer == transfer) {
            None => return Err(failure("its sender has gone, or the receiver has restarted")),
            Some(arrival) if arrival.is_whole => return Ok(()),
            Some(_) => sleep(ARRIVAL_POLL).await,
        }
    }
}

struct Parts {
    client: ReplicaClient,
    transfer: u64,
    sent: u64,
    hasher: blake3::Hasher,
}

impl Parts {
    async fn send(&mut self, body: Body) -> Sent<()> {
        let part = Part { transfer: self.transfer, number: self.sent, body };
        let retries = if part.is_first() { 0 } else { RETRIES };
        let message = || Message::SnapshotPart(part.clone());
        if !send_with_retries::<bool>(&self.client, retries, message).await? {
            return Err(failure(NOT_OPEN));
        }
        self.sent += 1;
        Ok(())
    }

    async fn send_pairs(&mut self, pairs: &Pairs) -> Sent<()> {
        let (started, pairs) = (Instant::now(), codec::to_bytes(pairs));
        let due = started + Duration::from_secs_f64(pairs.len() as f64 / BYTES_PER_SECOND);
        self.hasher.update(&pairs);
        self.send(Body::Pairs(pairs)).await?;
        sleep_until(due).await;
        Ok(())
    }

    /// Reads each part while the one before it is on its way.
    async fn send_all(mut self, view: View) -> Sent<()> {
        let supervisor = self.client.network.cluster.supervisor().clone();
        let read = async |mut view: View| {
            let read =
                supervisor.on_disk(move || Ok(view.next_pairs()?.map(|pairs| (pairs, view))));
            read.await.map_err(|fatal| Unreachable::new(&fatal))
        };
        self.send(Body::Meta(meta_of(&view.header))).await?;
        let mut next = read(view).await?;
        while let Some((pairs, view)) = next {
            (next, ()) = tokio::try_join!(read(view), self.send_pairs(&pairs))?;
            fault_injection::crash_point("snapshot-send");
        }
        self.send(Body::Checksum(self.hasher.finalize().into())).await
    }
}
