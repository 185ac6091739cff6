//! One replica's state machine, shared between the threads that apply, read and checkpoint it.
//!
//! Methods that return `io::Result` may wait for the disk and belong on a blocking thread. The
//! others read a summary that is published after each apply, and are safe on async workers.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use linkraft_core::shard::LinkKey;
use linkraft_wire::directory::{Directory, ReplicaId};
use openraft::EntryPayload;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::overlay::Overlay;
use super::{Read, Staged, Store, Table, View};
use crate::engine::Prefix;
use crate::fault;
use crate::machine::{Machine, keys};
use crate::raft::{Entry, LogId, Membership};

/// A router that is further behind than this drops what it has cached of the shard.
const REMEMBERED_CHANGES: usize = 4096;
const MARKS: usize = 4;
const MARK_LIFETIME: Duration = Duration::from_secs(60);

/// Where in the log a table stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Header {
    pub replica: ReplicaId,
    pub applied: Option<LogId>,
    pub membership: Membership,
}

pub struct State {
    store: Arc<Store>,
    /// Spreads the replicas over the threads that apply.
    number: usize,
    pub(super) live: RwLock<Live>,
    summary: Mutex<Summary>,
    /// Views that `Op::Mark` opened, until they are hashed.
    marks: Mutex<VecDeque<(u64, Instant, View)>>,
}

pub(super) struct Live {
    pub machine: Machine,
    pub header: Header,
    /// An apply stopped half-way, so the table matches no log index.
    is_torn: bool,
    /// Its data is being deleted, so a missing link means nothing.
    pub is_discarded: bool,
}

#[derive(Default)]
pub struct Summary {
    pub header: Header,
    /// The applied index of the last checkpoint.
    pub durable: Option<LogId>,
    pub changes: u64,
    recently_changed: VecDeque<LinkKey>,
    pub links: u64,
    pub click_batches: usize,
    pub click_rows: usize,
    pub directory: Option<Arc<Directory>>,
}

impl Summary {
    /// The links changed since the count was `seen`, if they are all still known.
    pub fn changed_since(&self, seen: u64) -> Option<Vec<LinkKey>> {
        let count = usize::try_from(self.changes.saturating_sub(seen)).ok()?;
        let start = self.recently_changed.len().checked_sub(count)?;
        Some(self.recently_changed.range(start..).cloned().collect())
    }

    fn follow(&mut self, live: &mut Live) {
        let machine = &mut live.machine;
        self.recently_changed.extend(machine.take_changed());
        self.recently_changed
            .drain(..self.recently_changed.len().saturating_sub(REMEMBERED_CHANGES));
        (self.changes, self.links) = (machine.changes(), machine.link_count());
        (self.click_batches, self.click_rows) = machine.unfolded_clicks();
        self.directory = machine.directory().cloned();
        self.header.applied = live.header.applied;
        if self.header.membership.log_id() != live.header.membership.log_id() {
            self.header.membership = live.header.membership.clone();
        }
    }
}

pub(super) struct Frozen {
    pub prefix: Prefix,
    pub writes: Arc<Overlay>,
    applied: Option<LogId>,
}

impl Live {
    fn load(store: &Store, replica: ReplicaId, prefix: Prefix) -> io::Result<(Self, Summary)> {
        let table = Table::new(store.engine.clone(), prefix);
        let header = table.get(keys::HEADER)?.unwrap_or(Header { replica, ..Header::default() });
        let mut summary =
            Summary { header: header.clone(), durable: header.applied, ..Summary::default() };
        let mut live =
            Self { machine: Machine::load(table)?, header, is_torn: false, is_discarded: false };
        summary.follow(&mut live);
        Ok((live, summary))
    }

    fn check_whole(&self) -> io::Result<()> {
        if self.is_torn { Err(io::Error::other("an earlier write failed")) } else { Ok(()) }
    }
}

