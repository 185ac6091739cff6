//! Spellings that a visitor cannot tell apart are one code.

use futures_util::future::join_all;
use linkraft_client::{BatchResults, Link};
use linkraft_core::code::{in_api_path, in_short_url};
use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::{Cluster, Http, Server};
use serde_json::{Value, json};

use crate::{MANY_SHARDS, lab, single};

const HEART: &str = "❤\u{fe0f}";
const PRINT: &str = "p.example";

fn request(code: &str, domain: &str, imported: bool) -> Value {
    let page = url(in_api_path(code));
    json!({"code": code, "url": page, "domain": domain, "imported": imported})
}

/// Asserts that a visitor who types `typed` gets to the link that was made with `code`.
async fn assert_means(http: &Http, domain: &str, typed: &str, code: &str) {
    let visit = http.visit(&in_short_url(typed).to_string());
    let visit = if domain == "default" { visit } else { visit.host(domain) };
    visit.decided().await.leads_to(&url(in_api_path(code)));
}

async fn with_print_domain() -> Server {
    let server = Server::single(&lab().await, MANY_SHARDS).await;
    server.http.add_domain(json!({"host": PRINT, "preset": "print"})).await;
    server
}

#[tokio::test]
async fn a_custom_code_is_found_through_blanks_slashes_and_case() {
    let server = single().await;
    let http = &server.http;
    for code in ["menu", "pricing"] {
        http.named_link(code, json!({})).await;
    }
    for typed in
        ["menu%20", "menu%0A", "menu%E2%80%8B", "%EF%BB%BFmenu", "/menu", "Menu", "MENU.%C2%A0"]
    {
        http.visit(typed).await.leads_to(&url("menu"));
    }
    http.visit("PRICING").await.leads_to(&url("pricing"));
    for other in ["me%20nu", "menus", "%20"] {
        http.visit(other).await.is(404);
    }
    // A call can destroy a link, so it has to give the case right.
    http.api("DELETE", "/links/Menu").await.is(404);
}

#[tokio::test]
async fn a_generated_code_is_not_found_in_another_case() {
    let server = single().await;
    server.http.add_domain(json!({"host": "c.example", "preset": "counter"})).await;
    let hashed = json!({"host": "h.example", "preset": "hash", "alphabet": "bdmn"});
    server.http.add_domain(hashed).await;
    for host in ["c.example", "h.example"] {
        let links = shorten_all(&server.client().in_domain(host), urls("a", 70)).await;
        let is_lower = |link: &&Link| {
            link.code.contains(char::is_lowercase) && !link.code.contains(char::is_uppercase)
        };
        let link = links.iter().find(is_lower).unwrap();
        let other = server.http.visit(&link.code.to_uppercase()).host(host).await;
        assert_ne!(other.location(), Some(&*link.url));
    }
}

#[tokio::test]
async fn another_spelling_of_a_code_is_refused_and_leads_to_the_first() {
    let server = with_print_domain().await;
    let http = &server.http;
    for (domain, first, imported, others) in [
        ("default", HEART, false, &["❤", "❤\u{fe0e}"][..]),
        ("default", "☀", false, &["☀\u{fe0f}"]),
        ("default", "menu", false, &["menu ", "\u{200b}menu\u{200c}"]),
        (PRINT, "i☕\u{fe0f}ny", false, &["I☕NY"]),
        ("default", "paypal", false, &["pay\u{200d}pal"]),
        (PRINT, "οδοςα", false, &["ΟΔΟΣΑ"]),
        (PRINT, "straße", false, &["STRASSE"]),
        (PRINT, "B5AFq", true, &["B5AFq", "b5afq", "B5AFQ"]),
        (PRINT, "Summer-Sale", true, &["summer-sale"]),
    ] {
        http.new_link(request(first, domain, imported)).await;
        for other in others {
            let mut again = request(other, domain, false);
            again["url"] = json!(url("elsewhere"));
            http.create(again).await.is_problem(409, "code_taken");
            assert_means(http, domain, other, first).await;
        }
        http.create(request(first, domain, imported)).await.is(200);
    }
    let detail = http.create(request("b5afq", PRINT, false)).await.is_problem(409, "code_taken");
    assert!(detail.contains("B5AFq"), "{detail}");

    let edited = http.edit("summer-SALE?domain=p.example", json!({"title": "Sale"})).await;
    assert_eq!(edited.is(200).json()["code"], "Summer-Sale");
    assert_eq!(server.client().get("❤").await.unwrap().code, HEART);
    server.client().delete("❤").await.unwrap();
    http.visit("%E2%9D%A4").await.is(410);
    http.create(request("❤", "default", false)).await.is(409);
}

