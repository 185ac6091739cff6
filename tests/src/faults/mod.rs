//! The fault harness: real processes under recorded traffic, one fault after another.
//!
//! | module | job |
//! |---|---|
//! | `schedule` | which rounds a run has, and on how many clusters |
//! | `testbed` | the processes, their wires and their disks |
//! | `traffic` | the callers, which record every call and answer |
//! | `inject` | the faults |
//! | `audit` | reading the store back after a fault |
//! | `model` | judging the record |
//! | `report` | what a run did and found |
//!
//! A run is many short rounds on one living cluster. The seed fixes the faults, their victims and
//! the mix of calls, but not how threads and processes interleave.

mod audit;
mod inject;
mod model;
mod report;
mod round;
mod schedule;
mod testbed;
mod traffic;

pub use inject::{Need, SCENARIOS, Scenario};
pub use report::{Report, Round};
pub use round::run;
pub use schedule::{Turn, WITH_SPLIT, share_out};
pub use testbed::{Disk, Fault, Shim, metric};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Engine {
    #[default]
    Fjall,
    Sled,
    /// Both, in one cluster.
    Mixed,
}

/// What to run.
#[derive(Clone, Default)]
pub struct Plan {
    pub rounds: Vec<Turn>,
    pub engine: Engine,
    /// One node without peers, in place of three nodes and a router.
    pub single: bool,
    /// Whether thousands of links a second are written too, into a store many times its cache.
    pub heavy: bool,
    /// How many links are loaded first, in a heavy run and by the scenarios that copy a large store.
    /// Each has a number of its own otherwise.
    pub links: Option<usize>,
    pub seed: u64,
    /// A value for `LINKRAFT_BREAK`.
    pub breakage: Option<String>,
}
