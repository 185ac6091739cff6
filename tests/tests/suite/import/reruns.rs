//! Rows without a code: which of them share a link, and that a rerun finds each row's link.

use linkraft_client::{LinkPatch, NewLink, Role};
use linkraft_tests::Server;
use serde_json::Value;

use super::{all_links, key_for};
use crate::{lab, single};

/// The code that each row gets.
async fn codes(server: &Server, file: &str, flags: &[&str]) -> Vec<String> {
    let import = server.cli([&["import", "-", "--print"], flags].concat()).stdin(file);
    let code = |line| serde_json::from_str::<Value>(line).unwrap()["code"].as_str().unwrap().into();
    let printed = import.run().await.exits(0).stdout;
    printed.lines().map(code).collect()
}

/// For each row, the first row that has its code.
fn sharing(codes: &[String]) -> Vec<usize> {
    codes.iter().map(|code| codes.iter().position(|first| first == code).unwrap()).collect()
}

#[tokio::test]
async fn rows_without_a_code_give_one_link_for_each_url_in_any_preset() {
    let server = Server::single(&lab().await, &[("preset", "counter")]).await;
    let list =
        "https://example.com/1,2\r\n\r\nhttps://example.com/3\r\nhttps://example.com/1,2\r\n";
    for (flags, total) in [(&[][..], 2), (&["--forward-query"], 4)] {
        for _ in 0..2 {
            server.cli([&["import", "-"], flags].concat()).stdin(list).run().await.exits(0);
            assert_eq!(all_links(&server.client()).await.len(), total, "{flags:?}");
        }
    }
}

#[tokio::test]
async fn rows_share_a_link_as_dedupe_says_and_a_rerun_makes_no_more() {
    let settings = ["mail,,", "mail,,", "print,,", ",2099-01-01,", ",2099-01-01,", ",,1", ",,1"];
    let cases = [
        (&[][..], [0, 0, 2, 3, 3, 5, 6]),
        (&["--dedupe=false"], [0, 1, 2, 3, 4, 5, 6]),
        (&["--dedupe"], [0, 0, 0, 3, 3, 5, 5]),
    ];
    for preset in ["hash", "counter", "private"] {
        let server = Server::single(&lab().await, &[("preset", preset)]).await;
        for (page, (flags, expected)) in cases.iter().enumerate() {
            let rows = settings.map(|row| format!("https://example.com/{page},{row}\n")).concat();
            let file = format!("url,tags,expires,max visits\n{rows}");
            let first = codes(&server, &file, flags).await;
            assert_eq!(sharing(&first), expected, "{preset} {flags:?}");
            let links = all_links(&server.client()).await;
            assert_eq!(codes(&server, &file, flags).await, first, "{preset} {flags:?}");
            assert_eq!(all_links(&server.client()).await, links, "{preset} {flags:?}");
            assert!(links.iter().all(|link| !link.shared), "{preset} {flags:?}");
        }
    }
}

#[tokio::test]
async fn a_row_keeps_its_link_until_that_leads_elsewhere_or_is_deleted() {
    let server = single().await;
    let client = server.client();
    let file = "shop,url\nLeeds,https://example.com/\nYork,https://example.com/\nHull,https://example.com/\n";
    let first = codes(&server, file, &["--dedupe=false"]).await;

    // Another key has other idempotency keys, so only what is stored with the links can find them.
    let key = key_for(&client, Role::Write).await;
    let colleague = server.cli(["import", "-", "--dedupe=false", "--json"]).stdin(file);
    assert_eq!(colleague.env("LINKRAFT_KEY", key).run().await.exits(0).json()["existing"], 3);

    let renamed = LinkPatch { title: Some(Some("Leeds".into())), ..LinkPatch::default() };
    client.edit(&first[0], &renamed).await.unwrap();
    let moved = server.cli(["edit", &first[1], "--url", "https://example.com/moved", "--force"]);
    moved.run().await.exits(0);
    client.delete(&first[2]).await.unwrap();
    let second = codes(&server, file, &["--dedupe=false"]).await;
    assert_eq!(sharing(&[first, second.clone()].concat()), [0, 1, 2, 0, 4, 5]);
    assert_eq!(codes(&server, file, &["--dedupe=false"]).await, second);
}

#[tokio::test]
async fn a_row_keeps_its_link_across_a_restore_into_other_shards() {
    let lab = lab().await;
    let old = Server::single(&lab, &[("shards", "2")]).await;
    let file = "url,max visits\n".to_owned() + &"https://example.com/,1\n".repeat(20);
    let first = codes(&old, &file, &[]).await;
    old.cli(["backup", "links.backup"]).run().await.exits(0);
    let new = Server::single(&lab, &[("shards", "5")]).await;
    new.cli(["restore", "links.backup"]).run().await.exits(0);
    assert_eq!(codes(&new, &file, &[]).await, first);
}

#[tokio::test]
async fn a_dedupe_key_names_one_link_for_each_url() {
    let server = single().await;
    let client = server.client();
    let create = async |url: &str, key: &str| {
        let link =
            NewLink { dedupe_key: Some(key.into()), max_visits: Some(1), ..NewLink::new(url) };
        client.shorten(link).await.map(|link| link.code)
    };
    let mut made = Vec::new();
    for (page, key) in [(1, "a"), (1, "b"), (2, "a"), (1, "a")] {
        made.push(create(&format!("https://example.com/{page}"), key).await.unwrap());
    }
    assert_eq!(sharing(&made), [0, 1, 2, 0]);
    let refused = create("https://example.com/1", "").await.unwrap_err();
    assert_eq!(refused.problem().field.as_deref(), Some("dedupe_key"));
}