#[tokio::test]
async fn no_code_is_generated_that_an_imported_one_is_a_spelling_of() {
    // A URL's second code has to be in the shard of its first.
    let server = Server::single(&lab().await, &[("shards", "1")]).await;
    for preset in ["hash", "counter"] {
        let host = format!("{preset}.example");
        let tiny = json!({"host": host, "preset": preset, "alphabet": "bd", "length": 2, "ignore_case": true});
        server.http.add_domain(tiny).await;
        for code in ["BB", "Bd", "dB"] {
            server.http.new_link(request(code, &host, true)).await;
        }
        let only = server.http.new_link(json!({"url": url("a"), "domain": host})).await;
        assert_eq!(only.code, "dd");
        let none_left = server.http.create(json!({"url": url("b"), "domain": host})).await;
        none_left.is_problem(409, "code_space_full");
    }
}

#[tokio::test]
async fn imports_and_restores_keep_every_spelling_and_the_first_keeps_the_rest() {
    let server = with_print_domain().await;
    let kept = [
        (PRINT, "Sale"),
        (PRINT, "SALE"),
        (PRINT, "sAle"),
        (PRINT, "Tour"),
        (PRINT, "tour"),
        ("default", "menu"),
        ("default", "Menu"),
        ("default", "menu\u{200c}"),
        ("default", HEART),
        ("default", "❤"),
        ("default", "a+b"),
        ("default", "@editor"),
    ];
    for (domain, code) in kept {
        assert_eq!(server.http.new_link(request(code, domain, true)).await.code, code);
    }
    let (backup, restored) =
        (server.lab().path("backup"), Server::single(server.lab(), &[("shards", "3")]).await);
    server.cli(["backup"]).arg(&backup).run().await.exits(0);
    restored.cli(["restore"]).arg(&backup).run().await.exits(0);

    for http in [&server.http, &restored.http] {
        for (domain, code) in kept {
            assert_means(http, domain, code, code).await;
        }
        assert_means(http, PRINT, "saLE", "Sale").await;
        assert_means(http, PRINT, "TOUR", "tour").await;
        http.create(request("sale", PRINT, false)).await.is(409);
        http.create(request("c+d", "default", false)).await.is_problem(422, "invalid_code");
    }
    let link = server.client().get("a+b").await.unwrap();
    assert_eq!(link.short_url, format!("{}/a+b", server.url()));
}

#[tokio::test]
async fn in_a_batch_the_earlier_spelling_wins() {
    let server = single().await;
    let codes = [HEART, "❤", "☀", "☀\u{fe0f}", "menu", "menu "];
    let links = codes.map(|code| request(code, "default", false));
    let batch: BatchResults =
        server.http.api("POST", "/links/batch").json(json!({"links": links})).await.is(200).parse();
    let statuses: Vec<u16> = batch.results.iter().map(|result| result.status).collect();
    assert_eq!(statuses, [201, 409, 201, 409, 201, 409]);
}

#[tokio::test]
async fn of_spellings_that_race_through_several_routers_one_is_made() {
    let cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    for round in 0..40 {
        let codes = ["", "\u{fe0e}", "\u{fe0f}"].map(|selector| format!("❤{selector}{round}"));
        let create =
            |n: usize| cluster[n].http.create(request(&codes[n], "default", false)).decided();
        let answers = join_all((0..3).map(create)).await;
        let made: Vec<_> = (0..3).filter(|&n| answers[n].status != 409).collect();
        let [winner] = made[..] else { panic!("{answers:?}") };
        for code in &codes {
            assert_means(&cluster[0].http, "default", code, &codes[winner]).await;
        }
    }
}

#[tokio::test]
async fn where_case_counts_a_code_in_another_case_is_a_link_of_its_own() {
    let server = single().await;
    for code in ["menu", "Menu", "i☕\u{fe0f}ny"] {
        server.http.new_link(request(code, "default", false)).await;
    }
    for (typed, code) in [("Menu", "Menu"), ("MENU", "menu"), ("I☕NY", "i☕\u{fe0f}ny")] {
        assert_means(&server.http, "default", typed, code).await;
    }
}
