//! Many domains on one cluster.

use linkraft_tests::links::url;
use linkraft_tests::{Cluster, Server, raw, wait};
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
async fn a_new_domains_short_urls_have_the_default_domains_scheme_and_port() {
    let flags = [("public-url", "https://s.example:8443/s")];
    let server = Server::single(&lab().await, &flags).await;
    server.http.add_domain(json!({"host": "go.example"})).await;
    let link = server.http.named_link("x", json!({"domain": "go.example"})).await;
    assert_eq!(link.short_url, "https://go.example:8443/x");
    server.http.open(&link.short_url).await.leads_to(&link.url);
}

/// Where each path leads, or else its status. The fast path and hyper's must agree, before the
/// link is cached and after.
async fn answers<const N: usize>(server: &Server, host: &str, paths: [&str; N]) -> [String; N] {
    let mut answers = Vec::new();
    for path in paths {
        let fast = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n");
        let hypers = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: 0\r\n\r\n");
        let requests = [&*fast, &fast, &hypers, &fast].concat();
        let mut given = Vec::new();
        for response in raw::exchange(server.listen, requests).await.unwrap() {
            given.push(
                response.header("location").map_or(response.status().to_string(), Into::into),
            );
        }
        assert_eq!(given, [&*given[0]; 4], "{path}");
        answers.push(given.remove(0));
    }
    answers.try_into().unwrap()
}

#[tokio::test]
async fn a_base_url_with_a_path_is_served() {
    let server = Server::single(&lab().await, &[("public-url", "https://s.example/s")]).await;
    for code in ["x", "s/x", "s/y"] {
        let link = server.http.named_link(code, json!({})).await;
        assert_eq!(link.short_url, format!("https://s.example/s/{code}"));
    }
    assert_eq!(
        answers(&server, "s.example", ["/s/x", "/s/s/x", "/S/x.", "/s/z", "/t/x"]).await,
        [url("x"), url("s/x"), url("x"), "404".into(), "404".into()]
    );
    // A link that has not started still holds its short URL.
    server.http.named_link("s/later", json!({})).await;
    server.http.named_link("later", json!({"starts_at": "2999-01-01T00:00:00Z"})).await;
    assert_eq!(answers(&server, "s.example", ["/s/later"]).await, ["404"]);
    // A proxy may have taken the base path off.
    assert_eq!(answers(&server, "s.example", ["/x", "/s/y"]).await, [url("x"), url("s/y")]);
}

#[tokio::test]
async fn short_urls_outlast_a_change_of_their_base_path() {
    let server = single().await;
    let http = &server.http;
    http.add_domain(json!({"host": "go.example"})).await;
    let move_to = |path| {
        http.edit_domain("go.example", json!({"base_url": format!("https://go.example{path}")}))
    };
    let mut links = vec![http.named_link("docs/x", json!({"domain": "go.example"})).await];
    assert!(move_to("/docs").await.is_problem(409, "conflict").contains("docs/"));
    move_to("/api").await.is_problem(422, "invalid_value");
    for (path, code) in [("/s", "x"), ("/t/u", "y"), ("", "z")] {
        move_to(path).await.is(200);
        links.push(http.named_link(code, json!({"domain": "go.example"})).await);
    }
    let hiding = json!({"url": url("other"), "code": "s/x", "domain": "go.example"});
    http.create(hiding).await.is_problem(422, "invalid_code");
    for link in links {
        http.open(&link.short_url).await.leads_to(&link.url);
    }
}

#[tokio::test]
async fn a_public_url_whose_path_would_hide_a_link_is_not_applied() {
    let mut server = Server::single(&lab().await, &[("public-url", "https://s.example")]).await;
    let link = server.http.named_link("s/x", json!({})).await;
    server.http.named_link("x", json!({})).await;
    server.flag("public-url", "https://s.example/s").restart().await;
    server.logs("would name another").await;
    server.http.open(&link.short_url).await.leads_to(&link.url);
}

#[tokio::test]
async fn the_root_leads_to_root_url() {
    let server = single().await;
    let (http, home) = (&server.http, url("home"));
    let base_url = "https://go.example/s";
    http.add_domain(json!({"host": "go.example", "base_url": base_url, "root_url": home})).await;
    assert_eq!(answers(&server, "go.example", ["/", "/?a=1", "/s", "/s/"]).await, [&*home; 4]);
    assert_eq!(answers(&server, "go.example", ["/x", "/robots.txt"]).await, ["404", "200"]);
    assert_eq!(answers(&server, "other.example", ["/"]).await, ["200"]);

    let set = |domain, url: &str| http.edit_domain(domain, json!({"root_url": url}));
    set("default", base_url).await.is(200);
    for refused in ["javascript:alert(1)", "example.com", "https://go.example/s/", &server.url()] {
        set("go.example", refused).await.is_problem(422, "invalid_url");
    }
    let back = http.new_link(json!({"url": base_url})).await;
    set("go.example", &back.short_url).await.is_problem(422, "invalid_url");
    // The site beside the base path is another's.
    set("go.example", "https://go.example/").await.is(200);
    server.cli(["domain", "edit", "go.example", "--root-url", ""]).run().await.exits(0);
    assert_eq!(answers(&server, "go.example", ["/"]).await, ["200"]);
    assert_eq!(answers(&server, "other.example", ["/"]).await, [base_url]);
}

#[tokio::test]
async fn an_alphabets_name_is_not_its_letters_and_a_private_domain_cannot_be_guessed() {
    let server = single().await;
    let add = |flags: &str| {
        let words = "domain add p.example --json --preset private".split(' ');
        server.cli(words.chain(flags.split(' '))).run()
    };
    for flags in ["--alphabet abcdef", "--length 6", "--strategy counter", "--strategy snowflake"] {
        add(flags).await.exits(1).says("can be guessed");
    }
    let plan = "plan --preset private --length 6 --per-day 1k";
    server.cli(plan.split(' ')).run().await.exits(0);
    add("--alphabet Base58").await.exits(1).says("no alphabet named");
    let added = add("--alphabet Base62").await.exits(0).json();
    assert_eq!(added["alphabet"].as_str().unwrap().len(), 62);
    server
        .http
        .edit_domain("p.example", json!({"length": 5}))
        .await
        .is_problem(422, "invalid_value");
}

#[tokio::test]
async fn a_restart_with_a_stale_public_url_does_not_undo_an_edit() {
    let mut server = Server::single(&lab().await, &[("public-url", "https://old.example")]).await;
    let base_url =
        async |server: &Server| server.client().domain("default").await.unwrap().base_url;
    server.http.edit_domain("default", json!({"base_url": "https://edited.example"})).await.is(200);
    server.restart().await;
    server.logs("--public-url https://old.example is ignored").await;
    assert_eq!(base_url(&server).await, "https://edited.example");

    // A flag that has been changed is not stale.
    for flag in ["https://new.example", "https://old.example"] {
        server.flag("public-url", flag).restart().await;
        wait::until("the flag takes effect", async || base_url(&server).await == flag).await;
    }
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
