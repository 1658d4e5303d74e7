//! Recording and withdrawing analysts' verdicts.

use bagwatch_engine::events::TimeBase;
use bagwatch_engine::time::DAY;
use bagwatch_ingest::{EventRecord, EventType};
use bagwatch_store::{EventId, EventInserter};
use serde::Deserialize;

use crate::detection_worker::count_steps;
use crate::error::{ErrorKind, Result, ServiceError};
use crate::validator::EventValidator;
use crate::{Service, TimeSource};

/// An analyst's statement about a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The node was rebuilt.
    Reimage,
    /// An inspection found nothing.
    Clear,
    /// An inspection found a compromise.
    Confirmed,
    /// The node's alerts were false positives, starting a day before its flag, or a day ago if it has none.
    Dismiss,
}

impl Service {
    /// Records `verdict` on the node with the id `node`, at the current time or step.
    pub fn record_verdict(&self, node: &str, verdict: Verdict) -> Result<EventId> {
        let (loaded, snapshot) = (self.model(), self.snapshot());
        if loaded.names.find_by_id(node).is_none() {
            let message = format!("the model has no node `{node}`");
            return Err(ServiceError::new(ErrorKind::NotFound, message, "give a node's id"));
        }
        self.write_transaction(|store, watermark| {
            let mut validator = EventValidator::new(store, &self.settings)?;
            let default_clock = if loaded.model.step.is_some() { TimeBase::Time } else { TimeBase::Steps };
            let clock = validator.extent.clock.unwrap_or(default_clock);
            let last = validator.extent.range.map(|(_, last)| last);
            let timestamp = match (clock, last) {
                (TimeBase::Time, Some(last)) if self.settings.time_source == TimeSource::EventTime => last,
                (TimeBase::Time, _) => self.now(),
                // In numbered steps, a reimage acts before the observations of its step.
                (TimeBase::Steps, _) => (last.unwrap_or(0) + i64::from(verdict == Verdict::Reimage)).max(1),
            };
            let day_length = if clock == TimeBase::Time { DAY } else { count_steps(DAY, &loaded.model) as i64 };
            let event_type = match verdict {
                Verdict::Reimage => EventType::Reimage,
                Verdict::Clear => EventType::Clear,
                Verdict::Confirmed => EventType::Confirmed,
                Verdict::Dismiss => EventType::Dismiss,
            };
            let flag = snapshot.flags.iter().find(|flag| flag.node == node);
            let flagged_at = flag.map_or(timestamp, |flag| {
                snapshot.grid.first_timestamp_after(flag.since.saturating_sub(1)).min(timestamp)
            });
            let since = (verdict == Verdict::Dismiss).then_some((flagged_at - day_length).max(1));
            let row = EventRecord { since, ..EventRecord::new(clock, timestamp, event_type, node) };
            validator
                .validate_row(&row)
                .map_err(|error| ServiceError::new(ErrorKind::Conflict, error.message, error.help))?;
            validator.finish(store)?;
            let mut inserter = EventInserter::new(store)?;
            let id = inserter.insert(&row)?;
            inserter.finish()?;
            // The same verdict may have been recorded and withdrawn in this step.
            watermark.invalidate_from(store.set_withdrawn(id, false)?);
            Ok(id)
        })
    }

    /// Withdraws or restores an event. A withdrawn event is not evidence, even if it is sent again.
    pub fn set_withdrawn(&self, id: EventId, is_withdrawn: bool) -> Result<()> {
        self.write_transaction(|store, watermark| {
            watermark.invalidate_from(store.set_withdrawn(id, is_withdrawn)?);
            Ok(())
        })
    }
}
