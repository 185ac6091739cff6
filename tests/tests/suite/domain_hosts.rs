//! Which domain a host reaches: hosts that imports record, and hosts that no domain lists.

use linkraft_core::limits;
use linkraft_tests::links::url;
use linkraft_tests::{Call, Http, Server, fixtures};
use serde_json::json;

use crate::{lab, single};

const PUBLIC: &[(&str, &str)] = &[("public-url", "https://s.example")];

fn record(http: &Http, domain: &str, hosts: &[&str]) -> Call {
    http.api("POST", &format!("/domains/{domain}/imported-hosts")).json(json!({"hosts": hosts}))
}

#[tokio::test]
async fn a_recorded_host_reaches_its_links_and_no_other_domain_can_take_it() {
    let old = Server::single(&lab().await, PUBLIC).await;
    old.http.add_domain(json!({"host": "go.example"})).await;
    old.http.named_link("x", json!({})).await;
    old.http.visit("x").host("mag.example").await.is(404);
    for _ in 0..2 {
        let hosts = ["MAG.example.", "mag.example", "s.example"];
        let domain = old.client().record_imported_hosts("default", hosts).await.unwrap();
        assert_eq!(domain.imported_hosts, ["mag.example"]);
    }
    old.cli(["backup", "saved"]).run().await.exits(0);
    let new = Server::single(old.lab(), &[]).await;
    new.cli(["restore", "saved"]).run().await.exits(0);

    for server in [&old, &new] {
        let http = &server.http;
        server.cli(["domain", "add", "mag.example"]).run().await.exits(1).says("imported");
        for taking in [
            http.api("POST", "/domains")
                .json(json!({"host": "a.example", "aliases": ["mag.example"]})),
            http.edit_domain("go.example", json!({"aliases": ["mag.example"]})),
            http.edit_domain("go.example", json!({"host": "mag.example"})),
            record(http, "go.example", &["mag.example"]),
        ] {
            taking.await.is_problem(409, "conflict");
        }
        http.visit("x").host("mag.example").await.leads_to(&url("x"));
        http.visit("x").host("other.example").await.is(404);
        let looping = json!({"url": "https://mag.example/y", "code": "y"});
        http.create(looping).await.is_problem(422, "invalid_url");
    }
}

#[tokio::test]
async fn a_key_records_hosts_only_for_its_own_domain_and_takes_none_from_another() {
    let server = single().await;
    let http = &server.http;
    http.add_domain(json!({"host": "go.example"})).await;
    http.add_domain(json!({"host": "other.example", "aliases": ["alias.example"]})).await;
    let (_, tied) =
        http.add_key(json!({"name": "a", "role": "write", "domain": "go.example"})).await;
    let (_, reader) = http.add_key(json!({"name": "b", "role": "read"})).await;
    let own = |hosts: &[&str]| record(http, "go.example", hosts).key(&tied);
    own(&["first.example"]).await.is(200);
    own(&["new.example"]).key(&reader).await.is_problem(403, "forbidden");
    record(http, "other.example", &["new.example"]).key(&tied).await.is_problem(403, "forbidden");
    own(&["new.example", "alias.example"]).await.is_problem(409, "conflict");
    own(&["localhost"]).await.is_problem(403, "forbidden");
    own(&["https://new.example/"]).await.is_problem(422, "invalid_value");

    // Once the default domain has a link, any host may be in use for it.
    http.named_link("x", json!({})).await;
    own(&["new.example"]).await.is_problem(403, "forbidden");
    http.visit("x").host("new.example").await.leads_to(&url("x"));
    http.edit_domain("default", json!({"catch_all": false})).await.is(200);
    let recorded = own(&["new.example"]).await.is(200).json();
    assert_eq!(recorded["imported_hosts"], json!(["first.example", "new.example"]));

    let many: Vec<_> =
        (0..=limits::DOMAIN_IMPORTED_HOSTS).map(|n| format!("h{n}.example")).collect();
    let many: Vec<&str> = many.iter().map(String::as_str).collect();
    own(&many).await.is_problem(422, "invalid_value");
    own(&many[2..]).await.is_problem(409, "conflict");
    own(&many[3..]).await.is(200);
    let release = http.api("DELETE", "/domains/go.example/imported-hosts/new.example");
    release.key(&tied).await.is_problem(403, "forbidden");
}

