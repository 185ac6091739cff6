//! The rule for the `Host` header (RFC 9112, 3.2). The host picks the domain, so a request that a
//! proxy and this server could read differently is refused.

use hyper::header::HOST;
use hyper::{Request, Version};
use linkraft_core::problem::{Cause, Problem};

/// Whether it has only the characters of a URL's host and port.
#[inline]
pub fn is_valid(value: &[u8]) -> bool {
    value.iter().all(|byte| {
        matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b':' | b'A'..=b'Z')
            || b"_~%[]!$&'()*+,;=".contains(byte)
    })
}

pub fn check<B>(request: &Request<B>) -> Result<(), Problem> {
    let mut lines = request.headers().get_all(HOST).iter();
    let fault = match (lines.next(), lines.next()) {
        (Some(host), None) if is_valid(host.as_bytes()) => return Ok(()),
        (None, _) if request.version() < Version::HTTP_11 => return Ok(()),
        (None, _) => "an HTTP/1.1 request needs a Host header",
        (Some(_), None) => "the Host header is not a host and port in ASCII",
        (Some(_), Some(_)) => "the request has more than one Host header",
    };
    Err(Cause::Malformed.because(fault))
}
