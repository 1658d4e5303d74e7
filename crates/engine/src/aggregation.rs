//! Aggregation of repeated alerts, so that memory grows with a log's hosts, rules and steps, and not with its lines.
//!
//! An alert that repeats within a step adds no evidence. Of equal alerts only the earliest and the latest are kept,
//! which is enough for a `dismiss` or an `ignore` that starts or ends inside the step.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::detection::graded::{MAX_EXTERNAL_SOURCES, distinguishes_external_sources};
use crate::events::{Alert, Event, EventKind, TimeBase};
use crate::interner::Interner;
use crate::model::Model;
use crate::time::Micros;

/// Aggregation starts after this many events, so that a small log keeps every line.
const AGGREGATION_THRESHOLD: usize = 50_000;

/// Collects a log's events and source names, and merges those that detection cannot tell apart.
pub struct EventAggregator<'a> {
    model: &'a Model,
    events: Vec<Event>,
    sources: Interner,
    /// 1 in a log of numbered steps, whose rows seldom repeat and are not aggregated.
    step_length: Micros,
    /// The source that represents every external source of a probe.
    probe_source: Option<u32>,
    hasher: RandomState,
    /// For each set of equal events, the indices of the earliest and the latest.
    duplicate_groups: HashTable<GroupEntry>,
    /// For each set of alerts that differ only in their external source, the index of the last one with a new source,
    /// and the number of sources.
    external_source_groups: HashTable<GroupEntry>,
}

/// Holds an event's index in place of its key, which would double the memory of a log with few repeats.
#[derive(Clone, Copy)]
struct GroupEntry {
    hash: u32,
    event_index: u32,
    /// The index of the latest event, or the number of sources, depending on the table.
    payload: u32,
}

