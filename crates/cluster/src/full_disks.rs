//! Which nodes' disks are full, and which writes a shard can therefore still take.
//!
//! A shard takes a write while a majority of its replicas have room for it, so one full node of
//! three stops nothing. Routers and leaders both ask here: a router so that a refused create does not
//! take the visits in the same command with it, and a leader because it knows its own disk first.
//! The meta group is never refused, since an operator needs it in order to add a node.

use std::collections::BTreeMap;

use linkraft_core::api::NodeId;
use linkraft_rpc::disk::{DiskLevel, DiskReport};
use linkraft_schema::command::{Change, Op};
use linkraft_schema::directory::{Group, Placement, node_of};
use parking_lot::RwLock;

use crate::Cluster;
use crate::health::has_majority;

/// The disks that are at [`DiskLevel::Full`] or beyond, of the nodes that can be reached.
pub(super) type FullDisks = RwLock<BTreeMap<NodeId, DiskReport>>;

/// The level from which a node has no room for `op`. What a takedown or a redirect needs is small,
/// and may use the first half of the reserve.
fn refused_from(op: &Op) -> DiskLevel {
    match op {
        Op::Change { change: Change::Delete { .. }, .. }
        | Op::Visit(_)
        | Op::ReturnVisit(_)
        | Op::Mark(_) => DiskLevel::Exhausted,
        _ => DiskLevel::Full,
    }
}

/// The nodes whose lack of room keeps a group from a majority. A group that would have none even
/// with their help has another trouble, which is reported as such.
fn culprits(
    placement: &Placement,
    is_up: impl Fn(NodeId) -> bool,
    lacks_room: impl Fn(NodeId) -> bool,
) -> Option<Vec<NodeId>> {
    // While a group moves, its old voters and its new ones may each need a majority.
    let old = placement.hosted().filter(|replica| !placement.joining.contains(replica));
    let sets: [Vec<NodeId>; 2] =
        [old.map(node_of).collect(), placement.voters.iter().copied().map(node_of).collect()];
    let mut voters = sets.into_iter().find(|voters| {
        has_majority(voters, &is_up) && !has_majority(voters, |at| is_up(at) && !lacks_room(at))
    })?;
    voters.retain(|&node| lacks_room(node));
    voters.sort_unstable();
    Some(voters)
}

impl Cluster {
    /// Takes in the latest word on a node's disk. `None` is for one that has room or is not known.
    pub fn note_disk(&self, node: NodeId, disk: Option<DiskReport>) {
        match disk.filter(|disk| disk.level >= DiskLevel::Full) {
            Some(disk) => drop(self.full_disks.write().insert(node, disk)),
            None => drop(self.full_disks.write().remove(&node)),
        }
    }

    /// Whether `node` is known to be at `level` or beyond, which must be [`DiskLevel::Full`] at least.
    pub fn disk_has_reached(&self, node: NodeId, level: DiskLevel) -> bool {
        self.full_disks.read().get(&node).is_some_and(|disk| disk.level >= level)
    }

    /// The error says whose disks keep `group` from taking `ops`.
    pub fn check_room(&self, group: Group, ops: &[Op]) -> Result<(), String> {
        // A shard cannot be moved to more room until its split has been cancelled.
        let is_exempt = group == Group::META || matches!(ops, [Op::CancelSplit(_)]);
        if is_exempt || self.full_disks.read().is_empty() {
            return Ok(());
        }
        let (full, directory) = (self.full_disks.read().clone(), self.directory());
        let level = ops.iter().map(refused_from).min().unwrap_or(DiskLevel::Exhausted);
        let lacks_room = |node| full.get(&node).is_some_and(|disk| disk.level >= level);
        let found = directory
            .placement(group)
            .and_then(|placement| culprits(placement, |node| self.is_reachable(node), lacks_room));
        let Some(nodes) = found else { return Ok(()) };
        Err(lack_of_room(group, nodes.iter().map(|node| (*node, &full[node]))))
    }
}

/// The words of a refusal for these nodes' disks.
pub fn lack_of_room<'a>(
    group: Group,
    disks: impl IntoIterator<Item = (NodeId, &'a DiskReport)>,
) -> String {
    let disks = disks.into_iter().map(|(node, disk)| format!("on node {node}, {disk}; "));
    format!(
        "{group} has no room for this write: {}writes resume by themselves once space is freed or nodes are added",
        disks.collect::<String>()
    )
}
