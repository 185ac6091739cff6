//! Which link a row without a code stands for, so that a rerun finds it and makes no second one.

use std::collections::HashMap;

use linkraft_client::NewLink;
use linkraft_core::domain::Domain;
use linkraft_core::labels;
use linkraft_core::preset::Strategy;
use serde_json::json;

use super::columns::plain_name;
use super::row::Row;
use crate::spreadsheet;

type Digest = [u8; 16];

/// Names each row for the server, which remembers the names for good. What goes into a name must
/// therefore stay the same from one release to the next.
pub struct Identities {
    /// As `--dedupe` gives it.
    dedupe: Option<bool>,
    /// How many rows have had each name, of those that each get a link of their own.
    seen: HashMap<Digest, u32>,
}

impl Identities {
    pub fn new(dedupe: Option<bool>) -> Self {
        Self { dedupe, seen: HashMap::new() }
    }

    /// Sets how `link` is deduped. It must be called for the rows in the order of the file.
    pub fn name(&mut self, link: &mut NewLink, domain: &Domain, row: &Row, is_plain: bool) {
        // Two people who share a link with a limit would use up each other's visits.
        let is_separate = !self.dedupe.unwrap_or(link.max_visits.is_none());
        if link.code.is_some() {
            // The row may have got its code from an earlier run, and a new row like it must not.
            if is_separate && row.layout.is_written_back {
                self.separate_key(link, domain, row);
            }
        } else if is_separate {
            link.dedupe_key = Some(self.separate_key(link, domain, row));
        } else if is_plain && self.dedupe.is_some() {
            link.dedupe = Some(true);
        } else if is_plain && domain.strategy == Strategy::Hash {
            // The server's default there is the link with this URL and these labels.
        } else if is_plain && link.title.is_none() && link.tags.is_none() {
            link.dedupe = Some(true);
        } else {
            link.dedupe_key = Some(key(&settings(link), 0));
        }
    }

    /// The row's other cells count too, so that sorting the file or adding to it does not give one
    /// shop's link to another. Only rows that are the same throughout go by their order.
    fn separate_key(&mut self, link: &NewLink, domain: &Domain, row: &Row) -> String {
        let cell = |&column: &usize| {
            let bytes = row.source.spelled(column);
            let text = spreadsheet::unguarded(String::from_utf8_lossy(&bytes).trim()).to_owned();
            (!text.is_empty()).then(|| (plain_name(&row.layout.names[column]), text))
        };
        let mut others: Vec<_> = row.layout.unused.iter().filter_map(cell).collect();
        others.sort_unstable();
        let name = digest(&[
            &settings(link),
            json!([link.created_at.map(|time| time.micros()), others]).to_string().as_bytes(),
        ]);
        let stored = url::Url::parse(&link.url).map(String::from);
        let url = stored.as_deref().unwrap_or(&link.url);
        let count =
            self.seen.entry(digest(&[&name, json!([domain.name, url]).to_string().as_bytes()]));
        key(&name, *count.and_modify(|count| *count += 1).or_insert(1))
    }
}

/// What the row asks for beside its URL and domain, which the server adds. Its clicks are left out,
/// since a later export of the same links has more.
fn settings(link: &NewLink) -> Digest {
    let tags = labels::tag_set(link.tags.as_deref().unwrap_or_default());
    let times =
        (link.starts_at.map(|time| time.micros()), link.expires_at.map(|time| time.micros()));
    let rules = (link.max_visits, link.redirect_status, link.forward_query, link.confirm);
    digest(&[json!([link.title, tags, times, rules, link.disabled]).to_string().as_bytes()])
}

fn digest(parts: &[&[u8]]) -> Digest {
    let mut hasher = blake3::Hasher::new();
    parts.iter().for_each(|part| _ = hasher.update(part));
    let mut digest = Digest::default();
    hasher.finalize_xof().fill(&mut digest);
    digest
}

fn key(name: &Digest, occurrence: u32) -> String {
    format!("import-{:032x}-{occurrence}", u128::from_be_bytes(*name))
}