fn widen_hash(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The run, the step and the event without its repeat count.
type GroupKey = (u32, i64, EventKind);

fn make_key(event: &Event, step_length: Micros, includes_source: bool) -> GroupKey {
    let mut kind = event.kind;
    if let EventKind::Alert(alert) = &mut kind {
        alert.repeat_count = 0;
        alert.source = alert.source.filter(|_| includes_source);
    }
    (event.run, event.timestamp.div_euclid(step_length), kind)
}

impl<'a> EventAggregator<'a> {
    /// An empty aggregator for a log of numbered steps.
    pub fn new(model: &'a Model) -> Self {
        Self {
            model,
            events: Vec::new(),
            sources: Interner::default(),
            step_length: 1,
            probe_source: None,
            hasher: RandomState::default(),
            duplicate_groups: HashTable::new(),
            external_source_groups: HashTable::new(),
        }
    }

    /// Sets the unit of the timestamps. It must not change after the first event.
    #[inline]
    pub fn set_time_base(&mut self, time_base: TimeBase) {
        self.step_length = self.model.step.filter(|_| time_base == TimeBase::Time).unwrap_or(1);
    }

    /// Adds `event`, or merges it into an equal one.
    #[inline]
    pub fn push(&mut self, event: Event) {
        if self.is_aggregating() && matches!(event.kind, EventKind::Alert(_) | EventKind::Unmatched) {
            self.merge_event(event);
        } else {
            self.events.push(event);
        }
    }

    /// Adds an event of `rule` whose traffic came from `source`. `is_node` says whether the model has that source.
    ///
    /// An external source that cannot affect the score is replaced by an earlier one.
    pub fn push_with_source(&mut self, mut event: Event, rule: &str, source: &str, is_node: impl FnOnce() -> bool) {
        if let EventKind::Alert(alert) = event.kind {
            let model = self.model;
            let mut ignored_sources = model.ignore.iter().filter_map(|ignore_rule| ignore_rule.source.as_ref());
            let is_replaceable = self.is_aggregating()
                && !is_node()
                && !ignored_sources.any(|pattern| pattern.matches(model, source, None));
            let index = if is_replaceable {
                self.select_source(event, alert, rule, source)
            } else {
                self.sources.intern(source)
            };
            event.kind = EventKind::Alert(Alert { source: Some(index), ..alert });
        }
        self.push(event);
    }

    /// The events, and the names that [`Alert::source`] indexes.
    pub fn finish(self) -> (Vec<Event>, Vec<String>) {
        (self.events, self.sources.names)
    }

    #[inline]
    fn is_aggregating(&self) -> bool {
        self.step_length > 1 && (AGGREGATION_THRESHOLD..u32::MAX as usize).contains(&self.events.len())
    }

    fn hash_key(&self, key: &GroupKey) -> u32 {
        let (run, step, EventKind::Alert(alert)) = *key else { return self.hasher.hash_one(key) as u32 };
        let pack = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let names = pack(alert.rule.unwrap_or(u32::MAX), alert.source.unwrap_or(u32::MAX));
        self.hasher.hash_one((step, pack(run, alert.node), names)) as u32
    }

    fn find_duplicate(&mut self, event: &Event) -> (u32, Option<&mut GroupEntry>) {
        let key = make_key(event, self.step_length, true);
        let hash = self.hash_key(&key);
        let is_equal = |entry: &GroupEntry| {
            entry.hash == hash && make_key(&self.events[entry.event_index as usize], self.step_length, true) == key
        };
        (hash, self.duplicate_groups.find_mut(widen_hash(hash), is_equal))
    }

    fn merge_event(&mut self, event: Event) {
        let next_index = self.events.len() as u32;
        match self.find_duplicate(&event) {
            (hash, None) => {
                let entry = GroupEntry { hash, event_index: next_index, payload: next_index };
                self.duplicate_groups.insert_unique(widen_hash(hash), entry, |entry| widen_hash(entry.hash));
                self.events.push(event);
            }
            (_, Some(entry)) if entry.payload == entry.event_index => {
                entry.payload = next_index;
                let first_index = entry.event_index as usize;
                self.events.push(event);
                if event.timestamp < self.events[first_index].timestamp {
                    self.events.swap(first_index, next_index as usize);
                }
            }
            (_, Some(&mut GroupEntry { event_index, payload: latest_index, .. })) => {
                let is_earliest = event.timestamp < self.events[event_index as usize].timestamp;
                let retained = &mut self.events[if is_earliest { event_index } else { latest_index } as usize];
                if is_earliest || event.timestamp >= retained.timestamp {
                    (retained.timestamp, retained.location) = (event.timestamp, event.location);
                }
                if let EventKind::Alert(alert) = &mut retained.kind {
                    alert.repeat_count = alert.repeat_count.saturating_add(1);
                }
            }
        }
    }

    /// The source index for an alert from outside the model, which is pushed next.
    fn select_source(&mut self, event: Event, alert: Alert, rule: &str, source: &str) -> u32 {
        let rule_override = self.model.graded.find_override(rule);
        let severity = rule_override.severity.or(alert.severity);
        if !distinguishes_external_sources(severity, rule_override.category.or(alert.category)) {
            return *self.probe_source.get_or_insert_with(|| self.sources.intern(source));
        }
        let known_index = self.sources.find(source);
        if let Some(index) = known_index
            && let kind = EventKind::Alert(Alert { source: known_index, ..alert })
            && self.find_duplicate(&Event { kind, ..event }).1.is_some()
        {
            return index;
        }
        let key = make_key(&event, self.step_length, false);
        let (hash, event_index) = (self.hash_key(&key), self.events.len() as u32);
        let is_equal = |entry: &GroupEntry| {
            entry.hash == hash && make_key(&self.events[entry.event_index as usize], self.step_length, false) == key
        };
        let entry = self.external_source_groups.entry(widen_hash(hash), is_equal, |entry| widen_hash(entry.hash));
        let group = entry.or_insert(GroupEntry { hash, event_index, payload: 0 }).into_mut();
        if group.payload as usize > MAX_EXTERNAL_SOURCES
            && let EventKind::Alert(Alert { source: Some(index), .. }) = self.events[group.event_index as usize].kind
        {
            return index;
        }
        group.event_index = event_index;
        group.payload += 1;
        known_index.unwrap_or_else(|| self.sources.intern(source))
    }
}
