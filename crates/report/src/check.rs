//! Renders the result of `check`.

use std::io;

use bagwatch_api::results::check::{CheckResult, CompromiseTime};
use bagwatch_engine::time::{SECOND, format_duration};
use bagwatch_engine::units::{format_bytes, format_count};
use bagwatch_formats::tabular::{Cell, RowSink};

use crate::formatting::describe_engine;
use crate::{Column, Render, Summary};

impl Render for CheckResult {
    fn build_summary(&self) -> Summary {
        let (model, mut out) = (&self.model, Summary::default());
        let sensors = match model.sensors.len() {
            0 => "the built-in graded sensor".into(),
            sensor_count => format_count(sensor_count, "sensor"),
        };
        let (nodes, edges) = (format_count(model.nodes.len(), "node"), format_count(self.count_edges(), "edge"));
        out.add_headline(format!("The model is valid: {nodes}, {edges} and {sensors}."));
        out.add_headline(match &self.plan {
            Ok(plan) => {
                let (engine, cost) = (describe_engine(plan.partition, model.nodes.len()), plan.estimate_cost());
                let count = format_count(plan.partition.component_count, "part");
                let largest = format_count(plan.partition.largest_component_size, "node");
                let (memory, time) = (format_bytes(cost.bytes), format_duration(cost.seconds_per_step * SECOND as f64));
                format!("Detection is {engine} ({count}, the largest of {largest}): {memory}, roughly {time} per step.")
            }
            Err(error) => format!("Detection cannot run: {error}. To change that, {}.", error.help()),
        });
        match &self.time_to_compromise {
            Some(estimate) => {
                out.add_blank_line();
                let sample_count = estimate.sample_count;
                out.add_caption(format!(
                    "With nothing seen and nothing done (median of {sample_count} simulated futures):"
                ));
                write_compromise_times(self, &mut out);
            }
            None if self.plan.is_ok() => out.add_note(
                "Its groups stand for too many pairs to simulate when each node falls; see `detect --forecast`.",
            ),
            None => {}
        }
        out
    }

    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        sink.write_header(&["node", "median_steps", "median_days"])?;
        self.iter_compromise_times().try_for_each(|time| {
            let steps = time.median_steps.map_or(Cell::EMPTY, Cell::Count);
            sink.write_row(&[Cell::Text(time.node), steps, Cell::from_optional(time.median_days)])
        })
    }
}

fn write_compromise_times(result: &CheckResult, out: &mut Summary) {
    let mut times = Vec::from_iter(result.iter_compromise_times());
    times.sort_by_key(|time| time.median_steps.unwrap_or(u64::MAX));
    let build_row = |time: &CompromiseTime| {
        let duration = match (time.median_steps, result.model.step) {
            (None, _) => "never".into(),
            (Some(0), _) => "at the start".into(),
            (Some(steps), Some(length)) => format_duration(steps as f64 * length as f64),
            (Some(steps), None) => format_count(steps, "step"),
        };
        vec![time.node.to_owned(), duration]
    };
    let columns = [Column::Text("Node"), Column::Number("Falls after")];
    out.add_table("When each node falls", &columns, times.iter().take(result.max_rows).map(build_row));
    if let omitted_count @ 1.. = times.len().saturating_sub(result.max_rows) {
        out.add_footnote(format!("and {omitted_count} more that fall no sooner; --top lists more."));
    }
}
