//! What one timed run came to, whichever program made the load.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// Times are in milliseconds, and are missing where single calls were not timed.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Items that got the expected status.
    pub done: u64,
    pub failed: u64,
    /// Items done each second.
    pub rate: f64,
    pub p50: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
    /// The longest time in which no call succeeded.
    pub gap: Option<f64>,
}

impl Summary {
    pub fn new(done: u64, failed: u64, elapsed: Duration, mut latencies: Vec<Duration>) -> Self {
        latencies.sort_unstable();
        let [p50, p99, p999, max] = [500, 990, 999, 1000].map(|thousandths| {
            let rank = (latencies.len() * thousandths).div_ceil(1000);
            latencies.get(rank.saturating_sub(1)).map(|latency| latency.as_secs_f64() * 1e3)
        });
        let rate = done as f64 / elapsed.as_secs_f64();
        Self { done, failed, rate, p50, p99, p999, max, gap: None }
    }

    /// Prints it as a line of JSON.
    pub fn print(&self) -> Result<()> {
        println!("{}", serde_json::to_string(self)?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_rank_and_failures_add_nothing_to_the_rate() {
        let latencies = (1..=1000).rev().map(Duration::from_secs).collect();
        let Summary { rate, p50, p99, p999, max, .. } =
            Summary::new(600, 400, Duration::from_secs(2), latencies);
        assert_eq!(rate, 300.0);
        assert_eq!([p50, p99, p999, max], [500e3, 990e3, 999e3, 1000e3].map(Some));
        assert_eq!(Summary::new(1, 0, Duration::from_secs(1), Vec::new()).p50, None);
    }
}
