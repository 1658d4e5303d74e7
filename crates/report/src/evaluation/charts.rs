//! An evaluation's figures by step, node, setting and probability.

use bagwatch_engine::evaluation::{Metric, MetricEstimate, Sweep, SweepPoint};
use bagwatch_engine::model::Model;

use super::summary::{format_settings, get_metric_label, get_overall_measure};
use crate::Figure;
use crate::plot::{Axis, ChartRow, LineChart, RowChart, Series};

/// The number of colours in the palette.
pub const MAX_CURVES: usize = 7;

const MAX_ROWS: usize = 30;

/// Draws one curve for each sweep point and metric.
#[derive(Clone, Copy)]
pub struct EvaluationChart<'a> {
    pub model: &'a Model,
    pub sweeps: &'a [Sweep],
    pub points: &'a [SweepPoint],
    pub metrics: &'a [Metric],
    /// Starts each caption.
    pub caption_prefix: &'a str,
}

/// `[low, value, high]` of a rate, at one standard error on each side.
fn compute_interval(measure: MetricEstimate) -> [f64; 3] {
    let (value, error) = (measure.value.unwrap_or(f64::NAN), measure.standard_error.unwrap_or(0.0));
    [(value - error).clamp(0.0, 1.0), value, (value + error).clamp(0.0, 1.0)]
}

fn build_series(name: String, measures: impl Iterator<Item = (f64, MetricEstimate)>) -> Series {
    let points: Vec<_> = measures.map(|(x, measure)| (x, compute_interval(measure))).collect();
    let band = points.iter().map(|&(x, [low, _, high])| (x, low, high));
    Series::new_line(name, points.iter().map(|&(x, [_, value, _])| (x, value))).with_band(band)
}

