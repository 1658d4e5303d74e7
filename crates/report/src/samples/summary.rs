//! The records needed, as sentences and tables.

use bagwatch_api::results::samples::{SampleSizeResult, SimulationStudy};
use bagwatch_engine::learning::sample_size::{BoundSweep, SampleComplexityBound};
use bagwatch_engine::units::format_count;

use crate::Column::{Number, Text};
use crate::Summary;
use crate::formatting::{format_number, format_percent};

const MAX_LIMITING_NODES: usize = 8;

pub fn get_sweep_name(sweep: &BoundSweep) -> &'static str {
    sweep.varied_input.trim_start_matches("max_")
}

fn format_record_bound(bound: SampleComplexityBound) -> String {
    if bound.compute_record_count().is_finite() {
        format!("{:.2e}", bound.compute_record_count())
    } else {
        format!("1e{:.0}", bound.compute_log10_record_count())
    }
}

pub fn write_bound(result: &SampleSizeResult, out: &mut Summary) {
    let bound = result.bound;
    let (nodes, parents) = (format_count(bound.node_count, "node"), format_count(bound.max_parents, "parent"));
    let (epsilon, confidence) = (bound.epsilon, format_percent(1.0 - bound.delta));
    out.add_headline(format!(
        "The bound is {} records for {nodes} with at most {parents}, error {epsilon} and confidence {confidence}.",
        format_record_bound(bound)
    ));
    if result.study.is_none() {
        out.add_note("It is far above practical need: give a model and --target for a simulated answer.");
    }
    for sweep in bound.compute_sweeps().iter().filter(|_| result.lists_sweeps) {
        let rows = sweep.points.iter().map(|&point| {
            let [nodes, parents] = [point.node_count, point.max_parents.into()].map(|count| count.to_string());
            vec![nodes, parents, point.epsilon.to_string(), point.delta.to_string(), format_record_bound(point)]
        });
        let columns = ["nodes", "parents", "epsilon", "delta", "bound"].map(Number);
        out.add_table(&format!("The bound by {}", get_sweep_name(sweep)), &columns, rows);
    }
}

pub fn write_study(SimulationStudy { model, settings, result }: &SimulationStudy, out: &mut Summary) {
    let primary_curve = &result.curves[0];
    let max_records = primary_curve.points[primary_curve.points.len() - 1].record_count;
    let goal = format!(
        "the {} probability of {} within {} of itself in {} of {} simulated trials, using {}",
        format_percent(result.probability),
        settings.target.describe(model),
        format_percent(settings.tolerance),
        format_percent(1.0 - settings.delta),
        settings.trial_count,
        primary_curve.estimator.name()
    );
    out.add_headline(match primary_curve.required_record_count {
        Some(count) => format!("About {} put {goal}.", format_count(count, "record")),
        None => format!("{} do not put {goal}; raise --max-records.", format_count(max_records, "record")),
    });
    let names = result.curves.iter().map(|curve| curve.estimator.name());
    let headings =
        Vec::from_iter(names.clone().map(|name| format!("{name} error")).chain(names.map(|name| format!("{name} KL"))));
    let columns: Vec<_> = std::iter::once("records").chain(headings.iter().map(String::as_str)).map(Number).collect();
    let rows = primary_curve.points.iter().enumerate().map(|(index, point)| {
        let points = result.curves.iter().map(|curve| curve.points[index]);
        let mut cells = vec![point.record_count.to_string()];
        cells.extend(points.clone().map(|point| format!("{:.1}%", 100.0 * point.error)));
        cells.extend(points.map(|point| format_number(point.kl)));
        cells
    });
    out.add_table("Error by records", &columns, rows);
    if !result.node_errors.is_empty() {
        let errors = result.node_errors.iter().take(MAX_LIMITING_NODES);
        let rows = errors.map(|&(node, error)| vec![model.node(node).id.clone(), format_percent(error)]);
        let heading = format!("error it causes at {max_records} records");
        out.add_table("Nodes that run short first", &[Text("runs short first"), Number(&heading)], rows);
    }
    out.add_blank_line()
}
