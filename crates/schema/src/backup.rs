//! What a backup holds: the contents of a cluster, free of its shards, engines and indexes.
//!
//! `linkraft_core::backup` frames the file. Each frame's payload is a stored value with a version
//! of its own, so a backup of any earlier release is migrated as it is restored.

use bytes::Bytes;
use linkraft_core::backup::{Encoder, Frame, Kind, Manifest};
use linkraft_core::code::{self, Code};
use linkraft_core::limits;
use linkraft_core::shard::{LinkKey, Point};
use linkraft_core::time::Time;
use serde::{Deserialize, Serialize};

use crate::clicks::Tally;
use crate::command::{Spelling, UrlHash};
use crate::directory::{Catalog, Directory};
use crate::layout::Layout;
use crate::link::Record;
use crate::state::{Counters, RetryClaim};
use crate::version::ClusterVersion;
use crate::{codec, layout, v1, versioned};

/// The most that statistics take: a number and a count for each day, and a host and a count for each
/// referrer.
const TALLY_BYTES: usize = 128 + limits::STATS_DAYS * 14 + limits::STATS_REFERRERS * 265;
/// Well above a link with the largest code, URL, title, tags and statistics.
const ITEM_BYTES: usize = 128 << 10;

/// The payload of a records frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Records(pub Vec<Saved>);

versioned!(Records, "a backup's records", version 2, from v1::Records);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Saved {
    Link { key: LinkKey, record: Box<Record>, tally: Option<Box<Tally>> },
    UrlClaim { url: UrlHash, code: Code },
    RetryClaim { key: u128, claim: RetryClaim },
    Spelling(Spelling),
}

impl Saved {
    /// Whether it is no larger than what a cluster can have made. The bounds on answers rest on this.
    pub fn is_within_limits(&self) -> bool {
        let (code, tally) = match self {
            Self::Link { key, tally, .. } => (key.code.as_str(), tally.as_deref()),
            Self::UrlClaim { code, .. } => (code.as_str(), None),
            Self::RetryClaim { .. } => ("", None),
            Self::Spelling(Spelling { key, holder }) => {
                return code::can_exist(&key.code) && code::can_exist(holder);
            }
        };
        code.chars().count() <= limits::CODE_CHARS
            && tally.is_none_or(|tally| codec::encoded_len(tally) <= TALLY_BYTES)
            && codec::encoded_len(self) <= ITEM_BYTES
    }

    /// The cluster version that its fields need.
    pub fn needs(&self) -> ClusterVersion {
        match self {
            Self::Link { record, tally, .. } => {
                let tally = tally.as_deref().map(Tally::needs).unwrap_or_default();
                record.needs().max(record.rules.needs()).max(tally)
            }
            Self::UrlClaim { .. } | Self::RetryClaim { .. } => ClusterVersion::FIRST,
            Self::Spelling(_) => const { ClusterVersion::known(2) },
        }
    }

    /// Picks the shard that it belongs in.
    pub fn point(&self) -> Point {
        match self {
            Self::Link { key, .. } | Self::Spelling(Spelling { key, .. }) => key.point(),
            Self::UrlClaim { url, .. } => url.point,
            Self::RetryClaim { claim, .. } => claim.point,
        }
    }
}

/// The payload of the directory frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedDirectory {
    /// That of the cluster which was backed up. It covers every record in the file, so a cluster
    /// below it can refuse the backup before writing anything.
    pub cluster_version: ClusterVersion,
    /// The id in the backup's manifest.
    pub backup: String,
    pub taken_at: Time,
    pub catalog: Catalog,
    pub counters: Counters,
}

layout!(SavedDirectory { cluster_version, backup, taken_at, catalog, counters });
versioned!(SavedDirectory, "a backup's directory", version 2, from v1::SavedDirectory);

/// A part of a shard, ready to be a records frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    links: u32,
    /// Stored [`Records`].
    payload: Bytes,
}

impl Chunk {
    pub fn new(items: Vec<Saved>) -> Self {
        let links = items.iter().filter(|item| matches!(item, Saved::Link { .. })).count() as u32;
        Self { links, payload: codec::encode(&Records(items)) }
    }

    pub fn items(&self) -> Result<Vec<Saved>, codec::Error> {
        codec::decode(&self.payload).map(|Records(items)| items)
    }
}

/// Assembles a backup. Each method gives the next bytes of the file.
pub struct Writer {
    encoder: Encoder,
    manifest: Manifest,
}

impl Writer {
    pub fn start(manifest: Manifest) -> (Self, Bytes) {
        let mut encoder = Encoder::default();
        let bytes = encoder.encode(&manifest.frame());
        (Self { encoder, manifest }, bytes)
    }

    pub fn records(&mut self, Chunk { links, payload }: Chunk) -> Bytes {
        self.encoder.encode(&Frame { kind: Kind::Records, links, payload })
    }

    /// The directory and counters must have been read after the last records, so that they have the
    /// domain, key and counter range of every link.
    pub fn finish(mut self, directory: &Directory, counters: Counters) -> Bytes {
        let saved = SavedDirectory {
            cluster_version: directory.cluster_version,
            backup: self.manifest.id,
            taken_at: self.manifest.taken_at,
            catalog: directory.catalog.clone(),
            counters,
        };
        [(Kind::Directory, codec::encode(&saved)), (Kind::End, Bytes::new())]
            .map(|(kind, payload)| self.encoder.encode(&Frame { kind, links: 0, payload }))
            .concat()
            .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_link_is_within_the_limits_and_a_larger_one_is_not() {
        let text = |chars| "𝄞".repeat(chars);
        let record = Record {
            url: "u".repeat(limits::URL_BYTES),
            title: Some(text(limits::TITLE_CHARS)),
            tags: vec![text(limits::TAG_CHARS); limits::TAGS],
            ..Record::default()
        };
        let tally = |referrers: usize| Tally {
            clicks: u64::MAX,
            bots: u64::MAX,
            days: (0..limits::STATS_DAYS as i32).map(|n| (i32::MAX - n, u64::MAX)).collect(),
            referrers: (0..referrers).map(|n| (format!("{n:0>253}"), u64::MAX)).collect(),
            other_referrers: u64::MAX,
            devices: [u64::MAX; 4],
        };
        let fits = |code_chars, record: &Record, referrers| {
            let key = LinkKey { domain: 0, code: text(code_chars).into() };
            let (record, tally) = (record.clone().into(), Some(tally(referrers).into()));
            Saved::Link { key, record, tally }.is_within_limits()
        };
        assert!(fits(limits::CODE_CHARS, &record, limits::STATS_REFERRERS));
        assert!(!fits(limits::CODE_CHARS + 1, &record, 0));
        assert!(!fits(1, &record, limits::STATS_REFERRERS + 1));
        assert!(!fits(1, &Record { url: "u".repeat(ITEM_BYTES), ..record }, 0));
    }
}
