//! The sections on how a store's size bears on its speed, memory and disk.
//!
//! The large store is loaded once, and is paused while the smaller store of each run is timed.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::features::{self, Sample};
use super::writes;
use crate::bench::figures::Unit;
use crate::bench::report::grouped;
use crate::bench::systems::{LINKRAFT, Linkraft, POSTGRESQL, Peer, Postgres, System};
use crate::bench::{Bench, Options, machine};
use crate::calls::{self, Call};
use crate::creates::{self, Way};
use crate::pace::Pace;

/// The links in the small store.
pub const SMALL: u64 = 10_000;

pub const READY: &str = "Ready after a kill";
pub const DISK: &str = "Disk for each link and replica";
pub const PEAK_MEMORY: &str = "Peak memory of a node with the large store";

pub fn edits_at(count: u64) -> String {
    format!("Edits, {} links", grouped(count))
}

pub fn creates_at(count: u64) -> String {
    format!("Creates, {} links", grouped(count))
}

async fn filled(bench: &Bench, count: u64) -> Result<Linkraft> {
    let linkraft = Linkraft::cluster(bench, &[]).await?;
    linkraft.fill_to(bench, count).await?;
    Ok(linkraft)
}

/// Loads the large store, and gives `time` that and a new store of `fewer` links in turn.
async fn alternate(
    bench: &Bench,
    fewer: u64,
    time: impl AsyncFn(&mut Linkraft, u64) -> Result<()>,
) -> Result<Linkraft> {
    let mut large = filled(bench, bench.options.large).await?;
    for _ in 0..bench.options.runs {
        time(&mut large, bench.options.large).await?;
        large.pause();
        time(&mut filled(bench, fewer).await?, fewer).await?;
        large.resume().await;
    }
    Ok(large)
}

pub async fn edits(bench: &Bench) -> Result<()> {
    let large = alternate(bench, SMALL, async |linkraft, count| {
        let links = Sample::take(bench, linkraft, count).await?.links;
        let edit = async |seconds| {
            let pace = Pace::flat_out(64, seconds);
            calls::run(&linkraft.endpoint, Call::Edit, links.clone(), &pace).await
        };
        edit(1).await?;
        bench.measure(linkraft, &edits_at(count), edit(bench.options.seconds)).await
    });
    bench.retire(large.await?);
    Ok(())
}

pub async fn small(bench: &Bench) -> Result<()> {
    for _ in 0..bench.options.runs {
        let linkraft = filled(bench, SMALL).await?;
        let sample = Sample::take(bench, &linkraft, SMALL).await?;
        features::time_calls_and_commands(bench, &linkraft, &sample).await?;
        bench.retire(features::time_bulk_work(bench, linkraft, &sample).await?);
    }
    Ok(())
}

pub async fn large(bench: &Bench) -> Result<()> {
    let &Options { links, large, seconds, .. } = &bench.options;
    let linkraft = alternate(bench, links, async |linkraft, count| {
        writes::warm(&linkraft.endpoint).await?;
        let (way, pace) = (Way::default(), Pace::flat_out(256, seconds));
        let load = creates::run(&linkraft.endpoint, &way, &pace);
        bench.measure(linkraft, &creates_at(count), load).await?;
        // This comes straight after the creates, so that there is a log to replay.
        if count == large {
            time_restart(bench, linkraft).await;
        }
        Ok(())
    });
    let linkraft = linkraft.await?;
    record_disk(bench, &linkraft).await?;

    let sample = Sample::take(bench, &linkraft, large).await?;
    for _ in 0..bench.options.runs {
        features::time_calls_and_commands(bench, &linkraft, &sample).await?;
    }
    bench.record(
        LINKRAFT,
        PEAK_MEMORY,
        &[(Unit::Mib, machine::peak_memory_mib(&linkraft.pids())?)],
    );
    if bench.options.keep {
        // The bulk work would replace the store that is to be kept.
        bench.retire(linkraft);
    } else {
        features::time_bulk_work(bench, linkraft, &sample).await?;
    }
    if bench.options.compares_with(Peer::Postgresql) {
        let bytes = Postgres::start(bench, 0).await?.bytes_for_each(sample.file.path()).await?;
        bench.record(POSTGRESQL, DISK, &[(Unit::Bytes, bytes)]);
    }
    Ok(())
}

async fn time_restart(bench: &Bench, linkraft: &mut Linkraft) {
    let (node, began) = (linkraft.cluster[2].kill(), Instant::now());
    let record =
        |label| bench.record(LINKRAFT, label, &[(Unit::Seconds, began.elapsed().as_secs_f64())]);
    node.start().await;
    record(READY);
    linkraft.cluster.settled().await;
    record("Settled after a kill");
}

async fn record_disk(bench: &Bench, linkraft: &Linkraft) -> Result<()> {
    tokio::time::sleep(Duration::from_secs(bench.options.settle)).await;
    let (stored, nodes) = (linkraft.stored_links().await? as f64, &linkraft.cluster.servers);
    let bytes = nodes.iter().map(|node| machine::disk_bytes(&node.data)).sum::<Result<u64, _>>()?;
    bench.record(LINKRAFT, DISK, &[(Unit::Bytes, bytes as f64 / nodes.len() as f64 / stored)]);
    let log = linkraft.log_bytes()? / stored;
    bench.record(LINKRAFT, "The log's part of that disk", &[(Unit::Bytes, log)]);
    Ok(())
}
