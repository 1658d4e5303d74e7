//! Authentication, cross-site checks and body limits for requests, and security headers for responses.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::connections::{AuthenticationFlag, IO_TIMEOUT};
use super::error::{ApiError, ApiResult};
use crate::Token;

const MAX_BODY_BYTES: usize = 64 << 20;
const MAX_BUFFERED_BYTES: usize = 4 * MAX_BODY_BYTES;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct RequestGuard {
    token: Token,
    /// One permit for each byte of the bodies in memory.
    memory_budget: Arc<Semaphore>,
}

/// A request body that returns its permits to the memory budget when dropped.
struct BufferedBody {
    bytes: Vec<u8>,
    permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for BufferedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl RequestGuard {
    pub fn new(token: Token) -> Arc<Self> {
        Arc::new(Self { token, memory_budget: Arc::new(Semaphore::new(MAX_BUFFERED_BYTES)) })
    }

    async fn read_body(&self, body: Body) -> ApiResult<Bytes> {
        let too_large_error = || {
            let message = format!("the body exceeds the limit of {} MiB", MAX_BODY_BYTES >> 20);
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message, "send it in smaller batches")
        };
        let timeout_error =
            |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "reading the body timed out", "send smaller batches");
        let memory_budget_error = || ApiError::unavailable("too many large bodies are arriving at once");
        let (declared_length, deadline) = (body.size_hint().lower(), Instant::now() + BODY_TIMEOUT);
        if declared_length > MAX_BODY_BYTES as u64 {
            return Err(too_large_error());
        }
        let permit = timeout_at(deadline, self.memory_budget.clone().acquire_many_owned(declared_length as u32)).await;
        let permit = permit.ok().and_then(Result::ok).ok_or_else(memory_budget_error)?;
        let mut buffered = BufferedBody { bytes: Vec::with_capacity(declared_length as usize), permit };
        let mut chunks = body.into_data_stream();
        while let Some(chunk) =
            timeout_at(deadline.min(Instant::now() + IO_TIMEOUT), chunks.next()).await.map_err(timeout_error)?
        {
            let chunk =
                chunk.map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "the body is truncated", "send it again"))?;
            let length = buffered.bytes.len() + chunk.len();
            if length > MAX_BODY_BYTES {
                return Err(too_large_error());
            }
            // Waiting here could deadlock, because each body of unknown length already holds permits.
            let missing_permits = length.saturating_sub(buffered.permit.num_permits()) as u32;
            let permit = self.memory_budget.clone().try_acquire_many_owned(missing_permits);
            buffered.permit.merge(permit.map_err(|_| memory_budget_error())?);
            buffered.bytes.extend_from_slice(&chunk);
        }
        Ok(Bytes::from_owner(buffered))
    }
}

fn get_header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// `Sec-Fetch-Site` takes precedence, because the browser sets it, and a proxy that rewrites `Host` does not affect it.
fn is_cross_site(headers: &HeaderMap) -> bool {
    match (get_header_text(headers, "sec-fetch-site"), get_header_text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let expected_hosts = ["host", "x-forwarded-host"].map(|name| get_header_text(headers, name));
            origin.split_once("://").is_none_or(|(_, host)| !expected_hosts.contains(&Some(host)))
        }
        (None, None) => false,
    }
}

pub(super) async fn authorize_request(
    State(guard): State<Arc<RequestGuard>>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    let (head, body) = request.into_parts();
    let credentials = get_header_text(&head.headers, "authorization").and_then(|value| value.split_once(' '));
    if !credentials
        .is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && guard.token.matches(token.trim()))
    {
        let help = "send `Authorization: Bearer TOKEN`, with BAGWATCH_TOKEN or the data directory's file `token`";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong", help));
    }
    if is_cross_site(&head.headers) {
        let help = "use the service's own page; a proxy must pass on `Host` or set `X-Forwarded-Host`";
        return Err(ApiError::new(StatusCode::FORBIDDEN, "the request comes from another site", help));
    }
    head.extensions.get::<AuthenticationFlag>().inspect(|flag| flag.mark_authenticated());
    let body = if body.is_end_stream() { body } else { guard.read_body(body).await?.into() };
    Ok(next.run(Request::from_parts(head, body)).await)
}

/// Adds each header that the route has not set itself.
pub(super) async fn add_security_headers(mut response: Response) -> Response {
    const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
        img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
    for (name, value) in [
        ("cache-control", "no-store"),
        ("content-security-policy", CONTENT_SECURITY_POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
