//! The calls that show and operate the cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::response::IntoResponse;
use futures_util::future::join_all;
use hyper::StatusCode;
use linkraft_cluster::Cluster;
use linkraft_cluster::health::Health;
use linkraft_cluster::placement;
use linkraft_core::api::{
    ClusterStatus, GroupStatus, GroupVerification, NodeId, NodeStatus, ReplicaDigest, Role,
    ShardStatus, Verification,
};
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_rpc::calls::Digest;
use linkraft_schema::command::{MetaOp, Op};
use linkraft_schema::directory::{Group, Placement, ReplicaId, node_of};
use linkraft_schema::fingerprint::Form;
use tokio::time::Instant;

use super::Reply;
use super::caller::{Caller, NoQuery};
use super::reply::{bytes, ok};

/// Status must stay quick while meta has no leader.
const REFRESH_WAIT: Duration = Duration::from_millis(200);
const LEADER_POLL: Duration = Duration::from_millis(100);
const DIGEST_WAIT: Duration = Duration::from_secs(3600);

fn nodes_of(replicas: &[ReplicaId]) -> Vec<NodeId> {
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
            // This router must have heard too, or its next request could still find no leader.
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
        }
    });
    let nodes: Vec<NodeStatus> = nodes.collect();
    settled &= nodes.iter().all(|node| !node.leaving);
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

/// Show nodes, shards and leaders
#[utoipa::path(get, path = "/api/v1/cluster", operation_id = "getCluster", responses(
    (status = 200, description = "The cluster as this router sees it", body = ClusterStatus),
))]
pub async fn status(caller: Caller) -> Reply {
    let NoQuery {} = caller.needs_untied(Role::Metrics)?;
    let cluster = &caller.router.cluster;
    let is_current =
        matches!(tokio::time::timeout(REFRESH_WAIT, cluster.refresh()).await, Ok(Ok(_)));
    let (directory, reports) = (cluster.directory(), cluster.reports().await);
    let status = status_of(cluster, &Health { directory: &directory, reports: &reports });
    Ok(ok(&ClusterStatus { settled: status.settled && is_current, ..status }))
}

/// Drain a node, or replace a dead one
#[utoipa::path(delete, path = "/api/v1/cluster/nodes/{id}", operation_id = "removeNode", params(("id" = u32, Path)), responses(
    (status = 202, description = "Its replicas are being moved, after which it is forgotten"),
))]
pub async fn remove(mut caller: Caller) -> Reply {
    let NoQuery {} = caller.needs_untied(Role::Admin)?;
    caller.refresh().await?;
    let (cluster, directory) = (&caller.router.cluster, &caller.sites.directory);
    let node =
        caller.segment(2).parse().ok().filter(|node| (1..=directory.last_node).contains(node));
    let node: NodeId = node.ok_or_else(|| {
        Cause::NotFound.because("there is no such node; `linkraft cluster status` shows their ids")
    })?;
    if directory.members.get(&node).is_some_and(|member| !member.leaving) {
        // A group has no leader for a moment in every election and hand-over.
        let deadline = Instant::now() + limits::LEADER_WAIT;
        while let Some(objection) =
            (Health { directory, reports: &cluster.reports().await }).objection_to_removing(node)
        {
            if Instant::now() >= deadline {
                return Err(Cause::Conflict.because(objection).into());
            }
            tokio::time::sleep(LEADER_POLL).await;
        }
        cluster
            .write_meta(MetaOp::Leave(node), caller.own_retry(None, || Form::remove_node(node))?)
            .await?;
    }
    Ok(StatusCode::ACCEPTED.into_response())
}

async fn verify_group(
    cluster: &Cluster,
    group: Group,
    placement: &Placement,
) -> Result<GroupVerification, Problem> {
    let mark = rand::random();
    cluster.write_one(group, Op::Mark(mark)).await?;
    let whole = nodes_of(&placement.voters)
        .into_iter()
        .filter(|node| !nodes_of(&placement.joining).contains(node));
    let answers = join_all(whole.map(async |node| {
        (node, cluster.call_within(node, Digest { group, mark }, DIGEST_WAIT).await)
    }))
    .await;

    let mut holders: BTreeMap<(u64, [u8; 32]), usize> = BTreeMap::new();
    for answer in answers.iter().filter_map(|(_, answer)| answer.as_ref().ok()) {
        *holders.entry(*answer).or_default() += 1;
    }
    let answered: usize = holders.values().sum();
    let agreed = holders.iter().find(|&(_, count)| count * 2 > answered).map(|(answer, _)| answer);
    let differing = answers
        .iter()
        .filter(|(_, answer)| answer.as_ref().is_ok_and(|answer| Some(answer) != agreed));
    let describe = |(node, answer): &(NodeId, Result<(u64, [u8; 32]), _>)| ReplicaDigest {
        node: *node,
        digest: answer.as_ref().ok().map(|(_, hash)| blake3::Hash::from(*hash).to_string()),
        error: answer.as_ref().err().map(ToString::to_string),
    };
    Ok(GroupVerification {
        group: group.to_string(),
        index: holders.keys().next().map_or(0, |&(index, _)| index),
        differing: differing.map(|&(node, _)| node).collect(),
        replicas: answers.iter().map(describe).collect(),
    })
}

/// Compare the replicas' contents
#[utoipa::path(post, path = "/api/v1/cluster/verify", operation_id = "verifyCluster", responses(
    (status = 200, description = "A hash of each replica at one log index", body = Verification),
))]
pub async fn verify(mut caller: Caller) -> Reply {
    let NoQuery {} = caller.needs_untied(Role::Admin)?;
    caller.refresh().await?;
    let mut groups = Vec::new();
    // One at a time, since each reads a whole shard on each of its nodes.
    for (group, placement) in caller.sites.directory.groups() {
        groups.push(verify_group(&caller.router.cluster, group, placement).await?);
    }
    let agrees = |group: &GroupVerification| {
        group.differing.is_empty() && group.replicas.iter().all(|replica| replica.digest.is_some())
    };
    Ok(ok(&Verification { ok: groups.iter().all(agrees), groups }))
}

pub async fn metrics(caller: Caller) -> Reply {
    let NoQuery {} = caller.needs_untied(Role::Metrics)?;
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &caller.router.registry)
        .map_err(|error| Cause::Unavailable.because(error.to_string()))?;
    Ok(bytes(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", text))
}
