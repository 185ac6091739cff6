//! Nodes that are not what the cluster remembers: damaged, wiped, or another cluster's.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rand::prelude::*;

use super::stage::PAST_FRESHNESS;
use crate::Server;
use crate::faults::audit;
use crate::faults::round::Stage;
use crate::faults::testbed::{Harm, ROUTER, Testbed, files_under, view};

/// The files under `folder` that hold anything, each with the length of its contents. A journal is
/// longer than that, since it is laid out ahead as zeros.
fn written_files(folder: &Path) -> io::Result<Vec<(PathBuf, usize)>> {
    const BLOCK: [u8; 4096] = [0; 4096];
    let mut found = Vec::new();
    for (path, _) in files_under(folder) {
        let bytes = fs::read(&path)?;
        let blocks = bytes.chunks(BLOCK.len()).rposition(|block| *block != BLOCK[..block.len()]);
        let within = bytes.len().min(blocks.map_or(0, |last| (last + 1) * BLOCK.len()));
        found
            .extend(bytes[..within].iter().rposition(|&byte| byte != 0).map(|end| (path, end + 1)));
    }
    Ok(found)
}

/// Harms one file, more likely a large one, and says how.
fn harm_a_file(folder: &Path, rng: &mut StdRng) -> io::Result<String> {
    use std::os::unix::fs::FileExt;

    let files = written_files(folder)?;
    let (path, length) =
        files.choose_weighted(rng, |(_, length)| length.isqrt()).map_err(io::Error::other)?;
    let file = File::options().read(true).write(true).open(path)?;
    let mut place = || rng.random_range(..*length) as u64;
    let (first, truncates) = (place(), place() % 3 == 0);
    if truncates {
        file.set_len(first)?;
        return Ok(format!("cut {} from {length} to {first} bytes", path.display()));
    }
    let places = [first, place(), place()];
    for place in places {
        let mut byte = [0];
        file.read_exact_at(&mut byte, place)?;
        file.write_all_at(&[byte[0] ^ 0x10], place)?;
    }
    Ok(format!("flipped bits at {places:?} of {length} bytes in {}", path.display()))
}

/// The node either stops and names the damage, or holds just what its peers hold.
pub async fn damage(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    stage.checkpoints(&[victim], 1).await;
    stage.bed.kill(victim);
    let part = *["log", "state"].choose(stage.rng).expect("two");
    let folder = stage.bed.cluster[victim].data.join(part);
    let harm = harm_a_file(&folder, stage.rng).expect("a file is damaged");
    stage.bed.spawn(victim);
    stage.bed.doom(victim);
    stage.ride_out().await;
    let verdict = async |bed: &mut Testbed| {
        if let Some(status) = bed.exit_status(victim) {
            let named = status.code() == Some(1) && bed.cluster[victim].log().contains("damaged");
            assert!(named, "{harm}; the node ended with {status} and did not name the damage");
            return Some("the node stopped");
        }
        bed.settled_view().await?;
        let verification = audit::compare_replicas(bed).await?;
        let differing = audit::differences(&verification);
        assert!(differing.is_empty(), "{harm}; the node did not notice, and {differing:?}");
        verification.ok.then_some("no live data was hit")
    };
    let verdict = stage.bed.until(&format!("a verdict after it {harm}"), verdict).await;
    stage.figures.push(format!("{harm}: {verdict}"));
    // The repair. Damage that has not shown yet must not be blamed on a later fault.
    stage.bed.wipe(victim);
}

/// Writes reach two nodes only. One of them is wiped and the other killed, so a vote from the
/// wiped one would elect the node that lacks them.
pub async fn wipe(stage: &mut Stage<'_>) {
    let keeper = stage.leader();
    let [wiped, laggard] = stage.others(keeper)[..] else { panic!("a cluster has three nodes") };
    for other in [keeper, wiped, ROUTER] {
        stage.bed.network.harm_both_ways(laggard, other, Harm::Silence);
    }
    stage.ride_out().await;
    stage.bed.kill(laggard);
    stage.bed.kill(keeper);
    stage.bed.wipe(wiped);
    stage.bed.network.heal();
    stage.bed.spawn(laggard);
    stage.bed.spawn(wiped);
    stage.hold_for(PAST_FRESHNESS).await;
    let wrote = stage.traffic.write_to_every_shard(&stage.bed.witness()).await;
    assert!(!wrote, "a wiped node made up a majority");

    let after = stage.bed.recover().await;
    let (old, new) = (stage.bed.node_in(&stage.before, wiped), stage.bed.node_in(&after, wiped));
    assert!(new > old, "the wiped node was {old:?} and came back as {new:?}");
}

/// The stranger has the cluster's secret and a member's address, and is then also told to join.
pub async fn stranger(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    stage.bed.kill(victim);
    let (mut stranger, member) = (Server::new(stage.bed.lab()), &stage.bed.cluster[victim]);
    (stranger.peer_listen, stranger.advertise) = (member.peer_listen, member.advertise.clone());
    let peers = member.flags["peers"].clone();
    stranger.flag("shards", stage.before.shards.len()).start().await;
    let own = stranger.client().shorten("https://example.org/").await.expect("a link");
    stage.bed.network.place(victim, stranger.pid());
    stage.ride_out().await;

    let pid = stranger.kill().flag("peers", peers).spawn().pid();
    stage.bed.network.place(victim, pid);
    stage.hold().await;
    let ended = async |_: &mut _| match stranger.exit_status() {
        Some(status) => Some(Err(status)),
        None => view(&stranger.http).await.filter(|status| status.settled).map(Ok),
    };
    match stage.bed.until("the stranger serves or ends", ended).await {
        Err(status) => assert_eq!(status.code(), Some(1), "the stranger ended with {status}"),
        Ok(status) => {
            let links: u64 = status.shards.iter().map(|shard| shard.links).sum();
            assert!(
                status.id != stage.before.id && (status.nodes.len(), links) == (1, 1),
                "{status:?}"
            );
        }
    }
    stranger.kill();
    let after = stage.bed.recover().await;
    assert_eq!(after.id, stage.before.id);
    assert_eq!(stage.bed.node_in(&after, victim), stage.bed.node_in(&stage.before, victim));
    let ours = stage.bed.cluster[victim].client().get(&own.code).await;
    assert!(
        ours.is_err_and(|error| error.problem().status == 404),
        "the stranger's link came over"
    );
}
