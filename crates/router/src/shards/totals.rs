//! How many links each domain has in all shards together, and how far its counter has come.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use linkraft_cluster::Cluster;
use linkraft_core::domain::DomainId;
use linkraft_core::problem::Problem;
use linkraft_core::shard::ShardRange;
use linkraft_rpc::calls::Census;
use linkraft_schema::directory::Group;
use linkraft_schema::state::Counters;

/// The counts of links include tombstones, since those keep their codes.
pub struct Totals {
    links: BTreeMap<DomainId, u64>,
    counters: Counters,
}

impl Totals {
    /// Asks the leader of every group, and fails if one of them cannot be asked.
    pub async fn fetch(cluster: &Cluster) -> Result<Self, Problem> {
        let count =
            |range: ShardRange| cluster.ask_leader(Group::of(range.shard), Census { range });
        let censuses =
            cluster.across_splits(|directory| try_join_all(directory.shards.ranges().map(count)));
        let (censuses, counters) = tokio::try_join!(censuses, cluster.refresh())?;
        let mut links = BTreeMap::new();
        for (domain, count) in censuses.into_iter().flatten() {
            *links.entry(domain).or_default() += count;
        }
        Ok(Self { links, counters })
    }

    pub fn all_links(&self) -> u64 {
        self.links.values().sum()
    }

    pub fn links(&self, domain: DomainId) -> u64 {
        self.links.get(&domain).copied().unwrap_or_default()
    }

    /// How many values of the domain's counter have been leased to routers.
    pub fn counter(&self, domain: DomainId) -> u64 {
        self.counters.get(&domain).copied().unwrap_or_default()
    }
}
