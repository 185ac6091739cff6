//! The rounds of a run, and how they are shared out among clusters.

use std::collections::HashMap;
use std::fmt;

use rand::prelude::*;

use super::testbed::{FOUNDING_SHARDS, MOST_SHARDS};
use super::{Need, Scenario};

/// Ends the name of a scenario that is to have a split run beside it.
pub const WITH_SPLIT: &str = "+split";
/// In a random mix, one round in so many has a split beside its fault.
const ROUNDS_A_SPLIT: u32 = 4;

/// One round of a plan.
#[derive(Clone, Copy)]
pub struct Turn {
    pub scenario: &'static Scenario,
    /// Whether a shard is split while the fault runs.
    pub with_split: bool,
    /// Rises by one with each round of the same scenario, so that one with several cases takes them in turn.
    pub case: usize,
}

impl Turn {
    /// A scenario that splits a shard by itself gets no second split.
    pub fn new(scenario: &'static Scenario, with_split: bool) -> Self {
        let with_split = with_split && !scenario.needs.contains(&Need::RoomToSplit);
        Self { scenario, with_split, case: 0 }
    }

    /// Such as `kill-leader` or `kill-leader+split`.
    pub fn named(name: &str) -> Option<Self> {
        let stem = name.strip_suffix(WITH_SPLIT);
        Some(Self::new(Scenario::named(stem.unwrap_or(name))?, stem.is_some()))
    }

    pub fn random(among: &[&'static Scenario], rng: &mut StdRng) -> Self {
        let scenario = among.choose(rng).expect("there are scenarios");
        Self::new(scenario, rng.random_ratio(1, ROUNDS_A_SPLIT))
    }

    fn splits(&self) -> bool {
        self.with_split || self.scenario.needs.contains(&Need::RoomToSplit)
    }
}

impl fmt::Display for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.scenario.name, if self.with_split { WITH_SPLIT } else { "" })
    }
}

/// Numbers the cases from `first_case`, and gives the rounds of each cluster. Shards never merge, so
/// a fresh cluster takes over where one more split would pass [`MOST_SHARDS`].
pub fn share_out(turns: Vec<Turn>, first_case: usize, rounds_a_cluster: usize) -> Vec<Vec<Turn>> {
    let (mut clusters, mut cases) = (Vec::<Vec<Turn>>::new(), HashMap::new());
    for turn in turns {
        // Each scenario starts at another case, so that a short run tries more of them.
        let start = first_case + cases.len();
        let case = cases.entry(turn.scenario.name).or_insert(start);
        let turn = Turn { case: *case, ..turn };
        *case += 1;
        let has_room = |rounds: &&mut Vec<Turn>| {
            let splits = rounds.iter().chain([&turn]).filter(|turn| turn.splits()).count();
            rounds.len() < rounds_a_cluster && FOUNDING_SHARDS + splits <= MOST_SHARDS
        };
        match clusters.last_mut().filter(has_room) {
            Some(rounds) => rounds.push(turn),
            None => clusters.push(vec![turn]),
        }
    }
    clusters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fresh_cluster_takes_over_before_the_shards_pass_their_bound() {
        let turns = ["split", "kill-all", "kill-all+split"].map(|name| Turn::named(name).unwrap());
        let clusters = share_out(turns.repeat(10), 7, usize::MAX);
        assert_eq!(clusters.iter().map(Vec::len).collect::<Vec<_>>(), [18, 12]);
        let splits = clusters.concat().into_iter().filter(|turn| turn.scenario.name == "split");
        assert!(splits.map(|turn| turn.case).eq(7..17));
        assert_eq!(share_out(turns.repeat(10), 0, 5).len(), 6);
    }
}
