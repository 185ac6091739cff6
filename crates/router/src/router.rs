//! Builds the parts of a router, and connects them to each other and to the cluster.

use std::fmt;
use std::sync::Arc;

use ipnet::IpNet;
use linkraft_cluster::{ChangeSink, Cluster};
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_schema::directory::Directory;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use crate::codes::{self, Issuer};
use crate::directory::DirectoryCopy;
use crate::http::{Dispatcher, Readiness, StartupGate};
use crate::metrics::{Metrics, Readings};
use crate::redirect::{Clicks, Redirector};
use crate::service::Service;
use crate::shards::{Reach, Shards};

pub struct Config {
    /// The memory for cached links.
    pub cache_bytes: usize,
    /// The networks whose `X-Forwarded-For` headers are believed.
    pub trusted_proxies: Vec<IpNet>,
    /// If this is false, the router answers only for health, metrics and cluster status.
    pub serves_links: bool,
}

/// A running router, as the process that hosts it sees it.
pub struct Router {
    dispatcher: Arc<Dispatcher>,
    readiness: Arc<Readiness>,
    shards: Arc<Shards>,
    clicks: Arc<Clicks>,
}

impl Router {
    /// `registry` holds the rest of the process's metrics.
    pub fn start(cluster: Arc<Cluster>, config: Config, mut registry: Registry) -> Self {
        let Config { cache_bytes, trusted_proxies, serves_links } = config;
        let metrics = Arc::new(Metrics::default());
        let directory = Arc::new(DirectoryCopy::new(cluster.clone()));
        let shards = Arc::new(Shards::start(&cluster, cache_bytes));
        let issuer = Arc::new(Issuer::new(cluster.clone()));
        let clicks = Clicks::start(&cluster);

        cluster.attach_router(Arc::new(Subscriber {
            directory: directory.clone(),
            shards: shards.clone(),
            issuer: issuer.clone(),
            serves_links,
        }));
        registry.register_collector(Box::new(RouterCollector {
            metrics: metrics.clone(),
            cluster: cluster.clone(),
            shards: shards.clone(),
            clicks: clicks.clone(),
        }));
        let watch_usage = codes::watch_usage(cluster.clone(), metrics.clone());
        cluster.supervisor().spawn("code_space_usage", watch_usage);

        let reach = Arc::new(Reach::new(directory.clone(), shards.clone()));
        if serves_links {
            cluster.supervisor().spawn("probe_replicas", reach.clone().probe_until_quorum());
        }
        let readiness = Arc::new(Readiness::new(directory.clone(), reach));
        let redirector = Redirector::new(
            cluster.clone(),
            directory.clone(),
            shards.clone(),
            clicks.clone(),
            metrics.clone(),
            trusted_proxies,
        );
        let service =
            Service::new(cluster, directory, shards.clone(), issuer, registry, serves_links);
        let redirector = serves_links.then_some(redirector);
        let dispatcher = Arc::new(Dispatcher::new(service, redirector, readiness.clone(), metrics));
        Self { dispatcher, readiness, shards, clicks }
    }

    /// Opens `gate`, so that this router answers the requests that arrive there.
    pub fn serve(&self, gate: &StartupGate) {
        gate.open(self.dispatcher.clone());
    }

    /// The first step of a graceful stop: `/-/ready` starts to fail.
    pub fn begin_stopping(&self) {
        self.readiness.begin_stopping();
    }

    /// Stores the clicks that are still in memory, and gives back the visits that nobody received.
    /// Call it once the requests have ended.
    pub async fn finish(&self) {
        tokio::join!(self.clicks.finish(), self.shards.writes.refunds.finish());
    }
}

/// Passes what the cluster learns from watching the nodes to the parts that keep copies.
struct Subscriber {
    directory: Arc<DirectoryCopy>,
    shards: Arc<Shards>,
    issuer: Arc<Issuer>,
    serves_links: bool,
}

impl ChangeSink for Subscriber {
    fn seen(&self) -> Vec<u64> {
        if self.serves_links { self.shards.cache.seen() } else { Vec::new() }
    }

    fn shard_confirmed(
        &self,
        shard: ShardId,
        changes: u64,
        changed: Option<&[LinkKey]>,
        as_of: Instant,
    ) {
        self.shards.cache.confirm(shard, changes, changed, as_of);
    }

    fn directory_changed(&self, directory: &Arc<Directory>) {
        self.shards.cache.follow_splits(&directory.shards);
        let earlier = self.directory.replace(directory.clone());
        if earlier.directory.restore != directory.restore {
            self.issuer.forget_leases();
        }
    }

    fn directory_confirmed(&self, as_of: Instant) {
        self.directory.confirm(as_of);
    }
}

/// Reads the parts' current values at each scrape.
struct RouterCollector {
    metrics: Arc<Metrics>,
    cluster: Arc<Cluster>,
    shards: Arc<Shards>,
    clicks: Arc<Clicks>,
}

impl Collector for RouterCollector {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (cluster, directory) = (&self.cluster, self.cluster.directory());
        let leaderless = directory.groups().filter(|&(group, _)| cluster.leader(group).is_none());
        let unreachable = directory.members.keys().filter(|&&node| !cluster.is_reachable(node));
        let readings = Readings {
            cache_bytes: self.shards.cache.bytes(),
            clicks_dropped: self.clicks.dropped(),
            groups_without_leader: leaderless.count(),
            nodes_unreachable: unreachable.count(),
            shards: directory.shards.count(),
            shards_splitting: directory.asked_splits.len() + usize::from(directory.split.is_some()),
        };
        self.metrics.encode(&readings, encoder)
    }
}

impl fmt::Debug for RouterCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RouterCollector").finish_non_exhaustive()
    }
}
