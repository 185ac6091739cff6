//! What the meta group knows and every process keeps a copy of: members, placement, domains and
//! keys.

use std::collections::BTreeMap;
use std::fmt;

use linkraft_core::alphabet::Alphabet;
use linkraft_core::api::{KeyId, NodeId, Role};
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::leap::Leap;
use linkraft_core::limits;
use linkraft_core::shard::{ShardId, ShardMap};
use linkraft_core::time::Time;
use serde::{Deserialize, Serialize};

pub use crate::domain::Domains;
use crate::split::Split;
use crate::version::ClusterVersion;
use crate::{layout, v1, versioned};

/// How many values of `--public-url` are remembered.
const PUBLIC_URLS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub u64);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A Raft group: meta, or a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Group(u16);

impl Group {
    pub const META: Self = Self(0);

    pub fn of(shard: ShardId) -> Self {
        Self(shard.saturating_add(1))
    }

    pub fn shard(self) -> Option<ShardId> {
        self.0.checked_sub(1)
    }

    /// Its place in [`Directory::placements`].
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shard() {
            Some(shard) => write!(f, "shard {shard}"),
            None => f.write_str("meta"),
        }
    }
}

/// A Raft id: one incarnation of one replica. The high half is a serial number that is never used again,
/// and the low half is the node.
pub type ReplicaId = u64;

pub fn node_of(replica: ReplicaId) -> NodeId {
    replica as NodeId
}

pub(crate) fn serial_of(replica: ReplicaId) -> u32 {
    (replica >> NodeId::BITS) as u32
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// The random id that its data folder drew while it was empty.
    pub incarnation: u64,
    /// The highest cluster version that its release supports. It can be beyond this release's.
    pub supports: u8,
    pub address: Option<String>,
    pub zone: Option<String>,
    pub leaving: bool,
}

layout!(Member { incarnation, supports } optional { 0: address, 1: zone, 2: leaving });

/// Where a group's replicas are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// Rises with each change; 0 is the placement at founding.
    pub epoch: u64,
    /// The voters that the group should have.
    pub voters: Vec<ReplicaId>,
    /// Those of `voters` that are not known to have caught up.
    pub joining: Vec<ReplicaId>,
    /// Replicas that must be kept until the group is known to have dropped them.
    pub leaving: Vec<ReplicaId>,
    /// The shard that the group was split from. The founding groups have none.
    pub parent: Option<ShardId>,
}

layout!(Placement { epoch, voters } optional { 0: joining, 1: leaving, 2: parent since 2 });

impl Placement {
    pub fn is_settled(&self) -> bool {
        self.joining.is_empty() && self.leaving.is_empty()
    }

    pub fn hosted(&self) -> impl Iterator<Item = ReplicaId> {
        self.voters.iter().chain(&self.leaving).copied()
    }

    pub fn replica_on(&self, node: NodeId) -> Option<ReplicaId> {
        self.hosted().find(|&replica| node_of(replica) == node)
    }
}

/// The hash under which an API key is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyHash([u8; 32]);

versioned!(KeyHash, "a key's hash", version 1);

impl KeyHash {
    pub fn of(secret: &str) -> Self {
        Self(blake3::hash(secret.as_bytes()).into())
    }
}

/// The secret of an API key: 190 bits of a seed that nobody can guess.
pub fn key_secret_from(seed: [u128; 2]) -> String {
    let [first, second] = seed.map(|half| Alphabet::base62().encode(half, 16));
    format!("lk_{first}{second}")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiKey {
    pub id: KeyId,
    pub name: String,
    pub role: Role,
    pub domain: Option<DomainId>,
    pub hash: KeyHash,
    pub created_at: Time,
}

layout!(ApiKey { id, name, role, hash, created_at } optional { 0: domain });

impl ApiKey {
    /// An admin key for the whole cluster. The meta group gives it its id.
    pub fn admin(name: &str, hash: KeyHash) -> Self {
        Self {
            id: KeyId(0),
            name: name.into(),
            role: Role::Admin,
            domain: None,
            hash,
            created_at: Time::now(),
        }
    }

    pub fn is_cluster_admin(&self) -> bool {
        self.role == Role::Admin && self.domain.is_none()
    }
}

/// The part of the directory that belongs to the links rather than to the machines, and so goes
/// into backups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    /// Keys the hashes behind codes and claims.
    pub hash_key: [u8; 32],
    pub domains: Domains,
    /// Whether the default domain's `base_url` was chosen, not taken from a listen address.
    pub base_url_chosen: bool,
    /// Whether it was last changed through the API.
    pub base_url_edited: bool,
    /// The values of `--public-url` that have taken effect, the latest last.
    pub public_urls: Vec<String>,
    pub keys: Vec<ApiKey>,
    pub last_key: KeyId,
    /// One for each restore that these links have been through. No counter stands below what they
    /// skip together, since a lost cluster may have had a domain that its backup lacks.
    pub leaps: Vec<Leap>,
}

