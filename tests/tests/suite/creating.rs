//! Making links: destinations, custom codes, dedupe and batches.

use linkraft_client::{BatchResults, Link, NewLink};
use linkraft_tests::Server;
use linkraft_tests::links::{codes, shorten_all, url, urls};
use serde_json::{Value, json};

use crate::single;

#[tokio::test]
async fn destinations_get_the_same_verdict_from_create_batch_and_edit() {
    let server = single().await;
    let http = &server.http;
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../fixtures/destinations.json")).unwrap();
    let items: Vec<Value> = cases.iter().map(|case| json!({"url": case["url"]})).collect();
    let batch: BatchResults =
        http.api("POST", "/links/batch").json(json!({"links": items})).await.is(200).parse();
    assert_eq!(batch.results.len(), cases.len());

    for (n, (case, item)) in cases.iter().zip(batch.results).enumerate() {
        let edited = http.named_link(&format!("edited-{n}"), json!({})).await;
        let edit = http.edit(&edited.code, json!({"url": case["url"]})).await;
        let create = http.create(json!({"url": case["url"], "dedupe": false})).await;
        if let Some(location) = case["location"].as_str() {
            for link in [create.is(201).parse(), edit.is(200).parse(), item.link.unwrap()] {
                http.follow(&link).await.leads_to(location);
            }
        } else {
            assert_eq!(case["status"], item.status, "{case}");
            create.is_problem(422, "invalid_url");
            edit.is_problem(422, "invalid_url");
            http.follow(&edited).await.leads_to(&edited.url);
        }
    }
}

#[tokio::test]
async fn a_link_is_described_by_its_domain_and_never_by_the_request() {
    let server = single().await;
    let made = server.http.create(json!({"url": url("a")})).host("elsewhere.example").await.is(201);
    let link: Link = made.parse();
    assert_eq!(link.short_url, format!("{}/{}", server.url(), link.code));
    assert_eq!((link.domain.as_str(), link.version, link.clicks), ("default", 1, 0));
    assert_eq!(link.created_by, server.client().me().await.unwrap().id);

    let read = server.http.api("GET", &format!("/links/{}", link.code)).await.is(200);
    assert_eq!(read.json(), made.json());
    assert_eq!(read.header("etag"), Some("\"1\""));
}

#[tokio::test]
async fn the_longest_url_redirects_whole() {
    let server = single().await;
    let longest = url("a".repeat(32 * 1024 - url("").len()));
    let link = server.http.new_link(json!({"url": longest})).await;
    server.http.follow(&link).await.leads_to(&longest);
    server.http.create(json!({"url": longest + "a"})).await.is_problem(422, "invalid_url");
}

#[tokio::test]
async fn a_custom_code_is_given_again_only_for_the_same_content() {
    let server = single().await;
    let http = &server.http;
    let first = http.named_link("menu", json!({})).await;
    let again = http.create(json!({"url": url("menu"), "code": "menu"})).await.is(200);
    assert_eq!(again.parse::<Link>(), first);

    for other in [
        json!({"url": url("other"), "code": "menu"}),
        json!({"url": url("menu"), "code": "menu", "max_visits": 1}),
    ] {
        http.create(other).await.is_problem(409, "code_taken");
    }
    http.named_link("Menu", json!({})).await;
    http.visit("menu").await.leads_to(&url("menu"));
}

#[tokio::test]
async fn codes_of_any_script_work_in_redirects_and_in_the_api() {
    let server = single().await;
    let client = server.client();
    for (n, code) in ["docs/start", "docs/stats", "меню", "👩‍👩‍👧", "v1.2_~-", "batch", "007"]
        .into_iter()
        .enumerate()
    {
        let link =
            client.shorten(NewLink { code: Some(code.into()), ..url(n).into() }).await.unwrap();
        assert_eq!(client.get(code).await.unwrap(), link);
        let path = link.short_url.strip_prefix(&server.url()).unwrap();
        server.http.get(path).await.leads_to(&url(n));
    }

    server.http.new_link(json!({"url": url("cafe"), "code": "cafe\u{301}"})).await;
    for spelling in ["caf%C3%A9", "cafe%CC%81", "%63af%c3%a9"] {
        server.http.visit(spelling).await.leads_to(&url("cafe"));
    }
}

