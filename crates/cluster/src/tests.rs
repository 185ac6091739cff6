//! Placement and splitting, planned for a model of a cluster.

use std::collections::{BTreeMap, BTreeSet};

use linkraft_core::api::NodeId;
use linkraft_core::shard::{ShardId, ShardMap};
use linkraft_rpc::calls::{NodeReport, ReplicaReport};
use linkraft_rpc::disk::{DiskLevel, DiskReport};
use linkraft_schema::directory::{Catalog, ClusterId, Directory, Group, Member, node_of};

use crate::health::Health;
use crate::placement::{Step, found, next_steps};
use crate::splitting::{self, Obstacle};

/// A cluster in which every step takes effect at once.
struct Model {
    directory: Directory,
    leaders: Vec<NodeId>,
    down: Vec<NodeId>,
    /// The free bytes beyond the reserve, of the nodes that have a limit. A replica takes 100.
    room: BTreeMap<NodeId, u64>,
    /// The size of all shards together. One of over 1,000 splits.
    bytes: f64,
    /// The nodes that have not finished their copy for the planned split.
    copying: Vec<NodeId>,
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
        let mut model = Self {
            directory,
            leaders: vec![],
            down: vec![],
            room: BTreeMap::new(),
            bytes: 0.0,
            copying: vec![],
        };
        zones.iter().for_each(|zone| model.join(zone));
        found(&mut model.directory);
        model.leaders = model.directory.placements.iter().map(|at| node_of(at.voters[0])).collect();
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
                let range = group.shard().and_then(|shard| self.directory.shards.range_of(shard));
                let percent = if self.copying.contains(&node) { 40 } else { 100 };
                Some((
                    group,
                    ReplicaReport {
                        id: at.replica_on(node)?,
                        term: 1,
                        applied: 1,
                        links: 1,
                        in_step: leads.then_some(in_step),
                        bytes: range.map_or(0.0, |range| range.share() * self.bytes) as u64,
                        copied: self.directory.split.as_ref().map(|split| (split.cut.id, percent)),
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
                split_bytes: 1000,
                replicas,
            }
        };
        self.directory.members.keys().copied().filter(up).map(|node| (node, report(node))).collect()
    }

    fn with_health<T>(&self, read: impl FnOnce(&Health<'_>) -> T) -> T {
        read(&Health { directory: &self.directory, reports: &self.reports() })
    }

    /// Says whether there was one.
    fn take_split_step(&mut self) -> bool {
        let (before, reports) = (self.directory.clone(), self.reports());
        match (Health { directory: &before, reports: &reports }).next_split_step() {
            None => return false,
            Some(splitting::Step::Plan(shard)) => {
                self.directory.plan_split(shard, before.shards.count()).unwrap()
            }
            Some(splitting::Step::Divide(split)) => {
                self.leaders.push(self.leaders[Group::of(split.parent).index()]);
                self.directory.divide();
            }
            Some(splitting::Step::Record(split)) => self.directory.end_split(split.cut.id, true),
            Some(splitting::Step::Cancel(split, _)) => {
                self.directory.end_split(split.cut.id, false)
            }
        }
        true
    }

    fn shares(&self) -> Vec<f64> {
        self.directory.shards.ranges().map(|range| range.share()).collect()
    }

    fn obstacle(&self, shard: ShardId) -> Option<Obstacle> {
        self.with_health(|health| health.obstacle_to_splitting(shard))
    }

    /// Returns how many replicas were copied.
    fn settle(&mut self) -> usize {
        let mut copies = 0;
        for _ in 0..2000 {
            while self.take_split_step() {}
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
            assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1, "{counts:?}");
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
        let zones: BTreeSet<_> =
            at.hosted().map(|replica| &model.directory.members[&node_of(replica)].zone).collect();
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

#[test]
fn shards_split_until_every_node_holds_one() {
    let mut model = Model::new(1, &[""; 3]);
    model.settle();
    assert_eq!(model.shares(), [1.0]);
    (0..7).for_each(|_| model.join(""));
    model.settle();
    assert_eq!(model.shares(), [0.25; 4]);
    model.assert_even();
}

#[test]
fn shards_split_until_none_is_too_large() {
    let mut model = Model::new(2, &[""; 5]);
    model.bytes = 7000.0;
    model.settle();
    assert_eq!(model.shares(), [0.125; 8]);
    model.assert_even();
}

#[test]
fn a_split_waits_for_the_replicas_that_are_up_and_keeps_them_in_place() {
    let mut model = Model::new(1, &[""; 3]);
    (0..2).for_each(|_| model.directory.ask_for_split(0).unwrap());
    model.copying = vec![3];
    model.settle();
    let split = model.directory.split.clone().unwrap();
    assert_eq!(model.with_health(|health| health.split_percent(&split)), 40);

    model.join("");
    model.leave(2);
    model.settle();
    assert!(model.directory.placements[1].replica_on(2).is_some());
    model.down = vec![3];
    model.settle();
    assert_eq!(model.shares(), [0.5; 2]);
    assert!(!model.directory.members.contains_key(&2));
}

#[test]
fn a_split_needs_room_and_is_cancelled_by_a_full_disk() {
    let mut model = Model::new(1, &[""; 3]);
    (model.bytes, model.copying, model.room) = (1200.0, vec![1], [(2, 2000)].into());
    model.settle();
    assert_eq!((model.obstacle(0), &model.directory.split), (Some(Obstacle::Room(2)), &None));
    model.room = [(2, 3000)].into();
    model.settle();
    assert!(model.directory.split.is_some());
    model.room = [(2, 0)].into();
    model.settle();
    assert_eq!((model.shares(), &model.directory.split), (vec![1.0], &None));
}
