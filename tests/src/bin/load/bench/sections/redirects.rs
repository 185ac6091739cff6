//! The sections on redirects: one process on one core, and the load on another.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use linkraft_tests::wait;

use crate::bench::figures::Unit;
use crate::bench::report::grouped;
use crate::bench::systems::{LINKRAFT, LOAD_CORE, Linkraft, Nginx, Peer, System, wrk};
use crate::bench::{Bench, machine};
use crate::links::{Links, Traffic};
use crate::pace::Pace;
use crate::{Endpoint, redirects};

pub const REDIRECTS_A_SECOND: u32 = 20_000;
const CONNECTIONS: usize = 64;
const SAMPLE: u64 = 2000;

pub fn flat_out(traffic: Traffic, count: u64) -> String {
    let traffic = match traffic {
        Traffic::Zipf => "Zipf",
        Traffic::Uniform => "uniform",
        Traffic::InOrder => "warming",
    };
    format!("Redirects, {traffic}, {} links", grouped(count))
}

pub fn peak_memory(count: u64) -> String {
    format!("Peak memory, redirecting {} links", grouped(count))
}

/// Compares Linkraft on `count` links with nginx, under each kind of traffic. nginx never gets more
/// than `--links` of them, which is its better case.
pub async fn run(bench: &Bench, count: u64, traffics: &[Traffic]) -> Result<()> {
    let mut linkraft = Linkraft::single(bench).await?;
    linkraft.fill_to(bench, count).await?;
    let mut nginx = None;
    if bench.options.compares_with(Peer::Nginx) {
        let lines = linkraft.listed_links()?.take(bench.options.links as usize);
        nginx = Some(Nginx::start(bench, lines.collect::<Result<_, _>>()?).await?);
    }
    for _ in 0..bench.options.runs {
        let ours = time(bench, &linkraft, &linkraft.endpoint, &linkraft.links, count, traffics);
        machine::on_core(LOAD_CORE, ours).await?;
        if let Some(nginx) = &nginx {
            linkraft.pause();
            let theirs = time(bench, nginx, &nginx.endpoint, &nginx.links, count, traffics);
            machine::on_core(LOAD_CORE, theirs).await?;
            linkraft.resume().await;
        }
    }
    must_count_clicks(&linkraft).await?;
    let peak = machine::peak_memory_mib(&linkraft.pids())?;
    bench.record(LINKRAFT, &peak_memory(count), &[(Unit::Mib, peak)]);
    bench.retire(linkraft);
    Ok(())
}

/// Warms a server with `--links` requests, one for each link in turn. Then times it flat out under
/// each kind of traffic, and at a fixed rate under the first.
async fn time(
    bench: &Bench,
    server: &impl System,
    endpoint: &Endpoint,
    file: &Path,
    count: u64,
    traffics: &[Traffic],
) -> Result<()> {
    let seconds = bench.options.steady();
    let in_order = Links::read(file, Traffic::InOrder)?.into();
    let pace = Pace::counted(CONNECTIONS, bench.options.links);
    let warming = redirects::run(endpoint, in_order, &pace);
    bench.measure(server, &flat_out(Traffic::InOrder, count), warming).await?;
    for &traffic in traffics {
        let (links, label) = (Rc::new(Links::read(file, traffic)?), flat_out(traffic, count));
        let load = wrk::prepare(&bench.lab, &endpoint.url[0], &links, CONNECTIONS, seconds)?;
        bench.measure(server, &label, load).await?;
        check_sample(endpoint, links.clone()).await?;
        if traffic == traffics[0] {
            let pace = Pace::fixed(CONNECTIONS, seconds, REDIRECTS_A_SECOND);
            let label = format!("{label}, {} a second", grouped(REDIRECTS_A_SECOND.into()));
            bench.measure(server, &label, redirects::run(endpoint, links, &pace)).await?;
        }
    }
    Ok(())
}

/// Fails unless each of a sample of the links leads to its URL.
pub async fn check_sample(endpoint: &Endpoint, links: Rc<Links>) -> Result<()> {
    let failed = redirects::run(endpoint, links, &Pace::counted(CONNECTIONS, SAMPLE)).await?.failed;
    ensure!(failed == 0, "{failed} of {SAMPLE} sampled redirects failed");
    Ok(())
}

async fn must_count_clicks(linkraft: &Linkraft) -> Result<()> {
    let first = linkraft.listed_links()?.next().context("no link was loaded")??;
    let (client, code) = (linkraft.endpoint.client()?, first.split(' ').next().unwrap_or(&first));
    let has_clicks = async || client.get(code).await.is_ok_and(|link| link.clicks > 0);
    wait::until("clicks are counted", has_clicks).await;
    Ok(())
}
