//! One version of the directory, indexed by host and by key.

use std::sync::Arc;

use foldhash::HashMap;
use linkraft_core::domain::{self, DEFAULT_ID, DEFAULT_NAME, Domain, DomainId};
use linkraft_core::shard::{Point, ShardId};
use linkraft_schema::directory::{ApiKey, Directory, KeyHash};

pub struct DomainIndex {
    pub directory: Arc<Directory>,
    hosts: HashMap<String, DomainId>,
    keys: HashMap<KeyHash, Arc<ApiKey>>,
}

impl DomainIndex {
    pub fn new(directory: Arc<Directory>) -> Self {
        let catalog = &directory.catalog;
        let hosts = catalog
            .domains
            .iter()
            .flat_map(|domain| domain.hosts().map(|host| (host.into(), domain.id)))
            .collect();
        let keys = catalog.keys.iter().map(|key| (key.hash, Arc::new(key.clone()))).collect();
        Self { directory, hosts, keys }
    }

    /// `id` must come from this version or an older one. A removed domain keeps its place.
    pub fn domain(&self, id: DomainId) -> &Domain {
        &self.directory.catalog.domains[id as usize]
    }

    /// The domain that lists the host of a `Host` header.
    pub fn by_host(&self, authority: &str) -> Option<DomainId> {
        let host = domain::without_port(authority);
        self.hosts.get(host).or_else(|| self.hosts.get(&host.to_ascii_lowercase())).copied()
    }

    /// The domain that a visitor reaches with a `Host` header that no domain lists.
    pub fn by_unlisted_host(&self, authority: &str) -> Option<DomainId> {
        self.domain(DEFAULT_ID).catches(domain::without_port(authority)).then_some(DEFAULT_ID)
    }

    /// The domain that an API call names: `default`, a host or an alias.
    pub fn by_name(&self, name: &str) -> Option<DomainId> {
        if name == DEFAULT_NAME {
            return Some(DEFAULT_ID);
        }
        self.by_host(name).or_else(|| self.by_host(&domain::parse_host(name).ok()?))
    }

    pub fn key(&self, hash: &KeyHash) -> Option<&Arc<ApiKey>> {
        self.keys.get(hash)
    }

    pub fn shard_of(&self, point: Point) -> ShardId {
        self.directory.shards.shard_of(point)
    }

    /// A hash that nobody outside the cluster can compute. `purpose` keeps its uses apart, and
    /// `scope` must not hold a NUL unless its length is fixed.
    pub fn keyed_hash(&self, purpose: u8, scope: &[u8], text: &str) -> [u128; 2] {
        let input = [&[purpose], scope, &[0], text.as_bytes()].concat();
        let hash = blake3::keyed_hash(&self.directory.catalog.hash_key, &input);
        let (halves, _) = hash.as_bytes().as_chunks();
        [halves[0], halves[1]].map(u128::from_be_bytes)
    }
}
