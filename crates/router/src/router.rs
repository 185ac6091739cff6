//! The parts of a router, and its copy of the directory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use ipnet::IpNet;
use linkraft_cluster::{ChangeSink, Cluster};
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_schema::directory::Directory;
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::cache::Cache;
use crate::clock::Proof;
use crate::issuer::Issuer;
use crate::metrics::{Metrics, RouterCollector};
use crate::reads::Reads;
use crate::redirect::{Clicks, Misses};
use crate::sites::Sites;
use crate::writes::Writes;

/// Enough to keep every shard's next command full.
const LARGE_BATCHES_AT_ONCE: usize = 16;

/// Each holds its body and a connection's buffers, about 100 KiB at least.
const LARGE_BATCHES_WAITING: usize = 512;

/// Anyone can send an unknown key, so the reads of meta that they force are spaced out.
const REFRESH_INTERVAL: Duration = Duration::from_millis(25);

pub struct Config {
    /// For cached links.
    pub cache_bytes: usize,
    pub trusted_proxies: Vec<IpNet>,
    /// Otherwise it answers only for health, metrics and cluster status.
    pub serves_links: bool,
}

pub struct Router {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) sites: ArcSwap<Sites>,
    pub(crate) cache: Arc<Cache>,
    pub(crate) reads: Reads,
    pub(crate) writes: Writes,
    pub(crate) issuer: Issuer,
    pub(crate) clicks: Arc<Clicks>,
    pub(crate) misses: Misses,
    pub(crate) metrics: Metrics,
    pub(crate) registry: Registry,
    /// Bytes of request bodies.
    pub(crate) body_room: Arc<Semaphore>,
    pub(crate) batch_turns: Semaphore,
    pub(crate) batch_queue: Semaphore,
    pub(crate) serves_links: bool,
    directory_proof: Proof,
    last_refresh: tokio::sync::Mutex<Option<(Instant, Result<(), Problem>)>>,
    is_stopping: AtomicBool,
}

impl Router {
    /// `registry` holds the rest of the process's metrics.
    pub fn start(cluster: Arc<Cluster>, config: Config, mut registry: Registry) -> Arc<Self> {
        let directory = cluster.directory();
        let cache = Arc::new(Cache::new(directory.shards.count(), config.cache_bytes));
        let router = Arc::new_cyclic(|router| {
            registry.register_collector(Box::new(RouterCollector(router.clone())));
            Self {
                sites: ArcSwap::from_pointee(Sites::new(directory)),
                reads: Reads::start(&cluster),
                writes: Writes::start(&cluster, &cache),
                issuer: Issuer::new(cluster.clone()),
                clicks: Clicks::start(&cluster),
                misses: Misses::new(config.trusted_proxies),
                metrics: Metrics::default(),
                registry,
                body_room: Arc::new(Semaphore::new(limits::BODIES_IN_FLIGHT_BYTES)),
                batch_turns: Semaphore::new(LARGE_BATCHES_AT_ONCE),
                batch_queue: Semaphore::new(LARGE_BATCHES_WAITING),
                serves_links: config.serves_links,
                directory_proof: Proof::default(),
                last_refresh: Default::default(),
                is_stopping: AtomicBool::new(false),
                cluster: cluster.clone(),
                cache,
            }
        });
        cluster.attach_router(router.clone());
        cluster.supervisor().spawn("code_space_usage", router.clone().watch_usage());
        router
    }

    /// Whether the copy of the domains and keys was confirmed recently enough to act on.
    pub(crate) fn is_confirmed(&self, now: Instant) -> bool {
        self.directory_proof.is_within(limits::DIRECTORY_LAPSE, now)
    }

    /// Brings the copy up to date with every change acknowledged before this call.
    pub(crate) async fn refresh(&self) -> Result<(), Problem> {
        let asked_at = Instant::now();
        let mut last = self.last_refresh.lock().await;
        match &*last {
            Some((started, result)) if *started >= asked_at => return result.clone(),
            Some((started, _)) => tokio::time::sleep_until(*started + REFRESH_INTERVAL).await,
            None => {}
        }
        let started = Instant::now();
        last.insert((started, self.cluster.refresh().await.map(drop))).1.clone()
    }

    /// Why this process should be sent no traffic, if it should not.
    pub(crate) fn unreadiness(&self) -> Option<&'static str> {
        if self.is_stopping.load(Ordering::Relaxed) {
            Some("stopping")
        } else if self.sites.load().directory.is_restoring() {
            Some("a restore is under way")
        } else if !self.directory_proof.has_ever_held() {
            // Later, a router that has lost the quorum still redirects, so it stays ready.
            Some("waiting for a quorum")
        } else {
            None
        }
    }

    /// The first step of a graceful stop: `/-/ready` starts to fail.
    pub fn begin_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    /// Stores the clicks that are still in memory. Call it once the requests have ended.
    pub async fn finish(&self) {
        self.clicks.finish().await;
    }
}

pub fn restoring() -> Problem {
    Cause::Restoring
        .because("a backup is being restored; if that was interrupted, run linkraft restore again")
}

impl ChangeSink for Router {
    fn seen(&self) -> Vec<u64> {
        if self.serves_links { self.cache.seen() } else { Vec::new() }
    }

    fn shard_confirmed(
        &self,
        shard: ShardId,
        changes: u64,
        changed: Option<&[LinkKey]>,
        as_of: Instant,
    ) {
        self.cache.confirm(shard, changes, changed, as_of);
    }

    fn directory_changed(&self, directory: &Arc<Directory>) {
        let earlier = self.sites.swap(Arc::new(Sites::new(directory.clone())));
        if earlier.directory.restore != directory.restore {
            self.issuer.forget_leases();
        }
    }

    fn directory_confirmed(&self, as_of: Instant) {
        self.directory_proof.renew(as_of);
    }
}
