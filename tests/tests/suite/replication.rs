//! What three nodes promise: one winner for each race, and no link lost with a node.

use futures_util::future::join_all;
use linkraft_client::{ClusterStatus, Link, NewLink};
use linkraft_core::limits::{FOLLOWER_GRACE, FRESH_FOR};
use linkraft_tests::links::{codes, shorten_all, url, urls};
use linkraft_tests::{Cluster, wait};
use serde_json::json;

use crate::{MANY_SHARDS, lab};

#[tokio::test]
async fn urls_keep_their_codes_through_a_leaders_death_and_a_full_restart() {
    let mut cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let (client, pages) = (cluster.client(), urls("book", 2000));
    let leader = cluster.leader_of(0).await;
    let mut links: Vec<Link> = Vec::new();
    for (round, pages) in pages.chunks(400).enumerate() {
        let mut calls: Vec<_> = pages.iter().map(|page| Box::pin(client.shorten(page))).collect();
        if round == 2 {
            // The leader dies once one call of the round is answered, with the rest in flight.
            let (first, rest) = calls.split_first_mut().unwrap();
            let rest = join_all(rest);
            let first = async {
                let link = first.await;
                cluster[leader].kill();
                link
            };
            let (first, rest) = tokio::join!(first, rest);
            links.extend([first].into_iter().chain(rest).map(Result::unwrap));
        } else {
            links.extend(join_all(calls).await.into_iter().map(Result::unwrap));
        }
    }
    assert!(links.iter().map(|link| &link.url).eq(&pages));
    assert_eq!(codes(&shorten_all(&client, &pages).await), codes(&links));

    cluster.kill_all();
    for server in &mut cluster.servers {
        server.spawn();
    }
    // Nothing waits for the cluster to settle: an early answer may be 503, but never 404.
    for server in &mut cluster.servers {
        server.ready().await;
        server.http.assert_redirects(&links).await;
    }
    assert_eq!(codes(&shorten_all(&client, &pages).await), codes(&links));
}

#[tokio::test]
async fn a_hundred_racing_creates_of_one_code_have_one_winner() {
    let cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let create = |n: usize| cluster[n % 3].http.create(json!({"url": url(n), "code": "prize"}));
    let answers = join_all((0..100).map(|n| create(n).decided())).await;
    let winners: Vec<usize> = (0..100).filter(|&n| answers[n].status != 409).collect();
    let [winner] = winners[..] else { panic!("the winners are {winners:?}") };
    for server in &cluster.servers {
        server.http.visit("prize").await.leads_to(&url(winner));
    }
}

#[tokio::test]
async fn a_hundred_racing_creates_of_one_url_give_one_code() {
    let cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let race = async || {
        let create = |n: usize| cluster[n % 3].http.create(json!({"url": url("page")})).decided();
        let answers = join_all((0..100).map(create)).await;
        assert!(answers.iter().filter(|answer| answer.status == 201).count() <= 1);
        let links: Vec<Link> = answers.iter().map(|answer| answer.parse()).collect();
        assert_eq!(codes(&links), [&links[0].code; 100]);
        links[0].code.clone()
    };
    // The second race finds a tombstone at the URL's hash, so it is decided by a claim.
    let first = race().await;
    cluster.client().delete(&first).await.unwrap();
    assert_ne!(race().await, first);
}

#[tokio::test]
async fn a_write_is_read_at_once_through_every_other_router() {
    let cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    for n in 0..30 {
        let [a, b, c] = [0, 1, 2].map(|step| &cluster[(n + step) % 3].http);
        let code = format!("c{n}");
        b.visit(&code).await.is(404);
        a.named_link(&code, json!({})).await;
        b.visit(&code).await.leads_to(&url(&code));
        c.edit(&code, json!({"title": code})).await.is(200);
        assert_eq!(b.api("GET", &format!("/links/{code}")).await.json()["title"], code);
    }
}

