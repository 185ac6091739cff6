//! Where one test's processes live.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

/// The admin key that servers are founded with, unless a test changes their `env`.
pub const ADMIN_KEY: &str = "admin-key-for-tests-0123456789";
pub const CLUSTER_SECRET: &str = "cluster-secret-for-tests-0123456789abcdef";

/// More clusters than cores starve each other into elections, whatever `--test-threads` says. More
/// than four wait on the disk instead.
static TURNS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from).min(4))
});

/// A binary, a scratch folder, and one of the machine's few turns to run servers. They last until
/// the last clone is dropped; each server holds one. A test opens one lab only, or it could wait
/// for its own turn.
#[derive(Clone)]
pub struct Lab(Arc<Inner>);

struct Inner {
    binary: PathBuf,
    folder: TempDir,
    names: AtomicUsize,
    _turn: SemaphorePermit<'static>,
}

impl Lab {
    pub async fn open(binary: impl AsRef<Path>) -> Self {
        let turn = TURNS.acquire().await.expect("the semaphore is never closed");
        Self(Arc::new(Inner {
            binary: std::path::absolute(binary).expect("the binary's path"),
            folder: TempDir::with_prefix("linkraft-").expect("a scratch folder"),
            names: AtomicUsize::new(1),
            _turn: turn,
        }))
    }

    pub fn binary(&self) -> &Path {
        &self.0.binary
    }

    /// The scratch folder, which is also every process's working folder.
    pub fn folder(&self) -> &Path {
        self.0.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Writes a file into the scratch folder.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::write(&path, contents).expect("a scratch file");
        path
    }

    pub(crate) fn fresh_name(&self, stem: &str) -> String {
        format!("{stem}-{}", self.0.names.fetch_add(1, Ordering::Relaxed))
    }

    /// Runs `binary` behind `wrapper`, blind to the developer's own Linkraft settings.
    pub(crate) fn command(&self, wrapper: &[String], binary: &Path) -> Command {
        let mut command = Command::new(wrapper.first().map_or(binary, Path::new));
        if let Some(rest) = wrapper.get(1..) {
            command.args(rest).arg(binary);
        }
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"LINKRAFT_") {
                command.env_remove(name);
            }
        }
        command.current_dir(self.folder());
        command
    }
}
