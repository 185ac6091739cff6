//! `linkraft cluster`.

mod split;
mod status;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use linkraft_client::{GroupStatus, GroupVerification, NodeId};
use serde_json::json;

use self::status::{describe, groups, or_dash};
use crate::connect;
use crate::output::{self, Output, counted, listed};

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
        /// List every shard, however many there are
        #[arg(long)]
        all: bool,
    },
    /// Give half of a shard's links to a new shard, while both go on serving
    Split {
        shard: u16,
        /// Return once the split has been asked for
        #[arg(long)]
        no_wait: bool,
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
        Command::Status { wait: false, all, .. } => {
            let status = connect::client()?.cluster()?;
            out.show(&status, || describe(&status, all))
        }
        Command::Status { timeout, all, .. } => {
            settle(Duration::from_secs(timeout.into()), all, out)
        }
        Command::Split { shard, no_wait } => split::run(shard, no_wait, out),
        Command::Remove { node_id, no_wait } => remove(node_id, no_wait, out),
        Command::Verify => verify(out),
    }
}

fn settle(timeout: Duration, all: bool, out: &Output) -> Result<()> {
    let (client, began) = (connect::patient_client(timeout)?, Instant::now());
    let mut status = client.cluster()?;
    while !status.settled && began.elapsed() < timeout {
        sleep(POLL_EVERY);
        status = client.cluster()?;
    }
    out.show(&status, || describe(&status, all))?;
    if !status.settled {
        bail!("the cluster did not settle in {timeout:?}");
    }
    Ok(())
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
