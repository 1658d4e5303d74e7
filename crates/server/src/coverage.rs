//! Which sensors and nodes each source reports on.

use bagwatch_engine::events::SensorRef;
use bagwatch_engine::model::NodeIndex;
use foldhash::{HashMap, HashSet};

/// The events of further sources are stored, but those sources are not monitored for silence.
pub(crate) const MAX_SOURCES: u32 = 1000;

/// A sensor that a source has reported for, and the node of the report.
type CoverageEntry = (SensorRef, Option<NodeIndex>);

/// The entries that are known to be stored, by source. Indices refer to the newest model.
#[derive(Default)]
pub(crate) struct CoverageCache(HashMap<String, HashSet<CoverageEntry>>);

/// The coverage that one batch adds for its source.
#[derive(Default)]
pub(crate) struct SourceActivity {
    pub is_sensor: bool,
    pub new_entries: HashSet<CoverageEntry>,
}

impl SourceActivity {
    /// The entry for a tool's non-alert records, such as flows.
    pub const HEARTBEAT: CoverageEntry = (SensorRef::Graded, None);

    pub fn add_entry(&mut self, entry: CoverageEntry, cached_entries: Option<&HashSet<CoverageEntry>>) {
        self.is_sensor = true;
        if !cached_entries.is_some_and(|cached_entries| cached_entries.contains(&entry)) {
            self.new_entries.insert(entry);
        }
    }
}

impl CoverageCache {
    pub fn get(&self, source: &str) -> Option<&HashSet<CoverageEntry>> {
        self.0.get(source)
    }

    pub fn cache_activity(&mut self, source: &str, activity: &SourceActivity) {
        if !activity.new_entries.is_empty() && (self.0.len() < MAX_SOURCES as usize || self.0.contains_key(source)) {
            self.0.entry(source.to_owned()).or_default().extend(&activity.new_entries);
        }
    }

    pub fn remove(&mut self, source: &str) {
        self.0.remove(source);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
