//! What goes on while one read of the store waits for the disk.

use futures_util::future::join_all;
use linkraft_core::shard::point;
use linkraft_tests::faults::{Fault, Shim};
use linkraft_tests::links::url;
use linkraft_tests::{Answer, Call, Server, wait};
use serde_json::json;

use crate::lab;

/// Enough that the two shards' links lie in many blocks.
const LINKS: usize = 400;

/// Codes that start with `prefix` and belong to one of two shards.
fn codes_in(shard: u64, prefix: &str) -> impl Iterator<Item = String> {
    let codes = (0..).map(move |number| format!("{prefix}{number}"));
    codes.filter(move |code| point(0, code) >> 63 == shard)
}

fn first_in(shard: u64, prefix: &str) -> String {
    codes_in(shard, prefix).next().unwrap()
}

/// A node with two shards, whose links are all on the disk and in none of its caches.
async fn cold_node() -> (Server, Shim) {
    let mut node = Server::single(&lab().await, &[("shards", "2")]).await;
    let codes = [0, 1].into_iter().flat_map(|shard| codes_in(shard, "old").take(LINKS));
    let links: Vec<_> = codes.map(|code| json!({"url": url(&code), "code": code})).collect();
    node.http.api("POST", "/links/batch").json(json!({"links": links})).await.is(200);
    node.stop().await;
    let shim = Shim::new(node.lab());
    for (name, value) in shim.variables(&node) {
        node.set_env(name, value);
    }
    node.start().await;
    // Whatever the node reads only once is read now.
    for shard in [0, 1] {
        node.http.named_link(&first_in(shard, "first"), json!({})).await;
    }
    (node, shim)
}

/// Sends `call`, and holds its read of the store up for as long as `meanwhile` takes.
async fn held_up(shim: &Shim, call: Call, meanwhile: impl Future) -> Answer {
    shim.arm(&Fault::first("slow", "state/keyspaces/*/tables/*"));
    let hold = async {
        wait::until("a read waits for the disk", async || shim.has_fired()).await;
        meanwhile.await;
        shim.reset();
    };
    tokio::join!(call.decided(), hold).0
}

#[tokio::test]
async fn a_read_that_waits_for_the_disk_holds_up_no_write_and_no_other_shard() {
    let (node, shim) = cold_node().await;
    let (http, slow) = (&node.http, first_in(0, "old"));
    let codes: Vec<_> = [0, 1].iter().flat_map(|&shard| codes_in(shard, "new").take(20)).collect();
    let others = async {
        join_all(codes.iter().map(|code| http.named_link(code, json!({})))).await;
        http.edit(&slow, json!({"title": "edited meanwhile"})).await.is(200);
        http.api("GET", &format!("/links/{}", first_in(1, "old"))).await.is(200);
    };
    let read = held_up(&shim, http.api("GET", &format!("/links/{slow}")), others).await;
    assert_eq!(read.is(200).json()["url"], url(&slow));
}

#[tokio::test]
async fn an_edit_that_waits_for_the_disk_holds_up_no_other_shard() {
    let (node, shim) = cold_node().await;
    let (http, slow) = (&node.http, first_in(0, "old"));
    let others = async {
        http.named_link(&first_in(1, "new"), json!({})).await;
        http.api("GET", &format!("/links/{}", first_in(1, "old"))).await.is(200);
    };
    let edit = held_up(&shim, http.edit(&slow, json!({"title": "slow"})), others).await;
    assert_eq!(edit.is(200).json()["title"], "slow");
}
