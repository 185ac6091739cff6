//! What a restore does about the time since its backup: counters, dry runs and what it prints.

use std::collections::BTreeSet;

use linkraft_client::{RestoreStarted, Time};
use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::{Lab, Server, fixtures};
use serde_json::json;

use crate::{lab, single};

const ONE_SHARD: &[(&str, &str)] = &[("shards", "1")];
const PRINT_CODES: u64 = 33_554_432;

async fn restored(lab: &Lab, file: &str) -> (Server, RestoreStarted) {
    let server = Server::single(lab, ONE_SHARD).await;
    let started = server.client().restore(&lab.path(file), drop).await.unwrap().started;
    (server, started)
}

/// Adds the domain where it is missing, and gives the short URLs of new links, without their ports.
async fn hand_out(server: &Server, presets: &[&str]) -> Vec<String> {
    let mut short_urls = Vec::new();
    for preset in presets {
        let host = format!("{preset}.example");
        if server.client().domain(&host).await.is_err() {
            server.http.add_domain(json!({"host": host, "preset": preset})).await;
        }
        let links = shorten_all(&server.client().in_domain(&host), urls(&server.name, 3)).await;
        short_urls.extend(links.iter().map(|link| format!("{host}/{}", link.code)));
    }
    short_urls
}

/// Two restores of `print` meet by chance, here about once in 40,000 runs.
#[tokio::test]
async fn two_restores_of_one_backup_give_out_different_codes() {
    let old = Server::single(&lab().await, ONE_SHARD).await;
    let presets = ["counter", "print"];
    let mut given = hand_out(&old, &presets).await;
    old.cli(["backup", "saved"]).run().await.exits(0);
    for _ in 0..2 {
        given.extend(hand_out(&restored(old.lab(), "saved").await.0, &presets).await);
    }
    assert_eq!(given.iter().collect::<BTreeSet<_>>().len(), 18, "{given:?}");
}

#[tokio::test]
async fn a_domain_that_the_backup_lacks_starts_past_its_lost_codes_through_any_number_of_restores()
{
    let lab = lab().await;
    let mut server = Server::single(&lab, &[("shards", "1"), ("preset", "print")]).await;
    let (mut given, mut last_counted) = (BTreeSet::new(), String::new());
    for _ in 0..4 {
        server.http.new_link(json!({"url": url(&server.name)})).await;
        server.cli(["backup", "saved"]).run().await.exits(0);
        let lost = hand_out(&server, &["counter", "print"]).await;
        assert!(lost[0] > last_counted, "{lost:?} after {last_counted}");
        last_counted = lost[2].clone();
        lost.into_iter().for_each(|short_url| assert!(given.insert(short_url)));
        server = restored(&lab, "saved").await.0;
    }
    // Each restore takes between 1/256 and 1/50 of a space.
    let used = server.client().domain("default").await.unwrap().usage.unwrap().used;
    assert!((4.0 / 256.0..4.0 / 50.0).contains(&used), "{used}");
}

#[tokio::test]
async fn the_margin_grows_with_the_backups_age() {
    let lab = lab().await;
    lab.write("old", fixtures::read("cluster.backup"));
    let before = Time::now();
    let (server, started) = restored(&lab, "old").await;
    let least_age_secs = (before.millis() - started.taken_at.millis()) as u64 / 1000;
    assert!(least_age_secs > 600 && started.age_secs >= least_age_secs, "{started:?}");

    let leap = started.counters.iter().find(|leap| leap.domain == "print-a.example").unwrap();
    assert_eq!((leap.floor, leap.per_day), (131_072, 9_193));
    let margin = 131_072 + (9_193 * started.age_secs).div_ceil(86_400);
    assert!(leap.margin == margin || leap.margin > PRINT_CODES / 2 - 10_000, "{leap:?}");
    assert!((leap.margin..leap.margin + PRINT_CODES / 64).contains(&leap.skipped));
    let used = server.client().domain("print-a.example").await.unwrap().usage.unwrap().used;
    assert!(used >= leap.skipped as f64 / PRINT_CODES as f64 && used + leap.left > 0.999_999);

    let again = server.client().restore(&lab.path("old"), drop).await.unwrap().started;
    assert_eq!(again.counters, started.counters);
}

