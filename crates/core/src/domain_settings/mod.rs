//! Turning a request into a domain's settings, and telling which changes its links cannot bear.

use url::Url;

use crate::alphabet::Alphabet;
use crate::api::{DomainPatch, NewDomain};
use crate::destination::{Destination, FORBIDDEN_SCHEMES};
use crate::domain::{DEFAULT_ID, Domain, DomainId, parse_host};
use crate::preset::{Preset, Strategy};
use crate::problem::{Cause, Problem};
use crate::time::Time;
use crate::{limits, snowflake};

impl Domain {
    /// Applies a request's overrides to its preset, with HTTPS unless it says otherwise. This is for
    /// working out what a domain would be like, so a private one may be guessable.
    pub fn new(id: DomainId, request: &NewDomain, now: Time) -> Result<Self, Problem> {
        let secure = Self::default_one(request.preset, "https://localhost");
        let domain = secure.bare_sibling(request)?.with(&request.settings(), now)?;
        Ok(Self { id, former_paths: Vec::new(), ..domain })
    }

    /// A domain to add, which is reached by the same scheme and port as this one. It has no id yet.
    pub fn sibling(&self, request: &NewDomain, now: Time) -> Result<Self, Problem> {
        let domain = self.bare_sibling(request)?.patched(&request.settings(), now)?;
        Ok(Self { former_paths: Vec::new(), ..domain })
    }

    fn bare_sibling(&self, request: &NewDomain) -> Result<Self, Problem> {
        let name = parse_host(&request.host).map_err(|problem| problem.at("host"))?;
        let preset = Self::default_one(request.preset, &self.origin_at(&name));
        Ok(Self { id: DomainId::MAX, name, catch_all: false, ..preset })
    }

    /// The domain after an edit. Unless [`Self::check_keeps_links`] passes, only a domain that has
    /// never had a link may take it.
    pub fn patched(&self, patch: &DomainPatch, now: Time) -> Result<Self, Problem> {
        let next = self.with(patch, now)?;
        next.check_private(self, patch).map(|()| next)
    }

    fn with(&self, patch: &DomainPatch, now: Time) -> Result<Self, Problem> {
        let mut next = match patch.preset {
            Some(preset) if preset != self.preset => self.with_preset(preset),
            _ => self.clone(),
        };
        next.patch_codes(patch, now)?;
        next.patch_lengths(self, patch)?;
        next.patch_hosts(patch)?;
        next.miss_limit = patch.miss_limit.unwrap_or(next.miss_limit);
        next.serve_stale_secs = patch.serve_stale_secs.unwrap_or(next.serve_stale_secs);
        if let Some(schemes) = &patch.schemes {
            next.schemes = parse_list("schemes", schemes, limits::DOMAIN_SCHEMES, parse_scheme)?;
        }
        if let Some(root_url) = &patch.root_url {
            let given = root_url.as_deref().filter(|url| !url.trim().is_empty());
            let parsed = given.map(|url| Destination::parse(url, &next)).transpose();
            next.root_url = parsed.map_err(|problem| problem.at("root_url"))?.map(|to| to.url);
        }
        Ok(next)
    }

    /// Codes are made afresh by `preset`. A limit that differs from the old preset's was chosen, and stays.
    fn with_preset(&self, preset: Preset) -> Self {
        let [old, new] = [self.preset, preset].map(|preset| Self::default_one(preset, ""));
        let unless_chosen =
            |of: fn(&Self) -> u32| if of(self) == of(&old) { of(&new) } else { of(self) };
        Self {
            preset,
            miss_limit: unless_chosen(|domain| domain.miss_limit),
            serve_stale_secs: unless_chosen(|domain| domain.serve_stale_secs),
            strategy: new.strategy,
            alphabet: new.alphabet,
            fixed_length: new.fixed_length,
            drawn_length: new.drawn_length,
            ignore_case: new.ignore_case,
            scatter: new.scatter,
            ..self.clone()
        }
    }

    fn patch_codes(&mut self, patch: &DomainPatch, now: Time) -> Result<(), Problem> {
        if let Some(strategy) = patch.strategy.filter(|&strategy| strategy != self.strategy) {
            (self.fixed_length, self.drawn_length) = (self.length(), self.length());
            (self.strategy, self.scatter) = (strategy, false);
        }
        self.ignore_case = patch.ignore_case.unwrap_or(self.ignore_case);
        self.scatter = patch.scatter.unwrap_or(self.scatter);
        match &patch.alphabet {
            Some(text) => self.alphabet = Alphabet::named_or_spelled(text)?,
            None if self.ignore_case && self.alphabet == Alphabet::base62() => {
                self.alphabet = Alphabet::base36()
            }
            None => {}
        }
        if self.ignore_case && self.alphabet.has_upper_case() {
            let detail = "a domain that ignores case needs an alphabet without capitals";
            return Err(Problem::invalid("alphabet", detail));
        }
        if self.scatter && self.strategy != Strategy::Counter {
            return Err(Problem::invalid("scatter", "only counter codes can be scattered"));
        }
        if let Some(epoch) = patch.epoch {
            if !(0..snowflake::LIFETIME_MILLIS).contains(&(now.millis() - epoch.millis())) {
                let detail = "the epoch must lie within the last 69 years";
                return Err(Problem::invalid("epoch", detail));
            }
            self.epoch = epoch;
        }
        Ok(())
    }

