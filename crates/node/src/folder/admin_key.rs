//! The admin key that a data folder holds, and replacing one that was lost.

use std::path::{Path, PathBuf};
use std::{fs, io};

use linkraft_schema::codec;
use linkraft_schema::directory::{KeyHash, key_secret_from};
use linkraft_storage::files::{self, unless_missing};
use linkraft_supervisor::Fatal;

use super::{Folder, check_is_data_folder, replace_file};

pub const ADMIN_KEY_FILE: &str = "admin.key";
/// The hash of an admin key that the node is to make valid.
const RECOVERY_FILE: &str = "admin.recover";

fn write_secret(folder: &Path, secret: &str) -> io::Result<()> {
    replace_file(folder, ADMIN_KEY_FILE, format!("{secret}\n").as_bytes())
}

/// Writes a new admin key into a node's folder, and asks that node to make it valid.
pub fn recover_admin_key(folder: &Path) -> Result<PathBuf, String> {
    check_is_data_folder(folder)?;
    let secret = key_secret_from(rand::random());
    write_secret(folder, &secret)
        .and_then(|()| replace_file(folder, RECOVERY_FILE, &codec::encode(&KeyHash::of(&secret))))
        .map_err(|error| format!("cannot write to {}: {error}", folder.display()))?;
    Ok(folder.join(ADMIN_KEY_FILE))
}

impl Folder {
    pub fn save_admin_key(&self, secret: &str) -> Result<(), Fatal> {
        Ok(write_secret(&self.path, secret)?)
    }

    /// What [`recover_admin_key`] left, if anything.
    pub fn recovered_key(&self) -> Result<Option<KeyHash>, Fatal> {
        let stored = unless_missing(fs::read(self.path.join(RECOVERY_FILE)))?;
        Ok(stored.map(|bytes| codec::decode(&bytes)).transpose()?)
    }

    pub fn forget_recovered_key(&self, used: KeyHash) -> Result<(), Fatal> {
        if self.recovered_key()? == Some(used) {
            fs::remove_file(self.path.join(RECOVERY_FILE))?;
        }
        Ok(files::sync(&self.path)?)
    }
}
