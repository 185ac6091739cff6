//! How far a store is known to have been synced, noted outside the store.
//!
//! Both engines take damage in the middle of a journal for a torn tail, and reopen shorter
//! without a word. A replica that has forgotten what it acknowledged must never vote again, so
//! each store counts its syncs, and the count is copied here after each one. The copy is not
//! synced itself: after a power cut it can only be too low.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use linkraft_schema::versioned;
use linkraft_supervisor::{Fatal, Result};
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u8 = 1;
const BYTES: usize = 17;

/// The count as a store holds it, written in the same batch as what it counts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SyncCount(pub u64);

versioned!(SyncCount, "a store's count of syncs", version 1);

pub struct Watermark(File);

fn record(syncs: u64) -> [u8; BYTES] {
    let mut bytes = [FORMAT_VERSION; BYTES];
    bytes[1..9].copy_from_slice(&syncs.to_be_bytes());
    bytes[9..].copy_from_slice(&(!syncs).to_be_bytes());
    bytes
}

impl Watermark {
    /// Where the note for the folder `store` is.
    pub fn path(store: &Path) -> PathBuf {
        store.with_extension("synced")
    }

    /// Starts the note for a new store in the folder `store`.
    pub fn create(store: &Path) -> Result<()> {
        let file = File::create(Self::path(store))?;
        file.write_all_at(&record(0), 0)?;
        Ok(file.sync_all()?)
    }

    /// Checks that the store, which has reopened at `syncs`, has lost nothing.
    pub fn check(store: &Path, syncs: u64) -> Result<Self> {
        let path = Self::path(store);
        let unreadable =
            |why: &dyn std::fmt::Display| Fatal::damage(format!("{} {why}", path.display()));
        let file =
            File::options().read(true).write(true).open(&path).map_err(|error| {
                match error.kind() {
                    io::ErrorKind::NotFound => unreadable(&"is missing"),
                    _ => error.into(),
                }
            })?;
        let mut bytes = [0; BYTES];
        file.read_exact_at(&mut bytes, 0).map_err(crate::files::classify_read)?;
        let noted = bytes[1..].first_chunk().copied().map_or(0, u64::from_be_bytes);
        if bytes != record(noted) {
            return Err(unreadable(&"does not match its checksum"));
        }
        if syncs < noted {
            return Err(Fatal::damage(format!(
                "{} ends at sync {syncs}, but had reached {noted}",
                store.display()
            )));
        }
        Ok(Self(file))
    }

    pub fn note(&self, syncs: u64) -> Result<()> {
        Ok(self.0.write_all_at(&record(syncs), 0)?)
    }
}
