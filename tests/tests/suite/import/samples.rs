//! Each sample export, as it comes and as spreadsheets save it, and the links that it must give.

use linkraft_client::Time;
use serde_json::{Value, json};

use super::{add_domain, all_links, fixture};
use crate::single;

/// The forms of one export, the exit status, and the links that each form must give.
fn samples() -> Vec<(Vec<String>, i32, Value)> {
    let noon = "2024-05-01T12:00:00Z";
    let sale = |code: &str, clicks: u64| json!({"code": code, "url": "https://example.com/sale", "title": "Sale", "created_at": noon, "clicks": clicks});
    let menu = |code: &str| json!({"code": code, "url": "https://example.com/menu", "title": "Menu", "tags": ["print"], "created_at": noon});
    let shlink = json!([
        {"code": "aB3x9", "url": "https://example.com/a?x=1,2", "title": "Spring, part 1 🙂",
         "tags": ["one", "two"], "created_at": "2024-05-01T16:00:00Z", "clicks": 7, "forward_query": true},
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
                      "created_at": noon, "clicks": 12, "forward_query": true}]);
    let chhoto = json!([{"code": "quiet-owl", "url": "https://example.com/owl", "clicks": 7, "expires_at": null}]);
    let shlink_api = json!([
        {"code": "a+b", "url": "https://example.org/two-left", "clicks": 8, "max_visits": 10, "visits": 8,
         "forward_query": null},
        {"code": "old", "url": "https://example.org/ended", "clicks": 41, "tags": ["fair"],
         "expires_at": "2021-12-31T23:00:00Z", "created_at": "2021-03-04T09:00:00Z", "forward_query": true},
    ]);
    let expired = json!([{"code": "5mR2", "expires_at": "2024-06-01T12:00:00Z"}]);
    let cased = json!([{"code": "launch", "url": "https://example.org/launch", "clicks": 12}]);
    let campaign = ["leeds", "york"].map(|town| {
        json!({"url": format!("https://example.org/sale?utm_source=poster-{town}&utm_campaign=spring")})
    });
    let commas = ["about", "map?at=59.91,10.75", "wiki/Washington,_D.C."]
        .map(|path| json!({"url": format!("https://example.org/{path}")}));
    let cells = json!([
        {"code": "007", "url": "https://example.com/seven?utm_campaign=spring#map", "clicks": 1234,
         "created_at": "2024-05-01T12:30:00Z"},
        {"code": "1e5", "url": "https://example.com/autumn"},
        {"code": "2024", "url": "https://example.com/year?utm_campaign=spring"},
    ]);

    let files = |names: &[&str]| names.iter().map(|name| name.to_string()).collect::<Vec<_>>();
    let workbooks = |name: &str| ["xlsx", "ods"].map(|end| format!("workbooks/{name}.{end}"));
    let table = |name: &str, more: &[&str]| {
        [vec![format!("{name}.csv")], workbooks(name).into(), files(more)].concat()
    };
    let yourls_forms = ["saved/yourls-table-tabs.tsv", "workbooks/yourls-table.xls"];
    vec![
        (table("shlink", &["saved/shlink-semicolons.csv", "saved/shlink-older.csv"]), 0, shlink),
        (files(&["shlink-api.json"]), 0, shlink_api),
        (
            table("bitly", &["saved/bitly-title-row.csv"]),
            0,
            json!([sale("3xYz1", 42), sale("sale", 0)]),
        ),
        (files(&["bitly.json"]), 0, json!([menu("4kQ9"), menu("menu")])),
        (files(&["bitly-expired.json"]), 0, expired),
        (table("yourls-table", &yourls_forms), 1, yourls),
        (table("yourls-plugin", &["saved/yourls-plugin-spaces.csv"]), 0, plugin),
        (table("dub", &["saved/dub-unicode-text.txt"]), 0, dub),
        (table("dub-case-and-root", &[]), 0, cased),
        (files(&["kutt.json"]), 0, kutt),
        (files(&["chhoto.json"]), 0, chhoto),
        (table("campaign-utm", &[]), 0, json!(campaign)),
        (files(&["urls-with-commas.txt"]), 0, json!(commas)),
        (workbooks("cells").into(), 1, cells),
    ]
}

