//! The commands, as a user runs them.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use linkraft_client::Time;
use linkraft_tests::{ADMIN_KEY, Cluster, Port, Server, wait};

use crate::{https, lab, qr, single};

const PAGE: &str = "https://example.com/page";

/// What a command that must succeed prints. Its words are split at spaces.
async fn run(server: &Server, words: &str) -> String {
    server.cli(words.split(' ')).run().await.exits(0).stdout.trim_end().into()
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(squeezed.contains(part), "no {part:?} in:\n{text}");
    }
}

#[tokio::test]
async fn a_link_lives_its_whole_life_by_its_short_url() {
    let server = single().await;
    run(&server, "domain add s.example --preset print --base-url https://s.example/go").await;
    let made =
        format!("shorten {PAGE} --domain s.example --code café/1 --tag a --tag b --expires-at 30d");
    let short = run(&server, &made).await;
    assert_eq!(short, "https://s.example/go/caf%C3%A9/1");
    has(
        &run(&server, &format!("get {short}")).await,
        &[PAGE, "tags a, b", "state live", "expires_at"],
    );

    let edit = format!("edit {short} --url {PAGE}/2 --remove-tag a --add-tag c --clear expires-at");
    has(
        &run(&server, &edit).await,
        &[&format!("url {PAGE} -> {PAGE}/2"), "tags a, b -> b, c", "-> (none)"],
    );
    server
        .cli(["edit", &short, "--disable", "--if-version", "1"])
        .run()
        .await
        .exits(1)
        .says("version 2");
    has(&run(&server, &format!("edit {short} --disable")).await, &["disabled (none) -> yes"]);
    has(&run(&server, &format!("edit {short} --enable")).await, &["disabled yes -> (none)"]);

    server
        .http
        .visit("caf%C3%A9/1")
        .host("s.example")
        .header(
            "user-agent",
            "Mozilla/5.0 (X11; Linux x86_64; rv:130.0) Gecko/20100101 Firefox/130.0",
        )
        .await
        .is(302);
    let stats = format!("stats {short}");
    wait::until("the click", async || run(&server, &stats).await.starts_with("1 click")).await;
    has(&run(&server, &stats).await, &["(direct) 1", "desktop 1"]);

    has(&run(&server, &format!("delete {short}")).await, &["Deleted", &format!("{PAGE}/2")]);
    has(&run(&server, &format!("delete {short}")).await, &["already"]);
    server.cli(["get", &short]).run().await.exits(1).says("undelete");
    has(&run(&server, "list --deleted --tag c").await, &[&short, "deleted"]);
    has(&run(&server, "undelete café/1 --domain s.example").await, &[&short]);
    has(&run(&server, &format!("delete {short} --purge")).await, &["Purged"]);
    server.cli(["undelete", &short]).run().await.exits(1).says("purged");
    server.cli(["get", "https://other.example/a"]).run().await.exits(1).says("other.example");
}

#[tokio::test]
async fn standard_input_gives_a_line_for_each_url_and_names_the_bad_ones() {
    let server = single().await;
    let input = format!("\u{feff}{PAGE}/1\r\n\r\n  example.com\r\n{PAGE}/2");
    let mixed = server.cli(["shorten", "-"]).stdin(input).run().await;
    let mixed = mixed.exits(1).says("line 3: the URL has no scheme").says("1 of 3 URLs failed");
    let good = run(&server, &format!("shorten {PAGE}/1 {PAGE}/2")).await;
    assert_eq!(mixed.stdout, good.replace('\n', "\n\n") + "\n");

    let many: String = (0..1200).map(|number| format!("{PAGE}/{number}\n")).collect();
    server.cli(["shorten", "-"]).stdin(many).run().await.exits(0);
    assert_eq!(run(&server, "list --all --json").await.lines().count(), 1200);
    assert_eq!(run(&server, "list --limit 1001 --json").await.lines().count(), 1001);
    assert_eq!(run(&server, "list --search page/1199").await.lines().count(), 2);
    server.cli(["list"]).run().await.exits(0).says("--all");
}

