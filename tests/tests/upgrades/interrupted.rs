//! A migration of a 0.1.0 folder that is stopped at any stage, or cannot start, loses nothing.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use linkraft_tests::faults::Disk;
use linkraft_tests::fixtures::{self, Answers, Files, OLD_FORMAT, PeerAddresses};
use linkraft_tests::{Lab, Server};
use nix::sys::signal::Signal;

use crate::lab;

const CRASH_AT: &str = "LINKRAFT_CRASH_AT";
/// The points that come before `linkraft.json` names the new format.
const BEFORE_COMMIT: [&str; 5] =
    ["upgrade-copy", "upgrade-copy:9", "upgrade-convert", "upgrade-convert:2", "upgrade-ready"];
/// Moving the new store into place has this many steps. A test below holds it to that.
const SWAP_STEPS: usize = 3;

/// Where a folder comes from, the `--engine` flag if any, and the engine that it must end with.
#[derive(Clone, Copy)]
struct Route(&'static str, Option<&'static str>, &'static str);

const SLED_TO_FJALL: Route = Route("sled", None, "fjall");
const SLED_KEPT: Route = Route("sled", Some("sled"), "sled");
const FJALL: Route = Route("fjall", None, "fjall");

/// Every point at which a migration is stopped, in the order that it passes them.
fn points() -> Vec<String> {
    let swaps = (1..=SWAP_STEPS).map(|step| format!("upgrade-swap:{step}"));
    let until_commit = BEFORE_COMMIT.into_iter().chain(["upgrade-commit"]).map(String::from);
    until_commit.chain(swaps).chain(["upgrade-clean".into()]).collect()
}

/// Starts the server, and asserts that it aborts at this point.
async fn crash(server: &mut Server, point: &str) {
    println!("{} crashes at {point}", server.data.display());
    let status = server.set_env(CRASH_AT, point).spawn().exited().await;
    server.env.remove(CRASH_AT);
    assert_eq!(status.signal(), Some(Signal::SIGABRT as i32), "{point}: {status}");
    let name = point.split(':').next().unwrap();
    assert!(server.log().contains(&format!("crashing at {name}")), "{point}");
}

/// Asserts that 0.1.0 could still open the folder before the commit, and would refuse it after.
fn assert_is_old_until_commit(server: &Server, point: &str, old: &Files) {
    if BEFORE_COMMIT.contains(&point) {
        Files::under(&server.data).without("upgrade").assert_same_as(old);
    } else {
        assert!(fixtures::identity(server)["format"].as_u64().unwrap() > OLD_FORMAT, "{point}");
    }
}

async fn assert_finishes(server: &mut Server, Route(fixture, _, engine): Route) {
    server.start().await;
    assert_eq!(fixtures::identity(server)["engine"], engine);
    assert!(!server.data.join("upgrade").exists());
    Answers::of(fixture, server).assert_all().await;
}

fn unpacked(lab: &Lab, Route(fixture, flag, _): Route, disk: Option<&Disk>) -> Server {
    let mut server = match disk {
        Some(disk) => fixtures::single_in(lab, fixture, disk.path()),
        None => fixtures::single(lab, fixture),
    };
    server.flags.extend(flag.map(|engine| ("engine".into(), engine.into())));
    server
}

async fn kill_at_each_point(route: Route) {
    let lab = lab().await;
    for point in points() {
        let mut server = unpacked(&lab, route, None);
        let old = Files::under(&server.data);
        crash(&mut server, &point).await;
        assert_is_old_until_commit(&server, &point, &old);
        assert_finishes(&mut server, route).await;
    }
}

#[tokio::test]
async fn a_kill_at_each_stage_from_sled_to_fjall() {
    kill_at_each_point(SLED_TO_FJALL).await;
}

#[tokio::test]
async fn a_kill_at_each_stage_with_sled_kept() {
    kill_at_each_point(SLED_KEPT).await;
}

#[tokio::test]
async fn a_kill_at_each_stage_with_fjall() {
    kill_at_each_point(FJALL).await;
}

#[tokio::test]
async fn no_step_of_the_swap_is_left_out_of_these_tests() {
    let mut server = unpacked(&lab().await, SLED_TO_FJALL, None);
    server.set_env(CRASH_AT, format!("upgrade-swap:{}", SWAP_STEPS + 1)).start().await;
}

#[tokio::test]
async fn kill_after_kill_on_one_folder_with_a_change_of_engine_before_the_commit() {
    let mut server = unpacked(&lab().await, SLED_KEPT, None);
    for point in BEFORE_COMMIT {
        crash(&mut server, point).await;
    }
    server.flags.clear();
    for point in ["upgrade-commit", "upgrade-swap", "upgrade-swap:2", "upgrade-clean"] {
        crash(&mut server, point).await;
    }
    assert_finishes(&mut server, SLED_TO_FJALL).await;
}

#[tokio::test]
async fn a_kill_at_each_stage_on_every_node_of_the_cluster() {
    let lab = lab().await;
    for point in points() {
        let addresses = PeerAddresses::take().await;
        let mut cluster = addresses.cluster(&lab);
        cluster[2].flag("engine", "sled");
        for node in &mut cluster.servers[..3] {
            let old = Files::under(&node.data);
            crash(node, &point).await;
            assert_is_old_until_commit(node, &point, &old);
        }
        cluster.start_all().await;
        cluster.cli(["cluster", "verify"]).run().await.exits(0);
        Answers::of("cluster", &cluster[3]).assert_all().await;
    }
}

/// A new disk with a synced copy of the folder on it.
fn on_own_disk(lab: &Lab, route: Route, name: &str) -> (Disk, Server) {
    let disk = Disk::new(&lab.path(name)).unwrap();
    let server = unpacked(lab, route, Some(&disk));
    assert!(Command::new("sync").arg("--file-system").arg(disk.path()).status().unwrap().success());
    (disk, server)
}

async fn cut_power_at_each_point(route: Route) {
    let lab = lab().await;
    for point in points() {
        let (disk, mut server) = on_own_disk(&lab, route, &point);
        let old = Files::under(&server.data);
        crash(&mut server, &point).await;
        disk.cut_power().and_then(|()| disk.remount()).unwrap();
        assert_is_old_until_commit(&server, &point, &old);
        // The next cut comes once the old store has been deleted.
        server.start().await;
        server.kill();
        disk.cut_power().and_then(|()| disk.remount()).unwrap();
        assert_finishes(&mut server, route).await;
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_power_cut_at_each_stage_from_sled_to_fjall() {
    cut_power_at_each_point(SLED_TO_FJALL).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_power_cut_at_each_stage_with_sled_kept() {
    cut_power_at_each_point(SLED_KEPT).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_power_cut_at_each_stage_with_fjall() {
    cut_power_at_each_point(FJALL).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn too_little_room_is_found_before_anything_is_written() {
    let lab = lab().await;
    for (route, name) in [(SLED_TO_FJALL, "sled"), (FJALL, "fjall")] {
        let (disk, mut server) = on_own_disk(&lab, route, name);
        // Room for the first few files of a copy.
        let spare = disk.path().join("spare");
        std::fs::write(&spare, [1; 128 << 10]).unwrap();
        disk.fill().unwrap();
        std::fs::remove_file(spare).unwrap();

        let old = Files::under(&server.data);
        // A copy that began would abort, and not end with status 1.
        let message = server.set_env(CRASH_AT, "upgrade-copy").refuses_to_start().await;
        assert!(message.contains("free") && message.contains("needs"), "{message}");
        fixtures::assert_spares_the_folder(&message);
        Files::under(&server.data).assert_same_as(&old);

        disk.make_room().unwrap();
        server.env.remove(CRASH_AT);
        assert_finishes(&mut server, route).await;
    }
}
