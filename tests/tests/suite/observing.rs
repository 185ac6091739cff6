//! Metrics and logs.

use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::{ADMIN_KEY, CLUSTER_SECRET, Cluster, Server, wait};
use serde_json::{Value, json};

use crate::{MANY_SHARDS, lab, single};

/// The sum of a metric's series whose labels hold each of `labels`, if it has any.
fn total(metrics: &str, name: &str, labels: &[&str]) -> Option<f64> {
    let value = |line: &str| {
        let (series, value) = line.strip_prefix("linkraft_")?.rsplit_once(' ')?;
        let is_named = series.split('{').next() == Some(name);
        (is_named && labels.iter().all(|label| series.contains(label)))
            .then(|| value.parse().unwrap())
    };
    metrics.lines().filter_map(value).reduce(|sum: f64, value| sum + value)
}

#[tokio::test]
async fn metrics_count_what_happened_under_bounded_labels() {
    let server = single().await;
    let (http, client) = (&server.http, server.client());
    let link = http.named_link("a-private-code", json!({})).await;
    for n in 0..5 {
        http.follow(&link).await.is(302);
        http.visit(&format!("guess-{n}")).host(&format!("guess-{n}.example")).await.is(404);
    }
    let metrics = wait::value("the link to be counted", async || {
        Some(client.metrics().await.unwrap()).filter(|text| total(text, "links", &[]) == Some(1.0))
    })
    .await;
    let redirect = r#"route="redirect""#;
    for (name, labels, expected) in [
        ("http_requests_total", &[redirect, r#"status="302""#][..], 5.0),
        ("http_requests_total", &[redirect, r#"status="404""#], 5.0),
        ("http_requests_total", &[r#"route="create""#, r#"status="201""#], 1.0),
        ("http_request_seconds_count", &[redirect], 10.0),
        ("groups_without_leader", &[], 0.0),
        ("nodes_unreachable", &[], 0.0),
        ("clicks_dropped_total", &[], 0.0),
        ("raft_lag_entries", &[], 0.0),
    ] {
        assert_eq!(total(&metrics, name, labels), Some(expected), "{name} {labels:?}\n{metrics}");
    }
    for name in ["cache_misses_total", "log_fsync_seconds_count", "raft_leading", "disk_bytes"] {
        assert!(total(&metrics, name, &[]) > Some(0.0), "{name}\n{metrics}");
    }
    assert!(!metrics.contains("guess") && !metrics.contains(&link.code));
}

#[tokio::test]
async fn each_histogram_ends_in_a_bucket_that_holds_every_observation() {
    let server = single().await;
    server.http.named_link("a", json!({})).await;
    let metrics = server.client().metrics().await.unwrap();
    let histograms = metrics.lines().filter_map(|line| line.strip_suffix(" histogram"));
    let names: Vec<_> =
        histograms.filter_map(|line| line.strip_prefix("# TYPE linkraft_")).collect();
    assert!(names.contains(&"http_request_seconds") && names.contains(&"log_fsync_seconds"));
    for name in names {
        let (count, bucket) = (format!("{name}_count"), format!("{name}_bucket"));
        let series = |name: &str, label: &str| {
            let start = format!("linkraft_{name}");
            metrics.lines().filter(|line| line.starts_with(&start) && line.contains(label)).count()
        };
        let infinite = r#"le="+Inf""#;
        assert_eq!(series(&bucket, infinite), series(&count, ""), "{name}\n{metrics}");
        assert_eq!(total(&metrics, &bucket, &[infinite]), total(&metrics, &count, &[]), "{name}");
    }
}

#[tokio::test]
async fn a_code_space_that_fills_up_shows_in_the_metrics_and_the_log() {
    let server = single().await;
    let tiny =
        json!({"host": "t.example", "preset": "counter", "alphabet": "0123456789", "length": 1});
    server.http.add_domain(tiny).await;
    for n in 0..9 {
        server.http.new_link(json!({"url": url(n), "domain": "t.example"})).await;
    }
    wait::until("the metric rises", async || {
        let metrics = server.client().metrics().await.unwrap();
        total(&metrics, "code_space_used", &["t.example"]) >= Some(0.9)
    })
    .await;
    wait::until("the log warns", async || {
        server.log().lines().any(|line| line.contains("WARN") && line.contains("t.example"))
    })
    .await;
}

#[tokio::test]
async fn metrics_show_a_dead_node() {
    let mut cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    cluster[2].kill();
    wait::until("the metrics show it", async || {
        let metrics = cluster[0].client().metrics().await.unwrap();
        total(&metrics, "nodes_unreachable", &[]) == Some(1.0)
            && total(&metrics, "groups_without_leader", &[]) == Some(0.0)
    })
    .await;
}

#[tokio::test]
async fn logs_hold_no_key_code_or_destination_even_through_a_failover() {
    let flags = [("preset", "private"), ("log-format", "json"), ("shards", "8")];
    let mut cluster = Cluster::start(&lab().await, 3, &flags).await;
    let (_, key) = cluster[0].http.add_key(json!({"name": "app", "role": "write"})).await;
    let mut links = shorten_all(&cluster.client(), urls("confidential", 50)).await;
    cluster[0].http.api("GET", "/me").key("a-mistyped-key-0123456789").await.is(401);
    cluster[0].http.create(json!({"url": "confidential"})).key(&key).await.is(422);
    cluster[1].kill();
    links.extend(shorten_all(&cluster.client(), urls("confidential/more", 50)).await);
    cluster.start_all().await;
    cluster[1].http.assert_redirects(&links).await;

    for server in &mut cluster.servers {
        server.stop().await;
        let log = server.whole_log();
        assert!(!log.is_empty());
        for line in log.lines() {
            assert!(
                serde_json::from_str::<Value>(line).is_ok_and(|line| line["level"].is_string()),
                "{line}"
            );
        }
        let said = log + &server.stdout();
        let secrets = [ADMIN_KEY, CLUSTER_SECRET, &key, "a-mistyped-key", "confidential"];
        for secret in secrets.into_iter().chain(links.iter().map(|link| &*link.code)) {
            assert!(!said.contains(secret), "{} logged {secret}", server.name);
        }
    }
}

#[tokio::test]
async fn the_log_is_quiet_while_all_is_well() {
    let mut server = Server::single(&lab().await, &[]).await;
    let links = shorten_all(&server.client(), urls("page", 200)).await;
    server.http.assert_redirects(&links).await;
    server.http.visit("unknown").await.is(404);
    server.stop().await;
    let log = server.log();
    assert!(log.lines().count() < 20 && !log.contains("WARN") && !log.contains("ERROR"), "{log}");
}
