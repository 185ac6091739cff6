//! A process's data folder: its lock, its identity, and its copy of the directory.

mod admin_key;
mod contacts;
mod history;
mod identity;
mod upgrade;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use admin_key::{ADMIN_KEY_FILE, recover_admin_key};
use identity::IDENTITY_FILE;
pub use identity::{FORMAT_VERSION, Identity};
use linkraft_schema::codec::{self, Versioned};
use linkraft_schema::directory::Directory;
use linkraft_storage::files::{self, AtomicFile, PARTIAL_SUFFIX, unless_missing};
use linkraft_storage::{EngineKind, LogDatabase, Watermark};
use linkraft_supervisor::Fatal;
use serde::Serialize;

const DIRECTORY_FILE: &str = "directory";
const SIGHTINGS_FILE: &str = "peers";
const LOCK_FILE: &str = "lock";
const LOG_FOLDER: &str = "log";
const STATE_FOLDER: &str = "state";

pub struct Folder {
    path: PathBuf,
    _lock: File,
}

/// Writes one of the folder's small files, so that a crash leaves the old one or the new.
fn replace_file(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    let mut draft = AtomicFile::create(&folder.join(name))?;
    draft.file().write_all(contents)?;
    // An operator working as root must not leave a file that the service cannot read.
    let owner = fs::metadata(folder)?;
    if draft.file().metadata()?.uid() == 0 && owner.uid() != 0 {
        std::os::unix::fs::fchown(draft.file(), Some(owner.uid()), Some(owner.gid()))?;
    }
    draft.commit()
}

/// Makes an empty store at `path`. What an interrupted attempt left there is thrown away.
fn create_store(path: &Path, open: impl FnOnce() -> Result<(), Fatal>) -> Result<(), Fatal> {
    unless_missing(fs::remove_dir_all(path))?;
    Watermark::create(path)?;
    open()?;
    Ok(files::sync_tree(path)?)
}

pub fn create_state(path: &Path, engine: EngineKind) -> Result<(), Fatal> {
    create_store(path, || engine.open(path, 1 << 20).map(drop))
}

pub fn check_is_data_folder(path: &Path) -> Result<(), String> {
    match fs::metadata(path.join(IDENTITY_FILE)) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!(
            "{} is not a Linkraft data folder ({IDENTITY_FILE}: {error}); name one with --data",
            path.display()
        )),
    }
}

impl Folder {
    /// Locks the folder, making it if need be, and settles an interrupted upgrade. The identity may be of an
    /// earlier format. The error is a message for the operator.
    pub fn open(path: &Path) -> Result<(Self, Identity), String> {
        let shown = path.display();
        let unusable = |error: io::Error| format!("cannot use {shown} as the data folder: {error}");
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable)?;
        let names: Vec<String> = fs::read_dir(path)
            .and_then(|entries| {
                entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
            })
            .map_err(unusable)?;
        let is_foreign = |name: &&String| {
            !name.starts_with('.')
                && !name.ends_with(PARTIAL_SUFFIX)
                && ![LOCK_FILE, "lost+found"].contains(&name.as_str())
        };
        if let Some(name) = names
            .iter()
            .find(is_foreign)
            .filter(|_| !names.iter().any(|name| name == IDENTITY_FILE))
        {
            return Err(format!(
                "{shown} is not a Linkraft data folder: it holds {name} and no {IDENTITY_FILE}; give --data an empty folder or a new name"
            ));
        }
        let lock = File::options()
            .append(true)
            .create(true)
            .open(path.join(LOCK_FILE))
            .map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => format!("{shown} is locked by another linkraft process; stop it, or give --data another folder"),
            TryLockError::Error(error) => unusable(error),
        })?;
        let folder = Self { path: path.into(), _lock: lock };
        let identity = folder.identity().map_err(|fatal| fatal.explain(path))?;
        folder.finish_upgrade(identity.format).map_err(|fatal| fatal.explain(path))?;
        folder.sync().map_err(|error| Fatal::from(error).explain(path))?;
        Ok((folder, identity))
    }

    /// A folder that was just copied here may be only in the page cache. A power cut would then take
    /// its files, and with them the writes that had been acknowledged since.
    fn sync(&self) -> io::Result<()> {
        let stores = [self.log_path(), self.state_path()];
        let watermarks = stores.each_ref().map(|store| Watermark::path(store));
        let small =
            [IDENTITY_FILE, DIRECTORY_FILE, SIGHTINGS_FILE].map(|name| self.path.join(name));
        for part in stores.iter().chain(&watermarks).chain(&small) {
            unless_missing(files::sync_tree(part))?;
        }
        files::sync(&self.path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn log_path(&self) -> PathBuf {
        self.path.join(LOG_FOLDER)
    }

    pub fn state_path(&self) -> PathBuf {
        self.path.join(STATE_FOLDER)
    }

    /// Makes the log and the store of a node that has not yet used them.
    pub fn create_stores(&self, engine: EngineKind) -> Result<(), Fatal> {
        create_store(&self.log_path(), || LogDatabase::open(&self.log_path()).map(drop))?;
        create_state(&self.state_path(), engine)
    }

    /// Reads a file that holds one stored value and its checksum.
    fn load<T: Versioned>(&self, name: &str) -> Result<Option<T>, Fatal> {
        let Some(stored) = unless_missing(fs::read(self.path.join(name)))? else { return Ok(None) };
        match stored.split_last_chunk::<32>() {
            Some((body, checksum)) if blake3::hash(body) == *checksum => {
                Ok(Some(codec::decode(body)?))
            }
            _ => Err(Fatal::damage(format!("the file `{name}` does not match its checksum"))),
        }
    }

    fn save<T: Versioned + Serialize>(&self, name: &str, value: &T) -> Result<(), Fatal> {
        let body = codec::encode(value);
        Ok(replace_file(&self.path, name, &[&body[..], blake3::hash(&body).as_bytes()].concat())?)
    }

    pub fn directory(&self, identity: &Identity) -> Result<Option<Arc<Directory>>, Fatal> {
        let directory: Option<Directory> = self.load(DIRECTORY_FILE)?;
        let cluster = directory.as_ref().map(|directory| directory.cluster.to_string());
        if identity.cluster.is_some() && identity.cluster != cluster {
            return Err(Fatal::damage(
                "the file `directory` is missing, or belongs to another cluster",
            ));
        }
        Ok(directory.map(Arc::new))
    }

    pub fn save_directory(&self, directory: &Directory) -> Result<(), Fatal> {
        self.save(DIRECTORY_FILE, directory)
    }
}
