//! A domain: the hosts that it answers for and its code policy.

use url::Url;

use crate::alphabet::Alphabet;
use crate::api::{DomainPatch, NewDomain};
use crate::destination::FORBIDDEN_SCHEMES;
pub use crate::host::{parse_base_url, parse_host, without_port};
use crate::preset::{Preset, Strategy};
use crate::problem::{Cause, Problem};
use crate::time::Time;
use crate::{code, limits, snowflake};

/// A domain's permanent id, part of the key of each of its links.
pub type DomainId = u32;

pub const DEFAULT_ID: DomainId = 0;
/// The name of the domain that answers for every host that is not listed.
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
        }
    }

    /// Applies a request's overrides to its preset.
    pub fn new(id: DomainId, request: &NewDomain, now: Time) -> Result<Self, Problem> {
        let name = parse_host(&request.host).map_err(|problem| problem.at("host"))?;
        let settings = &request.settings();
        let mut domain = Self::default_one(request.preset, &format!("https://{name}"));
        (domain.id, domain.name) = (id, name);
        domain.strategy = settings.strategy.unwrap_or(domain.strategy);
        domain.ignore_case = settings.ignore_case.unwrap_or(domain.ignore_case);
        domain.scatter =
            settings.scatter.unwrap_or(domain.scatter && domain.strategy == Strategy::Counter);
        domain.epoch = settings.epoch.unwrap_or(domain.epoch);
        match &settings.alphabet {
            Some(text) => domain.alphabet = Alphabet::named_or_spelled(text)?,
            None if domain.ignore_case && domain.alphabet.has_upper_case() => {
                domain.alphabet = Alphabet::base36()
            }
            None => {}
        }
        let shortest_snowflake =
            (1..=u8::MAX).find(|&n| domain.alphabet.space(n) >= snowflake::SPACE);
        let needed = shortest_snowflake.filter(|_| domain.strategy == Strategy::Snowflake);
        domain.fixed_length = settings.length.or(needed).unwrap_or(domain.fixed_length);
        domain.drawn_length = domain.fixed_length;
        if let Some(needed) = needed.filter(|&needed| domain.fixed_length < needed) {
            return Err(Problem::invalid(
                "length",
                format!("Snowflake codes need {needed} characters of this alphabet"),
            ));
        }
        if domain.ignore_case && domain.alphabet.has_upper_case() {
            return Err(Problem::invalid(
                "alphabet",
                "a domain that ignores case needs an alphabet without capitals",
            ));
        }
        if domain.scatter && domain.strategy != Strategy::Counter {
            return Err(Problem::invalid("scatter", "only counter codes can be scattered"));
        }
        let age_millis = now.millis() - domain.epoch.millis();
        if settings.epoch.is_some() && !(0..snowflake::LIFETIME_MILLIS).contains(&age_millis) {
            return Err(Problem::invalid("epoch", "the epoch must lie within the last 69 years"));
        }
        domain.patched(settings)
    }

    /// The domain after an edit. Refuses what would strand a link or give a URL a second code.
    pub fn patched(&self, patch: &DomainPatch) -> Result<Self, Problem> {
        let alphabet = patch.alphabet.as_deref().map(Alphabet::named_or_spelled).transpose()?;
        let hashed = self.strategy == Strategy::Hash;
        let length_is_fixed = hashed || self.strategy == Strategy::Snowflake;
        keep("strategy", &self.strategy, patch.strategy.as_ref())?;
        keep("alphabet", &self.alphabet, alphabet.as_ref())?;
        keep("ignore_case", &self.ignore_case, patch.ignore_case.as_ref())?;
        keep("scatter", &self.scatter, patch.scatter.as_ref())?;
        keep("epoch", &self.epoch, patch.epoch.as_ref())?;
        keep("length", &self.fixed_length, patch.length.as_ref().filter(|_| length_is_fixed))?;
        if patch.drawn_length.is_some() && !hashed {
            return Err(Problem::invalid(
                "drawn_length",
                "only a hash domain has a drawn_length; set length",
            ));
        }

        let mut next = self.clone();
        let (field, drawn) = if length_is_fixed {
            ("drawn_length", patch.drawn_length)
        } else {
            ("length", patch.length)
        };
        next.drawn_length = drawn.unwrap_or(self.drawn_length);
        if next.drawn_length < self.drawn_length {
            return Err(conflict(
                field,
                format!("codes can only grow longer than {}", self.drawn_length),
            ));
        }
        let is_possible = |length| (1..=limits::GENERATED_CODE_CHARS).contains(&length);
        if !is_possible(next.fixed_length) || !is_possible(next.drawn_length) {
            let detail =
                format!("generated codes have 1 to {} characters", limits::GENERATED_CODE_CHARS);
            return Err(Problem::invalid("length", detail));
        }
        next.miss_limit = patch.miss_limit.unwrap_or(self.miss_limit);
        next.serve_stale_secs = patch.serve_stale_secs.unwrap_or(self.serve_stale_secs);
        if let Some(schemes) = &patch.schemes {
            next.schemes = parse_list("schemes", schemes, limits::DOMAIN_SCHEMES, parse_scheme)?;
        }
        if let Some(aliases) = &patch.aliases {
            next.aliases = parse_list("aliases", aliases, limits::DOMAIN_ALIASES, parse_host)?;
            if let Some(dropped) = self.aliases.iter().find(|alias| !next.aliases.contains(alias)) {
                return Err(conflict(
                    "aliases",
                    format!("links under {dropped} would be stranded; keep it in the list"),
                ));
            }
        }
        if let Some(base_url) = &patch.base_url {
            next.move_to(base_url)?;
        }
        Ok(next)
    }

    /// Changes `base_url`. The default domain keeps its old host as an alias, so that no other
    /// domain can take over the links that were handed out under it.
    pub fn move_to(&mut self, base_url: &str) -> Result<(), Problem> {
        let old_host = self.base_host();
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
        Ok(())
    }

    fn base_authority(&self) -> &str {
        self.base_url.split('/').nth(2).unwrap_or_default()
    }

    fn base_host(&self) -> String {
        without_port(self.base_authority()).into()
    }

    /// Every host that is reserved for this domain.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        let own =
            if self.id == DEFAULT_ID { without_port(self.base_authority()) } else { &self.name };
        std::iter::once(own).chain(self.aliases.iter().map(String::as_str))
    }

    /// What follows the first `/` of `url`, if visiting it would reach this domain.
    pub fn path_within<'a>(&self, url: &'a Url) -> Option<&'a str> {
        let host = url.host_str()?.trim_end_matches('.');
        if !self.hosts().any(|own| own == host) {
            return None;
        }
        let base = Url::parse(&self.base_url).ok()?;
        if url.port().is_some() && url.port() != base.port() {
            return None;
        }
        url.path().strip_prefix(base.path().trim_end_matches('/'))?.strip_prefix('/')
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

