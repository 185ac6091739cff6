//! A process's data folder: its lock, its identity, and its copy of the directory.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linkraft_core::api::NodeId;
use linkraft_wire::codec;
use linkraft_wire::directory::{Directory, KeyHash, key_secret_from};
use serde::{Deserialize, Serialize};

use crate::engine::EngineKind;
use crate::halt::{damage, explain};
use crate::log::Log;
use crate::watermark::Watermark;

const FORMAT_VERSION: u32 = 3;
const IDENTITY_FILE: &str = "linkraft.json";
const DIRECTORY_FILE: &str = "directory";
const LOCK_FILE: &str = "lock";
pub const ADMIN_KEY_FILE: &str = "admin.key";
/// The hash of an admin key that the node is to make valid.
const RECOVERY_FILE: &str = "admin.recover";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub format: u32,
    pub engine: EngineKind,
    /// Drawn while the folder was empty. A wiped folder draws another, and so is another member.
    pub life: u64,
    pub cluster: Option<String>,
    /// Set once the log and the store exist, and before either is used.
    pub node: Option<NodeId>,
}

pub struct Folder {
    path: PathBuf,
    _lock: File,
}

/// Writes a file that only its owner can read, so that a crash leaves the old one or the new.
fn replace_file(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    let temporary = folder.join(format!(".{name}.new"));
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&temporary)?;
    file.write_all(contents)?;
    // An operator working as root must not leave a file that the service cannot read.
    let owner = fs::metadata(folder)?;
    if file.metadata()?.uid() == 0 && owner.uid() != 0 {
        std::os::unix::fs::fchown(&file, Some(owner.uid()), Some(owner.gid()))?;
    }
    file.sync_all()?;
    fs::rename(&temporary, folder.join(name))?;
    File::open(folder)?.sync_all()
}

pub(crate) fn sync_folders(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            sync_folders(&entry.path())?;
        }
    }
    File::open(path)?.sync_all()
}

pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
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

/// Writes a new admin key into a node's folder, and asks that node to make it valid.
pub fn recover_admin_key(folder: &Path) -> Result<PathBuf, String> {
    check_is_data_folder(folder)?;
    let secret = key_secret_from(rand::random());
    replace_file(folder, ADMIN_KEY_FILE, format!("{secret}\n").as_bytes())
        .and_then(|()| replace_file(folder, RECOVERY_FILE, &codec::encode(&KeyHash::of(&secret))))
        .map_err(|error| format!("cannot write to {}: {error}", folder.display()))?;
    Ok(folder.join(ADMIN_KEY_FILE))
}

impl Folder {
    /// Locks the folder, making it if need be. The error is a message for the operator.
    pub fn open(path: &Path, engine: Option<EngineKind>) -> Result<(Self, Identity), String> {
        let shown = path.display();
        let unusable = |error: io::Error| format!("cannot use {shown} as the data folder: {error}");
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable)?;
        let names: Vec<String> = fs::read_dir(path)
            .and_then(|entries| {
                entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
            })
            .map_err(unusable)?;
        let is_foreign = |name: &&String| {
            !name.starts_with('.') && ![LOCK_FILE, "lost+found"].contains(&name.as_str())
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
        let identity = folder.identity(engine)?;
        Ok((folder, identity))
    }

