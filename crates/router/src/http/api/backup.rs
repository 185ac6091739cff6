//! The calls that take and restore a backup.

use axum::body::Body;
use hyper::StatusCode;
use linkraft_core::api::RestoreStarted;
use linkraft_core::limits;
use serde::Deserialize;
use utoipa::IntoParams;

use super::request::{ApiRequest, NoQuery, Reply};
use crate::http::response::{bytes, no_content, ok};
use crate::service::Action;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OfBackup {
    /// From the answer to the first step.
    backup: String,
}

/// Download a backup
#[utoipa::path(get, path = "/api/v1/backup", operation_id = "getBackup", responses(
    (status = 200, description = "Every write acknowledged before the call, streamed", content(("application/octet-stream"))),
))]
pub async fn save(request: ApiRequest) -> Reply {
    let (principal, NoQuery {}) = request.admit(Action::Backup).await?;
    let stream = request.service().backup(&principal).await?;
    Ok(bytes(StatusCode::OK, "application/octet-stream", Body::from_stream(stream)))
}

/// Say what a restore would do
#[utoipa::path(post, path = "/api/v1/restore/plan", operation_id = "planRestore",
    request_body(description = "The payload of the backup's directory frame", content(("application/octet-stream"))),
    responses((status = 200, description = "What beginning it would answer; nothing has changed", body = RestoreStarted)),
)]
pub async fn plan_restore(request: ApiRequest, body: Body) -> Reply {
    let (principal, NoQuery {}) = request.admit(Action::Restore).await?;
    let payload = request.bodies().read(body, limits::BACKUP_FRAME_BYTES).await?;
    Ok(ok(&request.service().plan_restore(&principal, &payload.bytes).await?))
}

/// Begin or resume a restore
#[utoipa::path(post, path = "/api/v1/restore/begin", operation_id = "beginRestore",
    request_body(description = "The payload of the backup's directory frame", content(("application/octet-stream"))),
    responses((status = 200, description = "Every other call now gets 503 until the restore finishes", body = RestoreStarted)),
)]
pub async fn begin_restore(request: ApiRequest, body: Body) -> Reply {
    let (principal, NoQuery {}) = request.admit(Action::Restore).await?;
    let payload = request.bodies().read(body, limits::BACKUP_FRAME_BYTES).await?;
    Ok(ok(&request.service().begin_restore(&principal, &payload.bytes).await?))
}

/// Restore one frame of records
#[utoipa::path(post, path = "/api/v1/restore/records", operation_id = "restoreRecords", params(OfBackup),
    request_body(description = "The payload of a records frame", content(("application/octet-stream"))),
    responses((status = 204, description = "They are stored")),
)]
pub async fn restore_records(request: ApiRequest, body: Body) -> Reply {
    let (principal, OfBackup { backup }) = request.admit(Action::Restore).await?;
    let payload = request.bodies().read(body, limits::BACKUP_FRAME_BYTES).await?;
    request.service().restore_records(&principal, &backup, &payload.bytes).await?;
    Ok(no_content())
}

/// Finish a restore
#[utoipa::path(post, path = "/api/v1/restore/finish", operation_id = "finishRestore", params(OfBackup), responses(
    (status = 204, description = "The cluster serves again"),
))]
pub async fn finish_restore(request: ApiRequest) -> Reply {
    let (principal, OfBackup { backup }) = request.admit(Action::Restore).await?;
    request.service().finish_restore(&principal, &backup).await?;
    Ok(no_content())
}
