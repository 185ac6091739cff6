//! The log's files, and the thread that writes them. Whatever is waiting when the last fsync ends
//! goes into the next one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use bytes::Bytes;
use linkraft_schema::directory::ReplicaId;
use linkraft_schema::runs::{Progress, RunHistory};
use linkraft_schema::{codec, versioned};
use linkraft_storage::{LogDatabase, SyncCount, Watermark};
use linkraft_supervisor::{Fatal, Result, Supervisor};
use prometheus_client::metrics::histogram::Histogram;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::fault_injection;
use crate::raft_types::{Entry, LogId, Vote};
use crate::store::Threads;

const QUEUED_JOBS: usize = 4096;
/// Sorts after every replica's keys.
const SYNC_COUNT_KEY: [u8; 16] = [0xff; 16];
/// Next to the count.
const RUNS_KEY: [u8; 16] = (u128::MAX - 1).to_be_bytes();

/// A replica's id and then 0 for its hard state, or an entry's index plus 1.
type Key = [u8; 16];

fn key(replica: ReplicaId, slot: u64) -> Key {
    (u128::from(replica) << 64 | u128::from(slot)).to_be_bytes()
}

fn entry_keys(replica: ReplicaId, indexes: Range<u64>) -> Range<Key> {
    key(replica, indexes.start + 1)..key(replica, indexes.end.saturating_add(1))
}

/// What a replica's log holds besides entries.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct HardState {
    pub vote: Option<Vote>,
    pub committed: Option<LogId>,
    pub purged: Option<LogId>,
}

versioned!(HardState, "a replica's vote", version 1);

#[derive(Serialize, Deserialize)]
struct StoredEntry(Entry);

versioned!(StoredEntry, "a log entry", version 1);

fn get<T: codec::Versioned>(database: &LogDatabase, key: Key) -> Result<Option<T>> {
    Ok(database.get(&key)?.map(|stored| codec::decode(stored.as_ref())).transpose()?)
}

pub struct Job {
    pub replica: ReplicaId,
    /// `None` removes them.
    pub hard_state: Option<HardState>,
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

/// The writer ends only after it has reported a failure, or when the log is dropped.
pub fn stopped() -> Fatal {
    Fatal::bug("the log has stopped")
}

#[derive(Clone)]
pub struct Log {
    database: LogDatabase,
    jobs: mpsc::Sender<Job>,
    supervisor: Supervisor,
    /// It ends with the run that opened this log.
    pub runs: Arc<RunHistory>,
    /// How many syncs have ended.
    pub synced: Arc<AtomicU64>,
}

struct Writer {
    synced: Arc<AtomicU64>,
    database: LogDatabase,
    syncs: SyncCount,
    watermark: Watermark,
    fsync_seconds: Histogram,
}

/// Opens the log's files, which must hold every write that was synced.
fn open_whole(path: &Path) -> Result<(LogDatabase, SyncCount, Watermark)> {
    let database = LogDatabase::open(path)?;
    let syncs: SyncCount = get(&database, SYNC_COUNT_KEY)?.unwrap_or_default();
    let watermark = Watermark::check(path, syncs.0)?;
    Ok((database, syncs, watermark))
}

impl Log {
    /// Reads the log at `path` through, to find any damage.
    pub fn check(path: &Path) -> Result<()> {
        let (database, ..) = open_whole(path)?;
        database.range(key(0, 0)..SYNC_COUNT_KEY).try_for_each(|item| item.map(drop))
    }

    pub fn open(path: &Path, supervisor: Supervisor, fsync_seconds: Histogram) -> Result<Self> {
        let (database, syncs, watermark) = open_whole(path)?;
        let mut runs: RunHistory = get(&database, RUNS_KEY)?.unwrap_or_default();
        runs.begin(Progress { run: rand::random(), syncs: syncs.0 });
        database.commit([(&RUNS_KEY[..], Some(&codec::encode(&runs)[..]))], false)?;
        let synced = Arc::<AtomicU64>::default();
        let mut writer = Writer {
            synced: synced.clone(),
            database: database.clone(),
            syncs,
            watermark,
            fsync_seconds,
        };
        // A killed process may have left entries that are written but not synced, and Raft is
        // about to take them as durable. This syncs the new run too.
        writer.write(&[])?;

        let (jobs, queue) = mpsc::channel(QUEUED_JOBS);
        let log =
            Self { database, jobs, supervisor: supervisor.clone(), runs: Arc::new(runs), synced };
        supervisor.spawn("log", writer.run(queue));
        Ok(log)
    }

    pub(super) fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    pub(super) async fn submit(&self, job: Job) -> Result<()> {
        self.jobs.send(job).await.map_err(|_| stopped())
    }

