//! The calls on links.

use axum::body::Body;
use axum::response::Response;
use hyper::header::{ETAG, IF_MATCH};
use hyper::{HeaderMap, StatusCode};
use linkraft_core::api::{
    Batch, BatchResult, BatchResults, Link, LinkPatch, ListQuery, NewLink, Page, Stats,
};
use linkraft_core::limits;
use linkraft_core::problem::Problem;
use serde::Deserialize;
use utoipa::IntoParams;

use super::body::{self, RawBatch};
use super::request::{ApiRequest, NoQuery, Reply};
use crate::http::response::{json, no_content, ok};
use crate::service::{Action, Created, EditConditions, LinkName};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct InDomain {
    /// Left out, the key's own domain, else `default`.
    domain: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EditQuery {
    /// Left out, the key's own domain, else `default`.
    domain: Option<String>,
    /// Change the URL even of a shared link.
    force: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeleteQuery {
    /// Left out, the key's own domain, else `default`.
    domain: Option<String>,
    /// Keep nothing but the code. It needs an admin key, and is final.
    purge: Option<bool>,
}

fn link_reply(status: StatusCode, link: &Link) -> Response {
    let mut response = json(status, link);
    response
        .headers_mut()
        .extend(format!("\"{}\"", link.version).try_into().map(|version| (ETAG, version)));
    response
}

fn status_of(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

fn batch_result(result: Result<Created, Problem>) -> BatchResult {
    match result {
        Ok(Created { link, is_new }) => {
            BatchResult { status: status_of(is_new).as_u16(), link: Some(link), error: None }
        }
        Err(problem) => BatchResult { status: problem.status, link: None, error: Some(problem) },
    }
}

fn change_reply(link: Option<Link>) -> Response {
    link.map_or_else(no_content, |link| link_reply(StatusCode::OK, &link))
}

/// The versions that `If-Match` allows. A tag that is not one of ours matches none.
fn allowed_versions(headers: &HeaderMap) -> Option<Vec<u64>> {
    let header = String::from_utf8_lossy(headers.get(IF_MATCH)?.as_bytes());
    // Proxies that compress a response mark its tag as weak.
    let version = |tag: &str| tag.trim().trim_start_matches("W/").trim_matches('"').parse().ok();
    (header.trim() != "*").then(|| header.split(',').filter_map(version).collect())
}

/// Make a link
#[utoipa::path(post, path = "/api/v1/links", operation_id = "createLink", request_body = NewLink, responses(
    (status = 201, description = "The new link", body = Link),
    (status = 200, description = "The link existed already", body = Link),
))]
pub async fn create(request: ApiRequest, body: Body) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::WriteLinks).await?;
    let new_link: NewLink = request.json(body).await?;
    let key = request.idempotency_key()?;
    let created = request.service().create_link(&mut principal, &new_link, key.as_ref()).await?;
    Ok(link_reply(status_of(created.is_new), &created.link))
}

/// Make up to 10,000 links
#[utoipa::path(post, path = "/api/v1/links/batch", operation_id = "createLinks", request_body = Batch, responses(
    (status = 200, description = "A result for each item, in order", body = BatchResults),
))]
pub async fn batch(request: ApiRequest, body: Body) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::WriteLinks).await?;
    let body = request.bodies().read(body, limits::BATCH_BODY_BYTES).await?;
    let _permit = request.bodies().admit_batch(&body).await?;
    let items = body::parse::<RawBatch<'_>>(&body.bytes)?.into_items();
    let key = request.idempotency_key()?;
    let results = request.service().create_links(&mut principal, items, key.as_ref()).await?;
    Ok(ok(&BatchResults { results: results.into_iter().map(batch_result).collect() }))
}

/// List links, newest first
#[utoipa::path(get, path = "/api/v1/links", operation_id = "listLinks", params(ListQuery), responses(
    (status = 200, description = "One page", body = Page),
))]
pub async fn list(request: ApiRequest) -> Reply {
    let (mut principal, query) = request.admit::<ListQuery>(Action::ReadLinks).await?;
    Ok(ok(&request.service().list_links(&mut principal, query).await?))
}

/// Read a link
#[utoipa::path(get, path = "/api/v1/links/{code}", operation_id = "getLink", params(("code" = String, Path), InDomain), responses(
    (status = 200, description = "The link", body = Link, headers(("ETag" = String, description = "Its version"))),
))]
pub async fn get(request: ApiRequest) -> Reply {
    let (mut principal, InDomain { domain }) = request.admit(Action::ReadLinks).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    Ok(link_reply(StatusCode::OK, &request.service().link(&mut principal, name).await?))
}

/// Change a link
#[utoipa::path(patch, path = "/api/v1/links/{code}", operation_id = "editLink", request_body = LinkPatch,
    params(("code" = String, Path), EditQuery, ("If-Match" = Option<String>, Header, nullable = false, description = "The ETag that the link must have")),
    responses((status = 200, description = "The link after the change", body = Link)),
)]
pub async fn edit(request: ApiRequest, body: Body) -> Reply {
    let (mut principal, EditQuery { domain, force }) = request.admit(Action::WriteLinks).await?;
    let patch: LinkPatch = request.json(body).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    let if_version = allowed_versions(request.headers());
    let conditions = EditConditions { if_version, force: force.unwrap_or_default() };
    let key = request.idempotency_key()?;
    let edit = request.service().edit_link(&mut principal, name, &patch, conditions, key.as_ref());
    Ok(change_reply(edit.await?))
}

/// Delete a link, leaving a tombstone
#[utoipa::path(delete, path = "/api/v1/links/{code}", operation_id = "deleteLink", params(("code" = String, Path), DeleteQuery), responses(
    (status = 204, description = "It is deleted"),
))]
pub async fn delete(request: ApiRequest) -> Reply {
    let (mut principal, DeleteQuery { domain, purge }) = request.admit(Action::WriteLinks).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    let (purge, key) = (purge.unwrap_or_default(), request.idempotency_key()?);
    Ok(change_reply(
        request.service().delete_link(&mut principal, name, purge, key.as_ref()).await?,
    ))
}

/// Bring a deleted link back
#[utoipa::path(post, path = "/api/v1/links/{code}/undelete", operation_id = "undeleteLink", params(("code" = String, Path), InDomain), responses(
    (status = 200, description = "The link", body = Link),
))]
pub async fn undelete(request: ApiRequest) -> Reply {
    let (mut principal, InDomain { domain }) = request.admit(Action::WriteLinks).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    let key = request.idempotency_key()?;
    Ok(change_reply(request.service().undelete_link(&mut principal, name, key.as_ref()).await?))
}

/// Read a link's clicks
#[utoipa::path(get, path = "/api/v1/links/{code}/stats", operation_id = "getStats", params(("code" = String, Path), InDomain), responses(
    (status = 200, description = "Its statistics", body = Stats),
))]
pub async fn stats(request: ApiRequest) -> Reply {
    let (mut principal, InDomain { domain }) = request.admit(Action::ReadLinks).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    Ok(ok(&request.service().link_stats(&mut principal, name).await?))
}

#[cfg(feature = "next-format")]
pub async fn annotate(request: ApiRequest, body: Body) -> Reply {
    #[derive(Deserialize)]
    struct Note {
        note: String,
    }
    let (mut principal, InDomain { domain }) = request.admit(Action::WriteLinks).await?;
    let Note { note } = request.json(body).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    Ok(ok(&request.service().annotate_link(&mut principal, name, note).await?))
}
