//! The benchmark's output: a line for each run, and at the end two Markdown tables that can go
//! into docs/performance.md as they are.

use super::figures::{Figures, Row, Unit, range};
use super::targets::{Bound, Side, Target};

/// The figures that accompany a rate.
const DETAILS: [(Unit, &str); 6] = [
    (Unit::Cpu, "CPU"),
    (Unit::P50, "p50"),
    (Unit::P99, "p99"),
    (Unit::P999, "p99.9"),
    (Unit::Checkpoints, "Checkpoints"),
    (Unit::Failed, "Failed"),
];

/// One run's figures, of which the first is the main one.
pub fn progress(system: &str, label: &str, figures: &[(Unit, f64)]) -> String {
    let main = figures.first().map_or(String::new(), |&(unit, value)| amount(unit, value));
    let details = DETAILS.iter().filter_map(|&(unit, name)| {
        let &(_, value) = figures.iter().skip(1).find(|figure| figure.0 == unit)?;
        (unit != Unit::Failed || value > 0.0).then(|| format!("  {name} {}", amount(unit, value)))
    });
    format!("  {system:<10} {label:<52} {main:>10}{}", details.collect::<String>())
}

pub fn tables(figures: &Figures, targets: &[Target]) -> String {
    let heads = ["Work", "System", "Median (range)"].into_iter().chain(DETAILS.map(|one| one.1));
    let medians = table(&heads.collect::<Vec<_>>(), figures.0.iter().map(medians).collect());
    let verdicts = targets.iter().filter_map(|target| verdict(figures, target)).collect();
    medians + &table(&["Comparison", "Linkraft", "Against", "Ratio", "Target"], verdicts)
}

fn table(heads: &[&str], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let rows: String = rows.iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    format!("\n| {} |\n|{}\n{rows}", heads.join(" | "), "---|".repeat(heads.len()))
}

fn medians(row: &Row) -> Vec<String> {
    let (main, runs) = &row.series[0];
    let details = DETAILS.map(|(unit, _)| {
        let runs = row.runs(unit).filter(|_| unit != *main);
        runs.map_or(String::new(), |runs| amount(unit, unit.over(runs)))
    });
    let first = [row.label.clone(), row.system.into(), with_range(*main, runs)];
    first.into_iter().chain(details).collect()
}

/// A target's row. The ratio is that of the medians, and its range is over the pairs of runs.
fn verdict(figures: &Figures, target: &Target) -> Option<Vec<String>> {
    let unit = target.unit;
    let (ours, our_cell) = best(figures, &target.ours, unit)?;
    let (value, suffix, their_cell, ratio_cell) = match &target.against {
        None => (unit.over(ours), unit.suffix(), String::new(), String::new()),
        Some(side) => {
            let (theirs, cell) = best(figures, side, unit)?;
            let ratio = unit.over(ours) / unit.over(theirs);
            let pairs: Vec<f64> = ours.iter().zip(theirs).map(|(a, b)| a / b).collect();
            (ratio, "×", cell, format!("{}×{}", rounded(ratio), spread(&pairs)))
        }
    };
    let (words, bound, is_met) = match target.bound {
        Bound::AtLeast(bound) => ("at least", bound, value >= bound),
        Bound::AtMost(bound) => ("at most", bound, value <= bound),
        Bound::Under(bound) => ("under", bound, value < bound),
    };
    let (bound, verdict) = ((bound * 100.0).round() / 100.0, if is_met { "met" } else { "missed" });
    let target_cell = format!("{words} {bound}{suffix}, {verdict}");
    Some(vec![target.name.clone(), our_cell, their_cell, ratio_cell, target_cell])
}

/// The runs of a side's best work, and their cell, which names the work if there was a choice.
fn best<'a>(figures: &'a Figures, side: &Side, unit: Unit) -> Option<(&'a [f64], String)> {
    let ran = |label| Some((figures.runs(side.system, label, unit)?, label));
    let ran = side.labels.iter().map(String::as_str).filter_map(ran);
    let (runs, label) = ran.max_by(|a, b| unit.over(a.0).total_cmp(&unit.over(b.0)))?;
    let choice = label.rsplit_once(", ").filter(|_| side.labels.len() > 1);
    let choice = choice.map_or(String::new(), |(_, choice)| format!(", {choice}"));
    Some((runs, with_range(unit, runs) + &choice))
}

