//! A million links on one node that has default settings and 256 MB of memory.
//!
//! The node is apart from the cluster that takes the recorded traffic.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use futures_util::{StreamExt, stream};

use crate::faults::round::Stage;
use crate::{Server, wait};

const LIMIT_BYTES: u64 = 256_000_000;
const LINKS: usize = 1_000_000;
/// The links are imported in files of this many, so that no command outlasts the kit's patience.
const LINKS_A_FILE: usize = 250_000;
const VISITORS: usize = 64;

/// A cgroup of version 1 within the harness's own, so that every limit on the harness still holds.
struct Cgroup(PathBuf);

impl Cgroup {
    fn create() -> Option<Self> {
        let cgroups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let (_, own) = cgroups.lines().find_map(|line| line.split_once(":memory:/"))?;
        let name = format!("linkraft-faults-{}", std::process::id());
        let path = Path::new("/sys/fs/cgroup/memory").join(own).join(name);
        fs::create_dir(&path).ok()?;
        let cgroup = Self(path);
        fs::write(cgroup.0.join("memory.limit_in_bytes"), LIMIT_BYTES.to_string()).ok()?;
        Some(cgroup)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("cannot remove {}: {error}", self.0.display());
        }
    }
}

/// A command that runs its arguments in `cgroup`. Without one, they are only shown the limit, in a
/// mount namespace of their own.
fn wrapper(cgroup: Option<&Cgroup>) -> Vec<String> {
    let (start, script): (&[_], _) = match cgroup {
        Some(Cgroup(path)) => (&[], format!("echo $$ >'{}/cgroup.procs'", path.display())),
        None => (
            &["unshare", "--mount", "--propagation=private"],
            format!(
                "mount -t tmpfs tmpfs /sys/fs/cgroup && echo {LIMIT_BYTES} >/sys/fs/cgroup/memory.max"
            ),
        ),
    };
    let script = format!("{script} && exec \"$@\"");
    start.iter().chain(&["sh", "-c", &script, "sh"]).map(|word| word.to_string()).collect()
}

fn link(number: usize) -> (String, String) {
    let url = format!("https://example.com/articles/{number:0>40}?utm_source=newsletter&page=2");
    (format!("c{number:x}"), url)
}

/// The most memory that a running process has had.
pub fn peak_bytes(server: &Server) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid()?)).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

pub async fn a_million_links(stage: &mut Stage<'_>) {
    // It is dropped after the server, because only an empty cgroup can be removed.
    let cgroup = Cgroup::create();
    let mut server = Server::new(stage.bed.lab());
    server.wrapper = wrapper(cgroup.as_ref());
    server.start().await;
    let peak_mb = |server: &Server, after: &str| {
        let peak = peak_bytes(server).unwrap_or_else(|| panic!("the node ended during {after}"));
        assert!(peak < LIMIT_BYTES, "the node had used {peak} bytes after {after}");
        peak / 1_000_000
    };

    let began = Instant::now();
    for first in (0..LINKS).step_by(LINKS_A_FILE) {
        let mut rows = String::from("code,url\n");
        for (code, url) in (first..first + LINKS_A_FILE).map(link) {
            writeln!(rows, "{code},{url}").expect("a string grows");
        }
        let file = server.lab().write("million.csv", rows);
        let imported = server.cli(["import"]).arg(file).run().await;
        peak_mb(&server, &format!("the import of links from {first} on"));
        imported.exits(0);
    }
    let (import_took, import_mb) = (began.elapsed(), peak_mb(&server, "the import"));

    let (began, http) = (Instant::now(), server.http.clone());
    let visit = async |(code, url): (String, String)| drop(http.visit(&code).await.leads_to(&url));
    stream::iter((0..LINKS).map(link)).for_each_concurrent(VISITORS, visit).await;
    let visits_took = began.elapsed();
    let (client, (last, _)) = (server.client(), link(LINKS - 1));
    let is_counted = async || client.get(&last).await.is_ok_and(|link| link.clicks == 1);
    wait::until("the last click is stored", is_counted).await;

    stage.figures.push(format!(
        "{LINKS} links were imported in {import_took:.0?} with a peak of {import_mb} MB, and each \
         was visited in {visits_took:.0?} with a peak of {} MB; the limit was {}",
        peak_mb(&server, "the visits"),
        if cgroup.is_some() { "a real cgroup's" } else { "shown but not enforced" },
    ));
    server.wipe();
    stage.hold().await;
}
