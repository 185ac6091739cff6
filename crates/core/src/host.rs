//! Hosts and base URLs, in the one spelling that is stored and compared.

use url::{Host, Url};

use crate::domain::DEFAULT_NAME;
use crate::problem::{Cause, Problem};

/// The host of a `Host` header or a URL's authority: no port, no trailing dot.
pub fn without_port(authority: &str) -> &str {
    let end = authority.rfind([':', ']']).filter(|&at| authority[at..].starts_with(':'));
    authority[..end.unwrap_or(authority.len())].trim_end_matches('.')
}

/// Whether a host, without its port, names a machine rather than a site. A request in HTTP/1.0 may
/// have no host at all.
pub fn is_address_or_localhost(host: &str) -> bool {
    host.is_empty()
        || host.starts_with('[')
        || host.eq_ignore_ascii_case("localhost")
        || host.parse::<std::net::Ipv4Addr>().is_ok()
}

/// A host as browsers send it: lower case, in punycode, without a trailing dot.
pub fn parse_host(text: &str) -> Result<String, Problem> {
    let host = Host::parse(text.trim().trim_end_matches('.')).map(|host| host.to_string());
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.[]:".contains(c);
    match host {
        Ok(host)
            if host.len() <= 253
                && host.chars().all(plain)
                && !host.split('.').any(str::is_empty)
                && host != DEFAULT_NAME =>
        {
            Ok(host)
        }
        _ => Err(Cause::InvalidValue.because(format!(
            "{text:?} is not a host such as s.example.com, without scheme, port or path"
        ))),
    }
}

/// A checked `base_url`, without a trailing slash.
pub fn parse_base_url(text: &str) -> Result<String, Problem> {
    let url = Url::parse(text.trim()).ok().filter(|url| {
        let bare = url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none();
        bare && matches!(url.scheme(), "http" | "https") && url.as_str().len() <= 512
    });
    let detail = || {
        format!(
            "{text:?} is not an http(s) URL such as https://s.example.com, without query or fragment"
        )
    };
    let url = url.ok_or_else(|| Problem::invalid("base_url", detail()))?;
    Ok(url.as_str().trim_end_matches('/').into())
}
