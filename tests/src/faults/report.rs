//! What a run did and found.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

const SHOWN_FINDINGS: usize = 8;

#[derive(Clone, Debug)]
pub struct Round {
    pub number: usize,
    pub scenario: String,
    pub took: Duration,
    pub requests: u64,
    pub requests_during_fault: u64,
    pub acknowledged: u64,
    /// What the scenario measured.
    pub figures: Vec<String>,
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, scenario, requests, requests_during_fault, acknowledged, .. } = self;
        write!(f, "{number:>4} {scenario:<28} {:>5.1} s ", self.took.as_secs_f64())?;
        write!(f, "{requests:>5} requests, {requests_during_fault:>4} during the fault, ")?;
        write!(f, "{acknowledged:>4} writes acknowledged")?;
        self.figures.iter().try_for_each(|figure| write!(f, "\n       {figure}"))
    }
}

#[derive(Debug, Default)]
pub struct Report {
    pub seed: u64,
    /// The rounds that passed.
    pub rounds: Vec<Round>,
    /// Where the run stopped, if it found anything.
    pub stopped_in: Option<String>,
    /// Each starts with its kind. A run passes if there are none.
    pub findings: Vec<String>,
    pub links_checked: usize,
    /// Each process's name and log.
    pub logs: Vec<(String, String)>,
}

impl Report {
    pub fn passed(&self) -> bool {
        self.findings.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.stopped_in {
            write!(f, "FAILED in {place}, seed {}: {} findings", self.seed, self.findings.len())?;
            let mut shown = self.findings.iter().take(SHOWN_FINDINGS);
            return shown.try_for_each(|finding| write!(f, "\n  {finding}"));
        }
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for round in &self.rounds {
            *counts.entry(&round.scenario).or_default() += 1;
        }
        let counts: Vec<String> = counts.iter().map(|(name, n)| format!("{name} {n}")).collect();
        let requests: u64 = self.rounds.iter().map(|round| round.requests).sum();
        write!(
            f,
            "passed, seed {}: {} rounds, {requests} requests, ",
            self.seed,
            self.rounds.len()
        )?;
        write!(f, "{} links checked\n  {}", self.links_checked, counts.join(", "))
    }
}
