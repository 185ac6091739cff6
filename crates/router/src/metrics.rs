//! A router's Prometheus metrics. Each worker counts for itself, and a scrape adds them up.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use hyper::StatusCode;
use parking_lot::Mutex;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::per_worker::PerWorker;

const ROUTE_NAMES: [&str; 5] = ["redirect", "create", "batch", "api", "other"];
const BUCKET_MICROS: [u64; 14] = [
    50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 100_000, 250_000, 1_000_000, 2_500_000,
    10_000_000,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Redirect,
    Create,
    Batch,
    Api,
    Other,
}

#[derive(Clone, Default)]
struct Requests {
    by_status: Vec<(StatusCode, u64)>,
    /// The last bucket counts the requests that were slower than every bound.
    buckets: [u64; BUCKET_MICROS.len() + 1],
    micros: u64,
}

#[derive(Default)]
struct Counts {
    routes: [Requests; ROUTE_NAMES.len()],
    cache_hits: u64,
    cache_misses: u64,
}

#[derive(Default)]
pub struct Metrics {
    counts: PerWorker<Counts>,
    code_space_used: Mutex<Vec<(String, f64)>>,
}

impl Metrics {
    pub fn count_request(&self, route: Route, status: StatusCode, took: Duration) {
        let (mut counts, micros) = (self.counts.local(), took.as_micros() as u64);
        let requests = &mut counts.routes[route as usize];
        match requests.by_status.iter_mut().find(|(seen, _)| *seen == status) {
            Some((_, count)) => *count += 1,
            None => requests.by_status.push((status, 1)),
        }
        requests.buckets[BUCKET_MICROS.iter().take_while(|&&bound| bound < micros).count()] += 1;
        requests.micros += micros;
    }

    /// Replaces the domains that are reported, each with the share of its codes that is used.
    pub fn set_code_space_used(&self, domains: Vec<(String, f64)>) {
        *self.code_space_used.lock() = domains;
    }

    pub fn count_cache_read(&self, is_hit: bool) {
        let mut counts = self.counts.local();
        *(if is_hit { &mut counts.cache_hits } else { &mut counts.cache_misses }) += 1;
    }
}

/// The values that other parts of the router keep, as they were at a scrape.
pub struct Readings {
    pub cache_bytes: u64,
    pub clicks_dropped: u64,
    pub groups_without_leader: usize,
    pub nodes_unreachable: usize,
    pub shards: u16,
    pub shards_splitting: usize,
}

impl Metrics {
    pub fn encode(&self, readings: &Readings, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let workers: Vec<_> = self
            .counts
            .each()
            .map(|counts| (counts.routes.clone(), counts.cache_hits, counts.cache_misses))
            .collect();
        let of_route = |route: usize| workers.iter().map(move |(routes, ..)| &routes[route]);

        let mut family = encoder.encode_descriptor(
            "http_requests",
            "Requests answered.",
            None,
            MetricType::Counter,
        )?;
        for (route, name) in ROUTE_NAMES.into_iter().enumerate() {
            let mut totals: BTreeMap<StatusCode, u64> = BTreeMap::new();
            for &(status, count) in of_route(route).flat_map(|requests| &requests.by_status) {
                *totals.entry(status).or_default() += count;
            }
            for (status, count) in totals {
                ConstCounter::new(count).encode(
                    family.encode_family(&[("route", name), ("status", status.as_str())])?,
                )?;
            }
        }
        let mut family = encoder.encode_descriptor(
            "http_request_seconds",
            "Time to answer a request.",
            None,
            MetricType::Histogram,
        )?;
        for (route, name) in ROUTE_NAMES.into_iter().enumerate() {
            let bounds =
                BUCKET_MICROS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::INFINITY]);
            let count = |(bucket, bound)| {
                (bound, of_route(route).map(|requests| requests.buckets[bucket]).sum())
            };
            let buckets: Vec<(f64, u64)> = bounds.enumerate().map(count).collect();
            let seconds = of_route(route).map(|requests| requests.micros as f64 / 1e6).sum();
            let total = buckets.iter().map(|&(_, count)| count).sum();
            family
                .encode_family(&[("route", name)])?
                .encode_histogram::<NoLabelSet>(seconds, total, &buckets, None)?;
        }
        let help = "The share of a domain's code space that is used, for the fullest domains.";
        let mut family =
            encoder.encode_descriptor("code_space_used", help, None, MetricType::Gauge)?;
        for (domain, used) in self.code_space_used.lock().iter() {
            ConstGauge::new(*used).encode(family.encode_family(&[("domain", domain.as_str())])?)?;
        }

        let mut put = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let (hits, misses) = workers
            .iter()
            .fold((0, 0), |(hits, misses), worker| (hits + worker.1, misses + worker.2));
        put(
            "cache_hits",
            "Redirects that found their link in the cache.",
            &ConstCounter::new(hits),
        )?;
        put("cache_misses", "Redirects that had to ask a shard.", &ConstCounter::new(misses))?;
        put(
            "cache_bytes",
            "Size of the cached links.",
            &ConstGauge::new(readings.cache_bytes as i64),
        )?;
        put(
            "clicks_dropped",
            "Clicks left uncounted because too many were waiting.",
            &ConstCounter::new(readings.clicks_dropped),
        )?;
        put(
            "groups_without_leader",
            "Groups whose leader this process cannot reach.",
            &ConstGauge::new(readings.groups_without_leader as i64),
        )?;
        put("shards", "Shards in the cluster.", &ConstGauge::new(i64::from(readings.shards)))?;
        put(
            "shards_splitting",
            "Shards whose split is under way, or was asked for and is waiting.",
            &ConstGauge::new(readings.shards_splitting as i64),
        )?;
        put(
            "nodes_unreachable",
            "Members that this process cannot reach.",
            &ConstGauge::new(readings.nodes_unreachable as i64),
        )
    }
}
