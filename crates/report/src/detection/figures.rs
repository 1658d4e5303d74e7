//! The figures of a detection: the graph over time, the heat map and the forecast.

use askama::Template;
use bagwatch_engine::detection::{DownsampledHistory, Forecast, StepGrid, THRESHOLD};
use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::time::format_duration;
use bagwatch_engine::units::format_count;

use crate::figure::WIDTH;
use crate::formatting::format_posterior;
use crate::graph::{GraphView, NodeAnnotation, Subgraph, rank_by_score};
use crate::markup::{estimate_text_width, truncate_middle};
use crate::plot::{Axis, ChartRow, Legend, LegendEntry, LineChart, RowChart, Series, Symbol};
use crate::timeline::TimeScale;
use crate::{Figure, timeline};

const MAX_ROWS: usize = 40;
const MAX_FORECAST_ROWS: usize = 15;
const ROW_HEIGHT: f64 = 20.0;

#[derive(Template)]
#[template(path = "heat_map.svg")]
struct HeatMapSvg {
    legend: Legend,
    left: f64,
    right: f64,
    bottom: f64,
    rows: Vec<HeatMapRow>,
    /// The x coordinate and label of each tick.
    ticks: Vec<(f64, String)>,
    axis_label: &'static str,
}

#[derive(Default)]
struct HeatMapRow {
    name: String,
    y: f64,
    segments: Vec<HeatMapSegment>,
    /// The x coordinates of the alert markers.
    alerts: Vec<f64>,
    /// The x coordinates of the reimage markers.
    reimages: Vec<f64>,
}

/// Consecutive frames that have the same colour.
struct HeatMapSegment {
    left: f64,
    right: f64,
    probability: f64,
}

/// Draws the figures of a probability history.
pub struct HistoryView<'a> {
    model: &'a Model,
    scale: TimeScale,
    downsampled: &'a DownsampledHistory,
    /// Sorted by current plus peak probability, so that both open and past incidents rank high.
    ranked: Vec<NodeIndex>,
}

impl<'a> HistoryView<'a> {
    /// Ranks the nodes. `current` holds the probabilities in the last step.
    pub fn new(model: &'a Model, scale: TimeScale, downsampled: &'a DownsampledHistory, current: &[f64]) -> Self {
        let scores: Vec<_> = downsampled
            .compute_peak_probabilities()
            .iter()
            .zip(current)
            .map(|(peak, current)| peak + current)
            .collect();
        Self { model, scale, downsampled, ranked: rank_by_score(&scores) }
    }

    /// Draws the attack graph around the top-ranked nodes, with a time slider.
    pub fn draw_graph(&self) -> Figure {
        let subgraph = Subgraph::from_ranking(self.model, &self.ranked, "most suspect, now or earlier", &[]);
        let annotate = |peak| NodeAnnotation { text: format_posterior(peak), probability: Some(peak) };
        let row = |&node: &NodeIndex| {
            self.downsampled.iter_node_cells(node).map(|cell| annotate(cell.peak_probability)).collect()
        };
        let zone = if self.scale.is_numbered() { "" } else { " UTC" };
        let format_frame_label = |frame| match self.downsampled.frame_step_range(frame) {
            steps if steps.start() == steps.end() => {
                format!("At {}", timeline::format_step_end_with_zone(self.scale, *steps.end()))
            }
            steps => format!("Highest in {}{zone}", timeline::format_step_range(self.scale, steps)),
        };
        let frame_labels: Vec<_> = (0..self.downsampled.frame_count()).map(format_frame_label).collect();
        let annotations = subgraph.nodes.iter().map(row).collect();
        let caption = "Each node shows its probability of being compromised, given the evidence up to then. \
                       Arrows are exploits.";
        GraphView { model: self.model, subgraph, annotations, frame_labels }.render_figure("Attack graph", caption)
    }

