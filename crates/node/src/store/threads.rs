//! Threads that are kept for one kind of work, where tokio's pool would pass it around.

use std::panic::{AssertUnwindSafe, catch_unwind};

use linkraft_supervisor::{Fatal, Result};
use tokio::sync::{mpsc, oneshot};

/// Each group has one job under way at most.
const QUEUED_JOBS: usize = 512;

type Job = Box<dyn FnOnce() + Send>;

pub struct Threads(Vec<mpsc::Sender<Job>>);

impl Threads {
    pub fn start(name: &str, count: usize) -> Result<Self> {
        let start_thread = |_| {
            let (jobs, mut queue) = mpsc::channel::<Job>(QUEUED_JOBS);
            let run = move || std::iter::from_fn(|| queue.blocking_recv()).for_each(|job| job());
            std::thread::Builder::new().name(name.into()).spawn(run).map(|_| jobs)
        };
        Ok(Self((0..count).map(start_thread).collect::<std::io::Result<_>>()?))
    }

    /// Work with the same `number` runs on the same thread.
    pub async fn run<T: Send + 'static>(
        &self,
        number: usize,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, result) = oneshot::channel();
        // A group that has shut down no longer listens.
        let job = Box::new(move || drop(done.send(catch_unwind(AssertUnwindSafe(work)))));
        let stopped = || Fatal::bug("the store has stopped");
        self.0[number % self.0.len()].send(job).await.map_err(|_| stopped())?;
        result
            .await
            .map_err(|_| stopped())?
            .unwrap_or_else(|_| Err(Fatal::bug("reading or writing the store panicked")))
    }
}
