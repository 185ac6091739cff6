//! Threads that are kept for one kind of work, where tokio's pool would pass it around.
//!
//! Each job has a thread to itself, so one that waits for the disk holds up no other. It takes the
//! thread that was busy last, whose memory is still at hand, and starts one only if all are busy.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use linkraft_supervisor::{Fatal, Result};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot};

type Job = Box<dyn FnOnce() + Send>;

pub struct Threads {
    name: &'static str,
    /// One for each job that may run at once.
    permits: Arc<Semaphore>,
    /// A thread ends when its sender is dropped.
    idle: Arc<Mutex<Vec<mpsc::Sender<Job>>>>,
}

impl Threads {
    pub fn new(name: &'static str, most: usize) -> Self {
        Self { name, permits: Arc::new(Semaphore::new(most)), idle: Arc::default() }
    }

    fn start_thread(&self) -> Result<mpsc::Sender<Job>> {
        let (jobs, mut queue) = mpsc::channel::<Job>(1);
        let run = move || std::iter::from_fn(|| queue.blocking_recv()).for_each(|job| job());
        std::thread::Builder::new().name(self.name.into()).spawn(run)?;
        Ok(jobs)
    }

    /// Jobs start in the order of these calls.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stopped = || Fatal::bug(format!("the {} thread has stopped", self.name));
        let permit = self.permits.clone().acquire_owned().await.map_err(|_| stopped())?;
        let idle_thread = self.idle.lock().pop();
        let thread = idle_thread.map_or_else(|| self.start_thread(), Ok)?;
        let (done, result) = oneshot::channel();
        let (idle, own) = (self.idle.clone(), thread.clone());
        let job = Box::new(move || {
            let ended = catch_unwind(AssertUnwindSafe(work));
            idle.lock().push(own);
            drop(permit);
            // A group that has shut down no longer listens.
            done.send(ended).ok();
        });
        thread.try_send(job).map_err(|_| stopped())?;
        result
            .await
            .map_err(|_| stopped())?
            .unwrap_or_else(|_| Err(Fatal::bug(format!("the {} thread panicked", self.name))))
    }
}
