//! Tests that span the log, the store and the state machine, on real files.

mod bounds;
mod decoders;
mod machine;
mod model;
mod splits;
mod storage;
mod versions;

use std::sync::Arc;
use std::time::Duration;

use linkraft_core::api::KeyId;
use linkraft_core::shard::LinkKey;
use linkraft_core::time::Time;
use linkraft_schema::codec;
use linkraft_schema::command::{Command, CommandHeader, Create, Naming, Op, RequestId};
use linkraft_schema::link::Record;
use linkraft_schema::outcome::{Applied, Outcome};
use linkraft_schema::split::{Cut, Split};
use linkraft_schema::version::ClusterVersion;
use linkraft_storage::{EngineKind, Watermark};
use openraft::{EntryPayload, LogIdOptionExt};
use tempfile::TempDir;

use crate::raft_types::{Entry, Payload, Types};
use crate::state_machine::State;
use crate::store::Store;

const ENGINES: [EngineKind; 2] = [EngineKind::Sled, EngineKind::Fjall];
const REPLICA: u64 = 1;

/// One replica's state on disk, with the log that it was given kept in memory.
struct Bench {
    state: Arc<State>,
    log: Vec<Entry>,
    engine: EngineKind,
    folder: TempDir,
}

fn open_state(folder: &TempDir, engine: EngineKind) -> linkraft_supervisor::Result<Arc<State>> {
    open_replica(folder, engine, REPLICA)
}

fn open_replica(
    folder: &TempDir,
    engine: EngineKind,
    replica: u64,
) -> linkraft_supervisor::Result<Arc<State>> {
    let (store, tables) = Store::open(&folder.path().join("state"), engine, 8 << 20)?;
    State::open(&store, replica, tables.get(&replica).copied())
}

fn encode_command(request: Option<RequestId>, now: Time, ops: Vec<Op>) -> bytes::Bytes {
    let header = CommandHeader { cluster_version: ClusterVersion::OLDEST_RUNNING, request, now };
    codec::encode(&Command { header, ops })
}

fn entry(
    index: u64,
    payload: EntryPayload<Payload, openraft::Membership<u64, openraft::EmptyNode>>,
) -> Entry {
    Entry { log_id: openraft::testing::log_id::<Types>(1, 1, index), payload }
}

impl Bench {
    fn new(engine: EngineKind) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Watermark::create(&folder.path().join("state")).unwrap();
        Self { state: open_state(&folder, engine).unwrap(), log: Vec::new(), engine, folder }
    }

    /// The command's time is its log index, in milliseconds.
    fn command(&mut self, request: Option<RequestId>, ops: Vec<Op>) -> Vec<Outcome> {
        let index = self.log.len() as u64;
        let command = encode_command(request, Time::from_millis(index as i64), ops);
        self.log.push(entry(index, EntryPayload::Normal(Payload(command))));
        let answers = self.state.apply(&self.log[index as usize..]).unwrap();
        codec::decode::<Applied>(&answers[0]).unwrap().outcomes
    }

    fn apply(&mut self, op: Op) -> Outcome {
        self.command(None, vec![op]).remove(0)
    }

    /// Loses whatever is not checkpointed, and replays the log.
    fn restart(self) -> Self {
        let Self { state, log, engine, folder } = self;
        let replica = state.summary(|summary| summary.header.replica);
        drop(state);
        let state = open_replica(&folder, engine, replica).unwrap();
        state
            .apply(&log[state.summary(|summary| summary.header.applied.next_index()) as usize..])
            .unwrap();
        Self { state, log, engine, folder }
    }

    fn digest(&self) -> [u8; 32] {
        digest_of(&self.state)
    }

    /// Applies the split, and gives the child.
    fn split(&mut self, cut: Cut) -> Arc<State> {
        assert_eq!(self.apply(Op::Split(plan_of(cut))), Outcome::Divided(true));
        self.state.take_children().pop().unwrap()
    }

    fn link(&self, code: &str) -> Option<Record> {
        self.state.read(|machine| machine.link(&key(code))).unwrap().unwrap()
    }
}

fn digest_of(state: &State) -> [u8; 32] {
    state.view().unwrap().unwrap().digest().unwrap()
}

/// The child's replica is on the same node as [`REPLICA`].
fn plan_of(cut: Cut) -> Split {
    Split { cut, parent: 0, child: 1, replicas: vec![cut.id << 32 | REPLICA] }
}

fn key(code: &str) -> LinkKey {
    LinkKey { domain: 0, code: code.into() }
}

fn create(code: &str, naming: Naming, url: &str) -> Create {
    let record = Record { url: url.into(), version: 1, created_by: KeyId(1), ..Record::default() };
    Create::new(key(code), naming, record)
}
