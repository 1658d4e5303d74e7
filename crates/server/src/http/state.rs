//! Routes that read the state of the network and the status of the service.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use bagwatch_ingest::text::times::format_instant;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};
use twox_hash::XxHash3_64;
use utoipa::{IntoParams, ToSchema};

use super::error::{ApiError, ApiResult, JsonResult, run_blocking};
use crate::Snapshot;
use crate::app_state::AppState;
use crate::error::Result;

const TIMEOUT_UNDER_LOAD: Duration = Duration::from_millis(20);
const TIMEOUT_WHILE_FAILING: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(30);
const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(25);

pub(super) type SharedState = State<Arc<AppState>>;

/// Waits for a snapshot that includes `revision`, or all writes so far if it is `None`, and returns whether it does.
/// Without `revision`, it waits only for [`TIMEOUT_UNDER_LOAD`] if newer writes keep arriving.
pub(super) async fn wait_for_revision(app_state: &AppState, revision: Option<u64>) -> (Arc<Snapshot>, bool) {
    let (service, start_time) = (&app_state.service, Instant::now());
    // A revision above the current one predates a restart, so every snapshot includes it.
    let requested_revision = revision.unwrap_or(u64::MAX).clamp(1, service.revision());
    let (mut snapshots, mut wait_timeout) = (service.subscribe(), TIMEOUT_UNDER_LOAD);
    loop {
        _ = timeout(wait_timeout, snapshots.wait_for(|snapshot| snapshot.revision >= requested_revision)).await;
        let (snapshot, elapsed) = (service.snapshot(), start_time.elapsed());
        let is_superseded = revision.is_none()
            && snapshot.revision > 0
            && (service.revision() > requested_revision || app_state.is_ingesting());
        let is_failing = elapsed >= TIMEOUT_WHILE_FAILING && service.get_error().is_some();
        let is_current = snapshot.revision >= requested_revision;
        if is_current || is_superseded || is_failing || elapsed >= MAX_WAIT || app_state.is_stopping() {
            return (snapshot, is_current);
        }
        wait_timeout = TIMEOUT_UNDER_LOAD / 10;
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct StateQuery {
    /// Wait for a state that includes this revision, even under load
    revision: Option<u64>,
}

/// One item of `steps` in the output of `bagwatch detect --format json`
#[derive(ToSchema)]
#[schema(as = State)]
#[expect(dead_code, reason = "only describes the JSON that the snapshot caches")]
struct StateResponse {
    step: u64,
    /// The end of the step; absent if steps are numbered
    #[schema(nullable = false)]
    time: Option<String>,
    /// The expected number of misclassified nodes
    expected_errors: f64,
    /// The probability of compromise, by node id
    probability: BTreeMap<String, f64>,
    /// The ids of the nodes whose probability is above 0.5
    compromised: Vec<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
#[expect(dead_code, reason = "only describes the engine's name")]
enum EngineName {
    Exact,
    Approximate,
}

/// Get each node's probability in the open step
#[utoipa::path(get, path = "/api/v1/state", operation_id = "getState", params(StateQuery),
    responses((status = OK, body = StateResponse, headers(
        ("Bagwatch-Revision" = u64),
        ("Bagwatch-Up-To-Date" = bool, description = "Whether the state includes `revision`, or all earlier writes"),
        ("Bagwatch-Engine" = EngineName)))))]
pub(super) async fn get_state(State(app_state): SharedState, query: Query<StateQuery>) -> ApiResult<impl IntoResponse> {
    let (snapshot, is_current) = wait_for_revision(&app_state, query.revision).await;
    if !is_current && (query.revision.is_some() || snapshot.revision == 0) {
        let catching_up_error = || ApiError::unavailable("the state is still being computed");
        return Err(app_state.service.get_error().map_or_else(catching_up_error, ApiError::from));
    }
    let headers = [
        ("content-type", "application/json".to_owned()),
        ("bagwatch-revision", snapshot.revision.to_string()),
        ("bagwatch-up-to-date", is_current.to_string()),
        ("bagwatch-engine", snapshot.partition.engine().name().to_owned()),
    ];
    Ok((headers, Bytes::from_owner(snapshot.to_json())))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Status)]
pub(super) struct StatusResponse {
    /// A hash of the other fields, for the `after` parameter
    tag: String,
    version: &'static str,
    /// The start time of the process
    started: String,
    revision: u64,
    step: u64,
    /// The end of the step; null if steps are numbered
    #[schema(required)]
    time: Option<String>,
    #[schema(value_type = EngineName)]
    engine: &'static str,
    /// Whether the state is still being computed from stored events
    catching_up: bool,
    flags: Vec<FlagStatus>,
    sources: Vec<SourceStatus>,
    /// The current error of the store or the detection worker
    #[schema(required)]
    problem: Option<String>,
    /// Why the model file could not be reloaded
    #[schema(required)]
    model_error: Option<String>,
    /// The errors of followed logs, by source
    follow_errors: BTreeMap<String, String>,
    #[schema(required)]
    webhook_error: Option<String>,
    pending_webhooks: u32,
}

