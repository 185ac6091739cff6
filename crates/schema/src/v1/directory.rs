//! The directory and its parts at version 1.

use std::collections::BTreeMap;

use linkraft_core::alphabet::Alphabet;
use linkraft_core::api::{KeyId, NodeId, Role};
use linkraft_core::domain::{self, DomainId};
use linkraft_core::preset::{Preset, Strategy};
use linkraft_core::shard::ShardMap;
use linkraft_core::time::Time;
use serde::Deserialize;

use super::migrate_all;
use crate::directory::{self, ClusterId, Domains, KeyHash, ReplicaId, Restore};
use crate::version::ClusterVersion;
use crate::versioned;

/// Every process of a 0.1.0 cluster is upgraded at once, to a release that supports this or more.
const AFTER_UPGRADE: ClusterVersion = ClusterVersion::known(2);

#[derive(Deserialize)]
#[serde(remote = "Role")]
enum RoleByPlace {
    Metrics,
    Read,
    Write,
    Admin,
}

#[derive(Deserialize)]
#[serde(remote = "Preset")]
enum PresetByPlace {
    Hash,
    Counter,
    Private,
    Print,
    Snowflake,
}

#[derive(Deserialize)]
#[serde(remote = "Strategy")]
enum StrategyByPlace {
    Hash,
    Counter,
    Random,
    Snowflake,
}

#[derive(Deserialize)]
pub struct Domain {
    id: DomainId,
    name: String,
    aliases: Vec<String>,
    base_url: String,
    #[serde(with = "PresetByPlace")]
    preset: Preset,
    #[serde(with = "StrategyByPlace")]
    strategy: Strategy,
    alphabet: Alphabet,
    fixed_length: u8,
    drawn_length: u8,
    ignore_case: bool,
    scatter: bool,
    miss_limit: u32,
    serve_stale_secs: u32,
    epoch: Time,
    schemes: Vec<String>,
}

impl From<Domain> for domain::Domain {
    fn from(old: Domain) -> Self {
        Self {
            id: old.id,
            name: old.name,
            aliases: old.aliases,
            base_url: old.base_url,
            preset: old.preset,
            strategy: old.strategy,
            alphabet: old.alphabet,
            fixed_length: old.fixed_length,
            drawn_length: old.drawn_length,
            ignore_case: old.ignore_case,
            scatter: old.scatter,
            miss_limit: old.miss_limit,
            serve_stale_secs: old.serve_stale_secs,
            epoch: old.epoch,
            schemes: old.schemes,
            imported_hosts: Vec::new(),
            former_paths: Vec::new(),
            catch_all: old.id == domain::DEFAULT_ID,
            root_url: None,
            generation: 0,
            removed: false,
        }
    }
}

#[derive(Deserialize)]
pub struct ApiKey {
    id: KeyId,
    name: String,
    #[serde(with = "RoleByPlace")]
    role: Role,
    domain: Option<DomainId>,
    hash: KeyHash,
    created_at: Time,
}

impl From<ApiKey> for directory::ApiKey {
    fn from(ApiKey { id, name, role, domain, hash, created_at }: ApiKey) -> Self {
        Self { id, name, role, domain, hash, created_at }
    }
}

#[derive(Deserialize)]
pub struct Catalog {
    hash_key: [u8; 32],
    domains: Vec<Domain>,
    base_url_chosen: bool,
    keys: Vec<ApiKey>,
    last_key: KeyId,
}

impl From<Catalog> for directory::Catalog {
    fn from(Catalog { hash_key, domains, base_url_chosen, keys, last_key }: Catalog) -> Self {
        let (domains, keys) = (Domains(migrate_all(domains)), migrate_all(keys));
        Self { hash_key, domains, base_url_chosen, keys, last_key, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub struct Member {
    incarnation: u64,
    address: Option<String>,
    zone: Option<String>,
    leaving: bool,
}

impl From<Member> for directory::Member {
    fn from(Member { incarnation, address, zone, leaving }: Member) -> Self {
        Self { incarnation, supports: AFTER_UPGRADE.number(), address, zone, leaving }
    }
}

#[derive(Deserialize)]
struct Placement {
    epoch: u64,
    voters: Vec<ReplicaId>,
    joining: Vec<ReplicaId>,
    leaving: Vec<ReplicaId>,
}

impl From<Placement> for directory::Placement {
    fn from(Placement { epoch, voters, joining, leaving }: Placement) -> Self {
        Self { epoch, voters, joining, leaving, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub struct Directory {
    cluster: ClusterId,
    revision: u64,
    shards: ShardMap,
    replicas: u8,
    members: BTreeMap<NodeId, Member>,
    last_node: NodeId,
    placements: Vec<Placement>,
    last_replica_serial: u32,
    catalog: Catalog,
    restore: Option<Restore>,
}

versioned!(Directory, "the directory", version 1);

impl From<Directory> for directory::Directory {
    fn from(old: Directory) -> Self {
        Self {
            cluster_version: AFTER_UPGRADE,
            cluster: old.cluster,
            revision: old.revision,
            unclaimed_shards: (0..old.shards.count()).collect(),
            shards: old.shards,
            replicas: old.replicas,
            members: old.members.into_iter().map(|(id, member)| (id, member.into())).collect(),
            last_node: old.last_node,
            placements: migrate_all(old.placements),
            last_replica_serial: old.last_replica_serial,
            catalog: old.catalog.into(),
            restore: old.restore,
            split: None,
            asked_splits: Vec::new(),
        }
    }
}
