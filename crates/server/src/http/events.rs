//! Routes that ingest, export and list events.

use std::io::{self, Write};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use utoipa::openapi::schema::{Object, ObjectBuilder, SchemaType, Type};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::error::{ApiError, ApiResult, ErrorBody, JsonResult, run_blocking};
use super::state::{SharedState, wait_for_revision};
use crate::{Batch, EventEntry, EventOrigin, IngestResult};

const MAX_SOURCE_BYTES: usize = 200;
const MAX_LISTED_ROWS: u32 = 10_000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct IngestQuery {
    /// The name of the sender, which is monitored for silence
    #[param(default = "api")]
    source: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Receipt)]
struct IngestResponse {
    /// The number of new events
    stored: usize,
    /// The number of events that were already in the store
    repeated: usize,
    /// The number of rejected lines
    set_aside: usize,
    /// The number of events about hosts that are not in the model
    unmatched: usize,
    /// The first 1,000 rejected lines
    reasons: Vec<RejectedLine>,
    /// Warnings about what was assumed
    notes: Vec<String>,
    revision: u64,
}

#[derive(Serialize, ToSchema)]
struct RejectedLine {
    line: usize,
    reason: String,
}

#[derive(Serialize, ToSchema)]
struct IngestErrorResponse {
    #[serde(flatten)]
    counts: IngestResponse,
    #[serde(flatten)]
    error: ErrorBody,
}

/// Store a batch; it is on disk before the response is sent
#[utoipa::path(post, path = "/api/v1/events", operation_id = "addEvents", params(IngestQuery),
    request_body(content = Option<String>, content_type = "application/x-ndjson",
        description = "Complete lines in any supported log format, plain or gzipped, up to 64 MiB"),
    responses((status = OK, body = IngestResponse), (status = UNPROCESSABLE_ENTITY, body = IngestErrorResponse,
        description = "Lines were rejected and no event was accepted, or the batch could not be read to its end")))]
pub(super) async fn post_events(
    State(app_state): SharedState,
    query: Query<IngestQuery>,
    body: Bytes,
) -> ApiResult<Response> {
    let source = query.0.source.unwrap_or_else(|| "api".into());
    if !(1..=MAX_SOURCE_BYTES).contains(&source.len()) {
        let help = format!("name the sender in 1 to {MAX_SOURCE_BYTES} bytes");
        return Err(ApiError::new(StatusCode::BAD_REQUEST, format!("`source` has {} bytes", source.len()), help));
    }
    let result =
        run_blocking(move || app_state.ingest(Batch { bytes: &body, source: &source, ..Batch::default() })).await?;
    let error = find_batch_error(&result);
    let reasons = result.rejected_lines.into_iter().map(|line| RejectedLine { line: line.line, reason: line.reason });
    let counts = IngestResponse {
        stored: result.stored_count,
        repeated: result.duplicate_count,
        set_aside: result.rejected_count,
        unmatched: result.unmatched_count,
        reasons: reasons.collect(),
        notes: result.warnings,
        revision: result.revision,
    };
    Ok(match error {
        None => Json(counts).into_response(),
        Some(error) => (StatusCode::UNPROCESSABLE_ENTITY, Json(IngestErrorResponse { counts, error })).into_response(),
    })
}

/// A batch fails if it is truncated, or if it has rejected lines and no valid event.
fn find_batch_error(result: &IngestResult) -> Option<ErrorBody> {
    let is_empty = result.stored_count + result.duplicate_count == 0;
    let first = result.rejected_lines.first().filter(|_| is_empty || result.is_truncated)?;
    let (message, help) = match is_empty {
        true => ("no event was taken", "correct the lines in `reasons`, and send them again"),
        false => ("only a part of the batch was read", "mend it and send it again; what was taken counts once"),
    };
    Some(ErrorBody { error: format!("{message}; line {}: {}", first.line, first.reason), help: help.into() })
}

/// Forwards writes to a response body, and blocks while the client is not reading.
struct ChannelWriter(mpsc::Sender<io::Result<Bytes>>);

impl Write for ChannelWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Export the retained events that count, as input for `bagwatch detect`
#[utoipa::path(get, path = "/api/v1/events", operation_id = "exportEvents",
    responses((status = OK, body = String, content_type = "application/x-ndjson")))]
