//! A write that is sent again takes effect once.

use futures_util::future::join_all;
use linkraft_client::{BatchResults, Link, ListQuery};
use linkraft_tests::Cluster;
use linkraft_tests::links::{list_all, url};
use serde_json::json;

use crate::{MANY_SHARDS, lab, presets, single};

#[tokio::test]
async fn a_create_retried_through_another_router_after_a_failover_gives_the_first_link() {
    let mut cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let hosts = presets::add_one_of_each(&cluster[0]).await;
    let mut firsts = Vec::new();
    for host in &hosts {
        for n in 0..8 {
            let request = json!({"url": url(n), "domain": host, "dedupe": n == 0});
            let key = format!("{host}-{n}");
            let first = cluster[0].http.create(request.clone()).idempotency_key(&key).await.is(201);
            firsts.push((request, key, first.parse::<Link>()));
        }
    }
    assert!(cluster.settled().await.nodes[0].leaders > 0);
    cluster[0].kill();

    for (request, key, first) in &firsts {
        let again = cluster[1].http.create(request.clone()).idempotency_key(key).decided().await;
        assert_eq!(&again.is(200).parse::<Link>(), first);
    }
    assert_eq!(list_all(&cluster.client(), ListQuery::default()).await.len(), firsts.len());
}

#[tokio::test]
async fn racing_retries_make_one_link() {
    let cluster = Cluster::start(&lab().await, 3, &[("preset", "counter")]).await;
    let create = |n: usize| {
        cluster[n % 3]
            .http
            .create(json!({"url": url("order")}))
            .idempotency_key("order-1")
            .decided()
    };
    let answers = join_all((0..30).map(create)).await;
    let [link] = &list_all(&cluster.client(), ListQuery::default()).await[..] else { panic!() };
    assert!(answers.iter().all(|answer| answer.parse::<Link>() == *link));
}

#[tokio::test]
async fn a_late_retry_does_not_undo_a_later_write() {
    let mut server = single().await;
    let writes = [
        ("POST", "/links", Some(json!({"url": url("first"), "code": "menu"}))),
        ("PATCH", "/links/menu", Some(json!({"url": url("second")}))),
        ("DELETE", "/links/menu", None),
        ("POST", "/links/menu/undelete", None),
        ("PATCH", "/links/menu", Some(json!({"url": url("last")}))),
    ];
    for retried in [&writes[..], &writes[..3]] {
        for (n, (method, path, body)) in retried.iter().enumerate() {
            let call = server.http.api(method, path).idempotency_key(&n.to_string());
            let answer = body.iter().fold(call, |call, body| call.json(body)).await;
            assert!(answer.status < 300, "{answer:?}");
        }
        let link = server.client().get("menu").await.unwrap();
        assert_eq!((link.url, link.version), (url("last"), 5));
        server.restart().await;
    }
}

#[tokio::test]
async fn an_idempotency_key_belongs_to_one_request_of_one_key_name() {
    let server = single().await;
    let http = &server.http;
    let create = |page, key: &str| {
        http.create(json!({"url": url(page), "dedupe": false})).idempotency_key("job-1").key(key)
    };
    let mut keys = Vec::new();
    for name in ["app", "app", "other"] {
        keys.push(http.add_key(json!({"name": name, "role": "write"})).await.1);
    }
    let first = create("a", &keys[0]).await.is(201).json();
    assert_eq!(create("a", &keys[1]).await.is(200).json(), first);
    create("b", &keys[0]).await.is_problem(422, "idempotency_key_reused");
    assert_ne!(create("a", &keys[2]).await.is(201).json()["code"], first["code"]);
}

#[tokio::test]
async fn a_batchs_header_gives_each_item_its_own_key() {
    let server = single().await;
    let item = json!({"url": url("ticket"), "max_visits": 1});
    let own = json!({"url": url("ticket"), "max_visits": 1, "idempotency_key": "own"});
    let batch = server.http.api("POST", "/links/batch").json(json!({"links": [item, item, own]}));
    let send = async |key| -> Vec<(u16, String)> {
        let batch: BatchResults = batch.clone().idempotency_key(key).await.is(200).parse();
        batch.results.into_iter().map(|result| (result.status, result.link.unwrap().code)).collect()
    };
    let first = send("job").await;
    assert!(first.iter().all(|(status, _)| *status == 201));
    let repeated: Vec<_> = first.into_iter().map(|(_, code)| (200, code)).collect();
    assert_eq!(send("job").await, repeated);

    let other = send("another job").await;
    assert_eq!((other[0].0, other[1].0, &other[2]), (201, 201, &repeated[2]));
    let alone = server.http.create(item).idempotency_key("job/1").await.is(200);
    assert_eq!(alone.json()["code"], repeated[1].1);
}

#[tokio::test]
async fn an_empty_or_outsized_idempotency_key_is_refused_wherever_it_stands() {
    let server = single().await;
    let (http, item) = (&server.http, json!({"url": url("page")}));
    let batch = http.api("POST", "/links/batch").json(json!({"links": [item]}));
    for key in [String::new(), "k".repeat(257)] {
        for call in [
            http.create(item.clone()).idempotency_key(&key),
            http.create(json!({"url": url("page"), "idempotency_key": key})),
            batch.clone().idempotency_key(&key),
        ] {
            call.await.is_problem(422, "invalid_value");
        }
    }
    let longest = batch.idempotency_key(&"k".repeat(256)).await.is(200);
    assert_eq!(longest.json()["results"][0]["status"], 201);
}

#[tokio::test]
async fn a_retried_call_adds_one_key_and_one_domain() {
    let server = single().await;
    for (path, body) in [
        ("/keys", json!({"name": "app", "role": "read"})),
        ("/domains", json!({"host": "go.example"})),
    ] {
        let call = server.http.api("POST", path).json(body).idempotency_key(path);
        let (first, again) = (call.clone().await.is(201), call.await);
        assert!(again.status < 300, "{again:?}");
        assert_eq!(again.json()["key"], first.json()["key"]);
        assert_eq!(
            server.http.api("GET", path).await.json()[&path[1..]].as_array().unwrap().len(),
            2
        );
    }
}
