//! The folders and peers that this release cannot work with are refused, truthfully and unharmed.

use std::fs;

use linkraft_tests::fixtures::{self, Files, PeerAddresses, assert_spares_the_folder};
use linkraft_tests::{Cluster, Server, wait};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::{lab, single};

/// How 0.1.0 opens a connection, and answers one: its magic, and protocol versions 1 to 1.
const OLD_PREAMBLE: &[u8] = b"LKRF\x01\x01";
const NOISE_MESSAGE: [u8; 48] = [7; 48];
const REFUSED: u8 = 1;

#[tokio::test]
async fn a_damaged_folder_is_not_upgraded_and_is_left_as_it_was() {
    let lab = lab().await;
    type Damage = fn(&mut Vec<u8>);
    let (overwrite, halve): (Damage, Damage) =
        (|bytes| bytes.fill(0x55), |bytes| bytes.truncate(bytes.len() / 2));
    for (engine, part, damage) in [
        ("sled", "/slabs/", overwrite),
        ("sled", "/metadata/", overwrite),
        ("sled", "log/0.jnl", halve),
        ("fjall", "state/keyspaces/1/tables/", overwrite),
        ("fjall", "log/0.jnl", halve),
        ("fjall", "directory", halve),
    ] {
        println!("{engine}, with damage in {part}");
        let mut server = fixtures::single(&lab, engine);
        let sound = Files::under(&server.data);
        for file in sound.filled().filter(|file| file.to_str().unwrap().contains(part)) {
            let mut bytes = fs::read(server.data.join(file)).unwrap();
            damage(&mut bytes);
            fs::write(server.data.join(file), bytes).unwrap();
        }
        let before = Files::under(&server.data);
        let message = server.refuses_to_start().await;
        assert!(message.contains("damaged"), "{message}");
        Files::under(&server.data).assert_same_as(&before);
    }
}

#[tokio::test]
async fn a_sled_folder_that_lost_leaves_to_a_failed_read_is_refused_and_does_not_hang() {
    let mut server = fixtures::single(&lab().await, "sled");
    // A snapshot with a good checksum that lacks most records is what such a read left in 0.1.0.
    let metadata = server.data.join("state/0/metadata");
    let (log, snapshot) = ("log_0000000000000007", "snapshot_0000000000000006");
    fs::copy(metadata.join(log), metadata.join(snapshot)).unwrap();
    let before = Files::under(&server.data);
    let message = server.refuses_to_start().await;
    assert!(message.contains("damaged") && message.contains("leaves"), "{message}");
    Files::under(&server.data).assert_same_as(&before);
}

#[tokio::test]
async fn a_folder_of_a_newer_format_is_refused_with_both_versions_and_is_not_called_damaged() {
    let mut server = single().await;
    server.stop().await;
    let mut identity = fixtures::identity(&server);
    let own = identity["format"].as_u64().unwrap();
    (identity["format"], identity["a_later_field"]) = (json!(77), json!(true));
    fs::write(server.data.join("linkraft.json"), identity.to_string()).unwrap();
    let before = Files::under(&server.data);

    let salvage = server.lab().cli(["salvage", "backup", "--data"]).arg(&server.data);
    for message in [salvage.run().await.exits(1).stderr, server.refuses_to_start().await] {
        let message = message.replace(server.data.to_str().unwrap(), "");
        let words: Vec<_> = message.split([' ', ',', '.']).collect();
        let is_named = |version: u64| words.contains(&version.to_string().as_str());
        assert!(message.contains("version") && is_named(77) && is_named(own), "{message}");
        assert_spares_the_folder(&message);
    }
    Files::under(&server.data).assert_same_as(&before);
}

async fn names_the_old_release(server: &Server) {
    // The line that a server starts with has its own release.
    let is_refusal = |line: &str| line.contains("0.1.0") && line.contains("WARN");
    wait::until("the log names 0.1.0", async || server.log().lines().any(is_refusal)).await;
}

#[tokio::test]
async fn a_call_from_a_0_1_0_peer_is_refused_by_name() {
    let cluster = Cluster::start(&lab().await, 1, &[]).await;
    let mut stream = TcpStream::connect(cluster[0].peer_listen.unwrap()).await.unwrap();
    stream.write_all(&[OLD_PREAMBLE, &NOISE_MESSAGE, b"\r\n\r\n"].concat()).await.unwrap();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).await.unwrap();
    // From this, 0.1.0 logs that the versions do not overlap.
    assert!(matches!(answer[..], [b'L', b'K', b'R', b'F', 2..=255, _, REFUSED]), "{answer:?}");
    names_the_old_release(&cluster[0]).await;
}

/// Does `work` while `old_peer` answers each connection as 0.1.0 does.
async fn beside<T>(old_peer: TcpListener, work: impl Future<Output = T>) -> T {
    let answering = async {
        loop {
            let (mut stream, _) = old_peer.accept().await.unwrap();
            let mut opening = [0; OLD_PREAMBLE.len() + NOISE_MESSAGE.len() + 4];
            stream.read_exact(&mut opening).await.unwrap();
            stream.write_all(&[OLD_PREAMBLE, &[REFUSED]].concat()).await.unwrap();
        }
    };
    tokio::select! {
        done = work => done,
        never = answering => never,
    }
}

#[tokio::test]
async fn joining_a_0_1_0_cluster_is_refused_by_name() {
    let mut server = Server::new(&lab().await);
    let old_peer = TcpListener::bind("127.0.0.1:0").await.unwrap();
    server.listen_for_peers().flag("join", old_peer.local_addr().unwrap());
    let message = beside(old_peer, server.refuses_to_start()).await;
    assert!(message.lines().last().unwrap().contains("0.1.0"), "{message}");
    assert_spares_the_folder(&message);
}

#[tokio::test]
async fn a_node_names_a_member_that_still_runs_0_1_0_and_starts_once_that_is_upgraded() {
    let (lab, addresses) = (lab().await, PeerAddresses::take().await);
    let mut cluster = addresses.cluster(&lab);
    let old_peer = TcpListener::bind(cluster[1].peer_listen.unwrap()).await.unwrap();
    let before = Files::under(&cluster[0].data);
    beside(old_peer, async {
        names_the_old_release(cluster[0].spawn()).await;
        cluster[0].http.get("/-/ready").await.is(503);
        Files::under(&cluster[0].data).assert_same_as(&before);
    })
    .await;
    cluster.start_all().await;
}
