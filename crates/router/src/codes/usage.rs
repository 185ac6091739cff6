//! How full each domain's code space is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::Cluster;
use linkraft_core::api::Usage;
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::preset::Strategy;
use linkraft_core::snowflake;
use linkraft_core::time::Time;

use crate::metrics::Metrics;
use crate::shards::Totals;

const INTERVAL: Duration = Duration::from_secs(10);
/// Only the fullest domains are reported, which keeps the metric's labels bounded.
const DOMAINS_IN_METRICS: usize = 20;

pub fn usage_of(domain: &Domain, totals: &Totals) -> Usage {
    let (links, codes) = (totals.links(domain.id), domain.space() as f64);
    let used = match domain.strategy {
        Strategy::Hash | Strategy::Random => links as f64 / codes,
        Strategy::Counter => totals.counter(domain.id) as f64 / codes,
        Strategy::Snowflake => {
            (Time::now().millis() - domain.epoch.millis()) as f64
                / snowflake::LIFETIME_MILLIS as f64
        }
    };
    Usage { links, codes, used: used.clamp(0.0, 1.0) }
}

/// Keeps the metric current, and warns each time that a nearly full space fills by another percent.
pub async fn watch_usage(cluster: Arc<Cluster>, metrics: Arc<Metrics>) {
    let mut warned_at_percent: BTreeMap<DomainId, u32> = BTreeMap::new();
    loop {
        // A shard that cannot be asked is reported by the requests that need it.
        if let Ok(totals) = Totals::fetch(&cluster).await {
            let directory = cluster.directory();
            let domains = directory.catalog.domains.live();
            let mut usages: Vec<(&Domain, Usage)> =
                domains.map(|domain| (domain, usage_of(domain, &totals))).collect();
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
            metrics.set_code_space_used(fullest.collect());
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
