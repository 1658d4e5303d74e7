//! A cursor over one run, which yields the events of each step.

use super::StepGrid;
use crate::events::{Event, EventKind, EventLog, SensorRef};
use crate::model::NodeIndex;

/// A range of steps in which the absence of alerts is not an observation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outage {
    /// `None` for every node.
    pub node: Option<NodeIndex>,
    /// `None` for the default sensor.
    pub sensor: Option<SensorRef>,
    /// The inclusive start.
    pub first_step: u64,
    /// The inclusive end.
    pub last_step: u64,
}

/// The input of a detector for one step.
#[derive(Clone, Copy, Debug)]
pub struct StepEvents<'a> {
    /// Holds the rule and source names that the events refer to.
    pub log: &'a EventLog,
    /// The mapping from timestamps to steps.
    pub grid: StepGrid,
    /// The events in this step. Their reimages are ignored; see `reimage_events`.
    pub events: &'a [Event],
    /// The events whose reimages take effect in the transition into this step.
    pub reimage_events: &'a [Event],
    /// The outages that cover this step.
    pub outages: &'a [Outage],
}

/// Iterates over the steps of a run. Steps after the last record have no events.
#[derive(Clone)]
pub struct StepCursor<'a> {
    log: &'a EventLog,
    grid: StepGrid,
    step: u64,
    remaining_events: &'a [Event],
    previous_events: &'a [Event],
    /// The outages that have not begun, earliest last.
    pending_outages: Vec<Outage>,
    active_outages: Vec<Outage>,
}

impl<'a> StepCursor<'a> {
    /// Creates a cursor at the end of `step`. `events` are those of one run, sorted by time.
    pub(super) fn from_step(log: &'a EventLog, events: &'a [Event], grid: StepGrid, step: u64) -> Self {
        let (previous_events, events) =
            events.split_at(events.partition_point(|event| event.timestamp < grid.first_timestamp_after(step)));
        let to_outage = |event: &Event| {
            let EventKind::Outage { node, sensor, since } = event.kind else { return None };
            let (first_step, last_step) = (grid.timestamp_to_step(since), grid.timestamp_to_step(event.timestamp));
            Some(Outage { node, sensor, first_step, last_step })
        };
        let mut pending_outages: Vec<_> = events.iter().filter_map(to_outage).collect();
        pending_outages.sort_by_key(|outage| std::cmp::Reverse(outage.first_step));
        Self { log, grid, step, remaining_events: events, previous_events, pending_outages, active_outages: Vec::new() }
    }

    /// Moves to the next step and returns its events.
    pub fn advance(&mut self) -> StepEvents<'_> {
        self.step += 1;
        let (step, end) = (self.step, self.grid.first_timestamp_after(self.step));
        let event_count = self.remaining_events.iter().take_while(|event| event.timestamp < end).count();
        let events;
        (events, self.remaining_events) = self.remaining_events.split_at(event_count);
        let previous_events = std::mem::replace(&mut self.previous_events, events);
        while let Some(outage) = self.pending_outages.pop_if(|outage| outage.first_step <= step) {
            self.active_outages.push(outage);
        }
        self.active_outages.retain(|outage| outage.last_step >= step);
        let reimage_events = if self.grid == StepGrid::Numbered { events } else { previous_events };
        StepEvents { log: self.log, grid: self.grid, events, reimage_events, outages: &self.active_outages }
    }

    /// The events of the latest step whose reimages take effect in the next.
    pub fn pending_reimage_events(&self) -> &'a [Event] {
        if self.grid == StepGrid::Numbered { &[] } else { self.previous_events }
    }
}
