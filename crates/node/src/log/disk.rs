//! The log's files, and the thread that writes them. Whatever is waiting when the last fsync ends
//! goes into the next one.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fjall::config::{CompressionPolicy, FilterPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode};
use linkraft_wire::codec;
use linkraft_wire::directory::ReplicaId;
use prometheus_client::metrics::histogram::Histogram;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::engine::{check_manifests, fjall_to_io as to_io};
use crate::fault;
use crate::halt::{Halt, damage};
use crate::raft::{Entry, LogId, Vote};
use crate::watermark::Watermark;

const QUEUED_JOBS: usize = 4096;
/// A write of this many jobs shows a busy node, which leaves this long between the starts of two
/// fsyncs: on a fast disk they would otherwise take a fifth of its CPU time.
const BUSY_JOBS: usize = 3;
const BUSY_INTERVAL: Duration = Duration::from_millis(1);
const MEMTABLE_BYTES: u64 = 16 << 20;
const CACHE_BYTES: u64 = 4 << 20;
/// Sorts after every replica's keys.
const SYNC_COUNT_KEY: [u8; 16] = [0xff; 16];

/// A replica's id and then 0 for its marks, or an entry's index plus 1.
type Key = [u8; 16];

fn key(replica: ReplicaId, slot: u64) -> Key {
    (u128::from(replica) << 64 | u128::from(slot)).to_be_bytes()
}

fn entry_keys(replica: ReplicaId, indexes: Range<u64>) -> Range<Key> {
    key(replica, indexes.start + 1)..key(replica, indexes.end.saturating_add(1))
}

/// What a replica's log holds besides entries.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Marks {
    pub vote: Option<Vote>,
    pub committed: Option<LogId>,
    pub purged: Option<LogId>,
}

pub struct Job {
    pub replica: ReplicaId,
    /// `None` removes them.
    pub marks: Option<Marks>,
    pub append: Vec<Entry>,
    pub remove: Range<u64>,
    pub done: Done,
}

/// What happens once a job is synced. After a failure nothing does, and the process stops.
pub enum Done {
    Unawaited,
    Awaited(oneshot::Sender<()>),
    Callback(Box<dyn FnOnce() + Send>),
}

#[derive(Clone)]
pub struct Log {
    entries: Keyspace,
    jobs: mpsc::Sender<Job>,
    halt: Halt,
}

struct Writer {
    database: Database,
    entries: Keyspace,
    syncs: u64,
    watermark: Watermark,
    fsync_seconds: Histogram,
}

fn open_database(path: &Path) -> io::Result<(Database, Keyspace)> {
    check_manifests(path)?;
    let builder = Database::builder(path).cache_size(CACHE_BYTES).worker_threads(1);
    let database = builder.journal_compression(CompressionType::None).open().map_err(to_io)?;
    let options = || {
        KeyspaceCreateOptions::default()
            .max_memtable_size(MEMTABLE_BYTES)
            .filter_policy(FilterPolicy::disabled())
            .data_block_compression_policy(CompressionPolicy::disabled())
    };
    let entries = database.keyspace("entries", options).map_err(to_io)?;
    Ok((database, entries))
}

impl Log {
    pub fn create(path: &Path) -> io::Result<()> {
        open_database(path).map(drop)
    }

    pub fn open(path: &Path, halt: Halt, fsync_seconds: Histogram) -> io::Result<Self> {
        let (database, entries) = open_database(path)?;
        let syncs = entries
            .get(SYNC_COUNT_KEY)
            .map_err(to_io)?
            .map_or(Ok(0), |stored| codec::decode(&stored))?;
        let watermark = Watermark::check(path, syncs)?;
        let mut writer =
            Writer { database, entries: entries.clone(), syncs, watermark, fsync_seconds };
        // A killed process may have left entries that are written but not synced, and Raft is
        // about to take them as durable.
        writer.write(&[])?;

        let (jobs, queue) = mpsc::channel(QUEUED_JOBS);
        let thread_halt = halt.clone();
        std::thread::Builder::new()
            .name("log".into())
            .spawn(move || writer.run(queue, &thread_halt))?;
        Ok(Self { entries, jobs, halt })
    }

    pub(super) fn halt(&self) -> &Halt {
        &self.halt
    }

    pub(super) async fn submit(&self, job: Job) -> io::Result<()> {
        self.jobs.send(job).await.map_err(|_| io::Error::other("the log has stopped"))
    }

