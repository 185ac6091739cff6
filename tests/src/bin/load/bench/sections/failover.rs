//! How long writes stop when a leader is killed. Calls go to the servers that live on.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use linkraft_client::NodeStatus;
use nix::sys::signal::Signal;

use super::stores::SMALL;
use crate::bench::Bench;
use crate::bench::figures::{Unit, median};
use crate::bench::systems::{ETCD, Etcd, LINKRAFT, Linkraft, Peer};
use crate::creates::{self, Way};
use crate::links::{Links, Traffic};
use crate::pace::Pace;
use crate::{etcd, redirects};

pub const RESUME: &str = "Writes resume after a leader is killed";
pub const FAILED: &str = "Calls that failed in a failover";
const EACH_KILL: &str = "Writes resume, each kill";

const TRIAL_SECONDS: u64 = 4;
const KILL_AFTER: Duration = Duration::from_secs(1);
/// etcd sits on a call that it passed to a dead leader for seconds after it has a new one. Giving
/// such calls up keeps callers free for new ones.
const ETCD_PATIENCE: Duration = Duration::from_secs(1);

/// There are enough callers to go on sending at this rate while no call is answered.
fn writes() -> Pace {
    Pace::fixed(1024, TRIAL_SECONDS, 500)
}

pub async fn run(bench: &Bench) -> Result<()> {
    for _ in 0..bench.options.runs {
        let mut linkraft = Linkraft::cluster(bench, &[]).await?;
        linkraft.fill_to(bench, SMALL).await?;
        kill_in_turn(bench, LINKRAFT, async || linkraft_trial(bench, &mut linkraft).await).await?;
        bench.retire(linkraft);
        if bench.options.compares_with(Peer::Etcd) {
            let mut etcd = Etcd::start(bench).await?;
            kill_in_turn(bench, ETCD, async || etcd_trial(bench, &mut etcd).await).await?;
        }
    }
    Ok(())
}

/// One run, whose figure is the median of its trials. A trial gives milliseconds.
async fn kill_in_turn(
    bench: &Bench,
    system: &'static str,
    mut trial: impl AsyncFnMut() -> Result<Option<f64>>,
) -> Result<()> {
    let mut pauses = Vec::new();
    for _ in 0..bench.options.kills {
        let seconds = trial().await?.context("no write was timed")? / 1e3;
        bench.record(system, EACH_KILL, &[(Unit::Seconds, seconds)]);
        pauses.push(seconds);
    }
    bench.record(system, RESUME, &[(Unit::Seconds, median(&pauses))]);
    Ok(())
}

async fn after_a_while(kill: impl FnOnce()) -> Result<()> {
    tokio::time::sleep(KILL_AFTER).await;
    kill();
    Ok(())
}

/// Kills the node that leads the most shards. Other shards go on, so the pause is the longest wait
/// of any create, with the client library's retries.
async fn linkraft_trial(bench: &Bench, linkraft: &mut Linkraft) -> Result<Option<f64>> {
    let status = linkraft.cluster.settled().await;
    let shards_led = |node: &&NodeStatus| {
        status.shards.iter().filter(|shard| shard.group.leader == Some(node.id)).count()
    };
    let busiest = status.nodes.iter().max_by_key(shards_led).context("the cluster has no node")?;
    let (victim, mut others) =
        (linkraft.cluster.place_of(&status, busiest.id), linkraft.endpoint.clone());
    others.url.remove(victim);

    let links = Rc::new(Links::read(&linkraft.links, Traffic::Zipf)?);
    let (way, writes) = (Way { client: true, ..Way::default() }, writes());
    let visits = Pace::fixed(64, TRIAL_SECONDS, 2000);
    let (creates, visits, ()) = tokio::try_join!(
        creates::run(&others, &way, &writes),
        redirects::run(&others, links, &visits),
        after_a_while(|| _ = linkraft.cluster[victim].signal(Signal::SIGKILL)),
    )?;
    bench.record(LINKRAFT, FAILED, &[(Unit::Failed, (creates.failed + visits.failed) as f64)]);
    linkraft.cluster[victim].restart().await;
    Ok(creates.max)
}

/// etcd has one leader, so the pause is the longest time in which no write succeeded. That charges
/// it nothing for retries.
async fn etcd_trial(bench: &Bench, cluster: &mut Etcd) -> Result<Option<f64>> {
    let victim = cluster.leader().await;
    let (others, writes) = (cluster.endpoint(|place| place != victim), writes());
    let (summary, ()) = tokio::try_join!(
        etcd::run(&others, 1, Some(ETCD_PATIENCE), &writes),
        after_a_while(|| cluster.members[victim].process.signal(Signal::SIGKILL)),
    )?;
    ensure!(summary.done > 0, "etcd took no write");
    cluster.restart(bench, victim).await?;
    Ok(summary.gap)
}
