//! One replica's state machine, shared between the threads that apply, read and checkpoint it.
//!
//! Methods that return `Result` may wait for the disk and belong on a blocking thread. The
//! others read a summary that is published after each apply, and are safe on async workers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use linkraft_core::shard::{LinkKey, Point};
use linkraft_schema::codec;
use linkraft_schema::directory::{Directory, ReplicaId};
use linkraft_schema::split::Cut;
use linkraft_storage::Prefix;
use linkraft_supervisor::{Fatal, Result};
use openraft::EntryPayload;
use parking_lot::{Mutex, RwLock};

use super::checksums::{Checksum, Checksums};
use super::halves::{Halves, Unsaved};
use super::{Machine, View, size};
use crate::fault_injection;
use crate::raft_types::{Entry, LogId, Membership, weight};
use crate::store::{Frozen, Header, Read, Staged, Store, TableOwner, keys};

/// A router that is further behind than this drops what it has cached of the shard.
const REMEMBERED_CHANGES: usize = 4096;
const FULL_DISK_PAUSE: Duration = Duration::from_secs(5);
const MARKS: usize = 4;
const MARK_LIFETIME: Duration = Duration::from_secs(60);

pub struct State {
    store: Arc<Store>,
    pub(super) live: RwLock<Live>,
    summary: Mutex<Summary>,
    pub checksums: Mutex<Checksums>,
    applied_bytes: AtomicU64,
    /// Views that `Op::Mark` opened, until they are hashed.
    marks: Mutex<VecDeque<(u64, Instant, View)>>,
    /// Locked after `live`, and never while waiting for the disk.
    pub(super) halves: Mutex<Option<Halves>>,
    /// The replicas that have been split off, until the node takes them.
    pub(super) children: Mutex<Vec<Arc<State>>>,
}

pub(super) struct Live {
    pub machine: Machine,
    pub header: Header,
    pub unsaved: Unsaved,
    /// Why an apply stopped half-way, after which the table matches no log index.
    failure: Option<Fatal>,
    /// Its data is being deleted, so a missing link means nothing.
    pub is_discarded: bool,
}

#[derive(Clone, Default)]
pub struct Summary {
    pub header: Header,
    /// The applied index of the last checkpoint.
    pub durable: Option<LogId>,
    pub changes: u64,
    recently_changed: VecDeque<LinkKey>,
    pub links: u64,
    /// The mean size of a link, as of the last checkpoint.
    link_bytes: u64,
    /// The split at which the shard's points end.
    pub cut: Option<Cut>,
    pub click_batches: usize,
    pub click_rows: usize,
    pub directory: Option<Arc<Directory>>,
}

impl Summary {
    /// About how much the links take, with their statistics.
    pub fn bytes(&self) -> u64 {
        self.links * self.link_bytes
    }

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
        (self.directory, self.cut) = (machine.directory().cloned(), machine.totals.cut);
        self.header.applied = live.header.applied;
        if self.header.membership.log_id() != live.header.membership.log_id() {
            self.header.membership = live.header.membership.clone();
        }
    }
}

impl Live {
    pub fn new(machine: Machine, header: Header, unsaved: Unsaved) -> Self {
        Self { machine, header, unsaved, failure: None, is_discarded: false }
    }

    fn load(store: &Store, replica: ReplicaId, prefix: Prefix) -> Result<(Self, Summary)> {
        let table = store.table(prefix);
        let header = table.get(keys::HEADER)?.unwrap_or(Header { replica, ..Header::default() });
        let (durable, link_bytes) = (header.applied, size::link_bytes(&table)?);
        let mut summary =
            Summary { header: header.clone(), durable, link_bytes, ..Summary::default() };
        let mut live = Self::new(Machine::load(table)?, header, Unsaved::default());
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
        Ok(Self::new(store, live, summary))
    }

    /// A replica that has just been split off this one.
    pub(super) fn child(&self, mut live: Live) -> Arc<Self> {
        let header = live.header.clone();
        let mut summary = Summary { header, durable: None, ..self.summary(Summary::clone) };
        summary.follow(&mut live);
        Self::new(&self.store, live, summary)
    }

