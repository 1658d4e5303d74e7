//! Error responses. Each has the JSON body `{error, help}`.

use axum::Json;
use axum::body::to_bytes;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{ErrorKind, ServiceError};

#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub(super) struct ErrorBody {
    /// What failed
    pub error: String,
    /// What to do about it
    pub help: String,
}

pub(crate) struct ApiError {
    status: StatusCode,
    body: ErrorBody,
}

pub(crate) type ApiResult<T> = Result<T, ApiError>;
pub(crate) type JsonResult<T> = ApiResult<Json<T>>;

pub(super) const OPENAPI_HELP: &str = "see /api/v1/openapi.json for the routes and what they take";

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString, help: impl ToString) -> Self {
        Self { status, body: ErrorBody { error: message.to_string(), help: help.to_string() } }
    }

    pub fn unavailable(message: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message, "try again in a moment")
    }
}

impl From<ServiceError> for ApiError {
    fn from(error: ServiceError) -> Self {
        let status = match error.kind {
            ErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Storage => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.message, error.help)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let headers = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "2")]),
            _ => None,
        };
        (self.status, headers, Json(self.body)).into_response()
    }
}

/// Runs `task` on the blocking thread pool, so that disk I/O does not stall the connections.
pub(crate) async fn run_blocking<T: Send + 'static>(
    task: impl FnOnce() -> Result<T, ServiceError> + Send + 'static,
) -> ApiResult<T> {
    let to_api_error = |_| {
        let help = "report this as a bug, with the service's log";
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the request could not be finished", help)
    };
    Ok(tokio::task::spawn_blocking(task).await.map_err(to_api_error)??)
}

/// Converts axum's own 4xx responses, which are plain text or empty, to JSON.
pub(super) async fn convert_error_to_json(response: Response) -> Response {
    let is_json =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|content_type| content_type == "application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = to_bytes(body, 1 << 16).await.unwrap_or_default();
    let message = match text.is_empty() {
        true => head.status.canonical_reason().unwrap_or_default().to_lowercase(),
        false => String::from_utf8_lossy(&text).into_owned(),
    };
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Response::from_parts(head, ApiError::new(StatusCode::OK, message, OPENAPI_HELP).into_response().into_body())
}
