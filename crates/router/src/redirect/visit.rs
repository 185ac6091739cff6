//! A visitor's request, and the answers that it can get.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use hyper::StatusCode;

/// What a redirect needs of a request. A header that was not sent is empty.
#[derive(Clone, Debug)]
pub struct Visit<'a> {
    pub is_head: bool,
    pub host: &'a str,
    /// The path without its leading `/`.
    pub path: &'a str,
    pub query: Option<&'a str>,
    pub user_agent: &'a [u8],
    pub referrer: &'a [u8],
    /// Whether the client is a browser that is loading a page.
    pub wants_html: bool,
    /// The address at the other end of the connection, which may be a proxy's.
    pub peer: IpAddr,
    /// Every `X-Forwarded-For` line, joined by commas.
    pub forwarded_for: Option<Cow<'a, [u8]>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redirect {
    pub status: StatusCode,
    pub location: Arc<str>,
    /// `None` forbids caching.
    pub max_age_secs: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Redirect(Redirect),
    /// The link has `max_visits`, and a bot or a `HEAD` request is not told where it leads.
    Withheld,
    NotFound,
    Gone,
    /// The client has asked for too many codes that do not exist.
    OverBudget {
        retry_after_secs: u32,
    },
    Unavailable,
}
