//! Routes for the actions of analysts and operators. Each response has the revision that includes the action's effect.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::{ApiError, ApiResult, JsonResult, OPENAPI_HELP, run_blocking};
use super::state::SharedState;
use crate::error::Result;
use crate::{ModelUpdate, Service, Verdict};

/// Ignores `Content-Type`, because `curl --data` labels every body as a form.
fn parse_body<T: DeserializeOwned>(body: &[u8]) -> ApiResult<T> {
    serde_json::from_slice(body)
        .map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"), OPENAPI_HELP))
}

/// Runs `action` on a blocking thread, and responds with its result.
async fn run_action<T: Send + 'static>(
    State(app_state): SharedState,
    action: impl FnOnce(&Service) -> Result<T> + Send + 'static,
) -> JsonResult<T> {
    run_blocking(move || action(&app_state.service).map(Json)).await
}

#[derive(Serialize, ToSchema)]
#[schema(as = Done)]
pub(super) struct RevisionResponse {
    revision: u64,
}

/// Runs an action that has no result of its own.
async fn run_update(
    app_state: SharedState,
    update: impl FnOnce(&Service) -> Result<()> + Send + 'static,
) -> JsonResult<RevisionResponse> {
    run_action(app_state, |service| update(service).map(|()| RevisionResponse { revision: service.revision() })).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct VerdictRequest {
    /// The node's id
    node: String,
    verdict: Verdict,
}

#[derive(Serialize, ToSchema)]
pub(super) struct VerdictResponse {
    /// The id of the stored event
    id: String,
    revision: u64,
}

/// Record a verdict on a node, at the current time
#[utoipa::path(post, path = "/api/v1/verdicts", operation_id = "recordVerdict", request_body = VerdictRequest,
    responses((status = OK, body = VerdictResponse)))]
pub(super) async fn record_verdict(app_state: SharedState, body: Bytes) -> JsonResult<VerdictResponse> {
    let VerdictRequest { node, verdict } = parse_body(&body)?;
    run_action(app_state, move |service| {
        Ok(VerdictResponse { id: service.record_verdict(&node, verdict)?.to_string(), revision: service.revision() })
    })
    .await
}

/// Stop counting an event
#[utoipa::path(post, path = "/api/v1/entries/{id}/withdraw", operation_id = "withdrawEntry",
    params(("id" = String, Path)), responses((status = OK, body = RevisionResponse)))]
pub(super) async fn withdraw_entry(app_state: SharedState, Path(id): Path<String>) -> JsonResult<RevisionResponse> {
    run_update(app_state, move |service| service.set_withdrawn(id.parse()?, true)).await
}

/// Count a withdrawn event again
#[utoipa::path(post, path = "/api/v1/entries/{id}/restore", operation_id = "restoreEntry",
    params(("id" = String, Path)), responses((status = OK, body = RevisionResponse)))]
pub(super) async fn restore_entry(app_state: SharedState, Path(id): Path<String>) -> JsonResult<RevisionResponse> {
    run_update(app_state, move |service| service.set_withdrawn(id.parse()?, false)).await
}

#[derive(Deserialize, ToSchema)]
struct CloseFlagRequest {
    /// The node's id
    node: String,
}

/// Close the flag of a node that is no longer likely to be compromised
#[utoipa::path(post, path = "/api/v1/flags/close", operation_id = "closeFlag", request_body = CloseFlagRequest,
    responses((status = OK, body = RevisionResponse)))]
pub(super) async fn close_flag(app_state: SharedState, body: Bytes) -> JsonResult<RevisionResponse> {
    let CloseFlagRequest { node } = parse_body(&body)?;
    // The snapshot may not yet include the verdict that lowered the probability.
    run_update(app_state, move |service| service.wait_until_current().and_then(|_| service.close_flag(&node))).await
}

#[derive(Deserialize, ToSchema)]
struct RemoveSourceRequest {
    /// The source's name, as in the status
    name: String,
}

/// Stop waiting for a retired source
#[utoipa::path(post, path = "/api/v1/sources/forget", operation_id = "forgetSource", request_body = RemoveSourceRequest,
    responses((status = OK, body = RevisionResponse)))]
pub(super) async fn remove_source(app_state: SharedState, body: Bytes) -> JsonResult<RevisionResponse> {
    let RemoveSourceRequest { name } = parse_body(&body)?;
    run_update(app_state, move |service| service.remove_source(&name)).await
}

#[derive(Serialize, ToSchema)]
pub(super) struct ReplayResponse {
    /// False if the newest model already applied to the whole history
    changed: bool,
    revision: u64,
}

/// Recompute the retained history with the newest model
#[utoipa::path(post, path = "/api/v1/replay", operation_id = "replay", responses((status = OK, body = ReplayResponse)))]
pub(super) async fn replay_history(app_state: SharedState) -> JsonResult<ReplayResponse> {
    run_action(app_state, |service| {
        let changed = service.replay_history()? != ModelUpdate::Unchanged;
        Ok(ReplayResponse { changed, revision: service.revision() })
    })
    .await
}

#[derive(Serialize, ToSchema)]
pub(super) struct CompactResponse {
    /// The number of events removed
    compacted: u64,
    revision: u64,
}

/// Compact the events that are older than the retention, or than 90 days if none is set
#[utoipa::path(post, path = "/api/v1/compact", operation_id = "compact",
    responses((status = OK, body = CompactResponse)))]
pub(super) async fn compact_store(app_state: SharedState) -> JsonResult<CompactResponse> {
    let compact =
        |service: &Service| Ok(CompactResponse { compacted: service.compact()?, revision: service.revision() });
    run_action(app_state, compact).await
}

#[derive(Serialize, ToSchema)]
pub(super) struct BackupResponse {
    /// The path of the copy
    path: String,
    revision: u64,
}

/// Copy the store to backup.db in the data directory
#[utoipa::path(post, path = "/api/v1/backup", operation_id = "backUp", responses((status = OK, body = BackupResponse)))]
pub(super) async fn create_backup(app_state: SharedState) -> JsonResult<BackupResponse> {
    run_action(app_state, |service| {
        Ok(BackupResponse { path: service.create_backup()?.display().to_string(), revision: service.revision() })
    })
    .await
}
