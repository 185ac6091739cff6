//! Replacing a folder's store by one of a newer format, so that a crash leaves one or the other.
//!
//! All the work is done in the subfolder `upgrade`, from copies of the old store and log, because
//! even opening an engine changes its files. Writing the new format into `linkraft.json` commits the
//! upgrade. Before that, the next start throws the work away; after it, the next start finishes
//! moving the new store into place.

use std::fs;
use std::path::{Path, PathBuf};

use linkraft_storage::Watermark;
use linkraft_storage::files::{self, unless_missing};
use linkraft_supervisor::{Fatal, Result};

use super::{FORMAT_VERSION, Folder, Identity, LOG_FOLDER, STATE_FOLDER};
use crate::fault_injection::crash_point;

/// For the new store's empty journal and manifests, and whatever else shares the disk meanwhile.
const SPARE_BYTES: u64 = 32 << 20;

/// Copies of the log and the store, which may be changed freely.
pub struct Copies {
    pub log: PathBuf,
    pub state: PathBuf,
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))?;
        }
    } else {
        // Opening the copy reports a missing file as the damage that it is.
        unless_missing(fs::copy(from, to))?;
        crash_point("upgrade-copy");
    }
    Ok(())
}

impl Folder {
    fn work_path(&self) -> PathBuf {
        self.path.join("upgrade")
    }

    /// Named by its format, so that no later release takes a committed store for unfinished work.
    fn new_state_path(&self, format: u32) -> PathBuf {
        self.work_path().join(format!("format-{format}")).join(STATE_FOLDER)
    }

    /// Fails unless there is room for the copies and for `more_bytes`.
    pub fn check_room(&self, purpose: &str, more_bytes: u64) -> Result<()> {
        let copies = files::copy_bytes(&self.log_path())? + files::copy_bytes(&self.state_path())?;
        let (needed, free) =
            (copies + more_bytes + SPARE_BYTES, files::space(&self.path)?.free_bytes);
        if free < needed {
            return Err(Fatal::disk(format!(
                "{purpose} needs {} MiB of free space, and there are {} MiB",
                needed.div_ceil(1 << 20),
                free >> 20
            )));
        }
        Ok(())
    }

    /// The copies last until [`Self::finish_upgrade`].
    pub fn copy_stores(&self) -> Result<Copies> {
        let work = self.work_path();
        let copies = Copies { log: work.join(LOG_FOLDER), state: work.join(STATE_FOLDER) };
        fs::create_dir_all(work)?;
        for (from, to) in [(self.log_path(), &copies.log), (self.state_path(), &copies.state)] {
            copy(&from, to)?;
            copy(&Watermark::path(&from), &Watermark::path(to))?;
        }
        Ok(copies)
    }

    /// Gives the place for the new store, where nothing is yet.
    pub fn begin_upgrade(&self) -> Result<PathBuf> {
        let new_state = self.new_state_path(FORMAT_VERSION);
        fs::create_dir_all(new_state.with_file_name(""))?;
        Ok(new_state)
    }

    /// Makes the new store durable, up to the last step before the commit. It must be closed.
    pub fn prepare_commit(&self) -> Result<()> {
        let new_state = self.new_state_path(FORMAT_VERSION);
        files::sync(&Watermark::path(&new_state))?;
        files::sync_tree(&new_state.with_file_name(""))?;
        files::sync(&self.work_path())?;
        files::sync(&self.path)?;
        crash_point("upgrade-ready");
        Ok(())
    }

    /// If this fails, the upgrade may be committed or not, and the next start settles which.
    pub fn commit_upgrade(&self, upgraded: &Identity) -> Result<()> {
        self.save_identity(upgraded)?;
        crash_point("upgrade-commit");
        self.finish_upgrade(upgraded.format)
    }

    /// Moves into place the store that was made for `format`, the one in `linkraft.json`, if there is
    /// one, and deletes all other work. It can be interrupted and repeated at any point.
    pub fn finish_upgrade(&self, format: u32) -> Result<()> {
        if !self.work_path().try_exists()? {
            return Ok(());
        }
        // A killed process may have renamed `linkraft.json` without syncing that.
        files::sync(&self.path)?;
        let (new, old) = (self.new_state_path(format), self.state_path());
        if new.try_exists()? {
            unless_missing(fs::remove_dir_all(&old))?;
            crash_point("upgrade-swap");
            fs::rename(&new, &old)?;
            crash_point("upgrade-swap");
        }
        if unless_missing(fs::rename(Watermark::path(&new), Watermark::path(&old)))?.is_some() {
            crash_point("upgrade-swap");
        }
        files::sync(&self.path)?;
        crash_point("upgrade-clean");
        fs::remove_dir_all(self.work_path())?;
        Ok(files::sync(&self.path)?)
    }
}
