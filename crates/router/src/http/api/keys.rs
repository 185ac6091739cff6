//! The calls on API keys.

use axum::body::Body;
use hyper::StatusCode;
use linkraft_core::api::{CreatedKey, KeyId, KeyInfo, Keys, NewKey};

use super::request::{ApiRequest, NoQuery, Reply};
use crate::http::response::{json, no_content, ok};
use crate::service::Action;

/// Add a key
#[utoipa::path(post, path = "/api/v1/keys", operation_id = "addKey", request_body = NewKey, responses(
    (status = 201, description = "The key, with its secret", body = CreatedKey),
))]
pub async fn add(request: ApiRequest, body: Body) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::ManageKeys).await?;
    let (new_key, key) = (request.json(body).await?, request.idempotency_key()?);
    let created = request.service().add_key(&mut principal, &new_key, key.as_ref()).await?;
    Ok(json(StatusCode::CREATED, &created))
}

/// List the keys
#[utoipa::path(get, path = "/api/v1/keys", operation_id = "listKeys", responses(
    (status = 200, description = "The keys that are not revoked", body = Keys),
))]
pub async fn list(request: ApiRequest) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::ManageKeys).await?;
    Ok(ok(&Keys { keys: request.service().list_keys(&mut principal).await? }))
}

/// Revoke a key
#[utoipa::path(delete, path = "/api/v1/keys/{id}", operation_id = "revokeKey", params(("id" = KeyId, Path)), responses(
    (status = 204, description = "It stops working on every connected router within a second"),
))]
pub async fn revoke(request: ApiRequest) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::ManageKeys).await?;
    let (id, key) = (request.path_segment(1), request.idempotency_key()?);
    request.service().revoke_key(&mut principal, &id, key.as_ref()).await?;
    Ok(no_content())
}

/// Describe the calling key
#[utoipa::path(get, path = "/api/v1/me", operation_id = "getOwnKey", responses(
    (status = 200, description = "The key", body = KeyInfo),
))]
pub async fn me(request: ApiRequest) -> Reply {
    let (principal, NoQuery {}) = request.admit(Action::DescribeSelf).await?;
    Ok(ok(&request.service().own_key(&principal)?))
}
