//! What the sled engine does beyond being a sorted map.

use std::collections::BTreeSet;
use std::fs;

use linkraft_supervisor::Fatal;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const CACHE_BYTES: usize = 64 << 10;

type Keys = BTreeSet<[u8; 8]>;

fn runs(sled: &Sled) -> Vec<Runs> {
    sled.partitions.read().values().cloned().collect()
}

fn new_keys(rng: &mut StdRng) -> Keys {
    (0..200).map(|_| rng.random()).collect()
}

fn store(sled: &Sled, keys: &Keys, value: Option<&[u8]>) {
    sled.commit(&[(1, keys.iter().map(|key| (&key[..], value)).collect())], &mut drop).unwrap();
}

fn keys_in(sled: &Sled) -> Keys {
    let mut keys = Keys::new();
    sled.scan(&[], &[1], &mut |key, _| Ok(keys.insert(key[4..].try_into().unwrap()))).unwrap();
    keys
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        return fs::copy(from, to).map(drop).unwrap();
    }
    fs::create_dir(to).unwrap();
    for name in fs::read_dir(from).unwrap().map(|entry| entry.unwrap().file_name()) {
        copy(&from.join(&name), &to.join(&name));
    }
}

/// How many runs the volumes hold, whether or not they count.
fn stored_runs(sled: &Sled) -> usize {
    let volumes = (0..8).filter_map(|number| sled.volumes.get(number).ok());
    volumes.map(|pages| Run::load_all(pages, 0).unwrap().len()).sum()
}

#[test]
fn merging_keeps_partitions_small_and_shallow_and_frees_what_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    let sled = Sled::open(folder.path(), CACHE_BYTES).unwrap();
    let (mut rng, mut keys) = (StdRng::seed_from_u64(1), Keys::new());
    for _ in 0..60 {
        let new = new_keys(&mut rng);
        store(&sled, &new, Some(&[7; 100]));
        keys.extend(new);
    }
    assert!(runs(&sled).len() > 10);
    for partition in runs(&sled) {
        let bytes: u64 = partition.iter().map(|run| run.bytes).sum();
        assert!(partition.len() <= 14, "{} runs", partition.len());
        assert!(bytes < 8 * sled.partition_bytes, "{bytes} bytes");
    }
    let pinned = |number| sled.volumes.get(number).unwrap().pinned_bytes();
    assert!((0..8).map(pinned).sum::<usize>() <= CACHE_BYTES);
    store(&sled, &keys, None);
    assert_eq!((runs(&sled).len(), stored_runs(&sled)), (0, 0));
    drop(sled);
    assert_eq!(runs(&Sled::open(folder.path(), CACHE_BYTES).unwrap()).len(), 0);
}

#[test]
fn the_runs_of_a_snapshot_are_deleted_once_it_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let sled = Sled::open(folder.path(), CACHE_BYTES).unwrap();
    let keys = new_keys(&mut StdRng::seed_from_u64(3));
    store(&sled, &keys, Some(&[7; 100]));
    let (snapshot, held) = (sled.snapshot(1), stored_runs(&sled));
    store(&sled, &keys, None);
    assert_eq!((runs(&sled).len(), stored_runs(&sled)), (0, held));
    drop(snapshot);
    store(&sled, &Keys::new(), None);
    assert_eq!(stored_runs(&sled), 0);
}

/// A store of several volumes, closed, and its keys.
fn spread_store(path: &Path) -> Keys {
    let (sled, mut rng) = (Sled::open(path, CACHE_BYTES).unwrap(), StdRng::seed_from_u64(2));
    (0..6).for_each(|_| store(&sled, &new_keys(&mut rng), Some(&[7; 100])));
    assert!(path.join("1").exists());
    keys_in(&sled)
}

#[test]
fn a_crash_before_the_deletions_in_other_volumes_brings_nothing_back() {
    let folder = tempfile::tempdir().unwrap();
    let [before, after] = ["before", "after"].map(|name| folder.path().join(name));
    let keys = spread_store(&before);
    copy(&before, &after);
    let sled = Sled::open(&after, CACHE_BYTES).unwrap();
    let (written, kept) = (sled.writer_state.lock().volume, Keys::from_iter(keys.first().copied()));
    store(&sled, &(&keys - &kept), None);
    drop(sled);
    for name in (0..8).filter(|&number| number != written).map(|number| number.to_string()) {
        if before.join(&name).exists() {
            fs::remove_dir_all(after.join(&name)).unwrap();
            copy(&before.join(&name), &after.join(&name));
        }
    }
    // And one whose making was cut short.
    fs::create_dir(after.join("new")).unwrap();
    fs::write(after.join("new/durability_cookie"), []).unwrap();

    let sled = Sled::open(&after, CACHE_BYTES).unwrap();
    assert_eq!(keys_in(&sled), kept);
    assert!(stored_runs(&sled) > runs(&sled).concat().len());
    let more: Keys = (0..1000_u64).map(u64::to_be_bytes).collect();
    store(&sled, &more, Some(&[7; 100]));
    assert_eq!((keys_in(&sled), stored_runs(&sled)), (&kept | &more, runs(&sled).concat().len()));
}

#[test]
fn a_lost_volume_is_damage() {
    let folder = tempfile::tempdir().unwrap();
    spread_store(folder.path());
    let sled = Sled::open(folder.path(), CACHE_BYTES).unwrap();
    store(&sled, &Keys::new(), None);
    let latest = sled.writer_state.lock().volume;
    let lost = runs(&sled).concat().iter().map(|run| run.volume).find(|&one| one != latest);
    drop(sled);
    fs::remove_dir_all(folder.path().join(lost.unwrap().to_string())).unwrap();
    let refusal = Sled::open(folder.path(), CACHE_BYTES).err();
    assert!(matches!(refusal, Some(Fatal::Damage(_))), "{refusal:?}");
}
