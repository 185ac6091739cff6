//! Finding the domain that a visit is for, and refusing the visit while that cannot be known.

use std::sync::Arc;

use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::problem::Problem;
use tokio::time::Instant;

use super::visit::Visit;
use crate::directory::{DirectoryCopy, DomainIndex, restoring};

/// Why a visit cannot be given a domain.
pub enum Refusal {
    /// No domain lists the host, but one may have been added since the copy was confirmed.
    UnconfirmedHost,
    /// No domain lists the host, and the default domain does not answer for it.
    UnknownHost,
    Restoring,
}

/// The domain that lists the visit's host. Any other host may get the default domain, provided that
/// `is_confirmed` says that `index` is recent enough to know every host.
pub fn domain<'a>(
    index: &'a DomainIndex,
    visit: &Visit<'_>,
    is_confirmed: impl FnOnce() -> bool,
) -> Result<&'a Domain, Refusal> {
    let id = match index.by_host(visit.host) {
        None if is_confirmed() => index.by_unlisted_host(visit.host),
        None => return Err(Refusal::UnconfirmedHost),
        listed => listed,
    };
    if index.directory.is_restoring() {
        return Err(Refusal::Restoring);
    }
    id.map(|id| index.domain(id)).ok_or(Refusal::UnknownHost)
}

/// Like [`domain`], but it refreshes the copy of the directory where that is what it takes.
/// `None` means that no domain answers for the host.
pub async fn domain_after_refresh(
    directory: &DirectoryCopy,
    visit: &Visit<'_>,
) -> Result<Option<(Arc<DomainIndex>, DomainId)>, Problem> {
    // This is read before the index, so that the index is at least as new as the confirmation.
    let mut is_confirmed = directory.is_confirmed(Instant::now());
    loop {
        let index = directory.snapshot();
        match domain(&index, visit, || is_confirmed).map(|domain| domain.id) {
            Ok(id) => return Ok(Some((index, id))),
            Err(Refusal::UnknownHost) => return Ok(None),
            Err(Refusal::Restoring) => return Err(restoring()),
            Err(Refusal::UnconfirmedHost) => directory.refresh().await?,
        }
        is_confirmed = true;
    }
}
