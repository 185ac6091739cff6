//! Making a [`Visit`] from a request's headers, whether the fast path or hyper parsed them.

use std::borrow::Cow;
use std::net::IpAddr;

use hyper::{HeaderMap, Uri};

use crate::redirect::{Method, Visit};

/// The parts of a visit that its method and URL give.
pub struct RequestLine<'a> {
    pub method: Method,
    pub host: &'a str,
    /// The path without its leading `/`.
    pub path: &'a str,
    pub query: Option<&'a str>,
}

/// The headers that bear on a visit.
#[derive(Default)]
pub struct VisitHeaders<'a> {
    host: Option<&'a [u8]>,
    user_agent: Option<&'a [u8]>,
    referrer: Option<&'a [u8]>,
    accept: Option<&'a [u8]>,
    forwarded_for: Option<Cow<'a, [u8]>>,
    is_prefetch: bool,
}

/// What [`VisitHeaders::add`] made of a header.
pub enum Added {
    First,
    Repeated,
    Unrelated,
}

impl<'a> VisitHeaders<'a> {
    /// Takes in one header line. The first line of each name counts, except that the lines of
    /// `X-Forwarded-For` are joined: a proxy may add its own line instead of extending the
    /// client's.
    #[inline]
    pub fn add(&mut self, name: &str, value: &'a [u8]) -> Added {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        let slot = match () {
            () if is("host") => &mut self.host,
            () if is("user-agent") => &mut self.user_agent,
            () if is("referer") => &mut self.referrer,
            () if is("accept") => &mut self.accept,
            () if is("x-forwarded-for") => return self.add_forwarded_for(value),
            () if is("sec-purpose") || is("purpose") || is("x-purpose") || is("x-moz") => {
                return self.add_purpose(value);
            }
            () => return Added::Unrelated,
        };
        if slot.is_some() {
            return Added::Repeated;
        }
        *slot = Some(value);
        Added::First
    }

    fn add_forwarded_for(&mut self, value: &'a [u8]) -> Added {
        let Some(earlier) = &mut self.forwarded_for else {
            self.forwarded_for = Some(Cow::Borrowed(value));
            return Added::First;
        };
        earlier.to_mut().extend(b",".iter().chain(value));
        Added::Repeated
    }

    /// `Sec-Purpose` is the standard. The other names are those of older browsers.
    fn add_purpose(&mut self, value: &[u8]) -> Added {
        let purpose = value.split(|byte| b";,".contains(byte)).next().unwrap_or_default();
        let is = |known: &[u8]| purpose.trim_ascii().eq_ignore_ascii_case(known);
        self.is_prefetch |= is(b"prefetch") || is(b"preview");
        Added::First
    }

    /// The `Host` header, if it was sent and is text.
    pub fn host(&self) -> Option<&'a str> {
        std::str::from_utf8(self.host?).ok()
    }

    pub fn into_visit(self, line: RequestLine<'a>, peer: IpAddr) -> Visit<'a> {
        Visit {
            method: line.method,
            host: line.host,
            path: line.path,
            query: line.query,
            user_agent: self.user_agent.unwrap_or_default(),
            referrer: self.referrer.unwrap_or_default(),
            accept: self.accept.unwrap_or_default(),
            is_prefetch: self.is_prefetch,
            peer,
            forwarded_for: self.forwarded_for,
        }
    }
}

/// The visit in a request that hyper parsed. It is `None` for a method that no link answers.
pub fn visit_of<'a>(
    method: &hyper::Method,
    uri: &'a Uri,
    all_headers: &'a HeaderMap,
    peer: IpAddr,
) -> Option<Visit<'a>> {
    let method = match *method {
        hyper::Method::GET => Method::Get,
        hyper::Method::HEAD => Method::Head,
        hyper::Method::POST => Method::Post,
        _ => return None,
    };
    let mut headers = VisitHeaders::default();
    for (name, value) in all_headers {
        headers.add(name.as_str(), value.as_bytes());
    }
    let line = RequestLine {
        method,
        host: uri.host().or_else(|| headers.host()).unwrap_or_default(),
        path: uri.path().strip_prefix('/').unwrap_or_default(),
        query: uri.query(),
    };
    Some(headers.into_visit(line, peer))
}

#[cfg(test)]
mod tests {
    use hyper::Request;

    use super::*;

    #[test]
    fn forwarded_lines_are_joined_and_other_repeats_are_ignored() {
        let request = Request::get("/abc?x=1")
            .header("Host", "s.example")
            .header("X-Forwarded-For", "192.0.2.1")
            .header("Referer", "first")
            .header("Referer", "second")
            .header("X-Forwarded-For", "10.0.0.2")
            .header("Accept", "text/html,*/*");
        let (head, ()) = request.body(()).unwrap().into_parts();
        let visit = visit_of(&head.method, &head.uri, &head.headers, [10, 0, 0, 1].into()).unwrap();
        assert_eq!((visit.host, visit.path, visit.query), ("s.example", "abc", Some("x=1")));
        assert_eq!(visit.forwarded_for.as_deref(), Some(&b"192.0.2.1,10.0.0.2"[..]));
        assert_eq!((visit.referrer, visit.wants_html()), (&b"first"[..], true));
    }
}
