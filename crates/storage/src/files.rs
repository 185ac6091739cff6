//! Plain files and folders: replacing, syncing and measuring them.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use linkraft_supervisor::Fatal;
use tempfile::NamedTempFile;

/// Ends the name of an [`AtomicFile`] until it is committed. A crash can leave such a file behind.
pub const PARTIAL_SUFFIX: &str = ".partial";

/// A file that only its owner can read, and that replaces the one at its path whole or not at all.
/// Dropped without [`Self::commit`], it is deleted.
pub struct AtomicFile {
    draft: NamedTempFile,
    path: PathBuf,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl AtomicFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        // Renaming would replace a device or a pipe, and fail on a folder only after all the work.
        if path.exists() && !path.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut names = tempfile::Builder::new();
        let draft =
            names.prefix("linkraft-").suffix(PARTIAL_SUFFIX).tempfile_in(folder_of(path))?;
        Ok(Self { draft, path: path.into() })
    }

    pub fn file(&mut self) -> &mut File {
        self.draft.as_file_mut()
    }

    /// Syncs the contents, gives the file its name, and syncs that.
    pub fn commit(self) -> io::Result<()> {
        self.draft.as_file().sync_all()?;
        self.draft.persist(&self.path)?;
        sync(folder_of(&self.path))
    }
}

/// Syncs one file, or the list of names in one folder.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Syncs a file, or a folder and everything below it.
pub fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    sync(path)
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// For an error in reading a store's own files: one that is missing, short or garbled is damage.
pub(crate) fn classify_read(error: io::Error) -> Fatal {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    match error.kind() {
        InvalidData | UnexpectedEof | NotFound => Fatal::damage(error),
        _ => error.into(),
    }
}

/// Sums a size over the files at or below `path`. Files that vanish meanwhile count as empty.
fn total(path: &Path, size: fn(&Metadata) -> u64) -> io::Result<u64> {
    let Some(metadata) = unless_missing(fs::symlink_metadata(path))? else { return Ok(0) };
    if !metadata.is_dir() {
        return Ok(size(&metadata));
    }
    let entries = unless_missing(fs::read_dir(path))?.into_iter().flatten();
    entries.map(|entry| total(&entry?.path(), size)).sum()
}

/// The space that a file or folder takes on the disk.
pub fn disk_bytes(path: &Path) -> io::Result<u64> {
    total(path, |file| file.blocks() * 512)
}

/// The space that a copy of a file or folder can take, in which sparse files are filled in.
pub fn copy_bytes(path: &Path) -> io::Result<u64> {
    total(path, |file| file.len().next_multiple_of(file.blksize().max(1)))
}

/// The size of a file system, and what this user may still write to it.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub capacity_bytes: u64,
    pub free_bytes: u64,
}

/// Of the file system that holds `path`.
pub fn space(path: &Path) -> io::Result<Space> {
    let stats = rustix::fs::statvfs(path)?;
    let bytes = |blocks: u64| blocks.saturating_mul(stats.f_frsize);
    Ok(Space { capacity_bytes: bytes(stats.f_blocks), free_bytes: bytes(stats.f_bavail) })
}
