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

#[cfg(test)]
mod tests {
    use linkraft_core::shard::ShardMap;
    use linkraft_rpc::calls::{NodeReport, ReplicaReport};
    use linkraft_rpc::disk::{DiskLevel, DiskReport};
    use linkraft_schema::directory::{Catalog, ClusterId, Member};

    use super::*;

    /// A cluster in which every step takes effect at once.
    struct Model {
        directory: Directory,
        leaders: Vec<NodeId>,
        down: Vec<NodeId>,
        /// The free bytes beyond the reserve, of the nodes that have a limit. A replica takes 100.
        room: BTreeMap<NodeId, u64>,
    }

    impl Model {
        fn new(shards: u16, zones: &[&str]) -> Self {
            let catalog = Catalog::default();
            let directory = Directory {
                cluster: ClusterId(1),
                cluster_version: Default::default(),
                revision: 1,
                shards: ShardMap::even(shards),
                replicas: 3,
                members: BTreeMap::new(),
                last_node: 0,
                placements: vec![],
                last_replica_serial: 0,
                unclaimed_shards: Vec::new(),
                split: None,
                asked_splits: Vec::new(),
                catalog,
                restore: None,
            };
            let mut model =
                Self { directory, leaders: vec![], down: vec![], room: BTreeMap::new() };
            zones.iter().for_each(|zone| model.join(zone));
            found(&mut model.directory);
            model.leaders =
                model.directory.placements.iter().map(|at| node_of(at.voters[0])).collect();
            model
        }

        fn join(&mut self, zone: &str) {
            let zone = (!zone.is_empty()).then(|| zone.into());
            self.directory.add_member(Member {
                incarnation: 0,
                supports: 2,
                address: None,
                zone,
                leaving: false,
            });
        }

        fn leave(&mut self, node: NodeId) {
            self.directory.members.get_mut(&node).unwrap().leaving = true;
        }

        fn reports(&self) -> BTreeMap<NodeId, NodeReport> {
            let up = |node: &NodeId| !self.down.contains(node);
            let report = |node| {
                let replicas = self.directory.groups().filter_map(|(group, at)| {
                    let in_step: Vec<NodeId> = at.hosted().map(node_of).filter(up).collect();
                    let leader =
                        Some(self.leaders[group.index()]).filter(|node| in_step.contains(node));
                    let leads = leader.or(in_step.first().copied()) == Some(node)
                        && in_step.len() * 2 > at.voters.len();
                    Some((
                        group,
                        ReplicaReport {
                            id: at.replica_on(node)?,
                            term: 1,
                            applied: 1,
                            links: 1,
                            in_step: leads.then_some(in_step),
                            ..ReplicaReport::default()
                        },
                    ))
                });
                let replicas: BTreeMap<_, _> = replicas.collect();
                let disk = |&free_bytes| DiskReport {
                    free_bytes,
                    level: if free_bytes == 0 { DiskLevel::Full } else { DiskLevel::Ample },
                    ..DiskReport::default()
                };
                NodeReport {
                    release: String::new(),
                    engine: String::new(),
                    disk_bytes: 0,
                    store_bytes: 100 * replicas.len() as u64,
                    disk: self.room.get(&node).map(disk),
                    stopping: false,
                    links: replicas.len() as u64,
                    split_bytes: u64::MAX,
                    replicas,
                }
            };
            self.directory
                .members
                .keys()
                .copied()
                .filter(up)
                .map(|node| (node, report(node)))
                .collect()
        }

        /// Returns how many replicas were copied.
        fn settle(&mut self) -> usize {
            let mut copies = 0;
            for _ in 0..2000 {
                let steps =
                    next_steps(&Health { directory: &self.directory, reports: &self.reports() });
                if steps.is_empty() {
                    return copies;
                }
                for step in steps {
                    match step {
                        Step::Forget(node) => drop(self.directory.members.remove(&node)),
                        Step::HandOver { group, to, .. } => self.leaders[group.index()] = to,
                        Step::Move { group, add, remove } => {
                            let added = add.map(|node| self.directory.new_replica_on(node));
                            let voters = &mut self.directory.placements[group.index()].voters;
                            voters.retain(|&replica| Some(node_of(replica)) != remove);
                            voters.extend(added);
                            copies += usize::from(add.is_some());
                        }
                    }
                }
            }
            panic!("the plan never ends");
        }

