//! The parts of the benchmark that can be asked for by name.

pub mod failover;
mod features;
pub mod idle;
pub mod redirects;
pub mod soak;
pub mod stores;
pub mod writes;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use self::Section::*;
use super::systems::Peer;
use super::{Bench, Options, programs};
use crate::links::Traffic;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Section {
    /// Single creates with each number of --connections, against PostgreSQL and etcd
    Creates,
    /// Creates from one caller, against the same
    OneAtATime,
    /// 2,000 creates a second, against the same
    FixedRate,
    /// Batches of 100 over HTTP, against the same
    HttpBatches,
    /// Concurrent calls of the client library, against the peers' batches
    Client,
    /// Each preset with and without an idempotency key, against hash
    Presets,
    /// One process on one core, against nginx
    Redirects,
    /// How long writes wait when a leader is killed, against etcd
    Failover,
    /// The CPU use of an idle cluster with each number of --idle-shards
    Idle,
    /// Every other call and command, on a cluster with 10,000 links
    SmallStore,
    /// Edits in the large store, against a store of 10,000 links
    Edits,
    /// As small-store on the large store, and its create rate, memory, disk and restart
    LargeStore,
    /// Uniform redirects from the large store, against nginx
    LargeRedirects,
    /// Steady creates and redirects, reported every minute
    Soak,
    /// Both one-at-a-time and fixed-rate
    Latency,
    /// Both http-batches and client
    Batches,
    /// The three of edits, large-store and large-redirects
    Large,
    /// The sections from creates to idle, which take over an hour
    Usual,
    /// Every section, which takes hours
    All,
}

impl Section {
    /// The sections that a name stands for.
    pub fn members(self) -> Vec<Self> {
        match self {
            Latency => vec![OneAtATime, FixedRate],
            Batches => vec![HttpBatches, Client],
            Large => vec![Edits, LargeStore, LargeRedirects],
            Usual => Self::all_of(&[Creates, Latency, Batches, Presets, Redirects, Failover, Idle]),
            All => Self::all_of(&[Usual, SmallStore, Large, Soak]),
            section => vec![section],
        }
    }

    fn all_of(names: &[Self]) -> Vec<Self> {
        names.iter().flat_map(|name| name.members()).collect()
    }

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub fn peers(self) -> &'static [Peer] {
        match self {
            Creates | OneAtATime | FixedRate | HttpBatches | Client => {
                &[Peer::Postgresql, Peer::Etcd]
            }
            Redirects | LargeRedirects => &[Peer::Nginx],
            Failover => &[Peer::Etcd],
            LargeStore => &[Peer::Postgresql],
            _ => &[],
        }
    }

    /// Whether it can run with these options, on this machine.
    pub fn check(self, options: &Options) -> Result<()> {
        let name = self.name();
        if matches!(self, Failover | Idle | SmallStore | Edits | LargeStore) {
            ensure!(!options.attach, "{name} starts its own servers, so it cannot --attach");
        }
        if matches!(self, Edits | LargeStore | LargeRedirects) {
            let smaller = match self {
                Edits => stores::SMALL,
                LargeStore => stores::SMALL.max(options.links),
                _ => options.links,
            };
            ensure!(options.large > smaller, "for {name}, --large must exceed {smaller}");
        }
        if matches!(self, Redirects | LargeRedirects) {
            ensure!(std::thread::available_parallelism()?.get() > 1, "{name} needs two cores");
            programs::find("wrk")?;
        }
        Ok(())
    }
}

pub async fn run(bench: &Bench) -> Result<()> {
    let &Options { links, large, .. } = &bench.options;
    let sections = bench.options.sections();
    let has_both_batches = sections.contains(&HttpBatches) && sections.contains(&Client);
    for section in sections {
        // Together, they share the peers' runs.
        if section == Client && has_both_batches {
            continue;
        }
        let title = if section == HttpBatches && has_both_batches { Batches } else { section };
        println!("\n{}", title.name());
        match section {
            Creates => writes::creates(bench).await,
            OneAtATime => writes::one_at_a_time(bench).await,
            FixedRate => writes::fixed_rate(bench).await,
            HttpBatches => writes::batches(bench, true, has_both_batches).await,
            Client => writes::batches(bench, false, true).await,
            Presets => writes::presets(bench).await,
            Redirects => redirects::run(bench, links, &[Traffic::Zipf, Traffic::Uniform]).await,
            Failover => failover::run(bench).await,
            Idle => idle::run(bench).await,
            SmallStore => stores::small(bench).await,
            Edits => stores::edits(bench).await,
            LargeStore => stores::large(bench).await,
            LargeRedirects => redirects::run(bench, large, &[Traffic::Uniform]).await,
            Soak => soak::run(bench).await,
            Latency | Batches | Large | Usual | All => unreachable!("groups give way to members"),
        }?;
    }
    Ok(())
}
