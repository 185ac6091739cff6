//! What a restore does to a backup's directory and to the cluster's own, worked out without I/O.

use linkraft_core::api::{CounterLeap, RestoreStarted};
use linkraft_core::domain::Domain;
use linkraft_core::leap::{self, Leap, Skip};
use linkraft_core::preset::Strategy;
use linkraft_schema::backup::SavedDirectory;
use linkraft_schema::directory::{ApiKey, Catalog, Directory, RestorePhase};

use super::keys;

/// Each domain that counts its codes, where its counter stands in the backup, and what `leap` skips.
fn skips(saved: &SavedDirectory, leap: Leap) -> impl Iterator<Item = (&Domain, u64, Skip)> {
    let counted = saved.catalog.domains.live().filter(|one| one.strategy == Strategy::Counter);
    counted.map(move |domain| {
        let start = Skip::of(&saved.catalog.leaps, domain.space(), 0).values();
        let from = saved.counters.get(&domain.id).map_or(start, |&next| next.max(start));
        (domain, from, Skip::of(&[leap], domain.space(), from))
    })
}

/// The directory to load in place of `current`: the backup's, with its counters moved on.
pub fn to_load(saved: &SavedDirectory, leap: Leap, current: &Catalog) -> SavedDirectory {
    let mut loaded = saved.clone();
    let moved = skips(saved, leap).map(|(domain, from, skip)| (domain.id, from + skip.values()));
    loaded.counters.extend(moved);
    loaded.catalog.leaps.push(leap);
    // A default domain whose `base_url` nobody chose gets this cluster's, but not where that would
    // put its short URLs under the host of another of the backup's domains.
    let host = current.domains.first().and_then(|default| default.hosts().next());
    let mut taken = saved.catalog.domains.iter().skip(1).flat_map(Domain::hosts);
    loaded.catalog.base_url_chosen |= taken.any(|taken| Some(taken) == host);
    loaded
}

/// What restoring `saved` over `current` with the key `keep` does.
pub fn report(
    saved: &SavedDirectory,
    leap: Leap,
    current: &Directory,
    keep: &ApiKey,
) -> RestoreStarted {
    let (theirs, ours) = (&saved.catalog, &current.catalog);
    let phase = current.restore_phase(&saved.backup);
    let is_loaded = phase >= Some(RestorePhase::Loading);
    let names = |catalog: &Catalog| -> Vec<String> {
        catalog.domains.live().map(|domain| domain.name.clone()).collect()
    };
    let (domains, mut dropped_domains) = (names(theirs), names(ours));
    let kept: foldhash::HashSet<_> = domains.iter().collect();
    dropped_domains.retain(|name| !is_loaded && !kept.contains(name));
    let kept: foldhash::HashSet<_> = theirs.keys.iter().chain([keep]).map(|key| key.hash).collect();
    let dropped_keys = ours.keys.iter().filter(|key| !is_loaded && !kept.contains(&key.hash));
    let counter = |(domain, from, skip): (&Domain, u64, Skip)| CounterLeap {
        domain: domain.name.clone(),
        margin: skip.margin,
        floor: leap::floor(domain.space()),
        per_day: leap::per_day(domain.space()),
        skipped: skip.values(),
        left: (1.0 - (from + skip.values()) as f64 / domain.space() as f64).max(0.0),
    };
    RestoreStarted {
        backup: saved.backup.clone(),
        taken_at: saved.taken_at,
        age_secs: leap.age_secs,
        finished: phase == Some(RestorePhase::Finished),
        revived_keys: theirs.keys.iter().map(|key| keys::info(theirs, key)).collect(),
        domains,
        catch_all: theirs.domains.first().is_some_and(|default| default.catch_all),
        dropped_domains,
        dropped_keys: dropped_keys.map(|key| keys::info(ours, key)).collect(),
        counters: skips(saved, leap).map(counter).collect(),
    }
}
