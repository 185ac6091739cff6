//! What a cluster costs while nobody calls it, by its number of shards.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use crate::bench::figures::Unit;
use crate::bench::report::grouped;
use crate::bench::systems::{LINKRAFT, Linkraft, System};
use crate::bench::{Bench, machine};

/// The work of founding a cluster is over by then.
pub const CALM_AFTER: Duration = Duration::from_secs(3);

pub fn cpu(shards: usize) -> String {
    format!("An idle node's share of a core, {} shards", grouped(shards as u64))
}

pub async fn run(bench: &Bench) -> Result<()> {
    for &shards in (0..bench.options.runs).flat_map(|_| &bench.options.idle_shards) {
        let linkraft = Linkraft::cluster(bench, &[("shards", &shards.to_string())]).await?;
        sleep(CALM_AFTER).await;
        let pids = linkraft.pids();
        let (before, began) = (machine::cpu_seconds(&pids)?, Instant::now());
        sleep(Duration::from_secs(bench.options.steady())).await;
        let cores = (machine::cpu_seconds(&pids)? - before) / began.elapsed().as_secs_f64();
        let percent = 100.0 * cores / pids.len() as f64;
        bench.record(LINKRAFT, &cpu(shards), &[(Unit::PercentOfCore, percent)]);
        let label = format!("An idle node's memory, {} shards", grouped(shards as u64));
        bench.record(LINKRAFT, &label, &[(Unit::Mib, machine::memory_mib(&pids)?)]);
        bench.retire(linkraft);
    }
    Ok(())
}
