//! `linkraft cluster`.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::HumanBytes;
use linkraft_client::{
    ClusterStatus, GroupStatus, GroupVerification, NodeId, NodeStatus, ShardStatus,
};
use serde_json::json;

use crate::connect;
use crate::output::{self, Output, counted, listed, yes_or_no};

const POLL_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the nodes and shards, and which nodes are safe to stop
    Status {
        /// First wait until every shard is led, caught up and where it should be
        #[arg(long)]
        wait: bool,
        /// Fail if the wait takes longer
        #[arg(long, value_name = "SECONDS", default_value_t = 600, requires = "wait", value_parser = clap::value_parser!(u32).range(1..))]
        timeout: u32,
    },
    /// Move a node's replicas to the others, and then forget it; the node may be dead
    Remove {
        node_id: NodeId,
        /// Return once the removal has begun
        #[arg(long)]
        no_wait: bool,
    },
    /// Check that each shard's replicas hold the same contents
    Verify,
}

pub fn run(command: Command, out: &Output) -> Result<()> {
    match command {
        Command::Status { wait: false, .. } => {
            let status = connect::client()?.cluster()?;
            out.show(&status, || describe(&status))
        }
        Command::Status { timeout, .. } => settle(Duration::from_secs(timeout.into()), out),
        Command::Remove { node_id, no_wait } => remove(node_id, no_wait, out),
        Command::Verify => verify(out),
    }
}

fn settle(timeout: Duration, out: &Output) -> Result<()> {
    let (client, began) = (connect::patient_client(timeout)?, Instant::now());
    let mut status = client.cluster()?;
    while !status.settled && began.elapsed() < timeout {
        sleep(POLL_EVERY);
        status = client.cluster()?;
    }
    out.show(&status, || describe(&status))?;
    if !status.settled {
        bail!("the cluster did not settle in {timeout:?}");
    }
    Ok(())
}

fn groups(status: &ClusterStatus) -> impl Iterator<Item = &GroupStatus> {
    status.shards.iter().map(|shard| &shard.group).chain([&status.meta])
}

fn describe(status: &ClusterStatus) -> String {
    let nodes = |holds: fn(&NodeStatus) -> bool| {
        status.nodes.iter().filter(|one| holds(one)).count() as u64
    };
    // A shard's links are known only while one of its replicas is up.
    let links_of = |shard: &ShardStatus| (!shard.group.lag.is_empty()).then_some(shard.links);
    let is_count_whole = status.shards.iter().all(|shard| links_of(shard).is_some());
    let count =
        |holds: fn(&GroupStatus) -> bool| groups(status).filter(|one| holds(one)).count() as u64;
    let troubles = [
        (nodes(|node| !node.up), "node", "down"),
        (nodes(|node| node.disk_full), "disk", "full"),
        (nodes(|node| node.disk_low && !node.disk_full), "disk", "nearly full"),
        (count(|group| group.leader.is_none()), "group", "without a leader"),
        (count(|group| !group.joining.is_empty() || !group.leaving.is_empty()), "group", "moving"),
    ];
    let troubles = troubles.into_iter().filter(|&(count, ..)| count > 0);
    let troubles =
        listed(troubles.map(|(count, noun, state)| format!("{} {state}", counted(count, noun))));
    let headline = format!(
        "Cluster {} is {}{}: {}, {}, {}{}.{}",
        output::safe(&status.id),
        if status.settled { "settled" } else { "not settled" },
        troubles.map(|troubles| format!(" ({troubles})")).unwrap_or_default(),
        counted(status.nodes.len() as u64, "node"),
        counted(status.shards.len() as u64, "shard"),
        if is_count_whole { "" } else { "at least " },
        counted(status.shards.iter().map(|shard| shard.links).sum(), "link"),
        if status.restoring { "\nA restore has begun and not finished." } else { "" },
    );
    let header = [
        "NODE",
        "PEER",
        "STATE",
        "ZONE",
        "REPLICAS",
        "LEADS",
        "DISK",
        "FREE",
        "ENGINE",
        "VERSION",
        "SAFE TO STOP",
    ];
    let nodes = output::table(&header, status.nodes.iter().map(node_row));
    let shards = status
        .shards
        .iter()
        .map(|shard| group_row(shard.id.to_string(), &shard.group, links_of(shard)));
    let shards = shards.chain([group_row("meta".into(), &status.meta, None)]);
    let shards = output::table(&["SHARD", "LEADER", "REPLICAS", "LAG", "LINKS"], shards);
    let safe =
        listed(status.nodes.iter().filter(|node| node.up && node.safe_to_stop).map(|node| node.id));
    let advice = safe
        .map_or("No node is safe to stop: some shard would lose its majority.".into(), |ids| {
            format!("Safe to stop, one at a time: {ids}.")
        });
    let version = describe_version(status.cluster_version, &status.nodes);
    [headline, nodes, shards, format!("{version}\n{advice}")].join("\n\n")
}

