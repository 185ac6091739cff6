//! The Prometheus metrics of a node and of a process's background tasks. The only labels are the
//! group, of which there are at most 4,097, and the name of a task.

use std::fmt;
use std::sync::Arc;

use linkraft_rpc::disk::DiskLevel;
use linkraft_supervisor::Supervisor;
use openraft::LogIdOptionExt;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::Node;

pub struct Metrics {
    pub elections: Counter,
    pub fsync_seconds: Histogram,
    pub checkpoint_seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            elections: Counter::default(),
            fsync_seconds: Histogram::new(exponential_buckets(0.000_125, 2.0, 15)),
            checkpoint_seconds: Histogram::new(exponential_buckets(0.01, 2.0, 13)),
        }
    }
}

pub struct TaskCollector(pub Supervisor);

impl fmt::Debug for TaskCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.running().fmt(f)
    }
}

impl Collector for TaskCollector {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Background tasks that are running.";
        let mut family =
            encoder.encode_descriptor("background_tasks", help, None, MetricType::Gauge)?;
        for (name, count) in self.0.running() {
            ConstGauge::new(count as i64).encode(family.encode_family(&[("task", name)])?)?;
        }
        Ok(())
    }
}

pub struct NodeCollector(pub Arc<Node>);

impl fmt::Debug for NodeCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {}", self.0.id)
    }
}

impl Collector for NodeCollector {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (node, replicas) = (&self.0, self.0.replicas());
        let mut put = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let leading = replicas.iter().filter(|replica| replica.raft.is_leader()).count();
        let links: u64 =
            replicas.iter().map(|replica| replica.state.summary(|summary| summary.links)).sum();
        put(
            "log_fsync_seconds",
            "Time to write and sync one group commit of the log.",
            &node.metrics.fsync_seconds,
        )?;
        put(
            "checkpoint_seconds",
            "Time to commit applied state to the engine.",
            &node.metrics.checkpoint_seconds,
        )?;
        put(
            "raft_elections",
            "Elections, hand-overs included, in the groups on this node.",
            &node.metrics.elections,
        )?;
        put("raft_leading", "Groups that this node leads.", &ConstGauge::new(leading as i64))?;
        let resting = replicas.iter().filter(|replica| replica.is_resting()).count();
        put(
            "raft_resting",
            "Groups that this node leads, and that are too idle to need heartbeats of their own.",
            &ConstGauge::new(resting as i64),
        )?;
        put(
            "links",
            "Links and tombstones in the shards on this node.",
            &ConstGauge::new(links as i64),
        )?;
        let usage = node.disk.usage();
        let of_disk = usage.disk.into_iter().flat_map(|disk| {
            let reached = |level| u64::from(disk.level >= level);
            [
                ("disk_capacity_bytes", "Size of the data folder's disk.", disk.capacity_bytes),
                ("disk_free_bytes", "Free space on the data folder's disk.", disk.free_bytes),
                ("disk_reserve_bytes", "Free space that new data may not use.", disk.reserve_bytes),
                ("disk_low", "1 while free space is near the reserve.", reached(DiskLevel::Low)),
                ("disk_full", "1 while only the reserve is left.", reached(DiskLevel::Full)),
            ]
        });
        for (name, help, value) in
            of_disk.chain([("disk_bytes", "Size of the data folder.", usage.folder_bytes)])
        {
            put(name, help, &ConstGauge::new(value as i64))?;
        }

        let help = "Log entries that this replica has still to apply or, on a leader, that its slowest follower lacks.";
        let mut lags =
            encoder.encode_descriptor("raft_lag_entries", help, None, MetricType::Gauge)?;
        for replica in &replicas {
            let lag = replica.metrics(|metrics| {
                let held =
                    metrics.replication.iter().flatten().map(|(_, matched)| matched.next_index());
                let least = held.fold(metrics.last_applied.next_index(), u64::min);
                metrics
                    .local_committed
                    .max(metrics.cluster_committed)
                    .next_index()
                    .saturating_sub(least)
            });
            let group = replica.group.shard().map_or("meta".into(), |shard| shard.to_string());
            ConstGauge::new(lag as i64).encode(lags.encode_family(&[("group", group)])?)?;
        }

        let help = "About how much a shard's links take. It splits once that is past --split-mb.";
        let mut sizes = encoder.encode_descriptor("shard_bytes", help, None, MetricType::Gauge)?;
        for (shard, replica) in replicas.iter().filter_map(|it| Some((it.group.shard()?, it))) {
            let bytes = ConstGauge::new(replica.state.summary(|summary| summary.bytes()) as i64);
            bytes.encode(sizes.encode_family(&[("group", shard)])?)?;
        }
        Ok(())
    }
}
