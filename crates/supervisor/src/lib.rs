//! Running a process's background tasks, and stopping the process when it must not go on.
//!
//! An error that every replica would get alike is an answer to its caller. One that is local to this
//! process, such as a failed disk or a panic, is [`Fatal`]: it is given to the [`Supervisor`], and
//! the process ends with a message that says what to do. Running out of [`memory`] would end it
//! without one, so queues and buffers take their bounds from there.

mod fatal;
pub mod memory;
pub mod panics;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use fatal::{Fatal, Result};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::task::JoinSet;

/// One for each process. Clones share everything.
#[derive(Clone, Default)]
pub struct Supervisor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    failure: SetOnce<Fatal>,
    tasks: Mutex<JoinSet<()>>,
    running: Mutex<BTreeMap<&'static str, usize>>,
}

/// What a background task may return: nothing, or a result whose error stops the process.
pub trait TaskOutput {
    fn into_result(self) -> Result<()>;
}

impl TaskOutput for () {
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl TaskOutput for Result<()> {
    fn into_result(self) -> Result<()> {
        self
    }
}

/// Counts a task as running until it ends or is stopped.
struct Running(Supervisor, &'static str);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.0.running.lock().entry(self.1).and_modify(|count| *count -= 1);
    }
}

impl Supervisor {
    /// Starts a background task. Its name is a metric's label, so tasks of one kind share one.
    pub fn spawn(
        &self,
        name: &'static str,
        work: impl Future<Output: TaskOutput> + Send + 'static,
    ) {
        *self.0.running.lock().entry(name).or_default() += 1;
        let running = Running(self.clone(), name);
        let mut tasks = self.0.tasks.lock();
        // The panic hook has already reported any of these that panicked.
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            if let Err(fatal) = work.await.into_result() {
                tracing::debug!("the task {name} failed: {fatal}");
                running.0.fail(fatal);
            }
            drop(running);
        });
    }

    /// How many tasks of each name are running, for every name that has ever been started.
    pub fn running(&self) -> BTreeMap<&'static str, usize> {
        self.0.running.lock().clone()
    }

    /// Cancels every background task.
    pub fn stop(&self) {
        self.0.tasks.lock().abort_all();
    }

    /// Asks for the process to end. The first failure stands, because later ones are usually its
    /// consequences. Nothing is retried: after a failed write or fsync the kernel may have dropped
    /// the data, and would report a second attempt as a success.
    pub fn fail(&self, fatal: Fatal) {
        self.0.failure.set(fatal).ok();
    }

    pub fn failure(&self) -> Option<&Fatal> {
        self.0.failure.get()
    }

    /// Returns once the process has to end.
    pub async fn failed(&self) -> Fatal {
        self.0.failure.wait().await.clone()
    }

    /// Runs disk work off the async workers. If it fails, the process ends.
    pub async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ended = tokio::task::spawn_blocking(work).await.map_err(Fatal::bug);
        ended.flatten().inspect_err(|fatal| self.fail(fatal.clone()))
    }

    /// Waits for `work`, but not past a failure, after which it may never end. The error is the
    /// process's first.
    pub async fn unless_failed<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            ended = work => match ended {
                Ok(value) => return Ok(value),
                Err(fatal) => self.fail(fatal),
            },
            _ = self.failed() => {}
        }
        Err(self.failed().await)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn the_first_task_to_fail_ends_the_wait_for_other_work() {
        let supervisor = Supervisor::default();
        supervisor.spawn("first", async { Err(Fatal::disk("first")) });
        assert_eq!(
            supervisor.unless_failed(pending::<Result<()>>()).await,
            Err(Fatal::disk("first"))
        );
        supervisor.fail(Fatal::damage("second"));
        assert_eq!(supervisor.failure(), Some(&Fatal::disk("first")));
    }

    #[tokio::test]
    async fn tasks_are_counted_by_name_until_they_are_stopped() {
        let (supervisor, (held, dropped)) = (Supervisor::default(), oneshot::channel::<()>());
        supervisor.spawn("idle", async move {
            pending::<()>().await;
            drop(held);
        });
        assert_eq!(supervisor.running(), [("idle", 1)].into());
        supervisor.stop();
        dropped.await.unwrap_err();
        assert_eq!((supervisor.running(), supervisor.failure()), ([("idle", 0)].into(), None));
    }
}
