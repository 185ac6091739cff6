//! Keeps sled's metadata, which says where each leaf lies, safe from a failed read.
//!
//! sled stores it as a snapshot and the logs written since. It folds those into a new snapshot at
//! each open, and in the background once a log has grown, and then deletes them. But it takes a
//! failed read for the end of a log, and so can lose the whole database.
//!
//! So no snapshot that sled has folded is ever used. A second folder retains hard links to the last
//! good snapshot and to every log after it. Before each open this module folds those itself, and
//! gives sled the result and an empty log.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Buf;
use linkraft_supervisor::{Fatal, Result};

use crate::files::{AtomicFile, sync, unless_missing};

const SLED_FOLDER: &str = "metadata";
const RETAINED_FOLDER: &str = "metadata-retained";
const SNAPSHOT: &str = "snapshot_";
const LOG: &str = "log_";

/// The latest record of each leaf, by the leaf's id.
type Records = BTreeMap<u64, Vec<u8>>;

fn name(prefix: &str, number: u64) -> String {
    format!("{prefix}{number:016x}")
}

/// The snapshots or the logs in a folder, by number.
fn numbered(folder: &Path, prefix: &str) -> io::Result<BTreeMap<u64, PathBuf>> {
    let mut files = BTreeMap::new();
    for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix(prefix));
        let number = number.and_then(|number| u64::from_str_radix(number, 16).ok());
        files.extend(number.map(|number| (number, entry.path())));
    }
    Ok(files)
}

/// Whether sled has folded this database's metadata by itself, as it did in release 0.1.0.
pub fn was_unprotected(database: &Path) -> io::Result<bool> {
    Ok(database.join(SLED_FOLDER).try_exists()? && !database.join(RETAINED_FOLDER).try_exists()?)
}

/// Links the logs that sled has begun, and its snapshot if none is retained yet. Call it after each
/// open and flush: those begin logs, and only a later flush can write to one.
pub fn retain(database: &Path) -> io::Result<()> {
    let (own, retained) = (database.join(SLED_FOLDER), database.join(RETAINED_FOLDER));
    let (mut logs, linked) = (numbered(&own, LOG)?, numbered(&retained, LOG)?);
    logs.retain(|number, _| !linked.contains_key(number));
    let mut new: Vec<String> = logs.into_keys().map(|number| name(LOG, number)).collect();
    if numbered(&retained, SNAPSHOT)?.is_empty() {
        new.extend(numbered(&own, SNAPSHOT)?.pop_last().map(|(number, _)| name(SNAPSHOT, number)));
        fs::create_dir_all(&retained)?;
        sync(database)?;
    }
    for name in &new {
        fs::hard_link(own.join(name), retained.join(name))?;
    }
    if new.is_empty() { Ok(()) } else { sync(&retained) }
}