        fn assert_even(&self) {
            let reports = self.reports();
            let count = |leading: bool| {
                let counted = |report: &NodeReport| {
                    report
                        .replicas
                        .iter()
                        .filter(|(group, replica)| {
                            **group != Group::META && (!leading || replica.in_step.is_some())
                        })
                        .count()
                };
                reports.values().map(counted).collect::<Vec<_>>()
            };
            for counts in [count(false), count(true)] {
                assert!(
                    counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1,
                    "{counts:?}"
                );
            }
            assert!(
                self.directory
                    .placements
                    .iter()
                    .all(|at| at.voters.len() == self.directory.voters_wanted())
            );
        }
    }

    #[test]
    fn a_founded_cluster_needs_no_copying() {
        for nodes in 1..=7 {
            let mut model = Model::new(8, &vec![""; nodes]);
            assert_eq!(model.settle(), 0);
            model.assert_even();
        }
    }

    #[test]
    fn growing_and_shrinking_end_within_one_of_even() {
        for shards in [1, 8, 13, 64] {
            let mut model = Model::new(shards, &[""]);
            for _ in 2..=5 {
                model.join("");
                model.settle();
                model.assert_even();
            }
            model.leave(1);
            model.leave(4);
            model.settle();
            assert_eq!(model.directory.members.keys().collect::<Vec<_>>(), [&2, &3, &5]);
            model.assert_even();
        }
    }

    #[test]
    fn a_node_gets_no_replica_that_does_not_fit() {
        let mut model = Model::new(8, &["", "", ""]);
        model.join("");
        model.room.insert(4, 150);
        assert_eq!(model.settle(), 0);
        model.room.insert(4, 250);
        assert_eq!(model.settle(), 6);
    }

    #[test]
    fn beside_one_full_node_only_that_one_is_safe_to_stop() {
        let mut model = Model::new(2, &["", "", ""]);
        let mut safe_after_filling = |full| {
            model.room.insert(full, 0);
            let health = Health { directory: &model.directory, reports: &model.reports() };
            [1, 2, 3].map(|node| health.needs(node).is_none())
        };
        assert_eq!(safe_after_filling(3), [false, false, true]);
        // Once writes are refused anyway, any one may stop to have its disk enlarged.
        assert_eq!(safe_after_filling(2), [true; 3]);
    }

    #[test]
    fn zones_keep_a_groups_replicas_apart() {
        let mut model = Model::new(8, &["a", "a", "b", "b", "c", "c"]);
        model.settle();
        model.assert_even();
        for at in &model.directory.placements {
            let zones: BTreeSet<_> = at
                .hosted()
                .map(|replica| &model.directory.members[&node_of(replica)].zone)
                .collect();
            assert_eq!(zones.len(), 3);
        }
    }

    #[test]
    fn a_dead_node_keeps_its_replicas_until_it_is_removed() {
        let mut model = Model::new(8, &["", "", "", ""]);
        model.down.push(2);
        assert_eq!(model.settle(), 0);
        model.leave(2);
        assert!(model.settle() >= 6);
        model.assert_even();
    }

    #[test]
    fn no_lead_is_handed_over_while_a_replica_catches_up() {
        let mut model = Model::new(4, &["", "", ""]);
        model.leaders.fill(1);
        let mut reports = model.reports();
        let steps = |reports: &_| next_steps(&Health { directory: &model.directory, reports });
        assert!(matches!(steps(&reports)[..], [Step::HandOver { .. }]));
        for replica in reports.get_mut(&1).unwrap().replicas.values_mut() {
            replica.in_step = Some(vec![1, 2]);
        }
        assert_eq!(steps(&reports), []);
    }

    #[test]
    fn with_one_of_three_down_only_that_one_may_go() {
        let mut model = Model::new(2, &["", "", ""]);
        let verdicts = |model: &Model| {
            let health = Health { directory: &model.directory, reports: &model.reports() };
            [1, 3].map(|node| {
                (health.needs(node).is_none(), health.objection_to_removing(node).is_none())
            })
        };
        assert_eq!(verdicts(&model), [(true, true), (true, true)]);
        model.down.push(3);
        assert_eq!(verdicts(&model), [(false, false), (true, true)]);
    }
}
