//! Renders the result of `detect`.

mod figures;
mod summary;

use std::io;

use bagwatch_api::Result;
use bagwatch_api::results::detection::{DetectionResult, StepId, StepResult};
use bagwatch_engine::detection::{Detection, DownsampledHistory, THRESHOLD};
use bagwatch_engine::model::Model;
use bagwatch_formats::tabular::{Cell, RowSink};
pub use figures::HistoryView;
use figures::plot_forecast;
pub use summary::describe_verdict;
use summary::{FORECAST_COLUMNS, RunView, UNOBSERVED_CAPTION, build_node_columns};

use crate::page::APPROXIMATION_NOTICE;
use crate::table::describe_omitted_rows;
use crate::{MAX_ROWS, Page, Render, Summary, Table};

impl Render for DetectionResult {
    fn build_summary(&self) -> Summary {
        let mut out = Summary::default();
        for index in 0..self.detection.runs.len() {
            let view = RunView::new(&self.model, &self.detection, index);
            if let Some(name) = &view.run.name {
                if index > 0 {
                    out.add_blank_line();
                }
                out.add_headline(format!("Run {name}"));
            }
            view.write_summary(self.max_rows, &mut out);
        }
        out
    }

    /// One row per step and node. A forecast comes last, as a later step.
    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        let first_run = &self.detection.timeline.runs[0];
        let StepId { run, time, .. } = StepId::new(first_run.name.as_deref(), first_run.grid, 0);
        let leading_columns = [run.map(|_| "run"), Some("step"), time.map(|_| "time")].into_iter().flatten();
        sink.write_header(&Vec::from_iter(leading_columns.chain(["node", "probability", "compromised"])))?;
        for StepResult { id, probabilities, .. } in self.iter_steps().chain(self.iter_forecasts()) {
            let id_cells = [id.run.map(Cell::Text), Some(Cell::Count(id.step)), id.time.as_deref().map(Cell::Text)];
            let mut row = Vec::from_iter(id_cells.into_iter().flatten());
            let prefix_length = row.len();
            for (node, &probability) in self.model.nodes.iter().zip(probabilities) {
                row.truncate(prefix_length);
                row.extend([Cell::Text(&node.id), Cell::Number(probability), Cell::Boolean(probability > THRESHOLD)]);
                sink.write_row(&row)?;
            }
        }
        Ok(())
    }

    fn build_page(&self) -> Result<Page> {
        Ok(build_first_run_page(&self.model, &self.detection, &*self.compute_downsampled_history()?))
    }
}

fn build_first_run_page(model: &Model, detection: &Detection, downsampled: &DownsampledHistory) -> Page {
    let view = RunView::new(model, detection, 0);
    let RunView { run, result, .. } = view;
    let ranked = view.rank_nodes();
    let mut page = Page::new("Which nodes are compromised", view.describe_verdict(&ranked).join(" "));
    if let [_, _, ..] = detection.runs[..] {
        let name = run.name.as_deref().unwrap_or_default();
        page.add_note(format!("The log has {} runs. This page shows the first, {name}.", detection.runs.len()));
    }
    if detection.partition.approximated_node_count > 0 {
        page.add_note(APPROXIMATION_NOTICE);
    }
    let history = HistoryView::new(model, run.grid.into(), downsampled, result.final_probabilities());
    page.add_figure(history.draw_graph());
    if run.step_count > 0 {
        page.add_figure(history.draw_heat_map());
    }
    if let Some(total) = history.plot_total() {
        page.add_figure(total);
    }
    let (observed, unobserved) = view.partition_by_observed(ranked);
    let change_heading = view.format_change_heading();
    let columns = build_node_columns(&change_heading);
    let tables = [
        ("Nodes", observed, "The change is in percentage points."),
        ("Unwatched nodes", unobserved, UNOBSERVED_CAPTION),
    ];
    for (title, nodes, caption) in tables.into_iter().filter(|(_, nodes, _)| !nodes.is_empty()) {
        let rows = view.build_node_rows(&nodes[..nodes.len().min(MAX_ROWS)], MAX_ROWS);
        let caption = format!("{caption} {}", describe_omitted_rows(nodes.len() - rows.len()));
        page.add_table(Table::new(title, &columns, rows).with_caption(caption));
    }
    if let Some(forecast) = &result.forecast {
        page.add_figure(plot_forecast(model, run.grid, result.final_probabilities(), forecast));
        let rows = view.build_forecast_rows(forecast);
        let omitted = describe_omitted_rows(rows.len().saturating_sub(MAX_ROWS));
        let caption = format!("{} {omitted}", view.describe_forecast(forecast));
        let columns: &[_] = if rows.len() > 0 { &FORECAST_COLUMNS } else { &[] };
        page.add_table(Table::new("Forecast", columns, rows.take(MAX_ROWS)).with_caption(caption));
    }
    page.add_setting("Engine", view.describe_engine())
        .add_setting("Expected to be wrong", view.format_expected_errors());
    page
}
