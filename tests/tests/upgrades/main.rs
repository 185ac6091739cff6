//! The tests of upgrades that need servers built with fault hooks, or with the test-only next
//! format. `scripts/upgrades` builds those, names them in the environment, and runs this.

mod interrupted;
mod next_format;
mod panics;
mod rolling;
mod versions;

use std::path::PathBuf;

use linkraft_tests::Lab;

fn binary(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.unwrap_or_else(|| panic!("{variable} is not set; run scripts/upgrades")).into()
}

/// Waits for a turn to run servers, which are of today's format. Call it once in a test.
async fn lab() -> Lab {
    Lab::open(binary("UPGRADES_CURRENT")).await
}
