//! The text of `linkraft cluster status`.

use std::cmp::Reverse;

use indicatif::HumanBytes;
use linkraft_client::{ClusterStatus, GroupStatus, NodeStatus, ShardStatus};

use super::split;
use crate::output::{self, counted, listed, yes_or_no};

/// The most shards that are listed without `--all`.
const LISTED_SHARDS: usize = 32;
/// Under load, a healthy replica always trails by a few entries.
const BEHIND_ENTRIES: u64 = 100;

pub fn groups(status: &ClusterStatus) -> impl Iterator<Item = &GroupStatus> {
    status.shards.iter().map(|shard| &shard.group).chain([&status.meta])
}

/// A shard's links are known only while one of its replicas is up.
fn is_counted(shard: &ShardStatus) -> bool {
    !shard.group.lag.is_empty()
}

fn is_moving(group: &GroupStatus) -> bool {
    !group.joining.is_empty() || !group.leaving.is_empty()
}

pub fn describe(status: &ClusterStatus, all_shards: bool) -> String {
    let nodes = |holds: fn(&NodeStatus) -> bool| {
        status.nodes.iter().filter(|one| holds(one)).count() as u64
    };
    let is_count_whole = status.shards.iter().all(is_counted);
    let splitting = status.shards.iter().filter(|shard| shard.split.is_some()).count() as u64;
    let count =
        |holds: fn(&GroupStatus) -> bool| groups(status).filter(|one| holds(one)).count() as u64;
    let troubles = [
        (nodes(|node| !node.up), "node", "down"),
        (nodes(|node| node.disk_full), "disk", "full"),
        (nodes(|node| node.disk_low && !node.disk_full), "disk", "nearly full"),
        (count(|group| group.leader.is_none()), "group", "without a leader"),
        (count(is_moving), "group", "moving"),
        (splitting, "shard", "splitting"),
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
    let shards = describe_shards(status, if all_shards { usize::MAX } else { LISTED_SHARDS });
    let safe =
        listed(status.nodes.iter().filter(|node| node.up && node.safe_to_stop).map(|node| node.id));
    let advice = safe
        .map_or("No node is safe to stop: some shard would lose its majority.".into(), |ids| {
            format!("Safe to stop, one at a time: {ids}.")
        });
    let version = describe_version(status.cluster_version, &status.nodes);
    [headline, nodes, shards, format!("{version}\n{advice}")].join("\n\n")
}

/// A table of at most `most` shards: first those that need a look, and then the largest.
fn describe_shards(status: &ClusterStatus, most: usize) -> String {
    let mut shards: Vec<&ShardStatus> = status.shards.iter().collect();
    shards.sort_by_key(|&ShardStatus { group, split, bytes, .. }| {
        let has_begun = split.as_ref().map(|split| split.new_shard.is_some());
        let is_behind = group.lag.values().any(|&lag| lag > BEHIND_ENTRIES);
        Reverse((group.leader.is_none(), is_moving(group), has_begun, is_behind, *bytes))
    });
    shards.truncate(most);
    shards.sort_by_key(|shard| shard.id);

    let mut header = vec!["SHARD", "LEADER", "REPLICAS", "LAG", "LINKS", "SIZE", "SHARE"];
    header.extend(shards.iter().any(|shard| shard.split.is_some()).then_some("SPLIT"));
    let rows = shards.iter().map(|shard| group_row(&shard.group, Some(shard)));
    let table = output::table(&header, rows.chain([group_row(&status.meta, None)]));
    match (status.shards.len() - shards.len()) as u64 {
        0 => table,
        rest => format!(
            "{table}\nThese are the shards that most need a look, and the largest. \
             --all lists the other {}.",
            counted(rest, "shard")
        ),
    }
}

/// A share from 0 to 1, to three digits.
fn percent(share: f64) -> String {
    let percent = share * 100.0;
    let scale = 10_f64.powf(2.0 - percent.max(1e-20).log10().floor());
    format!("{}%", (percent * scale).round() / scale)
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

pub fn or_dash(value: Option<impl ToString>) -> String {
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

/// The row of a shard, or without one of the meta group.
fn group_row(group: &GroupStatus, shard: Option<&ShardStatus>) -> [String; 8] {
    let known = shard.filter(|shard| is_counted(shard));
    let staying = group.replicas.iter().map(|id| match group.joining.contains(id) {
        true => format!("{id} (joining)"),
        false => id.to_string(),
    });
    let replicas = staying.chain(group.leaving.iter().map(|id| format!("{id} (leaving)")));
    let behind = group.lag.iter().filter(|&(_, &lag)| lag > 0);
    let lag = listed(behind.map(|(id, &lag)| format!("{} on node {id}", output::grouped(lag))));
    [
        shard.map_or_else(|| "meta".into(), |shard| shard.id.to_string()),
        group.leader.map_or_else(|| "NONE".into(), |id| id.to_string()),
        or_dash(listed(replicas)),
        or_dash(lag.or(group.leader.map(|_| "0".into()))),
        or_dash(known.map(|shard| output::grouped(shard.links))),
        or_dash(known.map(|shard| HumanBytes(shard.bytes))),
        or_dash(shard.map(|shard| percent(shard.share))),
        shard.and_then(|shard| shard.split.as_ref()).map(split::describe).unwrap_or_default(),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
        let text = describe(&serde_json::from_value(status).unwrap(), false);
        for words in ["(1 disk full, ", "at least 7 links", "1.00 MiB (FULL)"] {
            assert!(text.contains(words), "{words:?} is not in {text}");
        }
    }

    #[test]
    fn of_thousands_of_shards_those_that_need_a_look_and_the_largest_are_listed() {
        let shard = |id: u64| {
            json!({"id": id, "links": 1, "bytes": id << 10, "share": 1.0 / 4096.0, "leader": 1,
                "lag": {"1": 0}, "replicas": [1], "joining": [], "leaving": []})
        };
        let mut shards: Vec<_> = (0..4096).map(shard).collect();
        shards[5]["leader"].take();
        shards[6]["split"] = json!({"new_shard": 4096, "percent": 40});
        shards[7]["joining"] = json!([1]);
        shards[8]["lag"]["1"] = json!(5000);
        let status = json!({"id": "c", "settled": false, "restoring": false, "replicas": 1,
            "nodes": [], "shards": shards, "meta": shard(0)});
        let status = serde_json::from_value(status).unwrap();
        let ids = |text: &str| -> Vec<u16> {
            text.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect()
        };
        let text = describe(&status, false);
        assert_eq!(ids(&text), (5..=8).chain(4068..4096).collect::<Vec<_>>());
        for words in ["1 shard splitting", "40% copied", "0.0244%", "other 4,064 shards"] {
            assert!(text.contains(words), "{words:?} is not in {text}");
        }
        assert_eq!(ids(&describe(&status, true)).len(), 4096);
    }

    #[test]
    fn a_share_has_three_digits_at_most() {
        assert_eq!([1.0, 0.5, 1.0 / 3.0, 0.0625].map(percent), ["100%", "50%", "33.3%", "6.25%"]);
    }
}
