//! The calls on domains.

use axum::body::Body;
use hyper::StatusCode;
use linkraft_core::api::{DomainInfo, DomainPatch, Domains, ImportedHosts, NewDomain};
use serde::Deserialize;
use utoipa::IntoParams;

use super::request::{ApiRequest, NoQuery, Reply};
use crate::http::response::{json, no_content, ok};
use crate::service::Action;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Release {
    /// Release it although the domain has links, whose short URLs under this host may then fail.
    force: Option<bool>,
}

/// Add a domain
#[utoipa::path(post, path = "/api/v1/domains", operation_id = "addDomain", request_body = NewDomain, responses(
    (status = 201, description = "The domain, which every router now knows", body = DomainInfo),
))]
pub async fn add(request: ApiRequest, body: Body) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::AddDomain).await?;
    let (new_domain, key) = (request.json(body).await?, request.idempotency_key()?);
    let domain = request.service().add_domain(&mut principal, &new_domain, key.as_ref()).await?;
    Ok(json(StatusCode::CREATED, &domain))
}

/// List the domains
#[utoipa::path(get, path = "/api/v1/domains", operation_id = "listDomains", responses(
    (status = 200, description = "The domains that the key may see", body = Domains),
))]
pub async fn list(request: ApiRequest) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::ReadDomains).await?;
    Ok(ok(&Domains { domains: request.service().list_domains(&mut principal).await? }))
}

/// Read a domain
#[utoipa::path(get, path = "/api/v1/domains/{host}", operation_id = "getDomain", params(("host" = String, Path)), responses(
    (status = 200, description = "The domain", body = DomainInfo),
))]
pub async fn get(request: ApiRequest) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::ReadDomains).await?;
    Ok(ok(&request.service().domain(&mut principal, &request.path_segment(1)).await?))
}

/// Change a domain
#[utoipa::path(patch, path = "/api/v1/domains/{host}", operation_id = "editDomain", params(("host" = String, Path)), request_body = DomainPatch, responses(
    (status = 200, description = "The domain after the change", body = DomainInfo),
))]
pub async fn edit(request: ApiRequest, body: Body) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::EditDomain).await?;
    let patch: DomainPatch = request.json(body).await?;
    let (host, key) = (request.path_segment(1), request.idempotency_key()?);
    Ok(ok(&request.service().edit_domain(&mut principal, &host, &patch, key.as_ref()).await?))
}

/// Remove a domain that has never had a link
#[utoipa::path(delete, path = "/api/v1/domains/{host}", operation_id = "removeDomain", params(("host" = String, Path)), responses(
    (status = 204, description = "The domain is gone, and the keys that were tied to it are revoked"),
))]
pub async fn remove(request: ApiRequest) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::RemoveDomain).await?;
    let (host, key) = (request.path_segment(1), request.idempotency_key()?);
    request.service().remove_domain(&mut principal, &host, key.as_ref()).await?;
    Ok(no_content())
}

/// Record the hosts that imported links had
#[utoipa::path(post, path = "/api/v1/domains/{host}/imported-hosts", operation_id = "recordImportedHosts", params(("host" = String, Path)), request_body = ImportedHosts, responses(
    (status = 200, description = "The domain, which every router now serves under those hosts too", body = DomainInfo),
))]
pub async fn record_hosts(request: ApiRequest, body: Body) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::WriteLinks).await?;
    let ImportedHosts { hosts } = request.json(body).await?;
    let (domain, key) = (request.path_segment(1), request.idempotency_key()?);
    let service = request.service();
    Ok(ok(&service.record_imported_hosts(&mut principal, &domain, &hosts, key.as_ref()).await?))
}

/// Release an imported host
#[utoipa::path(delete, path = "/api/v1/domains/{host}/imported-hosts/{imported}", operation_id = "releaseImportedHost", params(("host" = String, Path), ("imported" = String, Path), Release), responses(
    (status = 204, description = "Another domain can now take the host"),
))]
pub async fn release_host(request: ApiRequest) -> Reply {
    let (mut principal, Release { force }) = request.admit(Action::RemoveDomain).await?;
    let (domain, host) = (request.path_segment(1), request.path_segment(3));
    let (force, key) = (force.unwrap_or_default(), request.idempotency_key()?);
    let service = request.service();
    service.release_imported_host(&mut principal, &domain, &host, force, key.as_ref()).await?;
    Ok(no_content())
}
