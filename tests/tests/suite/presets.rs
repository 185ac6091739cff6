//! The five ways to make a code, and code spaces that fill up.

use std::collections::HashSet;

use futures_util::future::join_all;
use linkraft_client::{Cause, Link, NewDomain, NewLink, Preset, Time};
use linkraft_core::alphabet::Alphabet;
use linkraft_core::snowflake;
use linkraft_tests::links::{codes, shorten_all, url, urls};
use linkraft_tests::{Cluster, Server, wait};
use serde_json::json;

use crate::{lab, single};

/// Adds a domain for each preset, and returns their hosts.
pub async fn add_one_of_each(server: &Server) -> Vec<String> {
    let client = server.client();
    let add = async |preset: &Preset| {
        client.add_domain(&NewDomain::new(format!("{preset}.example"), *preset)).await.unwrap().host
    };
    join_all(Preset::ALL.iter().map(add)).await
}

#[tokio::test]
async fn each_preset_makes_codes_of_its_own_shape() {
    let server = single().await;
    add_one_of_each(&server).await;
    let base62 = Alphabet::base62();
    for (preset, length, alphabet) in [
        ("hash", 7, base62.as_str()),
        ("counter", 7, base62.as_str()),
        ("private", 10, base62.as_str()),
        ("print", 5, "23456789abcdefghijkmnpqrstuvwxyz"),
        ("snowflake", 11, base62.as_str()),
    ] {
        let client = server.client().in_domain(&format!("{preset}.example"));
        let links = shorten_all(&client, urls("shape", 50)).await;
        for code in codes(&links) {
            assert!(code.len() == length && code.chars().all(|c| alphabet.contains(c)), "{code}");
        }
        let starts: HashSet<&str> = codes(&links).into_iter().map(|code| &code[..2]).collect();
        assert_eq!(starts.len() > 25, ["hash", "private", "print"].contains(&preset), "{preset}");

        let again = client.shorten(&links[0].url).await.unwrap();
        assert_eq!(again.code == links[0].code, preset == "hash", "{preset}");
        let deduped = NewLink { dedupe: Some(true), ..url("deduped").into() };
        let first = client.create(deduped.clone()).await.unwrap();
        let second = client.create(deduped).await.unwrap();
        assert!(first.is_new && !second.is_new && first.link.code == second.link.code, "{preset}");
    }
}

#[tokio::test]
async fn snowflake_codes_sort_by_time_and_tell_it() {
    let server = Server::single(&lab().await, &[("preset", "snowflake")]).await;
    let mut previous = String::new();
    for n in 0..20 {
        let before = Time::now();
        let code = server.http.new_link(json!({"url": url(n)})).await.code;
        let id = Alphabet::base62().decode(&code).unwrap().try_into().unwrap();
        let time = snowflake::Parts::of(id, snowflake::default_epoch()).time;
        assert!((before.millis()..=Time::now().millis()).contains(&time.millis()));
        assert!(code > previous);
        previous = code;
    }
}

#[tokio::test]
async fn no_preset_repeats_a_code_through_routers_that_are_killed_and_restarted() {
    let mut cluster = Cluster::start(&lab().await, 3, &[]).await;
    let hosts = add_one_of_each(&cluster[0]).await;
    let mut links: Vec<Link> = Vec::new();
    for round in 0..3 {
        let mut calls = Vec::new();
        for (place, server) in cluster.servers.iter().enumerate() {
            for host in &hosts {
                let client = server.client().in_domain(host);
                let pages = urls(&format!("{round}/{place}"), 40);
                calls.push(async move { (shorten_all(&client, &pages).await, pages) });
            }
        }
        for (made, pages) in join_all(calls).await {
            assert!(made.iter().map(|link| &link.url).eq(&pages));
            links.extend(made);
        }
        if round == 0 {
            cluster[0].kill();
        } else {
            cluster.kill_all();
        }
        cluster.start_all().await;
    }
    let distinct: HashSet<&str> = links.iter().map(|link| link.short_url.as_str()).collect();
    assert_eq!(distinct.len(), links.len());
    cluster[1].http.assert_redirects(&links).await;
}

#[tokio::test]
async fn a_counter_skips_a_long_run_of_imported_codes() {
    let server = Server::single(&lab().await, &[("preset", "counter")]).await;
    let client = server.client();
    let imported = |n| {
        let code = Alphabet::base62().encode(n, 7).to_string();
        NewLink { code: Some(code), ..url(n).into() }
    };
    let taken = shorten_all(&client, (0..3000).map(imported)).await;
    let mut made = vec![server.http.new_link(json!({"url": url("single")})).await];
    made.extend(shorten_all(&client, urls("counted", 20)).await);
    assert!(made.iter().all(|link| link.code > taken[2999].code), "{:?}", codes(&made));
    server.http.assert_redirects(&[&made, &taken[..50]].concat()).await;
}

#[tokio::test]
async fn a_full_code_space_is_a_clear_error_until_codes_are_made_longer() {
    // A claim's code must lie in the claim's shard, so with more shards one could fill up first.
    let server = Server::single(&lab().await, &[("shards", "1")]).await;
    let http = &server.http;
    for preset in ["counter", "print", "random", "hash"] {
        let host = format!("{preset}.example");
        let mut request = json!({"host": host, "alphabet": "abcd", "length": 2});
        // No private domain can be this small.
        request[if preset == "random" { "strategy" } else { "preset" }] = json!(preset);
        http.add_domain(request).await;
        let mut made: Vec<Link> = Vec::new();
        let refusal = loop {
            let answer = http.create(json!({"url": url(made.len()), "domain": host})).await;
            if answer.status != 201 || made.len() > 16 {
                break answer;
            }
            made.push(answer.parse());
        };
        assert!(refusal.is_problem(409, "code_space_full").contains("length"));
        // A counter reaches every code; a bounded number of draws may miss the last few.
        let least = if matches!(preset, "counter" | "print") { 16 } else { 13 };
        assert!((least..=16).contains(&made.len()), "{preset} made {}", made.len());
        let client = server.client().in_domain(&host);
        let results = client.shorten_many(urls("more", 20)).await;
        assert!(results.iter().any(|r| r.as_ref().is_err_and(|e| e.is(Cause::CodeSpaceFull))));
        wait::until("the domain shows that it is filling up", async || {
            client.domain(&host).await.unwrap().usage.is_some_and(|usage| usage.is_filling_up())
        })
        .await;

        let field = if preset == "hash" { "drawn_length" } else { "length" };
        http.api("PATCH", &format!("/domains/{host}")).json(json!({field: 8})).await.is(200);
        made.extend(shorten_all(&client, urls("longer", 20)).await);
        http.assert_redirects(&made).await;
    }
}
