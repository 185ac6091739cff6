//! What a folder keeps so that old copies are noticed: how far it has seen its peers get, and
//! whether it has itself been refused.

use std::fs;

use linkraft_schema::runs::Sightings;
use linkraft_storage::files::unless_missing;
use linkraft_supervisor::{Fatal, Result};

use super::{Folder, SIGHTINGS_FILE, replace_file};

/// The reason, as text.
const RETIRED_FILE: &str = "retired";

impl Folder {
    pub fn sightings(&self) -> Result<Sightings> {
        Ok(self.load(SIGHTINGS_FILE)?.unwrap_or_default())
    }

    pub fn save_sightings(&self, sightings: &Sightings) -> Result<()> {
        self.save(SIGHTINGS_FILE, sightings)
    }

    /// Makes every later start fail too, since the peer that knew better may then be down.
    pub fn retire(&self, reason: &str) -> Result<()> {
        Ok(replace_file(&self.path, RETIRED_FILE, reason.as_bytes())?)
    }

    pub fn check_not_retired(&self) -> Result<()> {
        let reason = unless_missing(fs::read_to_string(self.path.join(RETIRED_FILE)))?;
        reason.map_or(Ok(()), |reason| Err(Fatal::History(reason)))
    }
}
