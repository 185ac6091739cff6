//! `linkraft import`, with other shorteners' exports as they come and as spreadsheets save them.

mod domains;
mod output;
mod reruns;
mod samples;

use std::path::{Path, PathBuf};

use linkraft_client::{Client, Link, ListQuery, NewDomain, NewKey, Preset, Role};
use linkraft_tests::links::list_all;
use serde_json::json;

use crate::single;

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

/// A new key of this role, for all domains.
async fn key_for(client: &Client, role: Role) -> String {
    client.add_key(&NewKey { name: "mover".into(), role, domain: None }).await.unwrap().key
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

#[tokio::test]
async fn codes_that_other_shorteners_allow_come_in_and_resolve() {
    let server = single().await;
    let file = "code,url\na+b,https://example.com/1\n'@editor,https://example.com/2\n";
    server.cli(["import", "-", "--dry-run"]).stdin(file).run().await.exits(0);
    server.cli(["import", "-"]).stdin(file).run().await.exits(0);
    server.http.visit("a+b").await.leads_to("https://example.com/1");
    server.http.visit("@editor").await.leads_to("https://example.com/2");
}

#[tokio::test]
async fn a_purged_link_needs_an_admin_key_and_does_not_stop_the_rest() {
    let server = single().await;
    let key = key_for(&server.client(), Role::Write).await;
    let file =
        "code,url,deleted_at,purged\ngone,,2024-05-01,true\nkept,https://example.com/kept,,\n";
    let import = || server.cli(["import", "-"]).stdin(file);
    import().env("LINKRAFT_KEY", key).run().await.exits(1).says("line 2: the link was purged");
    server.http.visit("kept").await.leads_to("https://example.com/kept");
    server.http.visit("gone").await.is(404);
    import().run().await.exits(0);
    server.http.visit("gone").await.is(410);
}