    fn new(store: &Arc<Store>, live: Live, summary: Summary) -> Arc<Self> {
        let state = Arc::new(Self {
            checksums: Mutex::new(live.checksums()),
            store: store.clone(),
            live: RwLock::new(live),
            summary: Mutex::new(summary),
            applied_bytes: AtomicU64::new(0),
            marks: Mutex::default(),
            halves: Mutex::default(),
            children: Mutex::default(),
        });
        store.register(Arc::<Self>::downgrade(&state));
        state
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn summary<T>(&self, read: impl FnOnce(&Summary) -> T) -> T {
        read(&self.summary.lock())
    }

    /// Whether no split that this replica has applied has cut the point off.
    pub fn reaches(&self, point: Point) -> bool {
        self.summary(|summary| summary.cut.is_none_or(|cut| point < cut.at))
    }

    /// The size of all the entries that this process has applied.
    pub fn applied_bytes(&self) -> u64 {
        self.applied_bytes.load(Ordering::Relaxed)
    }

    /// `None` once the replica is discarded. `read` gets the state as of this call and holds no
    /// lock, so applying goes on while it waits for the disk.
    pub fn read<T>(&self, read: impl FnOnce(&Machine) -> Result<T>) -> Result<Option<T>> {
        let live = self.live.read();
        live.check_whole()?;
        let machine = (!live.is_discarded).then(|| live.machine.for_reading());
        drop(live);
        machine.as_ref().map(read).transpose()
    }

    /// [`Self::apply`] for async callers. It waits while checkpoints are behind.
    pub async fn apply_in_turn(self: &Arc<Self>, entries: Vec<Entry>) -> Result<Vec<Bytes>> {
        let state = self.clone();
        self.store.apply_in_turn(move || state.apply(&entries)).await
    }

    /// Gives each entry's encoded answer, unless the replica is discarded meanwhile.
    pub fn apply(&self, entries: &[Entry]) -> Result<Vec<Bytes>> {
        let mut answers = Vec::with_capacity(entries.len());
        while let Some(cut) = self.apply_some(&entries[answers.len()..], &mut answers)? {
            if self.store.is_disk_full.load(Ordering::Relaxed) {
                tracing::warn!("a replica cannot follow its shard's split until the disk has room");
                std::thread::sleep(FULL_DISK_PAUSE);
            } else {
                self.copy_step(cut)?;
            }
        }
        Ok(answers)
    }

    /// Stops before a split whose halves have yet to be copied, and gives its cut.
    fn apply_some(&self, entries: &[Entry], answers: &mut Vec<Bytes>) -> Result<Option<Cut>> {
        let mut live = self.live.write();
        live.check_whole()?;
        if live.is_discarded {
            return Ok(None);
        }
        let (bytes_before, cut_before) =
            (live.machine.table().recent_bytes(), live.machine.totals.cut);
        // This stays if applying panics, which the panic hook has then described.
        live.failure = Some(Fatal::Bug(String::new()));
        let mut apply_all = || -> Result<Option<Cut>> {
            for entry in entries {
                match self.apply_entry(&mut live, entry)? {
                    Ok(answer) => answers.push(answer),
                    Err(unprepared) => return Ok(Some(unprepared)),
                }
                self.applied_bytes.fetch_add(weight(entry) as u64, Ordering::Relaxed);
            }
            Ok(None)
        };
        let unprepared = apply_all();
        live.failure = unprepared.as_ref().err().cloned();
        live.check_whole()?;
        self.store.add_dirty(live.machine.table().recent_bytes().saturating_sub(bytes_before));
        self.drop_cancelled_halves(&live.machine);
        self.publish(&mut live);
        if live.machine.totals.cut != cut_before {
            self.store.range_changed.notify_one();
        }
        unprepared
    }

    pub(super) fn publish(&self, live: &mut Live) {
        self.summary.lock().follow(live);
    }

    /// The inner error is the cut of a split that cannot be applied yet.
    fn apply_entry(&self, live: &mut Live, entry: &Entry) -> Result<Result<Bytes, Cut>> {
        let answer = match &entry.payload {
            EntryPayload::Blank => Bytes::new(),
            EntryPayload::Normal(encoded) => {
                let command = codec::decode(&encoded.0)?;
                if let Some(cut) =
                    live.machine.cut_in(&command).filter(|&it| !self.claim_halves(it))
                {
                    return Ok(Err(cut));
                }
                let answer = live.machine.apply(command, &encoded.0)?;
                if let Some(split) = live.machine.due_split.take() {
                    self.divide(live, &split)?;
                }
                answer
            }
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
        Ok(Ok(answer))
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
        if !self.live.read().unsaved.replaced.is_empty() {
            // Once this replica's log is gone, nothing could make its new child's table again.
            self.store.checkpoint(Duration::ZERO)?;
        }
        let prefix = staged.finish(&Header { replica, applied, membership })?;
        let (installed, summary) = Live::load(&self.store, replica, prefix)?;
        let mut live = self.live.write();
        self.discard_tables(&mut live);
        *self.checksums.lock() = installed.checksums();
        (*live, *self.summary.lock()) = (installed, summary);
        self.store.range_changed.notify_one();
        Ok(())
    }

    /// Gives up the data of a replica that has stopped for good.
    pub fn discard(&self) {
        let mut live = self.live.write();
        live.is_discarded = true;
        self.marks.lock().clear();
        self.discard_tables(&mut live);
    }

    fn discard_tables(&self, live: &mut Live) {
        self.drop_halves_if(|_| true);
        let prefixes = live.unsaved.replaced.drain(..).chain([live.machine.table().prefix()]);
        prefixes.for_each(|prefix| self.store.discard(prefix));
    }
}

impl TableOwner for State {
    fn freeze(&self) -> Result<Option<Frozen>> {
        let mut live = self.live.write();
        live.check_whole()?;
        if live.is_discarded || live.header.applied <= self.summary(|summary| summary.durable) {
            return Ok(None);
        }
        let (header, is_split_off) = (live.header.clone(), live.unsaved.is_split_off);
        let table = live.machine.whole_table()?;
        table.put(keys::HEADER.into(), &header)?;
        let (prefix, writes) = (table.prefix(), table.freeze());
        Ok(Some(Frozen { prefix, writes, applied: header.applied, is_split_off }))
    }

    fn thaw(&self, frozen: &Frozen) -> Result<()> {
        let followed = self.follow_checkpoint(frozen)?;
        let link_bytes = size::link_bytes(&self.store.table(frozen.prefix))?;
        let mut live = self.live.write();
        if live.machine.table().prefix() == frozen.prefix {
            live.machine.thaw();
            followed.into_iter().for_each(|addition| self.count_followed(addition));
            let Unsaved { replaced, .. } = std::mem::take(&mut live.unsaved);
            replaced.into_iter().for_each(|prefix| self.store.discard(prefix));
            let mut summary = self.summary.lock();
            (summary.durable, summary.link_bytes) = (frozen.applied, link_bytes);
        }
        Ok(())
    }
}
