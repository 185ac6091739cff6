//! `If-Match` on deletes, purges and undeletes.

use linkraft_client::{Cause, DeleteOptions, UndeleteOptions};
use linkraft_tests::links::url;
use serde_json::json;

use crate::single;

const DELETE: (&str, &str) = ("DELETE", "/links/a");
const PURGE: (&str, &str) = ("DELETE", "/links/a?purge=true");
const UNDELETE: (&str, &str) = ("POST", "/links/a/undelete");

#[tokio::test]
async fn a_stale_version_deletes_purges_and_undeletes_nothing() {
    let server = single().await;
    let http = &server.http;
    let ask = |(method, path), tag: &str| http.api(method, path).header("if-match", tag);
    http.named_link("a", json!({})).await;
    http.edit("a", json!({"title": "In use"})).await.is(200);
    for stale in [r#""1""#, r#""1", "3""#, r#""other""#] {
        for call in [DELETE, PURGE, UNDELETE] {
            ask(call, stale).await.is_problem(412, "stale_version");
        }
    }
    http.visit("a").await.leads_to(&url("a"));

    ask(DELETE, r#""1", W/"2""#).await.is(204);
    let tombstone = http.api("GET", "/links/a").await.is(410);
    assert_eq!(tombstone.header("etag"), Some(r#""3""#));
    let tombstone = http.api("GET", "/links/a?deleted=true").await.is(200);
    assert_eq!(tombstone.header("etag"), Some(r#""3""#));
    assert!(tombstone.json()["title"] == "In use" && tombstone.json()["deleted_at"].is_string());
    for call in [PURGE, UNDELETE] {
        ask(call, r#""2""#).await.is_problem(412, "stale_version");
    }
    assert_eq!(ask(UNDELETE, r#""3""#).await.is(200).json()["title"], "In use");
    ask(DELETE, "*").await.is(204);
    ask(PURGE, r#""5""#).await.is(204);
    // No version would help these.
    ask(UNDELETE, r#""1""#).await.is(410);
    ask(("DELETE", "/links/unknown"), r#""1""#).await.is(404);

    let document = http.get("/-/openapi.json").await.json();
    for (path, method) in [("", "patch"), ("", "delete"), ("/undelete", "post")] {
        let call = &document["paths"][format!("/api/v1/links/{{code}}{path}")][method];
        let mut parameters = call["parameters"].as_array().unwrap().iter();
        let header = parameters.find(|parameter| parameter["name"] == "If-Match").unwrap();
        assert_eq!((&header["in"], &header["required"]), (&json!("header"), &json!(false)));
    }
}

#[tokio::test]
async fn a_retry_gets_its_first_answer_and_must_repeat_its_condition() {
    let server = single().await;
    server.http.named_link("a", json!({})).await;
    for ((method, path), version, status) in [(DELETE, "1", 204), (UNDELETE, "2", 200)] {
        let call = server.http.api(method, path).idempotency_key(method);
        for _ in 0..2 {
            call.clone().header("if-match", &format!("\"{version}\"")).await.is(status);
        }
        call.await.is_problem(422, "idempotency_key_reused");
    }
}

#[tokio::test]
async fn the_client_and_the_commands_send_the_condition() {
    let server = single().await;
    let client = server.client();
    server.http.named_link("a", json!({})).await;
    let purge = DeleteOptions { if_version: Some(7), purge: true };
    assert!(client.delete_with("a", purge).await.unwrap_err().is(Cause::StaleVersion));
    client.delete_with("a", DeleteOptions { if_version: Some(1), purge: false }).await.unwrap();
    let undelete =
        |version| client.undelete_with("a", UndeleteOptions { if_version: Some(version) });
    assert!(undelete(1).await.unwrap_err().is(Cause::StaleVersion));
    assert_eq!(undelete(2).await.unwrap().version, 3);

    for (command, version) in [("delete", "3"), ("undelete", "4")] {
        let run = |version| server.cli([command, "a", "--if-version", version]).run();
        run("1").await.exits(1).says(&format!("version {version}"));
        run(version).await.exits(0);
    }
}