/// Replaces a closed database's metadata with a snapshot that is folded from the retained files.
pub fn rebuild(database: &Path) -> Result<()> {
    let (own, retained) = (database.join(SLED_FOLDER), database.join(RETAINED_FOLDER));
    if !own.try_exists()? && !retained.try_exists()? {
        return Ok(());
    }
    retain(database)?;
    let (last, records) = fold(&retained)?;
    let (snapshot, log) = (name(SNAPSHOT, last), name(LOG, last.saturating_add(1)));
    // Given no log, sled would delete the snapshot that it has just written.
    File::create(retained.join(&log))?;
    let mut file = AtomicFile::create(&retained.join(&snapshot))?;
    file.file().write_all(&encode_frame(&records)?)?;
    file.commit()?;

    unless_missing(fs::remove_dir_all(&own))?;
    fs::create_dir(&own)?;
    for name in [&snapshot, &log] {
        fs::hard_link(retained.join(name), own.join(name))?;
    }
    for entry in fs::read_dir(&retained)? {
        let entry = entry?;
        if entry.file_name() != *snapshot && entry.file_name() != *log {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Applies the logs in a folder to its snapshot. Also gives the number of the last.
fn fold(folder: &Path) -> Result<(u64, Records)> {
    let missing = || Fatal::damage(format!("a file is missing from {}", folder.display()));
    let broken = |path: &Path| Fatal::damage(format!("{} fails its checksum", path.display()));
    let (mut last, snapshot) = numbered(folder, SNAPSHOT)?.pop_last().ok_or_else(missing)?;
    let mut records = Records::new();
    let bytes = fs::read(&snapshot)?;
    apply(split_frame(&bytes).ok_or_else(|| broken(&snapshot))?.0, &mut records)?;
    for (number, log) in numbered(folder, LOG)?.split_off(&last.saturating_add(1)) {
        if number - 1 != last {
            return Err(missing());
        }
        let bytes = fs::read(&log)?;
        let mut rest = &bytes[..];
        while let Some((payload, after)) = split_frame(rest) {
            apply(payload, &mut records)?;
            rest = after;
        }
        // A crash can tear only the last frame.
        if (1..rest.len()).any(|start| split_frame(&rest[start..]).is_some()) {
            return Err(broken(&log));
        }
        last = number;
    }
    Ok((last, records))
}

/// A frame opens with its payload's length in six bytes, and two bytes of that length's checksum.
fn frame_header(payload_bytes: usize) -> [u8; 8] {
    let mut header = (payload_bytes as u64).to_le_bytes();
    let checksum = crc32fast::hash(&header[..6]).to_le_bytes();
    header[6..].copy_from_slice(&checksum[..2]);
    header
}

/// A frame closes with a checksum of its header and payload.
fn frame_checksum(header_and_payload: &[u8]) -> [u8; 4] {
    (crc32fast::hash(header_and_payload) ^ 0xAF).to_le_bytes()
}

/// The payload of the frame that `bytes` start with and what follows it, if that frame is whole.
fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let header = *bytes.first_chunk()?;
    let payload_bytes = usize::try_from(u64::from_le_bytes(header) << 16 >> 16).ok()?;
    let (frame, rest) = bytes.split_at_checked(payload_bytes.checked_add(header.len())?)?;
    let (checksum, rest) = rest.split_first_chunk()?;
    (header == frame_header(payload_bytes) && *checksum == frame_checksum(frame))
        .then(|| (&frame[header.len()..], rest))
}

fn encode_frame(records: &Records) -> io::Result<Vec<u8>> {
    let plain: Vec<u8> = records.values().flatten().copied().collect();
    let payload = zstd::encode_all(&plain[..], 1)?;
    let frame = [&frame_header(payload.len())[..], &payload].concat();
    Ok([&frame[..], &frame_checksum(&frame)].concat())
}

/// A payload is compressed records. Each has a leaf's id, its tree, its place (0 once it is freed)
/// and the length of its first key, in eight bytes each, and then that key.
fn apply(payload: &[u8], records: &mut Records) -> Result<()> {
    let plain = zstd::decode_all(payload).map_err(Fatal::damage)?;
    let mut rest = &plain[..];
    while !rest.is_empty() {
        let cut_short = || Fatal::damage("a record of sled's metadata is cut short");
        let mut fields = rest.get(..32).ok_or_else(cut_short)?;
        let [id, _tree, place, key_bytes] = [(); 4].map(|()| fields.get_u64_le());
        let length = usize::try_from(key_bytes.saturating_add(32)).map_err(Fatal::damage)?;
        let record = rest.split_off(..length).ok_or_else(cut_short)?;
        match place {
            0 => records.remove(&id),
            _ => records.insert(id, record.into()),
        };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::super::pages::Pages;
    use super::*;

    fn store(pages: &Pages, names: impl Iterator<Item = u32>) {
        let mut names = names.map(|name| name.to_be_bytes());
        pages.change(|| names.try_for_each(|name| pages.put(&name, &name))).unwrap();
        pages.flush().unwrap();
    }

    fn holds(pages: &Pages, name: u32) -> bool {
        pages.get(&name.to_be_bytes()).unwrap().is_some_and(|page| *page == name.to_be_bytes())
    }

    #[test]
    fn what_sled_folds_in_the_background_is_never_used() {
        let folder = tempfile::tempdir().unwrap();
        let (own, pages) =
            (folder.path().join(SLED_FOLDER), Pages::open(folder.path(), 0).unwrap());
        let snapshots = || numbered(&own, SNAPSHOT).unwrap();
        let (first, began, mut stored) = (snapshots(), Instant::now(), 0);
        while snapshots() == first {
            assert!(began.elapsed() < Duration::from_secs(60), "sled folded no log");
            store(&pages, stored..stored + 2000);
            stored += 2000;
        }
        store(&pages, stored..stored + 1);
        drop(pages);
        // This is what sled writes when its first read of the log fails.
        let (_, folded) = snapshots().pop_last().unwrap();
        fs::write(folded, encode_frame(&Records::new()).unwrap()).unwrap();

        for _ in 0..2 {
            let pages = Pages::open(folder.path(), 1 << 20).unwrap();
            assert!((0..=stored).all(|name| holds(&pages, name)));
        }
    }

    #[test]
    fn a_torn_last_frame_is_dropped_and_any_other_broken_frame_is_damage() {
        let folder = tempfile::tempdir().unwrap();
        let pages = Pages::open(folder.path(), 0).unwrap();
        (0..3).for_each(|name| store(&pages, name..=name));
        drop(pages);
        let (_, log) = numbered(&folder.path().join(SLED_FOLDER), LOG).unwrap().pop_last().unwrap();
        let sound = fs::read(&log).unwrap();

        let mut flipped = sound.clone();
        flipped[10] ^= 1;
        fs::write(&log, flipped).unwrap();
        assert!(matches!(Pages::open(folder.path(), 0), Err(Fatal::Damage(_))));

        fs::write(&log, [&sound[..], &sound[..20]].concat()).unwrap();
        let pages = Pages::open(folder.path(), 0).unwrap();
        assert!((0..3).all(|name| holds(&pages, name)));
    }
}
