//! Finding the domain that a visit is for, and refusing the visit while that cannot be known.

use std::sync::Arc;

use linkraft_core::domain::{DEFAULT_ID, Domain, DomainId};
use linkraft_core::problem::Problem;
use tokio::time::Instant;

use super::visit::Visit;
use crate::directory::{DirectoryCopy, DomainIndex, restoring};

/// Why a visit cannot be given a domain.
pub enum Refusal {
    /// No domain lists the host, but one may have been added since the copy was confirmed.
    UnconfirmedHost,
    Restoring,
}

/// The domain that lists the visit's host. Any other host gets the default domain, provided that
/// `is_confirmed` says that `index` is recent enough to know every host.
pub fn domain<'a>(
    index: &'a DomainIndex,
    visit: &Visit<'_>,
    is_confirmed: impl FnOnce() -> bool,
) -> Result<&'a Domain, Refusal> {
    let id = index.by_host(visit.host).or_else(|| is_confirmed().then_some(DEFAULT_ID));
    let id = id.ok_or(Refusal::UnconfirmedHost)?;
    if index.directory.is_restoring() {
        return Err(Refusal::Restoring);
    }
    Ok(index.domain(id))
}

/// Like [`domain`], but it refreshes the copy of the directory where that is what it takes.
pub async fn domain_after_refresh(
    directory: &DirectoryCopy,
    visit: &Visit<'_>,
) -> Result<(Arc<DomainIndex>, DomainId), Problem> {
    // This is read before the index, so that the index is at least as new as the confirmation.
    let mut is_confirmed = directory.is_confirmed(Instant::now());
    loop {
        let index = directory.snapshot();
        match domain(&index, visit, || is_confirmed).map(|domain| domain.id) {
            Ok(id) => return Ok((index, id)),
            Err(Refusal::Restoring) => return Err(restoring()),
            Err(Refusal::UnconfirmedHost) => directory.refresh().await?,
        }
        is_confirmed = true;
    }
}
