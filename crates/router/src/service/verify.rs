//! Checking that the replicas of each group hold the same contents.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use linkraft_cluster::Cluster;
use linkraft_core::api::{GroupVerification, NodeId, ReplicaDigest, Verification};
use linkraft_core::problem::Problem;
use linkraft_rpc::calls::Digest;
use linkraft_schema::command::Op;
use linkraft_schema::directory::{Group, Placement};

use super::cluster::nodes_of;
use super::{Action, Principal, Service};

const DIGEST_TIMEOUT: Duration = Duration::from_secs(3600);

/// Writes a mark to the group's log, and has each replica hash its contents as of that entry.
async fn verify_group(
    cluster: &Cluster,
    group: Group,
    placement: &Placement,
) -> Result<GroupVerification, Problem> {
    let mark = rand::random();
    cluster.write_one(group, Op::Mark(mark)).await?;
    let caught_up = nodes_of(&placement.voters)
        .into_iter()
        .filter(|node| !nodes_of(&placement.joining).contains(node));
    let answers = join_all(caught_up.map(async |node| {
        (node, cluster.call_within(node, Digest { group, mark }, DIGEST_TIMEOUT).await)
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

impl Service {
    pub async fn verify_cluster(&self, principal: &mut Principal) -> Result<Verification, Problem> {
        principal.authorize(Action::OperateCluster)?;
        principal.refresh(&self.directory).await?;
        let mut groups = Vec::new();
        // The groups go one at a time, since each reads a whole shard on each of its nodes.
        for (group, placement) in principal.index.directory.groups() {
            groups.push(verify_group(&self.cluster, group, placement).await?);
        }
        let agrees = |group: &GroupVerification| {
            group.differing.is_empty()
                && group.replicas.iter().all(|replica| replica.digest.is_some())
        };
        Ok(Verification { ok: groups.iter().all(agrees), groups })
    }
}
