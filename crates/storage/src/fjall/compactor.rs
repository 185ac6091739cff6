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

/// One core is left to requests, on a machine that has several.
const MOST_THREADS: usize = 3;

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

fn step(database: &Database, tables: &Keyspace) -> Result<()> {
    let strategy = tables.config.compaction_strategy.clone();
    let unread_below = database.supervisor.snapshot_tracker.get_seqno_safe_to_gc();
    let compact = || {
        tables.tree.compact(strategy, unread_below)?;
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
