//! Black-box tests that drive real Linkraft processes.
