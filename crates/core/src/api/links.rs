//! Links, batches, pages and statistics.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::{KeyId, is_false, present_whole, whole};
use crate::problem::Problem;
use crate::time::Time;

/// A link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Link {
    pub code: String,
    /// The domain's host, or `default`.
    pub domain: String,
    pub short_url: String,
    /// The destination; empty once the link is purged.
    pub url: String,
    pub created_at: Time,
    /// The id of the key that made it.
    pub created_by: KeyId,
    pub updated_at: Time,
    /// Starts at 1 and rises with each change. Clicks and visits do not change it.
    pub version: u64,
    pub clicks: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_visits: Option<u64>,
    /// How many of `max_visits` are used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub visits: Option<u64>,
    /// Whether a visitor presses a button first. Left out where it is false and there is no
    /// `max_visits`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm: Option<bool>,
    /// Left out where it is 302.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_status: Option<u16>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub forward_query: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub disabled: bool,
    /// Dedupe handed it to a second request, so changing its URL needs `force`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub shared: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub purged: bool,
    #[cfg(feature = "next-format")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// A request for a link. Only `url` is needed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewLink {
    pub url: String,
    /// Left out, the key's own domain, else `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// A custom code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// Return the existing link to this URL, if there is one, whatever its title and tags. Left out,
    /// a plain link in a `hash` domain is returned unless the request gives other labels. It has no
    /// effect beside `code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedupe: Option<bool>,
    /// Return the link that a request with this key and URL made, however long ago and whatever its
    /// settings, unless it has been deleted or given another URL. It takes the place of `dedupe`, and
    /// has no effect beside `code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedupe_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub max_visits: Option<u64>,
    /// Have a visitor press a button first, so that a mail scanner does not use up a visit. The
    /// default is true where `max_visits` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm: Option<bool>,
    /// 301, 302, 307 or 308.
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub redirect_status: Option<u16>,
    /// Append the visitor's query to the destination.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forward_query: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
    /// Does what the `Idempotency-Key` header does, for one item of a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// For imports: keep `code` as spelled, even beside another spelling of it, and allow more
    /// characters in it and an expiry in the past. `created_at` and `clicks` imply it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported: Option<bool>,
    /// For imports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// For imports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    /// For imports.
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// For imports.
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub clicks: Option<u64>,
    /// For imports: how many of `max_visits` are used.
    #[serde(default, deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub visits: Option<u64>,
    /// For imports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<bool>,
    /// For imports: store `code` as a deleted link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Time>,
    /// For imports, with `deleted_at`: store nothing but the code. `url` is ignored. It needs an
    /// admin key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purged: Option<bool>,
    #[cfg(feature = "next-format")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl NewLink {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// Whether it brings in a link that was made elsewhere.
    pub fn is_imported(&self) -> bool {
        self.imported.unwrap_or(self.created_at.is_some() || self.clicks.is_some())
    }
}

impl From<&str> for NewLink {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<&String> for NewLink {
    fn from(url: &String) -> Self {
        Self::new(url)
    }
}

impl From<String> for NewLink {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

/// A change to a link. A field that is left out stays as it is, and `null` clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct LinkPatch {
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    pub url: Option<String>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub title: Option<Option<String>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub tags: Option<Option<Vec<String>>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Option<Time>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Option<Time>>,
    #[serde(default, deserialize_with = "present_whole", skip_serializing_if = "Option::is_none")]
    pub max_visits: Option<Option<u64>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub confirm: Option<Option<bool>>,
    #[serde(default, deserialize_with = "present_whole", skip_serializing_if = "Option::is_none")]
    pub redirect_status: Option<Option<u16>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub forward_query: Option<Option<bool>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub disabled: Option<Option<bool>>,
}

/// Tells a field that is `null` from one that is left out.
pub(super) fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// Up to 10,000 requests for links.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Batch {
    pub links: Vec<NewLink>,
}

/// One result for each item of a batch, in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BatchResults {
    pub results: Vec<BatchResult>,
}

/// What a single create would have answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BatchResult {
    pub status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<Link>,
    /// The status is 200 because an earlier attempt with the same idempotency key made the link.
    #[serde(default, skip_serializing_if = "is_false")]
    pub replayed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
}

/// Which links to list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    /// Left out, every domain that the key may see.
    pub domain: Option<String>,
    /// In any letter case.
    pub tag: Option<String>,
    /// The id of the key that made the links.
    pub key: Option<KeyId>,
    /// Text to find in the code, URL, title or tags, in any letter case.
    pub q: Option<String>,
    /// Include deleted and purged links.
    pub deleted: Option<bool>,
    /// 1 to 1000 links a page; 50 if left out.
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 1000))]
    pub limit: Option<usize>,
    /// The previous page's `next`.
    pub cursor: Option<String>,
}

/// Links, newest first. A page can be short or empty and still have a `next`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Page {
    pub links: Vec<Link>,
    pub next: Option<String>,
}

/// A link's clicks. Bots are in `bots` and nowhere else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Stats {
    pub clicks: u64,
    pub bots: u64,
    /// By UTC date, for the last 400 days that had a click.
    pub by_day: BTreeMap<String, u64>,
    /// By host, with `(direct)` for no referrer and `(other)` for the hosts beyond the top 32.
    pub referrers: BTreeMap<String, u64>,
    /// By `desktop`, `mobile`, `tablet` and `other`.
    pub devices: BTreeMap<String, u64>,
}
