//! Writes a simulation's event log and truth file, a step at a time.

use std::io;

use bagwatch_engine::events::{EventKind, SensorRef};
use bagwatch_engine::model::{Model, NodeIndex, Sensor};
use bagwatch_engine::simulation::Trial;

use crate::tabular::{Cell, RowSink};

/// Converts simulated steps to the rows of an event log and of a truth file.
pub struct SimulationWriter<'a> {
    model: &'a Model,
    sensor_ids: Vec<String>,
    events: &'a mut dyn RowSink,
    truth: &'a mut dyn RowSink,
    /// 0 with a `run` column, and 1 without.
    first_column: usize,
    /// How many of the log's columns are used, `run` included.
    column_count: usize,
}

impl<'a> SimulationWriter<'a> {
    /// Writes both headers. They have a `run` column if `run_count` is above 1.
    pub fn new(
        model: &'a Model,
        run_count: u32,
        events: &'a mut dyn RowSink,
        truth: &'a mut dyn RowSink,
    ) -> io::Result<Self> {
        // `since` serves only the outage of the graded sensor, which a model with no sensor of its own relies on.
        let (first_column, column_count) = (usize::from(run_count <= 1), 5 + usize::from(model.sensors.is_empty()));
        let header = ["run", "step", "node", "event", "sensor", "since"];
        events.write_header(&header[first_column..column_count])?;
        truth.write_header(&header[first_column..3])?;
        let sensor_ids = model.sensors_with_inspection().into_iter().map(|sensor| sensor.id).collect();
        Ok(Self { model, sensor_ids, events, truth, first_column, column_count })
    }

    /// Writes the step that `trial` has just taken. `run` is its name.
    pub fn write_step(&mut self, run: u64, step: u64, trial: &Trial) -> io::Result<()> {
        let make_node_cell = |node: NodeIndex| Cell::Text(&self.model.node(node).id);
        let (run, step) = (Cell::Count(run), Cell::Count(step));
        for event in trial.events() {
            let (node, event_type, sensor, since) = match event.kind {
                EventKind::Alert(alert) => (Some(alert.node), "alert", alert.sensor, None),
                EventKind::Clear { node, sensor } => (Some(node), "clear", sensor, None),
                EventKind::Reimage { node } => (Some(node), "reimage", None, None),
                EventKind::Outage { node, sensor, since } => (node, "outage", sensor, Some(since as u64)),
                _ => unreachable!("a simulation has no other events"),
            };
            let sensor = sensor.map_or("", |sensor| match sensor {
                SensorRef::Listed(index) => &self.sensor_ids[index as usize],
                SensorRef::Graded => Sensor::GRADED,
            });
            let (node, since) = (node.map_or(Cell::EMPTY, make_node_cell), since.map_or(Cell::EMPTY, Cell::Count));
            let row = [run, step, node, Cell::Text(event_type), Cell::Text(sensor), since];
            self.events.write_row(&row[self.first_column..self.column_count])?;
        }
        trial
            .iter_compromised_nodes()
            .try_for_each(|node| self.truth.write_row(&[run, step, make_node_cell(node)][self.first_column..]))
    }
}