#[tokio::test]
async fn a_change_reaches_every_routers_cache_within_a_second() {
    let mut cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    cluster.add_router().start().await;
    // A router that a busy machine holds up counts as cut off. Where it may then serve nothing
    // stale, the second is exact however slow the machine is.
    cluster[0].http.add_domain(json!({"host": "strict.example", "serve_stale_secs": 0})).await;
    for domain in ["strict.example", "default"] {
        let client = cluster.client().in_domain(domain);
        let links = shorten_all(&client, urls("cached", 24)).await;
        for server in &cluster.servers {
            server.http.assert_redirects(&links).await;
        }
        for (n, link) in links.iter().enumerate() {
            let (http, target) = (&cluster[n % 4].http, format!("{}?domain={domain}", link.code));
            match n % 3 {
                0 => http.edit(&target, json!({"url": url("moved")})).await.is(200),
                1 => http.edit(&target, json!({"disabled": true})).await.is(200),
                _ => http.api("DELETE", &format!("/links/{target}")).await.is(204),
            };
        }
        tokio::time::sleep(FRESH_FOR).await;
        for server in &cluster.servers {
            for (n, link) in links.iter().enumerate() {
                let is_current = async || {
                    let answer = server.http.follow(link).decided().await;
                    if n % 3 == 0 {
                        answer.location() == Some(&url("moved"))
                    } else {
                        answer.status == 410
                    }
                };
                if domain == "default" {
                    wait::until("the cache follows", is_current).await;
                } else {
                    assert!(is_current().await, "{} serves an old {link:?}", server.name);
                }
            }
        }
    }
}

#[tokio::test]
async fn without_a_quorum_known_links_redirect_and_everything_else_says_why_not() {
    let mut cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let http = cluster[0].http.clone();
    http.add_domain(json!({"host": "p.example", "preset": "private"})).await;
    let known = shorten_all(&cluster.client(), urls("known", 40)).await;
    let private = http.new_link(json!({"url": url("private"), "domain": "p.example"})).await;
    let counted = http.named_link("counted", json!({"max_visits": 100})).await;
    let has_applied_all = |status: &ClusterStatus| {
        let mut lags = status.shards.iter().flat_map(|shard| shard.group.lag.values());
        status.settled && lags.all(|&lag| lag == 0)
    };
    cluster.until("every replica has every link", has_applied_all).await;
    http.assert_redirects(&[&known[..20], &[private.clone(), counted.clone()]].concat()).await;
    cluster[1].kill();
    cluster[2].kill();

    http.follow(&private).becomes(503).await;
    // The second half was never cached: the surviving replica knows it.
    let own_host = |link: &Link| http.visit(&link.code).into_future();
    for (answer, link) in join_all(known.iter().map(own_host)).await.into_iter().zip(&known) {
        answer.leads_to(&link.url);
    }
    let (unknown, counted, create) = tokio::join!(
        http.visit("unknown"),
        http.visit(&counted.code),
        http.create(json!({"url": url("new")})).becomes(503)
    );
    assert!(unknown.is(503).header("retry-after").is_some());
    counted.is(503);
    let detail = create.is_problem(503, "unavailable");
    assert!(detail.contains("majority") || detail.contains("quorum"), "{detail}");
    assert!(!cluster.client().cluster().await.unwrap().settled);

    cluster[1].start().await;
    cluster.client().shorten(url("new")).await.unwrap();
    http.visit("unknown").decided().await.is(404);
}

#[tokio::test]
async fn a_follower_behind_the_purged_log_catches_up_by_snapshot_on_either_engine() {
    let mut cluster = Cluster::plan(&lab().await, 3);
    for (server, engine) in cluster.servers.iter_mut().zip(["sled", "fjall", "sled"]) {
        server.set_flags(&[("engine", engine), ("cache-mb", "8"), ("shards", "2")]);
    }
    cluster.list_peers().start_all().await;
    let client = cluster.client();
    let mut links = Vec::new();
    for behind in [1, 2] {
        let gone = client.shorten(url(format!("gone-{behind}"))).await.unwrap();
        cluster.settled().await;
        cluster[behind].kill();
        client.delete(&gone.code).await.unwrap();
        // Each round of long URLs is more than is allowed between two checkpoints.
        wait::until("the follower needs a snapshot", async || {
            tokio::time::sleep(FOLLOWER_GRACE).await;
            for _ in 0..6 {
                let long = |n| NewLink::new(url(format!("{n}/{}", "x".repeat(8000))));
                links.extend(shorten_all(&client, (links.len()..).take(100).map(long)).await);
            }
            cluster.start_all().await;
            cluster.settled().await;
            let installed = cluster[behind].log().contains("installed a snapshot");
            if !installed {
                cluster[behind].kill();
            }
            installed
        })
        .await;
        assert!(client.verify().await.unwrap().ok);
        cluster[behind].http.follow(&gone).await.is(410);
    }
    cluster.kill_all();
    cluster[1].spawn();
    cluster[2].start().await;
    cluster[2].http.assert_redirects(&links).await;
}
