//! Visit limits and click statistics.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use linkraft_client::{Client, Stats, Time};
use linkraft_tests::{Cluster, wait};
use serde_json::json;

use crate::{lab, single};

const DESKTOP: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";
const PHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15 \
                     (KHTML, like Gecko) Version/18.0 Mobile/15E148 Safari/604.1";
const BOTS: [&str; 5] = [
    "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)",
    "facebookexternalhit/1.1 (+http://www.facebook.com/externalhit_uatext.php)",
    "WhatsApp/2.23.20.0",
    "TelegramBot (like TwitterBot)",
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
];

async fn stats_with(client: &Client, code: &str, visits: u64) -> Stats {
    wait::value("the clicks to be counted", async || {
        Some(client.stats(code).await.unwrap()).filter(|stats| stats.clicks + stats.bots >= visits)
    })
    .await
}

fn counts<const N: usize>(pairs: [(&str, u64); N]) -> BTreeMap<String, u64> {
    pairs.map(|(name, count)| (name.into(), count)).into()
}

#[tokio::test]
async fn two_hundred_racing_visitors_get_exactly_the_five_visits() {
    let cluster = Cluster::start(&lab().await, 3, &[]).await;
    let link = cluster[0].http.named_link("ticket", json!({"max_visits": 5})).await;
    let answers = join_all((0..200).map(|n| cluster[n % 3].http.follow(&link).decided())).await;
    let with_status = |status| answers.iter().filter(|answer| answer.status == status).count();
    assert_eq!((with_status(302), with_status(410)), (5, 195));

    let used = cluster.client().get("ticket").await.unwrap();
    assert_eq!((used.visits, used.version), (Some(5), 1));
    cluster[0].http.edit("ticket", json!({"max_visits": 6})).await.is(200);
    cluster[1].http.follow(&link).becomes(302).await;
    cluster[2].http.follow(&link).await.is(410);
}

#[tokio::test]
async fn previews_neither_use_a_visit_nor_learn_the_destination() {
    let server = single().await;
    let http = &server.http;
    let link = http.named_link("once", json!({"max_visits": 1})).await;
    let bots = BOTS.map(|bot| http.follow(&link).header("user-agent", bot));
    for preview in bots.into_iter().chain([http.request("HEAD", "/once")]) {
        let answer = preview.await.is(200);
        assert!(!format!("{answer:?}").contains("example.com"), "{answer:?}");
    }
    http.follow(&link).header("user-agent", PHONE).await.leads_to(&link.url);
    http.follow(&link).await.is(410);
}

#[tokio::test]
async fn clicks_are_counted_by_day_referrer_and_device_with_bots_apart() {
    let server = single().await;
    let http = &server.http;
    let link = http.named_link("menu", json!({})).await;
    let first_day = Time::date_of_day(Time::now().day());
    http.request("HEAD", "/menu").await.is(302);
    for bot in BOTS {
        http.follow(&link).header("user-agent", bot).await.is(302);
    }
    for referrer in ["https://news.example/a?user=1", "http://NEWS.example:8080/b"] {
        http.follow(&link).header("user-agent", DESKTOP).header("referer", referrer).await.is(302);
    }
    http.follow(&link).header("user-agent", PHONE).await.is(302);
    http.visit("menu/").header("user-agent", "curl/8.14.1").await.is(302);

    let stats = stats_with(&server.client(), "menu", 9).await;
    assert_eq!((stats.clicks, stats.bots), (4, 5));
    assert_eq!(stats.referrers, counts([("news.example", 2), ("(direct)", 2)]));
    assert_eq!(stats.devices, counts([("desktop", 2), ("mobile", 1), ("other", 1)]));
    assert_eq!(stats.by_day.range(first_day..).map(|(_, clicks)| clicks).sum::<u64>(), 4);
    let read = server.client().get("menu").await.unwrap();
    assert_eq!((read.clicks, read.version), (4, 1));
}

#[tokio::test]
async fn a_flood_of_referrers_is_counted_in_bounded_space() {
    let mut server = single().await;
    let link = server.http.named_link("menu", json!({"clicks": 1000})).await;
    for n in 0..200 {
        server
            .http
            .follow(&link)
            .header("referer", &format!("https://r{n}.example/"))
            .await
            .is(302);
    }
    server.stop().await;
    server.start().await;
    let stats = stats_with(&server.client(), "menu", 1200).await;
    assert_eq!(stats.clicks, 1200);
    assert!(stats.referrers.len() <= 34 && stats.referrers["(other)"] > 0, "{stats:?}");
    assert_eq!(stats.referrers.values().sum::<u64>(), 200);
}

#[tokio::test]
async fn clicks_through_every_router_survive_graceful_stops_and_count_once() {
    let mut cluster = Cluster::start(&lab().await, 3, &[]).await;
    let link = cluster[0].http.named_link("menu", json!({})).await;
    for place in 0..3 {
        cluster[place].http.assert_redirects(&vec![link.clone(); 20]).await;
        cluster[place].stop().await;
        cluster.start_all().await;
    }
    assert_eq!(stats_with(&cluster.client(), "menu", 60).await.clicks, 60);
    cluster.kill_all();
    cluster.start_all().await;
    assert_eq!(cluster.client().stats("menu").await.unwrap().clicks, 60);
}
