//! Domains and their code policies.

use serde::{Deserialize, Serialize};

use super::links::present;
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

        /// A domain's settings. Host, preset, strategy, alphabet, case rule, scatter and epoch can
        /// change only while it has never had a link.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[serde(deny_unknown_fields)]
        pub struct DomainPatch {
            /// Another name for the domain.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub host: Option<String>,
            /// Another preset resets how codes are made. The other fields override it.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub preset: Option<Preset>,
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
                DomainPatch { host: None, preset: None, $($field,)* }
            }
        }
    };
}

domain_requests! {
    /// More hosts that answer for the same links. None can be removed once there is a link.
    aliases: Vec<String>;
    /// What stands before `/{code}` in short URLs; the host, with the default domain's scheme and
    /// port, if left out.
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
    /// On `default`: whether it answers for host names that no domain lists.
    catch_all: bool;
    /// Where a visit without a code leads; `null` for the server's own page.
    root_url: Option<String>, read by "present";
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
    /// The hosts that imported links had. They reach this domain, and no other can take them.
    #[serde(default)]
    pub imported_hosts: Vec<String>,
    /// Whether it answers for host names that no domain lists, which only `default` can.
    #[serde(default)]
    pub catch_all: bool,
    pub base_url: String,
    /// Where a visit without a code leads.
    pub root_url: Option<String>,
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
    /// Only in the answer to a change that took hosts from the default domain's links.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub takes_over: Option<Takeover>,
}

/// Hosts that reached the default domain because no domain listed them, and that no longer do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Takeover {
    pub hosts: Vec<String>,
    /// The default domain's links and tombstones. Left out while a shard cannot be asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<u64>,
    /// The same in words, for people.
    pub detail: String,
}

/// The hosts that an import's short URLs have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ImportedHosts {
    pub hosts: Vec<String>,
}

/// How full a domain's code space is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Usage {
    /// Links and tombstones. It is 0 only in a domain that has never had a link.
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
