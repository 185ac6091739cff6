//! Changing or removing a domain that has never had a link, and creates that race with that.

use std::time::Duration;

use linkraft_client::{DomainInfo, Link};
use linkraft_tests::links::url;
use linkraft_tests::{ADMIN_KEY, Cluster, Server, raw};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{lab, single};

fn create_in(domain: &str) -> Value {
    json!({"url": url(domain), "domain": domain})
}

#[tokio::test]
async fn every_setting_can_change_until_the_first_link() {
    let server = single().await;
    let http = &server.http;
    http.add_domain(json!({"host": "og.example", "aliases": ["typo.example"]})).await;
    // A create that is refused is no link.
    let expired = json!({"url": url("a"), "domain": "og.example", "max_visits": 0});
    http.create(expired).await.is(422);
    for patch in [
        json!({"preset": "snowflake", "epoch": "2020-01-01T00:00:00Z"}),
        json!({"strategy": "counter", "alphabet": "abcdefgh", "length": 9, "scatter": true}),
        json!({"length": 4, "ignore_case": true, "aliases": ["right.example"]}),
    ] {
        let changed = http.edit_domain("og.example", patch.clone()).await.is(200).json();
        patch.as_object().unwrap().iter().for_each(|(field, to)| assert_eq!(&changed[field], to));
    }
    let edit =
        "domain edit og.example --rename go.example --preset print --remove-alias right.example";
    let domain = server.cli(edit.split(' ')).arg("--json").run().await.exits(0).json();
    assert_eq!((&domain["aliases"], &domain["usage"]["links"]), (&json!([]), &json!(0)));

    let link = http.new_link(create_in("go.example")).await;
    assert_eq!(link.code.len(), 5);
    http.visit(&link.code.to_uppercase()).host("go.example").await.leads_to(&link.url);
    http.open(&link.short_url).await.leads_to(&link.url);
    for freed in ["og.example", "typo.example", "right.example"] {
        http.add_domain(json!({"host": freed})).await;
    }

    // Even a purged link keeps its code.
    let path = format!("/links/{}?domain=go.example&purge=true", link.code);
    http.api("DELETE", &path).await.is(204);
    for patch in [json!({"preset": "hash"}), json!({"host": "b.example"}), json!({"length": 4})] {
        http.edit_domain("go.example", patch).await.is_problem(409, "conflict");
    }
    http.remove_domain("go.example").await.is_problem(409, "conflict");
    http.edit_domain("go.example", json!({"preset": "print", "length": 6})).await.is(200);
}

#[tokio::test]
async fn the_default_domains_preset_can_be_put_right() {
    let mut server = single().await;
    server.cli(["domain", "edit", "default", "--preset", "private"]).run().await.exits(0);
    server.restart().await;
    assert_eq!(server.client().shorten(url("a")).await.unwrap().code.len(), 10);
    assert_eq!(server.client().domain("default").await.unwrap().miss_limit, 60);
    server.cli(["domain", "edit", "default", "--preset", "hash"]).run().await.exits(1);
}

#[tokio::test]
async fn a_removed_domain_leaves_neither_its_hosts_nor_its_keys() {
    let mut server = single().await;
    let http = &server.http;
    http.add_domain(json!({"host": "typo.example", "aliases": ["alias.example"]})).await;
    http.add_domain(json!({"host": "later.example"})).await;
    let later = http.new_link(create_in("later.example")).await;
    let (_, tied) =
        http.add_key(json!({"name": "own", "role": "admin", "domain": "typo.example"})).await;
    let (_, writer) = http.add_key(json!({"name": "writer", "role": "write"})).await;
    for key in [&tied, &writer] {
        http.remove_domain("typo.example").key(key).await.is_problem(403, "forbidden");
    }
    for host in ["default", "alias.example", "later.example"] {
        http.remove_domain(host).await.is_problem(409, "conflict");
    }

    let said = server.cli(["domain", "remove", "typo.example"]).run().await.exits(0).stdout;
    assert!(said.contains("revoked") && said.contains("own"), "{said}");
    http.remove_domain("typo.example").await.is_problem(404, "not_found");
    http.create(create_in("typo.example")).await.is_problem(422, "unknown_domain");
    server.restart().await;

    let http = &server.http;
    let hosts = server.client().domains().await.unwrap().into_iter().map(|domain| domain.host);
    assert_eq!(hosts.collect::<Vec<_>>(), ["default", "later.example"]);
    http.add_domain(json!({"host": "typo.example", "aliases": ["alias.example"]})).await;
    http.api("GET", "/links").key(&tied).await.is_problem(401, "unauthorized");
    let again = http.new_link(create_in("typo.example")).await;
    http.assert_redirects(&[later, again]).await;
}

