//! Backing up a cluster, and restoring it into one of another shape.

use std::fs;
use std::path::{Path, PathBuf};

use linkraft_client::{Link, ListQuery, NewLink};
use linkraft_core::backup::{Decoder, Kind};
use linkraft_tests::links::{codes, list_all, shorten_all, url, urls};
use linkraft_tests::{ADMIN_KEY, Cluster, Server, Traffic, wait};
use serde_json::json;

use crate::{MANY_SHARDS, lab, single};

const OTHER_SHAPE: &[(&str, &str)] = &[("shards", "3"), ("engine", "fjall")];

async fn back_up(server: &Server, name: &str) -> PathBuf {
    server.cli(["backup", name]).run().await.exits(0);
    server.lab().path(name)
}

/// A new single node of another shard count and engine, holding the backup.
async fn restored(old: &Server, file: &Path) -> Server {
    let server = Server::single(old.lab(), OTHER_SHAPE).await;
    server.client().restore(file, drop).await.unwrap();
    server
}

async fn everything(server: &Server) -> Vec<Link> {
    let query = ListQuery { deleted: Some(true), limit: Some(1000), ..ListQuery::default() };
    list_all(&server.client(), query).await
}

#[tokio::test]
async fn a_backup_under_load_holds_every_write_acknowledged_before_it() {
    let mut old = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let (client, pages) = (old.client(), urls("kept", 2000));
    let gone = shorten_all(&client, urls("gone", 20)).await;
    for link in &gone {
        client.delete(&link.code).await.unwrap();
    }
    let links = shorten_all(&client, &pages).await;
    let mut traffic = Traffic::start(&client);
    traffic.goes_on().await;
    let acknowledged = traffic.made();
    let file = back_up(&old[1], "links.backup").await;
    traffic.finish().await;
    old.kill_all();

    let new = Cluster::start(old.lab(), 2, OTHER_SHAPE).await;
    new.cli(["restore"]).arg(file).run().await.exits(0);
    new[0].http.assert_redirects(&links).await;
    new[1].http.assert_redirects(&acknowledged).await;
    for link in &gone {
        new[1].http.follow(link).await.is(410);
    }
    assert_eq!(codes(&shorten_all(&new.client(), &pages).await), codes(&links));
    assert!(new.client().verify().await.unwrap().ok);
}

#[tokio::test]
async fn a_restore_brings_back_every_field_with_domains_keys_and_statistics() {
    let mut old = Server::single(&lab().await, &[("public-url", "https://s.example")]).await;
    let http = &old.http;
    http.add_domain(json!({"host": "go.example", "preset": "print", "aliases": ["g.example"]}))
        .await;
    let (_, reader) = http.add_key(json!({"name": "reader", "role": "read"})).await;
    let fields =
        json!({"domain": "go.example", "title": "Menu", "tags": ["food"], "max_visits": 2});
    let link = http.named_link("menu", fields).await;
    http.follow(&link).header("referer", "https://news.example/").await.is(302);
    for (code, query) in [("deleted", ""), ("purged", "?purge=true")] {
        http.named_link(code, json!({})).await;
        http.api("DELETE", &format!("/links/{code}{query}")).await.is(204);
    }
    old.stop().await;
    old.start().await;
    let file = back_up(&old, "links.backup").await;

    let mut new = Server::new(old.lab());
    new.set_flags(OTHER_SHAPE).flag("public-url", "https://s.example");
    let own_key = "the-new-clusters-own-key";
    new.set_env("LINKRAFT_ADMIN_KEY", own_key).start().await;
    let said = new.cli(["restore"]).arg(file).env("LINKRAFT_KEY", own_key).run().await.exits(0);
    assert!((said.stdout + &said.stderr).contains("reader"));
    new.restart().await;

    for key in [own_key, ADMIN_KEY, &reader] {
        new.http.api("GET", "/links").key(key).await.is(200);
    }
    assert_eq!(everything(&new).await, everything(&old).await);
    let stats = async |server: &Server| server.client().in_domain("go.example").stats("menu").await;
    assert_eq!(stats(&new).await.unwrap().referrers["news.example"], 1);
    assert_eq!(stats(&new).await, stats(&old).await);
    assert_eq!(new.http.api("GET", "/links?tag=food").await.json()["links"][0]["code"], "menu");
    new.http.visit("MENU").host("g.example").await.leads_to(&link.url);
    new.http.follow(&link).await.is(410);
}

