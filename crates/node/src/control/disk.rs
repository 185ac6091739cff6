//! How much room is left on the node's disk, and what the node takes in while little is.
//!
//! A failed write stops the process, so the node keeps a reserve for the work that it cannot refuse:
//! checkpoints, compactions and the log. `tasks::disk_watch` measures the disk, and the write path
//! only reads the result.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use linkraft_cluster::lack_of_room;
use linkraft_rpc::calls::{Refusal, Report};
use linkraft_rpc::disk::{DiskLevel, DiskReport};
use linkraft_schema::command::Op;
use linkraft_schema::directory::Group;
use linkraft_storage::LARGEST_COMPACTION_BYTES;
use linkraft_storage::files::Space;
use openraft::EntryPayload;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Node;
use crate::raft::Message;
use crate::raft_types::weight;

const MIB: u64 = 1 << 20;
/// For the log's journals and tables, and for the writes that arrive before a full disk is noticed.
const LOG_RESERVE_BYTES: u64 = 256 * MIB;
/// Several compactions run at once on a large machine.
const MOST_COMPACTION_BYTES: u64 = 8 * LARGEST_COMPACTION_BYTES;
const MOST_GRACE_BYTES: u64 = 16 * MIB;
const UNLIMITED: u64 = u64::MAX;
const REPORT_WAIT: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// A compaction rewrites no more than is stored, so a small store on a large disk reserves little.
fn compaction_bytes(capacity_bytes: u64, store_bytes: u64) -> u64 {
    let for_the_disk = (capacity_bytes / 10).clamp(LARGEST_COMPACTION_BYTES, MOST_COMPACTION_BYTES);
    for_the_disk.min(store_bytes).min(capacity_bytes / 4)
}

fn reserve_bytes(capacity_bytes: u64, store_bytes: u64, cache_bytes: u64) -> u64 {
    let for_log_and_checkpoints = LOG_RESERVE_BYTES + cache_bytes / 4;
    for_log_and_checkpoints.min(capacity_bytes / 4) + compaction_bytes(capacity_bytes, store_bytes)
}

/// A level is left only some way above where it is entered, so that it does not come and go with
/// every compaction.
fn level_of(space: Space, reserve_bytes: u64, before: DiskLevel) -> DiskLevel {
    // The reserve follows the store's size, so a small store is not warned while gigabytes are free.
    let notice_bytes = (space.capacity_bytes / 10).clamp(reserve_bytes, 10 * reserve_bytes);
    let low_bytes = reserve_bytes + notice_bytes;
    let thresholds = [
        (DiskLevel::Exhausted, reserve_bytes / 2),
        (DiskLevel::Full, reserve_bytes),
        (DiskLevel::Low, low_bytes),
    ];
    let margin = |level| if before >= level { reserve_bytes / 8 } else { 0 };
    let reached =
        thresholds.iter().find(|&&(level, bytes)| space.free_bytes < bytes + margin(level));
    reached.map_or(DiskLevel::Ample, |&(level, _)| level)
}

#[derive(Clone, Default)]
pub struct Usage {
    pub folder_bytes: u64,
    /// The part of the folder that holds the replicas' tables.
    pub store_bytes: u64,
    /// `None` on a file system that does not tell its size.
    pub disk: Option<DiskReport>,
}

pub struct Disk {
    cache_bytes: u64,
    usage: Mutex<Usage>,
    /// How many more bytes of the shards' entries the node takes. An exhausted disk still takes a
    /// few, so that the writes under way when all disks fill together get their answers.
    grace_bytes: AtomicU64,
    warned_of_snapshot: Mutex<Option<Instant>>,
}

impl Disk {
    pub fn new(cache_bytes: usize) -> Self {
        Self {
            cache_bytes: cache_bytes as u64,
            usage: Mutex::default(),
            grace_bytes: AtomicU64::new(UNLIMITED),
            warned_of_snapshot: Mutex::default(),
        }
    }

    pub fn usage(&self) -> Usage {
        self.usage.lock().clone()
    }

    pub fn level(&self) -> DiskLevel {
        self.usage.lock().disk.as_ref().map(|disk| disk.level).unwrap_or_default()
    }

    pub fn note_sizes(&self, folder_bytes: u64, store_bytes: u64) {
        let mut usage = self.usage.lock();
        (usage.folder_bytes, usage.store_bytes) = (folder_bytes, store_bytes);
    }

    /// Whether the next compaction would bring the warning back. Its files take free space, and also
    /// count as stored, which raises the reserve.
    fn is_low_while_compacting(&self, space: Space, store_bytes: u64) -> bool {
        let written = compaction_bytes(space.capacity_bytes, store_bytes);
        let reserve = reserve_bytes(space.capacity_bytes, store_bytes + written, self.cache_bytes);
        let left = Space { free_bytes: space.free_bytes.saturating_sub(written), ..space };
        level_of(left, reserve, DiskLevel::Low) >= DiskLevel::Low
    }

    pub fn note_space(&self, folder: &Path, space: Space) -> DiskReport {
        let (before, mut usage) = (self.level(), self.usage.lock());
        let Space { capacity_bytes, free_bytes } = space;
        let reserve_bytes = reserve_bytes(capacity_bytes, usage.store_bytes, self.cache_bytes);
        let mut level = level_of(space, reserve_bytes, before);
        if before >= DiskLevel::Low && self.is_low_while_compacting(space, usage.store_bytes) {
            level = level.max(DiskLevel::Low);
        }
        if level < DiskLevel::Exhausted {
            self.grace_bytes.store(UNLIMITED, Ordering::Relaxed);
        } else {
            self.grace_bytes.fetch_min(MOST_GRACE_BYTES.min(free_bytes / 4), Ordering::Relaxed);
        }
        let folder = folder.display().to_string();
        let report = DiskReport { folder, capacity_bytes, free_bytes, reserve_bytes, level };
        usage.disk.insert(report).clone()
    }

