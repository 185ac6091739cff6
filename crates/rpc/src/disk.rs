//! What a node tells others about the disk that holds its data folder.

use linkraft_schema::layout;
use serde::{Deserialize, Serialize};

/// How little space is free, from the most to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DiskLevel {
    #[default]
    Ample,
    /// The operator should act, but nothing is refused.
    Low,
    /// Only the reserve is left. The node does not count towards a majority for writes that add data.
    Full,
    /// Half of the reserve is gone. The node counts towards no shard's majority, and stops following.
    Exhausted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DiskReport {
    /// The path of the data folder.
    pub folder: String,
    pub capacity_bytes: u64,
    pub free_bytes: u64,
    /// The free space that is kept for checkpoints, compactions and the log.
    pub reserve_bytes: u64,
    pub level: DiskLevel,
}

layout!(DiskReport { folder, capacity_bytes, free_bytes, reserve_bytes, level });

impl DiskReport {
    /// Whether this much can be added without touching the reserve.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.level < DiskLevel::Full && self.free_bytes >= self.reserve_bytes.saturating_add(bytes)
    }
}

impl std::fmt::Display for DiskReport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "the disk that holds {} has {} of {} MiB free, and keeps {} MiB in reserve",
            self.folder,
            self.free_bytes >> 20,
            self.capacity_bytes >> 20,
            self.reserve_bytes >> 20
        )
    }
}
