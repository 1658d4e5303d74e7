//! The dashboard: a static page, and routes that return HTML fragments for its elements.

mod advice;
mod analyses;
mod entries;
mod fragments;
mod health;
mod hosts;
mod result_cache;

use std::sync::Arc;

use advice::AdviceView;
use axum::extract::{Query, State};
use axum::http::header;
use axum::routing::get;
use axum::{Extension, Json, Router};
use bagwatch_engine::time::{DAY, HOUR};
use bagwatch_report::markup::Markup;
use fragments::{HtmlFragments, render_error};
use result_cache::ResultCache;
use serde::Deserialize;

use crate::http::error::{JsonResult, run_blocking};
use crate::{Service, ServiceError};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const CSS_CONTENT_TYPE: &str = "text/css; charset=utf-8";
const SCRIPT_CONTENT_TYPE: &str = "text/javascript; charset=utf-8";

/// The path, content type and body of each static file.
const ASSETS: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/assets/report.css", CSS_CONTENT_TYPE, bagwatch_report::STYLE),
    ("/assets/console.css", CSS_CONTENT_TYPE, include_str!("assets/console.css")),
    ("/assets/report.js", SCRIPT_CONTENT_TYPE, bagwatch_report::SCRIPT),
    ("/assets/console.js", SCRIPT_CONTENT_TYPE, include_str!("assets/console.js")),
    ("/assets/live.js", SCRIPT_CONTENT_TYPE, include_str!("assets/live.js")),
    ("/assets/patch.js", SCRIPT_CONTENT_TYPE, include_str!("assets/patch.js")),
];

/// The routes of the static files, which contain no data and need no token.
pub fn build_public_router() -> Router<Arc<Service>> {
    ASSETS.into_iter().fold(Router::new(), |router, (path, content_type, body)| {
        let headers =
            [(header::CONTENT_TYPE, content_type), (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY)];
        router.route(path, get(move || async move { (headers, body) }))
    })
}

pub fn build_private_router() -> Router<Arc<Service>> {
    let figures = ResultCache::default();
    let caches = ResultCaches { advice: figures.with_shared_lock(), figures, alerts: ResultCache::default() };
    Router::new()
        .route("/dashboard/hosts", get(get_ranking))
        .route("/dashboard/host", get(get_host))
        .route("/dashboard/journal", get(get_journal))
        .route("/dashboard/health", get(get_health))
        .route("/dashboard/alerts", get(get_alerts))
        .route("/dashboard/history", get(get_history))
        .route("/dashboard/explanation", get(get_explanation))
        .route("/dashboard/advice", get(get_advice))
        .route_layer(Extension(Arc::new(caches)))
}

struct ResultCaches {
    figures: ResultCache<Markup>,
    advice: ResultCache<AdviceView>,
    /// Alert queries are comparatively fast, so they have their own job lock.
    alerts: ResultCache<Markup>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TimeRange {
    Hours,
    Day,
    #[default]
    Week,
    Month,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DashboardQuery {
    node: Option<String>,
    search: String,
    rows: usize,
    range: TimeRange,
    /// Explain the latest steps, even of a node that was flagged long ago.
    latest: bool,
}

type SharedService = State<Arc<Service>>;
type SharedCaches = Extension<Arc<ResultCaches>>;
type Parameters = Query<DashboardQuery>;

async fn get_ranking(State(service): SharedService, Query(query): Parameters) -> JsonResult<HtmlFragments> {
    run_blocking(move || Ok(Json(hosts::render_ranking(&service, &query.search, query.rows)))).await
}

async fn get_host(State(service): SharedService, Query(query): Parameters) -> JsonResult<HtmlFragments> {
    let id = query.node.unwrap_or_default();
    run_blocking(move || {
        let verdicts = entries::render_verdicts(&service, Some(&id))?;
        Ok(Json([("host-head", hosts::render_heading(&service.snapshot(), &id)), ("host-journal", verdicts)].into()))
    })
    .await
}

async fn get_journal(State(service): SharedService) -> JsonResult<HtmlFragments> {
    run_blocking(move || Ok(Json([("journal", entries::render_verdicts(&service, None)?)].into()))).await
}

async fn get_health(State(service): SharedService) -> JsonResult<HtmlFragments> {
    run_blocking(move || Ok(Json(health::render_fragments(&service)))).await
}

async fn get_alerts(service: SharedService, caches: SharedCaches, Query(query): Parameters) -> Json<HtmlFragments> {
    let id = query.node.unwrap_or_default();
    let alerts =
        caches.alerts.get_or_compute(service.0, id.clone(), move |service| entries::render_alerts(service, &id));
    build_response("host-alerts", alerts.await.map(Arc::unwrap_or_clone))
}

async fn get_history(service: SharedService, caches: SharedCaches, Query(query): Parameters) -> Json<HtmlFragments> {
    let duration = [6 * HOUR, DAY, 7 * DAY, 30 * DAY][query.range as usize];
    let render = move |service: &Service| analyses::render_history(service, duration);
    let history = caches.figures.get_or_compute(service.0, format!("history {duration}"), render);
    build_response("history", history.await.map(Arc::unwrap_or_clone))
}

async fn get_explanation(
    service: SharedService,
    caches: SharedCaches,
    Query(query): Parameters,
) -> Json<HtmlFragments> {
    let (latest, id) = (query.latest, query.node.unwrap_or_default());
    let key = format!("explanation {latest} {id}");
    let render = move |service: &Service| analyses::render_explanation(service, &id, latest);
    build_response("explanation", caches.figures.get_or_compute(service.0, key, render).await.map(Arc::unwrap_or_clone))
}

async fn get_advice(service: SharedService, caches: SharedCaches, Query(query): Parameters) -> Json<HtmlFragments> {
    let advice = caches.advice.get_or_compute(service.0, String::new(), AdviceView::new).await;
    match &query.node {
        Some(id) => build_response("host-advice", advice.map(|advice| advice.render_for_node(id))),
        None => build_response("advice", advice.map(|advice| Markup::render(&*advice))),
    }
}

/// A failed analysis shows its error in its own element, so that the rest of the page keeps updating.
fn build_response(element_id: &'static str, result: Result<Markup, ServiceError>) -> Json<HtmlFragments> {
    Json([(element_id, result.unwrap_or_else(|error| render_error(&error)))].into())
}