#[tokio::test]
async fn a_restored_domain_without_links_can_move_to_a_smaller_space() {
    let old = Server::single(&lab().await, &[("shards", "1"), ("preset", "counter")]).await;
    old.cli(["backup", "saved"]).run().await.exits(0);
    let (server, _) = restored(old.lab(), "saved").await;
    server.http.edit_domain("default", json!({"preset": "print"})).await.is(200);
    assert_eq!(server.client().shorten(url("a")).await.unwrap().code.len(), 5);
    let used = server.client().domain("default").await.unwrap().usage.unwrap().used;
    assert!((1.0 / 256.0..1.0 / 50.0).contains(&used), "{used}");
}

#[tokio::test]
async fn a_dry_run_says_what_a_restore_undoes_and_skips_and_changes_nothing() {
    let old = Server::single(&lab().await, &[("preset", "print")]).await;
    old.http.add_key(json!({"name": "revived", "role": "read"})).await;
    let link = old.http.named_link("x", json!({})).await;
    old.cli(["backup", "saved"]).run().await.exits(0);
    old.cli(["restore", "--dry-run", "saved"]).run().await.exits(1).says("not empty");

    let new = Server::single(old.lab(), &[]).await;
    // The shards remember this change, and must still take the links of the restored domain.
    new.http.edit_domain("default", json!({"preset": "counter"})).await.is(200);
    new.http.add_domain(json!({"host": "dropped.example"})).await;
    let (_, key) = new.http.add_key(json!({"name": "doomed", "role": "read"})).await;
    let before = new.client().domains().await.unwrap();
    old.lab().write("cut", &std::fs::read(old.lab().path("saved")).unwrap()[..100]);
    new.cli(["restore", "--dry-run", "cut"]).run().await.exits(1).says("truncated");

    let planned = new.cli(["restore", "--dry-run", "saved"]).run().await.exits(0).stdout;
    assert_eq!(new.client().domains().await.unwrap(), before);
    new.http.visit("x").await.is(404);
    new.http.api("GET", "/links").key(&key).await.is(200);

    let done = new.cli(["restore", "saved"]).run().await.exits(0).stdout;
    assert!(planned.contains("would restore 1 link") && done.contains("Restored 1 link"));
    for said in [planned, done] {
        for part in [
            "undoes",
            "catch_all",
            "dropped.example",
            "doomed",
            "revived",
            "131,072",
            "9,193",
            "assumes",
        ] {
            assert!(said.contains(part), "no {part} in {said}");
        }
    }
    new.http.api("GET", "/links").key(&key).await.is(401);
    let made = new.http.new_link(json!({"url": url("new")})).await;
    new.http.assert_redirects(&[link, made]).await;
}

#[tokio::test]
async fn a_backup_goes_through_standard_output_and_input() {
    let old = single().await;
    let links = shorten_all(&old.client(), urls("kept", 50)).await;
    let saved = old.cli(["backup", "-"]).run().await.exits(0).says("Saved 50 links");
    assert!(!old.lab().path("-").exists());
    let new = Server::single(old.lab(), &[]).await;
    new.cli(["restore", "-"]).stdin(saved.bytes).run().await.exits(0);
    new.http.assert_redirects(&links).await;
}

#[tokio::test]
async fn a_restore_does_not_put_the_default_domain_under_another_domains_host() {
    let old = single().await;
    old.http.add_domain(json!({"host": "go.example"})).await;
    old.http.new_link(json!({"url": url("other"), "code": "x", "domain": "go.example"})).await;
    old.cli(["backup", "saved"]).run().await.exits(0);
    let new = Server::single(old.lab(), &[("public-url", "https://go.example")]).await;
    new.cli(["restore", "saved"]).run().await.exits(0);
    let link = new.http.named_link("x", json!({})).await;
    new.http.open(&link.short_url).await.leads_to(&link.url);
}
