//! openraft's state machine traits, over a replica's [`State`].

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::{RaftSnapshotBuilder, Snapshot, SnapshotMeta};

use crate::raft_types::{LogId, Membership, Types};
use crate::state_machine::{State, View};
use crate::store::{Header, Staged};
use linkraft_supervisor::Supervisor;

#[derive(Clone)]
pub struct StateMachine {
    pub state: Arc<State>,
    pub supervisor: Supervisor,
}

/// A snapshot is never a file: it is read out of one table and written into another.
pub enum SnapshotData {
    Outgoing(Box<View>),
    Received(Staged),
}

pub fn meta_of(header: &Header) -> SnapshotMetaOf<Types> {
    SnapshotMeta { last_log_id: header.applied, last_membership: header.membership.clone() }
}

impl StateMachine {
    /// A view of the state as it is now, with its own index.
    async fn snapshot(&self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        let state = self.state.clone();
        let view = self.supervisor.on_disk(move || state.view()).await?;
        Ok(Snapshot {
            meta: meta_of(&view.header),
            snapshot: SnapshotData::Outgoing(Box::new(view)),
        })
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        self.snapshot().await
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

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (entries, responders): (Vec<_>, Vec<_>) = entries.try_collect().await?;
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
                SnapshotData::Outgoing(view) => view.copy_into(state.store())?,
            };
            state.install(staged, meta.last_log_id, meta.last_membership)
        };
        Ok(self.supervisor.on_disk(install).await?)
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        Ok(Some(self.snapshot().await?).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}
