//! The cluster's state, and the calls that operate it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A member's number. It is never used again.
pub type NodeId = u32;

/// The version of a server that reports none.
fn first_version() -> u8 {
    1
}

/// The cluster as one router sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ClusterStatus {
    pub id: String,
    /// Every group is led, caught up and where it should be, and no shard is splitting.
    pub settled: bool,
    /// A restore has begun and not finished.
    pub restoring: bool,
    /// How many replicas each group should have, given enough nodes.
    pub replicas: u8,
    /// Decides which operations and stored fields may be used. It rises by itself once every node
    /// and router supports a higher one.
    #[serde(default = "first_version")]
    pub cluster_version: u8,
    pub nodes: Vec<NodeStatus>,
    pub shards: Vec<ShardStatus>,
    /// The group that holds members, domains and keys.
    pub meta: GroupStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeStatus {
    pub id: NodeId,
    /// Its peer address; `null` for a single node that has none.
    pub peer: Option<String>,
    pub up: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// It is being drained, and will then be forgotten.
    pub leaving: bool,
    /// Every group would keep a caught-up majority without it.
    pub safe_to_stop: bool,
    /// How many shards it holds.
    pub replicas: u32,
    /// How many shards it leads.
    pub leaders: u32,
    /// The highest cluster version that its release supports, as it last announced.
    #[serde(default = "first_version")]
    pub supports_version: u8,
    /// Its release, engine and data folder's size, while it is up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_bytes: Option<u64>,
    /// The free space on the disk that holds its data folder, while it is up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_free_bytes: Option<u64>,
    /// How much of the free space is kept for checkpoints, compactions and the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_reserve_bytes: Option<u64>,
    /// Its free space is near the reserve, or within it.
    #[serde(default)]
    pub disk_low: bool,
    /// Only the reserve is left. A shard refuses new data with `disk_full` unless most of its
    /// replicas have room.
    #[serde(default)]
    pub disk_full: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ShardStatus {
    pub id: u16,
    #[serde(flatten)]
    pub group: GroupStatus,
    /// Links and tombstones, on the replica that has applied the most. While no replica is up, `lag`
    /// is empty and this is 0, since the number is not known.
    pub links: u64,
    /// About how much space its links take on each replica.
    #[serde(default)]
    pub bytes: u64,
    /// The part of all codes that belongs to it, from 0 to 1.
    #[serde(default)]
    pub share: f64,
    /// The shard that it was split from. The founding shards have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<u16>,
    /// Present from when a split of this shard is asked for until it is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<SplitStatus>,
}

/// How far the split of a shard has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SplitStatus {
    /// The shard that gets half of the links. `null` until the split begins.
    pub new_shard: Option<u16>,
    /// How much of the shard its slowest replica has copied, from 0 to 100.
    pub percent: u8,
    /// Why the split has not begun, while it has not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
}

/// One Raft group, by node ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupStatus {
    pub leader: Option<NodeId>,
    /// Where the group should be.
    pub replicas: Vec<NodeId>,
    /// Those of `replicas` that are still copying it.
    pub joining: Vec<NodeId>,
    /// Nodes that will drop it once the move ends.
    pub leaving: Vec<NodeId>,
    /// How many log entries each replica that is up has still to apply, by node id.
    pub lag: BTreeMap<String, u64>,
}

/// Whether the replicas of each group hold the same contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Verification {
    /// Every replica answered, and none differs.
    pub ok: bool,
    pub groups: Vec<GroupVerification>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupVerification {
    /// `meta`, or `shard N`.
    pub group: String,
    /// The log index at which the replicas were compared.
    pub index: u64,
    pub replicas: Vec<ReplicaDigest>,
    /// The nodes outside the majority; all of them where no majority agrees.
    pub differing: Vec<NodeId>,
}

/// A hash of one replica's contents, or why there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ReplicaDigest {
    pub node: NodeId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
