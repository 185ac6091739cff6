//! What the nodes' reports say about each group. The reconciler acts on this and `cluster status`
//! shows it, so the two cannot disagree.

use std::collections::BTreeMap;

use linkraft_core::api::NodeId;
use linkraft_rpc::calls::{NodeReport, ReplicaReport};
use linkraft_schema::directory::{Directory, Group, Placement, node_of};

pub struct Health<'a> {
    pub directory: &'a Directory,
    /// Of the nodes that are up.
    pub reports: &'a BTreeMap<NodeId, NodeReport>,
}

#[derive(Clone, Debug, Default)]
pub struct GroupHealth {
    pub leader: Option<NodeId>,
    /// The nodes whose replicas vote, and have applied what was committed a second ago.
    pub ready: Vec<NodeId>,
    pub lag: BTreeMap<NodeId, u64>,
    pub links: u64,
    pub bytes: u64,
}

pub(crate) fn has_majority(voters: &[NodeId], present: impl Fn(NodeId) -> bool) -> bool {
    voters.iter().filter(|&&node| present(node)).count() * 2 > voters.len()
}

impl Health<'_> {
    /// Whether the node is up and means to stay so.
    pub fn is_available(&self, node: NodeId) -> bool {
        self.reports.get(&node).is_some_and(|report| !report.stopping)
    }

    pub fn is_staying(&self, node: NodeId) -> bool {
        self.directory.members.get(&node).is_some_and(|member| !member.leaving)
    }

    pub fn of(&self, group: Group, placement: &Placement) -> GroupHealth {
        let report_of = |replica| {
            let report = self.reports.get(&node_of(replica))?.replicas.get(&group)?;
            (report.id == replica).then_some(report)
        };
        let replicas: Vec<&ReplicaReport> = placement.hosted().filter_map(report_of).collect();
        let leader = replicas
            .iter()
            .filter(|replica| replica.in_step.is_some())
            .max_by_key(|replica| replica.term);
        let Some(furthest) = replicas.iter().max_by_key(|replica| replica.applied) else {
            return GroupHealth::default();
        };
        let lag: BTreeMap<NodeId, u64> = replicas
            .iter()
            .map(|replica| (node_of(replica.id), furthest.applied - replica.applied))
            .collect();
        let in_step = leader.and_then(|leader| leader.in_step.clone()).unwrap_or_default();
        GroupHealth {
            leader: leader.map(|leader| node_of(leader.id)),
            ready: in_step.into_iter().filter(|node| lag.contains_key(node)).collect(),
            lag,
            links: furthest.links,
            bytes: furthest.bytes,
        }
    }

    /// The first group that would lack a caught-up majority if `node` stopped, or that has a
    /// majority with room for writes only thanks to `node`.
    pub fn needs(&self, node: NodeId) -> Option<Group> {
        let needs = |&(group, placement): &(Group, &Placement)| {
            let ready = self.of(group, placement).ready;
            let holds_up = |voters: Vec<NodeId>| {
                let stays = |voter| voter != node && ready.contains(&voter);
                let has_room =
                    |voter| self.reports.get(&voter).is_some_and(|it| it.has_room_for(0));
                let takes_writes = group != Group::META && has_majority(&voters, has_room);
                has_majority(&voters, |voter| stays(voter) && (!takes_writes || has_room(voter)))
            };
            // While a group moves, its old voters and its new ones may each need a majority.
            let old = placement.hosted().filter(|replica| !placement.joining.contains(replica));
            let new = placement.voters.iter().copied();
            placement.replica_on(node).is_some()
                && !(holds_up(old.map(node_of).collect()) && holds_up(new.map(node_of).collect()))
        };
        self.directory.groups().find(needs).map(|(group, _)| group)
    }

    /// Why `node` cannot be removed without losing a quorum, if it cannot.
    pub fn objection_to_removing(&self, node: NodeId) -> Option<String> {
        let others = || {
            self.directory
                .members
                .keys()
                .copied()
                .filter(|&other| other != node && self.is_staying(other))
        };
        let wanted = others().count().min(self.directory.replicas.into());
        if wanted == 0 {
            return Some(format!("node {node} is the only node; join another first"));
        }
        self.directory.groups().filter(|(_, at)| at.replica_on(node).is_some()).find_map(|(group, placement)| {
            if self.of(group, placement).leader.is_none() {
                return Some(format!("{group} has no quorum, so its replicas cannot be moved; bring its nodes back first"));
            }
            let mut after: Vec<NodeId> = others().filter(|&other| placement.replica_on(other).is_some()).collect();
            let spares = others().filter(|&other| placement.replica_on(other).is_none() && self.is_available(other));
            after.extend(spares.take(wanted.saturating_sub(after.len())));
            let keeps_quorum = after.len() >= wanted && has_majority(&after, |voter| self.is_available(voter));
            (!keeps_quorum).then(|| {
                format!("without node {node}, {group} would have too few nodes that are up for a quorum; start or replace the nodes that are down first")
            })
        })
    }
}
