//! Recording the hosts that imported links had, and releasing one that was recorded by mistake.

use linkraft_core::api::DomainInfo;
use linkraft_core::domain::{
    DEFAULT_ID, is_address_or_localhost, parse_host, parse_imported_hosts,
};
use linkraft_core::problem::{Cause, Problem};
use linkraft_schema::command::MetaOp;
use linkraft_schema::fingerprint::Form;

use super::{Action, IdempotencyKey, Principal, Service};
use crate::shards::Totals;

impl Service {
    /// Makes `hosts` reach the domain, and keeps other domains from taking them. Either all are
    /// recorded or none. Those that the domain has already are passed over.
    pub async fn record_imported_hosts(
        &self,
        principal: &mut Principal,
        domain: &str,
        hosts: &[String],
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<DomainInfo, Problem> {
        principal.authorize(Action::WriteLinks)?;
        let hosts = parse_imported_hosts(hosts)?;
        let form = || Form::record_hosts(principal.key.domain, domain, &hosts);
        let retry = principal.retry(idempotency_key, None, form);
        let domain = self.existing_domain(principal, domain).await?;
        if !principal.may_see(Some(DEFAULT_ID)) {
            self.check_none_reaches_default(principal, &hosts).await?;
        }
        let op = MetaOp::RecordHosts { domain: domain.id, hosts };
        let outcome = self.change_domains(Ok(op), retry).await.map_err(|problem| {
            if problem.is(Cause::Conflict) { problem.at("hosts") } else { problem }
        })?;
        self.describe_change(principal, outcome).await
    }

    /// A key that is tied to another domain must not draw away the default domain's visitors.
    async fn check_none_reaches_default(
        &self,
        principal: &Principal,
        hosts: &[String],
    ) -> Result<(), Problem> {
        let index = &principal.index;
        let catches_visits = index.domain(DEFAULT_ID).catch_all
            && Totals::fetch(&self.cluster).await?.links(DEFAULT_ID) > 0;
        let reaches_default = |host: &&String| {
            index.by_host(host).is_none() && (catches_visits || is_address_or_localhost(host))
        };
        let Some(host) = hosts.iter().find(reaches_default) else { return Ok(()) };
        let detail = format!(
            "visits to {host} reach the default domain, and this key is tied to another; use a key for all domains, or have an admin make {host} an alias"
        );
        Err(Cause::Forbidden.because(detail).at("hosts"))
    }

    /// Frees a recorded host. Without `force`, the domain must never have had a link.
    pub async fn release_imported_host(
        &self,
        principal: &mut Principal,
        domain: &str,
        host: &str,
        force: bool,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<(), Problem> {
        principal.authorize(Action::RemoveDomain)?;
        let retry = principal.retry(idempotency_key, None, || Form::release_host(domain, host));
        let op = self.plan_release(principal, domain, host, force).await;
        self.change_domains(op, retry).await.map(drop)
    }

    async fn plan_release(
        &self,
        principal: &mut Principal,
        domain: &str,
        host: &str,
        force: bool,
    ) -> Result<MetaOp, Problem> {
        let host = parse_host(host)?;
        let old = self.existing_domain(principal, domain).await?;
        let mut new = old.clone();
        new.imported_hosts.retain(|recorded| *recorded != host);
        if new == old {
            let detail = format!("{host} is not an imported host of the domain {}", old.name);
            return Err(Cause::NotFound.because(detail));
        }
        if !force && new.hosts().all(|kept| kept != host) {
            new.generation = self.shards.fences.raise(&old).await?.ok_or_else(|| {
                Cause::Conflict.because(format!(
                    "the domain {} has links, whose short URLs under {host} could then fail or lead to other pages; if none is in use, release it with force",
                    old.name
                ))
            })?;
        }
        Ok(MetaOp::ReplaceDomain { old, new, base_url_chosen: None })
    }
}
