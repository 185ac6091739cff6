//! A visitor's request, and the answers that it can get.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use hyper::StatusCode;
use linkraft_schema::link::Ended;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Head,
    /// A press of the button on the page of a link with `confirm`.
    Post,
}

/// What a redirect needs of a request. A header that was not sent is empty.
#[derive(Clone, Debug)]
pub struct Visit<'a> {
    pub method: Method,
    pub host: &'a str,
    /// The path without its leading `/`.
    pub path: &'a str,
    pub query: Option<&'a str>,
    pub user_agent: &'a [u8],
    pub referrer: &'a [u8],
    pub accept: &'a [u8],
    /// Whether a browser is loading it ahead of a click that may never come.
    pub is_prefetch: bool,
    /// The address at the other end of the connection, which may be a proxy's.
    pub peer: IpAddr,
    /// Every `X-Forwarded-For` line, joined by commas.
    pub forwarded_for: Option<Cow<'a, [u8]>>,
}

impl Visit<'_> {
    /// Whether the client names HTML as a type that it takes, as a browser does for a page.
    pub fn wants_html(&self) -> bool {
        self.accept.split(|&byte| byte == b',').any(|range| {
            let media_type = range.split(|&byte| byte == b';').next().unwrap_or_default();
            media_type.trim_ascii().eq_ignore_ascii_case(b"text/html")
        })
    }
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
    /// The page with the button that makes the visit.
    Confirm,
    /// A browser would keep any success that its prefetch got, and show that after the click.
    PrefetchRefused,
    /// A `POST` to a link that has no button to press.
    MethodNotAllowed,
    NotFound,
    Gone(Ended),
    /// The client has asked for too many codes that do not exist.
    OverBudget {
        retry_after_secs: u32,
    },
    Unavailable,
}
