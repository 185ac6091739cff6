//! A link with `confirm` is opened by the press of a button, and by no scanner or prefetch.

use linkraft_tests::links::url;
use linkraft_tests::{Call, Http, wait};
use serde_json::json;

use crate::single;

const CHROME: &str = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 \
    (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36";

fn as_browser(call: Call) -> Call {
    call.header("user-agent", CHROME).header("accept", "text/html,application/xml;q=0.9,*/*;q=0.8")
}

fn press(http: &Http, path: &str) -> Call {
    as_browser(http.request("POST", path))
        .header("content-type", "application/x-www-form-urlencoded")
}

#[tokio::test]
async fn scanners_and_prefetches_leave_a_one_time_link_to_its_recipient() {
    let server = single().await;
    let (http, client) = (&server.http, server.client());
    let link = http.named_link("once", json!({"max_visits": 1})).await;
    assert_eq!(link.confirm, Some(true));

    let headless = CHROME.replace("Chrome", "HeadlessChrome");
    let bots =
        ["Mozilla/4.0 (compatible; ms-office)", "Barracuda Sentinel (EE)", &headless, "Viber"];
    let others = [as_browser(http.get("/once")), http.get("/once")];
    for scanner in
        bots.map(|bot| http.get("/once").header("user-agent", bot)).into_iter().chain(others)
    {
        let page = scanner.await.is(200);
        assert!(page.text().contains("<form method=\"post\"") && !page.text().contains(&link.url));
        assert_eq!((page.location(), page.header("cache-control")), (None, Some("no-store")));
    }
    http.request("HEAD", "/once").header("user-agent", "curl/8.5.0").await.is(200);
    for (name, value) in [
        ("sec-purpose", "prefetch"),
        ("sec-purpose", "prefetch;prerender"),
        ("purpose", "prefetch"),
        ("x-moz", "prefetch"),
    ] {
        let refusal = as_browser(http.get("/once")).header(name, value).await.is(403);
        assert_eq!(refusal.location(), None);
    }
    assert_eq!(client.get("once").await.unwrap().visits, Some(0));

    assert_eq!(press(http, "/once").await.is(303).location(), Some(&*link.url));
    for late in [press(http, "/once"), as_browser(http.get("/once"))] {
        assert!(late.becomes(410).await.text().contains("used up"));
    }
    // The pages that the browser loaded are no clicks.
    wait::until("the click is counted", async || client.stats("once").await.unwrap().clicks > 0)
        .await;
    let stats = client.stats("once").await.unwrap();
    assert_eq!((stats.clicks, stats.bots), (1, bots.len() as u64));
}

#[tokio::test]
async fn confirm_follows_max_visits_unless_it_is_set() {
    let server = single().await;
    let http = &server.http;
    http.named_link("a", json!({"forward_query": true, "redirect_status": 307})).await;
    for (patch, expected) in [
        (json!({"max_visits": 9}), Some(true)),
        (json!({"confirm": false}), Some(false)),
        (json!({"confirm": null}), Some(true)),
        (json!({"max_visits": null}), None),
        (json!({"confirm": true}), Some(true)),
        (json!({"max_visits": 9}), Some(true)),
        (json!({"max_visits": null}), Some(true)),
    ] {
        assert_eq!(http.edit("a", patch.clone()).await.is(200).json()["confirm"], json!(expected));
        let confirms = expected == Some(true);
        as_browser(http.get("/a")).await.is(if confirms { 200 } else { 307 });
        let pressed = press(http, "/a?b=1").await.is(if confirms { 303 } else { 405 });
        assert_eq!(pressed.location(), confirms.then_some(&*url("a?b=1")), "{patch}");
        http.visit("a").await.is(307);
    }
    press(http, "/unknown").await.is(404);
}

#[tokio::test]
async fn the_commands_set_show_and_clear_it() {
    let server = single().await;
    let run = async |args: &[&str]| server.cli(args).run().await.exits(0).stdout;
    let confirm = async || server.client().get("a").await.unwrap().confirm;
    run(&["shorten", &url("a"), "--code", "a", "--max-visits", "2", "--confirm=false"]).await;
    assert_eq!(confirm().await, Some(false));
    assert!(run(&["edit", "a", "--clear", "confirm"]).await.contains("no -> yes"));
    assert_eq!(confirm().await, Some(true));
}

#[tokio::test]
async fn a_link_that_is_gone_gives_its_true_reason() {
    let server = single().await;
    for (code, fields, reason) in [
        ("spent", json!({"max_visits": 1, "visits": 1}), "used up"),
        ("over", json!({"expires_at": "2020-01-01T00:00:00Z", "imported": true}), "expired"),
        ("off", json!({"disabled": true, "max_visits": 1}), "turned it off"),
    ] {
        server.http.named_link(code, fields).await;
        let page = server.http.visit(code).await.is(410).text();
        let given =
            ["used up", "expired", "turned it off"].map(|it| page.contains(it).then_some(it));
        assert_eq!(given.into_iter().flatten().collect::<Vec<_>>(), [reason]);
    }
}