layout!(Catalog { hash_key, domains, keys, last_key } optional {
    0: base_url_chosen,
    1: base_url_edited since 2,
    2: public_urls since 2,
    3: leaps since 2,
});

impl Catalog {
    /// Checks what the rest of the code takes for granted, for a catalog that came from outside.
    pub fn check(&self) -> Result<(), &'static str> {
        let lengths = 1..=limits::GENERATED_CODE_CHARS;
        let is_sound = |(domain, id): (&Domain, DomainId)| {
            domain.id == id
                && lengths.contains(&domain.fixed_length)
                && lengths.contains(&domain.drawn_length)
                && domain.root_url.as_ref().is_none_or(|url| !url.contains(char::is_control))
        };
        let is_known = |key: &ApiKey| {
            key.id <= self.last_key
                && key.domain.is_none_or(|id| (id as usize) < self.domains.len())
        };
        let is_whole = self.domains.first().is_some_and(|default| !default.removed)
            && self.domains.iter().zip(0..).all(is_sound)
            && self.keys.iter().all(is_known);
        (is_whole && self.last_key.0 < u32::MAX / 2)
            .then_some(())
            .ok_or("its domains and keys do not fit together")
    }

    /// Records that the default domain's `base_url` was given as `--public-url`.
    pub fn note_public_url(&mut self, url: &str) {
        self.public_urls.retain(|earlier| earlier != url);
        self.public_urls.push(url.into());
        self.public_urls.drain(..self.public_urls.len().saturating_sub(PUBLIC_URLS));
    }

    /// Gives `key` the next id and stores it.
    pub fn add_key(&mut self, key: ApiKey) -> ApiKey {
        self.last_key = KeyId(self.last_key.0.saturating_add(1));
        let key = ApiKey { id: self.last_key, ..key };
        self.keys.push(key.clone());
        key
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RestorePhase {
    /// Routers refuse other calls, but nothing has been replaced.
    Fenced,
    Loading,
    Finished,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restore {
    pub backup: String,
    pub phase: RestorePhase,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directory {
    pub cluster_version: ClusterVersion,
    pub cluster: ClusterId,
    /// Rises with each change, so the higher of two copies is the newer.
    pub revision: u64,
    pub shards: ShardMap,
    pub replicas: u8,
    pub members: BTreeMap<NodeId, Member>,
    pub last_node: NodeId,
    /// Meta's, then each shard's.
    pub placements: Vec<Placement>,
    pub last_replica_serial: u32,
    pub catalog: Catalog,
    pub restore: Option<Restore>,
    /// The shards whose links of release 0.1.0 have yet to claim their spellings.
    pub unclaimed_shards: Vec<ShardId>,
    /// The split that is under way. There is one at a time.
    pub split: Option<Split>,
    /// The shards whose splits an operator has asked for, and that are waiting their turn.
    pub asked_splits: Vec<ShardId>,
}

layout!(Directory {
    cluster_version, cluster, revision, shards, replicas, members, last_node, placements,
    last_replica_serial, catalog
} optional {
    0: restore,
    1: unclaimed_shards,
    2: split since 2,
    3: asked_splits since 2,
});
versioned!(Directory, "the directory", version 2, from v1::Directory);

impl Directory {
    pub fn groups(&self) -> impl Iterator<Item = (Group, &Placement)> {
        (0..).map(Group).zip(&self.placements)
    }

    pub fn placement(&self, group: Group) -> Option<&Placement> {
        self.placements.get(group.index())
    }

    pub fn member_with_incarnation(&self, incarnation: u64) -> Option<NodeId> {
        self.members.iter().find(|(_, member)| member.incarnation == incarnation).map(|(&id, _)| id)
    }

    /// The members whose release does not support this cluster version.
    pub fn members_below(&self, version: u8) -> Vec<NodeId> {
        let behind = self.members.iter().filter(|(_, member)| member.supports < version);
        behind.map(|(&id, _)| id).collect()
    }

    pub fn add_member(&mut self, member: Member) -> NodeId {
        self.last_node += 1;
        self.members.insert(self.last_node, member);
        self.last_node
    }

    pub fn new_replica_on(&mut self, node: NodeId) -> ReplicaId {
        self.last_replica_serial += 1;
        u64::from(self.last_replica_serial) << NodeId::BITS | u64::from(node)
    }

    /// How many voters each group should have with the members that are staying.
    pub fn voters_wanted(&self) -> usize {
        self.members.values().filter(|member| !member.leaving).count().min(self.replicas.into())
    }

    pub fn restore_phase(&self, backup: &str) -> Option<RestorePhase> {
        self.restore
            .as_ref()
            .filter(|restore| restore.backup == backup)
            .map(|restore| restore.phase)
    }

    pub fn is_restoring(&self) -> bool {
        self.restore.as_ref().is_some_and(|restore| restore.phase != RestorePhase::Finished)
    }
}