/// The cluster version, and during an upgrade what keeps it from rising.
fn describe_version(version: u8, nodes: &[NodeStatus]) -> String {
    let newest = nodes.iter().map(|node| node.supports_version).max().unwrap_or(version);
    let behind = nodes.iter().filter(|node| node.supports_version < newest).map(|node| node.id);
    match listed(behind) {
        Some(ids) => {
            format!("Cluster version {version}. Nodes to upgrade before it can be {newest}: {ids}.")
        }
        None if newest > version => {
            format!(
                "Cluster version {version}. It rises to {newest} once every router supports that."
            )
        }
        None => format!("Cluster version {version}."),
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn node_row(node: &NodeStatus) -> [String; 11] {
    let state = if node.up { "up" } else { "DOWN" };
    let warning = match (node.disk_full, node.disk_low) {
        (true, _) => " (FULL)",
        (_, true) => " (low)",
        _ => "",
    };
    [
        node.id.to_string(),
        or_dash(node.peer.as_ref()),
        if node.leaving { format!("{state}, leaving") } else { state.into() },
        or_dash(node.zone.as_ref()),
        node.replicas.to_string(),
        node.leaders.to_string(),
        or_dash(node.disk_bytes.map(HumanBytes)),
        or_dash(node.disk_free_bytes.map(|free| format!("{}{warning}", HumanBytes(free)))),
        or_dash(node.engine.as_ref()),
        or_dash(node.version.as_ref()),
        or_dash(node.up.then(|| yes_or_no(node.safe_to_stop))),
    ]
}

fn group_row(name: String, group: &GroupStatus, links: Option<u64>) -> [String; 5] {
    let staying = group.replicas.iter().map(|id| match group.joining.contains(id) {
        true => format!("{id} (joining)"),
        false => id.to_string(),
    });
    let replicas = staying.chain(group.leaving.iter().map(|id| format!("{id} (leaving)")));
    let behind = group.lag.iter().filter(|&(_, &lag)| lag > 0);
    let lag = listed(behind.map(|(id, &lag)| format!("{} on node {id}", output::grouped(lag))));
    [
        name,
        group.leader.map_or_else(|| "NONE".into(), |id| id.to_string()),
        or_dash(listed(replicas)),
        or_dash(lag.or(group.leader.map(|_| "0".into()))),
        or_dash(links.map(output::grouped)),
    ]
}

fn remove(id: NodeId, no_wait: bool, out: &Output) -> Result<()> {
    let client = connect::client()?;
    client.remove_node(id)?;
    if no_wait {
        let said = format!("Node {id} is being drained; linkraft cluster status shows how far.");
        return out.show(&json!({"id": id, "removed": false}), || said);
    }
    let mut reported = None;
    loop {
        let status = client.cluster().context("the removal goes on, but cannot be watched")?;
        if status.nodes.iter().all(|node| node.id != id) {
            let said = format!(
                "Node {id} is removed. Its process can be stopped, and its data folder deleted."
            );
            return out.show(&json!({"id": id, "removed": true}), || said);
        }
        let holds =
            |group: &&GroupStatus| group.replicas.contains(&id) || group.leaving.contains(&id);
        let left = groups(&status).filter(holds).count() as u64;
        if reported.replace(left) != Some(left) {
            output::note(format!("Node {id}: {} left to move", counted(left, "replica")));
        }
        sleep(POLL_EVERY);
    }
}

/// What is wrong with a group's replicas.
fn findings(group: &GroupVerification) -> Option<String> {
    listed(group.replicas.iter().filter_map(|replica| {
        match &replica.error {
            Some(error) => Some(format!("node {} was not compared ({error})", replica.node)),
            None => group
                .differing
                .contains(&replica.node)
                .then(|| format!("node {} differs", replica.node)),
        }
    }))
}

fn verify(out: &Output) -> Result<()> {
    let verification = connect::client()?.verify()?;
    let rows = verification.groups.iter().map(|group| {
        let nodes = or_dash(listed(group.replicas.iter().map(|replica| replica.node)));
        let result = findings(group).unwrap_or_else(|| "same".into());
        [group.group.clone(), group.index.to_string(), nodes, result]
    });
    out.show(&verification, || output::table(&["GROUP", "LOG INDEX", "NODES", "CONTENTS"], rows))?;
    if !verification.ok {
        let groups = verification.groups.iter();
        let lines =
            groups.filter_map(|group| Some(format!("\n  {}: {}", group.group, findings(group)?)));
        bail!("not every replica is known to hold the same contents{}", lines.collect::<String>());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use linkraft_client::ReplicaDigest;

    use super::*;

    #[test]
    fn what_holds_the_cluster_version_back_is_named() {
        let described = |supported: [u8; 3]| {
            let node = |(id, supports): (u32, u8)| {
                let node = json!({"id": id, "up": true, "leaving": false, "safe_to_stop": true,
                    "replicas": 0, "leaders": 0, "supports_version": supports});
                serde_json::from_value(node).unwrap()
            };
            describe_version(2, &(1..).zip(supported).map(node).collect::<Vec<_>>())
        };
        assert_eq!(described([2, 2, 2]), "Cluster version 2.");
        assert!(described([2, 3, 2]).ends_with("before it can be 3: 1, 3."));
        assert!(described([3, 3, 3]).ends_with("once every router supports that."));
    }

    #[test]
    fn a_full_disk_and_links_that_cannot_be_counted_are_shown() {
        let shard = |id, links, lag| json!({"id": id, "links": links, "lag": lag, "replicas": [], "joining": [], "leaving": []});
        let node = json!({"id": 1, "up": true, "leaving": false, "safe_to_stop": false, "replicas": 1,
            "leaders": 0, "disk_free_bytes": 1 << 20, "disk_low": true, "disk_full": true});
        let status = json!({"id": "c", "settled": false, "restoring": false, "replicas": 1,
            "nodes": [node], "shards": [shard(0, 7, json!({"1": 0})), shard(1, 0, json!({}))],
            "meta": shard(0, 0, json!({}))});
        let text = describe(&serde_json::from_value(status).unwrap());
        for words in ["(1 disk full, ", "at least 7 links", "1.00 MiB (FULL)"] {
            assert!(text.contains(words), "{words:?} is not in {text}");
        }
    }

    #[test]
    fn replicas_that_differ_or_did_not_answer_are_named() {
        let replica = |node, error: Option<&str>| ReplicaDigest {
            node,
            digest: None,
            error: error.map(String::from),
        };
        let replicas = vec![replica(1, None), replica(2, None), replica(3, Some("down"))];
        let group =
            GroupVerification { group: "shard 0".into(), index: 9, replicas, differing: vec![2] };
        assert_eq!(findings(&group).unwrap(), "node 2 differs, node 3 was not compared (down)");
    }
}
