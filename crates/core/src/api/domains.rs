//! Domains and their code policies.

use serde::{Deserialize, Serialize};

use super::whole;
use crate::preset::{Preset, Strategy};
use crate::time::Time;

/// Declares [`NewDomain`] and [`DomainPatch`] from one list of settings, each of them optional.
///
/// Both keep the settings as flat fields. One struct flattened into the other would not do, since
/// serde then neither refuses unknown fields nor names the field that is at fault.
macro_rules! domain_requests {
    ($($(#[doc = $doc:literal])* $field:ident: $type:ty $(, read by $reader:literal)?;)*) => {
        /// A request for a domain: a preset, and overrides of its settings.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[serde(deny_unknown_fields)]
        pub struct NewDomain {
            pub host: String,
            #[serde(default)]
            pub preset: Preset,
            $(
                $(#[serde(default, deserialize_with = $reader)])?
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )*
        }

        /// A domain's settings. Strategy, alphabet, case rule, scatter and epoch never change.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[serde(deny_unknown_fields)]
        pub struct DomainPatch {
            $(
                $(#[doc = $doc])*
                $(#[serde(default, deserialize_with = $reader)])?
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )*
        }

        impl NewDomain {
            /// This request, with each setting that `settings` gives in place of its own.
            pub fn with_settings(self, settings: DomainPatch) -> Self {
                Self { $($field: settings.$field.or(self.$field),)* ..self }
            }

            pub(crate) fn settings(&self) -> DomainPatch {
                let Self { $($field,)* .. } = self.clone();
                DomainPatch { $($field,)* }
            }
        }
    };
}

domain_requests! {
    /// More hosts that answer for the same links. None can be removed later.
    aliases: Vec<String>;
    /// What stands before `/{code}` in short URLs; `https://HOST` if left out.
    base_url: String;
    strategy: Strategy;
    /// `base62`, `base36`, `print`, or the characters themselves.
    alphabet: String;
    /// The length of generated codes. It can grow later for counter and random codes.
    length: u8, read by "whole";
    /// In a hash domain, the length of the random codes that collisions and links without dedupe
    /// get. It can grow later.
    drawn_length: u8, read by "whole";
    ignore_case: bool;
    /// Pass counter values through a fixed permutation.
    scatter: bool;
    /// 404s a minute for each client and router; 0 is no limit.
    miss_limit: u32, read by "whole";
    /// How long a router that is cut off goes on redirecting.
    serve_stale_secs: u32, read by "whole";
    /// Where the time in Snowflake codes starts.
    epoch: Time;
    /// Schemes allowed besides `http` and `https`.
    schemes: Vec<String>;
}

impl NewDomain {
    pub fn new(host: impl Into<String>, preset: Preset) -> Self {
        Self { host: host.into(), preset, ..Self::default() }
    }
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