#[tokio::test]
async fn claims_hold_where_their_links_land_in_another_shard() {
    let old = Server::single(&lab().await, &[("preset", "counter"), ("shards", "2")]).await;
    let deduped = |page| NewLink { dedupe: Some(true), ..NewLink::new(page) };
    let keyed = |page: String| NewLink { idempotency_key: Some(page.clone()), ..page.into() };
    let by_url: Vec<NewLink> = urls("deduped", 40).into_iter().map(deduped).collect();
    let all = [by_url.clone(), urls("keyed", 40).into_iter().map(keyed).collect()].concat();
    let links = shorten_all(&old.client(), all.clone()).await;

    let new = restored(&old, &back_up(&old, "links.backup").await).await;
    let client = new.client();
    assert_eq!(codes(&shorten_all(&client, all).await), codes(&links));

    for link in &links[..40] {
        client.delete(&link.code).await.unwrap();
    }
    let replacements = shorten_all(&client, by_url.clone()).await;
    assert!(codes(&replacements).iter().all(|code| !codes(&links).contains(code)));
    assert_eq!(codes(&shorten_all(&client, by_url).await), codes(&replacements));
    new.http.assert_redirects(&replacements).await;
}

#[tokio::test]
async fn codes_counted_after_the_backup_are_not_given_to_other_urls() {
    let old = Server::single(&lab().await, &[("preset", "print")]).await;
    shorten_all(&old.client(), urls("before", 10)).await;
    let file = back_up(&old, "links.backup").await;
    let lost = shorten_all(&old.client(), urls("after", 1000)).await;

    let new = restored(&old, &file).await;
    let made = shorten_all(&new.client(), urls("restored", 1000)).await;
    let lost = codes(&lost);
    assert!(made.iter().all(|link| link.code.len() == 5 && !lost.contains(&&*link.code)));
}

#[tokio::test]
async fn a_damaged_backup_or_a_cluster_with_links_is_refused_before_anything_is_written() {
    let old = single().await;
    shorten_all(&old.client(), urls("kept", 200)).await;
    let file = back_up(&old, "links.backup").await;
    let whole = fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;

    let new = Server::single(old.lab(), &[]).await;
    for (bytes, cause) in [
        (&whole[..whole.len() - 1], "truncated"),
        (&whole[..whole.len() / 2], "truncated"),
        (&flipped[..], "damaged"),
        (b"url,code\n", "not a Linkraft backup"),
    ] {
        new.cli(["restore"]).arg(old.lab().write("bad", bytes)).run().await.exits(1).says(cause);
    }
    assert_eq!(everything(&new).await, []);

    let own = new.http.named_link("own", json!({})).await;
    new.cli(["restore"]).arg(file).run().await.exits(1).says("links");
    assert_eq!(everything(&new).await, [own]);
}

#[tokio::test]
async fn an_interrupted_restore_answers_503_until_it_is_run_again() {
    let old = single().await;
    let links = shorten_all(&old.client(), urls("kept", 300)).await;
    let file = back_up(&old, "links.backup").await;
    let mut decoder = Decoder::default();
    decoder.push(&fs::read(&file).unwrap());
    let frames: Vec<_> = std::iter::from_fn(|| decoder.next_frame().unwrap()).collect();
    let payload = |kind| frames.iter().find(|frame| frame.kind == kind).unwrap().payload.clone();

    let mut new = Server::single(old.lab(), OTHER_SHAPE).await;
    let begun = new.http.api("POST", "/restore/begin").body(payload(Kind::Directory)).await.is(200);
    let records = format!("/restore/records?backup={}", begun.json()["backup"].as_str().unwrap());
    new.http.api("POST", &records).body(payload(Kind::Records)).await.is(204);
    new.kill().spawn();
    wait::until("the server is back", async || new.client().cluster().await.unwrap().restoring)
        .await;
    new.http.visit("unknown").await.is(503);
    new.http.follow(&links[0]).await.is(503);
    new.http.create(json!({"url": url("new")})).await.is_problem(503, "restoring");
    let another = back_up(&old, "another.backup").await;
    new.cli(["restore"]).arg(another).run().await.exits(1);

    new.client().restore(&file, drop).await.unwrap();
    assert_eq!(everything(&new).await.len(), links.len());
    new.http.assert_redirects(&links).await;

    // A rerun after the end must not bring back what has changed since.
    new.client().delete(&links[0].code).await.unwrap();
    assert!(new.client().restore(&file, drop).await.unwrap().started.finished);
    new.http.follow(&links[0]).becomes(410).await;
}

#[tokio::test]
async fn the_one_folder_left_after_a_lost_majority_gives_a_backup() {
    let mut old = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let pages = urls("kept", 300);
    let links = shorten_all(&old.client(), &pages).await;
    old.client().delete(&links[0].code).await.unwrap();
    // Each replica that can be compared has applied all of the above.
    assert!(old.client().verify().await.unwrap().ok);
    let salvage =
        |old: &Cluster| old.lab().cli(["salvage", "left.backup", "--data"]).arg(&old[2].data);
    salvage(&old).run().await.exits(1).says("locked");
    old.kill_all();
    salvage(&old).run().await.exits(0);

    let new = restored(&old[2], &old.lab().path("left.backup")).await;
    new.http.follow(&links[0]).await.is(410);
    new.http.assert_redirects(&links[1..]).await;
    assert_eq!(codes(&shorten_all(&new.client(), &pages[1..]).await), codes(&links[1..]));
}
