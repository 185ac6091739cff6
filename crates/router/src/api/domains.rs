//! The calls on domains.

use axum::body::Body;
use hyper::StatusCode;
use linkraft_cluster::unexpected;
use linkraft_core::api::{DomainInfo, DomainPatch, Domains, NewDomain, Role};
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::preset::Strategy;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::time::Time;
use linkraft_schema::command::MetaOp;
use linkraft_schema::outcome::Outcome;

use linkraft_schema::fingerprint::Form;

use super::Reply;
use super::caller::{Caller, NoQuery};
use super::reply::{json, ok};
use crate::issuer::sample_code;
use crate::usage::Totals;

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
        usage: totals.map(|totals| totals.usage(domain)),
    }
}

impl Caller {
    async fn domain_in_path(&mut self) -> Result<DomainId, Problem> {
        self.refresh().await?;
        let name = self.segment(1).into_owned();
        let missing = |problem: Problem| {
            if problem.is(Cause::UnknownDomain) {
                Cause::NotFound.because(problem.detail)
            } else {
                problem
            }
        };
        self.domain(Some(&name)).await.map_err(missing)
    }

    /// Until a router knows of a host, it answers for it with the default domain's links. So the
    /// answer waits until none can.
    async fn store_domain(
        &self,
        op: MetaOp,
        request: &impl serde::Serialize,
        status: StatusCode,
    ) -> Reply {
        let host = matches!(op, MetaOp::ReplaceDomain { .. }).then(|| self.segment(1));
        let form = || Form::domain(self.key.domain, host.as_deref(), serde_json::json!(request));
        let retry = self.own_retry(None, form)?;
        match self.router.cluster.write_meta(op, retry).await? {
            Outcome::Domain(domain) => {
                self.router.cluster.await_routers().await;
                Ok(json(status, &info(&domain, self.router.totals().await.ok().as_ref())))
            }
            _ => Err(unexpected().into()),
        }
    }
}

/// Add a domain
#[utoipa::path(post, path = "/api/v1/domains", operation_id = "addDomain", request_body = NewDomain, responses(
    (status = 201, description = "The domain, which every router now knows", body = DomainInfo),
))]
pub async fn add(caller: Caller, body: Body) -> Reply {
    let NoQuery {} = caller.needs_untied(Role::Admin)?;
    let request: NewDomain = caller.json(body).await?;
    let domain = Domain::new(DomainId::MAX, &request, Time::now())?;
    caller.store_domain(MetaOp::AddDomain(domain), &request, StatusCode::CREATED).await
}

/// List the domains
#[utoipa::path(get, path = "/api/v1/domains", operation_id = "listDomains", responses(
    (status = 200, description = "The domains that the key may see", body = Domains),
))]
pub async fn list(mut caller: Caller) -> Reply {
    let NoQuery {} = caller.needs(Role::Read)?;
    caller.refresh().await?;
    let totals = caller.router.totals().await.ok();
    let visible = caller
        .sites
        .directory
        .catalog
        .domains
        .iter()
        .filter(|domain| caller.may_see(Some(domain.id)));
    Ok(ok(&Domains { domains: visible.map(|domain| info(domain, totals.as_ref())).collect() }))
}

/// Read a domain
#[utoipa::path(get, path = "/api/v1/domains/{host}", operation_id = "getDomain", params(("host" = String, Path)), responses(
    (status = 200, description = "The domain", body = DomainInfo),
))]
pub async fn get(mut caller: Caller) -> Reply {
    let NoQuery {} = caller.needs(Role::Read)?;
    let id = caller.domain_in_path().await?;
    Ok(ok(&info(caller.sites.domain(id), caller.router.totals().await.ok().as_ref())))
}

/// Change a domain
#[utoipa::path(patch, path = "/api/v1/domains/{host}", operation_id = "editDomain", params(("host" = String, Path)), request_body = DomainPatch, responses(
    (status = 200, description = "The domain after the change", body = DomainInfo),
))]
pub async fn edit(mut caller: Caller, body: Body) -> Reply {
    let NoQuery {} = caller.needs(Role::Admin)?;
    let patch: DomainPatch = caller.json(body).await?;
    let id = caller.domain_in_path().await?;
    let old = caller.sites.domain(id).clone();
    let new = old.patched(&patch)?;
    // Taking a host takes its visitors from the default domain.
    if !new.hosts().eq(old.hosts()) {
        caller.check_untied()?;
    }
    caller
        .store_domain(
            MetaOp::ReplaceDomain { old, new, base_url_chosen: patch.base_url.is_some() },
            &patch,
            StatusCode::OK,
        )
        .await
}