#[tokio::test]
async fn a_host_that_was_recorded_by_mistake_can_be_released() {
    let server = single().await;
    let (http, release) = (&server.http, |host| server.cli(["domain", "release", host]));
    record(http, "default", &["a.example", "b.example"]).await.is(200);
    release("a.example").run().await.exits(0);
    http.add_domain(json!({"host": "a.example"})).await;
    release("a.example").run().await.exits(1).says("not an imported host");

    http.named_link("x", json!({})).await;
    release("b.example").run().await.exits(1).says("force");
    release("b.example").arg("--force").run().await.exits(0);
    http.add_domain(json!({"host": "b.example"})).await;
}

#[tokio::test]
async fn catch_all_is_off_with_a_public_url_but_addresses_always_reach_the_default_domain() {
    let server = Server::single(&lab().await, PUBLIC).await;
    let http = &server.http;
    http.named_link("x", json!({})).await;
    for host in ["s.example", "localhost:8080", "LOCALHOST", "192.0.2.1", "[2001:db8::1]:80"] {
        http.visit("x").host(host).await.leads_to(&url("x"));
    }
    for host in ["other.example", "localhost.example", "192.0.2.1.example"] {
        http.visit("x").host(host).await.is(404);
    }
    let added = server.cli(["domain", "add", "go.example"]).run().await.exits(0);
    assert_eq!(added.stderr, "");
    http.edit_domain("go.example", json!({"catch_all": true}))
        .await
        .is_problem(422, "invalid_value");

    let (_, tied) = http.add_key(json!({"name": "a", "role": "admin", "domain": "default"})).await;
    http.edit_domain("default", json!({"catch_all": true})).key(&tied).await.is(403);
    server.cli(["domain", "edit", "default", "--catch-all"]).run().await.exits(0);
    http.visit("x").host("other.example").await.leads_to(&url("x"));
}

#[tokio::test]
async fn adding_a_host_says_what_it_takes_over_from_the_default_domain() {
    let server = single().await;
    let http = &server.http;
    let harmless = http.api("POST", "/domains").json(json!({"host": "a.example"})).await.is(201);
    assert_eq!(harmless.json().get("takes_over"), None);
    for code in ["x", "y"] {
        http.named_link(code, json!({})).await;
    }
    let added = server.cli(["domain", "add", "b.example"]).run().await.exits(0);
    added.says("takes over b.example from the default domain, whose 2 links");
    let edited = http.edit_domain("a.example", json!({"aliases": ["c.example"]})).await.is(200);
    assert_eq!(edited.json()["takes_over"]["hosts"], json!(["c.example"]));

    // What it advises gives the host back.
    http.remove_domain("b.example").await.is(204);
    let kept = http.edit_domain("default", json!({"aliases": ["b.example"]})).await.is(200);
    assert_eq!(kept.json().get("takes_over"), None);
    http.visit("x").host("b.example").await.leads_to(&url("x"));
}

#[tokio::test]
async fn a_restore_takes_catch_all_from_the_backup() {
    let lab = lab().await;
    lab.write("first-release", fixtures::read("cluster.backup"));
    Server::single(&lab, PUBLIC).await.cli(["backup", "off"]).run().await.exits(0);
    for (file, flags, catch_all) in [("first-release", PUBLIC, true), ("off", &[][..], false)] {
        let server = Server::single(&lab, flags).await;
        server.cli(["restore", file]).run().await.exits(0);
        assert_eq!(server.client().domain("default").await.unwrap().catch_all, catch_all);
    }
}
