//! How a domain is stored. Its rules are in `linkraft_core::domain`.

use linkraft_core::domain::Domain;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::layout;

layout!(foreign Domain {
    id, name, base_url, preset, strategy, alphabet, fixed_length, drawn_length, epoch
} optional {
    0: aliases,
    1: ignore_case,
    2: scatter,
    3: miss_limit,
    4: serve_stale_secs,
    5: schemes,
    6: imported_hosts since 2,
    7: former_paths since 2,
    8: catch_all since 2,
    9: root_url since 2,
    10: generation since 2,
    11: removed since 2,
});

/// A cluster's domains, indexed by id. One that was removed keeps its place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Domains(pub Vec<Domain>);

impl Domains {
    /// Those that have not been removed.
    pub fn live(&self) -> impl Iterator<Item = &Domain> {
        self.0.iter().filter(|domain| !domain.removed)
    }
}

impl std::ops::Deref for Domains {
    type Target = Vec<Domain>;

    fn deref(&self) -> &Vec<Domain> {
        &self.0
    }
}

impl std::ops::DerefMut for Domains {
    fn deref_mut(&mut self) -> &mut Vec<Domain> {
        &mut self.0
    }
}

#[derive(Serialize, Deserialize)]
struct Item(#[serde(with = "layout")] Domain);

impl Serialize for Domains {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().cloned().map(Item))
    }
}

impl<'de> Deserialize<'de> for Domains {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = Vec::<Item>::deserialize(deserializer)?;
        Ok(Self(items.into_iter().map(|item| item.0).collect()))
    }
}

/// For `#[serde(with = "…")]` on a `Box<Domain>`.
pub mod boxed {
    use super::*;

    pub fn serialize<S: Serializer>(domain: &Domain, serializer: S) -> Result<S::Ok, S::Error> {
        layout::serialize(domain, serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Box<Domain>, D::Error> {
        layout::deserialize(input).map(Box::new)
    }
}