pub(super) async fn export_events(State(app_state): SharedState) -> ApiResult<impl IntoResponse> {
    let permit = app_state.export_permits.clone().try_acquire_owned();
    let permit = permit.map_err(|_| ApiError::unavailable("too many exports are running"))?;
    let (sender, mut pages) = mpsc::channel(1);
    tokio::task::spawn_blocking(move || {
        let (mut writer, _permit) = (ChannelWriter(sender), permit);
        // The error aborts the connection, so that the client can detect a truncated export.
        if let Err(error) = app_state.service.export_events(&mut writer) {
            _ = writer.0.blocking_send(Err(io::Error::other(error)));
        }
    });
    let pages = futures_util::stream::poll_fn(move |context| pages.poll_recv(context));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(pages)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct LimitQuery {
    /// The maximum number of rows
    #[param(default = 100, maximum = 10_000)]
    limit: Option<u32>,
}

impl LimitQuery {
    fn get_row_limit(&self) -> u32 {
        self.limit.unwrap_or(100).min(MAX_LISTED_ROWS)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct EntryQuery {
    /// A node's id
    node: Option<String>,
    /// `people`, the default, lists verdicts, and `sensors` lists alerts and outages
    #[serde(default)]
    #[param(inline)]
    kind: EventOrigin,
}

#[derive(Serialize, ToSchema)]
pub(super) struct EntryList {
    entries: Vec<Entry>,
}

/// A stored event. Its schema lists the columns of the event log, so it follows when a column is added.
#[derive(Serialize)]
struct Entry(EventEntry);

impl ToSchema for Entry {}

impl PartialSchema for Entry {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let mut schema = ObjectBuilder::new().property("id", String::schema()).property("withdrawn", bool::schema());
        for name in bagwatch_ingest::list_column_names() {
            // A timestamp is a step number or an RFC 3339 time. All other columns are text.
            let schema_type = match name {
                "step" => Type::Integer.into(),
                "since" => SchemaType::from_iter([Type::Integer, Type::String]),
                _ => Type::String.into(),
            };
            schema = schema.property(name, Object::with_type(schema_type));
        }
        ["id", "withdrawn", "node", "event"].into_iter().fold(schema, ObjectBuilder::required).into()
    }
}

/// List the latest stored events, with their ids
#[utoipa::path(get, path = "/api/v1/entries", operation_id = "listEntries", params(EntryQuery, LimitQuery),
    responses((status = OK, body = EntryList)))]
pub(super) async fn list_entries(
    State(app_state): SharedState,
    query: Query<EntryQuery>,
    limit: Query<LimitQuery>,
) -> JsonResult<EntryList> {
    let list = move || app_state.service.list_entries(query.node.as_deref(), query.kind, limit.get_row_limit());
    Ok(Json(EntryList { entries: run_blocking(list).await?.into_iter().map(Entry).collect() }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct RejectedRecordList {
    set_aside: Vec<RejectedRecord>,
}

#[derive(Serialize, ToSchema)]
struct RejectedRecord {
    /// The source and number of the line, or the node of the observation
    #[serde(rename = "place")]
    location: String,
    /// The time at which the line arrived, or the time or step of the observation
    #[serde(rename = "when")]
    timestamp: String,
    text: String,
    reason: String,
}

/// List impossible observations and unreadable lines, up to `limit` of each
#[utoipa::path(get, path = "/api/v1/set-aside", operation_id = "listSetAside", params(LimitQuery),
    responses((status = OK, body = RejectedRecordList)))]
pub(super) async fn list_rejected_records(
    State(app_state): SharedState,
    limit: Query<LimitQuery>,
) -> JsonResult<RejectedRecordList> {
    // The detection worker finds the impossible observations, so it must have processed the latest writes.
    wait_for_revision(&app_state, None).await;
    let records = run_blocking(move || app_state.service.list_rejected_records(limit.get_row_limit())).await?;
    let convert = |crate::RejectedRecord { location, timestamp, text, reason }| RejectedRecord {
        location,
        timestamp,
        text,
        reason,
    };
    Ok(Json(RejectedRecordList { set_aside: records.into_iter().map(convert).collect() }))
}
