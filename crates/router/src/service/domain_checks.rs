//! What a change to one domain does to the links that exist, and to the other domains.

use linkraft_cluster::Cluster;
use linkraft_core::api::Takeover;
use linkraft_core::domain::{DEFAULT_ID, Domain};
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::{code, labels, limits};
use linkraft_rpc::calls::Filter;

use super::chains::Links;
use crate::directory::DomainIndex;
use crate::shards::{Totals, list_page};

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
    let detail = format!(
        "The domain {} takes over {} from the default domain, whose {theirs} could be opened there until now. If any was handed out so, undo this before the domain has a link, and give the default domain that host as an alias.",
        domain.name,
        hosts.join(", ")
    );
    Some(Takeover { hosts, links, detail })
}

/// Refuses a `root_url` that comes back to `domain`'s root, directly or through the cluster's links.
pub async fn check_root_url(links: Links<'_>, domain: &Domain) -> Result<(), Problem> {
    let Some(url) = &domain.root_url else { return Ok(()) };
    links.follow(url).await?.check_for_root(domain)
}

/// Refuses a new base path under which a short URL that was handed out would name another code.
pub async fn check_no_code_is_hidden(
    cluster: &Cluster,
    old: &Domain,
    new: &Domain,
) -> Result<(), Problem> {
    let refuse = |detail: String| Err(Cause::Conflict.because(detail).at("base_url"));
    let refused_already: Vec<String> = old.shadowed_prefixes().collect();
    let prefixes: Vec<String> =
        new.shadowed_prefixes().filter(|prefix| !refused_already.contains(prefix)).collect();
    for prefix in prefixes {
        if Totals::fetch(cluster).await?.links(old.id) > limits::BASE_PATH_CHECKED_LINKS {
            return refuse(format!(
                "this path would hide any code that begins with {prefix}, and the domain has too many links to search for one; add another domain"
            ));
        }
        let text = code::normalize(&prefix).map(|prefix| labels::folded(&prefix));
        let filter = Filter { domain: Some(old.id), text, with_deleted: true, ..Filter::default() };
        let mut after = None;
        loop {
            let (links, next) = list_page(cluster, &filter, after, limits::PAGE_LINKS).await?;
            let mut codes = links.iter().map(|(_, link)| &link.code);
            if let Some(code) = codes.find(|code| new.check_not_shadowed(code).is_err()) {
                return refuse(format!(
                    "with this path, a short URL of the code {code:?} would name another code; choose another path"
                ));
            }
            after = next;
            if after.is_none() {
                break;
            }
        }
    }
    Ok(())
}