    /// A place in the queue, to be filled without waiting.
    pub(super) async fn reserve(&self) -> Result<mpsc::Permit<'_, Job>> {
        self.jobs.reserve().await.map_err(|_| stopped())
    }

    /// A replica's hard state, and the id of its last entry.
    pub(super) fn load(&self, replica: ReplicaId) -> Result<(HardState, Option<LogId>)> {
        let hard_state = get(&self.database, key(replica, 0))?;
        let last = match self.database.range(entry_keys(replica, 0..u64::MAX)).next_back() {
            Some(item) => Some(codec::decode::<StoredEntry>(item?.1.as_ref())?.0.log_id),
            None => None,
        };
        Ok((hard_state.unwrap_or_default(), last))
    }

    /// The entries in a range, or as many of the first as make `most_bytes`.
    pub fn entries(
        &self,
        replica: ReplicaId,
        indexes: Range<u64>,
        most_bytes: usize,
    ) -> Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::<Entry>::new(), 0);
        for item in self.database.range(entry_keys(replica, indexes)) {
            let (_, stored) = item?;
            let StoredEntry(entry) = codec::decode(stored.as_ref())?;
            if entries.last().is_some_and(|last| last.log_id.index + 1 != entry.log_id.index) {
                return Err(Fatal::damage(format!(
                    "the log has a gap before entry {}",
                    entry.log_id.index
                )));
            }
            entries.push(entry);
            bytes += stored.as_ref().len();
            if bytes >= most_bytes {
                break;
            }
        }
        Ok(entries)
    }

    /// The replicas that have anything here.
    pub fn replicas(&self) -> Result<Vec<ReplicaId>> {
        let mut replicas = Vec::new();
        let mut from = key(0, 0);
        while let Some(item) = self.database.range(from..key(ReplicaId::MAX, 0)).next() {
            let (found, _) = item?;
            let replica = ReplicaId::from_be_bytes(
                *found
                    .as_ref()
                    .first_chunk()
                    .ok_or_else(|| Fatal::damage("a log key is too short"))?,
            );
            replicas.push(replica);
            from = key(replica + 1, 0);
        }
        Ok(replicas)
    }

    /// Removes all of a replica that has stopped for good.
    pub async fn discard(&self, replica: ReplicaId) -> Result<()> {
        let log = self.clone();
        let (hard_state, last) = self.supervisor.on_disk(move || log.load(replica)).await?;
        let remove = hard_state.purged.map_or(0, |purged| purged.index + 1)
            ..last.map_or(0, |last| last.index + 1);
        self.submit(Job {
            replica,
            hard_state: None,
            append: Vec::new(),
            remove,
            done: Done::Unawaited,
        })
        .await
    }
}

impl Writer {
    /// A task gathers the jobs and reports their ends, so that the thread is woken once for all groups,
    /// and wakes once in return.
    async fn run(mut self, mut queue: mpsc::Receiver<Job>) -> Result<()> {
        let (thread, mut jobs) = (Threads::new("log", 1), Vec::new());
        while queue.recv_many(&mut jobs, QUEUED_JOBS).await > 0 {
            // Lets the groups that are ready add their jobs.
            tokio::task::yield_now().await;
            jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUED_JOBS));
            (self, jobs) = thread.run(move || self.write(&jobs).map(|()| (self, jobs))).await?;
            for job in jobs.drain(..) {
                match job.done {
                    Done::Unawaited => {}
                    // A group that has shut down no longer listens.
                    Done::Awaited(done) => done.send(()).unwrap_or(()),
                    Done::Callback(done) => done(),
                }
            }
        }
        Ok(())
    }

    fn write(&mut self, jobs: &[Job]) -> Result<()> {
        self.syncs.0 += 1;
        // Only the last write to each key may go into the batch.
        let mut writes: BTreeMap<Key, Option<Bytes>> =
            BTreeMap::from([(SYNC_COUNT_KEY, Some(codec::encode(&self.syncs)))]);
        for job in jobs {
            writes.insert(key(job.replica, 0), job.hard_state.as_ref().map(codec::encode));
            writes.extend(job.remove.clone().map(|index| (key(job.replica, index + 1), None)));
            writes.extend(job.append.iter().map(|entry| {
                (
                    key(job.replica, entry.log_id.index + 1),
                    Some(codec::encode(&StoredEntry(entry.clone()))),
                )
            }));
        }
        let started = Instant::now();
        let writes = writes.iter().map(|(key, value)| (&key[..], value.as_deref()));
        self.database.commit(writes, !fault_injection::is_broken("fsync"))?;
        self.fsync_seconds.observe(started.elapsed().as_secs_f64());
        self.synced.store(self.syncs.0, Ordering::Release);
        self.watermark.note(self.syncs.0)
    }
}
