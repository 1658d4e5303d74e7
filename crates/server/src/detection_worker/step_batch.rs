//! The events of consecutive steps under one model, loaded from the store and applied to a detector.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use bagwatch_engine::detection::{
    CurrentEstimate, DetectError, DetectionSession, RejectedObservation, StepGrid, Timeline,
};
use bagwatch_engine::events::{EventKind, EventLog};
use bagwatch_engine::time::Micros;
use bagwatch_ingest::live::LogBuilder;
use bagwatch_ingest::{EventRecord, EventType};
use bagwatch_store::{EventId, EventQuery, ImpossibleObservation, Store};

use super::replay_plan::{DetectorState, ReplayPlan};
use crate::Service;
use crate::error::Result;

/// A batch ends with the step in which it exceeds this row count, or this estimated filtering time.
const MAX_ROWS: usize = 100_000;
const MAX_SECONDS: f64 = 0.1;

pub(super) struct StepBatch {
    timeline: Timeline,
    /// Indexed by each event's `location.line`.
    event_ids: Vec<EventId>,
    last_step: u64,
    time_range: Range<Micros>,
}

impl StepBatch {
    /// Loads the steps after `state`, up to `last_step` at most, and switches `state` to their model.
    pub fn load(store: &Store, plan: &ReplayPlan, state: &mut DetectorState, last_step: u64) -> Result<Self> {
        let seconds_per_step = state.detector.filter().plan().estimate_cost().seconds_per_step;
        let last_step = last_step.min(state.step + (MAX_SECONDS / seconds_per_step).clamp(1.0, 10_000.0) as u64);
        let (log, event_ids, last_step) = load_events(store, plan, state, last_step, MAX_ROWS, &[])?;
        let time_range = plan.grid.first_timestamp_after(state.step)..plan.grid.first_timestamp_after(last_step);
        let timeline = Timeline::with_grid(&state.loaded.model, log, plan.grid, plan.current_step);
        Ok(Self { timeline, event_ids, last_step, time_range })
    }

    /// Returns the estimate after the last step, and the observations that were skipped as impossible.
    pub fn apply_to_detector(
        &self,
        state: &mut DetectorState,
        grid: StepGrid,
    ) -> (CurrentEstimate, Vec<ImpossibleObservation>) {
        let DetectorState { loaded, detector, step, .. } = &*state;
        let session = DetectionSession::resume(&loaded.model, &self.timeline, &self.timeline.runs[0], detector, *step);
        let (session, rejected) = session.advance_skipping_impossible(self.last_step);
        let mut impossible = Vec::new();
        for (step, RejectedObservation { node, event, reason }) in rejected {
            let silence_id = EventId { timestamp: grid.first_timestamp_after(step - 1), digest: 0 };
            let id = event.map_or(silence_id, |event| self.event_ids[event.location.line as usize]);
            if let DetectError::ImpossibleEvidence { message, fix, .. } = reason {
                let node = loaded.model.node(node).id.clone();
                impossible.push(ImpossibleObservation { id, node, reason: format!("{message}; {fix}") });
            }
        }
        let (estimate, detector) = (session.compute_current_estimate(), session.into_detector());
        state.has_graded_alerts |= detector.sensors().has_graded_alert(&self.timeline.log.events);
        (state.detector, state.step) = (detector, self.last_step);
        impossible.sort();
        (estimate, impossible)
    }

    /// Replaces the stored ones in the batch's range: a late or withdrawn event can make an observation possible.
    pub fn store_impossible_observations(
        &self,
        service: &Service,
        reader: &Store,
        impossible: &[ImpossibleObservation],
    ) -> Result<()> {
        if reader.list_impossible(&self.time_range)? == impossible {
            return Ok(());
        }
        service.write_transaction(|store, _| Ok(store.replace_impossible(&self.time_range, impossible)?))
    }
}

/// Replays the steps from the latest checkpoint up to `step`.
pub(super) fn compute_state_after(store: &Store, plan: &ReplayPlan, step: u64) -> Result<DetectorState> {
    let mut state = plan.load_latest_checkpoint(store, step)?;
    while state.step < step {
        StepBatch::load(store, plan, &mut state, step)?.apply_to_detector(&mut state, plan.grid);
    }
    Ok(state)
}

/// Loads the events that affect the steps after `state`. Returns them with their ids and the last step covered.
/// `excluded_ids` must be sorted.
pub(super) fn load_events(
    store: &Store,
    plan: &ReplayPlan,
    state: &mut DetectorState,
    last_step: u64,
    max_rows: usize,
    excluded_ids: &[EventId],
) -> Result<(EventLog, Vec<EventId>, u64)> {
    let ReplayPlan { grid, clock, .. } = *plan;
    let (model_id, step_before_model, last_model_step) = plan.find_model_range(state.step + 1);
    if model_id != state.model_id {
        let DetectorState { step, has_graded_alerts, valid_until, .. } = *state;
        let marginals = state.detector.to_marginal_snapshot(&state.loaded.model);
        *state = plan.resume_from_marginals(store, marginals, step, step + 1, has_graded_alerts)?;
        state.valid_until = valid_until;
    }
    let (loaded, mut last_step) = (state.loaded.clone(), last_step.min(last_model_step));
    let (mut builder, mut event_ids) = (LogBuilder::new(&loaded.model, &loaded.names), Vec::new());
    let mut push = |id: EventId, record: &EventRecord| {
        if excluded_ids.binary_search(&id).is_err() && builder.push(record, event_ids.len() as u32) {
            event_ids.push(id);
        }
        event_ids.len()
    };

    let start = grid.first_timestamp_after(state.step);
    if state.step > 0 && grid != StepGrid::Numbered {
        let previous_start = grid.first_timestamp_after(state.step - 1);
        store.scan_events(clock, EventQuery::Reimages(previous_start..start), |event| {
            Continue(_ = push(event.id, &event.record))
        })?;
        if state.step == step_before_model {
            // Observations of a new node from the step of the model change move to the first step that has the node.
            let previous_model = plan.load_model(store, plan.find_model_range(state.step).0)?;
            let mut previous_builder = LogBuilder::new(&previous_model.model, &previous_model.names);
            store.scan_events(clock, EventQuery::TimeRange(previous_start..start), |event| {
                if matches!(event.record.event_type, EventType::Alert | EventType::Clear | EventType::Confirmed)
                    && !previous_builder.has_node(&event.record)
                {
                    push(event.id, &EventRecord { timestamp: start, ..event.record });
                }
                Continue(())
            })?;
        }
    }
    let mut end = grid.first_timestamp_after(last_step);
    store.scan_events(clock, EventQuery::TimeRange(start..end), |event| {
        if event.record.timestamp >= end {
            return Break(());
        }
        if push(event.id, &event.record) >= max_rows {
            last_step = grid.timestamp_to_step(event.record.timestamp);
            end = grid.first_timestamp_after(last_step);
        }
        Continue(())
    })?;
    store.scan_events(clock, EventQuery::Retroactive(end), |event| {
        if event.record.timestamp >= grid.first_timestamp_after(plan.current_step) {
            state.valid_until = state.valid_until.min(event.record.timestamp);
        }
        Continue(_ = push(event.id, &event.record))
    })?;
    let mut log = builder.finish();
    log.time_base = clock;
    log.events.retain(|event| event.kind != EventKind::Unmatched);
    Ok((log, event_ids, last_step))
}
