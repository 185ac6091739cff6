//! Replacing a folder's store by one of a newer format, so that a crash leaves one or the other.
//!
//! All the work is done in the subfolder `upgrade`, from a copy of the old store, because even
//! opening an engine changes its files. Writing the new format into `linkraft.json` commits the
//! upgrade. Before that, the next start throws the work away; after it, the next start finishes
//! moving the new store into place.

use std::fs;
use std::path::{Path, PathBuf};

use linkraft_storage::Watermark;
use linkraft_storage::files::{self, unless_missing};
use linkraft_supervisor::Result;

use super::{FORMAT_VERSION, Folder, Identity, STATE_FOLDER};
use crate::fault_injection::crash_point;

/// For the new store's empty journal and manifests, and whatever else shares the disk meanwhile.
const SPARE_BYTES: u64 = 32 << 20;

/// Where the two stores of an upgrade are.
pub struct UpgradePaths {
    /// A copy of the old store, which may be changed freely.
    pub old_state: PathBuf,
    /// Nothing is here yet.
    pub new_state: PathBuf,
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

    /// The free space that an upgrade needs: for the copy, for a new store of about the same size,
    /// and as much again for that store's compactions.
    pub fn upgrade_bytes(&self) -> Result<u64> {
        let state = self.state_path();
        Ok(files::copy_bytes(&state)? + 2 * files::disk_bytes(&state)? + SPARE_BYTES)
    }

    pub fn begin_upgrade(&self) -> Result<UpgradePaths> {
        let (state, new_state) = (self.state_path(), self.new_state_path(FORMAT_VERSION));
        let old_state = self.work_path().join(STATE_FOLDER);
        fs::create_dir_all(new_state.with_file_name(""))?;
        copy(&state, &old_state)?;
        copy(&Watermark::path(&state), &Watermark::path(&old_state))?;
        Ok(UpgradePaths { old_state, new_state })
    }

    /// Makes the new store durable, up to the last step before the commit. It must be closed.
    pub fn prepare_commit(&self) -> Result<()> {
        let new_state = self.new_state_path(FORMAT_VERSION);
        files::sync(&Watermark::path(&new_state))?;
        files::sync_folders(&new_state.with_file_name(""))?;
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
