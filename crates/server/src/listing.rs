//! Listing and exporting stored events and rejected input.

use std::io::{self, Write};
use std::ops::ControlFlow;

use bagwatch_engine::events::TimeBase;
use bagwatch_engine::time::Micros;
use bagwatch_ingest::text::times::format_instant;
use bagwatch_store::{EventId, EventQuery, ImpossibleObservation, Store, UnreadableLine};
use serde::{Deserialize, Serialize};

use crate::Service;
use crate::error::Result;

/// A stored event.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct EventEntry {
    /// The text form of its [`EventId`].
    pub id: String,
    /// Whether an analyst has excluded it from the evidence.
    pub withdrawn: bool,
    /// The columns of the event log.
    #[serde(flatten)]
    pub row: serde_json::Value,
}

/// Whether events come from analysts or from sensors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventOrigin {
    /// Verdicts.
    #[default]
    People,
    /// Alerts and outages.
    Sensors,
}

/// An unreadable line, or an observation with zero likelihood under the model.
#[derive(Clone, Debug, PartialEq)]
pub struct RejectedRecord {
    /// The line's `source:line`, or the observation's node.
    pub location: String,
    /// When the line was received, or the observation's time or step.
    pub timestamp: String,
    /// The line, or the event as JSON. Empty for a sensor's silence.
    pub text: String,
    /// The error and the next step.
    pub reason: String,
}

impl Service {
    /// The latest events of `node`, or of all nodes. Listing a quiet node's alerts scans every event.
    pub fn list_entries(&self, node: Option<&str>, origin: EventOrigin, max_count: u32) -> Result<Vec<EventEntry>> {
        let query = match origin {
            EventOrigin::People => EventQuery::Verdicts { node, max_count },
            EventOrigin::Sensors => EventQuery::SensorEvents { node, max_count, after: EventId::MIN },
        };
        query_entries(&self.open_reader()?, query)
    }

    /// The alerts and outages of `node` among the latest `search_limit` events, and whether earlier events exist.
    pub fn list_recent_alerts(&self, node: &str, max_count: u32, search_limit: u32) -> Result<(Vec<EventEntry>, bool)> {
        let store = self.open_reader()?;
        let boundary = store.find_event_before_latest(search_limit)?;
        let query = EventQuery::SensorEvents { node: Some(node), max_count, after: boundary.unwrap_or(EventId::MIN) };
        Ok((query_entries(&store, query)?, boundary.is_some()))
    }

    /// Up to `max_count` impossible observations, then as many unreadable lines, each newest first.
    pub fn list_rejected_records(&self, max_count: u32) -> Result<Vec<RejectedRecord>> {
        let store = self.open_reader()?;
        let clock = store.read_extent()?.clock.unwrap_or_default();
        let mut records = Vec::new();
        for ImpossibleObservation { id, node, reason } in store.list_latest_impossible(max_count)? {
            let mut text = String::new();
            store.scan_events(clock, EventQuery::ById(id), |event| {
                text = serde_json::to_string(&event.record).unwrap_or_default();
                ControlFlow::Break(())
            })?;
            let timestamp = match clock {
                TimeBase::Time => format_instant(id.timestamp),
                TimeBase::Steps => format!("step {}", id.timestamp),
            };
            records.push(RejectedRecord { location: node, timestamp, text, reason });
        }
        for UnreadableLine { location, received_time, text, reason } in store.list_unreadable_lines(max_count)? {
            records.push(RejectedRecord { location, timestamp: format_instant(received_time), text, reason });
        }
        Ok(records)
    }

    /// Writes the events that are evidence as JSON Lines, for `detect`. The inner error is that of `writer`.
    pub fn export_events(&self, writer: &mut dyn Write) -> Result<io::Result<()>> {
        const PAGE_SIZE: u32 = 20_000;
        let store = self.open_reader()?;
        let extent = store.read_extent()?;
        let mut last_id = EventId { timestamp: extent.compacted_before.unwrap_or(Micros::MIN), ..EventId::MIN };
        // Paging keeps a slow client from holding a transaction open, which would block truncation of the WAL.
        loop {
            let mut page = Vec::new();
            let query = EventQuery::ExportPage { after: last_id, max_count: PAGE_SIZE };
            store.scan_events(extent.clock.unwrap_or_default(), query, |event| {
                last_id = event.id;
                event.record.write_json_line(&mut page).map_or(ControlFlow::Break(()), ControlFlow::Continue)
            })?;
            match writer.write_all(&page) {
                Ok(()) if !page.is_empty() => {}
                result => return Ok(result),
            }
        }
    }
}

fn query_entries(store: &Store, query: EventQuery) -> Result<Vec<EventEntry>> {
    let mut entries = Vec::new();
    store.scan_events(store.read_extent()?.clock.unwrap_or_default(), query, |event| {
        let row = serde_json::to_value(event.record).unwrap_or_default();
        entries.push(EventEntry { id: event.id.to_string(), withdrawn: event.is_withdrawn, row });
        ControlFlow::Continue(())
    })?;
    Ok(entries)
}
