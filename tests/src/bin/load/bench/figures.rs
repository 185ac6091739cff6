//! The figures of every run, and their medians.

use crate::summary::Summary;

/// What a figure measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Rate,
    /// The servers' CPU time for each item, in microseconds.
    Cpu,
    P50,
    P99,
    P999,
    Failed,
    /// The checkpoints that the node with the fewest made during a run.
    Checkpoints,
    Seconds,
    PercentOfCore,
    Mib,
    Bytes,
    Count,
}

impl Unit {
    /// What is written after a number.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Rate => "/s",
            Self::Cpu => " µs",
            Self::P50 | Self::P99 | Self::P999 => " ms",
            Self::Seconds => " s",
            Self::PercentOfCore => "%",
            Self::Mib => " MiB",
            Self::Bytes => " bytes",
            Self::Failed | Self::Checkpoints | Self::Count => "",
        }
    }

    /// The one figure that stands for several runs. It is their median, unless that would hide a
    /// failed call or a run without a checkpoint.
    pub fn over(self, runs: &[f64]) -> f64 {
        match self {
            Self::Failed => runs.iter().sum(),
            Self::Checkpoints => range(runs).0,
            _ => median(runs),
        }
    }
}

/// The figures that a load generator gave.
pub fn of(summary: &Summary) -> Vec<(Unit, f64)> {
    let latencies =
        [(Unit::P50, summary.p50), (Unit::P99, summary.p99), (Unit::P999, summary.p999)];
    let mut figures = vec![(Unit::Rate, summary.rate), (Unit::Failed, summary.failed as f64)];
    figures.extend(latencies.into_iter().filter_map(|(unit, value)| Some((unit, value?))));
    figures
}

/// There must be at least one value.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The lowest value and the highest.
pub fn range(values: &[f64]) -> (f64, f64) {
    let widen = |(low, high): (f64, f64), &value: &f64| (low.min(value), high.max(value));
    values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen)
}

/// One system's figures for one kind of work.
pub struct Row {
    pub system: &'static str,
    pub label: String,
    /// Each unit has a value for each run. The first unit is the main one.
    pub series: Vec<(Unit, Vec<f64>)>,
}

impl Row {
    pub fn runs(&self, unit: Unit) -> Option<&[f64]> {
        self.series.iter().find(|series| series.0 == unit).map(|series| &series.1[..])
    }
}

/// The rows, in the order in which they were first measured.
#[derive(Default)]
pub struct Figures(pub Vec<Row>);

impl Figures {
    pub fn add(&mut self, system: &'static str, label: &str, unit: Unit, value: f64) {
        let row = match self.place(system, label) {
            Some(place) => &mut self.0[place],
            None => self.0.push_mut(Row { system, label: label.into(), series: Vec::new() }),
        };
        match row.series.iter_mut().find(|series| series.0 == unit) {
            Some((_, runs)) => runs.push(value),
            None => row.series.push((unit, vec![value])),
        }
    }

    pub fn runs(&self, system: &str, label: &str, unit: Unit) -> Option<&[f64]> {
        self.0[self.place(system, label)?].runs(unit)
    }

    fn place(&self, system: &str, label: &str) -> Option<usize> {
        self.0.iter().position(|row| row.system == system && row.label == label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_run_or_halfway_between_two() {
        assert_eq!(median(&[7.0]), 7.0);
        assert_eq!(median(&[900.0, 1.0, 5.0]), 5.0);
        assert_eq!(median(&[900.0, 1.0, 5.0, 3.0]), 4.0);
    }

    #[test]
    fn one_bad_run_is_not_hidden() {
        assert_eq!(Unit::Failed.over(&[0.0, 4.0, 0.0]), 4.0);
        assert_eq!(Unit::Checkpoints.over(&[2.0, 0.0, 1.0]), 0.0);
    }
}
