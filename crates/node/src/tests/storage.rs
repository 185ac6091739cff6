//! The log and the store as Raft needs them, across reopens and damage too.

use std::fs;
use std::path::Path;
use std::time::Instant;

use bytes::Bytes;
use linkraft_supervisor::Supervisor;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{RaftLogReader, StorageError};

use super::*;
use crate::control::Metrics;
use crate::raft::{GroupLog, Log, StateMachine};
use crate::raft_types::Vote;
use crate::store::Staged;

/// With no room in memory, every synced entry is read from disk.
async fn open_log(folder: &Path) -> linkraft_supervisor::Result<GroupLog> {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        // The writer of the last log in this folder lets go of its lock as it ends.
        match Log::open(
            &folder.join("log"),
            Supervisor::default(),
            Metrics::default().fsync_seconds,
        ) {
            Err(error)
                if error.to_string().contains("holds a database's lock")
                    && Instant::now() < deadline =>
            {
                tokio::task::yield_now().await
            }
            log => return GroupLog::open(&log?, REPLICA, 0),
        }
    }
}

async fn new_log(folder: &Path) -> GroupLog {
    Watermark::create(&folder.join("log")).unwrap();
    open_log(folder).await.unwrap()
}

fn entries(indexes: std::ops::Range<u64>, fill: u8) -> Vec<Entry> {
    indexes
        .map(|index| entry(index, EntryPayload::Normal(Payload(Bytes::from(vec![fill; 1000])))))
        .collect()
}

struct RealStores(EngineKind);

impl StoreBuilder<Types, GroupLog, StateMachine, TempDir> for RealStores {
    async fn build(&self) -> Result<(TempDir, GroupLog, StateMachine), StorageError<Types>> {
        let Bench { state, folder, .. } = Bench::new(self.0);
        let (log, supervisor) = (new_log(folder.path()).await, Supervisor::default());
        Ok((folder, log, StateMachine { state, outgoing: Arc::default(), supervisor }))
    }
}

#[tokio::test]
async fn openrafts_storage_suite_passes_on_sled() {
    Suite::test_all(RealStores(EngineKind::Sled)).await.unwrap();
}

#[tokio::test]
async fn openrafts_storage_suite_passes_on_fjall() {
    Suite::test_all(RealStores(EngineKind::Fjall)).await.unwrap();
}

#[tokio::test]
async fn a_reopened_log_has_its_vote_and_the_entries_that_were_left() {
    let folder = tempfile::tempdir().unwrap();
    let (mut log, first) = (new_log(folder.path()).await, entries(0..10, 1));
    log.blocking_append(first.clone()).await.unwrap();
    log.truncate_after(Some(first[5].log_id)).await.unwrap();
    log.blocking_append(entries(6..8, 2)).await.unwrap();
    log.save_committed(Some(first[4].log_id)).await.unwrap();
    log.purge(first[2].log_id).await.unwrap();
    log.save_vote(&Vote::new(7, 3)).await.unwrap();
    drop(log);

    let mut log = open_log(folder.path()).await.unwrap();
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new(7, 3)));
    assert_eq!(log.read_committed().await.unwrap(), Some(first[4].log_id));
    let left = [entries(3..6, 1), entries(6..8, 2)].concat();
    assert_eq!(
        codec::to_bytes(&log.try_get_log_entries(..).await.unwrap()),
        codec::to_bytes(&left)
    );
}

#[tokio::test]
async fn a_log_that_reopens_shorter_is_damaged_every_time() {
    let folder = tempfile::tempdir().unwrap();
    let mut log = new_log(folder.path()).await;
    for entry in entries(0..50, 1) {
        log.blocking_append([entry]).await.unwrap();
    }
    drop(log);
    // To fjall, this is a torn tail.
    let journal = fs::File::options().write(true).open(folder.path().join("log/0.jnl")).unwrap();
    journal.set_len(20_000).unwrap();
    for _ in 0..2 {
        let message = open_log(folder.path()).await.err().unwrap().explain(folder.path());
        assert!(message.contains("damaged") && message.contains("but had reached 51"), "{message}");
    }
}

#[test]
fn half_a_snapshot_is_ignored_and_swept_away() {
    for engine in ENGINES {
        let mut bench = Bench::new(engine);
        bench.apply(Op::Create(create("a", Naming::Custom, "https://a.example/")));
        bench.state.store().checkpoint(Duration::ZERO).unwrap();
        let (before, mut staged) = (bench.digest(), Staged::new(bench.state.store()));
        staged.add(&vec![(Bytes::from_static(&[0x20, 1]), Bytes::from(vec![0; 1 << 20]))]).unwrap();
        drop(staged);

        let bench = bench.restart();
        assert_eq!(bench.digest(), before);
        assert!(bench.state.store().sweep().unwrap());
        while bench.state.store().sweep().unwrap() {}
        let bench = bench.restart();
        assert!(!bench.state.store().sweep().unwrap());
        assert_eq!(bench.digest(), before);
    }
}

#[test]
fn a_discarded_replica_frees_its_part_of_shared_files_without_later_writes() {
    const VALUE_BYTES: usize = 4 << 20;
    let mut bench = Bench::new(EngineKind::Fjall);
    let store = bench.state.store().clone();
    let leaving = State::open(&store, REPLICA + 1, None).unwrap();
    let link = |number: usize| {
        let path = rand::random_iter::<u8>().map(|byte| char::from(b'a' + byte % 26));
        let url =
            format!("https://example.com/{}", path.take(VALUE_BYTES / 200).collect::<String>());
        Op::Create(create(&number.to_string(), Naming::Custom, &url))
    };
    bench.apply(link(0));
    let command = encode_command(None, Time::now(), (0..200).map(link).collect());
    leaving.apply(&[entry(0, EntryPayload::Normal(Payload(command)))]).unwrap();
    store.checkpoint(Duration::ZERO).unwrap();
    let (before, tables) = (bench.digest(), bench.folder.path().join("state/keyspaces/1/tables"));
    let bytes = || linkraft_storage::files::disk_bytes(&tables).unwrap();
    assert!(bytes() > VALUE_BYTES as u64);

    leaving.discard();
    while store.sweep().unwrap() {}
    store.reclaim().unwrap();
    let deadline = Instant::now() + Duration::from_secs(30);
    while bytes() > VALUE_BYTES as u64 / 10 {
        assert!(Instant::now() < deadline, "{} bytes are still on the disk", bytes());
        std::thread::yield_now();
    }
    drop((store, leaving));
    assert_eq!(bench.restart().digest(), before);
}

#[test]
fn a_view_outlasts_heavy_writes_and_the_deletion_of_its_replica() {
    let url = format!("https://example.com/{}", "x".repeat(30_000));
    for engine in ENGINES {
        let mut bench = Bench::new(engine);
        let store = bench.state.store().clone();
        let add = |bench: &mut Bench, round: usize| {
            let link = |number| create(&format!("{round}-{number}"), Naming::Custom, &url);
            bench.command(None, (0..20).map(link).map(Op::Create).collect());
        };
        add(&mut bench, 0);
        store.checkpoint(Duration::ZERO).unwrap();
        add(&mut bench, 1);
        let (before, view) = (bench.digest(), bench.state.view().unwrap().unwrap());
        for round in 2..20 {
            add(&mut bench, round);
            store.checkpoint(Duration::ZERO).unwrap();
        }
        bench.state.discard();
        while store.sweep().unwrap() {}
        assert!(bench.state.view().unwrap().is_none());
        assert_eq!(view.digest().unwrap(), before);
    }
}
