//! The small folders and the backup in `fixtures/format-3` open, whole, in this build.

use std::path::PathBuf;
use std::process::Command;

use linkraft_client::Link;
use linkraft_tests::{Lab, Server};
use serde_json::json;

use crate::{lab, single};

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "fixtures/format-3", name].iter().collect()
}

/// A server, not yet started, on a copy of the stored folder.
fn unpacked(lab: &Lab, engine: &str) -> Server {
    let archive = fixture(&format!("{engine}.tar.gz"));
    assert!(
        Command::new("tar")
            .arg("-xzf")
            .arg(archive)
            .current_dir(lab.folder())
            .status()
            .unwrap()
            .success()
    );
    let mut server = Server::new(lab);
    server.data = lab.path(engine);
    server
}

fn links_in(export: &str) -> Vec<Link> {
    let mut links: Vec<Link> =
        export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    links.sort_by(|a, b| a.short_url.cmp(&b.short_url));
    links
}

async fn assert_holds_all_of(engine: &str, server: &Server) {
    let mut stored =
        links_in(&std::fs::read_to_string(fixture(&format!("{engine}.jsonl"))).unwrap());
    // A link with `max_visits` asks its visitor to confirm, also one that was stored without that.
    stored.iter_mut().for_each(|link| link.confirm = link.max_visits.map(|_| true));
    assert_eq!(stored.len(), 12);
    assert_eq!(links_in(&server.cli(["export"]).run().await.exits(0).stdout), stored);

    let http = &server.http;
    let stats = http.api("GET", "/links/men%C3%BA/stats").await.is(200).json();
    assert_eq!(stats["referrers"], json!({"news.example": 1}));
    assert_eq!(http.api("GET", "/links?tag=food").await.is(200).json()["links"][0]["code"], "menú");
    assert_eq!(http.api("GET", "/keys").await.is(200).json()["keys"][1]["domain"], "print.example");
    http.visit("late").await.leads_to("https://example.com/late");
    http.visit("deleted").await.is(410);
    for url in ["https://example.com/hashed", "https://example.com/claimed"] {
        let again: Link = http.create(json!({"url": url})).await.is(200).parse();
        assert!(stored.iter().any(|link| link.code == again.code && link.url == url), "{url}");
    }
    let printed =
        http.new_link(json!({"url": "https://example.com/new", "domain": "print.example"})).await;
    assert!(stored.iter().all(|link| link.code != printed.code));
}

#[tokio::test]
async fn a_data_folder_of_each_engine_opens() {
    let lab = lab().await;
    for engine in ["sled", "fjall"] {
        let mut server = unpacked(&lab, engine);
        server.start().await;
        assert_holds_all_of(engine, &server).await;
    }
}

#[tokio::test]
async fn a_sled_folder_with_every_leaf_damaged_is_refused_by_name() {
    let mut server = unpacked(&lab().await, "sled");
    for slab in std::fs::read_dir(server.data.join("state/0/slabs")).unwrap() {
        let path = slab.unwrap().path();
        std::fs::write(&path, vec![0x55; std::fs::read(&path).unwrap().len()]).unwrap();
    }
    let message = server.refuses_to_start().await;
    assert!(message.contains("is damaged"), "{message}");
}

#[tokio::test]
async fn a_backup_is_restored() {
    let server = single().await;
    server.cli(["restore"]).arg(fixture("sled.backup")).run().await.exits(0);
    assert_holds_all_of("sled", &server).await;
}
