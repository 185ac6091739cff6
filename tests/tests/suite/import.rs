//! `linkraft import`, with other shorteners' exports as they come and as spreadsheets save them.

use std::path::{Path, PathBuf};

use linkraft_client::{Client, Link, ListQuery, NewDomain, NewKey, Preset, Role};
use linkraft_tests::Server;
use linkraft_tests::links::list_all;
use serde_json::{Value, json};

use crate::{lab, single};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/imports").join(name)
}

/// Every link that the client can see, deleted ones too, by domain and code.
pub async fn all_links(client: &Client) -> Vec<Link> {
    let query = ListQuery { deleted: Some(true), limit: Some(1000), ..ListQuery::default() };
    let mut links = list_all(client, query).await;
    links.sort_by(|a, b| (&a.domain, &a.code).cmp(&(&b.domain, &b.code)));
    links
}

async fn add_domain(client: &Client, host: &str) {
    client.add_domain(&NewDomain::new(host, Preset::Hash)).await.unwrap();
}

/// The forms of one export, the exit status, and the links that each form must give.
fn samples() -> Vec<(&'static [&'static str], i32, Value)> {
    let noon = "2024-05-01T12:00:00Z";
    let sale = |code: &str, clicks: u64| json!({"code": code, "url": "https://example.com/sale", "title": "Sale", "created_at": noon, "clicks": clicks});
    let menu = |code: &str| json!({"code": code, "url": "https://example.com/menu", "title": "Menu", "tags": ["print"], "created_at": noon});
    let shlink = json!([
        {"code": "aB3x9", "url": "https://example.com/a?x=1,2", "title": "Spring, part 1 🙂",
         "tags": ["one", "two"], "created_at": "2024-05-01T16:00:00Z", "clicks": 7},
        {"code": "docs/start", "url": "https://example.com/docs", "title": null,
         "created_at": "2024-05-02T08:30:00Z", "clicks": 0},
    ]);
    let yourls = json!([
        {"code": "007", "url": "https://example.com/seven", "title": null, "created_at": noon, "clicks": 3},
        {"code": "1e5", "url": "https://example.com/big", "title": "Big", "created_at": "2024-05-03T09:00:00Z"},
    ]);
    let kutt = json!([
        {"code": "k1", "url": "https://example.com/k1", "title": "First", "clicks": 5,
         "expires_at": "2099-01-01T00:00:00Z"},
        {"code": "k2", "url": "https://example.com/secret", "disabled": true},
    ]);
    let plugin = json!([{"code": "abc", "url": "https://example.com/abc", "clicks": 7}]);
    let dub = json!([{"code": "launch", "url": "https://example.com/launch", "tags": ["one", "two"],
                      "created_at": noon, "clicks": 12}]);
    let chhoto = json!([{"code": "quiet-owl", "url": "https://example.com/owl", "clicks": 7, "expires_at": null}]);
    vec![
        (&["shlink.csv", "saved/shlink-semicolons.csv", "saved/shlink-older.csv"], 0, shlink),
        (
            &["bitly.csv", "saved/bitly-title-row.csv"],
            0,
            json!([sale("3xYz1", 42), sale("sale", 0)]),
        ),
        (&["bitly.json"], 0, json!([menu("4kQ9"), menu("menu")])),
        (&["yourls-table.csv", "saved/yourls-table-tabs.tsv"], 1, yourls),
        (&["yourls-plugin.csv", "saved/yourls-plugin-spaces.csv"], 0, plugin),
        (&["dub.csv", "saved/dub-unicode-text.txt"], 0, dub),
        (&["kutt.json"], 0, kutt),
        (&["chhoto.json"], 0, chhoto),
    ]
}