impl State {
    /// Loads the replica from `prefix`, or starts it empty.
    pub fn open(
        store: &Arc<Store>,
        replica: ReplicaId,
        prefix: Option<Prefix>,
    ) -> io::Result<Arc<Self>> {
        let (live, summary) =
            Live::load(store, replica, prefix.unwrap_or_else(|| store.new_prefix()))?;
        let state = Arc::new(Self {
            store: store.clone(),
            number: live.machine.table().prefix() as usize,
            live: RwLock::new(live),
            summary: Mutex::new(summary),
            marks: Mutex::default(),
        });
        store.states.lock().push(Arc::downgrade(&state));
        Ok(state)
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn summary<T>(&self, read: impl FnOnce(&Summary) -> T) -> T {
        read(&self.summary.lock())
    }

    /// `None` once the replica is discarded. Applying waits while `read` runs, so long reads come
    /// in several parts.
    pub fn read<T>(&self, read: impl FnOnce(&Machine) -> io::Result<T>) -> io::Result<Option<T>> {
        let live = self.live.read();
        live.check_whole()?;
        (!live.is_discarded).then(|| read(&live.machine)).transpose()
    }

    /// [`Self::apply`] for async callers. It waits while checkpoints are behind.
    pub async fn apply_in_turn(self: &Arc<Self>, entries: Vec<Entry>) -> io::Result<Vec<Bytes>> {
        self.store.room().await;
        let state = self.clone();
        self.store.applier.run(self.number, move || state.apply(&entries)).await
    }

    /// Gives each entry's encoded answer.
    pub fn apply(self: &Arc<Self>, entries: &[Entry]) -> io::Result<Vec<Bytes>> {
        let mut live = self.live.write();
        live.check_whole()?;
        live.is_torn = true;
        let bytes_before = live.machine.table().recent_bytes();
        let mut answers = Vec::with_capacity(entries.len());
        for entry in entries {
            answers.push(match &entry.payload {
                EntryPayload::Blank => Bytes::new(),
                EntryPayload::Normal(command) => live.machine.apply(&command.0)?,
                EntryPayload::Membership(membership) => {
                    live.header.membership =
                        Membership::new(Some(entry.log_id), membership.clone());
                    Bytes::new()
                }
            });
            fault::crash_point("apply");
            live.header.applied = Some(entry.log_id);
            if let Some(mark) = live.machine.take_mark() {
                let view = View::open(self, &mut live)?;
                let mut marks = self.marks.lock();
                marks.truncate(MARKS - 1);
                marks.push_front((mark, Instant::now(), view));
            }
        }
        live.is_torn = false;
        self.store.add_dirty(live.machine.table().recent_bytes().saturating_sub(bytes_before));
        self.summary.lock().follow(&mut live);
        Ok(answers)
    }

    /// A fixed view of the state as it is now.
    pub fn view(self: &Arc<Self>) -> io::Result<View> {
        let mut live = self.live.write();
        live.check_whole()?;
        View::open(self, &mut live)
    }

    pub fn take_marked_view(&self, mark: u64) -> Option<View> {
        let mut marks = self.marks.lock();
        let place = marks.iter().position(|&(opened_by, ..)| opened_by == mark)?;
        marks.remove(place).map(|(.., view)| view)
    }

    pub fn drop_old_marks(&self) {
        self.marks.lock().retain(|(_, opened, _)| opened.elapsed() < MARK_LIFETIME);
    }

    /// Switches to a received snapshot, durably.
    pub fn install(
        &self,
        staged: Staged,
        applied: Option<LogId>,
        membership: Membership,
    ) -> io::Result<()> {
        let replica = self.summary(|summary| summary.header.replica);
        let prefix = staged.finish(&Header { replica, applied, membership })?;
        let (installed, summary) = Live::load(&self.store, replica, prefix)?;
        let mut live = self.live.write();
        self.store.discard(live.machine.table().prefix());
        (*live, *self.summary.lock()) = (installed, summary);
        Ok(())
    }

    /// Gives up the data of a replica that has stopped for good.
    pub fn discard(&self) {
        let mut live = self.live.write();
        live.is_discarded = true;
        self.marks.lock().clear();
        self.store.discard(live.machine.table().prefix());
    }

    /// `None` where nothing was applied since the last checkpoint.
    pub(super) fn freeze(&self) -> io::Result<Option<Frozen>> {
        let mut live = self.live.write();
        live.check_whole()?;
        if live.is_discarded || live.header.applied <= self.summary(|summary| summary.durable) {
            return Ok(None);
        }
        let header = live.header.clone();
        let table = live.machine.whole_table()?;
        table.put(keys::HEADER.into(), &header)?;
        Ok(Some(Frozen { prefix: table.prefix(), writes: table.freeze(), applied: header.applied }))
    }

    pub(super) fn thaw(&self, frozen: &Frozen) {
        let mut live = self.live.write();
        if live.machine.table().prefix() == frozen.prefix {
            live.machine.thaw();
            self.summary.lock().durable = frozen.applied;
        }
    }
}