    /// Draws the probability over time of the top-ranked nodes, with their alerts and reimages.
    pub fn draw_heat_map(&self) -> Figure {
        let nodes = &self.ranked[..self.ranked.len().min(MAX_ROWS)];
        let names: Vec<_> = nodes.iter().map(|&node| truncate_middle(&self.model.node(node).id, 30)).collect();
        let left = names.iter().map(|name| estimate_text_width(name)).fold(40.0, f64::max).ceil() + 30.0;
        let right = WIDTH - 64.0;
        let x = |step: f64| left + (right - left) * step / self.downsampled.step_count.max(1) as f64;
        let markers =
            [LegendEntry::new("Alert or confirmation", Symbol::Alert), LegendEntry::new("Reimaged", Symbol::Reimage)];
        let legend = Legend::new(markers.into_iter().chain(LegendEntry::build_heat_scale()));
        let rows = nodes.iter().zip(names).enumerate().map(|(index, (&node, name))| HeatMapRow {
            name,
            y: legend.height + ROW_HEIGHT * (index as f64 + 0.5),
            ..self.build_row(node, x)
        });
        // A step number labels the middle of its step, and a time labels an instant.
        let tick_offset = if self.scale.is_numbered() { 0.5 } else { 0.0 };
        let ticks = timeline::compute_ticks(self.scale, 0..=self.downsampled.step_count).into_iter();
        let ticks = ticks.map(|(step, label)| (x(step - tick_offset), label)).filter(|&(x, _)| x >= left).collect();
        let bottom = legend.height + ROW_HEIGHT * nodes.len() as f64;
        let axis_label = timeline::get_axis_label(self.scale);
        let svg = HeatMapSvg { rows: rows.collect(), legend, left, right, bottom, ticks, axis_label };
        Figure::new("Probability over time", &self.format_heat_map_caption(), (WIDTH, bottom + 48.0), &svg)
    }

    /// Plots the expected number of compromised nodes. `None` if the heat map shows every node, or only one step.
    pub fn plot_total(&self) -> Option<Figure> {
        let DownsampledHistory { step_count, peak_compromised_counts: totals, .. } = self.downsampled;
        let end_steps = (0..).map(|frame| *self.downsampled.frame_step_range(frame).end() as f64);
        let points = totals.iter().zip(end_steps).map(|(&total, step)| (step, total));
        let max_total = totals.iter().copied().fold(0.0, f64::max);
        let y_axis = Axis::new("Expected compromised nodes").with_range(0.0, 1.05 * max_total);
        let chart = LineChart::new(timeline::build_axis(self.scale, 0..=*step_count), y_axis)
            .with_series(Series::new_line("", points));
        let node_count = self.ranked.len();
        let caption =
            format!("The sum of all {node_count} probabilities, at its highest within each column of the heat map.");
        (node_count > MAX_ROWS && *step_count > 1).then(|| chart.render_figure("The whole network", &caption))
    }

    /// Computes the segments and markers of a row. `x` maps a step to its coordinate.
    fn build_row(&self, node: NodeIndex, x: impl Fn(f64) -> f64) -> HeatMapRow {
        let mut row = HeatMapRow::default();
        for (frame, cell) in self.downsampled.iter_node_cells(node).enumerate() {
            let steps = self.downsampled.frame_step_range(frame);
            let (left, right) = (x(steps.start().saturating_sub(1) as f64).round(), x(*steps.end() as f64).round());
            let probability = (50.0 * cell.peak_probability).round() / 50.0;
            match row.segments.last_mut() {
                Some(last) if last.probability == probability => last.right = right,
                _ => row.segments.push(HeatMapSegment { left, right, probability }),
            }
            row.alerts.extend(cell.has_alert.then_some(left.midpoint(right)));
            row.reimages.extend(cell.is_reimaged.then_some(left.midpoint(right)));
        }
        row.segments.retain(|segment| segment.probability > 0.0);
        row
    }

    fn format_heat_map_caption(&self) -> String {
        let mut caption =
            String::from("Colour is the probability of being compromised, given the evidence up to then.");
        if self.downsampled.stride > 1 {
            let span = match self.scale.grid {
                StepGrid::Timed { step_length, .. } => {
                    format_duration(step_length as f64 * self.downsampled.stride as f64)
                }
                StepGrid::Numbered => format_count(self.downsampled.stride, "step"),
            };
            caption += &format!(" Each column covers {span} and shows the highest probability in it.");
        }
        if self.ranked.len() > MAX_ROWS {
            caption +=
                &format!(" Cut from {} nodes to the {MAX_ROWS} most suspect, now or earlier.", self.ranked.len());
        }
        caption
    }
}

pub fn plot_forecast(model: &Model, grid: StepGrid, current: &[f64], forecast: &Forecast) -> Figure {
    let increases: Vec<_> =
        forecast.probabilities.iter().zip(current).map(|(future, current)| future - current).collect();
    let row = |node: NodeIndex| {
        let future = forecast.probabilities[node as usize];
        ChartRow::interval(&model.node(node).id, current[node as usize], future, future)
    };
    let caption = format!(
        "Each line runs from the probability now to the dot at {}. The {} that rise most are shown.",
        timeline::format_step_end(grid, forecast.step),
        format_count(current.len().min(MAX_FORECAST_ROWS), "node")
    );
    RowChart::new(Axis::new("Probability of being compromised").with_percent_labels().with_range(0.0, 1.0), "Node")
        .with_rows(rank_by_score(&increases).into_iter().take(MAX_FORECAST_ROWS).map(row))
        .with_vertical_line(THRESHOLD, "Called compromised above this")
        .render_figure("Forecast if nothing is done", &caption)
}