impl EvaluationChart<'_> {
    /// The settings that distinguish `point` from the other points, from sweep index `first` on.
    fn format_point_name(&self, point: &SweepPoint, first: usize) -> String {
        let differs = |index, _: &_| {
            index >= first && self.points.iter().any(|other: &SweepPoint| other.values[index] != point.values[index])
        };
        format_settings(self.sweeps, point, differs).join(", ")
    }

    fn iter_curves(&self) -> impl Iterator<Item = (String, &SweepPoint, Metric)> {
        let format_name = move |point, metric| match self.points {
            [_] => get_metric_label(metric).into(),
            _ => self.format_point_name(point, 0),
        };
        let pairs = self.points.iter().flat_map(|point| self.metrics.iter().map(move |&metric| (point, metric)));
        pairs.map(move |(point, metric)| (format_name(point, metric), point, metric))
    }

    fn build_axis(&self) -> Axis {
        match self.metrics {
            &[metric] => Axis::new(format!("{}, share of all", get_metric_label(metric))).with_percent_labels(),
            _ => Axis::new("Share of calls").with_percent_labels(),
        }
    }

    fn format_caption(&self, marks: &str, suffix: &str) -> String {
        format!("{}{marks} span one standard error each way. {suffix}", self.caption_prefix)
    }

    pub fn plot_by_step(&self, title: &str) -> Figure {
        let mut chart = LineChart::new(Axis::new("Step"), self.build_axis());
        for (name, point, metric) in self.iter_curves() {
            let rows = point.evaluation.scores.by_step.iter();
            chart = chart.with_series(build_series(name, rows.map(|row| (row.key[1] as f64, row.get(metric)))));
        }
        chart.render_figure(title, &self.format_caption("Bands", ""))
    }

    pub fn plot_by_node(&self, title: &str) -> Figure {
        let (curves, nodes) = (self.iter_curves().collect::<Vec<_>>(), &self.points[0].evaluation.scores.by_node);
        let intervals = |index: usize| {
            curves
                .iter()
                .map(move |(_, point, metric)| compute_interval(point.evaluation.scores.by_node[index].get(*metric)))
        };
        let mut order: Vec<_> = (0..nodes.len())
            .map(|index| (index, intervals(index).map(|bounds| bounds[1]).fold(0.0, f64::max)))
            .collect();
        let mut truncation_notice = String::new();
        if order.len() > MAX_ROWS {
            order.sort_by(|a, b| b.1.total_cmp(&a.1));
            order.truncate(MAX_ROWS);
            truncation_notice = format!("These are the {MAX_ROWS} highest of {} nodes.", nodes.len());
        }
        let rows = order
            .iter()
            .map(|&(index, _)| ChartRow::intervals(&self.model.node(nodes[index].key).id, intervals(index)));
        let chart = RowChart::new(self.build_axis(), "Node").with_legend(curves.iter().map(|curve| curve.0.as_str()));
        chart.with_rows(rows).render_figure(title, &self.format_caption("Lines", &truncation_notice))
    }

    /// Plots curves along the first sweep if it is numeric, and otherwise one row for each point.
    pub fn plot_by_sweep(&self, title: &str) -> Figure {
        let (x_sweep, metric) = (&self.sweeps[0], self.metrics[0]);
        let curve_count = self.points.len() / x_sweep.values.len();
        let x_values: Option<Vec<f64>> = x_sweep.values.iter().map(|value| value.parse().ok()).collect();
        let Some(x_values) = x_values.filter(|x_values| x_values.len() > 1 && curve_count <= MAX_CURVES) else {
            return self.plot_by_point(title);
        };
        let mut chart = LineChart::new(Axis::new(&x_sweep.name), self.build_axis());
        for first in 0..curve_count {
            let points = self.points[first..].iter().step_by(curve_count);
            let mut measures: Vec<_> =
                x_values.iter().zip(points).map(|(&x, point)| (x, get_overall_measure(point, metric))).collect();
            measures.sort_by(|a, b| a.0.total_cmp(&b.0));
            chart =
                chart.with_series(build_series(self.format_point_name(&self.points[first], 1), measures.into_iter()));
        }
        chart.render_figure(title, &self.format_caption("Bands", ""))
    }

    fn plot_by_point(&self, title: &str) -> Figure {
        let get_interval = |point| compute_interval(get_overall_measure(point, self.metrics[0]));
        let mut points: Vec<_> = self.points.iter().map(|point| (point, get_interval(point))).collect();
        let mut truncation_notice = String::new();
        if points.len() > MAX_ROWS {
            points.sort_by(|a, b| a.1[1].total_cmp(&b.1[1]));
            points.truncate(MAX_ROWS);
            truncation_notice = format!("These are the {MAX_ROWS} lowest of {} settings.", self.points.len());
        }
        let rows = points
            .into_iter()
            .map(|(point, interval)| ChartRow::intervals(self.format_point_name(point, 0), [interval]));
        RowChart::new(self.build_axis(), "Setting")
            .with_rows(rows)
            .render_figure(title, &self.format_caption("Lines", &truncation_notice))
    }

    pub fn plot_calibration(&self, title: &str) -> Figure {
        let axis = |label| Axis::new(label).with_percent_labels().with_range(0.0, 1.0);
        let ideal =
            Series::new_line("Perfect calibration", [(0.0, 0.0), (1.0, 1.0)]).with_dashes().with_colour(MAX_CURVES - 1);
        let mut chart = LineChart::new(axis("Mean probability given"), axis("Really compromised")).with_series(ideal);
        for (index, point) in self.points.iter().enumerate() {
            let dots = point.evaluation.scores.calibration.iter().map(|row| {
                let [_, mean_probability, _] = compute_interval(row.get(Metric::MeanProbability));
                (mean_probability, compute_interval(row.get(Metric::CompromisedRate)))
            });
            let series =
                Series::new_scatter(self.format_point_name(point, 0), dots.clone().map(|(x, [_, y, _])| (x, y)));
            chart =
                chart.with_series(series.with_band(dots.map(|(x, [low, _, high])| (x, low, high))).with_colour(index));
        }
        let explanation =
            "Each dot is the calls in one range of probability. Above the diagonal, the filter understates the risk.";
        chart.render_figure(title, &self.format_caption("Lines", explanation))
    }
}
