//! Deciding where replicas and leaders belong. Pure functions of the directory and the nodes'
//! reports: whichever node leads meta reaches the same next step, so moves survive its death.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use linkraft_core::api::NodeId;
use linkraft_schema::directory::{Directory, Group, Placement, node_of};

use crate::health::{GroupHealth, Health};

/// Each move copies a whole shard, so only this many run at once.
const MOVES_AT_ONCE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Move { group: Group, add: Option<NodeId>, remove: Option<NodeId> },
    Forget(NodeId),
    HandOver { group: Group, from: NodeId, to: NodeId },
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Move { group, add, remove } => {
                write!(f, "moving {group}")?;
                remove.map_or(Ok(()), |node| write!(f, " off node {node}"))?;
                add.map_or(Ok(()), |node| write!(f, " onto node {node}"))
            }
            Self::Forget(node) => write!(f, "node {node} is drained and no longer a member"),
            Self::HandOver { group, from, to } => {
                write!(f, "handing {group} from node {from} to node {to}")
            }
        }
    }
}

/// Places meta and every shard on the founding members. Each group's first voter, which starts
/// its first election, goes round the members.
pub fn found(directory: &mut Directory) {
    let nodes: Vec<NodeId> = directory.members.keys().copied().collect();
    let (wanted, shards) = (directory.voters_wanted(), usize::from(directory.shards.count()));
    for place in [shards].into_iter().chain(0..shards) {
        let mut hosts: Vec<NodeId> =
            (0..wanted).map(|next| nodes[(place * wanted + next) % nodes.len()]).collect();
        hosts.rotate_left(if wanted == nodes.len() { place % wanted } else { 0 });
        let voters = hosts.into_iter().map(|node| directory.new_replica_on(node)).collect();
        directory.placements.push(Placement { voters, ..Placement::default() });
    }
}

/// What to do next. Empty while there is nothing to do but wait.
pub fn next_steps(health: &Health<'_>) -> Vec<Step> {
    let groups = health
        .directory
        .groups()
        .map(|(id, at)| Placed { id, at, health: health.of(id, at) })
        .collect();
    let planner = Planner { health, groups };
    let replica_step = planner.forget().or_else(|| planner.repair()).or_else(|| planner.spread());
    replica_step.map_or_else(|| planner.hand_overs(), |step| vec![step])
}

struct Placed<'a> {
    id: Group,
    at: &'a Placement,
    health: GroupHealth,
}

impl Placed<'_> {
    fn voters(&self) -> impl Iterator<Item = NodeId> {
        self.at.voters.iter().copied().map(node_of)
    }

    fn is_whole(&self) -> bool {
        self.at.is_settled() && self.voters().all(|node| self.health.ready.contains(&node))
    }
}

struct Planner<'a> {
    health: &'a Health<'a>,
    groups: Vec<Placed<'a>>,
}

