//! `linkraft.json`, which says what format a data folder has and whose it is.

use std::fs;

use linkraft_core::api::NodeId;
use linkraft_storage::EngineKind;
use linkraft_storage::files::{self, unless_missing};
use linkraft_supervisor::{Fatal, Result};
use serde::{Deserialize, Serialize};

use super::{Folder, replace_file};

pub const IDENTITY_FILE: &str = "linkraft.json";
pub const FORMAT_VERSION: u32 = 4;
/// That of release 0.1.0.
const OLDEST_FORMAT_VERSION: u32 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub format: u32,
    pub engine: EngineKind,
    /// Drawn while the folder was empty. A wiped folder draws another, and so is another member.
    /// Format 3 calls it `life`.
    #[serde(alias = "life")]
    pub incarnation: u64,
    pub cluster: Option<String>,
    /// Set once the log and the store exist, and before either is used.
    pub node: Option<NodeId>,
}

impl Folder {
    /// Reads the identity, or gives a new folder one.
    pub(super) fn identity(&self) -> Result<Identity> {
        let Some(text) = unless_missing(fs::read(self.path.join(IDENTITY_FILE)))? else {
            let identity = Identity {
                format: FORMAT_VERSION,
                engine: EngineKind::default(),
                incarnation: rand::random(),
                cluster: None,
                node: None,
            };
            self.save_identity(&identity)?;
            files::sync(&self.path.join(".."))?;
            return Ok(identity);
        };
        let malformed = |error| Fatal::damage(format!("{IDENTITY_FILE}: {error}"));
        // The version is checked first, since another format may have other fields.
        let fields: serde_json::Value = serde_json::from_slice(&text).map_err(malformed)?;
        let known = u64::from(OLDEST_FORMAT_VERSION)..=u64::from(FORMAT_VERSION);
        if let Some(other) = fields["format"].as_u64().filter(|format| !known.contains(format)) {
            return Err(Fatal::Version(format!(
                "it has format version {other}, and this release reads versions {OLDEST_FORMAT_VERSION} to {FORMAT_VERSION}"
            )));
        }
        serde_json::from_value(fields).map_err(malformed)
    }

    pub fn save_identity(&self, identity: &Identity) -> Result<()> {
        let text = serde_json::to_vec_pretty(identity).map_err(Fatal::bug)?;
        Ok(replace_file(&self.path, IDENTITY_FILE, &text)?)
    }
}
