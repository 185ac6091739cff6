//! The calls that show and operate the cluster.

use axum::response::IntoResponse;
use hyper::StatusCode;
use linkraft_core::api::{ClusterStatus, Verification};

use super::request::{ApiRequest, NoQuery, Reply};
use crate::http::response::{bytes, ok};
use crate::service::Action;

/// Show nodes, shards and leaders
#[utoipa::path(get, path = "/api/v1/cluster", operation_id = "getCluster", responses(
    (status = 200, description = "The cluster as this router sees it", body = ClusterStatus),
))]
pub async fn status(request: ApiRequest) -> Reply {
    let (principal, NoQuery {}) = request.admit(Action::Diagnose).await?;
    Ok(ok(&request.service().cluster_status(&principal).await?))
}

/// Drain a node, or replace a dead one
#[utoipa::path(delete, path = "/api/v1/cluster/nodes/{id}", operation_id = "removeNode", params(("id" = u32, Path)), responses(
    (status = 202, description = "Its replicas are being moved, after which it is forgotten"),
))]
pub async fn remove(request: ApiRequest) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::OperateCluster).await?;
    let (id, key) = (request.path_segment(2), request.idempotency_key()?);
    request.service().remove_node(&mut principal, &id, key.as_ref()).await?;
    Ok(StatusCode::ACCEPTED.into_response())
}

/// Split a shard in two
#[utoipa::path(post, path = "/api/v1/cluster/shards/{id}/split", operation_id = "splitShard", params(("id" = u16, Path)), responses(
    (status = 202, description = "The split is waiting or under way; the cluster's status shows how far it is"),
))]
pub async fn split(request: ApiRequest) -> Reply {
    let (principal, NoQuery {}) = request.admit(Action::OperateCluster).await?;
    let (id, key) = (request.path_segment(2), request.idempotency_key()?);
    request.service().split_shard(&principal, &id, key.as_ref()).await?;
    Ok(StatusCode::ACCEPTED.into_response())
}

/// Compare the replicas' contents
#[utoipa::path(post, path = "/api/v1/cluster/verify", operation_id = "verifyCluster", responses(
    (status = 200, description = "A hash of each replica at one log index", body = Verification),
))]
pub async fn verify(request: ApiRequest) -> Reply {
    let (mut principal, NoQuery {}) = request.admit(Action::OperateCluster).await?;
    Ok(ok(&request.service().verify_cluster(&mut principal).await?))
}

pub async fn metrics(request: ApiRequest) -> Reply {
    let (principal, NoQuery {}) = request.admit(Action::Diagnose).await?;
    let text = request.service().metrics(&principal)?;
    Ok(bytes(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", text))
}
