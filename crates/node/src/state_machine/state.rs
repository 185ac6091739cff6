//! One replica's state machine, shared between the threads that apply, read and checkpoint it.
//!
//! Methods that return `Result` may wait for the disk and belong on a blocking thread. The
//! others read a summary that is published after each apply, and are safe on async workers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use linkraft_core::shard::LinkKey;
use linkraft_schema::directory::{Directory, ReplicaId};
use linkraft_storage::Prefix;
use linkraft_supervisor::{Fatal, Result};
use openraft::EntryPayload;
use parking_lot::{Mutex, RwLock};

use super::checksums::{Checksum, Checksums};
use super::{Machine, View};
use crate::fault_injection;
use crate::raft_types::{Entry, LogId, Membership, weight};
use crate::store::{Frozen, Header, Read, Staged, Store, TableOwner, keys};

/// A router that is further behind than this drops what it has cached of the shard.
const REMEMBERED_CHANGES: usize = 4096;
const MARKS: usize = 4;
const MARK_LIFETIME: Duration = Duration::from_secs(60);

pub struct State {
    store: Arc<Store>,
    /// Spreads the replicas over the threads that apply.
    number: usize,
    live: RwLock<Live>,
    summary: Mutex<Summary>,
    pub checksums: Mutex<Checksums>,
    applied_bytes: AtomicU64,
    /// Views that `Op::Mark` opened, until they are hashed.
    marks: Mutex<VecDeque<(u64, Instant, View)>>,
}

struct Live {
    machine: Machine,
    header: Header,
    /// Why an apply stopped half-way, after which the table matches no log index.
    failure: Option<Fatal>,
    /// Its data is being deleted, so a missing link means nothing.
    is_discarded: bool,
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

impl Live {
    fn load(store: &Store, replica: ReplicaId, prefix: Prefix) -> Result<(Self, Summary)> {
        let table = store.table(prefix);
        let header = table.get(keys::HEADER)?.unwrap_or(Header { replica, ..Header::default() });
        let mut summary =
            Summary { header: header.clone(), durable: header.applied, ..Summary::default() };
        let mut live =
            Self { machine: Machine::load(table)?, header, failure: None, is_discarded: false };
        summary.follow(&mut live);
        Ok((live, summary))
    }

    fn checksum_at(&self, applied: LogId) -> Checksum {
        Checksum { index: applied.index, hash: self.machine.totals.checksum }
    }

    /// The checksums of a table that has just been loaded.
    fn checksums(&self) -> Checksums {
        let mut checksums = Checksums::default();
        self.header.applied.inspect(|&applied| checksums.record(self.checksum_at(applied)));
        checksums
    }

    /// `None` once the replica is discarded.
    fn view(&mut self) -> Result<Option<View>> {
        (!self.is_discarded).then(|| View::open(&mut self.machine, &self.header)).transpose()
    }

    fn check_whole(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl State {
    /// Loads the replica from `prefix`, or starts it empty.
    pub fn open(
        store: &Arc<Store>,
        replica: ReplicaId,
        prefix: Option<Prefix>,
    ) -> Result<Arc<Self>> {
        let (live, summary) =
            Live::load(store, replica, prefix.unwrap_or_else(|| store.new_prefix()))?;
        let state = Arc::new(Self {
            checksums: Mutex::new(live.checksums()),
            store: store.clone(),
            number: live.machine.table().prefix() as usize,
            live: RwLock::new(live),
            summary: Mutex::new(summary),
            applied_bytes: AtomicU64::new(0),
            marks: Mutex::default(),
        });
        store.register(Arc::<Self>::downgrade(&state));
        Ok(state)
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn summary<T>(&self, read: impl FnOnce(&Summary) -> T) -> T {
        read(&self.summary.lock())
    }

    /// The size of all the entries that this process has applied.
    pub fn applied_bytes(&self) -> u64 {
        self.applied_bytes.load(Ordering::Relaxed)
    }

    /// `None` once the replica is discarded. Applying waits while `read` runs, so long reads come
    /// in several parts.
    pub fn read<T>(&self, read: impl FnOnce(&Machine) -> Result<T>) -> Result<Option<T>> {
        let live = self.live.read();
        live.check_whole()?;
        (!live.is_discarded).then(|| read(&live.machine)).transpose()
    }

    /// [`Self::apply`] for async callers. It waits while checkpoints are behind.
    pub async fn apply_in_turn(self: &Arc<Self>, entries: Vec<Entry>) -> Result<Vec<Bytes>> {
        let state = self.clone();
        self.store.apply_in_turn(self.number, move || state.apply(&entries)).await
    }

    /// Gives each entry's encoded answer.
    pub fn apply(&self, entries: &[Entry]) -> Result<Vec<Bytes>> {
        let mut live = self.live.write();
        live.check_whole()?;
        let bytes_before = live.machine.table().recent_bytes();
        // This stays if applying panics, which the panic hook has then described.
        live.failure = Some(Fatal::Bug(String::new()));
        let answers: Result<Vec<Bytes>> =
            entries.iter().map(|entry| self.apply_entry(&mut live, entry)).collect();
        live.failure = answers.as_ref().err().cloned();
        live.check_whole()?;
        self.store.add_dirty(live.machine.table().recent_bytes().saturating_sub(bytes_before));
        let bytes: usize = entries.iter().map(weight).sum();
        self.applied_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        self.summary.lock().follow(&mut live);
        answers
    }

    fn apply_entry(&self, live: &mut Live, entry: &Entry) -> Result<Bytes> {
        let answer = match &entry.payload {
            EntryPayload::Blank => Bytes::new(),
            EntryPayload::Normal(command) => live.machine.apply(&command.0)?,
            EntryPayload::Membership(membership) => {
                live.header.membership = Membership::new(Some(entry.log_id), membership.clone());
                Bytes::new()
            }
        };
        fault_injection::crash_point("apply");
        live.header.applied = Some(entry.log_id);
        self.checksums.lock().record(live.checksum_at(entry.log_id));
        if let Some(mark) = live.machine.take_mark()
            && let Some(view) = live.view()?
        {
            let mut marks = self.marks.lock();
            marks.truncate(MARKS - 1);
            marks.push_front((mark, Instant::now(), view));
        }
        Ok(answer)
    }

    /// A fixed view of the state as it is now, or `None` once the replica is discarded.
    pub fn view(&self) -> Result<Option<View>> {
        let mut live = self.live.write();
        live.check_whole()?;
        live.view()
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
    ) -> Result<()> {
        let replica = self.summary(|summary| summary.header.replica);
        let prefix = staged.finish(&Header { replica, applied, membership })?;
        let (installed, summary) = Live::load(&self.store, replica, prefix)?;
        let mut live = self.live.write();
        self.store.discard(live.machine.table().prefix());
        *self.checksums.lock() = installed.checksums();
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
}

impl TableOwner for State {
    fn freeze(&self) -> Result<Option<Frozen>> {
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

    fn thaw(&self, frozen: &Frozen) {
        let mut live = self.live.write();
        if live.machine.table().prefix() == frozen.prefix {
            live.machine.thaw();
            self.summary.lock().durable = frozen.applied;
        }
    }
}
