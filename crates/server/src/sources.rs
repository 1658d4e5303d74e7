//! The senders of alerts: their activity, their cursors, and the outages that their silence implies.

use bagwatch_engine::detection::StepGrid;
use bagwatch_engine::events::TimeBase;
use bagwatch_engine::time::Micros;
use bagwatch_ingest::{EventRecord, EventType};
use bagwatch_store::{EventInserter, SourceStatus, Store};

use crate::Service;
use crate::coverage::{MAX_SOURCES, SourceActivity};
use crate::error::{ErrorKind, Result, ServiceError};
use crate::service::InvalidationWatermark;

impl Service {
    /// Lists the sources that have sent alerts, by name.
    pub fn list_sources(&self) -> Result<Vec<SourceStatus>> {
        Ok(self.open_reader()?.list_sources()?)
    }

    /// The cursor that was stored with the latest [`Batch`](crate::Batch) of `source`.
    pub fn load_cursor(&self, source: &str) -> Result<Option<String>> {
        Ok(self.open_reader()?.load_cursor(source)?)
    }

    /// Stops monitoring a retired source. Its stored outages remain.
    pub fn remove_source(&self, name: &str) -> Result<()> {
        let delete_source = |store: &Store, watermark: &mut InvalidationWatermark| {
            if !store.delete_source(name)? {
                let message = format!("no source is called `{name}`");
                return Err(ServiceError::new(ErrorKind::NotFound, message, "take the name from the list of sources"));
            }
            watermark.invalidate_from(Micros::MAX);
            Ok(())
        };
        self.write_with_commit_hook(delete_source, |()| self.coverage.lock().remove(name))
    }

    /// Any batch, even an empty one, shows that a known source is alive.
    pub(crate) fn record_activity(
        &self,
        store: &Store,
        source: &str,
        activity: &SourceActivity,
        watermark: &mut InvalidationWatermark,
    ) -> Result<()> {
        if store.set_outage_end(source, None)? {
            watermark.invalidate_from(Micros::MAX);
        }
        let is_monitored = store.update_activity_time(source, self.now())?
            || activity.is_sensor && store.insert_source(source, self.now(), MAX_SOURCES)?;
        let loaded = self.model();
        for &(sensor, node) in activity.new_entries.iter().filter(|_| is_monitored) {
            let node = node.map_or("", |node| &loaded.model.node(node).id);
            store.insert_coverage(source, loaded.get_sensors(false).sensor_id(sensor), node)?;
        }
        Ok(())
    }

    /// Stores outages for each source that has timed out, from its last activity to the end of the open step.
    pub(crate) fn store_outages(&self, reader: &Store, grid: StepGrid) -> Result<()> {
        let now = self.now();
        let silence_cutoff = now - self.settings.silence_timeout;
        if reader.find_silent_sources(silence_cutoff, now)?.is_empty() {
            return Ok(());
        }
        self.write_transaction(|store, watermark| {
            let mut inserter = EventInserter::new(store)?;
            let retained_from = store.read_extent()?.compacted_before.unwrap_or(Micros::MIN);
            for (source, since) in store.find_silent_sources(silence_cutoff, now)? {
                let since = since.max(retained_from);
                for (sensor, node) in store.find_uncovered_sensors(&source, silence_cutoff)? {
                    let record = EventRecord::new(TimeBase::Time, now, EventType::Outage, &node);
                    inserter.insert(&EventRecord { sensor: &sensor, since: Some(since), ..record })?;
                }
                store.set_outage_end(&source, Some(grid.first_timestamp_after(grid.timestamp_to_step(now))))?;
                watermark.invalidate_from(since);
            }
            inserter.finish()?;
            Ok(())
        })
    }
}
