//! The Raft log of every group on this node, in one fjall database, so that one fsync covers them
//! all. This is the durable copy of each acknowledged write until a checkpoint holds it.
//!
//! [`GroupLog`] is one replica's part, as openraft sees it. It keeps the newest entries in memory,
//! where they are readable before they are synced.

mod disk;

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

pub use disk::Log;
use disk::{Done, HardState, Job};
use linkraft_schema::directory::ReplicaId;
use linkraft_supervisor::Result;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::fault_injection::crash_point;
use crate::raft_types::{Entry, LogId, Types, Vote, weight};

/// About how much one replication message carries.
const MESSAGE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct GroupLog {
    log: Log,
    replica: ReplicaId,
    tail: Arc<Mutex<Tail>>,
}

/// Where a replica stands. A vote shows here before anybody can hear of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub vote: Option<Vote>,
    pub last: Option<LogId>,
}

#[derive(Default)]
struct Tail {
    hard_state: HardState,
    /// The commit index as of the last [`GroupLog::sync_commit_index`].
    synced_committed: Option<LogId>,
    last: Option<LogId>,
    /// The newest entries, up to `last`. The older ones are on disk.
    entries: VecDeque<Entry>,
    bytes: usize,
    budget_bytes: usize,
}

impl Tail {
    fn first_in_memory(&self) -> u64 {
        self.last.next_index() - self.entries.len() as u64
    }

    fn drop_oldest_while(&mut self, droppable: impl Fn(&Self, u64) -> bool) {
        while droppable(self, self.first_in_memory())
            && let Some(entry) = self.entries.pop_front()
        {
            self.bytes -= weight(&entry);
        }
    }

    /// Lets entries below `end` leave memory, now that they can be read from disk.
    fn synced(&mut self, end: u64) {
        self.drop_oldest_while(|tail, index| index < end && tail.bytes > tail.budget_bytes);
    }
}

impl GroupLog {
    /// Reads from disk.
    pub fn open(log: &Log, replica: ReplicaId, budget_bytes: usize) -> Result<Self> {
        let (mut hard_state, last) = log.load(replica)?;
        let last = last.max(hard_state.purged);
        hard_state.committed = hard_state.committed.filter(|&committed| Some(committed) <= last);
        let tail = Tail { hard_state, last, budget_bytes, ..Tail::default() };
        Ok(Self { log: log.clone(), replica, tail: Arc::new(Mutex::new(tail)) })
    }

    fn job(&self, tail: &Tail, remove: Range<u64>) -> Job {
        Job {
            replica: self.replica,
            hard_state: Some(tail.hard_state),
            append: Vec::new(),
            remove,
            done: Done::Unawaited,
        }
    }

    pub fn position(&self) -> Position {
        let tail = self.tail.lock();
        Position { vote: tail.hard_state.vote, last: tail.last }
    }

    /// Whether no entry after `last` has been purged.
    pub fn continues(&self, last: Option<LogId>) -> bool {
        self.tail.lock().hard_state.purged <= last
    }

    /// Makes the commit index durable, without waiting for another write to carry it.
    pub async fn sync_commit_index(&self) -> Result<()> {
        let (place, (done, synced)) = (self.log.reserve().await?, oneshot::channel());
        {
            let mut tail = self.tail.lock();
            if tail.synced_committed == tail.hard_state.committed {
                return Ok(());
            }
            tail.synced_committed = tail.hard_state.committed;
            // It is queued under the lock, so that it cannot overwrite a later vote.
            place.send(Job { done: Done::Awaited(done), ..self.job(&tail, 0..0) });
        }
        synced.await.map_err(|_| disk::stopped())
    }

    async fn write_and_wait(&self, job: Job) -> io::Result<()> {
        let (done, synced) = oneshot::channel();
        self.log.submit(Job { done: Done::Awaited(done), ..job }).await?;
        synced.await.map_err(|_| disk::stopped().into())
    }

