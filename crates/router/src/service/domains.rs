//! The calls on domains.

use linkraft_cluster::unexpected;
use linkraft_core::api::{DomainInfo, DomainPatch, NewDomain};
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::preset::Strategy;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::time::Time;
use linkraft_schema::command::{MetaOp, Retry};
use linkraft_schema::fingerprint::Form;
use linkraft_schema::outcome::Outcome;

use super::{Action, IdempotencyKey, Principal, Service};
use crate::codes::{sample_code, usage_of};
use crate::shards::Totals;

fn info(domain: &Domain, totals: Option<&Totals>) -> DomainInfo {
    DomainInfo {
        host: domain.name.clone(),
        aliases: domain.aliases.clone(),
        base_url: domain.base_url.clone(),
        preset: domain.preset,
        strategy: domain.strategy,
        alphabet: domain.alphabet.as_str().into(),
        length: domain.length(),
        drawn_length: (domain.strategy == Strategy::Hash).then_some(domain.drawn_length),
        ignore_case: domain.ignore_case,
        scatter: domain.scatter,
        miss_limit: domain.miss_limit,
        serve_stale_secs: domain.serve_stale_secs,
        epoch: (domain.strategy == Strategy::Snowflake).then_some(domain.epoch),
        schemes: domain.schemes.clone(),
        sample_code: sample_code(domain).into(),
        usage: totals.map(|totals| usage_of(domain, totals)),
    }
}

impl Service {
    /// Returns once every router knows the domain.
    pub async fn add_domain(
        &self,
        principal: &Principal,
        request: &NewDomain,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<DomainInfo, Problem> {
        principal.authorize(Action::AddDomain)?;
        // The meta group assigns the id.
        let domain = Domain::new(DomainId::MAX, request, Time::now())?;
        let form = || Form::domain(principal.key.domain, None, serde_json::json!(request));
        let retry = principal.retry(idempotency_key, None, form);
        self.store_domain(MetaOp::AddDomain(domain), retry).await
    }

    /// The domains that the principal may see.
    pub async fn list_domains(
        &self,
        principal: &mut Principal,
    ) -> Result<Vec<DomainInfo>, Problem> {
        principal.authorize(Action::ReadDomains)?;
        principal.refresh(&self.directory).await?;
        let totals = self.totals_if_available().await;
        let domains = principal.index.directory.catalog.domains.iter();
        let visible = domains.filter(|domain| principal.may_see(Some(domain.id)));
        Ok(visible.map(|domain| info(domain, totals.as_ref())).collect())
    }

    pub async fn domain(
        &self,
        principal: &mut Principal,
        host: &str,
    ) -> Result<DomainInfo, Problem> {
        principal.authorize(Action::ReadDomains)?;
        let id = self.existing_domain(principal, host).await?;
        Ok(info(principal.index.domain(id), self.totals_if_available().await.as_ref()))
    }

    pub async fn edit_domain(
        &self,
        principal: &mut Principal,
        host: &str,
        patch: &DomainPatch,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<DomainInfo, Problem> {
        principal.authorize(Action::EditDomain)?;
        let id = self.existing_domain(principal, host).await?;
        let old = principal.index.domain(id).clone();
        let new = old.patched(patch)?;
        // A new host takes its visitors away from the default domain.
        if !new.hosts().eq(old.hosts()) {
            principal.check_cluster_wide()?;
        }
        let form = || Form::domain(principal.key.domain, Some(host), serde_json::json!(patch));
        let retry = principal.retry(idempotency_key, None, form);
        let base_url_chosen = patch.base_url.is_some();
        self.store_domain(MetaOp::ReplaceDomain { old, new, base_url_chosen }, retry).await
    }

    /// The domain that a call is about. An unknown one is "not found", and not a bad argument.
    async fn existing_domain(
        &self,
        principal: &mut Principal,
        host: &str,
    ) -> Result<DomainId, Problem> {
        principal.refresh(&self.directory).await?;
        principal.domain(&self.directory, Some(host)).await.map_err(|problem| {
            if problem.is(Cause::UnknownDomain) {
                Cause::NotFound.because(problem.detail)
            } else {
                problem
            }
        })
    }

    /// A router that does not know a host yet answers for it with the default domain's links. So
    /// this returns only when every router has the change, or has lapsed.
    async fn store_domain(&self, op: MetaOp, retry: Option<Retry>) -> Result<DomainInfo, Problem> {
        match self.cluster.write_meta(op, retry).await? {
            Outcome::Domain(domain) => {
                self.cluster.await_routers().await;
                Ok(info(&domain, self.totals_if_available().await.as_ref()))
            }
            _ => Err(unexpected()),
        }
    }

    /// While a shard cannot be asked, domains are described without their usage.
    async fn totals_if_available(&self) -> Option<Totals> {
        Totals::fetch(&self.cluster).await.ok()
    }
}
