//! openraft's network traits, over the connections that all groups share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, Stream, StreamExt};
use linkraft_cluster::Cluster;
use linkraft_rpc::CallError;
use linkraft_rpc::calls::Refusal;
use linkraft_schema::codec;
use linkraft_schema::directory::{Group, ReplicaId};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::progress::Progress;
use super::retention::Needed;
use super::snapshot::{Ending, Outgoing, Part};
use super::spares::Spares;
use super::state_machine::SnapshotData;
use super::{GroupLog, Proposer, Resting, appends};
use crate::raft_types::{Types, Vote};
use crate::state_machine::{Checksum, State};

/// Far longer than openraft suggests: a follower's fsync can outlast a heartbeat interval, and
/// giving up on it only sends the same entries again.
const WAIT: Duration = Duration::from_secs(3);

type Answers<'a> = BoxStream<'a, appends::Answer>;

/// Sent by the place of the variant, so a new one goes last.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// With the leader's latest checksum, and the first entry that it keeps for its followers.
    Append(AppendEntriesRequest<Types>, Option<Checksum>, u64),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    SnapshotPart(Part),
    SnapshotEnding(Ending),
    /// Asks for the snapshot that the replica is receiving.
    SnapshotInquiry,
    /// This one is for the whole node, whichever of its replicas is named.
    Pulse(Vec<Resting>),
}

#[derive(Serialize, Deserialize)]
pub struct AppendReply {
    pub answer: StreamAppendResult<Types>,
    /// How many entries the follower has applied.
    pub applied: u64,
}

#[derive(Clone)]
pub struct Network {
    pub cluster: Arc<Cluster>,
    pub group: Group,
    pub state: Arc<State>,
    pub log: GroupLog,
    pub progress: Arc<Progress>,
    pub proposer: Proposer,
    pub spares: Arc<Spares>,
    /// Set while the leader keeps silent, because it has no quorum.
    pub is_muted: Arc<AtomicBool>,
    pub needed: Arc<Needed>,
    pub outgoing: Arc<Outgoing>,
}

/// Sends messages to one other replica.
#[derive(Clone)]
pub struct ReplicaClient {
    pub network: Network,
    pub to: ReplicaId,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = ReplicaClient;

    async fn new_client(&mut self, to: ReplicaId, _: &EmptyNode) -> ReplicaClient {
        ReplicaClient { network: self.clone(), to }
    }
}

impl ReplicaClient {
    pub async fn send<T: DeserializeOwned>(
        &self,
        message: Message,
        wait: Duration,
    ) -> Result<T, Unreachable<Types>> {
        let (Network { cluster, group, .. }, message) = (&self.network, codec::to_bytes(&message));
        let answer = cluster.call_replica(*group, self.to, message, wait).await;
        codec::from_bytes(&answer.map_err(|error| Unreachable::new(&error))?)
            .map_err(|error| Unreachable::new(&error))
    }
}

/// Sends a pulse to the node that holds these followers, and gives whether each confirmed its part.
pub async fn send_pulse(cluster: &Cluster, parts: &[Resting]) -> Result<Vec<bool>, CallError> {
    let Some(first) = parts.first() else { return Ok(Vec::new()) };
    let message = codec::to_bytes(&Message::Pulse(parts.into()));
    let answer = cluster.call_replica(first.group, first.to, message, WAIT).await?;
    Ok(codec::from_bytes(&answer).map_err(Refusal::failed)?)
}

impl RaftNetworkV2<Types> for ReplicaClient {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        if self.network.is_muted.load(Ordering::Relaxed) {
            return Err(Unreachable::new(&Refusal::NotLeader).into());
        }
        let checksum = self.network.state.checksums.lock().latest();
        let append = Message::Append(request, checksum, self.network.needed.announced());
        let AppendReply { answer, applied } = self.send(append, WAIT).await?;
        self.network.progress.note_applied(self.to, applied);
        Ok(answer.map_err(Into::into))
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'s, Result<Answers<'s>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let answers = appends::send_all(self, requests, option);
        Box::pin(std::future::ready(Ok(answers.boxed())))
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send(Message::PreVote(request), WAIT).await?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send(Message::Vote(request), WAIT).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.send(Message::TransferLeader(request), WAIT).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            sent = self.network.outgoing.send(self, vote, snapshot.meta) => Ok(sent?),
            closed = cancel => Err(closed.into()),
        }
    }
}