    async fn read(&self, wanted: Range<u64>, most_bytes: usize) -> io::Result<Vec<Entry>> {
        let (on_disk, in_memory) = {
            let tail = self.tail.lock();
            let start = wanted.start.max(tail.hard_state.purged.next_index());
            let (first, end) = (tail.first_in_memory(), wanted.end.min(tail.last.next_index()));
            let places = start.saturating_sub(first) as usize..end.saturating_sub(first) as usize;
            let mut bytes = 0;
            let fits = |entry: &&Entry| {
                let had_room = bytes < most_bytes;
                bytes += weight(entry);
                had_room
            };
            let in_memory: Vec<Entry> = places
                .filter_map(|place| tail.entries.get(place))
                .take_while(fits)
                .cloned()
                .collect();
            (start..end.min(first), in_memory)
        };
        if on_disk.is_empty() {
            return Ok(in_memory);
        }
        let (log, replica, end) = (self.log.clone(), self.replica, on_disk.end);
        let mut entries = self
            .log
            .supervisor()
            .on_disk(move || log.entries(replica, on_disk, most_bytes))
            .await?;
        let has_room = entries.iter().map(weight).sum::<usize>() < most_bytes;
        if has_room && entries.last().is_some_and(|entry| entry.log_id.index + 1 == end) {
            entries.extend(in_memory);
        }
        Ok(entries)
    }
}

impl RaftLogReader<Types> for GroupLog {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&index) => index.saturating_add(1),
            Bound::Excluded(&index) => index,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, MESSAGE_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.tail.lock().hard_state.vote)
    }
}

impl RaftLogStorage<Types> for GroupLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let tail = self.tail.lock();
        Ok(LogState { last_purged_log_id: tail.hard_state.purged, last_log_id: tail.last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let job = {
            let mut tail = self.tail.lock();
            tail.hard_state.vote = Some(*vote);
            self.job(&tail, 0..0)
        };
        self.write_and_wait(job).await
    }

    /// The commit index goes to disk with the next write. An older one is safe: it only leaves
    /// more for the next leader to confirm.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.tail.lock().hard_state.committed = committed;
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.tail.lock().hard_state.committed)
    }

    async fn append<I: IntoIterator<Item = Entry> + Send>(
        &mut self,
        entries: I,
        flushed: IOFlushed<Types>,
    ) -> io::Result<()> {
        crash_point("raft-append");
        let append: Vec<Entry> = entries.into_iter().collect();
        let job = {
            let mut tail = self.tail.lock();
            for entry in &append {
                tail.bytes += weight(entry);
                tail.last = Some(entry.log_id);
                tail.entries.push_back(entry.clone());
            }
            let (shared, end) = (self.tail.clone(), tail.last.next_index());
            let done = Done::Callback(Box::new(move || {
                shared.lock().synced(end);
                flushed.io_completed(Ok(()));
            }));
            Job { append, done, ..self.job(&tail, 0..0) }
        };
        Ok(self.log.submit(job).await?)
    }

    async fn truncate_after(&mut self, kept: Option<LogId>) -> io::Result<()> {
        let job = {
            let mut tail = self.tail.lock();
            let remove = kept.max(tail.hard_state.purged).next_index()..tail.last.next_index();
            if remove.is_empty() {
                return Ok(());
            }
            while let Some(entry) =
                tail.entries.pop_back_if(|entry| entry.log_id.index >= remove.start)
            {
                tail.bytes -= weight(&entry);
            }
            tail.last = kept.max(tail.hard_state.purged);
            self.job(&tail, remove)
        };
        self.write_and_wait(job).await
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        let job = {
            let mut tail = self.tail.lock();
            let remove =
                tail.hard_state.purged.next_index()..tail.last.next_index().min(through.index + 1);
            tail.drop_oldest_while(|_, index| index <= through.index);
            tail.hard_state.purged = Some(through);
            if tail.last.next_index() <= through.index + 1 {
                tail.last = Some(through);
            }
            self.job(&tail, remove)
        };
        Ok(self.log.submit(job).await?)
    }
}
