//! A domain: the hosts that it answers for and its code policy.
//!
//! `domain_settings` turns requests into domains, and `base_path` finds the code in a request's path.

use crate::alphabet::Alphabet;
pub use crate::domain_settings::parse_imported_hosts;
pub use crate::host::{is_address_or_localhost, parse_base_url, parse_host, without_port};
use crate::preset::{Preset, Strategy};
use crate::problem::Problem;
use crate::time::Time;
use crate::{code, snowflake};

/// A domain's permanent id, part of the key of each of its links.
pub type DomainId = u32;

pub const DEFAULT_ID: DomainId = 0;
/// The name of the domain that a cluster is founded with.
pub const DEFAULT_NAME: &str = "default";

/// A domain's hosts and settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    pub id: DomainId,
    /// Its host, or [`DEFAULT_NAME`].
    pub name: String,
    pub aliases: Vec<String>,
    /// What stands before `/{code}` in a short URL.
    pub base_url: String,
    pub preset: Preset,
    pub strategy: Strategy,
    pub alphabet: Alphabet,
    /// The length of hash and Snowflake codes, which never changes.
    pub fixed_length: u8,
    /// The length of counted and random codes, which can grow.
    pub drawn_length: u8,
    pub ignore_case: bool,
    pub scatter: bool,
    /// 404s a minute for each client and router; 0 is no limit.
    pub miss_limit: u32,
    pub serve_stale_secs: u32,
    pub epoch: Time,
    /// Allowed besides `http` and `https`.
    pub schemes: Vec<String>,
    /// The hosts that imported links had, and that go on leading to them.
    pub imported_hosts: Vec<String>,
    /// The paths that `base_url` had while there were links, which are still served.
    pub former_paths: Vec<String>,
    /// Whether it answers for host names that no domain lists. Only the default domain can.
    pub catch_all: bool,
    /// Where a visit without a code leads.
    pub root_url: Option<String>,
    /// Each create names the generation that it was made for, so that shards can refuse those which
    /// were made for settings that have been given up.
    pub generation: u32,
    pub removed: bool,
}

impl Domain {
    /// The domain that a cluster starts with.
    pub fn default_one(preset: Preset, base_url: &str) -> Self {
        let (print, private) = (preset == Preset::Print, preset == Preset::Private);
        Self {
            id: DEFAULT_ID,
            name: DEFAULT_NAME.into(),
            aliases: Vec::new(),
            base_url: base_url.into(),
            preset,
            strategy: preset.strategy(),
            alphabet: if print { Alphabet::print() } else { Alphabet::base62() },
            fixed_length: preset.length(),
            drawn_length: preset.length(),
            ignore_case: print,
            scatter: print,
            miss_limit: if private { 60 } else { 0 },
            serve_stale_secs: if private { 0 } else { 3600 },
            epoch: snowflake::default_epoch(),
            schemes: Vec::new(),
            imported_hosts: Vec::new(),
            former_paths: Vec::new(),
            catch_all: true,
            root_url: None,
            generation: 0,
            removed: false,
        }
    }

    /// What stays in a removed domain's place, so that its id is never given to another.
    pub fn after_removal(&self) -> Self {
        Self {
            id: self.id,
            name: self.name.clone(),
            generation: self.generation.saturating_add(1),
            catch_all: false,
            removed: true,
            serve_stale_secs: 0,
            ..Self::default_one(Preset::Hash, "")
        }
    }

    /// Changes `base_url`. The default domain keeps its old host as an alias, so that no other
    /// domain can take over the links that were handed out under it.
    pub fn move_to(&mut self, base_url: &str) -> Result<(), Problem> {
        let (old_host, old_path) = (self.base_host(), self.base_path().to_owned());
        self.base_url = parse_base_url(base_url)?;
        let host = self.base_host();
        if self.id == DEFAULT_ID {
            if host != old_host && !self.aliases.contains(&old_host) {
                self.aliases.push(old_host);
            }
        } else if host != self.name && !self.aliases.contains(&host) {
            let detail =
                format!("requests for {host} would not reach this domain; add it to aliases");
            return Err(Problem::invalid("base_url", detail));
        }
        self.leave_path(old_path)
    }

    fn base_authority(&self) -> &str {
        self.base_url.split('/').nth(2).unwrap_or_default()
    }

    pub(crate) fn base_host(&self) -> String {
        without_port(self.base_authority()).into()
    }

    /// The scheme and port of `base_url`, with another host between them.
    pub(crate) fn origin_at(&self, host: &str) -> String {
        let scheme = self.base_url.split(':').next().unwrap_or_default();
        let port = self.base_authority().trim_start_matches(without_port(self.base_authority()));
        format!("{scheme}://{host}{}", port.trim_start_matches('.'))
    }

    /// Every host that is reserved for this domain.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        let own =
            if self.id == DEFAULT_ID { without_port(self.base_authority()) } else { &self.name };
        let others = self.aliases.iter().chain(&self.imported_hosts).map(String::as_str);
        (!self.removed).then_some(own).into_iter().chain(others)
    }

    /// Whether a host that no domain lists reaches this one.
    pub fn catches(&self, host: &str) -> bool {
        self.catch_all || (self.id == DEFAULT_ID && is_address_or_localhost(host))
    }

    /// The length of the codes that the strategy itself makes.
    pub fn length(&self) -> u8 {
        match self.strategy {
            Strategy::Hash | Strategy::Snowflake => self.fixed_length,
            Strategy::Counter | Strategy::Random => self.drawn_length,
        }
    }

    /// How many codes the domain can generate.
    pub fn space(&self) -> u128 {
        match self.strategy {
            Strategy::Snowflake => snowflake::SPACE,
            _ => self.alphabet.space(self.drawn_length),
        }
    }

    pub fn short_url(&self, code: &str) -> String {
        format!("{}/{}", self.base_url, code::in_short_url(code))
    }
}
