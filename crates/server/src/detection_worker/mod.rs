//! The thread that keeps the published state equal to what `detect` gives on the stored events.

mod compaction;
mod replay_plan;
mod step_batch;
mod window;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bagwatch_engine::detection::{CurrentEstimate, StepGrid};
use bagwatch_engine::time::{HOUR, MINUTE, Micros};
use bagwatch_store::Store;
use replay_plan::{DetectorState, ReplayPlan};
pub(crate) use replay_plan::{compute_current_step, count_steps};
use step_batch::StepBatch;
pub use window::HistoryWindow;

use crate::error::Result;
use crate::flags::CurrentState;
use crate::{Service, Snapshot, TimeSource};

/// The filtering time between checkpoints, which bounds the work that a restart repeats.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(250);
/// The number of closed steps whose state is cached, for slightly late events.
const RECENT_STATE_COUNT: usize = 3;
const MAX_WAIT: Duration = Duration::from_secs(1);
/// No outage is stored this soon after startup, so that sources have time to reconnect.
const STARTUP_GRACE_PERIOD: Micros = MINUTE;

struct DetectionWorker<'a> {
    service: &'a Service,
    /// Oldest first.
    recent_states: Vec<DetectorState>,
    /// The filtering time since the last checkpoint.
    unsaved_work_time: Duration,
    last_save_duration: Duration,
}

pub(crate) fn run_worker(service: &Service) {
    let mut worker = DetectionWorker {
        service,
        recent_states: Vec::new(),
        unsaved_work_time: Duration::ZERO,
        last_save_duration: Duration::ZERO,
    };
    let (start_time, mut wait_timeout, mut store) = (service.now(), Duration::ZERO, None);
    let mut last_compaction_time = start_time;
    let uses_wall_clock = |snapshot: &Snapshot| {
        service.settings.time_source == TimeSource::WallClock && snapshot.grid != StepGrid::Numbered
    };
    while !service.is_stopping() {
        let (revision, invalidated_from) = service.take_changes(wait_timeout);
        let (snapshot, now, work_start) = (service.snapshot(), service.now(), Instant::now());
        let is_wall_clock = uses_wall_clock(&snapshot);
        let has_failed = service.worker_error.lock().is_some();
        let mut run_iteration = || -> Result<()> {
            let reader = store.take().map_or_else(|| service.open_reader(), Ok)?;
            let is_new_step = is_wall_clock && snapshot.grid.timestamp_to_step(now) != snapshot.step;
            if invalidated_from.is_some() || has_failed || is_new_step {
                worker.catch_up(&reader, revision, invalidated_from.unwrap_or(Micros::MAX))?;
            }
            if is_wall_clock && now - start_time >= STARTUP_GRACE_PERIOD.min(service.settings.silence_timeout) {
                service.store_outages(&reader, service.snapshot().grid)?;
            }
            if now - last_compaction_time >= HOUR {
                last_compaction_time = now;
                service.compact_if_stable()?;
            }
            store = Some(reader);
            Ok(())
        };
        let error = run_iteration().err();
        if error.is_some() {
            worker.recent_states.clear();
        }
        *service.worker_error.lock() = error;

        let snapshot = service.snapshot();
        let micros_to_next_step = (snapshot.grid.first_timestamp_after(snapshot.step) - service.now()).max(1000) as u64;
        let is_ticking = uses_wall_clock(&snapshot) && !has_failed;
        wait_timeout = if is_ticking { Duration::from_micros(micros_to_next_step).min(MAX_WAIT) } else { MAX_WAIT };
        // Under sustained ingestion, the writers get at least half of the time.
        if service.revision() > revision + 2 {
            std::thread::sleep(work_start.elapsed().min(MAX_WAIT / 4));
        }
    }
}

