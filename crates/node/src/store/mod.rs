//! The state of every replica on this node, in one engine.
//!
//! Each replica has a prefix. Its [`Header`] is the first key there and is committed in the same
//! batch as its data, so the applied index and the data cannot fall out of step. A snapshot is
//! written under a fresh prefix with its header last; at start-up a prefix without a header is
//! garbage, and of two with the same replica the higher one counts.

mod overlay;
mod pace;
mod state;
mod table;
mod threads;
mod view;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use linkraft_wire::codec;
use linkraft_wire::directory::ReplicaId;
use pace::Pace;
use parking_lot::Mutex;
pub use state::{Header, State};
pub use table::{Read, Table};
use threads::Threads;
use tokio::sync::watch;
pub use view::{Pairs, Staged, VIEW_LOST, View};

use crate::engine::{Batch, Engine, EngineKind, Key, Prefix, prefixed};
use crate::fault;
use crate::halt::damage;
use crate::machine::keys;
use crate::watermark::Watermark;

/// The last prefix holds nothing but the count of commits.
const OWN_PREFIX: Prefix = Prefix::MAX;
const SWEEP_KEYS: usize = 50_000;

pub struct Store {
    /// Groups share a few, so that under load a thread finds its next job waiting: waking one for
    /// each batch costs more than applying a small batch does.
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
    upkeep: Mutex<VecDeque<(Prefix, Key)>>,
    discarded: watch::Sender<Vec<Prefix>>,
    states: Mutex<Vec<Weak<State>>>,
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
    ) -> io::Result<(Arc<Self>, BTreeMap<ReplicaId, Prefix>)> {
        let engine = kind.open(path, cache_bytes / 4)?;
        let commits = engine
            .get(&prefixed(OWN_PREFIX, &[0]))?
            .map_or(Ok(0), |stored| codec::decode(&stored))?;
        let watermark = Watermark::check(path, commits)?;

        let (mut replicas, mut discarded, mut next_prefix) = (BTreeMap::new(), Vec::new(), 0);
        while let Some(prefix) = first_prefix_from(&*engine, next_prefix)? {
            match engine.get(&prefixed(prefix, keys::HEADER))? {
                Some(header) => discarded
                    .extend(replicas.insert(codec::decode::<Header>(&header)?.replica, prefix)),
                None => discarded.push(prefix),
            }
            next_prefix = prefix + 1;
        }
        let store = Self {
            // Requests need the other cores.
            applier: Threads::start(
                "apply",
                std::thread::available_parallelism()?.get().div_ceil(2),
            )?,
            checkpointer: Threads::start("checkpoint", 1)?,
            pace: Pace::new(),
            engine,
            commits: Mutex::new((commits, watermark)),
            upkeep: Mutex::default(),
            discarded: watch::Sender::new(discarded),
            states: Mutex::default(),
            next_prefix: AtomicU32::new(next_prefix),
            dirty: watch::Sender::new(0),
            checkpoint_bytes: cache_bytes / 16,
        };
        // A killed process may have left a commit that is written but not synced.
        store.commit(Vec::new())?;
        Ok((Arc::new(store), replicas))
    }

    fn new_prefix(&self) -> Prefix {
        self.next_prefix.fetch_add(1, Ordering::Relaxed)
    }

    fn commit(&self, batches: Vec<Batch<'_>>) -> io::Result<()> {
        let mut commits = self.commits.lock();
        commits.0 += 1;
        let count = codec::encode(&commits.0);
        let mut batches = batches;
        batches.push((OWN_PREFIX, vec![(&[0], Some(&count))]));
        batches.sort_unstable_by_key(|&(prefix, _)| prefix);
        self.engine.commit(&batches, &mut self.pace.rests())?;
        commits.1.note(commits.0)
    }

    /// [`Self::checkpoint`] for async callers. It hurries one that is under way.
    pub async fn checkpoint_in_turn(self: &Arc<Self>, leisure: Duration) -> io::Result<()> {
        let store = self.clone();
        self.pace.allow(Duration::ZERO);
        self.checkpointer.run(0, move || store.checkpoint(leisure)).await
    }

    /// Makes everything that has been applied durable. Applying goes on meanwhile. It goes slowly for
    /// the length of `leisure`, or until half of the next checkpoint has gathered.
    pub fn checkpoint(&self, leisure: Duration) -> io::Result<()> {
        let _alone = self.upkeep.lock();
        self.dirty.send_replace(0);
        self.pace.allow(leisure);
        let mut states = Vec::new();
        self.states
            .lock()
            .retain(|state| state.upgrade().map(|state| states.push(state)).is_some());
        let frozen = states
            .iter()
            .filter_map(|state| state.freeze().map(|frozen| Some((state, frozen?))).transpose());
        let frozen: Vec<_> = frozen.collect::<io::Result<_>>()?;
        if !frozen.is_empty() {
            self.commit(
                frozen.iter().map(|(_, frozen)| (frozen.prefix, frozen.writes.sorted())).collect(),
            )?;
            fault::crash_point("checkpoint");
        }
        for (state, frozen) in &frozen {
            state.thaw(frozen);
        }
        Ok(())
    }

    /// Returns once this share of a checkpoint's size has been written, and at least half.
    pub async fn checkpoint_due(&self, share: f64) {
        let bytes = (self.checkpoint_bytes as f64 * share) as usize;
        self.dirty.subscribe().wait_for(|&dirty| dirty >= bytes).await.ok();
    }

    /// Holds back applying while checkpoints cannot keep up, which bounds memory.
    async fn room(&self) {
        if *self.dirty.borrow() >= 2 * self.checkpoint_bytes {
            self.dirty.subscribe().wait_for(|&dirty| dirty < 2 * self.checkpoint_bytes).await.ok();
        }
    }

    fn add_dirty(&self, bytes: usize) {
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
    pub fn sweep(&self) -> io::Result<bool> {
        let mut garbage = self.upkeep.lock();
        garbage.extend(
            self.discarded.send_replace(Vec::new()).into_iter().map(|prefix| (prefix, Key::new())),
        );
        let Some((prefix, from)) = garbage.pop_front() else { return Ok(false) };
        let mut removals = Vec::new();
        Table::new(self.engine.clone(), prefix).scan(&from, keys::END, &mut |key, _| {
            removals.push(Key::from_slice(key));
            Ok(removals.len() < SWEEP_KEYS)
        })?;
        if let Some(last) = removals.last() {
            self.commit(vec![(prefix, removals.iter().map(|key| (&key[..], None)).collect())])?;
            garbage.push_front((prefix, last.clone()));
        }
        Ok(!garbage.is_empty())
    }
}

fn first_prefix_from(engine: &dyn Engine, from: Prefix) -> io::Result<Option<Prefix>> {
    let mut found = None;
    engine.scan(&from.to_be_bytes(), &OWN_PREFIX.to_be_bytes(), &mut |key, _| {
        found = Some(Prefix::from_be_bytes(
            *key.first_chunk().ok_or_else(|| damage("a stored key is too short"))?,
        ));
        Ok(false)
    })?;
    Ok(found)
}
