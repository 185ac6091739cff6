//! All that belongs to a link follows it into the new shard.

use linkraft_client::{Client, Link, LinkPatch, ListQuery, NewLink, Stats};
use linkraft_tests::fixtures::{self, Answers};
use linkraft_tests::links::{codes, list_all, shorten_all, url, urls};
use linkraft_tests::shards::{self, split, split_all};
use linkraft_tests::{Cluster, Http, Server, wait};
use serde_json::json;

use super::{ONE_SHARD, large_links, parents, settled};
use crate::domain_changes::send_across;
use crate::{lab, presets};

/// Of each kind, so that some lie in each half of a split.
const LINKS: usize = 12;

/// Links with every kind of record that a shard keeps beside them.
struct Sample {
    /// Requests with dedupe or an idempotency key in every preset, and the links that they made.
    requests: Vec<NewLink>,
    claimed: Vec<Link>,
    /// They have two visits each, of which one is used, and are spelled with capitals.
    limited: Vec<Link>,
    /// They were edited with an idempotency key, and then again. Each has one click.
    edited: Vec<Link>,
    deleted: Vec<Link>,
}

fn first_edit(http: &Http, code: &str) -> linkraft_tests::Call {
    http.edit(code, json!({"url": url("first"), "tags": ["old"]})).idempotency_key(code)
}

async fn stats(client: &Client, link: &Link, clicks: u64) -> Stats {
    let counted = async || client.stats(&link.code).await.ok().filter(|it| it.clicks >= clicks);
    wait::value("the clicks are counted", counted).await
}