    /// Whether entries of this size may go into the log.
    fn takes(&self, bytes: impl FnOnce() -> usize) -> bool {
        self.grace_bytes.load(Ordering::Relaxed) == UNLIMITED || {
            let bytes = bytes() as u64;
            let spend =
                |left: u64| if left == UNLIMITED { Some(left) } else { left.checked_sub(bytes) };
            self.grace_bytes.try_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_ok()
        }
    }
}

impl Node {
    fn no_room(&self, group: Group) -> Refusal {
        let disk = self.disk.usage().disk;
        Refusal::DiskFull(lack_of_room(group, disk.iter().map(|disk| (self.id, disk))))
    }

    /// Refuses a command that this node, or a majority of the group, has no room for.
    pub(super) fn check_room_to_lead(
        &self,
        group: Group,
        ops: &[Op],
        bytes: usize,
    ) -> Result<(), Refusal> {
        self.cluster.check_room(group, ops).map_err(Refusal::DiskFull)?;
        let fits = group == Group::META || self.disk.takes(|| bytes);
        if fits { Ok(()) } else { Err(self.no_room(group)) }
    }

    /// Refuses entries and snapshots that do not fit, so that a leader with room cannot fill this
    /// disk. The replica goes on voting and answering heartbeats, and catches up once there is room.
    pub(super) async fn check_room_to_follow(
        &self,
        group: Group,
        message: &Message,
    ) -> Result<(), Refusal> {
        let fits = match message {
            _ if group == Group::META => true,
            Message::Append(request, ..) => self.disk.takes(|| {
                let entries = request.entries.iter();
                entries.filter(|it| matches!(it.payload, EntryPayload::Normal(_))).map(weight).sum()
            }),
            Message::SnapshotPart(part) if part.is_first() => self.snapshot_fits(group).await,
            Message::SnapshotPart(_) => self.disk.level() < DiskLevel::Full,
            _ => true,
        };
        if fits { Ok(()) } else { Err(self.no_room(group)) }
    }

    /// A snapshot is stored whole before the replica that it replaces is deleted.
    async fn snapshot_fits(&self, group: Group) -> bool {
        let Some(disk) = self.disk.usage().disk else { return true };
        let report = match self.cluster.leader(group) {
            Some(leader) => self.cluster.call_within(leader, Report, REPORT_WAIT).await.ok(),
            None => None,
        };
        let bytes = report.map_or(0, |report| report.bytes_of(group));
        let (fits, mut warned) = (disk.has_room_for(bytes), self.disk.warned_of_snapshot.lock());
        if !fits && warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            *warned = Some(Instant::now());
            tracing::warn!(
                "{group} cannot catch up on this node, because its snapshot of about {} MiB does not fit: {disk}",
                bytes.div_ceil(MIB)
            );
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use DiskLevel::{Ample, Exhausted, Full, Low};

    use super::*;

    #[test]
    fn the_reserve_grows_with_the_disk_and_the_store() {
        let mib = |capacity, store| reserve_bytes(capacity * MIB, store * MIB, 512 * MIB) / MIB;
        assert_eq!([mib(1_000_000, 0), mib(20_000, 500), mib(20_000, 15_000)], [384, 884, 2384]);
        assert_eq!([mib(1_000_000, 900_000), mib(5000, 3000), mib(400, 300)], [8576, 1408, 200]);
    }

    #[test]
    fn a_level_is_left_above_where_it_is_entered() {
        let level =
            |before, free_bytes| level_of(Space { capacity_bytes: 2000, free_bytes }, 80, before);
        assert_eq!(
            [280, 279, 80, 79, 40, 39].map(|free| level(Ample, free)),
            [Ample, Low, Low, Full, Full, Exhausted]
        );
        assert_eq!(
            [49, 50, 89, 90, 289, 290].map(|free| level(Exhausted, free)),
            [Exhausted, Full, Full, Low, Low, Ample]
        );
    }

    #[test]
    fn a_small_store_on_a_large_disk_is_warned_only_near_its_reserve() {
        let level =
            |free_bytes| level_of(Space { capacity_bytes: 250_000, free_bytes }, 400, Ample);
        assert_eq!([20_000, 4400, 4399].map(level), [Ample, Ample, Low]);
    }

    #[test]
    fn compactions_do_not_make_the_warning_come_and_go() {
        let disk = Disk::new(0);
        let level = |(free, store): (u64, u64)| {
            disk.note_sizes(0, store * MIB);
            let space = Space { capacity_bytes: 2000 * MIB, free_bytes: free * MIB };
            disk.note_space(Path::new("data"), space).level
        };
        let (at_rest, compacting) = ((1200, 200), (1000, 400));
        let levels = [at_rest, compacting, at_rest, compacting, at_rest].map(level);
        assert_eq!(levels, [Ample, Low, Low, Low, Low]);
        assert_eq!([(1600, 200), (1400, 400)].map(level), [Ample; 2], "room has been made");
    }

    #[test]
    fn an_exhausted_disk_takes_a_little_more_and_then_nothing_until_there_is_room() {
        let disk = Disk::new(0);
        let note = |free_bytes| {
            disk.note_space(Path::new("data"), Space { capacity_bytes: 8000, free_bytes })
        };
        note(400);
        assert!(disk.takes(|| 70) && !disk.takes(|| 70));
        note(400);
        assert!(!disk.takes(|| 70) && disk.takes(|| 0));
        note(1500);
        assert!(disk.takes(|| 1000));
    }
}
