//! The path of a `base_url`, as in `https://example.com/s`, and the code that follows it.
//!
//! A domain answers under its present path, under each one that its links have had, and at the
//! root. The longest that fits a request wins, in any letter case. So under `/s` the request `/s/x`
//! names the code `x`, and a domain that has also had short URLs at the root cannot hold `s/x`.

use url::Url;

use crate::domain::Domain;
use crate::problem::{Cause, Problem};
use crate::{code, limits};

/// What follows `base` and a slash in `path`. Neither begins with a slash.
fn after<'a>(base: &str, path: &'a str) -> Option<&'a str> {
    if base.is_empty() {
        return Some(path);
    }
    let (start, rest) = path.split_at_checked(base.len())?;
    rest.strip_prefix('/').filter(|_| start.eq_ignore_ascii_case(base))
}

impl Domain {
    /// The path of `base_url`, without slashes around it. It is empty in most domains.
    pub fn base_path(&self) -> &str {
        self.base_url.splitn(4, '/').nth(3).unwrap_or_default()
    }

    fn base_paths(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.base_path()).chain(self.former_paths.iter().map(String::as_str))
    }

    fn after_base_path<'a>(&self, path: &'a str) -> Option<&'a str> {
        self.base_paths().filter_map(|base| after(base, path)).min_by_key(|rest| rest.len())
    }

    /// The part of a request's path, given without its leading `/`, that spells the code.
    #[inline]
    pub fn code_in<'a>(&self, path: &'a str) -> &'a str {
        if !path.contains('/') {
            return path;
        }
        self.after_base_path(path).unwrap_or(path)
    }

    /// Whether a request's path is one of the base paths and nothing more.
    pub fn is_root(&self, path: &str) -> bool {
        let path = path.strip_suffix('/').unwrap_or(path);
        path.is_empty() || self.base_paths().any(|base| base.eq_ignore_ascii_case(path))
    }

    /// Whether `url` has one of this domain's hosts, and no other port than that of `base_url`.
    pub fn answers_for(&self, url: &Url) -> bool {
        let is_own = |host: &str| self.hosts().any(|own| own == host.trim_end_matches('.'));
        let base_port = || Url::parse(&self.base_url).ok()?.port();
        url.host_str().is_some_and(is_own) && (url.port().is_none() || url.port() == base_port())
    }

    /// The part of `url` that spells a code, if visiting it would reach this domain. Beside a base
    /// path there may be another site, so the rest of that host does not count.
    pub fn path_within<'a>(&self, url: &'a Url) -> Option<&'a str> {
        let path = url.path().strip_prefix('/').filter(|_| self.answers_for(url))?;
        let is_imported = || self.imported_hosts.iter().any(|host| Some(&**host) == url.host_str());
        self.after_base_path(path).or_else(|| is_imported().then_some(path))
    }

    /// Whether visiting `url` would reach this domain's root. Where the domain has a base path, the
    /// root of its host belongs to another site.
    pub fn has_root_at(&self, url: &Url) -> bool {
        let path = url.path().trim_matches('/');
        self.answers_for(url)
            && (self.path_within(url) == Some("") || (!path.is_empty() && self.is_root(path)))
    }

    /// The beginnings that no code may have, since its short URL under one base path would be
    /// another code's under a longer one. Each ends in a slash.
    pub fn shadowed_prefixes(&self) -> impl Iterator<Item = String> {
        self.base_paths().flat_map(|short| {
            let rests = self.base_paths().filter_map(move |long| after(short, long));
            rests.filter(|rest| !rest.is_empty()).map(|rest| format!("{rest}/"))
        })
    }

    /// Refuses a code that begins with one of the [`Self::shadowed_prefixes`].
    pub fn check_not_shadowed(&self, code: &str) -> Result<(), Problem> {
        if self.former_paths.is_empty() {
            return Ok(());
        }
        let spelled = code::in_short_url(code).to_string();
        let mut prefixes = self.shadowed_prefixes();
        match prefixes.find(|prefix| after(prefix.trim_end_matches('/'), &spelled).is_some()) {
            None => Ok(()),
            Some(prefix) => Err(Cause::InvalidCode
                .because(format!(
                    "the code {code:?} begins with {prefix}, which is also part of a base URL of this domain, so its short URL could be another link's"
                ))
                .at("code")),
        }
    }

    /// Keeps `old_path` served, now that `base_url` has changed.
    pub(crate) fn leave_path(&mut self, old_path: String) -> Result<(), Problem> {
        let path = self.base_path().to_owned();
        if path == old_path {
            return Ok(());
        }
        if !path.is_empty() && code::is_reserved(&format!("{path}/code")) {
            let detail = format!("/{path} is among the server's own paths; choose another");
            return Err(Problem::invalid("base_url", detail));
        }
        self.former_paths.retain(|former| *former != path);
        self.former_paths.push(old_path);
        if self.former_paths.len() > limits::DOMAIN_FORMER_PATHS {
            let detail = format!(
                "a domain's links can have had at most {} other paths; go back to one of them",
                limits::DOMAIN_FORMER_PATHS
            );
            return Err(Problem::invalid("base_url", detail));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preset::Preset;

    fn moved_through(paths: &[&str]) -> Domain {
        let base_url = |path| format!("https://s.example{path}");
        let mut domain = Domain::default_one(Preset::Hash, &base_url(paths[0]));
        paths.iter().for_each(|path| domain.move_to(&base_url(path)).unwrap());
        domain
    }

    #[test]
    fn the_longest_base_path_is_taken_off_once() {
        let domain = moved_through(&["/a/b", "/a"]);
        for (path, code) in [
            ("x", "x"),
            ("a/x", "x"),
            ("A/x", "x"),
            ("a/b/x", "x"),
            ("a/a/x", "a/x"),
            ("ab/x", "ab/x"),
            ("é/x", "é/x"),
            ("a", "a"),
        ] {
            assert_eq!(domain.code_in(path), code, "{path}");
        }
    }

    #[test]
    fn a_code_is_refused_exactly_where_a_short_url_of_it_would_name_another() {
        for paths in [&["/s"][..], &["", "/s"], &["/s", ""], &["/s", "/t"], &["/s/t", "/s", ""]] {
            let domain = moved_through(paths);
            for code in ["x", "s", "s/x", "S/x", "t/x", "s/t/x", "st/x"] {
                let is_reached = |base| domain.code_in(&format!("{base}/{code}")[1..]) == code;
                let is_allowed = domain.check_not_shadowed(code).is_ok();
                assert_eq!(is_allowed, paths.iter().all(is_reached), "{code} in {paths:?}");
            }
        }
    }

    #[test]
    fn the_site_beside_a_base_path_is_not_the_domain() {
        let mut domain = moved_through(&["/old", "/s"]);
        domain.imported_hosts.push("mag.example".into());
        for (url, path) in [
            ("https://s.example/s/x", Some("x")),
            ("https://s.example/old/x", Some("x")),
            ("https://s.example/x", None),
            ("https://s.example:8443/s/x", None),
            ("https://mag.example/x", Some("x")),
        ] {
            assert_eq!(domain.path_within(&url.parse().unwrap()), path, "{url}");
        }
    }
}
