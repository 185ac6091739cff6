//! Who is making a request, and which roles and domains are open to them.

use std::sync::Arc;

use linkraft_core::api::Role;
use linkraft_core::domain::{DEFAULT_ID, DomainId};
use linkraft_core::problem::{Cause, Problem};
use linkraft_schema::directory::ApiKey;
use linkraft_schema::link::Actor;

use super::access::Action;
use crate::directory::{DirectoryCopy, DomainIndex, restoring};

/// An authenticated caller. It lasts for one request, because it is not told of a revocation.
pub struct Principal {
    pub(super) key: Arc<ApiKey>,
    /// The secret that the caller presented. The secrets of keys that it adds derive from this.
    pub(super) secret: Box<str>,
    /// The version of the directory that the request works with.
    pub(super) index: Arc<DomainIndex>,
    /// Whether `index` holds every change that was acknowledged before the request began.
    pub(super) is_index_current: bool,
}

impl Principal {
    pub(super) fn authorize(&self, action: Action) -> Result<(), Problem> {
        if self.index.directory.is_restoring() && !action.works_during_restore() {
            return Err(restoring());
        }
        if action.is_cluster_wide() {
            self.check_cluster_wide()?;
        }
        let (needed, held) = (action.least_role(), self.key.role);
        if held < needed {
            return Err(Cause::Forbidden.because(format!(
                "this needs a key with the role {needed}, and this one has {held}"
            )));
        }
        Ok(())
    }

    /// Refuses a principal that is tied to one domain.
    pub(super) fn check_cluster_wide(&self) -> Result<(), Problem> {
        self.key.domain.map_or(Ok(()), |own| Err(self.tied_to(own)))
    }

    fn tied_to(&self, own: DomainId) -> Problem {
        Cause::Forbidden
            .because(format!("this key is tied to the domain {}", self.index.domain(own).name))
    }

    /// Whether it may see something that belongs to `domain`, or with `None`, to all domains.
    pub(super) fn may_see(&self, domain: Option<DomainId>) -> bool {
        self.key.domain.is_none() || self.key.domain == domain
    }

    pub(super) fn actor(&self) -> Actor {
        if self.key.role == Role::Admin { Actor::Admin } else { Actor::Writer }
    }

    /// Moves the request to a version of the directory that has every acknowledged change.
    pub(super) async fn refresh(&mut self, directory: &DirectoryCopy) -> Result<(), Problem> {
        Box::pin(directory.refresh()).await?;
        let index = directory.snapshot();
        // A restore replaces the domains, and with them the meaning of every id.
        if index.directory.catalog.hash_key != self.index.directory.catalog.hash_key {
            return Err(restoring());
        }
        (self.index, self.is_index_current) = (index, true);
        Ok(())
    }

    /// The domain that a request names, if the principal may use it. Without a name, this is the
    /// domain that the principal is tied to, or else the default domain.
    pub(super) async fn domain(
        &mut self,
        directory: &DirectoryCopy,
        name: Option<&str>,
    ) -> Result<DomainId, Problem> {
        let Some(name) = name else { return Ok(self.key.domain.unwrap_or(DEFAULT_ID)) };
        if self.index.by_name(name).is_none() && !self.is_index_current {
            self.refresh(directory).await?;
        }
        match (self.index.by_name(name), self.key.domain) {
            (found, Some(own)) if found != Some(own) => Err(self.tied_to(own).at("domain")),
            (Some(found), _) => Ok(found),
            (None, _) => {
                let shown: String = name.chars().take(256).collect();
                let detail = format!(
                    "there is no domain {shown:?}; `linkraft domain list` shows those there are"
                );
                Err(Cause::UnknownDomain.because(detail).at("domain"))
            }
        }
    }

    /// Like [`Self::domain`], but without a name it gives all that the principal may use: its own
    /// domain, or `None` for every domain.
    pub(super) async fn scope(
        &mut self,
        directory: &DirectoryCopy,
        name: Option<&str>,
    ) -> Result<Option<DomainId>, Problem> {
        match name {
            Some(_) => self.domain(directory, name).await.map(Some),
            None => Ok(self.key.domain),
        }
    }
}
