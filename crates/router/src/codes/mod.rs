//! Issuing short codes by each domain's strategy, and watching how full each code space is.
//!
//! A code from here is only a candidate. Its shard decides whether it is free.

mod counter;
mod issuer;
mod obscenity;
mod spares;
mod usage;

pub use issuer::{Issuer, hash_code, sample_code, space_is_full};
use linkraft_core::problem::{Cause, Problem};
pub use obscenity::is_obscene;
pub use usage::{usage_of, watch_usage};

/// A lease whose outcome is unknown wrote no link, so the caller is told that nothing was applied.
fn lease_failed(problem: Problem) -> Problem {
    Cause::Unavailable.because(format!("cannot lease codes from the meta group: {problem}"))
}