#[tokio::test]
async fn each_sample_gives_its_links_in_every_form_and_again_on_a_rerun() {
    let server = single().await;
    let client = server.client();
    for (files, status, expected) in samples() {
        let expected = expected.as_array().unwrap();
        for file in files {
            let host = file.replace(['/', '.'], "-") + ".example";
            add_domain(&client, &host).await;
            let import =
                || server.cli(["import", "--json", "--domain", &host]).arg(fixture(file)).run();
            assert_eq!(import().await.exits(status).json()["created"], expected.len(), "{file}");
            assert_eq!(import().await.exits(status).json()["existing"], expected.len(), "{file}");

            let links = all_links(&client.in_domain(&host)).await;
            assert_eq!(links.len(), expected.len(), "{file}");
            for (link, fields) in links.iter().zip(expected) {
                for (name, value) in fields.as_object().unwrap() {
                    assert_eq!(&json!(link)[name], value, "{file}: {name} of {}", link.code);
                }
                let visit = server.http.visit(&link.code).host(&host).await;
                if fields["disabled"] == true {
                    visit.is(410)
                } else {
                    visit.leads_to(&link.url)
                };
            }
        }
    }
}

#[tokio::test]
async fn bad_rows_and_disabled_links_are_reported_and_nothing_is_overwritten() {
    let server = single().await;
    server.cli(["shorten", "https://example.com/mine", "--code", "007"]).run().await.exits(0);
    let yourls = server.cli(["import"]).arg(fixture("yourls-table.csv")).run().await.exits(1);
    let yourls = yourls.says("line 2 (007): ").says("line 3 (bad): javascript:");
    assert!(yourls.stdout.contains("Imported 1 link;"), "{}", yourls.stdout);
    server.http.visit("007").await.leads_to("https://example.com/mine");

    let kutt = server.cli(["import"]).arg(fixture("kutt.json")).run().await.exits(0);
    assert!(kutt.stdout.contains("Disabled: 1 link that had a password"), "{}", kutt.stdout);
}

#[tokio::test]
async fn nothing_is_written_until_hosts_and_dates_are_settled() {
    let server = single().await;
    let client = server.client();
    let file = "short url,long url,created\n\
                one.example/a,https://example.com/1,01/05/2024\n\
                two.example/a,https://example.com/2,02/05/2024\n\
                own.example/a,https://example.com/3,\n";
    add_domain(&client, "own.example").await;
    add_domain(&client, "new.example").await;
    let import = |flags: &[&str]| server.cli([&["import", "-"], flags].concat()).stdin(file).run();
    let settled = ["--date-order", "dmy", "--map", "two.example=new.example", "--dry-run"];
    import(&[]).await.exits(1).says("\"01/05/2024\" on line 2").says("--date-order");
    import(&settled[..2]).await.exits(1).says("one.example/a (line 2) and two.example/a (line 3)");
    import(&["--map", "two.example=typo.example"]).await.exits(2).says("typo.example");
    import(&settled).await.exits(0);
    assert_eq!(all_links(&client).await, []);

    import(&settled[..4]).await.exits(0);
    for (host, page) in [("one.example", 1), ("new.example", 2), ("own.example", 3)] {
        server.http.visit("a").host(host).await.leads_to(&format!("https://example.com/{page}"));
    }
    assert_eq!(client.get("a").await.unwrap().created_at.to_string(), "2024-05-01T00:00:00Z");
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
async fn the_first_row_with_a_code_wins_across_batches() {
    let server = single().await;
    let rows = (0..6000).map(|row| format!("c{},https://example.com/{row}\n", row % 5000));
    let file = "code,url\n".to_owned() + &rows.collect::<String>();
    let summary = server.cli(["import", "-", "--json"]).stdin(file).run().await.exits(1).json();
    assert_eq!((&summary["created"], &summary["failed"]), (&json!(5000), &json!(1000)));
    for link in all_links(&server.client()).await {
        assert_eq!(link.url, format!("https://example.com/{}", &link.code[1..]));
    }
}

#[tokio::test]
async fn a_keys_own_domain_takes_the_rows_and_a_read_key_stops_at_once() {
    let server = single().await;
    let client = server.client();
    add_domain(&client, "own.example").await;
    let import = async |role| {
        let key = NewKey { name: "mover".into(), role, domain: Some("own.example".into()) };
        let key = client.add_key(&key).await.unwrap().key;
        let file = b"code;url;title\na;https://example.com/a;caf\xe9\n";
        let command = server.cli(["import", "-", "--encoding", "windows-1252"]).stdin(*file);
        command.env("LINKRAFT_KEY", key).run().await
    };
    import(Role::Read).await.exits(1).says("stopped at line 2");
    import(Role::Write).await.exits(0);
    assert_eq!(client.in_domain("own.example").get("a").await.unwrap().title.unwrap(), "café");
}
