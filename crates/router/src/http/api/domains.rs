//! The calls on domains.

use axum::body::Body;
use hyper::StatusCode;
use linkraft_core::api::{DomainInfo, DomainPatch, Domains, NewDomain};

use super::request::{ApiRequest, NoQuery, Reply};
use crate::http::response::{json, ok};
use crate::service::Action;

/// Add a domain
#[utoipa::path(post, path = "/api/v1/domains", operation_id = "addDomain", request_body = NewDomain, responses(
    (status = 201, description = "The domain, which every router now knows", body = DomainInfo),
))]
pub async fn add(request: ApiRequest, body: Body) -> Reply {
    let (principal, NoQuery {}) = request.admit(Action::AddDomain).await?;
    let (new_domain, key) = (request.json(body).await?, request.idempotency_key()?);
    let domain = request.service().add_domain(&principal, &new_domain, key.as_ref()).await?;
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
