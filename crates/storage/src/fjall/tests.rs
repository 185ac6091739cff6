//! How the fjall engine and the log's database meet damage, and how the engine frees space.

use std::fs;
use std::path::PathBuf;

use linkraft_supervisor::Fatal;
use tempfile::TempDir;

use super::*;

fn open(folder: &TempDir) -> Result<Fjall> {
    Fjall::open(folder.path(), 1 << 20)
}

fn commit(engine: &Fjall) -> Result<()> {
    engine.commit(&[(1, vec![(b"key", Some(b"value"))])], &mut drop)
}

fn store_of_one_table() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    commit(&open(&folder).unwrap()).unwrap();
    folder
}

fn manifest_of(folder: &TempDir) -> PathBuf {
    let current = fs::read(folder.path().join("keyspaces/1/current")).unwrap();
    folder.path().join(format!("keyspaces/1/v{}", current[0]))
}

/// Flips a bit in the first data block of the first table, which an open does not read.
fn damage_first_table(database: &Path) {
    let table = database.join("keyspaces/1/tables/0");
    let mut bytes = fs::read(&table).unwrap();
    bytes[40] ^= 0x10;
    fs::write(table, bytes).unwrap();
}

#[test]
fn dropping_a_range_frees_its_files_and_spares_all_others() {
    let folder = tempfile::tempdir().unwrap();
    let (engine, value) = (open(&folder).unwrap(), vec![7; 1 << 20]);
    engine.commit(&[(2, vec![(b"key", Some(&value))])], &mut drop).unwrap();
    engine
        .commit(&[1, 2, 3].map(|prefix| (prefix, vec![(&b"small"[..], Some(&b""[..]))])), &mut drop)
        .unwrap();
    let bytes = || crate::files::disk_bytes(&folder.path().join("keyspaces/1")).unwrap();
    assert!(bytes() > 1 << 20);

    engine.drop_files(&prefixed(2, b""), &prefixed(3, b"")).unwrap();
    commit(&engine).unwrap();
    engine.compactor.wait_while(|| true).unwrap();
    assert!(bytes() < 1 << 19, "{}", bytes());
    assert_eq!(engine.get(&prefixed(2, b"key")).unwrap(), None);
    assert!(
        [1, 3].iter().all(|&prefix| engine.get(&prefixed(prefix, b"small")).unwrap().is_some())
    );
}

#[test]
fn a_flipped_bit_anywhere_in_the_manifest_is_damage() {
    let folder = store_of_one_table();
    let manifest = manifest_of(&folder);
    let sound = fs::read(&manifest).unwrap();
    for place in 0..sound.len() {
        let mut bytes = sound.clone();
        bytes[place] ^= 0x10;
        fs::write(&manifest, bytes).unwrap();
        let refusal = open(&folder).err();
        assert!(matches!(refusal, Some(Fatal::Damage(_))), "byte {place}: {refusal:?}");
    }
    fs::write(&manifest, sound).unwrap();
    assert_eq!(open(&folder).unwrap().get(&prefixed(1, b"key")).unwrap().unwrap(), b"value");
}

#[test]
fn a_missing_or_short_file_is_damage_and_nothing_is_deleted_over_it() {
    let folder = store_of_one_table();
    let names = ["version", "keyspaces/0/current", "keyspaces/1/current", "keyspaces/1/tables/0"];
    let files = names.map(|name| folder.path().join(name));
    for file in files.iter().chain([&manifest_of(&folder)]) {
        let sound = fs::read(file).unwrap();
        for kept in [None, Some(0), Some(sound.len() / 2)] {
            kept.map_or_else(|| fs::remove_file(file), |kept| fs::write(file, &sound[..kept]))
                .unwrap();
            let refusal = open(&folder).err();
            assert!(matches!(refusal, Some(Fatal::Damage(_))), "{file:?}, {kept:?}: {refusal:?}");
        }
        fs::write(file, sound).unwrap();
    }
    assert_eq!(open(&folder).unwrap().get(&prefixed(1, b"key")).unwrap().unwrap(), b"value");
}

#[test]
fn a_held_lock_and_a_newer_format_are_not_damage() {
    let folder = store_of_one_table();
    let holder = open(&folder).unwrap();
    assert!(matches!(open(&folder), Err(Fatal::Disk(_))));
    drop(holder);
    fs::write(folder.path().join("version"), b"FJL\x04").unwrap();
    assert!(matches!(open(&folder), Err(Fatal::Version(_))));
}

#[test]
fn damage_that_a_compaction_finds_fails_a_commit_as_damage() {
    let folder = store_of_one_table();
    damage_first_table(folder.path());
    let engine = open(&folder).unwrap();
    let failure = (0..100).find_map(|_| commit(&engine).err());
    assert!(matches!(failure, Some(Fatal::Damage(_))), "{failure:?}");
}

#[test]
fn damage_that_a_compaction_of_the_log_finds_fails_a_commit_as_damage() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let (log, memtable) = (LogDatabase::open(&path).unwrap(), vec![1; 17 << 20]);
    let fill = || log.commit([(&b"key"[..], Some(&memtable[..]))], false);
    // A table is whole once the flush after it has begun.
    while !path.join("keyspaces/1/tables/1").exists() {
        fill().unwrap();
    }
    damage_first_table(&path);
    let failure = (0..100).find_map(|_| fill().err());
    assert!(matches!(failure, Some(Fatal::Damage(_))), "{failure:?}");
}
