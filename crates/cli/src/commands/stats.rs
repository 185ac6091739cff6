//! `linkraft stats`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;

use super::link::Target;
use crate::output::{self, Output, counted};

/// `--json` has them all.
const DAYS_SHOWN: usize = 30;
const BAR_WIDTH: f64 = 30.0;

pub fn run(target: &Target, out: &Output) -> Result<()> {
    let (client, code) = target.find()?;
    let stats = client.stats(&code)?;
    out.show(&stats, || {
        let total = format!(
            "{}, and {} by bots",
            counted(stats.clicks, "click"),
            output::grouped(stats.bots)
        );
        let days = stats.by_day.iter().skip(stats.by_day.len().saturating_sub(DAYS_SHOWN));
        let charts = [
            chart("DAY (UTC)", days.collect()),
            chart("REFERRER", largest_first(&stats.referrers)),
            chart("DEVICE", largest_first(&stats.devices)),
        ];
        charts.into_iter().flatten().fold(total, |text, chart| text + "\n\n" + &chart)
    })
}

fn largest_first(counts: &BTreeMap<String, u64>) -> Vec<(&String, &u64)> {
    let mut counts: Vec<_> = counts.iter().filter(|&(_, &count)| count > 0).collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
}

fn chart(heading: &str, counts: Vec<(&String, &u64)>) -> Option<String> {
    let most = *counts.iter().map(|&(_, count)| count).max()? as f64;
    let rows = counts.into_iter().map(|(name, &count)| {
        let bar = "█".repeat((count as f64 / most * BAR_WIDTH).ceil() as usize);
        [name.clone(), output::grouped(count), bar]
    });
    Some(output::table(&[heading, "CLICKS"], rows))
}
