//! `import --output`: the input's rows, written back with their short URLs.

use std::fs;

use linkraft_client::Role;
use linkraft_tests::Server;

use super::{all_links, fixture, key_for};
use crate::lab;

const PUBLIC: [(&str, &str); 1] = [("public-url", "https://go.example")];

#[tokio::test]
async fn the_rows_come_back_in_order_and_can_be_mended_and_imported_again() {
    let lab = lab().await;
    let server = Server::single(&lab, &PUBLIC).await;
    let client = server.client();
    lab.write(
        "shops.csv",
        "Shop;URL;Note\n=1+1;https://example.com/;NULL\nYork;example.com;\"a;b\"\n\nHull;https://example.com/;\nBath;https://example.com/;1;2\n",
    );
    let import =
        |from: &str, to: &str| server.cli(["import", from, "--dedupe=false", "--output", to]).run();
    let rows = |name: &str| -> Vec<Vec<String>> {
        let text = fs::read_to_string(lab.path(name)).unwrap();
        let cells = |line: &str| line[1..line.len() - 1].split("\";\"").map(String::from).collect();
        text.lines().map(cells).collect()
    };
    import("shops.csv", "first.csv").await.exits(1);
    let first = rows("first.csv");
    assert_eq!(first[0], ["Shop", "URL", "Note", "short_url", "import_error"]);
    assert_eq!(first[1][..3], ["'=1+1", "https://example.com/", "NULL"]);
    assert_eq!(first[2][..4], ["York", "example.com", "a;b", ""]);
    assert!(first[2][4].starts_with("line 3: the URL has no scheme"), "{first:?}");
    assert!(first[4][..4].concat().is_empty() && first[4][4].starts_with("line 6: "), "{first:?}");
    let links = all_links(&client).await;
    let mut written = [&first[1][3], &first[3][3]];
    written.sort();
    assert_eq!(links.iter().map(|link| &link.short_url).collect::<Vec<_>>(), written);

    let text = fs::read_to_string(lab.path("first.csv")).unwrap();
    let kept = text.lines().take(4).collect::<Vec<_>>().join("\n");
    let mended = kept.replace("\"example.com\"", "https://example.com/");
    lab.write("mended.csv", mended + "\nHull;https://example.com/;;;\n");
    import("mended.csv", "second.csv").await.exits(0);
    let second = rows("second.csv");
    assert_eq!([&second[0], &second[1], &second[3]], [&first[0], &first[1], &first[3]]);
    assert!(second[2][3].starts_with("https://go.example/") && second[2][4].is_empty());
    assert_eq!(all_links(&client).await.len(), 4);
}

#[tokio::test]
async fn workbooks_and_json_come_back_with_all_their_columns() {
    let lab = lab().await;
    let server = Server::single(&lab, &PUBLIC).await;
    let import =
        |file: &str, to: &str| server.cli(["import", "--output", to]).arg(fixture(file)).run();
    import("workbooks/cells.xlsx", "cells.csv").await.exits(1);
    let cells = fs::read_to_string(lab.path("cells.csv")).unwrap();
    assert!(cells.starts_with('\u{feff}'), "{cells}");
    for part in [
        r#""007","https://example.com/seven#map","1234","2024-05-01 12:30:00","spring""#,
        r#""'=a note","1e5","https://example.com/autumn","","","","https://go.example/1e5","""#,
    ] {
        assert!(cells.contains(part), "{cells}");
    }

    let bitly = import("bitly.json", "-").await.exits(0).says("Imported 2 links").stdout;
    assert!(
        bitly.ends_with("\"https://go.example/4kQ9\",\"https://go.example/menu\",\"\"\n"),
        "{bitly}"
    );
    let shlink = import("shlink-api.json", "-").await.exits(0).stdout;
    for part in [
        "\"meta.maxVisits\"",
        "\"new_short_url\"",
        "\"https://s.example/old\"",
        "\"https://go.example/old\"",
    ] {
        assert!(shlink.contains(part), "{shlink}");
    }
}

#[tokio::test]
async fn the_input_is_never_replaced_and_an_import_that_stops_writes_nothing() {
    let lab = lab().await;
    let server = Server::single(&lab, &[]).await;
    let input = lab.write("links.csv", "url\nhttps://example.com/\n");
    std::os::unix::fs::symlink(&input, lab.path("alias.csv")).unwrap();
    let import = |to: &str| server.cli(["import", "links.csv", "--output", to]);
    for same in ["links.csv", "./links.csv", "alias.csv"] {
        import(same).run().await.exits(2).says("is the input");
    }
    import("links.xlsx").run().await.exits(2).says("writes CSV");
    import("no-folder/links.csv").run().await.exits(1).says("cannot write");
    assert_eq!(all_links(&server.client()).await, []);

    let earlier = lab.write("out.csv", "earlier");
    let reader = import("out.csv").env("LINKRAFT_KEY", key_for(&server.client(), Role::Read).await);
    reader.run().await.exits(1).says("stopped at line 2");
    assert_eq!(fs::read_to_string(earlier).unwrap(), "earlier");
    assert_eq!(fs::read_to_string(input).unwrap(), "url\nhttps://example.com/\n");
}
