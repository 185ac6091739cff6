//! Which domain a short URL belongs to, and which code it names.

use std::collections::{HashMap, HashSet};

use linkraft_client::DomainInfo;
use linkraft_core::code;
use linkraft_core::domain::{self, DEFAULT_ID, DEFAULT_NAME, Domain};

/// A short URL, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub struct ShortUrl<'a> {
    pub host: Option<String>,
    /// As spelled, without slashes around it.
    pub path: &'a str,
}

impl<'a> ShortUrl<'a> {
    /// Reads `https://s.example/abc`, `s.example/abc`, `/abc/` or `abc`.
    pub fn parse(text: &'a str) -> Self {
        let (has_scheme, rest) =
            text.split_once("://").map_or((false, text), |(_, rest)| (true, rest));
        let (first, path) = rest.split_once('/').unwrap_or((rest, ""));
        if !has_scheme && (path.is_empty() || !first.contains(['.', ':'])) {
            return Self { host: None, path: rest.trim_matches('/') };
        }
        let path = path.split(['?', '#']).next().unwrap_or_default();
        Self { host: Some(host_name(first)), path: path.trim_matches('/') }
    }
}

/// A host as domains spell theirs, from a host or a URL.
pub fn host_name(text: &str) -> String {
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
    let host = domain::without_port(rest.split('/').next().unwrap_or_default());
    let lower = || host.to_ascii_lowercase();
    if host.is_ascii() { lower() } else { domain::parse_host(host).unwrap_or_else(|_| lower()) }
}

/// The domains that a key can see.
pub struct Hosts {
    domains: Vec<Domain>,
    /// Every name, host and alias, with its domain's place.
    places: HashMap<String, usize>,
    /// The names of those that are known to have never had a link.
    unused: HashSet<String>,
}

impl Hosts {
    pub fn new(listed: Vec<DomainInfo>) -> Self {
        let is_unused =
            |info: &&DomainInfo| info.usage.as_ref().is_some_and(|used| used.links == 0);
        let unused = listed.iter().filter(is_unused).map(|info| info.host.clone()).collect();
        let domains = listed.into_iter().map(|info| Domain {
            id: if info.host == DEFAULT_NAME { DEFAULT_ID } else { DEFAULT_ID + 1 },
            name: info.host,
            aliases: info.aliases,
            imported_hosts: info.imported_hosts,
            root_url: info.root_url,
            strategy: info.strategy,
            ignore_case: info.ignore_case,
            schemes: info.schemes,
            ..Domain::default_one(info.preset, &info.base_url)
        });
        Self { unused, ..Self::of(domains) }
    }

    pub fn of(domains: impl IntoIterator<Item = Domain>) -> Self {
        let domains: Vec<Domain> = domains.into_iter().collect();
        let mut places = HashMap::new();
        for (place, domain) in domains.iter().enumerate() {
            let names = domain.hosts().chain([domain.name.as_str()]);
            places.extend(names.map(|name| (name.to_owned(), place)));
        }
        Self { domains, places, unused: HashSet::new() }
    }

    pub fn may_have_links(&self, domain: &Domain) -> bool {
        !self.unused.contains(&domain.name)
    }

    /// The domain that has this name, host, alias or imported host. Of its code policy, only the
    /// strategy and the case rule are filled in.
    pub fn find(&self, host: &str) -> Option<&Domain> {
        self.places.get(host).map(|&place| &self.domains[place])
    }

    /// As [`find`](Self::find), but not by an imported host.
    pub fn listing(&self, host: &str) -> Option<&Domain> {
        self.find(host).filter(|domain| !domain.imported_hosts.iter().any(|own| own == host))
    }
}

/// The code that `path` names under the domain's `base_url`.
pub fn code_within(domain: &Domain, path: &str) -> String {
    let base = domain.base_url.splitn(4, '/').nth(3);
    let inner = base.and_then(|base| path.strip_prefix(base)?.strip_prefix('/'));
    decoded(inner.unwrap_or(path))
}

/// Escapes that are not UTF-8 stay, for the server to refuse.
pub fn decoded(code: &str) -> String {
    code::normalize(code).map_or_else(|| code.into(), String::from)
}

#[cfg(test)]
mod tests {
    use linkraft_client::Preset;

    use super::*;

    #[test]
    fn a_short_url_may_lack_its_scheme_or_its_host() {
        for (text, host, path) in [
            ("https://S.Example.:8443/docs/start/?a=1#b", Some("s.example"), "docs/start"),
            ("bit.example/3xYz1", Some("bit.example"), "3xYz1"),
            ("https://bücher.example/a", Some("xn--bcher-kva.example"), "a"),
            ("https://s.example", Some("s.example"), ""),
            ("/abc/", None, "abc"),
            ("docs/start", None, "docs/start"),
            ("v1.2", None, "v1.2"),
        ] {
            assert_eq!(ShortUrl::parse(text), ShortUrl { host: host.map(String::from), path });
        }
    }

    #[test]
    fn the_base_urls_path_is_no_part_of_the_code() {
        let domain = Domain::default_one(Preset::Hash, "https://example.com/s");
        assert_eq!(code_within(&domain, "s/caf%C3%A9"), "café");
        assert_eq!(code_within(&domain, "sale"), "sale");
    }
}
