//! `linkraft export`, and importing what it wrote.

use linkraft_client::{Client, LinkPatch, NewDomain, NewLink, Preset};
use linkraft_tests::Server;
use serde_json::json;

use crate::import::all_links;
use crate::lab;

const FORMULAS: [&str; 4] = ["=1+1", "+1", "-1", "@SUM(A1)"];

async fn prepared(server: Server) -> (Server, Client) {
    let client = server.client();
    client.add_domain(&NewDomain::new("print.example", Preset::Print)).await.unwrap();
    (server, client)
}

/// Links with every field, in every state, and more of them than one page holds.
async fn fill(server: &Server, client: &Client) {
    let url = "https://example.com/a?x=1,2#\"";
    let odd = [
        json!({"code": "007", "title": "NULL", "tags": ["a, b", "c|d", "[e]"], "clicks": 9}),
        json!({"code": "é/🙂", "title": "two\r\n\"lines\"\u{1b}\u{9b}", "tags": ["-x", "y"]}),
        json!({"code": "-a", "title": "'=quoted", "disabled": true}),
        json!({"code": "Mixed", "domain": "print.example", "imported": true}),
        json!({"code": "rules", "starts_at": "2090-01-01T00:00:00.000001Z", "expires_at": "9999-12-31T00:00:00Z",
               "redirect_status": 308, "forward_query": true}),
        json!({"code": "limited", "max_visits": 3, "visits": 2}),
        json!({"code": "unconfirmed", "max_visits": 3, "confirm": false}),
        json!({"code": "confirmed", "confirm": true}),
        json!({"code": "a+b", "imported": true, "expires_at": "2020-01-01T00:00:00Z"}),
        json!({"code": "edited"}),
        json!({"code": "deleted", "title": "kept"}),
        json!({"code": "purged", "title": "erased"}),
    ];
    let odd = odd.map(|mut fields| {
        fields["url"] = url.into();
        serde_json::from_value::<NewLink>(fields).unwrap()
    });
    let plain = (0..1100).map(|number| NewLink {
        title: Some(FORMULAS[number % FORMULAS.len()].into()),
        ..NewLink::new(format!("https://example.com/{number}"))
    });
    for result in client.shorten_many(odd.into_iter().chain(plain)).await {
        result.unwrap();
    }
    assert!(client.shorten("https://example.com/0").await.unwrap().shared);
    let patch = LinkPatch { url: Some("https://example.com/new".into()), ..LinkPatch::default() };
    client.edit("edited", &patch).await.unwrap();
    client.delete("deleted").await.unwrap();
    server.cli(["delete", "purged", "--purge"]).run().await.exits(0);
}

#[tokio::test]
async fn export_then_import_loses_nothing_in_either_format() {
    let (lab, flags) = (lab().await, [("public-url", "https://s.example")]);
    let (old, client) = prepared(Server::single(&lab, &flags).await).await;
    fill(&old, &client).await;
    let links = all_links(&client).await;

    let csv = old.cli(["export", "--format", "csv"]).run().await.exits(0).stdout;
    for start in FORMULAS.iter().chain(&["-a", "-x"]) {
        assert!(csv.contains(&format!("'{start}")), "{start}");
        assert!(
            [",", "\"", "\n"].iter().all(|before| !csv.contains(&format!("{before}{start}"))),
            "{start}"
        );
    }
    lab.write("links.csv", csv);
    old.cli(["export", "--output", "links.jsonl"]).run().await.exits(0);

    for file in ["links.csv", "links.jsonl"] {
        let (new, client) = prepared(Server::single(&lab, &flags).await).await;
        for outcome in ["created", "existing"] {
            let summary = new.cli(["import", file, "--json"]).run().await.exits(0).json();
            assert_eq!(summary[outcome], links.len(), "{file}");
        }
        let imported = all_links(&client).await;
        assert_eq!(imported.len(), links.len());
        imported.iter().zip(&links).for_each(|(new, old)| assert_eq!(new, old, "{file}"));
        new.http.visit("deleted").await.is(410);
        new.http.visit("purged").await.is(410);
    }
}

#[tokio::test]
async fn a_failed_export_leaves_the_earlier_file() {
    let lab = lab().await;
    let server = Server::single(&lab, &[]).await;
    server.cli(["export", "--output", "links.csv"]).run().await.exits(0);
    let header = std::fs::read_to_string(lab.path("links.csv")).unwrap();
    assert!(header.starts_with("code,domain,short_url,url,"), "{header}");
    let failing = server.cli(["export", "--output", "links.csv", "--domain", "typo.example"]);
    failing.run().await.exits(1).says("typo.example");
    assert_eq!(std::fs::read_to_string(lab.path("links.csv")).unwrap(), header);
}