#[tokio::test]
async fn each_sample_gives_its_links_in_every_form_and_again_on_a_rerun() {
    let server = single().await;
    let client = server.client();
    for (files, status, expected) in samples() {
        let expected = expected.as_array().unwrap();
        for file in &files {
            let host = file.replace(['/', '.'], "-") + ".example";
            add_domain(&client, &host).await;
            let import =
                || server.cli(["import", "--json", "--domain", &host]).arg(fixture(file)).run();
            assert_eq!(import().await.exits(status).json()["created"], expected.len(), "{file}");
            assert_eq!(import().await.exits(status).json()["existing"], expected.len(), "{file}");

            let mut links = all_links(&client.in_domain(&host)).await;
            if expected[0]["code"].is_null() {
                links.sort_by(|a, b| a.url.cmp(&b.url));
            }
            assert_eq!(links.len(), expected.len(), "{file}");
            for (link, fields) in links.iter().zip(expected) {
                for (name, value) in fields.as_object().unwrap() {
                    assert_eq!(&json!(link)[name], value, "{file}: {name} of {}", link.code);
                }
                assert!(!link.shared, "{file}: {}", link.code);
                let visit = server
                    .http
                    .visit(&link.code)
                    .header("user-agent", "curl/8")
                    .header("accept", "*/*")
                    .host(&host)
                    .await;
                if link.disabled || link.expires_at.is_some_and(|end| end < Time::now()) {
                    visit.is(410)
                } else {
                    visit.leads_to(&link.url)
                };
            }
        }
    }
}

#[tokio::test]
async fn shlinks_links_go_on_as_they_did_and_the_summary_says_what_was_not_exported() {
    let server = single().await;
    let table = server.cli(["import"]).arg(fixture("shlink.csv")).run().await.exits(0).stdout;
    assert!(table.contains("no expiry dates, visit limits, passwords"), "{table}");
    server.http.visit("docs/start?ref=a").await.leads_to("https://example.com/docs?ref=a");

    let api = std::fs::read_to_string(fixture("shlink-api.json")).unwrap();
    let api = api.replacen("\"crawlable\": false", "\"hasRedirectRules\": true", 1);
    let summary = server.cli(["import", "-", "--json"]).stdin(api).run().await.exits(0).json();
    assert_eq!(summary["lost_targeting"], 1);
    let visit =
        || server.http.visit("a+b?ref=a").header("user-agent", "curl/8").header("accept", "*/*");
    visit().await.leads_to("https://example.org/two-left");
    visit().await.leads_to("https://example.org/two-left");
    visit().await.is(410);

    let plain = server.cli(["import", "--forward-query=false"]).arg(fixture("dub.csv"));
    plain.run().await.exits(0);
    server.http.visit("launch?ref=a").await.leads_to("https://example.com/launch");
}

#[tokio::test]
async fn a_table_without_a_header_is_refused_until_it_has_one() {
    let server = single().await;
    for file in ["workbooks/no-header-url-code.xlsx", "workbooks/no-header-url-code.ods"] {
        server.cli(["import"]).arg(fixture(file)).run().await.exits(1).says("header");
    }
    let rows = std::fs::read_to_string(fixture("no-header-url-code.csv")).unwrap();
    let import = |file: String| server.cli(["import", "-"]).stdin(file).run();
    for separator in [",", ";", "\t"] {
        import(rows.replace(',', separator)).await.exits(1).says("it has no header");
    }
    assert_eq!(all_links(&server.client()).await, []);
    import(format!("url,code\n{rows}")).await.exits(0);
    server.http.visit("leaflet").await.leads_to("https://example.org/p/1");
}

#[tokio::test]
async fn a_workbook_comes_from_standard_input_and_its_faults_name_sheet_and_row() {
    let server = single().await;
    for file in ["workbooks/cells.xlsx", "workbooks/cells.ods"] {
        let bytes = std::fs::read(fixture(file)).unwrap();
        let import = |flags: &[&str]| server.cli([&["import", "-"], flags].concat()).stdin(&*bytes);
        let all = import(&[]).run().await.exits(1);
        let all = all.says("row 6 of \"Spring\": \"Code\" holds the value 2024-03-01");
        for said in ["\"Spring\", \"Autumn\"", "\"Read me\"", "\"Old\"", "as numbers: 1 code"] {
            assert!(all.stdout.contains(said), "{file}: {}", all.stdout);
        }
        import(&["--sheet", "Winter"]).run().await.exits(2).says("no sheet \"Winter\"");
        import(&["--sheet", "Old"]).run().await.exits(0);
        server.http.visit("old").await.leads_to("https://example.com/old");
    }
}
