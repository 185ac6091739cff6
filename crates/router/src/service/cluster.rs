//! The calls that show the cluster's state, split its shards and remove its nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use linkraft_cluster::health::{GroupHealth, Health};
use linkraft_cluster::splitting::Obstacle;
use linkraft_cluster::{Cluster, placement};
use linkraft_core::api::{
    ClusterStatus, GroupStatus, NodeId, NodeStatus, ShardStatus, SplitStatus,
};
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{ShardId, ShardRange};
use linkraft_rpc::disk::DiskLevel;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{Group, ReplicaId, node_of};
use linkraft_schema::fingerprint::Form;
use linkraft_schema::rejection::Rejection;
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

/// The splits that are wanted or under way, by parent, and whether any will go on by itself.
fn splits_of(health: &Health<'_>) -> (BTreeMap<ShardId, SplitStatus>, bool) {
    let (mut splits, mut is_splitting) = (BTreeMap::new(), health.directory.split.is_some());
    for shard in health.wanted_splits() {
        let obstacle = health.obstacle_to_splitting(shard);
        is_splitting |= !matches!(obstacle, Some(Obstacle::Room(_)));
        let waiting_for = obstacle.map(|obstacle| obstacle.to_string());
        splits.insert(shard, SplitStatus { new_shard: None, percent: 0, waiting_for });
    }
    if let Some(split) = &health.directory.split {
        let (new_shard, percent) = (Some(split.child), health.split_percent(split));
        splits.insert(split.parent, SplitStatus { new_shard, percent, waiting_for: None });
    }
    (splits, is_splitting)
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
        (GroupStatus { leader: found.leader, replicas, joining, leaving, lag }, found)
    };
    let (meta, _) = describe(Group::META);
    let (mut splits, is_splitting) = splits_of(health);
    let describe_shard = |range: ShardRange| {
        let (id, share) = (range.shard, range.share());
        let (group, GroupHealth { links, bytes, .. }) = describe(Group::of(id));
        let parent = directory.lineage(id).nth(1);
        ShardStatus { id, group, links, bytes, share, parent, split: splits.remove(&id) }
    };
    let mut shards: Vec<ShardStatus> = directory.shards.ranges().map(describe_shard).collect();
    shards.sort_unstable_by_key(|shard| shard.id);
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
    settled &= !is_splitting && nodes.iter().all(|node| node.up && !node.leaving);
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

    /// Asks for a shard to be split. That begins once nothing stands in its way.
    pub async fn split_shard(
        &self,
        principal: &Principal,
        id: &str,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<(), Problem> {
        principal.authorize(Action::OperateCluster)?;
        let shard: ShardId = id.parse().map_err(|_| Rejection::NoSuchShard)?;
        let retry = principal.retry(idempotency_key, None, || Form::split_shard(shard));
        self.cluster.write_meta(MetaOp::AskForSplit(shard), retry).await.map(drop)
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