    /// A replica's marks, and the id of its last entry.
    pub(super) fn load(&self, replica: ReplicaId) -> io::Result<(Marks, Option<LogId>)> {
        let marks = self
            .entries
            .get(key(replica, 0))
            .map_err(to_io)?
            .map(|stored| codec::decode(&stored))
            .transpose()?;
        let last = match self.entries.range(entry_keys(replica, 0..u64::MAX)).next_back() {
            Some(item) => Some(codec::decode::<Entry>(&item.value().map_err(to_io)?)?.log_id),
            None => None,
        };
        Ok((marks.unwrap_or_default(), last))
    }

    /// The entries in a range, or as many of the first as make `most_bytes`.
    pub fn entries(
        &self,
        replica: ReplicaId,
        indexes: Range<u64>,
        most_bytes: usize,
    ) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::<Entry>::new(), 0);
        for item in self.entries.range(entry_keys(replica, indexes)) {
            let stored = item.value().map_err(to_io)?;
            let entry: Entry = codec::decode(&stored)?;
            if entries.last().is_some_and(|last| last.log_id.index + 1 != entry.log_id.index) {
                return Err(damage(format!(
                    "the log has a gap before entry {}",
                    entry.log_id.index
                )));
            }
            entries.push(entry);
            bytes += stored.len();
            if bytes >= most_bytes {
                break;
            }
        }
        Ok(entries)
    }

    /// The replicas that have anything here.
    pub fn replicas(&self) -> io::Result<Vec<ReplicaId>> {
        let mut replicas = Vec::new();
        let mut from = key(0, 0);
        while let Some(item) = self.entries.range(from..key(ReplicaId::MAX, 0)).next() {
            let found = item.key().map_err(to_io)?;
            let replica = ReplicaId::from_be_bytes(
                *found.first_chunk().ok_or_else(|| damage("a log key is too short"))?,
            );
            replicas.push(replica);
            from = key(replica + 1, 0);
        }
        Ok(replicas)
    }

    /// Removes all of a replica that has stopped for good.
    pub async fn discard(&self, replica: ReplicaId) -> io::Result<()> {
        let log = self.clone();
        let (marks, last) = self.halt.on_disk(move || log.load(replica)).await?;
        let remove = marks.purged.map_or(0, |purged| purged.index + 1)
            ..last.map_or(0, |last| last.index + 1);
        self.submit(Job { replica, marks: None, append: Vec::new(), remove, done: Done::Unawaited })
            .await
    }
}

impl Writer {
    fn run(mut self, mut queue: mpsc::Receiver<Job>, halt: &Halt) {
        let (mut jobs, mut not_before) = (Vec::new(), Instant::now());
        while queue.blocking_recv_many(&mut jobs, QUEUED_JOBS) > 0 {
            if let Some(pause) = not_before.checked_duration_since(Instant::now()) {
                std::thread::sleep(pause);
                jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUED_JOBS));
            }
            if jobs.len() >= BUSY_JOBS {
                not_before = Instant::now() + BUSY_INTERVAL;
            }
            if let Err(error) = self.write(&jobs) {
                return halt.fail(&error);
            }
            for job in jobs.drain(..) {
                match job.done {
                    Done::Unawaited => {}
                    // A group that has shut down no longer listens.
                    Done::Awaited(done) => done.send(()).unwrap_or(()),
                    Done::Callback(done) => done(),
                }
            }
        }
    }

    fn write(&mut self, jobs: &[Job]) -> io::Result<()> {
        self.syncs += 1;
        // Within one fjall batch, writes to the same key have no order.
        let mut writes: BTreeMap<Key, Option<Bytes>> =
            BTreeMap::from([(SYNC_COUNT_KEY, Some(codec::encode(&self.syncs)))]);
        for job in jobs {
            writes.insert(key(job.replica, 0), job.marks.as_ref().map(codec::encode));
            writes.extend(job.remove.clone().map(|index| (key(job.replica, index + 1), None)));
            writes.extend(job.append.iter().map(|entry| {
                (key(job.replica, entry.log_id.index + 1), Some(codec::encode(entry)))
            }));
        }
        let durability =
            if fault::is_broken("fsync") { PersistMode::Buffer } else { PersistMode::SyncData };
        let mut batch = self.database.batch().durability(Some(durability));
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(&self.entries, key, &value[..]),
                None => batch.remove(&self.entries, key),
            }
        }
        let started = Instant::now();
        batch.commit().map_err(to_io)?;
        self.fsync_seconds.observe(started.elapsed().as_secs_f64());
        self.watermark.note(self.syncs)
    }
}
