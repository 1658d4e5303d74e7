//! A range of the history as a standalone timeline, for charts, explanations and advice.

use std::sync::Arc;

use bagwatch_engine::detection::{Detector, Replay, Run, StepGrid, Timeline};
use bagwatch_engine::events::EventKind;
use bagwatch_engine::time::Micros;

use super::replay_plan::{ReplayPlan, count_steps};
use super::step_batch::{compute_state_after, load_events};
use crate::error::Result;
use crate::{LoadedModel, Service};

/// Consecutive steps under one model, renumbered from 1.
pub struct HistoryWindow {
    /// The model of these steps.
    pub loaded: Arc<LoadedModel>,
    /// The events, in a single run.
    pub timeline: Timeline,
    /// The number of the service's steps that precede the window.
    pub step_offset: u64,
    /// Whether a model change determined the start.
    pub starts_at_change: bool,
    /// Whether a model change determined the end.
    pub ends_at_change: bool,
    initial_detector: Detector,
}

impl HistoryWindow {
    /// The timeline's only run.
    pub fn run(&self) -> &Run {
        &self.timeline.runs[0]
    }

    /// A replay that starts from the posterior before the window.
    pub fn create_replay(&self) -> Replay<'_> {
        Replay::from_detector(&self.loaded.model, self.initial_detector.clone(), &self.timeline)
    }
}

impl Service {
    /// Loads the steps from `lookback` before `step` (default: the open step) to the open step or the next model
    /// change. Of at most `max_steps`, up to half are reserved for the steps after `step`.
    pub fn load_window(&self, step: Option<u64>, lookback: Micros, max_steps: u64) -> Result<HistoryWindow> {
        let store = self.open_reader()?;
        let plan = ReplayPlan::read(&store, self)?;
        let retention_start = plan.get_retention_start_step();
        let focus_step = step.unwrap_or(plan.current_step).max(retention_start + 1).min(plan.current_step);
        let (model_id, step_before_model, last_model_step) = plan.find_model_range(focus_step);
        let end = plan.current_step.min(last_model_step);
        let lookback_steps = count_steps(lookback, &plan.load_model(&store, model_id)?.model)
            .min(max_steps - (end - focus_step).min(max_steps / 2));
        let step_offset = focus_step.saturating_sub(lookback_steps.max(1)).max(step_before_model).max(retention_start);

        let impossible = store.list_impossible_ids()?;
        let mut state = compute_state_after(&store, &plan, step_offset)?;
        let last_step = end.min(step_offset + max_steps);
        let (log, ..) = load_events(&store, &plan, &mut state, last_step, usize::MAX, &impossible)?;
        // Later dismissals must be applied while the timeline still reaches them.
        let mut log = Timeline::with_grid(&state.loaded.model, log, plan.grid, plan.current_step).log;
        let final_timestamp = plan.grid.first_timestamp_after(last_step) - 1;
        let (grid, shift) = match plan.grid {
            StepGrid::Timed { step_length, .. } => {
                (StepGrid::Timed { start: plan.grid.first_timestamp_after(step_offset), step_length }, 0)
            }
            StepGrid::Numbered => (StepGrid::Numbered, step_offset as i64),
        };
        log.events.retain(|event| !matches!(event.kind, EventKind::Dismiss { .. }));
        for event in &mut log.events {
            event.timestamp = event.timestamp.min(final_timestamp) - shift;
            if let EventKind::Outage { since, .. } = &mut event.kind {
                *since -= shift;
            }
        }
        Ok(HistoryWindow {
            timeline: Timeline::with_grid(&state.loaded.model, log, grid, last_step - step_offset),
            loaded: state.loaded,
            step_offset,
            starts_at_change: step_offset > 0 && step_offset == step_before_model,
            ends_at_change: last_step == last_model_step && last_step < plan.current_step,
            initial_detector: state.detector,
        })
    }
}