    fn identity(&self, engine: Option<EngineKind>) -> Result<Identity, String> {
        let (shown, explain) = (self.path.display(), |error| self.explain(error));
        let Some(text) =
            unless_missing(fs::read(self.path.join(IDENTITY_FILE))).map_err(explain)?
        else {
            let engine = engine.unwrap_or_default();
            let identity = Identity {
                format: FORMAT_VERSION,
                engine,
                life: rand::random(),
                cluster: None,
                node: None,
            };
            self.save_identity(&identity)
                .and_then(|()| File::open(self.path.join(".."))?.sync_all())
                .map_err(explain)?;
            return Ok(identity);
        };
        let malformed = |error| explain(damage(format!("{IDENTITY_FILE}: {error}")));
        let fields: serde_json::Value = serde_json::from_slice(&text).map_err(malformed)?;
        if let Some(other) =
            fields["format"].as_u64().filter(|&format| format != u64::from(FORMAT_VERSION))
        {
            return Err(format!(
                "{shown} has format version {other}, and this release reads version {FORMAT_VERSION}; use the linkraft that wrote it"
            ));
        }
        let stored: Identity = serde_json::from_value(fields).map_err(malformed)?;
        match engine {
            Some(asked) if asked != stored.engine && stored.node.is_some() => Err(format!(
                "{shown} uses the {} engine, not {asked}; to change engines, join a new node and remove this one, or restore a backup",
                stored.engine
            )),
            asked => Ok(Identity { engine: asked.unwrap_or(stored.engine), ..stored }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn log_path(&self) -> PathBuf {
        self.path.join("log")
    }

    pub fn state_path(&self) -> PathBuf {
        self.path.join("state")
    }

    pub fn explain(&self, error: io::Error) -> String {
        explain(&self.path, &error)
    }

    pub fn save_identity(&self, identity: &Identity) -> io::Result<()> {
        replace_file(&self.path, IDENTITY_FILE, &serde_json::to_vec_pretty(identity)?)
    }

    /// Makes the log and the store of a node that has not yet used them. What an interrupted first
    /// start left there is thrown away.
    pub fn create_stores(&self, engine: EngineKind) -> io::Result<()> {
        for store in [self.log_path(), self.state_path()] {
            unless_missing(fs::remove_dir_all(&store))?;
            Watermark::create(&store)?;
        }
        Log::create(&self.log_path())?;
        drop(engine.open(&self.state_path(), 1 << 20)?);
        sync_folders(&self.state_path())
    }

    pub fn directory(&self, identity: &Identity) -> io::Result<Option<Arc<Directory>>> {
        let stored = unless_missing(fs::read(self.path.join(DIRECTORY_FILE)))?;
        let directory: Option<Arc<Directory>> =
            match stored.as_ref().map(|bytes| bytes.split_last_chunk::<32>()) {
                None => None,
                Some(Some((body, checksum))) if blake3::hash(body) == *checksum => {
                    Some(codec::decode(body)?)
                }
                Some(_) => return Err(damage("the file `directory` does not match its checksum")),
            };
        let cluster = directory.as_ref().map(|directory| directory.cluster.to_string());
        if identity.cluster.is_some() && identity.cluster != cluster {
            return Err(damage("the file `directory` is missing, or belongs to another cluster"));
        }
        Ok(directory)
    }

    pub fn save_directory(&self, directory: &Directory) -> io::Result<()> {
        let body = codec::encode(directory);
        replace_file(
            &self.path,
            DIRECTORY_FILE,
            &[&body[..], blake3::hash(&body).as_bytes()].concat(),
        )
    }

    pub fn save_admin_key(&self, secret: &str) -> io::Result<()> {
        replace_file(&self.path, ADMIN_KEY_FILE, format!("{secret}\n").as_bytes())
    }

    /// What [`recover_admin_key`] left, if anything.
    pub fn recovered_key(&self) -> io::Result<Option<KeyHash>> {
        let stored = unless_missing(fs::read(self.path.join(RECOVERY_FILE)))?;
        Ok(stored.map(|bytes| codec::decode(&bytes)).transpose()?)
    }

    pub fn forget_recovered_key(&self, used: KeyHash) -> io::Result<()> {
        if self.recovered_key()? == Some(used) {
            fs::remove_file(self.path.join(RECOVERY_FILE))?;
        }
        File::open(&self.path)?.sync_all()
    }
}

/// The space that a file or folder takes. Files that vanish meanwhile count as empty.
pub fn disk_bytes(path: &Path) -> io::Result<u64> {
    let Some(metadata) = unless_missing(fs::symlink_metadata(path))? else { return Ok(0) };
    if !metadata.is_dir() {
        return Ok(metadata.blocks() * 512);
    }
    let entries = unless_missing(fs::read_dir(path))?.into_iter().flatten();
    entries.map(|entry| disk_bytes(&entry?.path())).sum()
}
