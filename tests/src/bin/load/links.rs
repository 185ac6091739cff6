//! The file of loaded links, one "CODE URL" a line, and the order in which visitors ask for them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use linkraft_client::{Client, NewLink};
use rand::RngExt;

use crate::summary::Summary;
use crate::urls::Urls;

const ZIPF_EXPONENT: f64 = 0.99;
const FILL_BATCH: usize = 1000;
const FILL_BATCHES_IN_FLIGHT: usize = 6;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Traffic {
    /// A few links get most of the visits
    Zipf,
    Uniform,
    /// One link after the other
    InOrder,
}

pub struct Links {
    text: String,
    starts: Vec<usize>,
    traffic: Traffic,
    /// For Zipf traffic, the running sum of the links' weights.
    weights: Vec<f64>,
}

impl Links {
    pub fn read(path: &Path, traffic: Traffic) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
        let ends = text.match_indices('\n').map(|(at, _)| at + 1);
        let starts: Vec<usize> = std::iter::once(0).chain(ends).collect();
        ensure!(starts.len() > 1, "{} holds no links", path.display());
        let ranks = 1..if traffic == Traffic::Zipf { starts.len() } else { 0 };
        let weights = ranks.scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-ZIPF_EXPONENT);
            Some(*sum)
        });
        Ok(Self { weights: weights.collect(), text, starts, traffic })
    }

    /// The code and URL that the visitor with this serial number asks for.
    pub fn draw(&self, number: u64) -> Result<(&str, &str)> {
        let count = self.starts.len() - 1;
        let index = match self.traffic {
            Traffic::InOrder => number as usize % count,
            Traffic::Uniform => rand::rng().random_range(..count),
            Traffic::Zipf => {
                let point = rand::rng().random_range(0.0..self.weights[count - 1]);
                self.weights.partition_point(|&sum| sum < point)
            }
        };
        let line = &self.text[self.starts[index]..self.starts[index + 1] - 1];
        line.split_once(' ').with_context(|| format!("line {} is not CODE URL", index + 1))
    }

    /// Writes the codes that so many visitors ask for, one a line.
    pub fn trace(&self, count: u64, out: impl Write) -> Result<()> {
        let mut out = BufWriter::new(out);
        for number in 0..count {
            writeln!(out, "{}", self.draw(number)?.0)?;
        }
        Ok(out.flush()?)
    }
}

/// nginx's `map` ignores case, so the few codes that differ from an earlier one in case alone are
/// left out of the file.
pub async fn fill(client: &Client, path: &Path, count: usize) -> Result<Summary> {
    let mut file = BufWriter::new(File::options().create(true).append(true).open(path)?);
    let (mut urls, mut seen, began) = (Urls::new(), HashSet::new(), Instant::now());
    let batches = (0..count).step_by(FILL_BATCH).map(|first| {
        let link = |_| NewLink { dedupe: Some(true), ..NewLink::new(urls.fresh()) };
        let links: Vec<NewLink> = (first..count.min(first + FILL_BATCH)).map(link).collect();
        client.import_many(links)
    });
    let mut answers = stream::iter(batches).buffer_unordered(FILL_BATCHES_IN_FLIGHT);
    while let Some(results) = answers.next().await {
        for result in results {
            let link = result?.link;
            if seen.insert(link.code.to_lowercase()) {
                writeln!(file, "{} {}", link.code, link.url)?;
            }
        }
    }
    file.flush()?;
    Ok(Summary::new(count as u64, 0, began.elapsed(), Vec::new()))
}
