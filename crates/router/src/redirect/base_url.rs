//! Visits to a domain's root, and to the codes below the path of its `base_url`.

use hyper::StatusCode;
use linkraft_core::domain::Domain;
use linkraft_core::problem::Problem;

use super::{Answer, Redirect, Redirector, Visit};
use crate::directory::DomainIndex;

fn found(url: &str) -> Answer {
    Answer::Redirect(Redirect {
        status: StatusCode::FOUND,
        location: url.into(),
        max_age_secs: None,
    })
}

impl Redirector {
    /// The redirect for a visit to `/`, where the host's domain has a `root_url`.
    pub fn answer_root(&self, visit: &Visit<'_>) -> Option<Answer> {
        visit.path.is_empty().then(|| self.directory.root_url(visit.host))?.as_deref().map(found)
    }

    /// Looks for the code after the base path. Failing that the whole path is the code, as it is
    /// behind a proxy that takes the base path off. A base path alone is the domain's root.
    pub(super) async fn look_up_within_base(
        &self,
        index: &DomainIndex,
        domain: &Domain,
        visit: &Visit<'_>,
    ) -> Result<Answer, Problem> {
        let path = domain.code_in(visit.path);
        if path != visit.path {
            let inner = Visit { path, ..visit.clone() };
            if let Some(answer) = Box::pin(self.look_up(index, domain, &inner)).await? {
                return Ok(answer);
            }
        }
        let root = || domain.root_url.as_deref().filter(|_| domain.is_root(visit.path)).map(found);
        Ok(self.look_up(index, domain, visit).await?.or_else(root).unwrap_or(Answer::NotFound))
    }
}
