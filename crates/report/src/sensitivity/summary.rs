//! The summary of a study of static risk.

use bagwatch_api::results::sensitivity::StaticSensitivityResult;
use bagwatch_engine::model::Model;
use bagwatch_engine::sensitivity::{Parameter, PerturbationStudy, SamplingPrecision, SensitivityResult};
use bagwatch_engine::units::format_count;

use super::formatting::{format_interval, format_probability};
use crate::Column::{Number, Text};
use crate::Summary;
use crate::formatting::{format_name_list, format_number, format_percent};

/// Builds a row from a parameter's name and value, followed by more cells.
type RowBuilder<'a> = &'a dyn Fn(Parameter, &[String]) -> Vec<String>;

pub fn build_summary(report: &StaticSensitivityResult) -> Summary {
    let StaticSensitivityResult { model, options, result, max_rows } = report;
    let (mut out, edge_ids) = (Summary::default(), model.generate_edge_ids());
    let given = format_name_list(options.given.iter().map(|observation| observation.describe(model)), 6);
    let given = if options.given.is_empty() { String::new() } else { format!(" given {given}") };
    let (target, baseline) = (options.target.describe(model), format_probability(result.baseline));
    out.add_headline(format!("{target} has probability {baseline}{given}."));
    let (weight, interval) = (options.equivalent_sample_size, format_interval(result.uncertainty.probability));
    out.add_headline(format!(
        "If each estimate is worth {weight} observations (--weight), the 90% credible interval is {interval}."
    ));
    describe_approximation(result).into_iter().for_each(|sentence| out.add_note(sentence));
    let build_row = |parameter: Parameter, cells: &[String]| {
        [&[parameter.describe(model, &edge_ids), format_number(parameter.value)], cells].concat()
    };
    if let Some(threshold) = options.threshold {
        write_crossings(result, threshold, &build_row, &mut out);
    }
    write_priorities(result, *max_rows, &build_row, &mut out);
    write_derivatives(result, *max_rows, &build_row, &mut out);
    write_studies(report, &mut out);
    out
}

/// What was sampled, and its standard error. `None` if everything is exact.
pub fn describe_approximation(result: &SensitivityResult) -> Option<String> {
    let format_error = |precision: SamplingPrecision| format_number(100.0 * precision.standard_error);
    let prefix = match result.baseline_precision.map(format_error) {
        Some(error) => {
            format!("The figures are sampled. The standard error is {error} points for the probability, and")
        }
        None => "The trials and the interval are sampled, as exact ones would be slow. The standard error is".into(),
    };
    Some(format!("{prefix} about {} points for a trial.", format_error(result.trial_precision?)))
}

fn write_crossings(result: &SensitivityResult, threshold: f64, build_row: RowBuilder, out: &mut Summary) {
    let threshold = format_probability(threshold);
    out.add_blank_line();
    if result.crossings.is_empty() {
        return out.add_note(format!("No change to a single number takes it to {threshold}."));
    }
    out.add_caption(format!("The smallest changes that each take it to {threshold}:"));
    let rows = result.crossings.iter().map(|crossing| {
        let kind = if crossing.parameter.is_structural() { "structure" } else { "estimate" };
        let [new_value, change] = [crossing.new_value, crossing.compute_change()].map(format_number);
        build_row(crossing.parameter, &[new_value, change, kind.into()])
    });
    let columns = [Text("number"), Number("value"), Number("new value"), Number("change"), Text("kind")];
    out.add_table("Changes that reach the threshold", &columns, rows)
}

fn write_priorities(result: &SensitivityResult, max_rows: usize, build_row: RowBuilder, out: &mut Summary) {
    let Some((node, share)) = result.uncertainty.variance_by_node.first() else { return };
    let share = format_percent(*share);
    out.add_blank_line();
    out.add_caption(format!(
        "Data on {node} would narrow the interval most ({share} of the variance). Most worth measuring:"
    ));
    let rows = result.uncertainty.priorities.iter().take(max_rows).map(|priority| {
        let [sd, slope, effect] = [priority.sd, priority.slope, 100.0 * priority.effect].map(format_number);
        build_row(priority.parameter, &[sd, slope, effect, format_percent(priority.variance_fraction)])
    });
    let mut columns = vec![Text("number")];
    columns.extend(["value", "sd", "derivative", "effect, points", "of variance"].map(Number));
    out.add_table("Most worth measuring", &columns, rows)
}

fn write_derivatives(result: &SensitivityResult, max_rows: usize, build_row: RowBuilder, out: &mut Summary) {
    let steepest = result.derivatives.iter().filter(|derivative| derivative.slope != 0.0).take(max_rows);
    let rows = Vec::from_iter(steepest.map(|entry| build_row(entry.parameter, &[format_number(entry.slope)])));
    out.add_blank_line();
    if rows.is_empty() {
        return out.add_note("No small change to a single number moves it.");
    }
    let derivatives = format_count(result.derivatives.len(), "derivative");
    out.add_caption(format!("The steepest of {derivatives}, zeros and ones included:"));
    out.add_table("Steepest derivatives", &[Text("number"), Number("value"), Number("derivative")], rows)
}

pub fn format_study_nodes(model: &Model, study: &PerturbationStudy) -> String {
    match study.nodes[..] {
        [node] => model.node(node).id.clone(),
        _ => format!("these {} together", study.nodes.len()),
    }
}

fn write_studies(StaticSensitivityResult { model, options, result, .. }: &StaticSensitivityResult, out: &mut Summary) {
    let mut columns = vec![Text("selection"), Text("nodes")];
    columns.extend(["median", "90% of trials", "median error", "median KL", "95th KL"].map(Number));
    columns.extend(options.threshold.map(|_| Number("across")));
    let build_row = |study: &PerturbationStudy| {
        let mut cells = vec![study.criterion.describe().into(), format_study_nodes(model, study)];
        cells.extend([format_probability(study.probability.p50), format_interval(study.probability)]);
        cells.push(study.percent_error.map_or(String::new(), |error| format!("{:.1}%", error.p50)));
        cells.extend([study.kl.p50, study.kl.p95].map(remove_rounding_error).map(format_number));
        cells.extend(study.crossing_rate.map(format_percent));
        cells
    };
    let (scale, trials) = (options.sampling.scale, format_count(result.trial_count, "trial"));
    for &noise in &options.sampling.noises {
        out.add_blank_line();
        out.add_caption(format!("With {} noise of scale {scale} on some nodes, in {trials} each:", noise.name()));
        let rows = result.studies.iter().filter(|study| study.noise == noise).map(build_row);
        out.add_table(&format!("Trials with {} noise", noise.name()), &columns, rows);
    }
}

/// Maps a KL divergence that is within rounding error of 0 to 0.
pub fn remove_rounding_error(kl: f64) -> f64 {
    if kl < 1e-13 { 0.0 } else { kl }
}
