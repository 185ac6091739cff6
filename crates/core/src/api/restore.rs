//! What a restore says that it does.

use serde::{Deserialize, Serialize};

use super::KeyInfo;
use crate::time::Time;

/// The answer to the first step of a restore, and to a dry run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RestoreStarted {
    /// Names the backup in the later steps.
    pub backup: String,
    /// Every write after this time is undone.
    pub taken_at: Time,
    /// The backup's age when its restore began.
    #[serde(default)]
    pub age_secs: u64,
    /// This backup is already restored here in full, so there is nothing to send.
    pub finished: bool,
    /// The backup's keys, which work again, even those revoked since it was taken.
    pub revived_keys: Vec<KeyInfo>,
    /// The backup's domains.
    #[serde(default)]
    pub domains: Vec<String>,
    /// Whether its default domain answers for the hosts of domains that were added since.
    #[serde(default)]
    pub catch_all: bool,
    /// This cluster's domains that the backup lacks. They go.
    #[serde(default)]
    pub dropped_domains: Vec<String>,
    /// This cluster's keys that the backup lacks, but for the one that restores. They stop working.
    #[serde(default)]
    pub dropped_keys: Vec<KeyInfo>,
    /// One for each of the backup's domains that counts its codes.
    #[serde(default)]
    pub counters: Vec<CounterLeap>,
}

/// How far a domain's counter moves on, to get past the codes that were given out after the backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CounterLeap {
    pub domain: String,
    /// No code is given out again if at most this many were counted since the backup. It is `floor`,
    /// and `per_day` for each day of the backup's age, but at most half of the codes that were left.
    pub margin: u64,
    pub floor: u64,
    pub per_day: u64,
    /// The margin and a random stretch, which each dry run and each restore draws anew.
    pub skipped: u64,
    /// The share of the domain's codes that is then left, from 0 to 1.
    pub left: f64,
}