#[tokio::test]
async fn a_retry_gets_its_first_answer_whatever_has_become_of_the_domain() {
    let server = single().await;
    let http = &server.http;
    http.add_domain(json!({"host": "a.example"})).await;
    let rename = http.edit_domain("a.example", json!({"host": "b.example"})).idempotency_key("1");
    let remove = http.remove_domain("b.example").idempotency_key("2");
    for _ in 0..2 {
        assert_eq!(rename.clone().await.is(200).json()["host"], "b.example");
        remove.clone().await.is(204);
    }
    http.add_domain(json!({"host": "b.example"})).await;
    remove.clone().await.is(204);
    let link = http.new_link(create_in("b.example")).await;
    remove.await.is(204);
    http.follow(&link).await.leads_to(&link.url);
}

async fn create_across(server: &Server, domain: &str, change: impl Future) -> raw::Response {
    send_across(server, create_in(domain), change).await
}

/// Makes a create whose copy of the directory is from before `change`: the router has admitted the
/// request, and asks for its body only once `change` has ended.
pub async fn send_across(server: &Server, create: Value, change: impl Future) -> raw::Response {
    let body = create.to_string();
    let head = raw::post_head("/links", ADMIN_KEY, body.len())
        .replace("\r\n\r\n", "\r\nExpect: 100-continue\r\nConnection: close\r\n\r\n");
    let mut stream = TcpStream::connect(server.listen).await.unwrap();
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut asked = *b"HTTP/1.1 100 Continue\r\n\r\n";
    stream.read_exact(&mut asked).await.unwrap();
    assert!(asked.starts_with(b"HTTP/1.1 100"));
    change.await;
    stream.write_all(body.as_bytes()).await.unwrap();
    raw::read_all(stream).await.unwrap().remove(0)
}

#[tokio::test]
async fn a_create_that_began_before_a_change_is_not_stored_under_the_old_settings() {
    let server = single().await;
    let http = &server.http;
    for host in ["gone.example", "other.example"] {
        http.add_domain(json!({"host": host, "preset": "counter"})).await;
    }
    let removal = async { http.remove_domain("gone.example").await.is(204) };
    assert_eq!(create_across(&server, "gone.example", removal).await.status(), 422);
    let to_print = json!({"preset": "print"});
    let change = async { http.edit_domain("other.example", to_print).await.is(200) };
    assert_eq!(create_across(&server, "other.example", change).await.status(), 503);

    assert_eq!(http.api("GET", "/links").await.json()["links"], json!([]));
    assert_eq!(http.new_link(create_in("other.example")).await.code.len(), 5);
}

#[tokio::test]
async fn a_change_that_fails_after_the_shards_agreed_holds_no_create_up() {
    let server = single().await;
    let http = &server.http;
    for host in ["a.example", "b.example"] {
        http.add_domain(json!({"host": host})).await;
    }
    let clash = json!({"preset": "print", "aliases": ["b.example"]});
    let failure = async { http.edit_domain("a.example", clash).await.is_problem(409, "conflict") };
    assert_eq!(create_across(&server, "a.example", failure).await.status(), 201);
}

#[tokio::test]
async fn a_router_that_slept_through_a_removal_finds_the_hosts_new_domain() {
    let mut cluster = crate::one_shard_and_a_router().await;
    let (node, router) = (cluster[0].http.clone(), cluster[1].http.clone());
    node.add_domain(json!({"host": "go.example"})).await;
    router.visit("x").host("go.example").decided().await.is(404);
    cluster[1].pause();
    node.remove_domain("go.example").await.is(204);
    node.add_domain(json!({"host": "go.example"})).await;
    node.named_link("x", json!({"domain": "go.example"})).await;

    let mut stream = TcpStream::connect(router.addr()).await.unwrap();
    stream
        .write_all(b"GET /x HTTP/1.1\r\nHost: go.example\r\nConnection: close\r\n\r\n")
        .await
        .unwrap();
    cluster[1].resume();
    let first = raw::read_all(stream).await.unwrap().remove(0);
    assert!([302, 503].contains(&first.status()), "{}", first.status_line);
    router.visit("x").host("go.example").decided().await.leads_to(&url("x"));
}

#[tokio::test]
async fn a_create_that_races_with_a_change_is_never_stranded() {
    let mut cluster = Cluster::start(&lab().await, 1, &[("shards", "3")]).await;
    cluster.add_router().start().await;
    let (changer, creator) = (&cluster[0].http, &cluster[1].http);
    for round in 0..24 {
        let host = format!("d{round}.example");
        changer.add_domain(json!({"host": host, "preset": "counter"})).await;
        let change = match round % 2 {
            0 => changer.remove_domain(&host),
            _ => changer.edit_domain(&host, json!({"preset": "print"})),
        };
        let create = async {
            // The rounds meet the change at different steps.
            tokio::time::sleep(Duration::from_millis(round * 2)).await;
            creator.create(create_in(&host)).decided().await
        };
        let (changed, created) = tokio::join!(change.into_future(), create);
        if changed.status == 204 {
            created.is_problem(422, "unknown_domain");
            continue;
        }
        let link: Link = created.is(201).parse();
        let domain: DomainInfo = changer.api("GET", &format!("/domains/{host}")).await.parse();
        changed.is(if domain.ignore_case { 200 } else { 409 });
        assert_eq!(link.code.len(), usize::from(domain.length));
        changer.open(&link.short_url).await.leads_to(&link.url);
    }
}
