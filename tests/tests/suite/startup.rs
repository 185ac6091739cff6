//! Starting a server: what it says, and what it refuses.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use linkraft_tests::links::url;
use linkraft_tests::{Cluster, Server, wait};
use serde_json::json;

use crate::{lab, single};

#[track_caller]
fn assert_names(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "no {words:?} in: {message}");
    assert!(!message.contains("panicked"), "{message}");
}

#[tokio::test]
async fn a_first_start_makes_a_private_admin_key_and_prints_a_command_that_works() {
    let mut server = Server::new(&lab().await);
    server.env.clear();
    server.data = server.lab().path("my links");
    server.start().await;
    let file = server.data.join("admin.key");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let key = fs::read_to_string(&file).unwrap();

    let command = wait::value("a command to try", async || {
        server.stdout().lines().find_map(|line| line.strip_prefix("try:")).map(String::from)
    })
    .await;
    assert_names(&server.stdout(), &[&format!("listening on {}", server.url()), "admin.key"]);
    assert!(!(server.stdout() + &server.log()).contains(key.trim()));
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", &command]).current_dir(server.lab().folder()).env_clear();
    let pasted = shell.env("PATH", "/usr/bin:/bin").output().await.unwrap();
    assert!(pasted.stdout.starts_with(server.url().as_bytes()), "{command}: {pasted:?}");

    server.restart().await;
    assert_eq!(fs::read_to_string(&file).unwrap(), key);
    server.http.api("GET", "/me").key(key.trim()).await.is(200);
}

