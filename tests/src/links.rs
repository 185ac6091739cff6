//! Making links, and checking where they lead.

use futures_util::{StreamExt, stream};
use linkraft_client::{Client, Link, ListQuery, NewLink};
use linkraft_core::domain::DEFAULT_NAME;
use linkraft_core::{code, limits};
use serde_json::{Value, json};

use crate::http::{Call, Http};

const VISITS_IN_FLIGHT: usize = 16;

/// A destination in its normal form, so that a redirect repeats it exactly.
pub fn url(name: impl std::fmt::Display) -> String {
    format!("https://example.com/{name}")
}

/// Different destinations, which no other `topic` shares.
pub fn urls(topic: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| url(format_args!("{topic}/{n}?ref=a%2Fb#part-{}", n % 7))).collect()
}

/// A request for a link with the largest URL, title and tags.
pub fn largest() -> Value {
    let url = url("x".repeat(limits::URL_BYTES - url("").len()));
    let tag = |n| format!("{n:𝄞>width$}", width = limits::TAG_CHARS);
    let tags: Vec<String> = (0..limits::TAGS).map(tag).collect();
    json!({"url": url, "title": "𝄞".repeat(limits::TITLE_CHARS), "tags": tags})
}

pub fn codes(links: &[Link]) -> Vec<&str> {
    links.iter().map(|link| link.code.as_str()).collect()
}

/// Shortens each of `requests`. All must succeed.
pub async fn shorten_all(
    client: &Client,
    requests: impl IntoIterator<Item = impl Into<NewLink>>,
) -> Vec<Link> {
    let results = client.shorten_many(requests).await;
    results.into_iter().map(|result| result.expect("the link is made")).collect()
}

/// Every page of a list.
pub async fn list_all(client: &Client, mut query: ListQuery) -> Vec<Link> {
    let mut links = Vec::new();
    loop {
        let page = client.list(&query).await.expect("a page");
        links.extend(page.links);
        query.cursor = page.next;
        if query.cursor.is_none() {
            return links;
        }
    }
}

impl Http {
    pub fn create(&self, request: Value) -> Call {
        self.api("POST", "/links").json(request)
    }

    pub fn edit(&self, code: &str, patch: Value) -> Call {
        self.api("PATCH", &format!("/links/{code}")).json(patch)
    }

    /// Makes a link, which must be new.
    pub async fn new_link(&self, request: Value) -> Link {
        self.create(request).await.is(201).parse()
    }

    /// Makes the link from `code` to [`url`]`(code)`, with these further fields.
    pub async fn named_link(&self, code: &str, mut fields: Value) -> Link {
        (fields["code"], fields["url"]) = (json!(code), json!(url(code)));
        self.new_link(fields).await
    }

    pub async fn add_domain(&self, request: Value) {
        self.api("POST", "/domains").json(request).await.is(201);
    }

    pub fn edit_domain(&self, host: &str, patch: Value) -> Call {
        self.api("PATCH", &format!("/domains/{host}")).json(patch)
    }

    pub fn remove_domain(&self, host: &str) -> Call {
        self.api("DELETE", &format!("/domains/{host}"))
    }

    /// Makes a key, and returns its id and its secret.
    pub async fn add_key(&self, request: Value) -> (String, String) {
        let made = self.api("POST", "/keys").json(request).await.is(201).json();
        let field = |name: &str| made[name].as_str().expect("a key has it").into();
        (field("id"), field("key"))
    }

    /// A visitor's request for a link, under its domain's host.
    pub fn follow(&self, link: &Link) -> Call {
        let visit = self.visit(&code::in_short_url(&link.code).to_string());
        if link.domain == DEFAULT_NAME { visit } else { visit.host(&link.domain) }
    }

    /// A visitor's request for a short URL, with the host and path that it spells.
    pub fn open(&self, short_url: &str) -> Call {
        let (_, rest) = short_url.split_once("://").expect("a short URL has a scheme");
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        self.visit(path).host(host)
    }

    /// Asserts that each link leads to its URL. A 503 is asked again; a 404 never is.
    pub async fn assert_redirects(&self, links: &[Link]) {
        let check = async |link: &Link| drop(self.follow(link).decided().await.leads_to(&link.url));
        stream::iter(links).for_each_concurrent(VISITS_IN_FLIGHT, check).await;
    }
}
