//! Stopping the process when it must not go on.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::watch;

#[derive(Clone)]
pub struct Halt {
    folder: Arc<PathBuf>,
    /// A message for the operator, with the repair.
    failure: watch::Sender<Option<String>>,
}

pub fn damage(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what.to_string())
}

/// Says what a storage error means, and what to do about it.
pub fn explain(folder: &Path, error: &io::Error) -> String {
    let folder = folder.display();
    match error.kind() {
        ErrorKind::InvalidData | ErrorKind::UnexpectedEof | ErrorKind::NotFound => format!(
            "the data in {folder} is damaged: {error}. In a cluster, move that folder away and start this node again: \
             it joins as a new member and copies its shards from the others. For a single node, restore a backup into a new folder"
        ),
        _ => format!(
            "cannot use the disk under {folder}: {error}. No acknowledged write is lost; \
             free some space or mend the disk, and start this node again"
        ),
    }
}

/// Runs disk work off the async workers. The engines panic on some kinds of damage.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(damage)?
}

impl Halt {
    pub fn new(folder: &Path) -> Self {
        Self { folder: Arc::new(folder.into()), failure: watch::Sender::new(None) }
    }

    /// A failed write or fsync is never retried, because the kernel may already have dropped the
    /// data and would report the retry as a success. The first failure stands: later ones are its
    /// consequences.
    pub fn fail(&self, error: &io::Error) {
        self.failure.send_if_modified(|first| {
            first.is_none() && first.replace(explain(&self.folder, error)).is_none()
        });
    }

    /// sled panics on some damage while it opens, and then waits for ever as it unwinds. So its
    /// panics have to be heard as they start.
    pub fn fail_when_sled_panics(&self) {
        let (halt, report) = (self.clone(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            if panic.location().is_some_and(|at| at.file().contains("/sled")) {
                halt.fail(&damage(panic));
            }
        }));
    }

    /// Runs disk work, and stops the process if it fails.
    pub async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        blocking(work).await.inspect_err(|error| self.fail(error))
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }

    pub async fn failed(&self) -> String {
        self.failure.subscribe().wait_for(Option::is_some).await.ok();
        self.failure().unwrap_or_default()
    }
}
