//! Steady creates and redirects on three nodes, in one long run that is reported span by span.

use anyhow::Result;
use tokio::runtime;
use tokio::sync::{mpsc, oneshot};

use super::idle::CALM_AFTER;
use super::redirects::REDIRECTS_A_SECOND;
use super::writes::CREATES_A_SECOND;
use crate::bench::figures::{self, Unit};
use crate::bench::systems::{LINKRAFT, Linkraft, System};
use crate::bench::{Bench, machine};
use crate::creates::{self, Way};
use crate::links::{Links, Traffic};
use crate::pace::Pace;
use crate::redirects;
use crate::summary::Summary;

pub const FAILED: &str = "Calls that failed in the soak";
pub const ELECTIONS: &str = "Elections in the soak";
pub const PEAK_MEMORY: &str = "Peak memory in the soak";

const CONNECTIONS: usize = 256;

pub async fn run(bench: &Bench) -> Result<()> {
    let linkraft = Linkraft::cluster(bench, &[]).await?;
    linkraft.fill_to(bench, bench.options.links).await?;
    // The count includes the hand-overs that spread a new cluster's leaders.
    tokio::time::sleep(CALM_AFTER).await;
    let elections =
        async || anyhow::Ok(linkraft.metric("raft_elections_total").await?.iter().sum());
    let elections_before: f64 = elections().await?;

    let endpoint = linkraft.endpoint.clone();
    let create = async move |pace| creates::run(&endpoint, &Way::default(), &pace).await;
    let (endpoint, links) =
        (linkraft.endpoint.clone(), Links::read(&linkraft.links, Traffic::Zipf)?);
    let visit = async move |pace| redirects::run(&endpoint, links.into(), &pace).await;
    let watch_nodes = || {
        let memory = machine::memory_mib(&linkraft.pids())?;
        bench.record(LINKRAFT, "Soak, the largest node's memory", &[(Unit::Mib, memory)]);
        if !bench.options.attach {
            let log = linkraft.log_bytes()? / f64::from(1 << 20);
            bench.record(LINKRAFT, "Soak, a node's log", &[(Unit::Mib, log)]);
        }
        Ok(())
    };
    let failed = tokio::try_join!(
        follow(bench, "Soak, creates", CREATES_A_SECOND, create, || Ok(())),
        follow(bench, "Soak, redirects", REDIRECTS_A_SECOND, visit, watch_nodes),
    )?;

    bench.record(LINKRAFT, FAILED, &[(Unit::Failed, (failed.0 + failed.1) as f64)]);
    bench.record(LINKRAFT, ELECTIONS, &[(Unit::Count, elections().await? - elections_before)]);
    bench.record(
        LINKRAFT,
        PEAK_MEMORY,
        &[(Unit::Mib, machine::peak_memory_mib(&linkraft.pids())?)],
    );
    bench.retire(linkraft);
    Ok(())
}

/// Runs a load and records each span of it, which is a minute or a quarter of a short soak. The load
/// has a thread to itself, so that it does not wait for the other. Returns how many calls failed.
async fn follow(
    bench: &Bench,
    label: &str,
    rate: u32,
    load: impl AsyncFnOnce(Pace) -> Result<Summary> + Send + 'static,
    after_span: impl Fn() -> Result<()>,
) -> Result<u64> {
    let every = bench.options.soak.div_ceil(4).min(60);
    let spans = bench.options.soak / every;
    let ((report, mut reports), (end, ended)) = (mpsc::channel(spans as usize), oneshot::channel());
    let pace = Pace::fixed(CONNECTIONS, spans * every, rate).reporting(every, report);
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    // Nobody waits for the result if the benchmark has ended for another reason.
    std::thread::spawn(move || end.send(runtime.block_on(load(pace))).ok());

    let mut failed = 0;
    let mut record = |span: Summary| {
        failed += span.failed;
        bench.record(LINKRAFT, label, &figures::of(&span));
        after_span()
    };
    while let Some(span) = reports.recv().await {
        record(span)?;
    }
    record(ended.await??)?;
    Ok(failed)
}
