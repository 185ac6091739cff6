//! The state of every replica on this node, in one engine.
//!
//! Each replica has a prefix. Its [`Header`] is the first key there and is committed in the same
//! batch as its data, so the applied index and the data cannot fall out of step. A snapshot is
//! written under a fresh prefix with its header last; at start-up a prefix without a header is
//! garbage, and of two with the same replica the one that has applied more counts.

mod arena;
pub mod keys;
mod layers;
mod overlay;
mod pace;
mod staged;
mod table;
mod threads;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use layers::Layers;
use linkraft_schema::directory::ReplicaId;
use linkraft_schema::{codec, versioned};
use linkraft_storage::{Batch, Engine, EngineKind, Key, Prefix, SyncCount, Watermark, prefixed};
use linkraft_supervisor::{Fatal, Result};
use pace::Pace;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
pub use staged::{Pairs, Staged};
pub use table::{Read, Table, TableSnapshot};
pub use threads::Threads;
use tokio::sync::{Notify, watch};

use crate::fault_injection;
use crate::raft_types::{LogId, Membership};

/// The last prefix holds nothing but the count of commits.
const OWN_PREFIX: Prefix = Prefix::MAX;
/// How many groups can wait for the disk as they apply, before another has to wait for them.
const APPLIES_WAITING: usize = 16;
const SWEEP_KEYS: usize = 50_000;

/// Where in the log a table stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Header {
    pub replica: ReplicaId,
    pub applied: Option<LogId>,
    pub membership: Membership,
}

versioned!(Header, "a replica's header", version 1);

/// Whatever writes to a table, as a checkpoint sees it.
pub trait TableOwner: Send + Sync {
    /// Hands over the writes since the last checkpoint, if there are any.
    fn freeze(&self) -> Result<Option<Frozen>>;

    /// Called once those writes are durable.
    fn thaw(&self, frozen: &Frozen) -> Result<()>;
}

/// One table's part of a checkpoint.
pub struct Frozen {
    pub prefix: Prefix,
    pub writes: Layers,
    pub applied: Option<LogId>,
    /// The first checkpoint of a table that a split has made. Until it is durable, only its parent's
    /// earlier table and log hold its links.
    pub is_split_off: bool,
}

pub struct Store {
    /// Notified when a split or a snapshot may have changed which points some table holds.
    pub range_changed: Notify,
    /// Set while the disk has only its reserve left, which the copy for a split may not use.
    pub is_disk_full: AtomicBool,
    applier: Threads,
    /// Memory that a thread allocated is used again only once that thread runs, so checkpoints that
    /// went from thread to thread would each leave their share idle.
    checkpointer: Threads,
    pace: Pace,
    engine: Arc<dyn Engine>,
    /// Held for the length of a commit.
    commits: Mutex<(u64, Watermark)>,
    /// Held for the length of a checkpoint or a sweep. It has the prefixes to delete, and how far
    /// each has got.
    garbage: Mutex<VecDeque<(Prefix, Key)>>,
    discarded: watch::Sender<Vec<Prefix>>,
    /// The size of what sweeps have removed from files that other tables share.
    swept_bytes: AtomicU64,
    owners: Mutex<Vec<Weak<dyn TableOwner>>>,
    next_prefix: AtomicU32,
    /// The bytes written since the last checkpoint began.
    dirty: watch::Sender<usize>,
    checkpoint_bytes: usize,
}

