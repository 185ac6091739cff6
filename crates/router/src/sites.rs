//! One version of the directory, indexed by host and by key.

use std::sync::Arc;

use foldhash::HashMap;
use linkraft_core::domain::{self, DEFAULT_ID, DEFAULT_NAME, Domain, DomainId};
use linkraft_core::shard::{Point, ShardId};
use linkraft_schema::directory::{ApiKey, Directory, KeyHash};

pub struct Sites {
    pub directory: Arc<Directory>,
    by_host: HashMap<String, DomainId>,
    keys: HashMap<KeyHash, Arc<ApiKey>>,
}

impl Sites {
    pub fn new(directory: Arc<Directory>) -> Self {
        let catalog = &directory.catalog;
        let by_host = catalog
            .domains
            .iter()
            .flat_map(|domain| domain.hosts().map(|host| (host.into(), domain.id)))
            .collect();
        let keys = catalog.keys.iter().map(|key| (key.hash, Arc::new(key.clone()))).collect();
        Self { directory, by_host, keys }
    }

    /// Ids come from this directory or an older one, and no domain is ever removed.
    pub fn domain(&self, id: DomainId) -> &Domain {
        &self.directory.catalog.domains[id as usize]
    }

    /// The domain that lists the host of a `Host` header.
    pub fn listing(&self, authority: &str) -> Option<DomainId> {
        let host = domain::without_port(authority);
        self.by_host.get(host).or_else(|| self.by_host.get(&host.to_ascii_lowercase())).copied()
    }

    /// The domain that an API call names: `default`, a host or an alias.
    pub fn named(&self, name: &str) -> Option<DomainId> {
        if name == DEFAULT_NAME {
            return Some(DEFAULT_ID);
        }
        self.listing(name).or_else(|| self.listing(&domain::parse_host(name).ok()?))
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
