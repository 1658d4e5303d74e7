//! The HTTP interface. Each handler declares its method, path and schemas, from which both the router and the OpenAPI
//! document are built.

mod actions;
pub(crate) mod connections;
pub(crate) mod error;
mod events;
mod middleware;
mod openapi;
mod state;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use axum::{Extension, Router};
use openapi::alias_route;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app_state::AppState;
use crate::{Token, dashboard};

/// The routes that need no token.
fn build_public_routes() -> OpenApiRouter<Arc<AppState>> {
    let health = routes!(state::get_health);
    OpenApiRouter::default()
        .routes(alias_route(&health, "/health", "getHealth"))
        .routes(alias_route(&health, "/healthz", "getHealthz"))
        .routes(health)
}

fn build_private_routes() -> OpenApiRouter<Arc<AppState>> {
    let document = routes!(openapi::get_document);
    OpenApiRouter::default()
        .routes(routes!(events::post_events))
        .routes(routes!(events::export_events))
        .routes(routes!(events::list_entries))
        .routes(routes!(events::list_rejected_records))
        .routes(routes!(state::get_state))
        .routes(routes!(state::get_status))
        .routes(routes!(state::get_metrics))
        .routes(routes!(actions::record_verdict))
        .routes(routes!(actions::withdraw_entry))
        .routes(routes!(actions::restore_entry))
        .routes(routes!(actions::close_flag))
        .routes(routes!(actions::remove_source))
        .routes(routes!(actions::replay_history))
        .routes(routes!(actions::compact_store))
        .routes(routes!(actions::create_backup))
        .routes(alias_route(&document, "/openapi.json", "getDescription"))
        .routes(document)
}

pub(crate) fn build_router(app_state: &Arc<AppState>, token: Token) -> Router {
    let (public_api, public_document) = build_public_routes().split_for_parts();
    let (private_api, private_document) = build_private_routes().split_for_parts();
    let document = Arc::new(openapi::build_document(public_document, private_document));
    let merge_routers = |api: Router<_>, pages: Router<_>| {
        api.with_state(app_state.clone()).merge(pages.with_state(app_state.service.clone()))
    };
    merge_routers(private_api.layer(Extension(document)), dashboard::build_private_router())
        .fallback(async || StatusCode::NOT_FOUND)
        // `RequestGuard` enforces the body limit.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(middleware::RequestGuard::new(token), middleware::authorize_request))
        .merge(merge_routers(public_api, dashboard::build_public_router()))
        .layer(map_response(error::convert_error_to_json))
        .layer(map_response(middleware::add_security_headers))
}
