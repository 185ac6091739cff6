//! The sections on creating links. Each run gets a new system with three replicas, so that none
//! meets a fuller store than another, and warms it for a second.

use anyhow::Result;
use linkraft_client::NewDomain;

use crate::bench::Bench;
use crate::bench::report::grouped;
use crate::bench::systems::{Etcd, Linkraft, Peer, Postgres};
use crate::bench::targets::PRESET;
use crate::creates::{self, Way};
use crate::pace::Pace;
use crate::{Endpoint, etcd};

pub const ONE_AT_A_TIME: &str = "Creates, one at a time";
pub const FIXED_RATE: &str = "Creates, 2,000 a second";
pub const BATCHES: &str = "Batches of 100, 16 callers";
pub const CLIENT: &str = "Client library, 1,600 callers";

pub const CREATES_A_SECOND: u32 = 2000;
/// PostgreSQL has a process for each connection, and more than these make it slower.
pub const POSTGRESQL_CALLERS: usize = 256;
/// The others are compared with the first.
pub const PRESETS: [&str; 5] = ["hash", "counter", "private", "print", "snowflake"];
const BATCH: u64 = 100;
/// The links under way at once, in batches or in calls of the client library.
const IN_FLIGHT: usize = 1600;

pub fn single(callers: usize) -> String {
    format!("Creates, {} callers", grouped(callers as u64))
}

pub fn in_preset(preset: &str, way: &str) -> String {
    format!("{PRESET} {preset}, {way}")
}

/// The ways in which each preset is called, with their names and numbers of callers.
pub fn preset_ways() -> [(&'static str, Way, usize); 3] {
    [
        ("HTTP without a key", Way::default(), 256),
        ("HTTP with a key", Way { keyed: true, ..Way::default() }, 256),
        ("client library", Way { client: true, ..Way::default() }, IN_FLIGHT),
    ]
}

/// One run's load, in terms that every system can take.
#[derive(Clone)]
struct Work {
    label: String,
    way: Way,
    callers: usize,
    seconds: u64,
    rate: Option<u32>,
}

impl Work {
    fn new(bench: &Bench, label: &str, callers: usize) -> Self {
        let (label, seconds) = (label.into(), bench.options.seconds);
        Self { label, way: Way::default(), callers, seconds, rate: None }
    }

    fn pace(&self) -> Pace {
        let Self { callers, seconds, .. } = *self;
        self.rate
            .map_or(Pace::flat_out(callers, seconds), |rate| Pace::fixed(callers, seconds, rate))
    }

    async fn on_linkraft(&self, bench: &Bench, domain: Option<NewDomain>) -> Result<()> {
        let (linkraft, mut way) = (Linkraft::cluster(bench, &[]).await?, self.way.clone());
        warm(&linkraft.endpoint).await?;
        if let Some(domain) = domain {
            linkraft.endpoint.client()?.add_domain(&domain).await?;
            way.domain = Some(domain.host);
        }
        let pace = self.pace();
        bench
            .measure(&linkraft, &self.label, creates::run(&linkraft.endpoint, &way, &pace))
            .await?;
        bench.retire(linkraft);
        Ok(())
    }

    async fn on_postgres(&self, bench: &Bench) -> Result<()> {
        if !bench.options.compares_with(Peer::Postgresql) {
            return Ok(());
        }
        let postgres = Postgres::start(bench, 2).await?;
        postgres.load(false, 16, 1, None).await?;
        let load = postgres.load(self.way.batch.is_some(), self.callers, self.seconds, self.rate);
        bench.measure(&postgres, &self.label, load).await
    }

    /// Calls go straight to the leader, which spares etcd the hop that Linkraft's routers make.
    async fn on_etcd(&self, bench: &Bench) -> Result<()> {
        if !bench.options.compares_with(Peer::Etcd) {
            return Ok(());
        }
        let cluster = Etcd::start(bench).await?;
        let leader = cluster.leader().await;
        let (endpoint, pace) = (cluster.endpoint(|place| place == leader), self.pace());
        etcd::run(&endpoint, 1, None, &Pace::flat_out(64, 1)).await?;
        let load = etcd::run(&endpoint, self.way.batch.unwrap_or(1), None, &pace);
        bench.measure(&cluster, &self.label, load).await
    }
}

pub async fn warm(endpoint: &Endpoint) -> Result<()> {
    creates::run(endpoint, &Way::default(), &Pace::flat_out(64, 1)).await.map(drop)
}

/// Runs Linkraft's work and the peers' in turn.
async fn compare(
    bench: &Bench,
    ours: &[&Work],
    postgres: Option<&Work>,
    etcd: &Work,
) -> Result<()> {
    for _ in 0..bench.options.runs {
        for work in ours {
            work.on_linkraft(bench, None).await?;
        }
        if let Some(work) = postgres {
            work.on_postgres(bench).await?;
        }
        etcd.on_etcd(bench).await?;
    }
    Ok(())
}

pub async fn creates(bench: &Bench) -> Result<()> {
    let with = |callers| Work::new(bench, &single(callers), callers);
    let mut fewer = 0;
    for &callers in &bench.options.connections {
        let postgres = (fewer < POSTGRESQL_CALLERS).then(|| with(callers.min(POSTGRESQL_CALLERS)));
        compare(bench, &[&with(callers)], postgres.as_ref(), &with(callers)).await?;
        fewer = callers;
    }
    Ok(())
}

pub async fn one_at_a_time(bench: &Bench) -> Result<()> {
    let work = Work::new(bench, ONE_AT_A_TIME, 1);
    compare(bench, &[&work], Some(&work), &work).await
}

pub async fn fixed_rate(bench: &Bench) -> Result<()> {
    let (seconds, rate) = (bench.options.steady(), Some(CREATES_A_SECOND));
    let work = Work { seconds, rate, ..Work::new(bench, FIXED_RATE, 64) };
    compare(bench, &[&work], Some(&work), &work).await
}

pub async fn batches(bench: &Bench, over_http: bool, through_client: bool) -> Result<()> {
    let mut batches = Work::new(bench, BATCHES, IN_FLIGHT / BATCH as usize);
    batches.way.batch = Some(BATCH);
    let mut client = Work::new(bench, CLIENT, IN_FLIGHT);
    client.way.client = true;
    let ours = [over_http.then_some(&batches), through_client.then_some(&client)];
    compare(bench, &ours.into_iter().flatten().collect::<Vec<_>>(), Some(&batches), &batches).await
}

pub async fn presets(bench: &Bench) -> Result<()> {
    for (name, way, callers) in preset_ways() {
        for preset in (0..bench.options.runs).flat_map(|_| PRESETS) {
            // With --attach, one cluster gets the domains of every run.
            let host = format!("{preset}-{}.example", rand::random::<u32>());
            let domain =
                serde_json::from_value(serde_json::json!({"host": host, "preset": preset}))?;
            let work =
                Work { way: way.clone(), ..Work::new(bench, &in_preset(preset, name), callers) };
            work.on_linkraft(bench, Some(domain)).await?;
        }
    }
    Ok(())
}
