//! Giving the log's journal its blocks ahead of the commits that fill them.
//!
//! fjall makes a journal as one large hole. An fsync that gives the file a new block must also write
//! the file system's record of that, and takes about twice as long as one that overwrites a block.
//! So the hole is written out a stretch at a time, and one fsync pays for many.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{SeekFrom, seek};

use super::journals::journal_number;

const STRETCH_BYTES: usize = 256 << 10;
/// For a larger commit, writing its blocks twice costs more than the fsync gains.
const SMALL_COMMIT_BYTES: usize = 32 << 10;

pub struct Layout {
    folder: PathBuf,
    /// About how much of the last stretch is unused.
    room: usize,
}

impl Layout {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), room: 0 }
    }

    /// Prepares for a commit of at least this size. No commit may be under way.
    pub fn make_room(&mut self, commit_bytes: usize) -> io::Result<()> {
        if self.room < commit_bytes && commit_bytes <= SMALL_COMMIT_BYTES {
            self.write_stretch()?;
            self.room += STRETCH_BYTES;
        }
        self.room = self.room.saturating_sub(commit_bytes);
        Ok(())
    }

    fn write_stretch(&self) -> io::Result<()> {
        let mut newest = None;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            newest = newest.max(journal_number(&entry.file_name()).zip(Some(entry.path())));
        }
        let Some((_, path)) = newest else { return Ok(()) };
        let journal = File::options().read(true).write(true).open(path)?;
        let length = journal.metadata()?.len();
        if length == 0 {
            return Ok(());
        }
        // A journal that was reopened has no hole. fjall appends to it, so it must not grow.
        let hole = seek(&journal, SeekFrom::Hole(0))?;
        let mut stretch = vec![0; STRETCH_BYTES.min(length.saturating_sub(hole) as usize)];
        // Writing back what was read changes nothing, even if the file system is wrong about holes.
        journal.read_exact_at(&mut stretch, hole)?;
        journal.write_all_at(&stretch, hole)
    }
}