impl Store {
    /// Opens the engine and finds each replica's prefix. `cache_bytes` is the process's whole
    /// budget, of which the engine's cache gets a quarter and each checkpoint a sixteenth.
    pub fn open(
        path: &Path,
        kind: EngineKind,
        cache_bytes: usize,
    ) -> Result<(Arc<Self>, BTreeMap<ReplicaId, Prefix>)> {
        let engine = kind.open(path, cache_bytes / 4)?;
        let SyncCount(commits) = engine
            .get(&prefixed(OWN_PREFIX, &[0]))?
            .map_or(Ok(SyncCount(0)), |stored| codec::decode(&stored))?;
        let watermark = Watermark::check(path, commits)?;

        let (mut tables, mut discarded, mut next_prefix) = (Vec::new(), Vec::new(), 0);
        while let Some(prefix) = first_prefix_from(&*engine, next_prefix)? {
            match engine.get(&prefixed(prefix, keys::HEADER))? {
                Some(header) => tables.push((codec::decode::<Header>(&header)?, prefix)),
                None => discarded.push(prefix),
            }
            next_prefix = prefix + 1;
        }
        tables.sort_by_key(|(header, _)| header.applied);
        let mut replicas = BTreeMap::new();
        discarded
            .extend(tables.iter().filter_map(|(it, prefix)| replicas.insert(it.replica, *prefix)));
        let cores = std::thread::available_parallelism()?.get();
        let store = Self {
            range_changed: Notify::new(),
            is_disk_full: AtomicBool::new(false),
            applier: Threads::new("apply", cores + APPLIES_WAITING),
            checkpointer: Threads::new("checkpoint", 1),
            pace: Pace::new(),
            engine,
            commits: Mutex::new((commits, watermark)),
            garbage: Mutex::default(),
            discarded: watch::Sender::new(discarded),
            swept_bytes: AtomicU64::new(0),
            owners: Mutex::default(),
            next_prefix: AtomicU32::new(next_prefix),
            dirty: watch::Sender::new(0),
            checkpoint_bytes: cache_bytes / 16,
        };
        // A killed process may have left a commit that is written but not synced.
        store.commit(Vec::new())?;
        Ok((Arc::new(store), replicas))
    }

    pub fn table(&self, prefix: Prefix) -> Table {
        Table::new(self.engine.clone(), prefix)
    }

    /// Includes the owner's table in every checkpoint, for as long as the owner lives.
    pub fn register(&self, owner: Weak<dyn TableOwner>) {
        self.owners.lock().push(owner);
    }

    pub fn new_prefix(&self) -> Prefix {
        self.next_prefix.fetch_add(1, Ordering::Relaxed)
    }

    fn commit(&self, batches: Vec<Batch<'_>>) -> Result<()> {
        let mut commits = self.commits.lock();
        commits.0 += 1;
        let count = codec::encode(&SyncCount(commits.0));
        let mut batches = batches;
        batches.push((OWN_PREFIX, vec![(&[0], Some(&count))]));
        batches.sort_unstable_by_key(|&(prefix, _)| prefix);
        self.engine.commit(&batches, &mut self.pace.rests())?;
        commits.1.note(commits.0)
    }

    /// Commits at full speed, for a table that is being filled.
    pub fn commit_at_once(&self, batches: Vec<Batch<'_>>) -> Result<()> {
        self.pace.allow(Duration::ZERO);
        self.commit(batches)
    }

    /// Runs `work` while the engine holds every table exactly as of its last checkpoint.
    pub fn between_checkpoints<T>(&self, work: impl FnOnce() -> T) -> T {
        self.pace.allow(Duration::ZERO);
        let alone = self.garbage.lock();
        let result = work();
        // A checkpoint that is waiting goes next, however soon the caller comes again.
        MutexGuard::unlock_fair(alone);
        result
    }

    /// [`Self::checkpoint`] for async callers. It hurries one that is under way.
    pub async fn checkpoint_in_turn(self: &Arc<Self>, slack: Duration) -> Result<()> {
        let store = self.clone();
        self.pace.allow(Duration::ZERO);
        self.checkpointer.run(move || store.checkpoint(slack)).await
    }

    /// Makes everything that has been applied durable. Applying goes on meanwhile. It goes slowly for
    /// the length of `slack`, or until half of the next checkpoint has gathered.
    pub fn checkpoint(&self, slack: Duration) -> Result<()> {
        let _alone = self.garbage.lock();
        self.dirty.send_replace(0);
        self.pace.allow(slack);
        self.owners.lock().retain(|owner| owner.strong_count() > 0);
        let mut frozen = Vec::new();
        // A table that splits meanwhile adds its child to the list, and that is frozen too.
        let owners = (0..).map_while(|place| self.owners.lock().get(place).map(Weak::upgrade));
        for owner in owners.flatten() {
            frozen.extend(owner.freeze()?.map(|table| (owner, table)));
        }
        // A commit is not atomic across tables on every engine, so children go before their parents.
        let (children, others): (Vec<&Frozen>, Vec<_>) =
            frozen.iter().map(|(_, table)| table).partition(|table| table.is_split_off);
        for child in children.iter().rev() {
            self.commit(vec![(child.prefix, child.writes.sorted())])?;
            fault_injection::crash_point("split-checkpoint");
        }
        if !others.is_empty() {
            self.commit(
                others.iter().map(|table| (table.prefix, table.writes.sorted())).collect(),
            )?;
            fault_injection::crash_point("checkpoint");
        }
        frozen.iter().try_for_each(|(owner, table)| owner.thaw(table))
    }

