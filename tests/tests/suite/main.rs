//! The black-box tests. They are one binary, so that they link once and share the machine's turns.

mod kit;

use linkraft_tests::Lab;

/// Waits for a turn to run servers. Call it once in a test.
async fn lab() -> Lab {
    Lab::open(env!("CARGO_BIN_EXE_linkraft-under-test")).await
}
