//! Redirects at full speed from wrk. It counts any status under 400, so its caller checks answers
//! before and after it.

use std::fs::File;

use anyhow::{Context, Result};
use linkraft_tests::Lab;

use crate::bench::programs::{command, output};
use crate::links::Links;
use crate::summary::Summary;
use crate::visitors::REQUEST_TAILS;

/// More than one core serves. A trace that repeated would let a cache hold just the trace.
const MOST_A_SECOND: u64 = 250_000;

/// Draws a trace of visits at once, and returns the run, which begins when it is awaited.
pub fn prepare(
    lab: &Lab,
    url: &str,
    links: &Links,
    connections: usize,
    seconds: u64,
) -> Result<impl Future<Output = Result<Summary>> + use<>> {
    let trace = lab.path("trace");
    let file = File::create(&trace)?;
    links.trace(seconds * MOST_A_SECOND, &file)?;
    // Written back later, it would slow the server's fsyncs.
    file.sync_all()?;
    let mut wrk = command("wrk")?;
    wrk.args(["-t1", &format!("-c{connections}"), &format!("-d{seconds}"), "-s"]);
    wrk.arg(lab.write("redirects.lua", include_str!("redirects.lua")));
    wrk.args([url, "--"]).arg(trace).arg(lab.write("visitors", REQUEST_TAILS.concat()));
    Ok(async move { summarize(&output(&mut wrk).await?) })
}

/// The script prints its figures after wrk's own report.
fn summarize(report: &str) -> Result<Summary> {
    let line = report.lines().last().unwrap_or_default();
    serde_json::from_str(line).with_context(|| format!("wrk gave no figures: {report}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_are_the_scripts_and_not_wrks_own() {
        let report = "  Non-2xx or 3xx responses: 5\nRequests/sec:     50.00\n";
        let line =
            r#"{"done": 95, "failed": 5, "rate": 47.5, "p50": 0.25, "p99": 2.0, "p999": 3.0}"#;
        let Summary { done, failed, rate, p99, max, .. } =
            summarize(&format!("{report}{line}")).unwrap();
        assert_eq!((done, failed, rate, p99, max), (95, 5, 47.5, Some(2.0), None));
        assert!(summarize(report).is_err());
    }
}
