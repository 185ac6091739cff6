//! Many domains on one cluster.

use linkraft_tests::links::url;
use linkraft_tests::{Cluster, Server, wait};
use serde_json::json;

use crate::{lab, single};

#[tokio::test]
async fn the_host_header_picks_the_domain() {
    let server = single().await;
    let http = &server.http;
    http.add_domain(json!({"host": "Go.Example", "aliases": ["bücher.example"]})).await;
    http.new_link(json!({"url": url("default"), "code": "x"})).await;
    let link = http.new_link(json!({"url": url("go"), "code": "x", "domain": "go.example"})).await;
    assert_eq!(link.short_url, format!("http://go.example:{}/x", server.listen.port()));

    for host in ["go.example", "GO.example:8443", "go.example.", "xn--bcher-kva.example"] {
        http.visit("x").host(host).await.leads_to(&url("go"));
    }
    for host in ["other.example", "www.go.example", "[::1]:8080"] {
        http.visit("x").host(host).await.leads_to(&url("default"));
    }
    http.named_link("only-default", json!({})).await;
    http.visit("only-default").host("go.example").await.is(404);
    assert_eq!(http.api("GET", "/links/x?domain=go.example").await.json()["url"], url("go"));
}

#[tokio::test]
async fn a_host_belongs_to_one_domain() {
    let server = Server::single(&lab().await, &[("public-url", "https://s.example")]).await;
    let http = &server.http;
    http.add_domain(json!({"host": "go.example", "aliases": ["old.example"]})).await;
    for request in [
        json!({"host": "s.example"}),
        json!({"host": "old.example"}),
        json!({"host": "go.example", "preset": "print"}),
        json!({"host": "new.example", "aliases": ["go.example"]}),
    ] {
        http.api("POST", "/domains").json(request).await.is_problem(409, "conflict");
    }
    assert_eq!(server.client().domains().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_change_that_would_strand_links_is_refused() {
    let server = single().await;
    let http = &server.http;
    http.add_domain(json!({"host": "go.example", "aliases": ["old.example"]})).await;
    http.named_link("menu", json!({"domain": "go.example"})).await;
    let before = server.client().domain("go.example").await.unwrap();
    let edit = |patch| http.api("PATCH", "/domains/go.example").json(patch);
    for patch in [
        json!({"length": 8}),
        json!({"strategy": "counter"}),
        json!({"alphabet": "base36"}),
        json!({"ignore_case": true}),
        json!({"aliases": []}),
    ] {
        edit(patch).await.is_problem(409, "conflict");
    }
    let after = server.client().domain("go.example").await.unwrap();
    assert_eq!((after.length, after.aliases), (before.length, before.aliases));

    let mail = json!({"url": "mailto:a@example.com", "domain": "go.example"});
    http.create(mail.clone()).await.is_problem(422, "invalid_url");
    edit(json!({"schemes": ["javascript"]})).await.is_problem(422, "invalid_value");
    edit(json!({"schemes": ["mailto"]})).await.is(200);
    http.follow(&http.new_link(mail).await).await.leads_to("mailto:a@example.com");
}

#[tokio::test]
async fn a_domain_that_ignores_case_keeps_imported_codes_as_spelled() {
    let server = Server::single(&lab().await, &[("preset", "print")]).await;
    let http = &server.http;
    let drawn = http.new_link(json!({"url": url("drawn")})).await;
    http.visit(&drawn.code.to_uppercase()).await.leads_to(&drawn.url);

    assert_eq!(http.named_link("Menu", json!({})).await.code, "menu");
    assert_eq!(http.named_link("MENU", json!({"imported": true})).await.code, "MENU");
    http.visit("mEnU.").await.leads_to(&url("Menu"));
    http.visit("MENU").await.leads_to(&url("MENU"));
}

#[tokio::test]
async fn every_router_knows_a_domain_once_it_is_added() {
    let cluster = Cluster::start(&lab().await, 3, &[]).await;
    cluster[0].http.named_link("x", json!({})).await;
    for n in 0..3 {
        let host = format!("d{n}.example");
        cluster[n].http.add_domain(json!({"host": host})).await;
        for server in &cluster.servers {
            server.http.visit("x").host(&host).decided().await.is(404);
        }
    }
}

#[tokio::test]
async fn a_router_that_has_only_just_started_knows_a_domain_once_it_is_added() {
    let mut cluster = Cluster::start(&lab().await, 1, &[]).await;
    cluster[0].http.named_link("x", json!({})).await;
    for n in 1..=4 {
        // A visit is held until the router serves, so no time is lost between that and the next step.
        let first_visit = cluster.add_router().spawn().http.visit("x");
        wait::until("it serves", async || {
            first_visit.clone().try_send().await.is_ok_and(|answer| answer.status == 302)
        })
        .await;
        let host = format!("d{n}.example");
        cluster[0].http.add_domain(json!({"host": host})).await;
        cluster[n].http.visit("x").host(&host).decided().await.is(404);
    }
}
