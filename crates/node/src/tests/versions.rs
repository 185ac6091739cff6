//! How the cluster version is raised, and what a release does with a version beyond its own.

use linkraft_core::shard::ShardMap;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{Catalog, ClusterId, Directory, Member};
use linkraft_schema::rejection::Rejection;
use linkraft_schema::state::Totals;
use linkraft_supervisor::Fatal;

use super::*;
use crate::store::{Read, keys};

fn member(incarnation: u64, supports: u8) -> Member {
    Member {
        incarnation,
        supports,
        address: Some(incarnation.to_string()),
        zone: None,
        leaving: false,
    }
}

pub fn meta(op: MetaOp) -> Op {
    Op::Meta { op: Box::new(op), retry: None }
}

/// A directory at the first version, with members that support these.
pub fn directory_of(supports: [u8; 2]) -> Directory {
    let mut directory = Directory {
        cluster_version: ClusterVersion::FIRST,
        cluster: ClusterId(1),
        revision: 1,
        shards: ShardMap::even(1),
        replicas: 3,
        members: Default::default(),
        last_node: 0,
        placements: Vec::new(),
        last_replica_serial: 0,
        unclaimed_shards: Vec::new(),
        split: None,
        asked_splits: Vec::new(),
        catalog: Catalog::default(),
        restore: None,
    };
    for (incarnation, supports) in (1..).zip(supports) {
        directory.add_member(member(incarnation, supports));
    }
    directory
}

fn founded(supports: [u8; 2]) -> Bench {
    let mut bench = Bench::new(EngineKind::Fjall);
    bench.apply(meta(MetaOp::Found(directory_of(supports))));
    bench
}

fn version_of(bench: &Bench) -> u8 {
    bench.state.summary(|summary| summary.directory.as_ref().unwrap().cluster_version.number())
}

/// Applies a command that the replica is expected to fail on.
fn failure_on(bench: &Bench, command: Vec<u8>) -> Fatal {
    let entry = entry(bench.log.len() as u64, EntryPayload::Normal(Payload(command.into())));
    bench.state.apply(&[entry]).unwrap_err()
}

#[test]
fn the_version_rises_only_once_every_member_supports_it_and_never_falls() {
    let (mut bench, unsupported) = (founded([2, 1]), Outcome::from(Rejection::VersionUnsupported));
    assert_eq!(bench.apply(meta(MetaOp::RaiseVersion(2))), unsupported);
    assert_eq!(version_of(&bench), 1);
    bench.apply(meta(MetaOp::Announce(member(2, 2))));
    for version in [2, 1] {
        assert_eq!(bench.apply(meta(MetaOp::RaiseVersion(version))), Outcome::Done);
        assert_eq!(version_of(&bench), 2);
    }
    assert_eq!(bench.apply(meta(MetaOp::Join(member(3, 1)))), unsupported);
}

#[test]
fn a_group_takes_the_highest_version_among_its_commands() {
    let mut bench = Bench::new(EngineKind::Fjall);
    bench.apply(Op::Tick { secs: 1 });
    let header = CommandHeader {
        cluster_version: ClusterVersion::FIRST,
        request: None,
        now: Time::default(),
    };
    bench.state.apply(&[entry(1, EntryPayload::Normal(Payload(header.encode_with(&[]))))]).unwrap();
    bench.state.store().checkpoint(Duration::ZERO).unwrap();
    let totals = bench.state.read(|machine| machine.table().get::<Totals>(keys::TOTALS));
    assert_eq!(totals.unwrap().flatten().unwrap().cluster_version, ClusterVersion::OLDEST_RUNNING);
}

#[test]
fn a_newer_version_in_the_log_stops_a_replica_without_being_called_damage() {
    let beyond = ClusterVersion::NEWEST.number() + 1;
    let raise = encode_command(None, Time::default(), vec![meta(MetaOp::RaiseVersion(beyond))]);
    // The format's version, the header's mask, cluster version and time, and one unknown operation.
    let unknown = vec![2, 0, beyond, 0, 1, 200];
    for command in [raise.to_vec(), unknown] {
        let bench = founded([beyond; 2]);
        let failure = failure_on(&bench, command);
        assert!(matches!(failure, Fatal::Version(_)), "{failure:?}");
        assert_eq!(bench.state.store().checkpoint(Duration::ZERO), Err(failure));
    }
}
