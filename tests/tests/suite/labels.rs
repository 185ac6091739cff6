//! Titles and tags: which links they tell apart, and how tags match.

use linkraft_client::{Link, ListQuery};
use linkraft_tests::links::{codes, list_all, url};
use linkraft_tests::{Http, Server};
use serde_json::{Value, json};

use crate::single;

async fn shorten(http: &Http, mut fields: Value, status: u16) -> Link {
    fields["url"] = json!(url("page"));
    http.create(fields).await.is(status).parse()
}

#[tokio::test]
async fn other_labels_make_another_link_that_a_retry_finds_again() {
    let server = single().await;
    let http = &server.http;
    let campaigns = [
        json!({"tags": ["spring", "mail"]}),
        json!({"tags": ["autumn"]}),
        json!({"title": "Autumn"}),
        json!({"tags": ["autumn"], "title": "Autumn"}),
    ];
    let mut links = Vec::new();
    for labels in &campaigns {
        let link = shorten(http, labels.clone(), 201).await;
        assert_eq!(json!(link.title), labels["title"]);
        assert_eq!(json!(link.tags), *labels.get("tags").unwrap_or(&json!([])));
        links.push(link);
    }
    assert!(!server.client().get(&links[0].code).await.unwrap().shared);
    for same_link in [
        json!({}),
        json!({"tags": ["MAIL", "Spring"]}),
        json!({"tags": ["winter"], "dedupe": true}),
    ] {
        assert_eq!(shorten(http, same_link, 200).await.code, links[0].code);
    }

    // A restore into other shards parts the claims from their links.
    server.client().delete(&links[0].code).await.unwrap();
    let backup = server.lab().path("backup");
    let restored = Server::single(server.lab(), &[("shards", "61")]).await;
    server.cli(["backup"]).arg(&backup).run().await.exits(0);
    restored.cli(["restore"]).arg(&backup).run().await.exits(0);
    for http in [http, &restored.http] {
        let newest = shorten(http, json!({"tags": ["winter"]}), 201).await;
        assert_eq!(shorten(http, json!({}), 200).await.code, newest.code);
        for (labels, link) in campaigns.iter().zip(&links).skip(1) {
            assert_eq!(shorten(http, labels.clone(), 200).await.code, link.code);
        }
        http.edit(&links[1].code, json!({"tags": ["renamed"]})).await.is(200);
        let again = shorten(http, campaigns[1].clone(), 201).await;
        assert_eq!(shorten(http, campaigns[1].clone(), 200).await.code, again.code);
    }
}

#[tokio::test]
async fn importing_a_url_again_shares_its_link_only_with_another_key() {
    let server = single().await;
    let (http, row) = (&server.http, json!({"dedupe": true, "imported": true}));
    shorten(http, row.clone(), 201).await;
    assert!(!shorten(http, row.clone(), 200).await.shared);
    let (_, other) = http.add_key(json!({"name": "other", "role": "write"})).await;
    let theirs = json!({"url": url("page"), "imported": true});
    assert!(http.create(theirs).key(&other).await.is(200).parse::<Link>().shared);
}

#[tokio::test]
async fn a_caller_is_told_whether_a_link_existed_or_is_its_own() {
    let server = single().await;
    let create = |key| server.http.create(json!({"url": url("page")})).idempotency_key(key);
    for (key, status, replayed) in
        [("a", 201, None), ("a", 200, Some("true")), ("b", 200, None), ("b", 200, None)]
    {
        assert_eq!(create(key).await.is(status).header("idempotent-replayed"), replayed);
    }

    let shorten = async |page| server.cli(["shorten", &url(page)]).run().await.exits(0);
    let (first, again) = (shorten("other").await, shorten("other").await);
    assert_eq!((first.stdout, first.stderr), (again.stdout, String::new()));
    assert!(again.stderr.contains("existed already"), "{}", again.stderr);
}

#[tokio::test]
async fn tags_match_without_case_and_in_nfc() {
    let server = single().await;
    let (http, client) = (&server.http, server.client());
    let link = http.named_link("a", json!({"tags": ["MozFest", "cafe\u{301}", "mozfest"]})).await;
    assert_eq!(link.tags, ["MozFest", "cafe\u{301}"]);
    let tagged = async |tag: &str| {
        let links =
            list_all(&client, ListQuery { tag: Some(tag.into()), ..Default::default() }).await;
        codes(&links).concat()
    };
    for tag in ["mozfest", "MOZFEST", "café", "CAFE\u{301}"] {
        assert_eq!(tagged(tag).await, "a", "{tag}");
    }
    let found = list_all(&client, ListQuery { q: Some("CAFÉ".into()), ..Default::default() }).await;
    assert_eq!(codes(&found), ["a"]);

    http.edit("a", json!({"tags": ["mozfest", "Café"]})).await.is(200);
    server.cli(["edit", "a", "--remove-tag", "CAFE\u{301}"]).run().await.exits(0);
    assert_eq!([tagged("MozFest").await, tagged("café").await], ["a", ""]);
}
