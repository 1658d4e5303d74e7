//! Renders the result of `samples`.

mod summary;

use std::io;

use bagwatch_api::Result;
use bagwatch_api::results::samples::{SampleSizeResult, SimulationStudy};
use bagwatch_engine::learning::sample_size::{BoundSweep, CurvePoint, SampleComplexityBound};
use bagwatch_engine::units::format_count;
use bagwatch_formats::tabular::{Cell, RowSink};

use crate::formatting::format_percent;
use crate::plot::{Axis, LineChart, Series};
use crate::{Figure, Page, Render, Summary};

impl Render for SampleSizeResult {
    fn build_summary(&self) -> Summary {
        let mut out = Summary::default();
        if let Some(study) = &self.study {
            summary::write_study(study, &mut out);
        }
        summary::write_bound(self, &mut out);
        out
    }

    /// The learning curves if there is a simulation, or else the bound followed by its sweeps.
    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        if let Some(study) = &self.study {
            sink.write_header(&["estimator", "records", "kl", "probability", "error"])?;
            for curve in &study.result.curves {
                for point in &curve.points {
                    let [kl, probability, error] = [point.kl, point.probability, point.error].map(Cell::Number);
                    let record_count = Cell::Count(point.record_count as u64);
                    sink.write_row(&[Cell::Text(curve.estimator.name()), record_count, kl, probability, error])?;
                }
            }
            return Ok(());
        }
        sink.write_header(&["varies", "nodes", "max_parents", "epsilon", "delta", "bound"])?;
        let sweeps = self.bound.compute_sweeps();
        let points = sweeps.iter().flat_map(|sweep| sweep.points.iter().map(|point| (sweep.varied_input, point)));
        std::iter::once(("", &self.bound)).chain(points).try_for_each(|(varied_input, point)| {
            let [nodes, parents] = [point.node_count, point.max_parents.into()].map(Cell::Count);
            let [epsilon, delta, bound] = [point.epsilon, point.delta, point.compute_record_count()].map(Cell::Number);
            sink.write_row(&[Cell::Text(varied_input), nodes, parents, epsilon, delta, bound])
        })
    }

    fn build_page(&self) -> Result<Page> {
        let (mut page, bound) = (self.build_summary().into_page("Records needed"), self.bound);
        page.add_setting("Nodes", bound.node_count).add_setting("Most parents", bound.max_parents);
        page.add_setting("Epsilon", bound.epsilon).add_setting("Delta", bound.delta);
        if let Some(study) = &self.study {
            add_curves(&mut page, study);
        }
        for (index, sweep) in bound.compute_sweeps().iter().enumerate() {
            if sweep.points.iter().any(|point| point.compute_record_count().is_finite()) {
                page.add_figure(plot_sweep(bound, index, sweep));
            }
        }
        Ok(page)
    }
}

fn add_curves(page: &mut Page, SimulationStudy { model, settings, result }: &SimulationStudy) {
    let build_chart = |axis: Axis, get_value: fn(&CurvePoint) -> f64| {
        result.curves.iter().fold(LineChart::new(Axis::new("Records").with_log_scale(), axis), |chart, curve| {
            let points = curve.points.iter().map(|point| (point.record_count as f64, get_value(point)));
            chart.with_series(Series::new_line(curve.estimator.name(), points))
        })
    };
    let (target, trials) = (settings.target.describe(model), settings.trial_count);
    let axis = Axis::new("Error, as a share of the probability").with_percent_labels().with_log_scale();
    let mut chart = build_chart(axis, |point| point.error).with_horizontal_line(settings.tolerance, "Error allowed");
    if let Some(count) = result.curves[0].required_record_count {
        chart = chart.with_vertical_line(count as f64, format!("About {}", format_count(count, "record")));
    }
    let confidence = format_percent(1.0 - settings.delta);
    let caption =
        format!("For each estimator, the error in {target} that {confidence} of {trials} trials stay within.");
    page.add_figure(chart.render_figure("Error by records", &caption));
    let chart = build_chart(Axis::new("Median KL divergence, nats").with_log_scale(), |point| point.kl);
    let caption =
        "From the model to the learned one, over whole records. A point is missing where it is 0 or infinite.";
    page.add_figure(chart.render_figure("KL divergence by records", caption));
    page.add_setting("Target", target).add_setting("Trials at each size", trials).add_setting("Seed", settings.seed);
    page.add_setting("Flip rate", settings.flip_rate).add_setting("Junk rate", settings.junk_rate);
}

/// Plots the bound, and for comparison those of a larger and of a denser graph, as in the paper.
fn plot_sweep(bound: SampleComplexityBound, index: usize, sweep: &BoundSweep) -> Figure {
    let name = summary::get_sweep_name(sweep);
    let (axis, get_value): (_, fn(SampleComplexityBound) -> f64) = match name {
        "nodes" => (Axis::new("Nodes").with_log_scale(), |bound| bound.node_count as f64),
        "parents" => (Axis::new("Most parents of a node"), |bound| bound.max_parents.into()),
        "epsilon" => (Axis::new("Error allowed, epsilon").with_log_scale(), |bound| bound.epsilon),
        _ => (Axis::new("Probability of a larger error, delta").with_log_scale(), |bound| bound.delta),
    };
    let larger = SampleComplexityBound { node_count: bound.node_count.saturating_mul(10), ..bound };
    let denser = SampleComplexityBound { max_parents: bound.max_parents.saturating_add(2), ..bound };
    let mut chart = LineChart::new(axis, Axis::new("Bound, records").with_log_scale())
        .with_vertical_line(get_value(bound), "As asked");
    for (colour, graph) in [bound, larger, denser].into_iter().enumerate() {
        if colour > 0 && get_value(graph) != get_value(bound) {
            continue;
        }
        let sizes =
            [("nodes", format_count(graph.node_count, "node")), ("parents", format_count(graph.max_parents, "parent"))];
        let fixed: Vec<_> = sizes.into_iter().filter(|size| size.0 != name).map(|size| size.1).collect();
        let sweeps = graph.compute_sweeps();
        let points = sweeps[index].points.iter().chain([&graph]);
        let mut points: Vec<_> = points.map(|&point| (get_value(point), point.compute_record_count())).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        chart = chart.with_series(Series::new_line(fixed.join(", "), points).with_colour(colour));
    }
    chart.render_figure(&format!("The bound by {name}"), "Dasgupta's bound, with its other inputs as asked.")
}