#[tokio::test]
async fn stored_text_cannot_steer_the_terminal() {
    let server = single().await;
    let title = "\u{1b}]0;x\u{7}\u{9b}2J\u{202e}";
    run(&server, &format!("shorten {PAGE} --code a --title {title} --tag \u{202e}x")).await;
    for words in ["get a", "get a --json", "list", "export", "edit a --title plain"] {
        let printed = run(&server, words).await;
        assert!(printed.is_ascii() && !printed.contains(['\u{1b}', '\u{7}']), "{printed:?}");
    }
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly() {
    let lab = lab().await;
    let server = Server::single(&lab, &[]).await;
    run(&server, &format!("shorten {PAGE}")).await;
    for words in ["list", "export", "completions bash", "cluster status"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(lab.binary());
        command.env_clear().env("LINKRAFT_URL", server.url()).env("LINKRAFT_KEY", ADMIN_KEY);
        let output =
            command.args(words.split(' ')).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{words}");
    }
}

#[tokio::test]
async fn a_decoder_reads_the_qr_codes() {
    let lab = lab().await;
    let server = Server::single(&lab, &[]).await;
    let short = run(&server, &format!("shorten {PAGE} --code menü")).await;

    let text = server.cli(["qr", "menü"]).run().await.exits(0).stdout;
    let rows: Vec<Vec<char>> = text.lines().map(|line| line.chars().collect()).collect();
    let lit = |x: usize, y: usize| ['█', ['▀', '▄'][y % 2]].contains(&rows[y / 2][x]);
    let side = rows[0].len() * 4;
    let mut image = rqrr::PreparedImage::prepare_from_bitmap(side, side, |x, y| !lit(x / 4, y / 4));
    assert_eq!(image.detect_grids()[0].decode().unwrap().1, short);

    run(&server, "qr menü --output code.PNG").await;
    assert_eq!(qr::scan(&std::fs::read(lab.path("code.PNG")).unwrap()).1, short);

    has(&run(&server, "qr menü --format svg").await, &["<svg"]);
    server.cli(["qr", "menü", "--output", "code.gif"]).run().await.exits(2);
}

#[tokio::test]
async fn a_filling_domain_says_so_and_its_advice_can_be_pasted() {
    let server = single().await;
    run(&server, "domain add s.example --strategy random --alphabet abcdefghij --length 1").await;
    for code in "abcdefghi".chars() {
        run(&server, &format!("shorten {PAGE} --domain s.example --code {code}")).await;
    }
    let show = async || run(&server, "domain show s.example").await;
    wait::until("the warning", async || show().await.contains("filling up")).await;
    has(&run(&server, "domain list").await, &["default hash", "FILLING UP"]);
    let advice = show().await.rsplit_once("linkraft ").unwrap().1.to_owned();
    assert!(!run(&server, &advice).await.contains("filling up"));

    run(&server, "domain edit s.example --alias a.example").await;
    has(&run(&server, "domain edit s.example --alias b.example").await, &["a.example, b.example"]);
    run(&server, &format!("shorten {PAGE}")).await;
    server.cli(["domain", "edit", "default", "--length", "9"]).run().await.exits(1).says("fixed");
}

#[tokio::test]
async fn a_key_is_made_found_in_a_file_and_revoked() {
    let lab = lab().await;
    let server = Server::single(&lab, &[]).await;
    let key = run(&server, "key add reader --role read").await;
    lab.write("reader.key", format!("{key}\r\n"));
    let reading =
        || server.cli(["list"]).without_env("LINKRAFT_KEY").env("LINKRAFT_KEY_FILE", "reader.key");
    reading().run().await.exits(0);
    let listed = run(&server, "key list").await;
    has(&listed, &["k2 reader read"]);
    assert!(!listed.contains(&key));
    run(&server, "key revoke k2").await;
    wait::until("the key's end", async || reading().run().await.code == Some(1)).await;

    let keyless = || server.cli(["list"]).without_env("LINKRAFT_KEY");
    keyless().run().await.exits(1).says("LINKRAFT_KEY");
    std::fs::create_dir_all(lab.path("linkraft-data")).unwrap();
    lab.write("linkraft-data/admin.key", ADMIN_KEY);
    keyless().run().await.exits(0);
}

#[tokio::test]
async fn a_cluster_is_inspected_verified_and_shrunk() {
    let lab = lab().await;
    let mut cluster = Cluster::start(&lab, 3, &[("shards", "2")]).await;
    let status = cluster.cli(["cluster", "status", "--wait"]).run().await.exits(0).stdout;
    has(&status, &["is settled: 3 nodes, 2 shards", "Safe to stop, one at a time: 1, 2, 3."]);
    has(&cluster.cli(["cluster", "verify"]).run().await.exits(0).stdout, &["shard 1", "same"]);

    cluster.servers[2].kill();
    cluster.until("the node's death", |status| status.nodes.iter().any(|node| !node.up)).await;
    let waited = cluster.cli(["cluster", "status", "--wait", "--timeout", "3"]).run().await;
    has(&waited.exits(1).stdout, &["not settled", "1 node down", "No node is safe to stop"]);
    cluster.cli(["cluster", "verify"]).run().await.exits(1).says("node 3");

    has(
        &cluster.cli(["cluster", "remove", "3"]).run().await.exits(0).stdout,
        &["Node 3 is removed"],
    );
    has(&cluster.cli(["cluster", "status", "--wait"]).run().await.exits(0).stdout, &["2 nodes"]);
}

#[tokio::test]
async fn a_backup_is_private_and_restores_only_when_whole() {
    let lab = lab().await;
    let (old, new) =
        (Server::single(&lab, &[]).await, Server::single(&lab, &[("shards", "3")]).await);
    run(&old, &format!("shorten {PAGE} --code a")).await;
    run(&old, "key add printer --role write").await;
    has(&run(&old, "backup saved").await, &["Saved 1 link"]);
    assert_eq!(lab.path("saved").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let bytes = std::fs::read(lab.path("saved")).unwrap();
    lab.write("cut", &bytes[..bytes.len() - 1]);
    new.cli(["restore", "cut"]).run().await.exits(1).says("truncated");
    new.http.visit("a").await.is(404);
    has(
        &run(&new, "restore saved").await,
        &["Restored 1 link from the backup of 20", "printer write"],
    );
    new.http.visit("a").await.leads_to(PAGE);
    has(&run(&new, "restore saved").await, &["already"]);
}

#[tokio::test]
async fn decode_gives_the_time_at_which_a_code_was_made() {
    let lab = lab().await;
    let server = Server::single(&lab, &[("preset", "snowflake")]).await;
    let before = Time::now().millis();
    let short = run(&server, &format!("shorten {PAGE}")).await;
    let parts = lab.cli(["decode", &short, "--json"]).run().await.exits(0).json();
    let time: Time = parts["time"].as_str().unwrap().parse().unwrap();
    // A machine's lease may start a little ahead of the clock.
    assert!((before..Time::now().millis() + 60_000).contains(&time.millis()), "{time}");
    let moved = lab.cli(["decode", "0000000HcC9", "--epoch", "2020-01-01"]).run().await.exits(0);
    has(&moved.stdout, &["time 2020-01-01T00:00:00.001Z machine 1 sequence 1"]);
    lab.cli(["decode", "x7Kp2Qa"]).run().await.exits(1).says("not a Snowflake code");
}

#[tokio::test]
async fn plans_and_completions_need_no_server() {
    let lab = lab().await;
    for (words, answer) in [
        ("plan --preset counter --per-day 200m", "48 years"),
        ("plan --preset private --per-day 50m --links 90b", "1 in 9,325,549"),
        ("plan --preset print --per-day 200", "33,554,432"),
        ("plan --preset print --per-day 200 --length 4", "1,048,576"),
        ("completions fish", "undelete"),
    ] {
        has(&lab.cli(words.split(' ')).run().await.exits(0).stdout, &[answer]);
    }
}

#[tokio::test]
async fn wrong_usage_exits_with_2_and_an_absent_server_with_1() {
    let (lab, port) = (lab().await, Port::reserve());
    let nobody = [format!("http://{}", port.addr())];
    for words in [
        "shorten",
        "shorten a b --code c",
        "shorten a --expires-at 01/02/2030",
        "edit a",
        "edit a --title t --clear title",
        "plan --per-day 0",
        "plan --per-day 1 --alphabet aa",
        "key add a --role boss",
    ] {
        lab.cli(words.split(' ')).against(&nobody).run().await.exits(2);
    }
    lab.cli(["list"]).against(&["127.0.0.1:1".into()]).run().await.exits(2).says("LINKRAFT_URL");
    lab.cli(["shorten", PAGE]).against(&nobody).run().await.exits(1).says("cannot connect");
}

#[tokio::test]
async fn https_is_trusted_only_with_the_ca_file() {
    let lab = lab().await;
    https::issue(&lab, "ca.pem");
    let mut server = Server::new(&lab);
    server.set_flags(&[("tls-cert", "cert.pem"), ("tls-key", "key.pem")]).spawn();
    let url = [format!("https://{}", server.listen)];
    let trusting =
        |words: &str, file| lab.cli(words.split(' ')).against(&url).env("LINKRAFT_CA_FILE", file);
    trusting("cluster status --wait", "ca.pem").run().await.exits(0);
    trusting("list", "").run().await.exits(1).says("certificate");
    trusting("list", "key.pem").run().await.exits(1).says("no PEM certificate");
}