impl DetectionWorker<'_> {
    fn catch_up(&mut self, store: &Store, revision: u64, invalidated_from: Micros) -> Result<()> {
        let service = self.service;
        let mut plan = ReplayPlan::read(store, service)?;
        self.recent_states.retain(|state| plan.can_resume_from(state, invalidated_from));
        let (state, estimate) = loop {
            let Some((state, estimate)) = self.advance_to_present(store, &plan)? else { return Ok(()) };
            // As in `detect`, one alert for the graded sensor enables it in every step.
            if plan.graded == state.has_graded_alerts || state.loaded.model.sensors.is_empty() {
                break (state, estimate);
            }
            plan.graded = state.has_graded_alerts;
            self.recent_states.clear();
            service.write_transaction(|store, _| {
                store.delete_checkpoints_after(Micros::MIN)?;
                Ok(store.set_graded(plan.graded)?)
            })?;
        };
        let (loaded, estimate) = plan.map_to_newest_model(store, &state, estimate)?;
        let current = CurrentState { loaded: &loaded, grid: plan.grid, step: plan.current_step, estimate: &estimate };
        let (flags, save_result) = service.update_flags(store, &current)?;
        let partition = state.detector.filter().plan().partition;
        let snapshot = Snapshot::new(loaded, (plan.grid, plan.current_step), estimate.probabilities, partition);
        service.snapshots.send_replace(Arc::new(snapshot.into_current(revision, flags, plan.graded)));
        save_result
    }

    /// Filters to the end of the open step. Returns `None` if the service is stopping.
    fn advance_to_present(
        &mut self,
        store: &Store,
        plan: &ReplayPlan,
    ) -> Result<Option<(DetectorState, CurrentEstimate)>> {
        let last_closed_step = plan.current_step.saturating_sub(1);
        if self.recent_states.is_empty() {
            self.recent_states.push(plan.load_latest_checkpoint(store, last_closed_step)?);
        }
        let mut state = self.recent_states[self.recent_states.len() - 1].clone();
        while state.step < last_closed_step {
            if self.service.is_stopping() {
                return Ok(None);
            }
            // The last steps are processed singly, so that each state is cached.
            let last_step = last_closed_step.saturating_sub(RECENT_STATE_COUNT as u64 - 1).max(state.step + 1);
            let work_start = Instant::now();
            self.apply_batch(store, plan, &mut state, last_step)?;
            self.unsaved_work_time += work_start.elapsed();
            if last_closed_step - state.step < RECENT_STATE_COUNT as u64 {
                self.recent_states.push(state.clone());
                self.recent_states.drain(..self.recent_states.len().saturating_sub(RECENT_STATE_COUNT));
            }
            if self.unsaved_work_time >= CHECKPOINT_INTERVAL.max(10 * self.last_save_duration) {
                self.save_checkpoint(plan, &state);
            }
        }
        let estimate = match state.step < plan.current_step {
            true => self.apply_batch(store, plan, &mut state, plan.current_step)?,
            false => state.detector.compute_current_estimate(&[]),
        };
        Ok(Some((state, estimate)))
    }

    fn apply_batch(
        &self,
        store: &Store,
        plan: &ReplayPlan,
        state: &mut DetectorState,
        last_step: u64,
    ) -> Result<CurrentEstimate> {
        let batch = StepBatch::load(store, plan, state, last_step)?;
        let (estimate, impossible) = batch.apply_to_detector(state, plan.grid);
        batch.store_impossible_observations(self.service, store, &impossible)?;
        Ok(estimate)
    }

    /// Ignores write errors, since checkpoints can be recomputed. Also publishes the progress of a long replay.
    fn save_checkpoint(&mut self, plan: &ReplayPlan, state: &DetectorState) {
        let (service, work_start) = (self.service, Instant::now());
        let timestamp = plan.grid.first_timestamp_after(state.step);
        if let (Ok(checkpoint), Micros::MAX) = (state.to_checkpoint(plan.graded).encode(), state.valid_until) {
            let is_outdated = || service.changes.lock().invalidated_from.is_some_and(|from| from < timestamp);
            _ = service.write_transaction(|store, _| {
                if is_outdated() { Ok(()) } else { Ok(store.insert_checkpoint(timestamp, &checkpoint)?) }
            });
        }
        (self.unsaved_work_time, self.last_save_duration) = (Duration::ZERO, work_start.elapsed());
        let published = service.snapshot();
        if state.step > published.step && state.step + (RECENT_STATE_COUNT as u64) < plan.current_step {
            let filter = state.detector.filter();
            let (probabilities, partition) = (filter.probabilities().to_vec(), filter.plan().partition);
            let intermediate = Snapshot::new(state.loaded.clone(), (plan.grid, state.step), probabilities, partition);
            service.snapshots.send_replace(Arc::new(intermediate.into_catching_up(&published)));
        }
    }
}