#[tokio::test]
async fn only_plain_links_are_shared_by_url() {
    let server = single().await;
    let http = &server.http;
    let first = http.new_link(json!({"url": url("page"), "title": "First"})).await;
    let same = json!({"url": " HTTPS://EXAMPLE.com:443/page", "title": "Second", "dedupe": true});
    let again: Link = http.create(same).await.is(200).parse();
    assert_eq!((&again.code, again.title.as_deref()), (&first.code, Some("First")));

    let mut seen = vec![first.code];
    for (field, value) in [
        ("dedupe", json!(false)),
        ("max_visits", json!(1)),
        ("expires_at", json!("2099-01-01T00:00:00Z")),
        ("starts_at", json!("2020-01-01T00:00:00Z")),
        ("redirect_status", json!(301)),
        ("forward_query", json!(true)),
        ("confirm", json!(true)),
        ("disabled", json!(true)),
    ] {
        for _ in 0..2 {
            let link = http.new_link(json!({"url": url("page"), field: value})).await;
            assert!(!seen.contains(&link.code), "{field}");
            seen.push(link.code);
        }
    }
}

#[tokio::test]
async fn a_url_gets_a_new_stable_code_each_time_its_link_is_taken_away() {
    let server = single().await;
    let (http, request) = (&server.http, json!({"url": url("page")}));
    let mut seen = Vec::new();
    for round in 0..12 {
        let link = http.new_link(request.clone()).await;
        assert!(!seen.contains(&link.code));
        assert_eq!(http.create(request.clone()).await.is(200).json()["code"], link.code);
        let path = format!("/links/{}", link.code);
        match round % 3 {
            0 => http
                .api("PATCH", &(path + "?force=true"))
                .json(json!({"url": url(round)}))
                .await
                .is(200),
            1 => http.api("PATCH", &path).json(json!({"disabled": true})).await.is(200),
            _ => http.api("DELETE", &path).await.is(204),
        };
        seen.push(link.code);
    }
}

#[tokio::test]
async fn colliding_urls_get_second_codes_that_are_as_stable_as_first_ones() {
    let mut server = single().await;
    let tiny = json!({"host": "t.example", "alphabet": "ab", "length": 2, "drawn_length": 16});
    server.http.add_domain(tiny).await;
    let pages = urls("collide", 60);
    let first = shorten_all(&server.client().in_domain("t.example"), &pages).await;
    assert_eq!(first.iter().filter(|link| link.code.len() == 2).count(), 4);

    server.restart().await;
    let again = shorten_all(&server.client().in_domain("t.example"), pages.iter().rev()).await;
    assert!(codes(&again).into_iter().rev().eq(codes(&first)));
    assert!(first.iter().map(|link| &link.url).eq(&pages));
    server.http.assert_redirects(&first).await;
}

#[tokio::test]
async fn two_clusters_give_one_url_different_codes() {
    let first = single().await;
    let second = Server::single(first.lab(), &[]).await;
    let request = json!({"url": url("page")});
    assert_ne!(
        first.http.new_link(request.clone()).await.code,
        second.http.new_link(request).await.code
    );
}

#[tokio::test]
async fn a_batch_answers_each_item_in_order_as_a_single_create_would() {
    let server = single().await;
    let items = [
        (201, json!({"url": url("a")})),
        (422, json!({"url": "no scheme"})),
        (200, json!({"url": url("a")})),
        (201, json!({"url": url("b"), "code": "b"})),
        (409, json!({"url": url("c"), "code": "b"})),
        (422, json!({"url": url("d"), "domain": "unknown.example"})),
        (201, json!({"url": url("e"), "max_visits": 3})),
    ];
    let links: Vec<&Value> = items.iter().map(|(_, item)| item).collect();
    let batch: BatchResults =
        server.http.api("POST", "/links/batch").json(json!({"links": links})).await.is(200).parse();
    assert_eq!(batch.results.len(), items.len());
    for ((status, item), result) in items.iter().zip(batch.results) {
        assert_eq!(result.status, *status, "{item}");
        match result.link {
            Some(link) => assert_eq!(item["url"], link.url),
            None => assert_eq!(result.error.unwrap().status, *status),
        }
    }
}

#[tokio::test]
async fn a_batch_holds_ten_thousand_links_and_no_more() {
    let server = single().await;
    let batch = |count| {
        let links: Vec<NewLink> = urls("batch", count).into_iter().map(NewLink::new).collect();
        server.http.api("POST", "/links/batch").json(json!({"links": links}))
    };
    batch(10_001).await.is_problem(413, "too_large");
    let full: BatchResults = batch(10_000).await.is(200).parse();
    assert_eq!(full.results.iter().filter(|result| result.status == 201).count(), 10_000);
}