    /// Returns once this share of a checkpoint's size has been written, and at least half.
    pub async fn checkpoint_due(&self, share: f64) {
        let bytes = (self.checkpoint_bytes as f64 * share) as usize;
        self.dirty.subscribe().wait_for(|&dirty| dirty >= bytes).await.ok();
    }

    /// Runs `apply` on one of the applying threads. It waits while checkpoints cannot
    /// keep up, which bounds memory.
    pub async fn apply_in_turn<T: Send + 'static>(
        &self,
        apply: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if *self.dirty.borrow() >= 2 * self.checkpoint_bytes {
            self.dirty.subscribe().wait_for(|&dirty| dirty < 2 * self.checkpoint_bytes).await.ok();
        }
        self.applier.run(apply).await
    }

    pub fn add_dirty(&self, bytes: usize) {
        let is_half_full = self.dirty.send_if_modified(|dirty| {
            *dirty += bytes;
            *dirty >= self.checkpoint_bytes / 2
        });
        if is_half_full {
            self.pace.allow(Duration::ZERO);
        }
    }

    pub fn discard(&self, prefix: Prefix) {
        self.discarded.send_modify(|discarded| discarded.push(prefix));
    }

    /// Returns once there is something to sweep.
    pub async fn discards_due(&self) {
        self.discarded.subscribe().wait_for(|discarded| !discarded.is_empty()).await.ok();
    }

    /// Deletes some of what was discarded, and says whether there is more.
    pub fn sweep(&self) -> Result<bool> {
        let mut garbage = self.garbage.lock();
        garbage.extend(
            self.discarded.send_replace(Vec::new()).into_iter().map(|prefix| (prefix, Key::new())),
        );
        let Some((prefix, from)) = garbage.pop_front() else { return Ok(false) };
        if from.is_empty() {
            // Without its header the prefix is garbage after a crash too, whatever else it holds.
            self.commit(vec![(prefix, vec![(keys::HEADER, None)])])?;
            let rest = [&keys::after(keys::HEADER), keys::END].map(|key| prefixed(prefix, key));
            self.engine.drop_files(&rest[0], &rest[1])?;
        }
        let mut removals = Vec::new();
        self.table(prefix).scan(&from, keys::END, &mut |key, value| {
            self.swept_bytes.fetch_add((key.len() + value.len()) as u64, Ordering::Relaxed);
            removals.push(Key::from_slice(key));
            Ok(removals.len() < SWEEP_KEYS)
        })?;
        self.commit(vec![(prefix, removals.iter().map(|key| (&key[..], None)).collect())])?;
        if let Some(last) = removals.last() {
            garbage.push_front((prefix, last.clone()));
        }
        Ok(!garbage.is_empty())
    }

    /// How many commits there have been. It waits for one that is under way.
    pub fn commit_count(&self) -> u64 {
        self.commits.lock().0
    }

    /// Frees the space that swept tables still take in shared files, if the engine is willing to.
    pub fn reclaim(&self) -> Result<()> {
        let swept_bytes = self.swept_bytes.load(Ordering::Relaxed);
        if swept_bytes > 0 && self.engine.reclaim(swept_bytes)? {
            self.swept_bytes.fetch_sub(swept_bytes, Ordering::Relaxed);
            self.commit(Vec::new())?;
        }
        Ok(())
    }
}

fn first_prefix_from(engine: &dyn Engine, from: Prefix) -> Result<Option<Prefix>> {
    let mut found = None;
    engine.scan(&from.to_be_bytes(), &OWN_PREFIX.to_be_bytes(), &mut |key, _| {
        found = Some(Prefix::from_be_bytes(
            *key.first_chunk().ok_or_else(|| Fatal::damage("a stored key is too short"))?,
        ));
        Ok(false)
    })?;
    Ok(found)
}
