//! How full each domain's code space is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use linkraft_core::api::Usage;
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::preset::Strategy;
use linkraft_core::problem::Problem;
use linkraft_core::snowflake;
use linkraft_core::time::Time;
use linkraft_rpc::calls::Census;
use linkraft_schema::directory::Group;
use linkraft_schema::state::Counters;

use crate::router::Router;

const INTERVAL: Duration = Duration::from_secs(10);
/// Keeps the metric's labels bounded.
const DOMAINS_IN_METRICS: usize = 20;

pub struct Totals {
    /// Links and tombstones.
    links: BTreeMap<DomainId, u64>,
    counters: Counters,
}

impl Totals {
    pub fn all_links(&self) -> u64 {
        self.links.values().sum()
    }

    pub fn usage(&self, domain: &Domain) -> Usage {
        let of_domain =
            |totals: &BTreeMap<DomainId, u64>| totals.get(&domain.id).copied().unwrap_or_default();
        let (links, codes) = (of_domain(&self.links), domain.space() as f64);
        let used = match domain.strategy {
            Strategy::Hash | Strategy::Random => links as f64 / codes,
            Strategy::Counter => of_domain(&self.counters) as f64 / codes,
            Strategy::Snowflake => {
                (Time::now().millis() - domain.epoch.millis()) as f64
                    / snowflake::LIFETIME_MILLIS as f64
            }
        };
        Usage { links, codes, used: used.clamp(0.0, 1.0) }
    }
}

impl Router {
    pub(crate) async fn totals(&self) -> Result<Totals, Problem> {
        let shards = 0..self.cluster.directory().shards.count();
        let censuses = try_join_all(
            shards.map(|shard| self.cluster.ask_leader(Group::of(shard), Census { shard })),
        );
        let (censuses, counters) = tokio::try_join!(censuses, self.cluster.refresh())?;
        let mut links = BTreeMap::new();
        for (domain, count) in censuses.into_iter().flatten() {
            *links.entry(domain).or_default() += count;
        }
        Ok(Totals { links, counters })
    }

    /// Keeps the metric current, and warns of each further percent that a filling space loses.
    pub(crate) async fn watch_usage(self: Arc<Self>) {
        let mut warned_at_percent: BTreeMap<DomainId, u32> = BTreeMap::new();
        loop {
            // A shard that cannot be asked is reported by the requests that need it.
            if let Ok(totals) = self.totals().await {
                let directory = self.cluster.directory();
                let mut usages: Vec<(&Domain, Usage)> = directory
                    .catalog
                    .domains
                    .iter()
                    .map(|domain| (domain, totals.usage(domain)))
                    .collect();
                usages.sort_by(|(_, a), (_, b)| b.used.total_cmp(&a.used));
                for (domain, usage) in usages.iter().filter(|(_, usage)| usage.is_filling_up()) {
                    let percent = (usage.used * 100.0) as u32;
                    if warned_at_percent.insert(domain.id, percent) != Some(percent) {
                        tracing::warn!(
                            "the code space of the domain {0} is {percent}% full; see: linkraft domain show {0}",
                            domain.name
                        );
                    }
                }
                let fullest = usages
                    .iter()
                    .take(DOMAINS_IN_METRICS)
                    .map(|(domain, usage)| (domain.name.clone(), usage.used));
                *self.metrics.code_space_used.lock() = fullest.collect();
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }
}
