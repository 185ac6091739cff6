//! openraft's state machine traits, over a replica's [`State`].

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use linkraft_supervisor::{Fatal, Supervisor};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::{RaftSnapshotBuilder, Snapshot, SnapshotMeta};

use super::Outgoing;
use crate::raft_types::{Entry, LogId, Membership, Types, weight};
use crate::state_machine::State;
use crate::store::{Header, Staged};

/// About how much is applied in one turn. A replica that is catching up is handed a long backlog at
/// once, and must let reads, checkpoints and the other groups on its thread in between.
const TURN_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct StateMachine {
    pub state: Arc<State>,
    pub outgoing: Arc<Outgoing>,
    pub supervisor: Supervisor,
}

/// A snapshot is never a file: it is read out of one table and written into another.
pub enum SnapshotData {
    /// A replica of this node, which holds at least what the snapshot's metadata says. openraft
    /// asks for many snapshots that it never sends, so nothing is opened until one is read.
    Local(Arc<State>),
    Received(Staged),
}

pub fn meta_of(header: &Header) -> SnapshotMetaOf<Types> {
    SnapshotMeta { last_log_id: header.applied, last_membership: header.membership.clone() }
}

impl StateMachine {
    fn snapshot(&self) -> SnapshotOf<Types, SnapshotData> {
        let meta = self.state.summary(|summary| meta_of(&summary.header));
        Snapshot { meta, snapshot: SnapshotData::Local(self.state.clone()) }
    }

    async fn apply_turn(&self, turn: Vec<EntryResponder<Types>>) -> io::Result<()> {
        let (entries, responders): (Vec<Entry>, Vec<_>) = turn.into_iter().unzip();
        let answers = self
            .state
            .apply_in_turn(entries)
            .await
            .inspect_err(|error| self.supervisor.fail(error.clone()))?;
        for (responder, answer) in responders.into_iter().zip(answers) {
            if let Some(responder) = responder {
                responder.send(answer);
            }
        }
        Ok(())
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        Ok(self.snapshot())
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        Ok(self
            .state
            .summary(|summary| (summary.header.applied, summary.header.membership.clone())))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut turn, mut bytes) = (Vec::new(), 0);
        while let Some(next) = entries.try_next().await? {
            if bytes >= TURN_BYTES {
                self.apply_turn(std::mem::take(&mut turn)).await?;
                bytes = 0;
            }
            bytes += weight(&next.0);
            turn.push(next);
        }
        self.apply_turn(turn).await
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        data: SnapshotData,
    ) -> io::Result<()> {
        let (state, meta) = (self.state.clone(), meta.clone());
        let install = move || {
            let staged = match data {
                SnapshotData::Received(staged) => staged,
                SnapshotData::Local(source) => {
                    let view =
                        source.view()?.ok_or_else(|| Fatal::bug("the replica was discarded"));
                    view?.copy_into(state.store())?
                }
            };
            state.install(staged, meta.last_log_id, meta.last_membership)
        };
        Ok(self.supervisor.on_disk(install).await?)
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        let mut snapshot = self.snapshot();
        snapshot.meta = self.outgoing.interrupted().unwrap_or(snapshot.meta);
        Ok(Some(snapshot).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}
