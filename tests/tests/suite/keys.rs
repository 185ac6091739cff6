//! API keys: roles, ties to a domain, revocation and recovery.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use linkraft_client::{BatchResults, Keys, Page};
use linkraft_tests::links::{codes, url};
use linkraft_tests::{ADMIN_KEY, Cluster, Server};
use serde_json::json;

use crate::{lab, single};

const ROLES: [&str; 4] = ["metrics", "read", "write", "admin"];

/// Each call, and the least role that may make it. None of them has a valid body or target.
const CALLS: [(&str, &str, &str); 25] = [
    ("GET", "/api/v1/me", "metrics"),
    ("GET", "/api/v1/cluster", "metrics"),
    ("GET", "/-/metrics", "metrics"),
    ("GET", "/api/v1/links", "read"),
    ("GET", "/api/v1/links/x", "read"),
    ("GET", "/api/v1/links/x/stats", "read"),
    ("GET", "/api/v1/links/x/qr", "read"),
    ("GET", "/api/v1/domains", "read"),
    ("GET", "/api/v1/domains/default", "read"),
    ("POST", "/api/v1/links", "write"),
    ("POST", "/api/v1/links/batch", "write"),
    ("PATCH", "/api/v1/links/x", "write"),
    ("DELETE", "/api/v1/links/x", "write"),
    ("POST", "/api/v1/links/x/undelete", "write"),
    ("DELETE", "/api/v1/links/x?purge=true", "admin"),
    ("POST", "/api/v1/domains", "admin"),
    ("PATCH", "/api/v1/domains/default", "admin"),
    ("GET", "/api/v1/keys", "admin"),
    ("POST", "/api/v1/keys", "admin"),
    ("DELETE", "/api/v1/keys/k999", "admin"),
    ("DELETE", "/api/v1/cluster/nodes/99", "admin"),
    ("POST", "/api/v1/cluster/shards/99/split", "admin"),
    ("POST", "/api/v1/cluster/verify", "admin"),
    ("GET", "/api/v1/backup", "admin"),
    ("POST", "/api/v1/restore/begin", "admin"),
];

#[tokio::test]
async fn each_call_needs_a_key_of_its_role_or_better() {
    let server = single().await;
    let http = &server.http;
    let mut keys = Vec::new();
    for role in ROLES {
        keys.push(http.add_key(json!({"name": role, "role": role})).await.1);
    }
    for (method, path, least) in CALLS {
        let call = http.request(method, path);
        let anonymous = call.clone().await;
        assert!(anonymous.header("www-authenticate").unwrap().starts_with("Bearer"));
        anonymous.is_problem(401, "unauthorized");
        let least = ROLES.iter().position(|role| *role == least).unwrap();
        for (rank, key) in keys.iter().enumerate() {
            let answer = call.clone().key(key).await;
            assert!(answer.status != 401 && answer.status < 500, "{answer:?}");
            assert_eq!(answer.status == 403, rank < least, "{}: {answer:?}", ROLES[rank]);
        }
    }
    http.api("GET", "/me").key(&ADMIN_KEY[1..]).await.is_problem(401, "unauthorized");
    for open in ["/-/live", "/-/ready", "/-/openapi.json"] {
        http.get(open).await.is(200);
    }
}

