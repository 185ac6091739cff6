//! A value for each worker thread, so that the redirect path takes no lock that they all share.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, MutexGuard};

/// The alignment keeps two workers' values from sharing a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Slot<T>(Mutex<T>);

pub struct PerWorker<T>(Box<[Slot<T>]>);

impl<T: Default> Default for PerWorker<T> {
    fn default() -> Self {
        let workers = tokio::runtime::Handle::current().metrics().num_workers();
        Self((0..workers).map(|_| Slot::default()).collect())
    }
}

impl<T> PerWorker<T> {
    /// Locks the calling thread's value.
    pub fn local(&self) -> MutexGuard<'_, T> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static NUMBER: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        self.0[NUMBER.with(|&number| number) % self.0.len()].0.lock()
    }

    /// Locks each worker's value in turn.
    pub fn each(&self) -> impl ExactSizeIterator<Item = MutexGuard<'_, T>> {
        self.0.iter().map(|slot| slot.0.lock())
    }
}
