//! The calls that show the cluster's state and remove its nodes.

use std::time::Duration;

use linkraft_cluster::health::Health;
use linkraft_cluster::{Cluster, placement};
use linkraft_core::api::{ClusterStatus, GroupStatus, NodeId, NodeStatus, ShardStatus};
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_rpc::disk::DiskLevel;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{Group, ReplicaId, node_of};
use linkraft_schema::fingerprint::Form;
use tokio::time::Instant;

use super::{Action, IdempotencyKey, Principal, Service};

/// This is short, because the status must come quickly even while the meta group has no leader.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(200);
const LEADER_POLL: Duration = Duration::from_millis(100);

pub fn nodes_of(replicas: &[ReplicaId]) -> Vec<NodeId> {
    let mut nodes: Vec<NodeId> = replicas.iter().copied().map(node_of).collect();
    nodes.sort_unstable();
    nodes
}

fn status_of(cluster: &Cluster, health: &Health<'_>) -> ClusterStatus {
    let directory = health.directory;
    let mut settled = placement::next_steps(health).is_empty();
    let mut describe = |group: Group| {
        let placement = directory.placement(group).cloned().unwrap_or_default();
        let (found, replicas) = (health.of(group, &placement), nodes_of(&placement.voters));
        settled &= placement.is_settled()
            && replicas.len() == directory.voters_wanted()
            && replicas.iter().all(|node| found.ready.contains(node))
            // This router must know the leader too, or its next request could still find none.
            && found.leader == cluster.leader(group);
        let lag = found.lag.iter().map(|(node, &lag)| (node.to_string(), lag)).collect();
        let (joining, leaving) = (nodes_of(&placement.joining), nodes_of(&placement.leaving));
        (GroupStatus { leader: found.leader, replicas, joining, leaving, lag }, found.links)
    };
    let (meta, _) = describe(Group::META);
    let describe_shard = |id| {
        let (group, links) = describe(Group::of(id));
        ShardStatus { id, group, links }
    };
    let shards: Vec<ShardStatus> = (0..directory.shards.count()).map(describe_shard).collect();
    let nodes = directory.members.iter().map(|(&id, member)| {
        let report = health.reports.get(&id);
        let disk = report.and_then(|report| report.disk.as_ref());
        let count = |has: &dyn Fn(&GroupStatus) -> bool| {
            shards.iter().filter(|shard| has(&shard.group)).count() as u32
        };
        NodeStatus {
            id,
            peer: member.address.clone(),
            up: report.is_some(),
            zone: member.zone.clone(),
            leaving: member.leaving,
            safe_to_stop: health.needs(id).is_none(),
            replicas: count(&|group| group.replicas.contains(&id) || group.leaving.contains(&id)),
            leaders: count(&|group| group.leader == Some(id)),
            supports_version: member.supports,
            version: report.map(|report| report.release.clone()),
            engine: report.map(|report| report.engine.clone()),
            disk_bytes: report.map(|report| report.disk_bytes),
            disk_free_bytes: disk.map(|disk| disk.free_bytes),
            disk_reserve_bytes: disk.map(|disk| disk.reserve_bytes),
            disk_low: disk.is_some_and(|disk| disk.level >= DiskLevel::Low),
            disk_full: disk.is_some_and(|disk| disk.level >= DiskLevel::Full),
        }
    });
    let nodes: Vec<NodeStatus> = nodes.collect();
    // A node that has joined gets its replicas only once it is up.
    settled &= nodes.iter().all(|node| node.up && !node.leaving);
    ClusterStatus {
        id: directory.cluster.to_string(),
        settled,
        restoring: directory.is_restoring(),
        replicas: directory.replicas,
        cluster_version: directory.cluster_version.number(),
        nodes,
        shards,
        meta,
    }
}

impl Service {
    /// The cluster as this router sees it.
    pub async fn cluster_status(&self, principal: &Principal) -> Result<ClusterStatus, Problem> {
        principal.authorize(Action::Diagnose)?;
        let cluster = &self.cluster;
        let is_current =
            matches!(tokio::time::timeout(REFRESH_TIMEOUT, cluster.refresh()).await, Ok(Ok(_)));
        let (directory, reports) = (cluster.directory(), cluster.reports().await);
        let status = status_of(cluster, &Health { directory: &directory, reports: &reports });
        Ok(ClusterStatus { settled: status.settled && is_current, ..status })
    }

    /// The process's metrics, as OpenMetrics text.
    pub fn metrics(&self, principal: &Principal) -> Result<String, Problem> {
        principal.authorize(Action::Diagnose)?;
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .map_err(|error| Cause::Unavailable.because(error.to_string()))?;
        Ok(text)
    }

    /// Marks a node as leaving. Its replicas are moved afterwards, and then it is forgotten.
    pub async fn remove_node(
        &self,
        principal: &mut Principal,
        id: &str,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<(), Problem> {
        principal.authorize(Action::OperateCluster)?;
        principal.refresh(&self.directory).await?;
        let (cluster, directory) = (&self.cluster, &principal.index.directory);
        let node = id.parse().ok().filter(|node| (1..=directory.last_node).contains(node));
        let node: NodeId = node.ok_or_else(|| {
            Cause::NotFound
                .because("there is no such node; `linkraft cluster status` shows their ids")
        })?;
        if directory.members.get(&node).is_none_or(|member| member.leaving) {
            return Ok(());
        }
        // A group has no leader for a moment in every election and hand-over, so an objection
        // counts only if it lasts.
        let deadline = Instant::now() + limits::LEADER_WAIT;
        while let Some(objection) =
            (Health { directory, reports: &cluster.reports().await }).objection_to_removing(node)
        {
            if Instant::now() >= deadline {
                return Err(Cause::Conflict.because(objection));
            }
            tokio::time::sleep(LEADER_POLL).await;
        }
        let retry = principal.retry(idempotency_key, None, || Form::remove_node(node));
        cluster.write_meta(MetaOp::Leave(node), retry).await.map(drop)
    }
}