#[tokio::test]
async fn a_key_tied_to_a_domain_reaches_nothing_outside_it() {
    let server = single().await;
    let http = &server.http;
    http.add_domain(json!({"host": "go.example"})).await;
    http.named_link("theirs", json!({})).await;
    let other = server.client().me().await.unwrap().id;
    let (_, key) =
        http.add_key(json!({"name": "t", "role": "admin", "domain": "go.example"})).await;
    let tied = |method, path: &str| http.api(method, path).key(&key);

    let own = http.create(json!({"url": url("own"), "code": "own"})).key(&key).await.is(201);
    assert_eq!(own.json()["domain"], "go.example");
    assert_eq!(codes(&tied("GET", "/links").await.parse::<Page>().links), ["own"]);
    assert_eq!(tied("GET", "/domains").await.json()["domains"].as_array().unwrap().len(), 1);
    assert_eq!(tied("GET", "/keys").await.parse::<Keys>().keys.len(), 1);
    tied("GET", "/links/theirs").await.is(404);

    let foreign = json!({"url": url("x"), "domain": "default"});
    for call in [
        tied("POST", "/links").json(&foreign),
        tied("GET", "/links?domain=default"),
        tied("GET", "/links/theirs?domain=default"),
        tied("GET", "/links/theirs/stats?domain=default"),
        tied("DELETE", "/links/theirs?domain=default"),
        tied("GET", "/domains/default"),
        tied("PATCH", "/domains/default").json(json!({"miss_limit": 1})),
        tied("PATCH", "/domains/go.example").json(json!({"aliases": ["more.example"]})),
        tied("POST", "/domains").json(json!({"host": "more.example"})),
        tied("POST", "/keys").json(json!({"name": "x", "role": "read", "domain": "default"})),
        tied("DELETE", &format!("/keys/{other}")),
        tied("GET", "/cluster"),
        tied("POST", "/cluster/shards/0/split"),
        tied("GET", "/backup"),
        http.get("/-/metrics").key(&key),
    ] {
        let answer = call.await;
        assert!(matches!(answer.status, 403 | 404), "{answer:?}");
    }
    let batch: BatchResults =
        tied("POST", "/links/batch").json(json!({"links": [foreign]})).await.parse();
    assert_eq!(batch.results[0].status, 403);
    let child = tied("POST", "/keys").json(json!({"name": "x", "role": "admin"})).await;
    assert!(child.status == 403 || child.json()["domain"] == "go.example", "{child:?}");
}

#[tokio::test]
async fn a_key_works_at_once_on_every_router_and_stops_when_revoked() {
    let cluster = Cluster::start(&lab().await, 3, &[]).await;
    let (id, key) = cluster[0].http.add_key(json!({"name": "app", "role": "read"})).await;
    for server in &cluster.servers {
        server.http.api("GET", "/links").key(&key).await.is(200);
    }
    for _ in 0..2 {
        cluster[1].http.api("DELETE", &format!("/keys/{id}")).await.is(204);
    }
    for server in &cluster.servers {
        server.http.api("GET", "/links").key(&key).becomes(401).await;
    }
}

#[tokio::test]
async fn the_last_admin_key_cannot_be_revoked() {
    let server = single().await;
    let http = &server.http;
    let revoke = http.api("DELETE", &format!("/keys/{}", server.client().me().await.unwrap().id));
    http.add_key(json!({"name": "tied", "role": "admin", "domain": "default"})).await;
    revoke.clone().await.is_problem(409, "conflict");

    let (_, next) = http.add_key(json!({"name": "next", "role": "admin"})).await;
    revoke.await.is(204);
    http.api("GET", "/me").becomes(401).await;
    http.api("GET", "/me").key(&next).await.is(200);
}

#[tokio::test]
async fn a_revoked_founding_key_stays_revoked_though_it_is_still_configured() {
    let mut server = single().await;
    let first = server.client().me().await.unwrap().id;
    server.http.add_key(json!({"name": "next", "role": "admin"})).await;
    server.client().revoke_key(first).await.unwrap();
    server.restart().await;
    server.http.api("GET", "/me").await.is(401);
}

#[tokio::test]
async fn a_lost_admin_key_is_replaced_from_the_data_folder() {
    let mut server = Server::new(&lab().await);
    server.env.clear();
    server.start().await;
    let file = server.data.join("admin.key");
    for is_running in [true, false] {
        fs::remove_file(&file).unwrap();
        if !is_running {
            server.stop().await;
        }
        server.lab().cli(["key", "recover", "--data"]).arg(&server.data).run().await.exits(0);
        if !is_running {
            server.start().await;
        }
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        let key = fs::read_to_string(&file).unwrap();
        server.http.api("GET", "/keys").key(key.trim()).becomes(200).await;
    }
}

#[tokio::test]
async fn a_keys_secret_is_neither_listed_nor_backed_up() {
    let server = single().await;
    let (_, key) = server.http.add_key(json!({"name": "visible-name", "role": "read"})).await;
    for path in ["/keys", "/backup"] {
        let text = server.http.api("GET", path).await.is(200).text();
        assert!(text.contains("visible-name") && !text.contains(&key) && !text.contains(ADMIN_KEY));
    }
}
