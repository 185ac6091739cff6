//! openraft's network traits, over the connections that all groups share.

use std::sync::Arc;
use std::time::Duration;

use linkraft_wire::cluster::Cluster;
use linkraft_wire::directory::{Group, ReplicaId, node_of};
use linkraft_wire::{calls, codec};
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

use super::snapshot::{self, Ending, Part};
use super::state_machine::SnapshotData;
use super::{Types, Vote};
use crate::halt::Halt;

/// Far longer than openraft suggests: a follower's fsync can outlast a heartbeat interval, and
/// giving up on it only sends the same entries again.
const WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    SnapshotPart(Part),
    SnapshotEnding(Ending),
}

#[derive(Clone)]
pub struct Network {
    pub cluster: Arc<Cluster>,
    pub group: Group,
    pub halt: Halt,
}

/// The way to one other replica.
pub struct Line {
    pub network: Network,
    pub to: ReplicaId,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Line;

    async fn new_client(&mut self, to: ReplicaId, _: &EmptyNode) -> Line {
        Line { network: self.clone(), to }
    }
}

impl Line {
    pub async fn send<T: DeserializeOwned>(
        &self,
        message: Message,
        wait: Duration,
    ) -> Result<T, Unreachable<Types>> {
        let call = calls::Raft {
            group: self.network.group,
            to: self.to,
            message: codec::encode(&message),
        };
        let answer = self.network.cluster.call_within(node_of(self.to), call, wait).await;
        codec::decode(&answer.map_err(|error| Unreachable::new(&error))?)
            .map_err(|error| Unreachable::new(&error))
    }
}

impl RaftNetworkV2<Types> for Line {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let answer: StreamAppendResult<Types> = self.send(Message::Append(request), WAIT).await?;
        Ok(answer.map_err(Into::into))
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
        let SnapshotData::Outgoing(view) = snapshot.snapshot else {
            return Err(ReplicationClosed::new("only a view can be sent").into());
        };
        tokio::select! {
            sent = snapshot::send(self, vote, view) => Ok(sent?),
            closed = cancel => Err(closed.into()),
        }
    }
}
