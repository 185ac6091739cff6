//! Opening a fjall database without losing its journals to a failed read.
//!
//! fjall cuts a journal off at the first entry that it cannot decode, taking it for a write that a
//! crash tore. It does the same when the disk fails to read an item's compression tag, and all the
//! acknowledged writes after that item are then gone. So the database is saved before it is opened,
//! and a cut counts only if a second open, from the saved files, makes the same one.

use std::fs::{self, DirEntry, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use linkraft_supervisor::{Fatal, Result};

use crate::files::{sync, unless_missing};

/// One to meet a failed read, and two to agree on a torn write.
const ATTEMPTS: usize = 3;
const CHUNK_BYTES: usize = 1 << 20;
/// A folder within the database's, which holds its files as they were before an open. While it
/// exists, those are the ones that count.
const SAVED: &str = "saved";
/// That folder's name while it is being made or removed.
const PARTIAL: &str = "saved.partial";

struct Journal {
    number: u64,
    /// It stays open because fjall may remove a journal as soon as it has replayed it.
    file: File,
    /// Its length without the zeros that fjall lays out ahead. A batch never ends in a zero.
    written_bytes: u64,
}

/// Runs `open` on the database at `path`, which nothing else may be opening. Dropping what `open`
/// gives must close the database.
pub fn open_intact<T>(path: &Path, mut open: impl FnMut() -> Result<T>) -> Result<T> {
    if !path.try_exists()? {
        return open();
    }
    put_back(path)?;
    let mut earlier_cuts = Vec::new();
    for _ in 0..ATTEMPTS {
        let journals = save(path)?;
        let opened = open();
        let cuts = cuts_in(&journals)?;
        let is_repeated = cuts == earlier_cuts;
        // Every journal but the newest was synced whole, so no crash can have torn it.
        let newest = journals.iter().map(|journal| journal.number).max();
        let sealed = cuts.iter().map(|&(number, _)| number).find(|&number| Some(number) != newest);
        if cuts.is_empty() || (is_repeated && sealed.is_none()) {
            discard_saved(path)?;
            return opened;
        }
        drop(opened);
        put_back(path)?;
        if let Some(number) = sealed.filter(|_| is_repeated) {
            return Err(Fatal::damage(format!(
                "{}/{number}.jnl cannot be decoded",
                path.display()
            )));
        }
        earlier_cuts = cuts;
    }
    Err(Fatal::disk(format!("the journals in {} read differently each time", path.display())))
}

/// The number and the new length of each journal that has lost some of what was written to it.
fn cuts_in(journals: &[Journal]) -> io::Result<Vec<(u64, u64)>> {
    let mut cuts = Vec::new();
    for journal in journals {
        let bytes = journal.file.metadata()?.len();
        if bytes < journal.written_bytes {
            cuts.push((journal.number, bytes));
        }
    }
    cuts.sort_unstable();
    Ok(cuts)
}

fn save(database: &Path) -> io::Result<Vec<Journal>> {
    let partial = database.join(PARTIAL);
    unless_missing(fs::remove_dir_all(&partial))?;
    let journals = copy_folder(database, &partial)?;
    fs::rename(&partial, database.join(SAVED))?;
    sync(database)?;
    Ok(journals)
}

/// Does nothing unless there are saved files. They stay whole until the end, so after a crash this
/// can begin again.
fn put_back(database: &Path) -> io::Result<()> {
    let saved = database.join(SAVED);
    if !saved.try_exists()? {
        return Ok(());
    }
    for entry in entries_of(database)? {
        let remove = if entry.file_type()?.is_dir() { fs::remove_dir_all } else { fs::remove_file };
        remove(entry.path())?;
    }
    copy_folder(&saved, database)?;
    discard_saved(database)
}

fn discard_saved(database: &Path) -> io::Result<()> {
    let partial = database.join(PARTIAL);
    fs::rename(database.join(SAVED), &partial)?;
    sync(database)?;
    fs::remove_dir_all(partial)
}

/// What a folder holds of fjall's.
fn entries_of(folder: &Path) -> io::Result<Vec<DirEntry>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| {
        ![SAVED, PARTIAL, "lost+found"].iter().any(|name| entry.file_name() == *name)
    });
    Ok(entries)
}

