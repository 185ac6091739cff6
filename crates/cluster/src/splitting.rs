//! Deciding which shard to split, and what its split needs next. Like placement, these are pure
//! functions of the directory and the nodes' reports, so a split survives the death of its planner.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use linkraft_core::api::NodeId;
use linkraft_core::limits;
use linkraft_core::shard::ShardId;
use linkraft_schema::directory::{Group, node_of};
use linkraft_schema::split::Split;

use crate::health::{Health, has_majority};

/// The halves are written beside the shard, and compacting them takes as much again.
const ROOM_FOR_COPIES: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<'a> {
    Plan(ShardId),
    /// Have the parent's log carry the plan out.
    Divide(&'a Split),
    /// Have the parent's log give the plan up, because this node's disk is full.
    Cancel(&'a Split, NodeId),
    /// Tell the meta group that the plan has been carried out.
    Record(&'a Split),
}

/// Why a split cannot begin yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Room(NodeId),
    Leader,
    Move,
    Upgrade,
    OtherSplit,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Room(node) => write!(f, "free space on node {node}, of twice the shard's size"),
            Self::Leader => f.write_str("a leader"),
            Self::Move => f.write_str("a move of its replicas"),
            Self::Upgrade => f.write_str("the upgrade to index the spellings of codes"),
            Self::OtherSplit => f.write_str("the split of another shard"),
        }
    }
}

/// How many shards it takes to give each of so many nodes a replica.
pub fn shards_for(nodes: usize, replicas: u8) -> usize {
    nodes.div_ceil(replicas.max(1).into())
}

impl<'a> Health<'a> {
    /// The shards whose splits have yet to begin, most urgent first: those that were asked for, those
    /// that have grown too large, and the widest if some node would otherwise hold nothing.
    pub fn wanted_splits(&self) -> Vec<ShardId> {
        let directory = self.directory;
        let mut large: Vec<(Reverse<u64>, ShardId)> = Vec::new();
        for node in self.reports.values() {
            let led = node.replicas.iter().filter(|(_, replica)| replica.in_step.is_some());
            let over = led.filter(|(_, replica)| replica.bytes > node.split_bytes);
            large.extend(over.filter_map(|(group, it)| Some((Reverse(it.bytes), group.shard()?))));
        }
        large.sort_unstable();
        let nodes = directory.members.values().filter(|member| !member.leaving).count();
        let planned = usize::from(directory.split.is_some() && !directory.is_divided());
        let lacks_shards =
            usize::from(directory.shards.count()) + planned < shards_for(nodes, directory.replicas);
        let ranges = directory.shards.ranges().filter(|_| lacks_shards);
        let widest = ranges.min_by_key(|it| Reverse(it.last - it.first)).map(|it| it.shard);

        let has_room = directory.shards.count() < limits::SHARDS;
        let wide_enough = directory.shards.ranges().filter(|it| has_room && it.middle().is_some());
        let mut possible: BTreeSet<ShardId> = wide_enough.map(|range| range.shard).collect();
        // The reports on a shard that is splitting may still be of the whole.
        let automatic = large.into_iter().map(|(_, shard)| shard).chain(widest);
        let automatic = automatic.filter(|&shard| !directory.is_splitting(Group::of(shard)));
        let wanted = directory.asked_splits.iter().copied().chain(automatic);
        wanted.filter(|shard| possible.remove(shard)).collect()
    }

    pub fn obstacle_to_splitting(&self, shard: ShardId) -> Option<Obstacle> {
        let (directory, group) = (self.directory, Group::of(shard));
        let placement = directory.placement(group)?;
        let (found, mut nodes) = (self.of(group, placement), placement.hosted().map(node_of));
        let lacks_room = |node: &NodeId| {
            self.reports.get(node).is_some_and(|it| !it.has_room_for(ROOM_FOR_COPIES * found.bytes))
        };
        if let Some(node) = placement.hosted().map(node_of).find(lacks_room) {
            Some(Obstacle::Room(node))
        } else if found.leader.is_none() {
            Some(Obstacle::Leader)
        } else if !placement.is_settled() || !nodes.all(|node| self.is_staying(node)) {
            Some(Obstacle::Move)
        } else if !directory.unclaimed_shards.is_empty() {
            Some(Obstacle::Upgrade)
        } else {
            directory.split.as_ref().map(|_| Obstacle::OtherSplit)
        }
    }

    /// The percentage of its halves that the parent's replica on `node` has copied, if that node is up.
    fn copied(&self, split: &Split, node: NodeId) -> Option<u8> {
        let replica = self.reports.get(&node)?.replicas.get(&Group::of(split.parent));
        let copied = replica.and_then(|it| it.copied).filter(|&(id, _)| id == split.cut.id);
        Some(copied.map_or(0, |(_, percent)| percent))
    }

    /// That of the slowest replica which is up.
    pub fn split_percent(&self, split: &Split) -> u8 {
        let copied = split.replicas.iter().filter_map(|&it| self.copied(split, node_of(it)));
        if self.directory.is_divided() { 100 } else { copied.min().unwrap_or(0) }
    }

    /// `None` while there is nothing to do but wait.
    pub fn next_split_step(&self) -> Option<Step<'a>> {
        let Some(split) = &self.directory.split else {
            let is_free = |&shard: &ShardId| self.obstacle_to_splitting(shard).is_none();
            return self.wanted_splits().into_iter().find(is_free).map(Step::Plan);
        };
        let nodes: Vec<NodeId> = split.replicas.iter().copied().map(node_of).collect();
        let is_full = |node: &&NodeId| self.reports.get(node).is_some_and(|it| !it.has_room_for(0));
        if self.directory.is_divided() {
            return Some(Step::Record(split));
        } else if let Some(&node) = nodes.iter().find(is_full) {
            return Some(Step::Cancel(split, node));
        }
        // A replica that meets the split unprepared stops applying until it has copied. So the split
        // waits for all that keep up, and goes ahead without those that are down or far behind.
        let group = Group::of(split.parent);
        let keeping_up = self.of(group, self.directory.placement(group)?).ready;
        let is_prepared = |node| self.copied(split, node) == Some(100);
        let is_due = keeping_up.iter().copied().all(is_prepared)
            && has_majority(&nodes, |node| keeping_up.contains(&node));
        is_due.then_some(Step::Divide(split))
    }
}
