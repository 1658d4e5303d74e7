//! The `facts` table: single numbers about the whole store.

use bagwatch_engine::events::TimeBase;
use bagwatch_engine::time::Micros;

use crate::codes::Code;
use crate::connection::Store;
use crate::error::Result;

const TIME_BASE_KEY: &str = "clock";
/// Set once compaction has deleted the first event.
const FIRST_TIMESTAMP_KEY: &str = "first";
const COMPACTED_BEFORE_KEY: &str = "compacted";
const GRADED_KEY: &str = "graded";

/// The time range of the stored events.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventExtent {
    /// Whether timestamps are times or steps; `None` before the first event.
    pub clock: Option<TimeBase>,
    /// The first and the last timestamp, including compacted events and excluding withdrawn ones.
    pub range: Option<(Micros, Micros)>,
    /// Events before this timestamp were replaced by the base checkpoint.
    pub compacted_before: Option<Micros>,
}

impl Store {
    /// Reads the time range of the events, with two index lookups.
    pub fn read_extent(&self) -> Result<EventExtent> {
        let query_timestamp = |sql| self.query_first(sql, [], |row| row.get::<_, Micros>(0));
        let first = query_timestamp("SELECT at FROM events WHERE NOT withdrawn ORDER BY at ASC LIMIT 1")?;
        let last = query_timestamp("SELECT at FROM events WHERE NOT withdrawn ORDER BY at DESC LIMIT 1")?;
        let compacted_before = self.get_metadata(COMPACTED_BEFORE_KEY)?;
        Ok(EventExtent {
            clock: self.get_metadata(TIME_BASE_KEY)?.map(TimeBase::decode).transpose()?,
            range: self.get_metadata(FIRST_TIMESTAMP_KEY)?.or(first).zip(last.max(compacted_before)),
            compacted_before,
        })
    }

    /// Records whether timestamps are times or steps.
    pub fn set_time_base(&self, time_base: TimeBase) -> Result<()> {
        self.set_metadata(TIME_BASE_KEY, time_base.encode().into())
    }

    /// Records that the events from `first_timestamp` to before `cutoff` are compacted.
    pub fn set_compacted_range(&self, first_timestamp: Micros, cutoff: Micros) -> Result<()> {
        self.set_metadata(FIRST_TIMESTAMP_KEY, first_timestamp)?;
        self.set_metadata(COMPACTED_BEFORE_KEY, cutoff)
    }

    /// Whether the graded sensor is enabled in addition to the model's own sensors.
    pub fn is_graded(&self) -> Result<bool> {
        Ok(self.get_metadata(GRADED_KEY)? == Some(1))
    }

    /// Sets the value of [`Self::is_graded`].
    pub fn set_graded(&self, is_graded: bool) -> Result<()> {
        self.set_metadata(GRADED_KEY, is_graded.into())
    }

    fn get_metadata(&self, key: &str) -> Result<Option<i64>> {
        self.query_first("SELECT value FROM facts WHERE name = ?", [key], |row| row.get(0))
    }

    fn set_metadata(&self, key: &str, value: i64) -> Result<()> {
        self.execute("REPLACE INTO facts VALUES (?, ?)", (key, value)).map(drop)
    }
}