fn with_range(unit: Unit, runs: &[f64]) -> String {
    let spread = if unit == Unit::Failed { String::new() } else { spread(runs) };
    amount(unit, unit.over(runs)) + &spread
}

fn spread(runs: &[f64]) -> String {
    let (low, high) = range(runs);
    if runs.len() > 1 { format!(" ({} to {})", rounded(low), rounded(high)) } else { String::new() }
}

fn amount(unit: Unit, value: f64) -> String {
    let number = match unit {
        Unit::Failed | Unit::Checkpoints | Unit::Count | Unit::Mib => grouped(value.round() as u64),
        _ => rounded(value),
    };
    number + unit.suffix()
}

/// Three significant digits, which is more than two runs agree on.
fn rounded(value: f64) -> String {
    if !value.is_normal() {
        return value.to_string();
    }
    let step = 10_f64.powf(value.log10().floor() - 2.0);
    let value = (value / step).round() * step;
    match 2 - value.log10().floor() as i32 {
        ..=0 => grouped(value.round() as u64),
        decimals => format!("{value:.*}", decimals as usize),
    }
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::bench::sections::{failover, writes};
    use crate::bench::systems::{ETCD, LINKRAFT, POSTGRESQL};
    use crate::bench::{Options, targets};

    /// The tables of a benchmark that ran with these options.
    pub fn example(options: &str) -> String {
        let mut figures = Figures::default();
        for (system, label, unit, runs) in [
            (LINKRAFT, writes::single(64), Unit::Rate, [40e3, 90e3, 44e3]),
            (POSTGRESQL, writes::single(64), Unit::Rate, [20e3, 30e3, 10e3]),
            (LINKRAFT, writes::single(1024), Unit::Rate, [50e3, 50e3, 51e3]),
            (POSTGRESQL, writes::single(256), Unit::Rate, [15e3, 15e3, 99e3]),
            (LINKRAFT, failover::RESUME.into(), Unit::Seconds, [0.7, 0.8, 0.6]),
            (ETCD, failover::RESUME.into(), Unit::Seconds, [1.0, 1.0, 1.0]),
            (LINKRAFT, failover::FAILED.into(), Unit::Failed, [0.0, 2.0, 0.0]),
        ] {
            runs.into_iter().for_each(|value| figures.add(system, &label, unit, value));
        }
        tables(&figures, &targets::all(&Options::parse(options).unwrap()))
    }

    #[test]
    fn targets_are_judged_by_medians_and_only_where_both_sides_ran() {
        let report = example("all");
        let verdicts: Vec<&str> = report.lines().skip_while(|l| !l.contains("Ratio")).collect();
        assert_eq!(
            verdicts[2..],
            [
                "| Creates, 64 callers / PostgreSQL | 44,000/s (40,000 to 90,000) \
                 | 20,000/s (10,000 to 30,000) | 2.20× (2.00 to 4.40) | at least 2×, met |",
                "| Creates, each side's best / PostgreSQL \
                 | 50,000/s (50,000 to 51,000), 1,024 callers \
                 | 20,000/s (10,000 to 30,000), 64 callers \
                 | 2.50× (1.67 to 5.10) | at least 3×, missed |",
                "| Writes resume after a leader is killed / etcd | 0.700 s (0.600 to 0.800) \
                 | 1.00 s (1.00 to 1.00) | 0.700× (0.600 to 0.800) | at most 0.5×, missed |",
                "| Writes resume after a leader is killed | 0.700 s (0.600 to 0.800) \
                 |  |  | under 1 s, met |",
                "| Calls that failed in a failover | 2 |  |  | at most 0, missed |",
            ]
        );
        assert!(!example("--connections 64").contains("best"));
    }

    #[test]
    fn numbers_keep_three_digits() {
        let written = [0.0, 0.69849, 9.996, 42.04, 999.6, 1_004_999.0].map(rounded);
        assert_eq!(written, ["0", "0.698", "10.0", "42.0", "1,000", "1,000,000"]);
    }
}
