//! The calls on domains.

use linkraft_cluster::unexpected;
use linkraft_core::api::{DomainInfo, DomainPatch, NewDomain};
use linkraft_core::domain::{DEFAULT_ID, Domain, parse_host, without_port};
use linkraft_core::preset::Strategy;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::time::Time;
use linkraft_schema::command::{Chooser, MetaOp, Op, Retry};
use linkraft_schema::directory::Group;
use linkraft_schema::fingerprint::Form;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::Rejection;

use super::chains::Links;
use super::domain_checks::{check_root_url, takeover};
use super::{Action, IdempotencyKey, Principal, Service};
use crate::codes::{sample_code, usage_of};
use crate::shards::Totals;

fn info(domain: &Domain, totals: Option<&Totals>) -> DomainInfo {
    DomainInfo {
        host: domain.name.clone(),
        aliases: domain.aliases.clone(),
        imported_hosts: domain.imported_hosts.clone(),
        catch_all: domain.catch_all,
        base_url: domain.base_url.clone(),
        root_url: domain.root_url.clone(),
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
        takes_over: None,
    }
}

impl Service {
    /// Returns once every router knows the domain.
    pub async fn add_domain(
        &self,
        principal: &mut Principal,
        request: &NewDomain,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<DomainInfo, Problem> {
        principal.authorize(Action::AddDomain)?;
        principal.refresh(&self.directory).await?;
        let domain = principal.index.domain(DEFAULT_ID).sibling(request, Time::now());
        let links = Links::stored(&principal.index, &self.shards);
        let op = match domain {
            Ok(domain) => check_root_url(links, &domain).await.map(|()| MetaOp::AddDomain(domain)),
            Err(problem) => Err(problem),
        };
        let form = || Form::domain(principal.key.domain, None, serde_json::json!(request));
        let retry = principal.retry(idempotency_key, None, form);
        let outcome = self.change_domains(op, retry).await?;
        self.describe_change(principal, outcome).await
    }

    /// The domains that the principal may see.
    pub async fn list_domains(
        &self,
        principal: &mut Principal,
    ) -> Result<Vec<DomainInfo>, Problem> {
        principal.authorize(Action::ReadDomains)?;
        principal.refresh(&self.directory).await?;
        let totals = self.totals_if_available().await;
        let domains = principal.index.directory.catalog.domains.live();
        let visible = domains.filter(|domain| principal.may_see(Some(domain.id)));
        Ok(visible.map(|domain| info(domain, totals.as_ref())).collect())
    }

    pub async fn domain(
        &self,
        principal: &mut Principal,
        host: &str,
    ) -> Result<DomainInfo, Problem> {
        principal.authorize(Action::ReadDomains)?;
        let domain = self.existing_domain(principal, host).await?;
        Ok(info(&domain, self.totals_if_available().await.as_ref()))
    }

    pub async fn edit_domain(
        &self,
        principal: &mut Principal,
        host: &str,
        patch: &DomainPatch,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<DomainInfo, Problem> {
        principal.authorize(Action::EditDomain)?;
        let form = || Form::domain(principal.key.domain, Some(host), serde_json::json!(patch));
        let retry = principal.retry(idempotency_key, None, form);
        let op = self.plan_edit(principal, host, patch).await;
        let outcome = self.change_domains(op, retry).await?;
        self.describe_change(principal, outcome).await
    }

    async fn plan_edit(
        &self,
        principal: &mut Principal,
        host: &str,
        patch: &DomainPatch,
    ) -> Result<MetaOp, Problem> {
        let old = self.existing_domain(principal, host).await?;
        let mut new = old.patched(patch, Time::now())?;
        // These move visitors between domains.
        if !new.hosts().eq(old.hosts()) || new.catch_all != old.catch_all {
            principal.check_cluster_wide()?;
        }
        check_root_url(Links::stored(&principal.index, &self.shards), &new).await?;
        let keeps_links = old.check_keeps_links(&new);
        if keeps_links.is_err() || new.base_path() != old.base_path() {
            match self.shards.fences.raise(&old).await? {
                Some(generation) => (new.generation, new.former_paths) = (generation, Vec::new()),
                None => {
                    keeps_links?;
                    self.cluster.check_no_code_is_hidden(&old, &new).await?;
                }
            }
        }
        let base_url_chosen = patch.base_url.as_ref().map(|_| Chooser::Edit);
        Ok(MetaOp::ReplaceDomain { old, new, base_url_chosen })
    }

    /// Removes a domain that has never had a link, and revokes the keys that are tied to it.
    pub async fn remove_domain(
        &self,
        principal: &mut Principal,
        host: &str,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<(), Problem> {
        principal.authorize(Action::RemoveDomain)?;
        let retry = principal.retry(idempotency_key, None, || Form::remove_domain(host));
        let op = self.plan_removal(principal, host).await;
        self.change_domains(op, retry).await.map(drop)
    }

    async fn plan_removal(&self, principal: &mut Principal, host: &str) -> Result<MetaOp, Problem> {
        let old = self.existing_domain(principal, host).await?;
        if old.id == DEFAULT_ID {
            return Err(Cause::Conflict.because(
                "the default domain cannot be removed; until it has a link, any of its settings can be changed",
            ));
        }
        if parse_host(without_port(host)).ok().as_ref() != Some(&old.name) {
            return Err(Cause::Conflict.because(format!(
                "that is only another host of the domain {0}; edit {0} to drop it, or remove {0}",
                old.name
            )));
        }
        match self.shards.fences.raise(&old).await? {
            Some(_) => Ok(MetaOp::RemoveDomain(old)),
            None => Err(Rejection::DomainHasLinks.into()),
        }
    }

    /// The domain that a call is about. An unknown one is "not found", and not a bad argument.
    pub(super) async fn existing_domain(
        &self,
        principal: &mut Principal,
        host: &str,
    ) -> Result<Domain, Problem> {
        principal.refresh(&self.directory).await?;
        match principal.domain(&self.directory, Some(host)).await {
            Ok(id) => Ok(principal.index.domain(id).clone()),
            Err(problem) if problem.is(Cause::UnknownDomain) => {
                Err(Cause::NotFound.because(problem.detail))
            }
            Err(problem) => Err(problem),
        }
    }

    /// Makes a change that passed its checks. One that did not may be a retry which fails them
    /// because its first attempt took effect, and that gets its first answer.
    ///
    /// A router that does not know of the change could answer for a host with another domain's links.
    /// So this returns only when every router has it, or has lapsed.
    pub(super) async fn change_domains(
        &self,
        op: Result<MetaOp, Problem>,
        retry: Option<Retry>,
    ) -> Result<Outcome, Problem> {
        let outcome = match (op, retry) {
            (Ok(op), _) => self.cluster.write_meta(op, retry).await?,
            (Err(problem), Some(retry)) if problem.status < 500 => {
                match self.cluster.write_one(Group::META, Op::Recall(retry)).await? {
                    Outcome::Unclaimed => return Err(problem),
                    first => first,
                }
            }
            (Err(problem), _) => return Err(problem),
        };
        self.cluster.await_routers().await;
        Ok(outcome)
    }

    /// The answer to a change. The principal's version of the directory is from before it.
    pub(super) async fn describe_change(
        &self,
        principal: &Principal,
        outcome: Outcome,
    ) -> Result<DomainInfo, Problem> {
        let Outcome::Domain(domain) = outcome else { return Err(unexpected()) };
        let totals = self.totals_if_available().await;
        let takes_over = takeover(&principal.index, &domain, totals.as_ref());
        Ok(DomainInfo { takes_over, ..info(&domain, totals.as_ref()) })
    }

    /// While a shard cannot be asked, domains are described without their usage.
    async fn totals_if_available(&self) -> Option<Totals> {
        Totals::fetch(&self.cluster).await.ok()
    }
}
