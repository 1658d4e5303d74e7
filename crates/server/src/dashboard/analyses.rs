//! The history and explanation fragments. Each is computed on a window whose length is limited by the cost per step.

use askama::Template;
use bagwatch_engine::explanation::explain_replay;
use bagwatch_engine::time::{DAY, Micros, format_duration};
use bagwatch_report::Figure;
use bagwatch_report::detection::HistoryView;
use bagwatch_report::explanation::ExplanationView;
use bagwatch_report::markup::Markup;
use bagwatch_report::timeline::{self, TimeScale};

use super::fragments::{node_not_found_error, render_placeholder};
use crate::detection_worker::count_steps;
use crate::error::Result;
use crate::{HistoryWindow, Service, ServiceError};

/// The time budget for one pass over a window, by the plan's estimate. An explanation takes dozens of passes.
const HISTORY_PASS_SECONDS: f64 = 1.0;
const EXPLANATION_PASS_SECONDS: f64 = 0.2;
const MIN_STEPS: f64 = 12.0;
const MAX_STEPS: f64 = 20_000.0;
/// How far an explanation looks back from the flag.
const EXPLANATION_LOOKBACK: Micros = 7 * DAY;
const MAX_EVIDENCE_ROWS: usize = 8;
const NO_STEPS_MESSAGE: &str = "No step has been taken under this model yet.";

/// Runs `task` in a single-thread pool, so that it does not compete with the detection worker for the global pool.
pub fn run_on_dedicated_thread<T: Send>(task: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().map_err(ServiceError::storage)?.install(task)
}

fn compute_step_budget(seconds: f64, service: &Service) -> u64 {
    (seconds / service.model().plan.estimate_cost().seconds_per_step).clamp(MIN_STEPS, MAX_STEPS) as u64
}

fn build_time_scale(window: &HistoryWindow) -> TimeScale {
    TimeScale { grid: window.run().grid, step_offset: window.step_offset }
}

/// Figures, below a caption that states which steps they cover and what limits the window.
#[derive(Template)]
#[template(path = "analysis.html")]
struct Analysis<'a> {
    window: &'a HistoryWindow,
    /// Whether the time budget shortened the window.
    is_truncated: bool,
    summary: Option<Markup>,
    figures: Vec<Figure>,
}

/// Formats the steps of `window`, after their duration if steps have a length.
fn format_coverage(window: &HistoryWindow) -> String {
    let step_count = window.run().step_count;
    let duration = window.loaded.model.step.map(|step| format_duration(step as f64 * step_count as f64) + ": ");
    duration.unwrap_or_default() + &timeline::format_step_range(build_time_scale(window), 1..=step_count)
}

pub fn render_history(service: &Service, duration: Micros) -> Result<Markup> {
    run_on_dedicated_thread(|| {
        let max_steps = compute_step_budget(HISTORY_PASS_SECONDS, service);
        let window = service.load_window(None, duration, max_steps)?;
        let (model, run) = (&window.loaded.model, window.run());
        if run.step_count == 0 {
            return Ok(render_placeholder(NO_STEPS_MESSAGE));
        }
        let (result, downsampled) = window.create_replay().filter_with_downsampled_history(run)?;
        let history = HistoryView::new(model, build_time_scale(&window), &downsampled, result.final_probabilities());
        let is_truncated = run.step_count == max_steps && max_steps < count_steps(duration, model);
        let figures = [history.draw_graph(), history.draw_heat_map()].into_iter().chain(history.plot_total());
        Ok(Markup::render(&Analysis { window: &window, is_truncated, summary: None, figures: figures.collect() }))
    })
}

/// Explains the steps around the node's flag, or the latest steps if it has no flag or `use_latest` is set.
pub fn render_explanation(service: &Service, id: &str, use_latest: bool) -> Result<Markup> {
    run_on_dedicated_thread(|| {
        let (snapshot, max_steps) = (service.snapshot(), compute_step_budget(EXPLANATION_PASS_SECONDS, service));
        let flag = snapshot.flags.iter().find(|flag| flag.node == id && !use_latest);
        let window = service.load_window(flag.map(|flag| flag.since), EXPLANATION_LOOKBACK, max_steps)?;
        let (model, run) = (&window.loaded.model, window.run());
        let node = window.loaded.names.find_by_id(id).ok_or_else(|| node_not_found_error(id))?;
        if run.step_count == 0 {
            return Ok(render_placeholder(NO_STEPS_MESSAGE));
        }
        let explanation = explain_replay(&window.create_replay(), run, node, service.settings.limit, &mut |_, _| {})?;
        let is_past = window.step_offset + run.step_count < snapshot.step;
        let view =
            ExplanationView::new(model, &window.timeline, run, &explanation).with_window(window.step_offset, is_past);
        let is_truncated = run.step_count == max_steps && (is_past || window.step_offset > 0);
        let summary = Some(view.build_summary(MAX_EVIDENCE_ROWS).render_fragment());
        let figures = view.build_figures(MAX_EVIDENCE_ROWS).collect();
        Ok(Markup::render(&Analysis { window: &window, is_truncated, summary, figures }))
    })
}
