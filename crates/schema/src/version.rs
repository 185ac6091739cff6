//! The cluster version, which says what every process of a cluster is known to understand.
//!
//! The directory holds it, and the meta group raises it once every member supports a higher one.
//! Each command carries the version that its proposer knew. A group takes the highest that it has
//! applied as its own, so all of its replicas change their behaviour at the same log index.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::codec;

/// A version that this release supports. Decoding a higher one fails with
/// [`codec::Error::Newer`], so a record that holds one is never mistaken for a damaged one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ClusterVersion(u8);

impl ClusterVersion {
    /// That of release 0.1.0, whose commands can still be in a log.
    pub const FIRST: Self = Self(1);
    /// The lowest that a running cluster can have, and so what every peer supports.
    pub const OLDEST_RUNNING: Self = Self(2);
    /// The highest that this release supports.
    pub const NEWEST: Self = Self(if cfg!(feature = "next-format") { 3 } else { 2 });

    /// For marking a field or an operation. Use it in a `const` block, where a version beyond
    /// [`Self::NEWEST`] fails to compile.
    pub const fn known(number: u8) -> Self {
        assert!(number <= Self::NEWEST.0, "raise ClusterVersion::NEWEST first");
        Self(number)
    }

    /// The highest version that this release shares with processes that support these.
    pub fn supported_by_all(supports: impl IntoIterator<Item = u8>) -> Self {
        Self(supports.into_iter().fold(Self::NEWEST.0, u8::min))
    }

    pub fn number(self) -> u8 {
        self.0
    }
}

impl Default for ClusterVersion {
    fn default() -> Self {
        Self::FIRST
    }
}

impl TryFrom<u8> for ClusterVersion {
    type Error = codec::Error;

    fn try_from(number: u8) -> Result<Self, codec::Error> {
        if number > Self::NEWEST.0 {
            return Err(codec::Error::Newer(format!(
                "it has cluster version {number}, and this release supports up to version {}",
                Self::NEWEST
            )));
        }
        Ok(Self(number))
    }
}

impl<'de> Deserialize<'de> for ClusterVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u8::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
    }
}

impl fmt::Display for ClusterVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
