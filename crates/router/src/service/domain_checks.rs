//! What a change to one domain does to the other domains.

use linkraft_core::api::Takeover;
use linkraft_core::domain::{DEFAULT_ID, Domain};
use linkraft_core::problem::Problem;

use super::chains::Links;
use crate::directory::DomainIndex;
use crate::shards::Totals;

/// What `domain` takes from the default domain's links, where `before` does not have it so yet.
pub fn takeover(
    before: &DomainIndex,
    domain: &Domain,
    totals: Option<&Totals>,
) -> Option<Takeover> {
    let was_caught =
        |host: &&str| before.by_host(host).is_none() && before.by_unlisted_host(host).is_some();
    let hosts: Vec<String> = domain.hosts().filter(was_caught).map(String::from).collect();
    let links = totals.map(|totals| totals.links(DEFAULT_ID));
    if domain.id == DEFAULT_ID || hosts.is_empty() || links == Some(0) {
        return None;
    }
    let theirs = match links {
        Some(1) => "1 link".into(),
        Some(links) => format!("{links} links"),
        None => "links".into(),
    };
    let mut detail = format!(
        "The domain {} takes over {} from the default domain, whose {theirs} can no longer be opened there.",
        domain.name,
        hosts.join(", ")
    );
    if totals.is_some_and(|totals| totals.links(domain.id) == 0) {
        detail += " If any was handed out so, undo this before the domain has a link, and give the default domain that host as an alias.";
    }
    Some(Takeover { hosts, links, detail })
}

/// Refuses a `root_url` that comes back to `domain`'s root, directly or through the cluster's links.
pub async fn check_root_url(links: Links<'_>, domain: &Domain) -> Result<(), Problem> {
    let Some(url) = &domain.root_url else { return Ok(()) };
    links.follow(url).await?.check_for_root(domain)
}
