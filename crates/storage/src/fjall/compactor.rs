//! The threads that compact the engine's tables, in place of fjall's own workers.
//!
//! Of several workers, fjall's first passes each compaction back to the queue, in a busy loop for as
//! long as the others are occupied. A single worker would keep new tables waiting behind every long
//! compaction. And a worker that fails does not pass its error on, so damage could not be told
//! from a failed read.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;

use fjall::{AbstractTree, Database, Keyspace};
use linkraft_supervisor::{Fatal, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::errors::classify;
use crate::files::{self, Space};

/// One core is left to requests, on a machine that has several.
const MOST_THREADS: usize = 3;
/// The most that one compaction is taken to write.
pub const LARGEST_COMPACTION_BYTES: u64 = 1 << 30;
/// What a compaction must leave free for the Raft log.
const SPARED_BYTES: u64 = 128 << 20;
/// The whole store is rewritten only to free at least one part in this many.
const RECLAIMED_PARTS: u64 = 16;
/// The size that fjall's own compactions give a table.
const TABLE_BYTES: u64 = 64 << 20;

pub struct Compactor {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The steps that were asked for and have not begun. A step is at most one compaction.
    waiting: usize,
    running: usize,
    failure: Option<Fatal>,
    has_stopped: bool,
}

impl Compactor {
    /// `database` must have no workers of its own.
    pub fn start(database: &Database, tables: &Keyspace) -> Result<Self> {
        let mut compactor = Self { shared: Arc::default(), threads: Vec::new() };
        let cores = std::thread::available_parallelism()?.get();
        for _ in 0..(cores - 1).clamp(1, MOST_THREADS) {
            let (shared, database, tables) =
                (compactor.shared.clone(), database.clone(), tables.clone());
            let thread = std::thread::Builder::new().name("compact".into());
            compactor.threads.push(thread.spawn(move || shared.run(&database, &tables))?);
        }
        Ok(compactor)
    }

    pub fn request_step(&self) {
        self.shared.state.lock().waiting += 1;
        self.shared.changed.notify_all();
    }

    /// Waits while `is_behind` holds and there are steps to wait for. Fails if a compaction has.
    pub fn wait_while(&self, is_behind: impl Fn() -> bool) -> Result<()> {
        let mut state = self.shared.state.lock();
        self.shared.changed.wait_while(&mut state, |state| {
            !state.has_stopped && state.waiting + state.running > 0 && is_behind()
        });
        state.failure.clone().map_or(Ok(()), Err)
    }
}

impl Shared {
    fn run(&self, database: &Database, tables: &Keyspace) {
        let mut state = self.state.lock();
        loop {
            self.changed.wait_while(&mut state, |state| state.waiting == 0 && !state.has_stopped);
            if state.has_stopped {
                return;
            }
            state.waiting -= 1;
            state.running += 1;
            let stepped = MutexGuard::unlocked(&mut state, || step(database, tables));
            state.running -= 1;
            if let Err(error) = stepped {
                state.failure.get_or_insert(error);
                state.has_stopped = true;
            }
            self.changed.notify_all();
        }
    }
}

/// A compaction that filled the disk would stop the node, and putting one off only slows reads. A node's
/// reserve is larger than this asks for, so compactions pause only on a disk that takes no new data.
fn has_room(space: Space, table_bytes: u64) -> bool {
    can_write(space, table_bytes.min(LARGEST_COMPACTION_BYTES).min(space.capacity_bytes / 4))
}

fn can_write(Space { capacity_bytes, free_bytes }: Space, bytes: u64) -> bool {
    free_bytes >= bytes + SPARED_BYTES.min(capacity_bytes / 8)
}

fn should_rewrite(space: Space, table_bytes: u64, removed_bytes: u64) -> bool {
    removed_bytes >= table_bytes / RECLAIMED_PARTS
        && table_bytes <= LARGEST_COMPACTION_BYTES
        && can_write(space, table_bytes)
}

/// Merges all tables, if that is worth it and no larger than an ordinary compaction can be. fjall has
/// no way to compact only the tables of one range.
pub fn reclaim(database: &Database, tables: &Keyspace, removed_bytes: u64) -> Result<bool> {
    let is_due = should_rewrite(files::space(tables.path())?, tables.disk_space(), removed_bytes);
    if is_due {
        let unread_below = database.supervisor.snapshot_tracker.get_seqno_safe_to_gc();
        let merged = tables.tree.major_compact(TABLE_BYTES, unread_below);
        merged.map_err(|error| classify(error.into()))?;
    }
    Ok(is_due)
}

fn step(database: &Database, tables: &Keyspace) -> Result<()> {
    let strategy = tables.config.compaction_strategy.clone();
    let unread_below = database.supervisor.snapshot_tracker.get_seqno_safe_to_gc();
    let fits = has_room(files::space(tables.path())?, tables.disk_space());
    let compact = || {
        if fits {
            tables.tree.compact(strategy, unread_below)?;
        }
        // This deletes the tables that no reader needs, which a step with nothing to merge would not.
        tables.tree.get_version_history_lock().maintenance(tables.path(), unread_below)
    };
    catch_unwind(AssertUnwindSafe(compact))
        .map_err(|_| Fatal::bug("a compaction panicked"))?
        .map_err(|error| classify(error.into()))
}

impl Drop for Compactor {
    /// Waits for the compactions under way, so that the folder can be opened again or moved.
    fn drop(&mut self) {
        self.shared.state.lock().has_stopped = true;
        self.shared.changed.notify_all();
        for thread in self.threads.drain(..) {
            if thread.join().is_err() {
                tracing::error!("a compaction thread panicked");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compaction_needs_room_for_what_it_may_write_and_for_the_log() {
        let fits = |capacity: u64, free: u64, tables: u64| {
            let space = Space { capacity_bytes: capacity << 20, free_bytes: free << 20 };
            has_room(space, tables << 20)
        };
        assert!(fits(2000, 200, 72) && !fits(2000, 199, 72));
        assert!(fits(100_000, 1152, 90_000) && !fits(100_000, 1151, 90_000));
        assert!(fits(80, 30, 40), "a small disk asks for less");
        assert!(fits(0, 0, 40), "some file systems do not tell their size");
    }

    #[test]
    fn a_store_is_rewritten_only_if_that_pays_and_is_quick_and_fits() {
        let is_due = |free: u64, tables: u64, removed: u64| {
            let space = Space { capacity_bytes: 2000 << 20, free_bytes: free << 20 };
            should_rewrite(space, tables << 20, removed << 20)
        };
        assert!(is_due(1152, 1024, 64));
        assert!(!is_due(1152, 1024, 63) && !is_due(1900, 1025, 500) && !is_due(1151, 1024, 64));
    }
}