#[tokio::test]
async fn a_busy_port_is_named() {
    let mut cluster = Cluster::plan(&lab().await, 1);
    let server = &mut cluster.list_peers()[0];
    for addr in [server.listen, server.peer_listen.unwrap()] {
        let _holder = TcpListener::bind(addr).unwrap();
        assert_names(&server.refuses_to_start().await, &[&addr.to_string(), "in use"]);
    }
    server.start().await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn too_low_a_limit_on_open_files_is_refused_at_once() {
    let mut server = Server::new(&lab().await);
    server.wrapper = vec!["prlimit".into(), "--nofile=400".into()];
    assert_names(&server.refuses_to_start().await, &["400 files", "1024", "ulimit"]);
}

#[tokio::test]
async fn a_folder_in_use_is_refused_and_its_owner_goes_on() {
    let first = single().await;
    let mut second = Server::new(first.lab());
    second.data = first.data.clone();
    assert_names(&second.refuses_to_start().await, &[first.data.to_str().unwrap(), "locked"]);
    first.http.new_link(json!({"url": url("page")})).await;
}

#[tokio::test]
async fn a_folder_of_other_files_is_refused_and_left_alone() {
    let mut server = Server::new(&lab().await);
    fs::create_dir(&server.data).unwrap();
    fs::write(server.data.join("thesis.txt"), "years of work").unwrap();
    assert_names(&server.refuses_to_start().await, &[server.data.to_str().unwrap(), "empty"]);
    assert_eq!(fs::read_dir(&server.data).unwrap().count(), 1);
}

#[tokio::test]
async fn a_folder_of_another_engine_or_a_later_format_is_refused_by_name() {
    let mut server = Server::single(&lab().await, &[("engine", "fjall")]).await;
    let link = server.http.new_link(json!({"url": url("page")})).await;
    server.stop().await;
    assert_names(&server.flag("engine", "sled").refuses_to_start().await, &["fjall", "sled"]);

    let marker = server.flag("engine", "fjall").data.join("linkraft.json");
    let stored = fs::read(&marker).unwrap();
    let mut later: serde_json::Value = serde_json::from_slice(&stored).unwrap();
    later["format"] = json!(77);
    fs::write(&marker, later.to_string()).unwrap();
    assert_names(&server.refuses_to_start().await, &["format", "77"]);

    fs::write(&marker, stored).unwrap();
    server.start().await;
    server.http.follow(&link).await.leads_to(&link.url);
}

#[tokio::test]
async fn unsafe_settings_are_refused_with_the_one_to_change() {
    let lab = lab().await;
    type Mistake = fn(&mut Server);
    let mistakes: [(Mistake, &str); 8] = [
        (
            |server| drop(server.listen_for_peers().env.remove("LINKRAFT_CLUSTER_SECRET")),
            "LINKRAFT_CLUSTER_SECRET",
        ),
        (|server| _ = server.listen_for_peers().set_env("LINKRAFT_CLUSTER_SECRET", "short"), "32"),
        (|server| _ = server.set_env("LINKRAFT_ADMIN_KEY", "short"), "16"),
        (|server| _ = server.flag("shards", 4097), "4096"),
        (|server| _ = server.flag("split-mb", 0), "--split-mb"),
        (|server| _ = server.flag("role", "router"), "--join"),
        (|server| _ = server.flag("tls-cert", "cert.pem"), "--tls-key"),
        (|server| server.listen.set_ip([0, 0, 0, 0].into()), "--public-url"),
    ];
    for (mistake, named) in mistakes {
        let mut server = Server::new(&lab);
        mistake(&mut server);
        assert!(matches!(server.spawn().exited().await.code(), Some(1 | 2)), "{named}");
        assert_names(&server.log(), &[named]);
    }
}

#[tokio::test]
async fn a_flag_beats_the_environment_which_beats_the_file() {
    let lab = lab().await;
    let key = lab.write("key.txt", "a-key-from-a-file-0123\n");
    let file =
        format!("shards = 2\npreset = 'print'\nengine = 'fjall'\nadmin-key-file = {key:?}\n");
    let mut server = Server::new(&lab);
    server.env.clear();
    server.flag("config", lab.write("linkraft.toml", file).display()).flag("shards", 4);
    server.set_env("LINKRAFT_SHARDS", 3).set_env("LINKRAFT_PRESET", "counter").start().await;

    let get = async |path| server.http.api("GET", path).key("a-key-from-a-file-0123").await.json();
    let status = get("/cluster").await;
    assert_eq!(status["shards"].as_array().unwrap().len(), 4);
    assert_eq!(get("/domains/default").await["preset"], "counter");
    assert_eq!(status["nodes"][0]["engine"], "fjall");

    server.kill().flag("config", lab.write("typo.toml", "shard = 2\n").display());
    assert_eq!(server.spawn().exited().await.code(), Some(2));
    assert_names(&server.log(), &["typo.toml", "shard"]);
}

#[tokio::test]
async fn a_changed_founding_setting_is_logged_and_moves_no_link() {
    let mut server = single().await;
    let link = server.http.new_link(json!({"url": url("page")})).await;
    server.set_flags(&[("shards", "3"), ("preset", "counter")]).restart().await;
    server.logs("--shards").await;
    server.logs("--preset").await;
    assert_eq!(server.client().shorten(url("page")).await.unwrap().code, link.code);
    assert_eq!(server.client().cluster().await.unwrap().shards.len(), 2);
}

#[tokio::test]
async fn a_new_public_url_changes_short_urls_and_keeps_the_old_host_reserved() {
    let mut server = Server::single(&lab().await, &[("public-url", "https://old.example")]).await;
    server.http.named_link("menu", json!({})).await;
    server.flag("public-url", "https://new.example/").restart().await;
    wait::until("the short URL moves", async || {
        server.client().get("menu").await.unwrap().short_url == "https://new.example/menu"
    })
    .await;
    server.http.api("POST", "/domains").json(json!({"host": "old.example"})).await.is(409);
}

#[tokio::test]
async fn founding_waits_for_every_peer_and_says_which_is_missing() {
    let mut cluster = Cluster::plan(&lab().await, 3);
    cluster.list_peers();
    cluster[2].spawn();
    cluster[1].spawn();
    cluster[2].logs(&cluster[0].peer().unwrap()).await;
    cluster[2].http.get("/-/live").await.is(200);
    cluster[2].http.get("/-/ready").await.is(503);
    cluster[2].http.visit("code").await.is(503);

    let status = cluster.start_all().await;
    for (node, server) in status.nodes.iter().zip(&cluster.servers) {
        assert_eq!((&node.peer, node.up, node.replicas), (&server.peer(), true, 2));
    }
}

#[tokio::test]
async fn a_wrong_secret_is_named_and_gets_nothing() {
    let mut cluster = Cluster::start(&lab().await, 1, &[]).await;
    let stranger = cluster.add_node();
    stranger.set_env("LINKRAFT_CLUSTER_SECRET", "another-secret-0123456789abcdef0123").spawn();
    stranger.logs("secret").await;
    assert_eq!(cluster[0].client().cluster().await.unwrap().nodes.len(), 1);
}

#[tokio::test]
async fn a_folder_of_another_cluster_is_named_and_does_not_merge() {
    let mut ours = Cluster::start(&lab().await, 1, &[]).await;
    let mut theirs = Cluster::start(ours.lab(), 1, &[]).await;
    theirs[0].http.named_link("theirs", json!({})).await;
    theirs[0].stop().await;

    let stray = ours.add_node();
    stray.data = theirs[0].data.clone();
    stray.spawn().logs("another cluster").await;
    assert_eq!(ours[0].client().cluster().await.unwrap().nodes.len(), 1);
    ours[0].http.visit("theirs").await.is(404);
}
