//! The folders and the backup that release 0.1.0 left give the answers that it gave.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use linkraft_tests::fixtures::{self, Answers, Files, OLD_FORMAT, PeerAddresses};
use linkraft_tests::{Cluster, Lab, Server, wait};
use serde_json::json;

use crate::lab;

async fn engines(server: &Server) -> Vec<String> {
    let nodes = server.client().cluster().await.unwrap().nodes;
    nodes.into_iter().map(|node| node.engine.unwrap()).collect()
}

async fn assert_upgrades(fixture: &str, flags: &[(&str, &str)], engine: &str) {
    let mut server = fixtures::single(&lab().await, fixture);
    assert_eq!(fixtures::identity(&server)["engine"], fixture);
    server.set_flags(flags).start().await;
    let identity = fixtures::identity(&server);
    assert!(identity["format"].as_u64().unwrap() > OLD_FORMAT, "{identity}");
    assert_eq!(identity["engine"], engine);
    assert_eq!(engines(&server).await, [engine]);
    assert!(!server.data.join("upgrade").exists());
    Answers::of(fixture, &server).assert_all().await;
}

#[tokio::test]
async fn a_sled_folder_becomes_fjall() {
    assert_upgrades("sled", &[], "fjall").await;
}

#[tokio::test]
async fn a_sled_folder_stays_sled_when_asked() {
    assert_upgrades("sled", &[("engine", "sled")], "sled").await;
}

#[tokio::test]
async fn a_fjall_folder_stays_fjall() {
    assert_upgrades("fjall", &[], "fjall").await;
}

#[tokio::test]
async fn the_first_create_after_an_upgrade_cannot_take_an_old_links_spelling() {
    let mut server = fixtures::single(&lab().await, "fjall");
    server.spawn();
    let other =
        json!({"domain": "print-a.example", "code": "keptcase-a", "url": "https://example.com/"});
    let create = server.http.create(other);
    let decided = async || create.clone().try_send().await.ok().filter(|it| it.status < 500);
    let answer = wait::within(wait::PATIENCE, decided).await.expect("the server answers");
    answer.is_problem(409, "code_taken");
}

#[tokio::test]
async fn a_later_start_migrates_nothing_and_keeps_the_engine() {
    let mut server = fixtures::single(&lab().await, "sled");
    server.flag("engine", "sled").start().await;
    assert!(server.log().contains("upgrad"), "{}", server.log());
    let stores = |server: &Server| {
        ["log", "state"].map(|store| server.data.join(store).metadata().unwrap().ino())
    };
    let upgraded = (stores(&server), fixtures::identity(&server));

    server.flags.clear();
    server.restart().await;
    Answers::of("sled", &server).assert_retries().await;
    server.stop().await;
    assert!(!server.log().contains("upgrad"), "{}", server.log());
    server.start().await;
    assert_eq!((stores(&server), fixtures::identity(&server)), upgraded);
    Answers::of("sled", &server).assert_all().await;
}

#[tokio::test]
async fn an_admin_key_that_was_recovered_before_the_upgrade_works() {
    let mut server = fixtures::single(&lab().await, "sled");
    fixtures::unpack("recovery", &server.data);
    let key = std::fs::read_to_string(server.data.join("admin.key")).unwrap();
    server.start().await;
    assert_eq!(std::fs::read_to_string(server.data.join("admin.key")).unwrap(), key);
    let me = server.http.api("GET", "/me").key(key.trim()).becomes(200).await.json();
    assert_eq!(me["role"], "admin");
}

async fn assert_verifies(cluster: &Cluster) {
    cluster.cli(["cluster", "verify"]).run().await.exits(0);
}

#[tokio::test]
async fn a_killed_cluster_agrees_with_itself_wherever_its_checkpoints_were() {
    let (lab, addresses) = (lab().await, PeerAddresses::take().await);
    let mut cluster = addresses.cluster(&lab);
    cluster.start_all().await;
    assert_eq!(engines(&cluster[0]).await, ["fjall"; 3]);
    assert_verifies(&cluster).await;
    Answers::of("cluster", &cluster[3]).assert_all().await;
    assert_verifies(&cluster).await;
}

#[tokio::test]
async fn the_replica_that_was_behind_catches_up_on_its_old_engine_and_serves() {
    let (lab, addresses) = (lab().await, PeerAddresses::take().await);
    let mut cluster = addresses.cluster(&lab);
    cluster[2].flag("engine", "sled");
    // Of these two, only node 2 has the last two rounds of writes, and has them in its log alone.
    cluster[1].spawn();
    cluster[2].start().await;
    Answers::of("cluster", &cluster[2]).assert_retries().await;

    cluster.start_all().await;
    assert_eq!(engines(&cluster[0]).await, ["fjall", "fjall", "sled"]);
    assert_verifies(&cluster).await;
    cluster[1].stop().await;
    Answers::of("cluster", &cluster[2]).assert_all().await;
}

async fn assert_restores(lab: &Lab, backup: &Path, fixture: &str) {
    let server = Server::single(lab, &[]).await;
    server.cli(["restore"]).arg(backup).run().await.exits(0);
    Answers::of(fixture, &server).kept_by_a_backup().assert_all().await;
}

#[tokio::test]
async fn a_backup_restores_into_another_number_of_shards() {
    let lab = lab().await;
    assert_restores(&lab, &lab.write("backup", fixtures::read("cluster.backup")), "cluster").await;
}

#[tokio::test]
async fn a_folder_is_salvaged_and_left_as_it_was() {
    let lab = lab().await;
    for (fixture, folder) in [("sled", "sled"), ("fjall", "fjall"), ("cluster", "node-2")] {
        fixtures::unpack(fixture, lab.folder());
        let (data, backup) = (lab.path(folder), lab.path(&format!("{fixture}.backup")));
        let before = Files::under(&data);
        lab.cli(["salvage", "--data"]).arg(&data).arg(&backup).run().await.exits(0);
        Files::under(&data).assert_same_as(&before);
        assert_restores(&lab, &backup, fixture).await;
    }
}
