//! The rules for where a link may lead. They hold for create, batch, edit and import alike.

use std::ops::Range;

use url::{ParseError, Position, Url};

use crate::code::{self, Code};
use crate::domain::Domain;
use crate::limits;
use crate::problem::{Cause, Problem};

/// Schemes that run or read something on the visitor's own machine. No domain can allow them.
pub const FORBIDDEN_SCHEMES: [&str; 4] = ["javascript", "data", "vbscript", "file"];

/// A checked destination.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Destination {
    /// The WHATWG serialisation. Its query and fragment are never decoded or rebuilt.
    pub url: String,
    /// Where in `url` its host stands.
    host: Range<usize>,
    /// The codes of its own domain that would make a link to this URL a loop.
    own_codes: Vec<Code>,
}

fn refuse(detail: impl Into<String>) -> Problem {
    Cause::InvalidUrl.because(detail).at("url")
}

fn check_size(url: &str) -> Result<(), Problem> {
    if url.len() > limits::URL_BYTES {
        return Err(refuse(format!(
            "the URL has {} bytes; the limit is {}",
            url.len(),
            limits::URL_BYTES
        )));
    }
    Ok(())
}

fn missing_scheme(text: &str) -> Problem {
    let start: String = text.trim_start_matches('/').chars().take(100).collect();
    refuse(format!("the URL has no scheme; did you mean https://{start}?"))
}

impl Destination {
    pub fn parse(text: &str, domain: &Domain) -> Result<Self, Problem> {
        let destination = Self::parse_any_scheme(text, domain)?;
        destination.check_scheme(domain).map(|()| destination)
    }

    /// Like [`Self::parse`] without [`Self::check_scheme`], whose verdict changes with the domain.
    pub fn parse_any_scheme(text: &str, domain: &Domain) -> Result<Self, Problem> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if text.is_empty() {
            return Err(refuse("the URL is empty"));
        }
        check_size(text)?;
        // The URL parser would drop tabs and line breaks silently, and join what stood apart.
        if let Some(control) = text.chars().find(|c| c.is_control()) {
            return Err(refuse(format!("the URL has the control character {control:?} inside")));
        }
        let url = Url::parse(text).map_err(|error| match error {
            ParseError::RelativeUrlWithoutBase => missing_scheme(text),
            error => refuse(format!("the URL is not valid: {error}")),
        })?;
        check_size(url.as_str())?;
        match url.scheme() {
            "http" | "https" => {}
            scheme if domain.schemes.iter().any(|allowed| allowed == scheme) => {}
            scheme if FORBIDDEN_SCHEMES.contains(&scheme) => {
                return Err(refuse(format!("{scheme}: URLs are never allowed")));
            }
            // `example.com:8080/a` parses with the host as its scheme.
            scheme if scheme.contains('.') || scheme == "localhost" => {
                return Err(missing_scheme(text));
            }
            _ => {}
        }
        let own_codes = domain.path_within(&url).and_then(code::normalize).into_iter().collect();
        let host = url[..Position::BeforeHost].len()..url[..Position::AfterHost].len();
        Ok(Self { url: url.into(), host, own_codes })
    }

    pub fn check_scheme(&self, domain: &Domain) -> Result<(), Problem> {
        match self.url.split_once(':').map_or("", |(scheme, _)| scheme) {
            "http" | "https" => Ok(()),
            scheme if domain.schemes.iter().any(|allowed| allowed == scheme) => Ok(()),
            scheme => Err(refuse(format!(
                "{scheme}: URLs are not allowed in this domain; use https://, or have an admin add it to the domain's schemes"
            ))),
        }
    }

    /// It is empty where the URL has none.
    pub fn host(&self) -> &str {
        self.url.get(self.host.clone()).unwrap_or_default()
    }

    /// Adds codes at which the URL would come back through other spellings or other links. Only the
    /// store can tell those.
    pub fn also_loops_at(&mut self, codes: impl IntoIterator<Item = Code>) {
        self.own_codes.extend(codes);
    }

    /// Whether a link with this code would lead to itself.
    pub fn loops_at(&self, code: &str) -> bool {
        self.own_codes.iter().any(|own| own == code)
    }

    pub fn check_not_loop(&self, code: &str) -> Result<(), Problem> {
        if self.loops_at(code) {
            return Err(refuse("the URL is this link's own short URL, so it would lead to itself"));
        }
        Ok(())
    }
}

/// `url` with a visitor's query appended, byte for byte, before the fragment.
pub fn with_query(url: &str, query: &str) -> String {
    let (before, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
    let joint = match before.split_once('?') {
        None => "?",
        Some((_, own)) if own.is_empty() || own.ends_with('&') => "",
        Some(_) => "&",
    };
    [before, joint, query, fragment].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preset::Preset;

    fn domain() -> Domain {
        Domain::default_one(Preset::Print, "https://s.example")
    }

    #[test]
    fn a_missing_scheme_gets_a_suggestion() {
        for text in ["example.com/a", "example.com:8080/a", "//example.com/a", "localhost:3000"] {
            let problem = Destination::parse(text, &domain()).unwrap_err();
            assert!(
                problem.detail.contains(&format!("https://{}", text.trim_start_matches('/'))),
                "{problem}"
            );
        }
    }

    #[test]
    fn the_size_limit_holds_for_the_stored_form() {
        let fits = format!("https://e.example/{}", "a".repeat(limits::URL_BYTES - 18));
        assert_eq!(Destination::parse(&fits, &domain()).unwrap().url, fits);
        assert!(Destination::parse(&format!("{fits}a"), &domain()).is_err());
        assert!(
            Destination::parse(&format!("https://e.example/{}", "é".repeat(6000)), &domain())
                .is_err()
        );
    }

    #[test]
    fn a_domain_can_allow_more_schemes() {
        let mut domain = domain();
        assert!(Destination::parse("mailto:a@example.com", &domain).is_err());
        domain.schemes.push("mailto".into());
        assert!(Destination::parse("mailto:a@example.com", &domain).is_ok());
    }

    #[test]
    fn a_links_own_short_url_is_a_loop_however_it_is_escaped() {
        let loops = |url| Destination::parse(url, &domain()).unwrap().loops_at("abc");
        for url in ["https://s.example/abc", "http://S.example./abc?x#y", "https://s.example/%61bc"]
        {
            assert!(loops(url), "{url}");
        }
        for url in ["https://s.example/abd", "https://t.example/abc", "https://s.example:8443/abc"]
        {
            assert!(!loops(url), "{url}");
        }
    }

    #[test]
    fn a_forwarded_query_goes_before_the_fragment() {
        assert_eq!(with_query("https://e.example/", "a=%2F+"), "https://e.example/?a=%2F+");
        assert_eq!(with_query("https://e.example/?x=1#y?z", "a"), "https://e.example/?x=1&a#y?z");
        assert_eq!(with_query("https://e.example/#y?z", "a"), "https://e.example/?a#y?z");
        assert_eq!(with_query("https://e.example/?", "a"), "https://e.example/?a");
    }
}