/// Makes a synced copy, and gives the original journals. Only those are changed in place, so a hard
/// link serves for any other file.
fn copy_folder(from: &Path, to: &Path) -> io::Result<Vec<Journal>> {
    let mut journals = Vec::new();
    fs::create_dir_all(to)?;
    for entry in entries_of(from)? {
        let (name, original) = (entry.file_name(), entry.path());
        let copy = to.join(&name);
        let journal = name.to_str().and_then(|name| name.strip_suffix(".jnl")?.parse().ok());
        if entry.file_type()?.is_dir() {
            copy_folder(&original, &copy)?;
        } else if let Some(number) = journal {
            let file = File::open(&original)?;
            journals.push(Journal { number, written_bytes: copy_sparsely(&file, &copy)?, file });
        } else if fs::hard_link(&original, &copy).is_err() {
            // Some file systems have no hard links.
            copy_sparsely(&File::open(&original)?, &copy)?;
        }
    }
    sync(to)?;
    Ok(journals)
}

/// Makes a synced copy with holes for the zeros, and gives the place after the last other byte.
fn copy_sparsely(original: &File, to: &Path) -> io::Result<u64> {
    let copy = File::create_new(to)?;
    let (zeros, mut chunk) = (vec![0; CHUNK_BYTES], Vec::with_capacity(CHUNK_BYTES));
    let (mut offset, mut written_bytes) = (0, 0);
    while original.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
        if chunk != zeros[..chunk.len()] {
            let length = chunk.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            copy.write_all_at(&chunk[..length], offset)?;
            written_bytes = offset + length as u64;
        }
        offset += chunk.len() as u64;
        chunk.clear();
    }
    copy.set_len(offset)?;
    copy.sync_all()?;
    Ok(written_bytes)
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;

    /// A folder like a database's, with these journals.
    fn database(home: &Path, journals: &[&str]) -> PathBuf {
        let path = home.join("log");
        fs::create_dir_all(path.join("keyspaces")).unwrap();
        fs::write(path.join("keyspaces/table"), "table").unwrap();
        for (number, contents) in journals.iter().enumerate() {
            fs::write(path.join(format!("{number}.jnl")), contents).unwrap();
        }
        path
    }

    /// Opens with a stand-in for fjall that cuts the first journal to each of `lengths` in turn.
    fn open_cutting(path: &Path, lengths: &[u64]) -> Result<()> {
        let mut lengths = lengths.iter();
        let opened = open_intact(path, || {
            fs::remove_file(path.join("keyspaces/table")).expect("every open finds the table");
            let journal = File::options().write(true).open(path.join("0.jnl"))?;
            Ok(journal.set_len(*lengths.next().unwrap())?)
        });
        assert_eq!(lengths.next(), None);
        assert!(!path.join(SAVED).exists() && !path.join(PARTIAL).exists());
        opened
    }

    #[test]
    fn a_cut_counts_only_if_it_repeats() {
        for (lengths, left) in
            [(&[6][..], "abcdef"), (&[1, 6], "abcdef"), (&[4, 4], "abcd"), (&[1, 4, 4], "abcd")]
        {
            let home = tempfile::tempdir().unwrap();
            let path = database(home.path(), &["abcdef\0\0"]);
            open_cutting(&path, lengths).unwrap();
            assert_eq!(fs::read_to_string(path.join("0.jnl")).unwrap(), left, "{lengths:?}");
        }
    }

    #[test]
    fn cuts_that_never_agree_and_cuts_in_a_sealed_journal_are_refused_and_undone() {
        let home = tempfile::tempdir().unwrap();
        let path = database(home.path(), &["abcdef", "ghi"]);
        for (lengths, is_damage) in [(&[1, 2, 3][..], false), (&[2, 2], true)] {
            let error = open_cutting(&path, lengths).unwrap_err();
            assert_eq!(matches!(error, Fatal::Damage(_)), is_damage, "{error}");
            assert_eq!(fs::read_to_string(path.join("0.jnl")).unwrap(), "abcdef");
        }
    }

    #[test]
    fn a_crash_after_a_cut_loses_nothing() {
        let home = tempfile::tempdir().unwrap();
        let path = database(home.path(), &["abcdef"]);
        let crash = || -> Result<()> {
            fs::write(path.join("0.jnl"), "a")?;
            std::panic::resume_unwind(Box::new(()))
        };
        std::panic::catch_unwind(|| open_intact(&path, crash)).unwrap_err();
        let journal = open_intact(&path, || Ok(fs::read_to_string(path.join("0.jnl"))?));
        assert_eq!(journal.unwrap(), "abcdef");
    }
}
