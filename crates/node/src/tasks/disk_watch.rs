//! Measuring the node's disk and data folder, warning as the disk fills, and passing the lead of
//! shards to nodes that have more room.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use linkraft_rpc::disk::{DiskLevel, DiskReport};
use linkraft_schema::directory::{Group, node_of};
use linkraft_storage::files;
use linkraft_supervisor::Result;
use tokio::time::{Instant, sleep};

use crate::control::Node;

/// What is written in this time, and in the time that other processes take to hear of it, must be
/// well within half of the reserve.
const SPACE_INTERVAL: Duration = Duration::from_millis(100);
const SIZE_INTERVAL: Duration = Duration::from_secs(1);
const HAND_OVER_INTERVAL: Duration = Duration::from_millis(500);
const REMINDER_INTERVAL: Duration = Duration::from_secs(600);

fn log_level(disk: &DiskReport) {
    match disk.level {
        DiskLevel::Ample => tracing::info!("there is room again: {disk}"),
        DiskLevel::Low => tracing::warn!(
            "disk space is low: {disk}; free some or add nodes before only the reserve is left"
        ),
        DiskLevel::Full => tracing::warn!(
            "the disk is full: {disk}; a shard refuses new data unless most of its replicas have room"
        ),
        DiskLevel::Exhausted => tracing::error!(
            "the disk is full and half of its reserve is gone: {disk}; this node's replicas fall behind until there is room"
        ),
    }
}

impl Node {
    /// Must come before any replica runs, so that a node which starts on a full disk knows it.
    pub async fn measure_disk(&self) -> Result<()> {
        self.measure_folder().await?;
        self.measure_space().await.map(drop)
    }

    async fn measure_folder(&self) -> Result<()> {
        let folder = self.folder.clone();
        let measure = move || {
            Ok((files::disk_bytes(folder.path())?, files::disk_bytes(&folder.state_path())?))
        };
        let (folder_bytes, store_bytes) = self.supervisor().on_disk(measure).await?;
        self.disk.note_sizes(folder_bytes, store_bytes);
        Ok(())
    }

    async fn measure_space(&self) -> Result<Option<DiskReport>> {
        let folder = self.folder.clone();
        let measure =
            move || Ok((files::space(folder.path())?, std::path::absolute(folder.path())?));
        let (space, path) = self.supervisor().on_disk(measure).await?;
        let disk = (space.capacity_bytes > 0).then(|| self.disk.note_space(&path, space));
        self.cluster.note_disk(self.id, disk.clone());
        self.store.is_disk_full.store(self.disk.level() >= DiskLevel::Full, Ordering::Relaxed);
        Ok(disk)
    }

    pub async fn keep_measuring_folder(self: Arc<Self>) -> Result<()> {
        loop {
            self.measure_folder().await?;
            sleep(SIZE_INTERVAL).await;
        }
    }

    pub async fn watch_free_space(self: Arc<Self>) -> Result<()> {
        let (mut logged, mut logged_at) = (DiskLevel::Ample, Instant::now());
        let mut next_hand_over = Instant::now();
        while let Some(disk) = self.measure_space().await? {
            let needs_reminder =
                logged > DiskLevel::Ample && logged_at.elapsed() >= REMINDER_INTERVAL;
            if disk.level != logged || needs_reminder {
                log_level(&disk);
                (logged, logged_at) = (disk.level, Instant::now());
            }
            if disk.level >= DiskLevel::Full && Instant::now() >= next_hand_over {
                next_hand_over = Instant::now() + HAND_OVER_INTERVAL;
                self.hand_over_to_emptier_nodes(disk.level).await;
            }
            sleep(SPACE_INTERVAL).await;
        }
        tracing::warn!(
            "the data folder's file system does not tell its size, so no reserve is kept"
        );
        Ok(())
    }

    /// A follower can fall behind while the others go on, but a leader cannot.
    async fn hand_over_to_emptier_nodes(&self, level: DiskLevel) {
        for replica in self.replicas() {
            let mut voters = replica.voters_keeping_up().into_iter().map(node_of);
            if replica.group != Group::META
                && replica.raft.is_leader()
                && let Some(to) = voters.find(|&node| !self.cluster.disk_has_reached(node, level))
                && let Err(refusal) = replica.hand_over(to).await
            {
                tracing::debug!("cannot hand over {}: {refusal}", replica.group);
            }
        }
    }
}
