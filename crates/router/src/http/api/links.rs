//! The calls on links.

use axum::body::Body;
use axum::response::Response;
use hyper::header::{ETAG, HeaderValue, IF_MATCH};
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
use crate::http::response::{json, no_content, ok, problem};
use crate::service::{Action, Created, EditConditions, Found, LinkName, Made};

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
pub struct GetQuery {
    /// Left out, the key's own domain, else `default`.
    domain: Option<String>,
    /// Answer with the tombstone of a deleted link, in place of 410.
    deleted: Option<bool>,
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

/// The header that makes a change conditional.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
struct IfMatch {
    /// The ETag that the link, or its tombstone, must have. Otherwise the answer is 412.
    #[param(rename = "If-Match", value_type = Option<String>, nullable = false)]
    versions: Option<Vec<u64>>,
}

impl IfMatch {
    /// A tag that is not one of ours matches no version.
    fn of(headers: &HeaderMap) -> Self {
        let lines = headers.get_all(IF_MATCH).iter().map(HeaderValue::as_bytes);
        let tags: Vec<&[u8]> = lines
            .flat_map(|line| line.split(|&byte| byte == b','))
            .map(<[u8]>::trim_ascii)
            .collect();
        // Proxies that compress a response mark its tag as weak.
        let version = |tag: &&[u8]| {
            str::from_utf8(tag).ok()?.trim_start_matches("W/").trim_matches('"').parse().ok()
        };
        let allows_any = matches!(tags[..], [] | [b"*"]);
        Self { versions: (!allows_any).then(|| tags.iter().filter_map(version).collect()) }
    }
}

fn with_etag(mut response: Response, version: u64) -> Response {
    response.headers_mut().extend(format!("\"{version}\"").try_into().map(|tag| (ETAG, tag)));
    response
}

fn link_reply(status: StatusCode, link: &Link) -> Response {
    with_etag(json(status, link), link.version)
}

fn status_of(made: Made) -> StatusCode {
    if made == Made::Now { StatusCode::CREATED } else { StatusCode::OK }
}

fn batch_result(result: Result<Created, Problem>) -> BatchResult {
    let replayed = result.as_ref().is_ok_and(|created| created.made == Made::ByEarlierAttempt);
    let (status, link, error) = match result {
        Ok(Created { link, made }) => (status_of(made).as_u16(), Some(link), None),
        Err(problem) => (problem.status, None, Some(problem)),
    };
    BatchResult { status, link, replayed, error }
}

fn change_reply(link: Option<Link>) -> Response {
    link.map_or_else(no_content, |link| link_reply(StatusCode::OK, &link))
}

/// Make a link
#[utoipa::path(post, path = "/api/v1/links", operation_id = "createLink", request_body = NewLink, responses(
    (status = 201, description = "The new link", body = Link),
    (status = 200, description = "The link existed already", body = Link,
        headers(("Idempotent-Replayed" = bool, description = "True if an earlier attempt with this Idempotency-Key made it"))),
))]
pub async fn create(request: ApiRequest, body: Body) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::WriteLinks).await?;
    let new_link: NewLink = request.json(body).await?;
    let key = request.idempotency_key()?;
    let created = request.service().create_link(&mut principal, &new_link, key.as_ref()).await?;
    let mut response = link_reply(status_of(created.made), &created.link);
    if created.made == Made::ByEarlierAttempt {
        response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    }
    Ok(response)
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
#[utoipa::path(get, path = "/api/v1/links/{code}", operation_id = "getLink", params(("code" = String, Path), GetQuery), responses(
    (status = 200, description = "The link", body = Link, headers(("ETag" = String, description = "Its version"))),
    (status = 410, description = "The link is deleted", body = Problem, content_type = "application/problem+json",
        headers(("ETag" = String, description = "The version of its tombstone"))),
))]
pub async fn get(request: ApiRequest) -> Reply {
    let (mut principal, GetQuery { domain, deleted }) = request.admit(Action::ReadLinks).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    Ok(match request.service().find_link(&mut principal, name).await? {
        Found::Link(link) => link_reply(StatusCode::OK, &link),
        Found::Tombstone { link, .. } if deleted == Some(true) => link_reply(StatusCode::OK, &link),
        Found::Tombstone { link, problem: gone } => with_etag(problem(&gone), link.version),
    })
}

/// Change a link
#[utoipa::path(patch, path = "/api/v1/links/{code}", operation_id = "editLink", request_body = LinkPatch,
    params(("code" = String, Path), EditQuery, IfMatch),
    responses((status = 200, description = "The link after the change", body = Link)),
)]
pub async fn edit(request: ApiRequest, body: Body) -> Reply {
    let (mut principal, EditQuery { domain, force }) = request.admit(Action::WriteLinks).await?;
    let patch: LinkPatch = request.json(body).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    let if_version = IfMatch::of(request.headers()).versions;
    let conditions = EditConditions { if_version, force: force.unwrap_or_default() };
    let key = request.idempotency_key()?;
    let edit = request.service().edit_link(&mut principal, name, &patch, conditions, key.as_ref());
    Ok(change_reply(edit.await?))
}

/// Delete a link, leaving a tombstone
#[utoipa::path(delete, path = "/api/v1/links/{code}", operation_id = "deleteLink", params(("code" = String, Path), DeleteQuery, IfMatch), responses(
    (status = 204, description = "It is deleted"),
))]
pub async fn delete(request: ApiRequest) -> Reply {
    let (mut principal, DeleteQuery { domain, purge }) = request.admit(Action::WriteLinks).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    let (purge, key) = (purge.unwrap_or_default(), request.idempotency_key()?);
    let if_version = IfMatch::of(request.headers()).versions;
    let delete =
        request.service().delete_link(&mut principal, name, purge, if_version, key.as_ref());
    Ok(change_reply(delete.await?))
}

/// Bring a deleted link back
#[utoipa::path(post, path = "/api/v1/links/{code}/undelete", operation_id = "undeleteLink", params(("code" = String, Path), InDomain, IfMatch), responses(
    (status = 200, description = "The link", body = Link),
))]
pub async fn undelete(request: ApiRequest) -> Reply {
    let (mut principal, InDomain { domain }) = request.admit(Action::WriteLinks).await?;
    let name = LinkName { domain: domain.as_deref(), code: &request.path_segment(1) };
    let (if_version, key) = (IfMatch::of(request.headers()).versions, request.idempotency_key()?);
    let undelete = request.service().undelete_link(&mut principal, name, if_version, key.as_ref());
    Ok(change_reply(undelete.await?))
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
