//! Domains and their code policies.

use serde::{Deserialize, Serialize};

use super::whole;
use crate::preset::{Preset, Strategy};
use crate::time::Time;

/// A request for a domain: a preset, and overrides of its settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewDomain {
    pub host: String,
    #[serde(default)]
    pub preset: Preset,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aliases: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alphabet: Option<String>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub length: Option<u8>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub drawn_length: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignore_case: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scatter: Option<bool>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub miss_limit: Option<u32>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub serve_stale_secs: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schemes: Option<Vec<String>>,
}

impl NewDomain {
    pub fn new(host: impl Into<String>, preset: Preset) -> Self {
        Self { host: host.into(), preset, ..Self::default() }
    }

    pub(crate) fn settings(&self) -> DomainPatch {
        DomainPatch {
            aliases: self.aliases.clone(),
            base_url: self.base_url.clone(),
            strategy: self.strategy,
            alphabet: self.alphabet.clone(),
            length: self.length,
            drawn_length: self.drawn_length,
            ignore_case: self.ignore_case,
            scatter: self.scatter,
            miss_limit: self.miss_limit,
            serve_stale_secs: self.serve_stale_secs,
            epoch: self.epoch,
            schemes: self.schemes.clone(),
        }
    }
}

/// A domain's settings. Strategy, alphabet, case rule, scatter and epoch never change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct DomainPatch {
    /// More hosts that answer for the same links. None can be removed later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aliases: Option<Vec<String>>,
    /// What stands before `/{code}` in short URLs; `https://HOST` if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    /// `base62`, `base36`, `print`, or the characters themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alphabet: Option<String>,
    /// The length of generated codes. It can grow later for counter and random codes.
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub length: Option<u8>,
    /// In a hash domain, the length of the random codes that collisions and links without dedupe
    /// get. It can grow later.
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub drawn_length: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignore_case: Option<bool>,
    /// Pass counter values through a fixed permutation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scatter: Option<bool>,
    /// 404s a minute for each client and router; 0 is no limit.
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub miss_limit: Option<u32>,
    /// How long a router that is cut off goes on redirecting.
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub serve_stale_secs: Option<u32>,
    /// Where the time in Snowflake codes starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Time>,
    /// Schemes allowed besides `http` and `https`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schemes: Option<Vec<String>>,
}

/// A domain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DomainInfo {
    /// Its host, or `default`.
    pub host: String,
    pub aliases: Vec<String>,
    pub base_url: String,
    pub preset: Preset,
    pub strategy: Strategy,
    /// The characters of generated codes.
    pub alphabet: String,
    pub length: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drawn_length: Option<u8>,
    pub ignore_case: bool,
    pub scatter: bool,
    pub miss_limit: u32,
    pub serve_stale_secs: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Time>,
    pub schemes: Vec<String>,
    /// What a generated code looks like. It is not a link.
    pub sample_code: String,
    /// Left out while a shard cannot be asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// How full a domain's code space is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Usage {
    /// Links and tombstones.
    pub links: u64,
    /// How many codes the domain can generate.
    pub codes: f64,
    /// The share of them that is used, from 0 to 1.
    pub used: f64,
}

impl Usage {
    /// Whether the operator should plan for longer codes.
    pub fn is_filling_up(&self) -> bool {
        self.used >= 0.8
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Domains {
    pub domains: Vec<DomainInfo>,
}
