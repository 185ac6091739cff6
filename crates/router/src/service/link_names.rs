//! Finding the link that a call names, by any of its code's spellings.

use linkraft_core::code::{self, Code};
use linkraft_core::domain::DomainId;
use linkraft_core::problem::Problem;
use linkraft_core::shard::LinkKey;
use linkraft_core::spelling::Candidates;
use linkraft_schema::link::Record;
use linkraft_schema::rejection::Rejection;

use super::{Principal, Service};
use crate::shards::first_link;

/// A link, as a caller names it.
#[derive(Clone, Copy)]
pub struct LinkName<'a> {
    /// Without it, the link is in the principal's own domain, or else in the default domain.
    pub domain: Option<&'a str>,
    pub code: &'a str,
}

impl Service {
    /// The key as the caller spelled it, and the codes that it can mean.
    pub(super) async fn candidates(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
    ) -> Result<(LinkKey, Candidates), Problem> {
        let domain = principal.domain(&self.directory, name.domain).await?;
        let code =
            code::normalize(name.code).ok_or_else(|| Rejection::NoSuchLink.about(name.code))?;
        let candidates =
            Candidates::for_call(code.clone(), principal.index.domain(domain).ignore_case);
        Ok((LinkKey { domain, code }, candidates))
    }

    /// The key of the link that a caller means. A link with the exact code wins.
    pub(super) async fn link_key(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
    ) -> Result<LinkKey, Problem> {
        let (key, candidates) = self.candidates(principal, name).await?;
        let ignore_case = principal.index.domain(key.domain).ignore_case;
        if candidates.is_exact() {
            return Ok(key);
        }
        let code = match self.read_link(principal, key.domain, candidates).await? {
            Some((code, _)) => code,
            // The shard is still asked, since it may know the call's idempotency key.
            None if ignore_case => code::lower(&key.code),
            None => key.code,
        };
        if !code::can_exist(&code) {
            return Err(Rejection::NoSuchLink.about(name.code));
        }
        Ok(LinkKey { code, domain: key.domain })
    }

    /// The link's own code, the link and its clicks, from its shard's leader.
    pub(super) async fn read_link(
        &self,
        Principal { index, .. }: &Principal,
        domain: DomainId,
        candidates: Candidates,
    ) -> Result<Option<(Code, (Record, u64))>, Problem> {
        let domain = index.domain(domain);
        first_link(candidates, |candidate| self.shards.read_candidate(domain, candidate)).await
    }
}
