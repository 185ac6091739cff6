//! Splitting a shard, as the directory and the shard's log record it.
//!
//! The meta group *plans* a split, which fixes the new shard's id and replicas. One entry in the
//! parent's log then carries it out, or cancels it, and nothing else decides which. The meta group
//! records the result afterwards, but a process that hears of it earlier acts on it at once.

use linkraft_core::limits;
use linkraft_core::shard::{Point, ShardId};
use serde::{Deserialize, Serialize};

use crate::directory::{Directory, Group, Placement, ReplicaId, node_of, serial_of};
use crate::layout;
use crate::rejection::Rejection;

/// The plan of one split.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    pub cut: Cut,
    pub parent: ShardId,
    pub child: ShardId,
    /// The child's first voters, one on each of the parent's nodes.
    pub replicas: Vec<ReplicaId>,
}

layout!(Split { cut, parent, child, replicas });

/// Where a split divides its shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    /// The revision of the directory that planned it, so a later plan has a higher one.
    pub id: u64,
    /// The first point that goes to the child.
    pub at: Point,
}

impl Directory {
    /// Where a split would cut the shard, or why there can be none.
    pub fn middle_of(&self, shard: ShardId) -> Result<Point, Rejection> {
        let range = self.shards.range_of(shard).ok_or(Rejection::NoSuchShard)?;
        if self.shards.count() >= limits::SHARDS {
            return Err(Rejection::TooManyShards);
        }
        range.middle().ok_or(Rejection::ShardTooNarrow)
    }

    /// Queues a split, unless one of that shard is waiting or under way.
    pub fn ask_for_split(&mut self, shard: ShardId) -> Result<(), Rejection> {
        self.middle_of(shard)?;
        let is_under_way = self.split.as_ref().is_some_and(|split| split.parent == shard);
        if !is_under_way && !self.asked_splits.contains(&shard) {
            self.asked_splits.push(shard);
        }
        Ok(())
    }

    /// `count` is the number of shards that the planner saw, so that it cannot act twice on one sight.
    pub fn plan_split(&mut self, parent: ShardId, count: u16) -> Result<(), Rejection> {
        let at = self.middle_of(parent)?;
        let is_free = self.split.is_none() && count == self.shards.count();
        let placement = self.placement(Group::of(parent)).filter(|at| is_free && at.is_settled());
        let voters = placement.ok_or(Rejection::PlacementChanged)?.voters.clone();
        let replicas = voters.into_iter().map(|it| self.new_replica_on(node_of(it))).collect();
        let cut = Cut { id: self.revision + 1, at };
        self.asked_splits.retain(|&asked| asked != parent);
        self.split = Some(Split { cut, parent, child: count, replicas });
        Ok(())
    }

    /// Whether the map shows the planned split as carried out.
    pub fn is_divided(&self) -> bool {
        self.split.as_ref().is_some_and(|split| split.child < self.shards.count())
    }

    /// Adds the planned split's child to the map and the placements. Call it only once the parent's
    /// log is known to have carried the split out.
    pub fn divide(&mut self) {
        if let Some(split) = self.split.clone().filter(|_| !self.is_divided()) {
            self.shards.cut(split.cut.at);
            self.placements.push(Placement {
                epoch: 1,
                voters: split.replicas,
                parent: Some(split.parent),
                ..Placement::default()
            });
        }
    }

    /// Records what the parent's log has decided of the plan with this id.
    pub fn end_split(&mut self, id: u64, is_done: bool) {
        if self.split.as_ref().is_some_and(|split| split.cut.id == id) {
            if is_done {
                self.divide();
            }
            self.split = None;
            if self.shards.count() >= limits::SHARDS {
                self.asked_splits.clear();
            }
        }
    }

    /// Whether a split is under way in which the group takes part. Its replicas stay where they are.
    pub fn is_splitting(&self, group: Group) -> bool {
        let takes_part =
            |split: &Split| [split.parent, split.child].map(Group::of).contains(&group);
        self.split.as_ref().is_some_and(takes_part)
    }

    /// Whether a split may yet add this replica, as far as this copy can tell.
    pub fn may_add(&self, replica: ReplicaId) -> bool {
        serial_of(replica) > self.last_replica_serial
            || self.split.as_ref().is_some_and(|split| split.replicas.contains(&replica))
    }

    /// The shards that have held this one's points: itself, then its parent, and so on.
    pub fn lineage(&self, shard: ShardId) -> impl Iterator<Item = ShardId> {
        std::iter::successors(Some(shard), |&shard| self.placement(Group::of(shard))?.parent)
    }

    /// The higher of two copies is the newer. One can be divided before the meta group's is.
    pub fn recency(&self) -> (u64, u16) {
        (self.revision, self.shards.count())
    }
}
