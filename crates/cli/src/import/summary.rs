//! What an import says when it ends.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::convert::{Guard, Losses};
use crate::output::{counted, grouped, listed};

#[derive(Default, Serialize)]
pub struct Tally {
    /// In a dry run, the links that would be sent.
    pub created: u64,
    pub existing: u64,
    pub failed: u64,
    /// Of those created or existing, the ones that are disabled for a cause in the other shortener.
    disabled: BTreeMap<Guard, u64>,
    /// Of those created or existing, the ones that had other destinations for some visitors.
    lost_targeting: u64,
}

impl Tally {
    pub fn succeed(&mut self, is_new: bool, losses: Losses) {
        *if is_new { &mut self.created } else { &mut self.existing } += 1;
        if let Some(guard) = losses.guard {
            *self.disabled.entry(guard).or_default() += 1;
        }
        self.lost_targeting += u64::from(losses.targeting);
    }
}

#[derive(Serialize)]
pub struct Summary<'a> {
    pub dry_run: bool,
    #[serde(flatten)]
    pub tally: &'a Tally,
    pub unused_columns: &'a BTreeSet<String>,
    /// Sentences about the file, and about what changed in the domains.
    pub notes: Vec<String>,
}

impl Summary<'_> {
    pub fn lines(&self) -> Vec<String> {
        let Tally { created, existing, failed, disabled, lost_targeting } = self.tally;
        let (links, failed) = (counted(*created, "link"), grouped(*failed));
        let mut lines = vec![match self.dry_run {
            true => format!(
                "Dry run: {links} would be sent, {failed} failed. Codes that are taken show only in a real run."
            ),
            false => {
                format!("Imported {links}; {} already there, {failed} failed.", grouped(*existing))
            }
        }];
        lines.extend(disabled.iter().map(|(guard, &count)| {
            let cause = match guard {
                Guard::Password => "had a password, which Linkraft does not have",
                Guard::Banned => "had been banned",
                Guard::Inactive => "had been switched off",
            };
            format!(
                "Disabled: {} that {cause}. To open one: linkraft edit CODE --enable",
                counted(count, "link")
            )
        }));
        if *lost_targeting > 0 {
            lines.push(format!(
                "{} sent some visitors elsewhere, by device, country or another rule. Here every visitor goes to the main destination.",
                counted(*lost_targeting, "link")
            ));
        }
        lines.extend(self.notes.iter().cloned());
        lines.extend(listed(self.unused_columns).map(|names| format!("Columns not used: {names}")));
        lines
    }
}
