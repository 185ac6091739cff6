//! What a backup holds: the contents of a cluster, free of its shards, engines and indexes.
//!
//! `linkraft_core::backup` frames the file. Each frame's payload is a stored value with a version
//! of its own, so a backup of any earlier release is migrated as it is restored.

use bytes::Bytes;
use linkraft_core::backup::{Encoder, Frame, Kind, Manifest};
use linkraft_core::code::Code;
use linkraft_core::shard::{LinkKey, Point};
use linkraft_core::time::Time;
use serde::{Deserialize, Serialize};

use crate::clicks::Tally;
use crate::command::UrlHash;
use crate::directory::{Catalog, Directory};
use crate::layout::Layout;
use crate::link::Record;
use crate::state::{Counters, RetryClaim};
use crate::version::ClusterVersion;
use crate::{codec, layout, v1, versioned};

/// The payload of a records frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Records(pub Vec<Saved>);

versioned!(Records, "a backup's records", version 2, from v1::Records);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Saved {
    Link { key: LinkKey, record: Box<Record>, tally: Option<Box<Tally>> },
    UrlClaim { url: UrlHash, code: Code },
    RetryClaim { key: u128, claim: RetryClaim },
}

impl Saved {
    /// Roughly its encoded size, at most.
    pub fn weight(&self) -> usize {
        match self {
            Self::Link { record, tally, .. } => {
                256 + record.text_bytes() + tally.as_ref().map_or(0, |_| 4096)
            }
            Self::UrlClaim { .. } | Self::RetryClaim { .. } => 256,
        }
    }

    /// The cluster version that its fields need.
    pub fn needs(&self) -> ClusterVersion {
        match self {
            Self::Link { record, tally, .. } => {
                record.needs().max(tally.as_deref().map(Tally::needs).unwrap_or_default())
            }
            Self::UrlClaim { .. } | Self::RetryClaim { .. } => ClusterVersion::FIRST,
        }
    }

    /// Picks the shard that it belongs in.
    pub fn point(&self) -> Point {
        match self {
            Self::Link { key, .. } => key.point(),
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
