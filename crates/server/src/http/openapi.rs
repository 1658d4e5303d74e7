//! Assembles the OpenAPI document from the operations that the handlers declare.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{OpenApi, Ref, RefOr};
use utoipa::{OpenApi as _, ToResponse};
use utoipa_axum::router::UtoipaMethodRouter;

use super::error::ErrorBody;

#[derive(ToResponse)]
#[response(description = "The request failed. After a 503, wait for `Retry-After` and send the same request again.")]
#[expect(dead_code, reason = "only describes the response")]
struct Error(ErrorBody);

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "bagwatch", version = "1"), security(("token" = [])))]
#[openapi(components(schemas(ErrorBody), responses(Error)))]
struct BaseDocument;

/// Merges the operations that need no token with those that do, and adds what all have in common.
pub(super) fn build_document(mut public: OpenApi, private: OpenApi) -> OpenApi {
    iter_operations(&mut public).for_each(|operation| operation.security = Some(Vec::new()));
    let mut document = BaseDocument::openapi().merge_from(public).merge_from(private);
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    for operation in iter_operations(&mut document) {
        let responses = &mut operation.responses.responses;
        if let Some(RefOr::T(success)) = responses.get_mut("200") {
            success.description = "Success".into();
        }
        responses.insert("default".into(), Ref::from_response_name("Error").into());
    }
    document
}

fn iter_operations(document: &mut OpenApi) -> impl Iterator<Item = &mut Operation> {
    document.paths.paths.values_mut().flat_map(|item| item.get.iter_mut().chain(&mut item.post))
}

/// Copies a GET route to another path. OpenAPI requires a distinct `operation_id` for each path.
pub(super) fn alias_route<S>(route: &UtoipaMethodRouter<S>, path: &str, operation_id: &str) -> UtoipaMethodRouter<S> {
    let (schemas, mut paths, handler) = route.clone();
    let (_, mut item) = paths.paths.pop_first().expect("a route has one path");
    item.get.as_mut().expect("the route's method is GET").operation_id = Some(operation_id.into());
    paths.paths.insert(path.into(), item);
    (schemas, paths, handler)
}

/// This OpenAPI document
#[utoipa::path(get, path = "/api/v1/openapi.json", operation_id = "getApiDescription",
    responses((status = OK, body = Object)))]
pub(super) async fn get_document(Extension(document): Extension<Arc<OpenApi>>) -> Response {
    Json(&*document).into_response()
}