impl Sample {
    /// The domains must be there. Names and URLs start with `name`.
    async fn write(server: &Server, hosts: &[String], name: &str) -> Self {
        let (client, http, mut requests) = (server.client(), &server.http, Vec::new());
        for (host, page) in
            hosts.iter().flat_map(|host| std::iter::repeat(host).zip(urls(name, LINKS)))
        {
            let link = NewLink { domain: Some(host.clone()), ..NewLink::new(&page) };
            let key = Some(format!("{host} {page}"));
            requests.push(NewLink { dedupe: Some(true), ..link.clone() });
            requests.push(NewLink { dedupe: Some(false), idempotency_key: key, ..link });
        }
        let claimed = shorten_all(&client, requests.clone()).await;
        let (mut limited, mut edited, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for n in 0..LINKS {
            let fields = json!({"domain": "print.example", "max_visits": 2, "imported": true});
            let link =
                limited.push_mut(http.named_link(&format!("{name}-Ticket-{n}"), fields).await);
            http.follow(link).await.is(302);

            let code = http.named_link(&format!("{name}-edited-{n}"), json!({})).await.code;
            first_edit(http, &code).await.is(200);
            let patch = json!({"url": url(&code), "tags": [name]});
            let link = edited.push_mut(http.edit(&code, patch).await.is(200).parse());
            http.follow(link).header("referer", "https://news.example/").await.is(302);

            let link =
                deleted.push_mut(http.named_link(&format!("{name}-gone-{n}"), json!({})).await);
            client.delete(&link.code).await.unwrap();
        }
        Self { requests, claimed, limited, edited, deleted }
    }

    /// Checks what can be checked again and again.
    async fn assert_kept(&self, server: &Server) {
        let (client, http) = (server.client(), &server.http);
        assert_eq!(codes(&shorten_all(&client, self.requests.clone()).await), codes(&self.claimed));
        http.assert_redirects(&self.claimed).await;
        for link in &self.limited {
            let other =
                json!({"domain": link.domain, "code": link.code.to_lowercase(), "url": url("x")});
            http.create(other).decided().await.is_problem(409, "code_taken");
        }
        for link in &self.edited {
            first_edit(http, &link.code).decided().await.is(200);
            let stored = client.get(&link.code).await.unwrap();
            assert_eq!((&stored.url, stored.version), (&link.url, 3));
        }
        for link in &self.deleted {
            http.follow(link).decided().await.is(410);
            http.create(json!({"code": link.code, "url": url("x")})).decided().await.is(409);
        }
        let tagged = async |tag: &str| {
            let query = ListQuery { tag: Some(tag.into()), limit: Some(5), ..ListQuery::default() };
            list_all(&client, query).await.len()
        };
        assert_eq!((tagged(&self.edited[0].tags[0]).await, tagged("old").await), (LINKS, 0));
    }

    /// Uses up the visits, and gives each edited link a second click.
    async fn visit(&self, http: &Http) {
        for link in &self.limited {
            let typed = http.visit(&link.code.to_uppercase()).host(&link.domain);
            typed.decided().await.leads_to(&link.url);
            http.follow(link).decided().await.is(410);
        }
        http.assert_redirects(&self.edited).await;
    }

    async fn assert_counted(&self, client: &Client) {
        for link in &self.edited {
            let stats = stats(client, link, 2).await;
            assert_eq!((stats.clicks, stats.referrers["news.example"]), (2, 1), "{}", link.code);
        }
    }
}

/// One sample is in the engine when the shard splits, and the other in memory, with its clicks
/// still in the router.
async fn assert_everything_crosses(mut cluster: Cluster) {
    let hosts = presets::add_one_of_each(&cluster[0]).await;
    let stored = Sample::write(&cluster[0], &hosts, "stored").await;
    cluster[0].stop().await;
    cluster.start_all().await;
    let client = cluster.client();
    let ballast = shorten_all(&client, large_links(200)).await;
    let samples = [stored, Sample::write(&cluster[0], &hosts, "fresh").await];
    let count = async || {
        let query = ListQuery { deleted: Some(true), limit: Some(1000), ..ListQuery::default() };
        list_all(&client, query).await.len()
    };
    let links = count().await;

    split_all(&client).await;
    assert_eq!(split_all(&client).await.shards.len(), 4);
    let last = cluster.servers.len() - 1;
    for sample in &samples {
        sample.assert_kept(&cluster[last]).await;
        sample.visit(&cluster[last].http).await;
    }
    for sample in &samples {
        sample.assert_counted(&client).await;
    }
    assert!(client.verify().await.unwrap().ok);

    cluster.kill_all();
    let status = cluster.start_all().await;
    for sample in &samples {
        sample.assert_kept(&cluster[0]).await;
        sample.assert_counted(&client).await;
    }
    cluster[0].http.assert_redirects(&ballast).await;
    assert_eq!(count().await, links);
    assert_eq!(status.shards.iter().map(|shard| shard.links).sum::<u64>(), links as u64);
    assert!(client.verify().await.unwrap().ok);
}

/// A cluster of one shard with a node for each engine, and a cache so small that checkpoints come soon.
async fn cluster_on(engines: &[&str]) -> Cluster {
    let mut cluster = Cluster::plan(&lab().await, engines.len());
    for (server, engine) in cluster.servers.iter_mut().zip(engines) {
        server.set_flags(ONE_SHARD).flag("engine", engine).flag("cache-mb", 8);
    }
    cluster.list_peers().start_all().await;
    cluster
}

#[tokio::test]
async fn everything_crosses_a_split_on_fjall() {
    assert_everything_crosses(cluster_on(&["fjall"]).await).await;
}

#[tokio::test]
async fn everything_crosses_a_split_on_sled() {
    assert_everything_crosses(cluster_on(&["sled"]).await).await;
}

#[tokio::test]
async fn everything_crosses_a_split_on_three_nodes_and_a_router() {
    let mut cluster = cluster_on(&["fjall", "sled", "fjall"]).await;
    cluster.add_router().start().await;
    assert_everything_crosses(cluster).await;
}

#[tokio::test]
async fn a_cursor_from_before_a_split_goes_on_with_each_link_once() {
    let server = crate::single().await;
    let client = server.client();
    // The links of a batch share their time, so the pages end inside a tie.
    let tagged = |page| NewLink { tags: Some(vec!["all".into()]), ..NewLink::new(page) };
    let made = shorten_all(&client, urls("page", 300).into_iter().map(tagged)).await;
    let mut walks = [None, Some("all".into())]
        .map(|tag| (ListQuery { tag, limit: Some(70), ..ListQuery::default() }, Vec::new()));
    for shard in [0, 1, 2] {
        for (query, seen) in &mut walks {
            let page = client.list(query).await.unwrap();
            seen.extend(page.links);
            query.cursor = Some(page.next.unwrap());
        }
        split(&client, [shard]).await;
    }
    for (query, mut seen) in walks {
        seen.extend(list_all(&client, query).await);
        assert!(seen.is_sorted_by(|a, b| a.created_at >= b.created_at));
        let [mut seen, mut made] = [codes(&seen), codes(&made)];
        seen.sort_unstable();
        made.sort_unstable();
        assert_eq!(seen, made);
    }
}

#[tokio::test]
async fn a_domain_with_a_link_in_either_half_stays_fixed() {
    let server = Server::single(&lab().await, ONE_SHARD).await;
    let http = &server.http;
    for (id, half) in (1..).zip(shards::halves(&shards::slice(0, 1))) {
        let host = format!("d{id}.example");
        http.add_domain(json!({"host": host})).await;
        http.named_link(&shards::code_in(&half, id, "only"), json!({"domain": host})).await;
    }
    http.add_domain(json!({"host": "empty.example"})).await;
    split_all(&server.client()).await;
    assert!(settled(&server).await.shards.iter().all(|shard| shard.links == 1));
    for host in ["d1.example", "d2.example"] {
        http.remove_domain(host).await.is(409);
        http.edit_domain(host, json!({"preset": "print"})).await.is(409);
        assert_eq!(http.api("GET", &format!("/domains/{host}")).await.json()["usage"]["links"], 1);
    }
    http.edit_domain("empty.example", json!({"preset": "print"})).await.is(200);
    let links = shorten_all(&server.client().in_domain("empty.example"), urls("page", 20)).await;
    assert!(links.iter().all(|link| link.code.len() == 5));
}

#[tokio::test]
async fn the_new_shard_refuses_a_create_that_its_parent_had_fenced_off() {
    let server = Server::single(&lab().await, ONE_SHARD).await;
    server.http.add_domain(json!({"host": "gone.example"})).await;
    let code = shards::code_in(&shards::slice(1, 2), 1, "late");
    let create = json!({"domain": "gone.example", "code": code, "url": url("late")});
    let change = async {
        server.http.remove_domain("gone.example").await.is(204);
        split_all(&server.client()).await;
    };
    assert_eq!(send_across(&server, create, change).await.status(), 422);
    assert!(settled(&server).await.shards.iter().all(|shard| shard.links == 0));
}

#[tokio::test]
async fn a_router_that_slept_through_splits_serves_no_old_link_and_loses_no_write() {
    let mut cluster = crate::one_shard_and_a_router().await;
    let (client, router) = (cluster[0].client(), cluster[1].http.clone());
    // Where nothing stale may be served, the router's first answer has to be right.
    cluster[0].http.add_domain(json!({"host": "strict.example", "serve_stale_secs": 0})).await;
    let strict = client.in_domain("strict.example");
    let own = |page| NewLink { dedupe: Some(false), ..NewLink::new(page) };
    let cached = shorten_all(&strict, urls("cached", 20).into_iter().map(own)).await;
    router.assert_redirects(&cached).await;

    cluster[1].pause();
    split_all(&client).await;
    split_all(&client).await;
    let (patch, mut links) =
        (LinkPatch { url: Some(url("moved")), ..LinkPatch::default() }, Vec::new());
    for link in &cached {
        links.push(strict.edit(&link.code, &patch).await.unwrap());
    }
    links.extend(shorten_all(&client, urls("unseen", 20)).await);
    tokio::time::sleep(linkraft_core::limits::FRESH_FOR).await;
    cluster[1].resume();
    let late = cluster[1].client();
    let ((), made) =
        tokio::join!(router.assert_redirects(&links), shorten_all(&late, urls("late", 40)));
    cluster[0].http.assert_redirects(&made).await;
}

#[tokio::test]
async fn a_folder_of_release_0_1_keeps_its_shards_and_gives_its_answers_after_splits() {
    let lab = lab().await;
    for engine in ["fjall", "sled"] {
        let mut server = fixtures::single(&lab, engine);
        server.flag("engine", engine).start().await;
        let client = server.client();
        wait::until("the upgrade ends", async || {
            client.cluster().await.unwrap().cluster_version > 1
        })
        .await;
        assert_eq!(parents(&settled(&server).await), [None; 8]);
        assert_eq!(split_all(&client).await.shards.len(), 16);
        Answers::of(engine, &server).assert_all().await;
    }
}