impl Planner<'_> {
    fn usable(&self) -> impl Iterator<Item = NodeId> {
        self.health
            .reports
            .keys()
            .copied()
            .filter(|&node| self.health.is_available(node) && self.health.is_staying(node))
    }

    fn movable(&self) -> impl Iterator<Item = &Placed<'_>> {
        self.groups.iter().filter(|group| !self.health.directory.is_splitting(group.id))
    }

    /// How many shards each node holds. Meta is too small to count.
    fn loads(&self) -> BTreeMap<NodeId, usize> {
        let mut loads: BTreeMap<NodeId, usize> =
            self.health.directory.members.keys().map(|&node| (node, 0)).collect();
        for node in self.groups.iter().skip(1).flat_map(Placed::voters) {
            *loads.entry(node).or_default() += 1;
        }
        loads
    }

    /// How many of a group's voters, other than `except`, are in `node`'s zone.
    fn zone_mates(&self, group: &Placed<'_>, node: NodeId, except: Option<NodeId>) -> usize {
        let zone =
            |node| self.health.directory.members.get(&node).and_then(|member| member.zone.as_ref());
        group
            .voters()
            .filter(|&other| {
                Some(other) != except && zone(node).is_some() && zone(other) == zone(node)
            })
            .count()
    }

    fn best_host(
        &self,
        group: &Placed<'_>,
        replacing: Option<NodeId>,
        loads: &BTreeMap<NodeId, usize>,
    ) -> Option<NodeId> {
        let reports = self.health.reports;
        let bytes = reports.values().map(|report| report.bytes_of(group.id)).max().unwrap_or(0);
        // Another copy to the same node may be under way, and not yet show in its free space.
        let fits = |node: &NodeId| reports[node].has_room_for(bytes * MOVES_AT_ONCE as u64);
        let free = self.usable().filter(|&node| group.at.replica_on(node).is_none()).filter(fits);
        free.min_by_key(|&node| (self.zone_mates(group, node, replacing), loads.get(&node)))
    }

    fn has_room_to_move(&self) -> bool {
        let copying = |group: &&Placed<'_>| {
            let copies = |&replica| self.health.is_available(node_of(replica));
            group.health.leader.is_some() && group.at.joining.iter().any(copies)
        };
        self.groups.iter().filter(copying).count() < MOVES_AT_ONCE
    }

    fn forget(&self) -> Option<Step> {
        let is_empty = |node| self.groups.iter().all(|group| group.at.replica_on(node).is_none());
        let mut members = self.health.directory.members.keys().copied();
        members.find(|&node| !self.health.is_staying(node) && is_empty(node)).map(Step::Forget)
    }

    /// Takes replicas off leaving nodes, and brings groups up to their number of voters.
    fn repair(&self) -> Option<Step> {
        let (wanted, loads) = (self.health.directory.voters_wanted(), self.loads());
        let has_room = self.has_room_to_move();
        self.movable().filter(|group| group.health.leader.is_some()).find_map(|group| {
            let remove = group.voters().find(|&node| !self.health.is_staying(node));
            let is_short = group.voters().count() - usize::from(remove.is_some()) < wanted;
            if !is_short {
                return remove.map(|node| Step::Move {
                    group: group.id,
                    add: None,
                    remove: Some(node),
                });
            }
            let add = self.best_host(group, remove, &loads).filter(|_| has_room)?;
            Some(Step::Move { group: group.id, add: Some(add), remove })
        })
    }

    /// Moves a replica out of a crowded zone, or from a full node to an emptier one.
    fn spread(&self) -> Option<Step> {
        if !self.has_room_to_move() {
            return None;
        }
        let loads = self.loads();
        let load = |node| loads.get(&node).copied().unwrap_or_default() as i64;
        let replicas = self
            .movable()
            .filter(|group| group.is_whole())
            .flat_map(|group| group.voters().map(move |node| (group, node)));
        let gains = replicas.filter_map(|(group, from)| {
            let to = self.best_host(group, Some(from), &loads)?;
            let mates = |node| self.zone_mates(group, node, Some(from)) as i64;
            let evener = if group.id == Group::META { 0 } else { load(from) - load(to) - 1 };
            let gain = (mates(from) - mates(to), evener);
            (gain > (0, 0)).then_some((
                gain,
                Step::Move { group: group.id, add: Some(to), remove: Some(from) },
            ))
        });
        gains.max_by_key(|&(gain, _)| gain).map(|(_, step)| step)
    }

    /// A new leader would start any copy again, and would have purged the log that follows it.
    fn can_change_leader(&self, group: &Placed<'_>) -> bool {
        let is_catching_up =
            |node| self.health.is_available(node) && !group.health.ready.contains(&node);
        group.at.is_settled() && !group.voters().any(is_catching_up)
    }

    /// A chain of hand-overs that takes a lead from a busy node to one that has two fewer.
    fn hand_overs(&self) -> Vec<Step> {
        let shards = || self.groups.iter().skip(1);
        if shards().any(|group| group.health.leader.is_none()) {
            return Vec::new();
        }
        let led_by = |node| shards().filter(move |group| group.health.leader == Some(node));
        // A node whose disk is full passes its leads on by itself.
        let has_room = |node: &NodeId| self.health.reports[node].has_room_for(0);
        let leads: BTreeMap<NodeId, usize> =
            self.usable().filter(has_room).map(|node| (node, led_by(node).count())).collect();
        for (&start, &most) in &leads {
            let (mut seen, mut chains) =
                (BTreeSet::from([start]), VecDeque::from([(start, Vec::new())]));
            while let Some((from, chain)) = chains.pop_front() {
                if leads[&from] + 2 <= most {
                    return chain;
                }
                for group in led_by(from).filter(|group| self.can_change_leader(group)) {
                    for &to in group
                        .health
                        .ready
                        .iter()
                        .filter(|&to| leads.contains_key(to) && seen.insert(*to))
                    {
                        chains.push_back((
                            to,
                            [&chain[..], &[Step::HandOver { group: group.id, from, to }]].concat(),
                        ));
                    }
                }
            }
        }
        Vec::new()
    }
}