#[derive(Serialize, ToSchema)]
struct FlagStatus {
    node: String,
    /// Null if the node is no longer in the model
    #[schema(required)]
    probability: Option<f64>,
    /// The highest probability since the flag opened
    peak: f64,
    since: StepTime,
}

#[derive(Serialize, ToSchema)]
struct StepTime {
    step: u64,
    /// The end of the step; null if steps are numbered
    #[schema(required)]
    time: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct SourceStatus {
    name: String,
    last_heard: String,
    silent: bool,
}

fn build_status(app_state: &AppState) -> Result<StatusResponse> {
    let (service, snapshot) = (&app_state.service, app_state.service.snapshot());
    let format_time = |step| snapshot.grid.step_end_time(step).map(format_instant);
    let flags = snapshot.flags.iter().map(|flag| FlagStatus {
        node: flag.node.clone(),
        probability: snapshot.loaded.names.find_by_id(&flag.node).map(|node| snapshot.probabilities[node as usize]),
        peak: flag.peak,
        since: StepTime { step: flag.since, time: format_time(flag.since) },
    });
    let sources = service.list_sources()?.into_iter().map(|source| SourceStatus {
        name: source.name,
        last_heard: format_instant(source.last_activity_time),
        silent: source.is_silent,
    });
    let health_errors = app_state.get_health_errors();
    let mut status = StatusResponse {
        tag: String::new(),
        version: env!("CARGO_PKG_VERSION"),
        started: format_instant(app_state.start_time),
        revision: snapshot.revision,
        step: snapshot.step,
        time: format_time(snapshot.step),
        engine: snapshot.partition.engine().name(),
        catching_up: snapshot.is_catching_up,
        flags: flags.collect(),
        sources: sources.collect(),
        problem: service.get_error().map(|error| error.format_summary()),
        model_error: health_errors.model,
        follow_errors: health_errors.logs,
        webhook_error: health_errors.webhook,
        pending_webhooks: service.count_pending_deliveries()?,
    };
    status.tag = format!("{:016x}", XxHash3_64::oneshot(&serde_json::to_vec(&status).unwrap_or_default()));
    Ok(status)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct StatusQuery {
    /// Wait up to 25 s for `tag` to differ from this value
    after: Option<String>,
}

/// Get the open flags, the sources and the current errors
#[utoipa::path(get, path = "/api/v1/status", operation_id = "getStatus", params(StatusQuery),
    responses((status = OK, body = StatusResponse)))]
pub(super) async fn get_status(State(app_state): SharedState, query: Query<StatusQuery>) -> JsonResult<StatusResponse> {
    let (start_time, mut snapshots) = (Instant::now(), app_state.service.subscribe());
    if query.after.is_none() && app_state.service.snapshot().revision > 0 {
        wait_for_revision(&app_state, None).await;
    }
    loop {
        let shared_state = app_state.clone();
        let status = run_blocking(move || build_status(&shared_state)).await?;
        let has_changed = query.after.as_ref() != Some(&status.tag);
        if has_changed || start_time.elapsed() >= LONG_POLL_TIMEOUT || app_state.is_stopping() {
            return Ok(Json(status));
        }
        // Errors and webhook deliveries change the status without a new snapshot, so it is also polled.
        tokio::select! {
            _ = timeout(Duration::from_secs(1), snapshots.changed()) => {}
            () = app_state.wait_for_shutdown() => {}
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct HealthResponse {
    /// Always `ok`
    status: &'static str,
}

/// Check the service: 503 while the store or the detection worker is failing
#[utoipa::path(get, path = "/api/v1/health", operation_id = "getApiHealth",
    responses((status = OK, body = HealthResponse)))]
pub(super) async fn get_health(State(app_state): SharedState) -> JsonResult<HealthResponse> {
    // This route needs no token, so the response omits the error's details.
    let help = "see `problem` in /api/v1/status, or the service's log";
    match app_state.service.get_error() {
        None => Ok(Json(HealthResponse { status: "ok" })),
        Some(_) => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the service is failing", help)),
    }
}

/// Get the metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", operation_id = "getMetrics",
    responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
pub(super) async fn get_metrics(State(app_state): SharedState) -> ApiResult<impl IntoResponse> {
    let text = run_blocking(move || crate::metrics::encode_metrics(&app_state)).await?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
