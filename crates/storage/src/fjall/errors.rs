//! Telling what fjall's errors mean, and finding at an open the damage that fjall passes over.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use fjall::{Database, DatabaseBuilder, Error, LsmError};
use linkraft_supervisor::{Fatal, Result};
use xxhash_rust::xxh3::xxh3_128;

use crate::files::{classify_read, unless_missing};

/// The version marker is this, and then one byte for the format.
const MAGIC: &[u8] = b"FJL";
const FORMAT: u8 = 3;
/// What every table ends with.
const TABLE_TRAILER_BYTES: u64 = 38;
/// In the error for a block that one `pread` did not give whole.
const SHORT_READ: &str = "did not read enough bytes";

pub fn classify(error: Error) -> Fatal {
    match error {
        Error::Io(error) | Error::Storage(LsmError::Io(error)) => {
            // A disk that fails partway through a read gives the bytes before the fault, and fjall
            // does not ask for the rest. A table that is really short fails on its trailer at the open.
            if error.to_string().contains(SHORT_READ) {
                return Fatal::disk(format!("a read ended early ({error})"));
            }
            classify_read(error)
        }
        Error::Poisoned => Fatal::disk("a read or write of the log failed in the background"),
        Error::Locked => Fatal::disk("another process holds a database's lock"),
        Error::Storage(LsmError::InvalidVersion(format)) if format > FORMAT => newer(format),
        Error::JournalRecovery(cause) => Fatal::damage(format!("a journal is garbled ({cause:?})")),
        Error::Storage(LsmError::ChecksumMismatch { .. }) => {
            Fatal::damage("a block of a table fails its checksum")
        }
        Error::Storage(LsmError::Unrecoverable) => Fatal::damage("a table is missing or cut short"),
        Error::Storage(_)
        | Error::InvalidVersion(_)
        | Error::Decompress(_)
        | Error::InvalidTrailer
        | Error::InvalidTag(_) => Fatal::damage(format!("a file is garbled ({error:?})")),
        other => Fatal::bug(other),
    }
}

fn newer(format: u8) -> Fatal {
    Fatal::Version(format!("it has fjall's format {format}, and this release reads {FORMAT}"))
}

/// Opens the database at `path`, which `builder` names too.
pub fn open_checked(path: &Path, builder: DatabaseBuilder<Database>) -> Result<Database> {
    check_files(path)?;
    builder.open().or_else(|error| match &error {
        // The seek to a table's trailer fails like this in a file that is shorter than one.
        Error::Storage(LsmError::Io(cause)) if cause.kind() == ErrorKind::InvalidInput => {
            check_table_lengths(path).and(Err(classify(error)))
        }
        _ => Err(classify(error)),
    })
}

fn check_table_lengths(database: &Path) -> Result<()> {
    for keyspace in fs::read_dir(database.join("keyspaces"))? {
        for table in fs::read_dir(keyspace?.path().join("tables"))? {
            let table = table?.path();
            if fs::metadata(&table)?.len() < TABLE_TRAILER_BYTES {
                return Err(Fatal::damage(format!("{} is cut short", table.display())));
            }
        }
    }
    Ok(())
}

/// Checks the small files that describe a database, before fjall acts on them. A folder with no
/// database in it passes.
fn check_files(database: &Path) -> Result<()> {
    let Some(keyspaces) = unless_missing(fs::read_dir(database.join("keyspaces")))? else {
        return Ok(());
    };
    let marker = database.join("version");
    match read_required(&marker)?.strip_prefix(MAGIC) {
        Some(&[FORMAT, ..]) => {}
        Some(&[format]) if format > FORMAT => return Err(newer(format)),
        _ => return Err(Fatal::damage(format!("{} is garbled", marker.display()))),
    }
    keyspaces.into_iter().try_for_each(|keyspace| check_manifest(&keyspace?.path()))
}

/// fjall stores a checksum of a keyspace's list of tables, and never reads it. A flipped bit in that
/// list could hide a table, or rank an old one above a new one. And without the file `current`,
/// fjall would delete the keyspace as unfinished.
fn check_manifest(keyspace: &Path) -> Result<()> {
    if !fs::metadata(keyspace)?.is_dir() {
        return Ok(());
    }
    let mismatch =
        || Fatal::damage(format!("the manifest in {} fails its checksum", keyspace.display()));
    let current = read_required(&keyspace.join("current"))?;
    let (version, checksum) = current.split_first_chunk().ok_or_else(mismatch)?;
    let manifest = read_required(&keyspace.join(format!("v{}", u64::from_le_bytes(*version))))?;
    if !checksum.starts_with(&xxh3_128(&manifest).to_le_bytes()) {
        return Err(mismatch());
    }
    Ok(())
}

fn read_required(path: &Path) -> Result<Vec<u8>> {
    let missing = || Fatal::damage(format!("{} is missing", path.display()));
    unless_missing(fs::read(path))?.ok_or_else(missing)
}
