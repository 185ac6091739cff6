//! `linkraft cluster split`: asks for a split, and follows it in the cluster's status.

use std::thread::sleep;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use linkraft_client::{ClusterStatus, SplitStatus};
use linkraft_core::limits;
use serde_json::json;

use super::POLL_EVERY;
use crate::connect;
use crate::output::{self, Output};

/// What one status says of a split that was asked for.
#[derive(Debug, PartialEq)]
enum Progress {
    Pending(String),
    Done {
        new_shard: u16,
    },
    /// It was cancelled, or the router that answered has not heard of it yet.
    Absent,
}

pub fn describe(split: &SplitStatus) -> String {
    match (split.new_shard, &split.waiting_for) {
        (Some(new_shard), _) => format!("{}% copied for shard {new_shard}", split.percent),
        (None, Some(cause)) => format!("waiting for {cause}"),
        (None, None) => "waiting".into(),
    }
}

fn split_of(status: &ClusterStatus, id: u16) -> Option<&SplitStatus> {
    status.shards.get(usize::from(id))?.split.as_ref()
}

/// Ids are given out in order, so the shard's earlier splits made ids below `first_new`.
fn progress(status: &ClusterStatus, id: u16, first_new: usize) -> Progress {
    let split = split_of(status, id);
    // The new shard is listed a moment before its split ends.
    let unfinished = split.and_then(|split| split.new_shard);
    let mut new_shards = status.shards.iter().skip(first_new);
    if let Some(child) = new_shards.find(|it| it.parent == Some(id) && Some(it.id) != unfinished) {
        return Progress::Done { new_shard: child.id };
    }
    split.map_or(Progress::Absent, |split| Progress::Pending(describe(split)))
}

pub fn run(id: u16, no_wait: bool, out: &Output) -> Result<()> {
    let client = connect::client()?;
    let before = client.cluster()?;
    let under_way = split_of(&before, id).and_then(|split| split.new_shard);
    let first_new = under_way.map_or(before.shards.len(), usize::from);
    client.split_shard(id).with_context(|| format!("cannot split shard {id}"))?;
    if no_wait {
        let said = format!("Shard {id} will be split; linkraft cluster status shows how far.");
        return out.show(&json!({"id": id, "split": false, "new_shard": null}), || said);
    }
    let (mut reported, mut last_possible) = (String::new(), Instant::now());
    loop {
        let status = client.cluster().context("the split goes on, but cannot be watched")?;
        match progress(&status, id, first_new) {
            Progress::Done { new_shard } => {
                let said = format!("Shard {id} is split. Shard {new_shard} has half of its codes.");
                return out
                    .show(&json!({"id": id, "split": true, "new_shard": new_shard}), || said);
            }
            Progress::Pending(text) => {
                last_possible = Instant::now();
                if text != reported {
                    output::note(format!("Shard {id}: {text}"));
                    reported = text;
                }
            }
            // A router that cannot reach the meta group's leader may have an old directory.
            Progress::Absent if status.meta.leader.is_none() => last_possible = Instant::now(),
            // A settled status is current. Any other can trail for a while.
            Progress::Absent
                if status.settled || last_possible.elapsed() > limits::DIRECTORY_LAPSE =>
            {
                bail!(
                    "the split of shard {id} was cancelled, which happens when a disk fills up. \
                     The shard is as it was. See linkraft cluster status, make room, and ask again"
                )
            }
            Progress::Absent => {}
        }
        sleep(POLL_EVERY);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// What a status with these parents says of a split of shard 0, asked for at two shards.
    fn seen(parents: &[Option<u16>], split: Value) -> Progress {
        let shard = |(id, parent): (usize, &Option<u16>)| {
            json!({"id": id, "parent": parent, "links": 0, "lag": {}, "replicas": [], "joining": [],
                "leaving": []})
        };
        let mut shards: Vec<Value> = parents.iter().enumerate().map(shard).collect();
        shards[0]["split"] = split;
        let status = json!({"id": "c", "settled": false, "restoring": false, "replicas": 1,
            "nodes": [], "meta": shards[0], "shards": shards});
        progress(&serde_json::from_value(status).unwrap(), 0, 2)
    }

    #[test]
    fn only_a_new_shard_of_this_parent_ends_a_split() {
        let pending = |text: &str| Progress::Pending(text.into());
        let earlier = [None, Some(0)];
        let waiting = json!({"percent": 0, "waiting_for": "room"});
        assert_eq!(seen(&earlier, waiting), pending("waiting for room"));
        let copying = json!({"new_shard": 2, "percent": 40});
        assert_eq!(seen(&earlier, copying), pending("40% copied for shard 2"));
        let ending = json!({"new_shard": 2, "percent": 100});
        assert_eq!(seen(&[None, Some(0), Some(0)], ending), pending("100% copied for shard 2"));
        assert_eq!(seen(&earlier, Value::Null), Progress::Absent);
        assert_eq!(seen(&[None, Some(0), Some(1)], Value::Null), Progress::Absent);
        let done = [None, Some(0), Some(1), Some(0)];
        assert_eq!(seen(&done, Value::Null), Progress::Done { new_shard: 3 });
    }
}
