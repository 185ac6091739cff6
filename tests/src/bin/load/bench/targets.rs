//! What Linkraft aims at, as a table. A target whose work did not run is left out of the report.

use self::Bound::{AtLeast, AtMost, Under};
use super::Options;
use super::figures::Unit::{self, *};
use super::sections::{failover, idle, redirects, soak, stores, writes};
use super::systems::{ETCD, LINKRAFT, NGINX, POSTGRESQL};
use crate::links::Traffic::{Uniform, Zipf};

/// The names of the presets' targets start so.
pub const PRESET: &str = "Preset";
/// A node may use this much memory beyond its cache.
const OVERHEAD_MIB: f64 = 512.0;

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

/// A system's work. Of several labels, the one with the highest median counts.
pub struct Side {
    pub system: &'static str,
    pub labels: Vec<String>,
}

/// A bound on a figure of Linkraft's, or on its ratio to another.
pub struct Target {
    pub name: String,
    pub unit: Unit,
    pub ours: Side,
    pub against: Option<Side>,
    pub bound: Bound,
}

fn side(system: &'static str, label: &str) -> Side {
    Side { system, labels: vec![label.into()] }
}

fn limit(label: &str, unit: Unit, bound: Bound) -> Target {
    Target { name: label.into(), unit, ours: side(LINKRAFT, label), against: None, bound }
}

fn ratio(name: &str, label: &str, against: Side, unit: Unit, bound: Bound) -> Target {
    Target { name: name.into(), against: Some(against), ..limit(label, unit, bound) }
}

/// Linkraft's figure over a peer's for the same work.
fn versus(peer: &'static str, name: &str, label: &str, unit: Unit, bound: Bound) -> Target {
    ratio(&format!("{name} / {peer}"), label, side(peer, label), unit, bound)
}

/// Linkraft's figure for one kind of work over its figure for another.
fn scaling(label: &str, other: &str, unit: Unit, bound: Bound) -> Target {
    let rest = other.rsplit(", ").next().unwrap_or(other);
    ratio(&format!("{label} / {rest}"), label, side(LINKRAFT, other), unit, bound)
}

#[rustfmt::skip]
pub fn all(options: &Options) -> Vec<Target> {
    let &Options { links, large, .. } = options;
    let memory = AtMost(f64::from(options.cache_mb) + OVERHEAD_MIB);
    let (zipf, uniform) = (redirects::flat_out(Zipf, links), redirects::flat_out(Uniform, large));
    let client_over = |peer, bound| {
        let name = format!("Client library / {peer}'s batches");
        ratio(&name, writes::CLIENT, side(peer, writes::BATCHES), Rate, bound)
    };

    let mut all = vec![versus(POSTGRESQL, "Creates, 64 callers", &writes::single(64), Rate, AtLeast(2.0))];
    all.extend(at_best(options, POSTGRESQL, AtLeast(3.0)));
    all.extend(at_best(options, ETCD, AtLeast(6.0)));
    all.extend([
        versus(POSTGRESQL, "Creates, one at a time", writes::ONE_AT_A_TIME, Rate, AtLeast(1.0)),
        versus(ETCD, "p50 of one create at a time", writes::ONE_AT_A_TIME, P50, AtMost(1.0)),
        versus(POSTGRESQL, "p99 at 2,000 creates a second", writes::FIXED_RATE, P99, AtMost(1.0)),
        versus(POSTGRESQL, "Batches of 100", writes::BATCHES, Rate, AtLeast(1.5)),
        versus(ETCD, "Batches of 100", writes::BATCHES, Rate, AtLeast(2.0)),
        client_over(POSTGRESQL, AtLeast(1.5)),
        client_over(ETCD, AtLeast(2.0)),
        versus(NGINX, "Redirects, Zipf", &zipf, Rate, AtLeast(1.0)),
        versus(NGINX, "CPU time of a redirect, Zipf", &zipf, Cpu, AtMost(1.0)),
        versus(NGINX, &uniform, &uniform, Rate, AtLeast(0.4)),
        versus(ETCD, failover::RESUME, failover::RESUME, Seconds, AtMost(0.5)),
        limit(failover::RESUME, Seconds, Under(1.0)),
        limit(failover::FAILED, Failed, AtMost(0.0)),
        scaling(&stores::edits_at(large), &stores::edits_at(stores::SMALL), Rate, AtLeast(0.7)),
        scaling(&stores::creates_at(large), &stores::creates_at(links), Rate, AtLeast(0.7)),
        versus(POSTGRESQL, stores::DISK, stores::DISK, Bytes, AtMost(1.0)),
        limit(stores::READY, Seconds, AtMost(5.0)),
        limit(stores::PEAK_MEMORY, Mib, memory),
        limit(&redirects::peak_memory(links), Mib, memory),
        limit(&redirects::peak_memory(large), Mib, memory),
        limit(soak::PEAK_MEMORY, Mib, memory),
        limit(soak::FAILED, Failed, AtMost(0.0)),
        limit(soak::ELECTIONS, Count, AtMost(0.0)),
    ]);
    all.extend(idling(&options.idle_shards));
    all.extend(presets());
    all
}

/// Each side's best number of callers. Where only one number is tried, there is no best.
fn at_best(options: &Options, peer: &'static str, bound: Bound) -> Option<Target> {
    let tried = options.connections.iter().flat_map(|&n| [n, n.min(writes::POSTGRESQL_CALLERS)]);
    let labels: Vec<String> = tried.map(writes::single).collect();
    (options.connections.len() > 1).then(|| Target {
        name: format!("Creates, each side's best / {peer}"),
        unit: Rate,
        ours: Side { system: LINKRAFT, labels: labels.clone() },
        against: Some(Side { system: peer, labels }),
        bound,
    })
}

/// The fewest shards cost little, and the cost of more grows more slowly than their number.
fn idling(counts: &[usize]) -> Vec<Target> {
    let Some((&fewest, more)) = counts.split_first() else { return Vec::new() };
    let base = idle::cpu(fewest);
    let growth = more.iter().map(|&count| {
        scaling(&idle::cpu(count), &base, PercentOfCore, Under(count as f64 / fewest as f64))
    });
    [limit(&base, PercentOfCore, Under(2.0))].into_iter().chain(growth).collect()
}

fn presets() -> impl Iterator<Item = Target> {
    let [hash, others @ ..] = writes::PRESETS;
    others.into_iter().flat_map(move |preset| {
        writes::preset_ways().map(|(way, ..)| {
            let (label, other) = (writes::in_preset(preset, way), writes::in_preset(hash, way));
            ratio(&format!("{label} / {hash}"), &label, side(LINKRAFT, &other), Rate, AtLeast(0.7))
        })
    })
}
