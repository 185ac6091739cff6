//! What a process's flags do to the default domain's `base_url`.
//!
//! Flags outlive the reasons for them, in unit files and on other machines. So once `base_url` has
//! been edited through the API, only a `--public-url` that the cluster has not had before changes it.

use linkraft_cluster::Cluster;
use linkraft_core::domain::Domain;
use linkraft_core::problem::Problem;
use linkraft_schema::command::{Chooser, MetaOp};
use linkraft_schema::directory::Catalog;

/// Whether `flagged`, the default domain as `--public-url` would have it, is what an edit replaced.
fn is_stale(catalog: &Catalog, stored: &Domain, flagged: &Domain) -> bool {
    if catalog.base_url_edited {
        return catalog.public_urls.contains(&flagged.base_url);
    }
    // Release 0.1.0 recorded neither edits nor flags, but it kept each former host as an alias.
    let is_former_host = |host: &str| stored.aliases.iter().any(|alias| alias == host);
    catalog.base_url_chosen
        && catalog.public_urls.is_empty()
        && flagged.hosts().next().is_some_and(is_former_host)
}

/// `listen_url` counts only while nobody has chosen a `base_url`.
pub async fn apply(
    cluster: &Cluster,
    public_url: Option<&str>,
    listen_url: Option<&str>,
) -> Result<(), Problem> {
    let directory = cluster.directory();
    let catalog = &directory.catalog;
    let base_url = public_url.or(listen_url.filter(|_| !catalog.base_url_chosen));
    let Some((base_url, old)) = base_url.zip(catalog.domains.first()) else { return Ok(()) };
    let is_noted = public_url.is_none_or(|url| catalog.public_urls.iter().any(|seen| seen == url));
    if base_url == old.base_url && is_noted {
        return Ok(());
    }
    let mut new = old.clone();
    new.move_to(base_url)?;
    if base_url != old.base_url && is_stale(catalog, old, &new) {
        tracing::warn!(
            "--public-url {base_url} is ignored: the default domain's base_url has since been changed to {}; to go back, run: linkraft domain edit default --base-url {base_url}",
            old.base_url
        );
        return Ok(());
    }
    cluster.check_no_code_is_hidden(old, &new).await?;
    let base_url_chosen = public_url.map(|_| Chooser::Flag);
    cluster
        .write_meta(MetaOp::ReplaceDomain { old: old.clone(), new, base_url_chosen }, None)
        .await?;
    tracing::info!("short URLs of the default domain now start with {base_url}");
    Ok(())
}
