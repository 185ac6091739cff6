//! Editing, disabling, deleting and purging a link.

use futures_util::future::join_all;
use linkraft_client::{Link, ListQuery};
use linkraft_tests::links::{list_all, url};
use serde_json::json;

use crate::single;

#[tokio::test]
async fn an_edit_changes_the_fields_that_it_names_and_null_clears() {
    let server = single().await;
    let fields = json!({"title": "Menu", "tags": ["food"], "expires_at": "2099-01-01T00:00:00Z"});
    let before = server.http.named_link("menu", fields).await;
    let patch = json!({"url": url("new"), "title": null, "redirect_status": 307});
    let after: Link = server.http.edit("menu", patch).await.is(200).parse();

    assert!(after.updated_at > before.updated_at);
    let expected = Link {
        url: url("new"),
        title: None,
        redirect_status: Some(307),
        version: 2,
        updated_at: after.updated_at,
        ..before
    };
    assert_eq!(after, expected);
    assert_eq!(server.client().get("menu").await.unwrap(), expected);
    server.http.edit("nothing", json!({"title": "x"})).await.is_problem(404, "not_found");
}

#[tokio::test]
async fn of_racing_edits_on_one_version_exactly_one_goes_through() {
    let server = single().await;
    server.http.named_link("menu", json!({})).await;
    let read = server.http.api("GET", "/links/menu").await;
    let edit = |n| {
        let call = server.http.edit("menu", json!({"url": url(n)}));
        call.header("if-match", read.header("etag").unwrap()).into_future()
    };
    let (won, lost): (Vec<_>, Vec<_>) =
        join_all((0..10).map(edit)).await.into_iter().partition(|answer| answer.status == 200);
    assert_eq!(won.len(), 1);
    for answer in lost {
        answer.is_problem(412, "stale_version");
    }
    assert_eq!(server.client().get("menu").await.unwrap(), won[0].parse());
}

#[tokio::test]
async fn the_url_of_a_link_that_was_handed_out_twice_changes_only_by_force() {
    let server = single().await;
    let http = &server.http;
    let own = http.new_link(json!({"url": url("own")})).await;
    http.edit(&own.code, json!({"url": url("moved")})).await.is(200);

    let code = http.new_link(json!({"url": url("shared")})).await.code;
    http.create(json!({"url": url("shared")})).await.is(200);
    assert!(server.client().get(&code).await.unwrap().shared);
    let refused = http.edit(&code, json!({"url": url("moved")})).await;
    assert!(refused.is_problem(409, "shared_link").contains("force"));
    http.edit(&code, json!({"title": "A label"})).await.is(200);
    http.edit(&format!("{code}?force=true"), json!({"url": url("moved")})).await.is(200);
    http.visit(&code).await.leads_to(&url("moved"));
}

#[tokio::test]
async fn a_deleted_code_stays_taken_until_its_link_is_brought_back() {
    let mut server = single().await;
    server.http.named_link("menu", json!({"title": "Menu"})).await;
    for _ in 0..2 {
        server.http.api("DELETE", "/links/menu").await.is(204);
    }
    server.restart().await;

    let http = &server.http;
    http.visit("menu").await.is(410);
    http.api("GET", "/links/menu").await.is_problem(410, "deleted");
    http.edit("menu", json!({"title": "x"})).await.is_problem(410, "deleted");
    for page in ["menu", "other"] {
        let refused = http.create(json!({"url": url(page), "code": "menu"})).await;
        assert!(refused.is_problem(409, "code_deleted").contains("undelete"));
    }
    http.api("DELETE", "/links/never").await.is_problem(404, "not_found");
    http.api("POST", "/links/never/undelete").await.is_problem(404, "not_found");

    assert_eq!(http.api("POST", "/links/menu/undelete").await.is(200).json()["title"], "Menu");
    http.visit("menu").becomes(302).await.leads_to(&url("menu"));
}

#[tokio::test]
async fn purging_keeps_nothing_but_the_code_and_is_final() {
    let server = single().await;
    let http = &server.http;
    http.named_link("cv", json!({"title": "A name", "tags": ["person"], "clicks": 7})).await;
    http.api("DELETE", "/links/cv?purge=true").await.is(204);

    http.visit("cv").await.is(410);
    http.create(json!({"url": url("cv"), "code": "cv"})).await.is_problem(409, "code_deleted");
    let undelete = http.api("POST", "/links/cv/undelete").await;
    assert!(matches!(undelete.status, 409 | 410), "{undelete:?}");

    let everything = ListQuery { deleted: Some(true), ..ListQuery::default() };
    let [left] = &list_all(&server.client(), everything.clone()).await[..] else { panic!() };
    assert!(left.purged && left.url.is_empty() && left.title.is_none() && left.tags.is_empty());
    assert_eq!((left.code.as_str(), left.clicks), ("cv", 0));
    let tagged = ListQuery { tag: Some("person".into()), ..everything };
    assert_eq!(list_all(&server.client(), tagged).await, []);
}

#[tokio::test]
async fn only_an_admin_undoes_what_an_admin_took_down() {
    let server = single().await;
    let http = &server.http;
    let (_, writer) = http.add_key(json!({"name": "app", "role": "write"})).await;
    http.named_link("ad", json!({})).await;
    let disable = |disabled: bool| http.edit("ad", json!({"disabled": disabled}));
    let (delete, undelete) =
        (http.api("DELETE", "/links/ad"), http.api("POST", "/links/ad/undelete"));

    for (down, up) in [(disable(true), disable(false)), (delete, undelete)] {
        assert!(down.clone().key(&writer).await.status < 300);
        http.visit("ad").becomes(410).await;
        up.clone().key(&writer).await.is(200);
        http.visit("ad").becomes(302).await;

        assert!(down.clone().await.status < 300);
        // Repeating the admin's step must not make it the writer's own.
        down.key(&writer).await;
        up.clone().key(&writer).await.is_problem(403, "forbidden");
        up.await.is(200);
    }
}
