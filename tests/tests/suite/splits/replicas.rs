//! Splits as seen by replicas that miss them, and by backups and salvages.

use linkraft_client::{Link, ListQuery};
use linkraft_core::limits::FOLLOWER_GRACE;
use linkraft_tests::links::{codes, list_all, shorten_all, urls};
use linkraft_tests::shards::{split, split_all};
use linkraft_tests::{Cluster, Lab, Server, Traffic, wait};

use super::{ONE_SHARD, assert_placed, large_links, parents};
use crate::lab;

const INSTALLED: &str = "installed a snapshot of shard";

/// Starts the third node again, and then leaves only one other beside it, so that it is needed.
async fn assert_third_catches_up(cluster: &mut Cluster, links: &mut Vec<Link>) {
    cluster.start_all().await;
    assert!(cluster.client().verify().await.unwrap().ok);
    assert_placed(&cluster[2], links).await;
    cluster[0].kill();
    links.extend(shorten_all(&cluster[2].client(), urls("with its vote", 40)).await);
    cluster[2].http.assert_redirects(links).await;
}

#[tokio::test]
async fn a_replica_that_was_down_through_two_splits_makes_them_from_the_log() {
    let mut cluster = Cluster::start(&lab().await, 3, ONE_SHARD).await;
    let client = cluster.client();
    let mut links = shorten_all(&client, urls("before", 200)).await;
    assert!(client.verify().await.unwrap().ok);
    cluster[2].kill();
    for shard in [0, 1] {
        split(&client, [shard]).await;
        links.extend(shorten_all(&client, urls(&format!("after-{shard}"), 100)).await);
    }
    assert_third_catches_up(&mut cluster, &mut links).await;
    assert!(!cluster[2].log().contains(&format!("{INSTALLED} 0")), "{}", cluster[2].log());
}

#[tokio::test]
async fn a_replica_that_was_down_until_the_log_was_purged_gets_both_halves_as_snapshots() {
    let mut cluster = Cluster::start(&lab().await, 3, &[("shards", "1"), ("cache-mb", "8")]).await;
    let client = cluster.client();
    let mut links = shorten_all(&client, urls("before", 200)).await;
    cluster[2].kill();
    let grace = tokio::time::sleep(FOLLOWER_GRACE);
    split(&client, [0]).await;
    grace.await;
    let checkpoints = async |place: usize| {
        let count =
            linkraft_tests::faults::metric(&cluster[place].http, "checkpoint_seconds_count");
        count.await.unwrap()
    };
    // The log is purged up to the checkpoint before the last.
    let goals = [checkpoints(0).await + 6.0, checkpoints(1).await + 6.0];
    wait::until("the log is purged", async || {
        links.extend(shorten_all(&client, large_links(40)).await);
        checkpoints(0).await >= goals[0] && checkpoints(1).await >= goals[1]
    })
    .await;
    assert_third_catches_up(&mut cluster, &mut links).await;
    for shard in [0, 1] {
        assert!(cluster[2].log().contains(&format!("{INSTALLED} {shard}")), "{}", cluster[2].log());
    }
}

#[tokio::test]
async fn asking_again_while_a_split_waits_changes_nothing() {
    let mut cluster = Cluster::start(&lab().await, 3, &[("shards", "2"), ("replicas", "3")]).await;
    let client = cluster[0].client();
    let requests = [0, 1, 1, 1].map(|shard| client.split_shard(shard));
    // Shard 1 waits for its turn, so its split outlasts these requests.
    futures_util::future::try_join_all(requests).await.unwrap();
    let mut made = parents(&cluster.settled().await);
    made.sort_unstable();
    assert_eq!(made, [None, None, Some(0), Some(1)]);
    cluster.kill_all();
    assert_eq!(cluster.start_all().await.shards.len(), 4);
}

/// Restores a backup into a new node, which must then hold `links`, none of them twice.
async fn assert_restores(lab: &Lab, file: &str, links: &[Link]) {
    let server = Server::single(lab, &[("shards", "3")]).await;
    let client = server.client();
    let restored = client.restore(&lab.path(file), drop).await.unwrap();
    server.http.assert_redirects(links).await;
    let listed = list_all(&client, ListQuery { limit: Some(1000), ..ListQuery::default() }).await;
    assert_eq!(restored.links, listed.len() as u64, "{file}");
    let again = shorten_all(&client, links.iter().map(|link| &link.url)).await;
    assert_eq!(codes(&again), codes(links));
}

#[tokio::test]
async fn each_backup_taken_during_splits_holds_every_link_once() {
    let mut cluster = Cluster::start(&lab().await, 3, ONE_SHARD).await;
    let (client, lab) = (cluster.client(), cluster.lab().clone());
    let links = shorten_all(&client, urls("kept", 500)).await;
    let (traffic, mut backups) = (Traffic::start(&client), Vec::new());
    for shard in [0, 1, 0] {
        client.split_shard(shard).await.unwrap();
        while client.cluster().await.unwrap().shards[usize::from(shard)].split.is_some() {
            let (file, acknowledged) = (format!("{}.backup", backups.len()), traffic.made());
            cluster.cli(["backup", &file]).run().await.exits(0);
            backups.push((file, acknowledged));
        }
    }
    traffic.finish().await;
    cluster.kill_all();
    assert!(!backups.is_empty(), "no backup began during a split");
    // The later ones of a split are the likelier to have met its switch.
    for (file, acknowledged) in backups.iter().rev().step_by(backups.len().div_ceil(5)) {
        assert_restores(&lab, file, &[&links[..], acknowledged].concat()).await;
    }
}

#[tokio::test]
async fn a_folder_that_was_killed_just_after_splits_is_salvaged_whole() {
    let lab = lab().await;
    for engine in ["fjall", "sled"] {
        let mut server = Server::single(&lab, &[("shards", "1"), ("engine", engine)]).await;
        let (client, mut links) = (server.client(), Vec::new());
        for round in 0..2 {
            links.extend(shorten_all(&client, urls(&format!("before-{round}"), 100)).await);
            split_all(&client).await;
        }
        links.extend(shorten_all(&client, urls("after", 100)).await);
        // This split is cut off wherever it has got to.
        client.split_shard(0).await.unwrap();
        server.kill();
        lab.cli(["salvage", engine, "--data"]).arg(&server.data).run().await.exits(0);
        assert_restores(&lab, engine, &links).await;
    }
}
