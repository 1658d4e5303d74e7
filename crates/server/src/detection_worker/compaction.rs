//! Replacing old events with a checkpoint of the state after them.

use bagwatch_engine::time::{DAY, Micros};
use bagwatch_store::Store;

use super::replay_plan::{ReplayPlan, count_steps};
use super::step_batch::compute_state_after;
use crate::Service;
use crate::error::Result;

/// Events are deleted in transactions of this size, so that ingestion is not blocked for long.
const DELETE_BATCH_SIZE: u32 = 50_000;
/// The retention of an explicit compaction if the settings have none.
const DEFAULT_RETENTION: Micros = 90 * DAY;

impl Service {
    /// Compacts unless a write since the last call invalidated the old history, as while old logs are ingested.
    pub(super) fn compact_if_stable(&self) -> Result<u64> {
        let invalidated_from = self.changes.lock().invalidated_since_compaction.take();
        self.settings.retention.map_or(Ok(0), |retention| self.compact_older_than(retention, invalidated_from))
    }

    /// Compacts the events that are older than the retention, counted from the latest event. Returns their number.
    pub fn compact(&self) -> Result<u64> {
        self.changes.lock().invalidated_since_compaction = None;
        self.compact_older_than(self.settings.retention.unwrap_or(DEFAULT_RETENTION), None)
    }

    fn compact_older_than(&self, retention: Micros, invalidated_from: Option<Micros>) -> Result<u64> {
        let reader = self.open_reader()?;
        let plan = ReplayPlan::read(&reader, self)?;
        let Some((first, last)) = plan.extent.range else { return Ok(0) };
        let last_step = plan.grid.timestamp_to_step(last).min(plan.current_step);
        let step = last_step.saturating_sub(count_steps(retention, &self.model().model) + 1);
        let cutoff = plan.grid.first_timestamp_after(step);
        let is_before_cutoff = |timestamp: Option<Micros>| timestamp.is_some_and(|timestamp| timestamp < cutoff);
        if step <= plan.get_retention_start_step() || is_before_cutoff(invalidated_from) {
            return Ok(0);
        }
        let state = compute_state_after(&reader, &plan, step)?;
        let checkpoint = state.to_checkpoint(plan.graded).encode()?;
        let marginals = state.detector.to_marginal_snapshot(&state.loaded.model);
        let is_stored = self.write_transaction(|store, _| {
            let is_outdated = is_before_cutoff(self.changes.lock().invalidated_since_compaction);
            if is_outdated || state.valid_until < Micros::MAX || store.read_extent()?.compacted_before >= Some(cutoff) {
                return Ok(false);
            }
            store.replace_base_checkpoint(cutoff, marginals, &checkpoint)?;
            store.set_compacted_range(first, cutoff)?;
            store.replace_impossible(&(Micros::MIN..cutoff), &[])?;
            store.delete_models_before(state.model_id)?;
            Ok(true)
        })?;
        // The reimages of the last compacted step act in the next one, so they are kept.
        let last_step_start = plan.grid.first_timestamp_after(step - 1);
        let delete_batch = |store: &Store| store.delete_events_before(cutoff, last_step_start, DELETE_BATCH_SIZE);
        let mut deleted_count = 0;
        while is_stored && !self.is_stopping() {
            match self.write_transaction(|store, _| Ok(delete_batch(store)?))? {
                0 => break,
                count => deleted_count += count as u64,
            }
        }
        Ok(deleted_count)
    }
}