    fn patch_lengths(&mut self, old: &Self, patch: &DomainPatch) -> Result<(), Problem> {
        let shortest_snowflake = (self.strategy == Strategy::Snowflake)
            .then(|| (1..=u8::MAX).find(|&n| self.alphabet.space(n) >= snowflake::SPACE))
            .flatten();
        let has_other_digits = (self.strategy, &self.alphabet) != (old.strategy, &old.alphabet);
        let length = patch.length.or(shortest_snowflake.filter(|_| has_other_digits));
        if let Some(length) = length.filter(|&length| length != self.length()) {
            (self.fixed_length, self.drawn_length) = (length, length);
        }
        if let Some(needed) = shortest_snowflake.filter(|&needed| self.fixed_length < needed) {
            let detail = format!("Snowflake codes need {needed} characters of this alphabet");
            return Err(Problem::invalid("length", detail));
        }
        if patch.drawn_length.is_some() && self.strategy != Strategy::Hash {
            let detail = "only a hash domain has a drawn_length; set length";
            return Err(Problem::invalid("drawn_length", detail));
        }
        self.drawn_length = patch.drawn_length.unwrap_or(self.drawn_length);
        let is_possible = |length| (1..=limits::GENERATED_CODE_CHARS).contains(&length);
        if !is_possible(self.fixed_length) || !is_possible(self.drawn_length) {
            let detail =
                format!("generated codes have 1 to {} characters", limits::GENERATED_CODE_CHARS);
            return Err(Problem::invalid("length", detail));
        }
        if self.drawn_length < self.fixed_length {
            let detail = format!("codes can only grow longer than {}", self.fixed_length);
            return Err(Cause::Conflict.because(detail).at("drawn_length"));
        }
        Ok(())
    }

    /// A private domain that is guessable already can still be edited, and its codes made longer.
    fn check_private(&self, old: &Self, patch: &DomainPatch) -> Result<(), Problem> {
        let is_no_worse = (self.preset, self.strategy) == (old.preset, old.strategy)
            && self.alphabet.space(self.length()) >= old.alphabet.space(old.length());
        if self.preset != Preset::Private || is_no_worse {
            return Ok(());
        }
        if matches!(self.strategy, Strategy::Counter | Strategy::Snowflake) {
            let detail = format!(
                "{} codes can be guessed, so a private domain cannot have them; choose another preset",
                self.strategy
            );
            return Err(Problem::invalid("strategy", detail));
        }
        let is_enough = |length: &u8| self.alphabet.space(*length) >= limits::PRIVATE_CODES;
        if is_enough(&self.length()) {
            return Ok(());
        }
        let mend = match (1..=limits::GENERATED_CODE_CHARS).find(is_enough) {
            Some(length) => format!("a length of {length} or more"),
            None => "a larger alphabet".into(),
        };
        let detail = format!(
            "{} characters from an alphabet of {} can be guessed; a private domain needs {mend}",
            self.length(),
            self.alphabet.as_str().len()
        );
        Err(Problem::invalid(if patch.length.is_some() { "length" } else { "alphabet" }, detail))
    }

    fn patch_hosts(&mut self, patch: &DomainPatch) -> Result<(), Problem> {
        self.catch_all = patch.catch_all.unwrap_or(self.catch_all);
        if self.catch_all && self.id != DEFAULT_ID {
            let detail = "only the default domain can answer for hosts that no domain lists";
            return Err(Problem::invalid("catch_all", detail));
        }
        if let Some(host) = patch.host.as_ref().filter(|&host| *host != self.name) {
            if self.id == DEFAULT_ID {
                let detail = "the default domain's host is that of its base_url; change that";
                return Err(Problem::invalid("host", detail));
            }
            let name = parse_host(host).map_err(|problem| problem.at("host"))?;
            if self.base_host() == self.name {
                self.base_url =
                    self.base_url.replacen(&format!("//{}", self.name), &format!("//{name}"), 1);
            }
            self.name = name;
        }
        if let Some(aliases) = &patch.aliases {
            self.aliases = parse_list("aliases", aliases, limits::DOMAIN_ALIASES, parse_host)?;
        }
        match &patch.base_url {
            Some(base_url) => self.move_to(base_url),
            // The host of `base_url` may have been among the aliases that were dropped.
            None => self.move_to(&self.base_url.clone()),
        }
    }

    /// Refuses a change to `next` that could strand a link, or give a URL a second code.
    pub fn check_keeps_links(&self, next: &Self) -> Result<(), Problem> {
        let refuse = |field, detail: String| Err(Cause::Conflict.because(detail).at(field));
        let can_grow = matches!(self.strategy, Strategy::Counter | Strategy::Random);
        let changes = [
            ("host", self.name != next.name),
            ("preset", self.preset != next.preset),
            ("strategy", self.strategy != next.strategy),
            ("ignore_case", self.ignore_case != next.ignore_case),
            ("alphabet", self.alphabet != next.alphabet),
            ("scatter", self.scatter != next.scatter),
            ("epoch", self.epoch != next.epoch),
            ("length", !can_grow && self.fixed_length != next.fixed_length),
        ];
        if let Some((field, _)) = changes.into_iter().find(|&(_, is_changed)| is_changed) {
            return refuse(
                field,
                format!(
                    "{field} is fixed once a domain has had a link: changing it could strand links or give a URL a second code; add another domain"
                ),
            );
        }
        if next.drawn_length < self.drawn_length {
            let detail = format!("codes can only grow longer than {}", self.drawn_length);
            return refuse(if can_grow { "length" } else { "drawn_length" }, detail);
        }
        match self.aliases.iter().find(|alias| !next.aliases.contains(alias)) {
            None => Ok(()),
            Some(dropped) => refuse(
                "aliases",
                format!("links under {dropped} would be stranded; keep it in the list"),
            ),
        }
    }
}

/// The hosts of a request to record them, each once.
pub fn parse_imported_hosts(hosts: &[String]) -> Result<Vec<String>, Problem> {
    parse_list("hosts", hosts, limits::DOMAIN_IMPORTED_HOSTS, parse_host)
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
mod tests;