fn conflict(field: &'static str, detail: String) -> Problem {
    Cause::Conflict.because(detail).at(field)
}

fn keep<T: PartialEq>(field: &'static str, stored: &T, asked: Option<&T>) -> Result<(), Problem> {
    match asked {
        Some(asked) if asked != stored => Err(conflict(
            field,
            format!(
                "{field} is fixed when a domain is made: changing it could strand links or give a URL a second code; add another domain"
            ),
        )),
        _ => Ok(()),
    }
}

fn parse_list(
    field: &'static str,
    items: &[String],
    limit: usize,
    parse: fn(&str) -> Result<String, Problem>,
) -> Result<Vec<String>, Problem> {
    if items.len() > limit {
        return Err(Problem::invalid(field, format!("a domain has at most {limit} {field}")));
    }
    let parsed: Result<Vec<String>, Problem> = items.iter().map(|item| parse(item)).collect();
    let mut parsed = parsed.map_err(|problem| problem.at(field))?;
    parsed.sort_unstable();
    parsed.dedup();
    Ok(parsed)
}

fn parse_scheme(text: &str) -> Result<String, Problem> {
    let scheme = text.trim_end_matches(':').to_ascii_lowercase();
    if FORBIDDEN_SCHEMES.contains(&scheme.as_str()) {
        return Err(Cause::InvalidValue.because(format!("{scheme}: URLs are never allowed")));
    }
    let parsed = Url::parse(&format!("{scheme}://host"));
    if scheme.len() > limits::NAME_CHARS || !parsed.is_ok_and(|url| url.scheme() == scheme) {
        return Err(
            Cause::InvalidValue.because(format!("{text:?} is not a URL scheme such as mailto"))
        );
    }
    Ok(scheme)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn add(request: Value) -> Result<Domain, Problem> {
        let now = "2027-01-01T00:00:00Z".parse().unwrap();
        Domain::new(1, &serde_json::from_value(request).unwrap(), now)
    }

    fn edit(domain: &Domain, patch: Value) -> Result<Domain, Problem> {
        domain.patched(&serde_json::from_value(patch).unwrap())
    }

    #[test]
    fn a_preset_is_only_a_set_of_defaults() {
        let domain = add(
            json!({"host": "Bücher.example.", "preset": "private", "length": 12, "miss_limit": 0}),
        )
        .unwrap();
        assert_eq!(domain.short_url("é/a"), "https://xn--bcher-kva.example/%C3%A9/a");
        assert_eq!((domain.length(), domain.miss_limit, domain.serve_stale_secs), (12, 0, 0));
        let folded =
            add(json!({"host": "a.example", "preset": "snowflake", "ignore_case": true})).unwrap();
        assert_eq!((folded.length(), folded.alphabet), (13, Alphabet::base36()));
    }

    #[test]
    fn settings_that_cannot_work_name_their_field() {
        for (field, value, preset) in [
            ("host", json!("https://a.example"), "hash"),
            ("host", json!("default"), "hash"),
            ("length", json!(0), "hash"),
            ("length", json!(21), "counter"),
            ("length", json!(10), "snowflake"),
            ("alphabet", json!("base62"), "print"),
            ("scatter", json!(true), "hash"),
            ("epoch", json!("2099-01-01T00:00:00Z"), "snowflake"),
            ("schemes", json!(["JavaScript"]), "hash"),
            ("base_url", json!("https://other.example"), "hash"),
        ] {
            let mut request = json!({"host": "a.example", "preset": preset});
            request[field] = value;
            assert_eq!(add(request).unwrap_err().field.as_deref(), Some(field));
        }
        let no_hash_code = json!({"host": "a.example", "length": 0, "drawn_length": 7});
        assert_eq!(add(no_hash_code).unwrap_err().field.as_deref(), Some("length"));
    }

    #[test]
    fn edits_that_would_strand_links_are_refused() {
        let hash =
            add(json!({"host": "a.example", "preset": "hash", "aliases": ["b.example"]})).unwrap();
        for patch in [
            json!({"length": 8}),
            json!({"alphabet": "print"}),
            json!({"strategy": "counter"}),
            json!({"ignore_case": true}),
            json!({"aliases": []}),
            json!({"drawn_length": 6}),
        ] {
            assert!(edit(&hash, patch.clone()).unwrap_err().is(Cause::Conflict), "{patch}");
        }
        assert_eq!(edit(&hash, json!({"length": 7, "alphabet": "base62"})).unwrap(), hash);
    }

    #[test]
    fn only_drawn_codes_grow() {
        let print = add(json!({"host": "a.example", "preset": "print"})).unwrap();
        assert_eq!(edit(&print, json!({"length": 6})).unwrap().length(), 6);
        assert!(edit(&print, json!({"length": 4})).is_err());
    }

    #[test]
    fn the_default_domain_keeps_its_old_host() {
        let mut domain = Domain::default_one(Preset::Hash, "http://[::1]:8080");
        domain.move_to("https://S.example/").unwrap();
        assert_eq!(domain.hosts().collect::<Vec<_>>(), ["s.example", "[::1]"]);
    }
}
