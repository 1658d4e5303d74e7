//! The summary, the CSV and the page of a study of detection.

use std::io;

use bagwatch_api::results::sensitivity::{DetectionSensitivityResult, collect_node_ids};
use bagwatch_engine::detection::THRESHOLD;
use bagwatch_engine::sensitivity::{ClassificationSensitivity, NodeClassification, Perturbation};
use bagwatch_engine::units::format_count;
use bagwatch_formats::tabular::{Cell, RowSink};

use super::formatting::{
    MAX_CHART_ROWS, STATISTICS_COLUMNS, add_trial_settings, build_statistics_cells, format_interval, format_probability,
};
use crate::Column::{Number, Text};
use crate::formatting::{format_name_list, format_percent};
use crate::plot::{Axis, ChartRow, RowChart};
use crate::{Page, Summary};

/// A classification that flips in a larger fraction of the trials is unstable.
const MAX_STABLE_FLIP_RATE: f64 = 0.05;

/// What was perturbed, and how.
pub fn describe_method(
    DetectionSensitivityResult { model, options, result, .. }: &DetectionSensitivityResult,
) -> String {
    let quantity = match options.perturbation {
        Perturbation::LogOdds => "the log-odds of the probabilities per step",
        Perturbation::Probability => "the probabilities per step",
    };
    let nodes = match &options.nodes[..] {
        [] => "every node".into(),
        nodes => format_name_list(collect_node_ids(model, nodes), 6),
    };
    let (scale, trials) = (options.sampling.scale, format_count(options.sampling.trial_count, "trial"));
    let engine = result.detection.partition.engine().name();
    format!("Noise of scale {scale} was added to {quantity} of {nodes}: {trials} each, {engine} engine.")
}

/// The highest flip rate of a classification under any noise distribution.
fn compute_max_flip_rate(result: &ClassificationSensitivity, index: usize) -> f64 {
    result.studies.iter().map(|study| study.classifications[index].flip_rate).fold(0.0, f64::max)
}

/// Indices into `classifications`, the least stable first.
fn rank_by_instability(result: &ClassificationSensitivity, classifications: &[NodeClassification]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..classifications.len());
    order.sort_by(|&a, &b| {
        let by_flip_rate = compute_max_flip_rate(result, b).total_cmp(&compute_max_flip_rate(result, a));
        by_flip_rate.then(classifications[b].baseline.total_cmp(&classifications[a].baseline))
    });
    order
}

pub fn build_summary(report: &DetectionSensitivityResult) -> Summary {
    let DetectionSensitivityResult { ref model, ref result, selected_node, max_rows, .. } = *report;
    let mut out = Summary::default();
    let Some(classifications) = result.studies.first().map(|study| &study.classifications) else {
        out.add_headline("No trial could be run: lower --scale.");
        return out;
    };
    let (order, runs) = (rank_by_instability(result, classifications), &result.detection.timeline.runs);
    let is_unstable = |index| compute_max_flip_rate(result, index) > MAX_STABLE_FLIP_RATE;
    let unstable = order.iter().filter(|&&index| is_unstable(index));
    let unstable_ids = Vec::from_iter(unstable.map(|&index| &*model.node(classifications[index].node).id));
    let limit = 100.0 * MAX_STABLE_FLIP_RATE;
    let finding = match unstable_ids.len() {
        0 => format!("none flips in more than {limit}% of trials"),
        count => format!("{count} flipped in more than {limit}% of trials: {}", format_name_list(unstable_ids, 6)),
    };
    out.add_headline(format!("Of {} at the last step, {finding}.", format_count(classifications.len(), "verdict")));
    out.add_note(describe_method(report));

    let headings = Vec::from_iter(result.studies.iter().map(|study| format!("flips, {}", study.noise.name())));
    let mut columns = Vec::from_iter((runs.len() > 1).then_some(Text("run")));
    columns.extend([Text("node"), Text("verdict"), Number("probability")]);
    columns.extend(headings.iter().flat_map(|heading| [Number(heading), Number("90% of trials")]));
    let is_listed = |&(rank, &index): &(usize, &usize)| match selected_node {
        Some(node) => classifications[index].node == node,
        None => rank < max_rows || classifications[index].is_compromised() || is_unstable(index),
    };
    let build_row = |(_, &index): (usize, &usize)| {
        let NodeClassification { run_index, node, baseline, .. } = classifications[index];
        let state = model.node(node).state_name(classifications[index].is_compromised().into());
        let mut cells = Vec::from_iter((runs.len() > 1).then(|| runs[run_index].name.clone().unwrap_or_default()));
        cells.extend([model.node(node).id.clone(), state.into(), format_probability(baseline)]);
        for perturbed in result.studies.iter().map(|study| study.classifications[index]) {
            cells.extend([format_percent(perturbed.flip_rate), format_interval(perturbed.probability)]);
        }
        cells
    };
    let rows = Vec::from_iter(order.iter().enumerate().filter(is_listed).map(build_row));
    let omitted_count = classifications.len() - rows.len();
    out.add_table("Verdicts", &columns, rows);
    if omitted_count > 0 && selected_node.is_none() {
        let omitted = format_count(omitted_count, "verdict");
        out.add_blank_line();
        out.add_footnote(format!("Not listed: {omitted}, clean and steadier. Raise --top to see more."));
    }
    out
}

/// One row for each classification of each study.
pub fn write_rows(report: &DetectionSensitivityResult, sink: &mut dyn RowSink) -> io::Result<()> {
    let header = ["noise", "run", "step", "node", "baseline", "compromised", "flip_rate"];
    sink.write_header(&[&header[..], &STATISTICS_COLUMNS].concat())?;
    for study in &report.result.studies {
        for entry in &study.classifications {
            let (run, id) =
                (&report.result.detection.timeline.runs[entry.run_index], &report.model.node(entry.node).id);
            let [noise, name, node] = [study.noise.name(), run.name.as_deref().unwrap_or_default(), id].map(Cell::Text);
            let [baseline, flip_rate] = [entry.baseline, entry.flip_rate].map(Cell::Number);
            let (step, compromised) = (Cell::Count(run.step_count), Cell::Boolean(entry.is_compromised()));
            let cells = [noise, name, step, node, baseline, compromised, flip_rate];
            sink.write_row(&[&cells[..], &build_statistics_cells(entry.probability)].concat())?;
        }
    }
    Ok(())
}

pub fn build_page(report: &DetectionSensitivityResult) -> Page {
    let DetectionSensitivityResult { model, options, result, selected_node, .. } = report;
    let mut page = build_summary(report).into_page("Sensitivity of detection");
    add_trial_settings(&mut page, &options.sampling, options.sampling.trial_count);
    let (studies, runs) = (&result.studies, &result.detection.timeline.runs);
    let Some(classifications) = studies.first().map(|study| &study.classifications) else { return page };
    let mut order = rank_by_instability(result, classifications);
    order.retain(|&index| selected_node.is_none_or(|node| classifications[index].node == node));
    let truncation_notice = match order.len() {
        ..=MAX_CHART_ROWS => String::new(),
        total_count => format!(" These are the {MAX_CHART_ROWS} least steady of {total_count}."),
    };
    order.truncate(MAX_CHART_ROWS);
    let legend = Vec::from_iter(studies.iter().map(|study| format!("{} noise", study.noise.name())));
    let build_chart = |axis: Axis, get_interval: fn(NodeClassification) -> [f64; 3]| {
        let rows = order.iter().map(|&index| {
            let id = &model.node(classifications[index].node).id;
            let run = runs[classifications[index].run_index].name.as_ref().filter(|_| runs.len() > 1);
            let name = run.map_or(id.clone(), |run| format!("{id}, run {run}"));
            ChartRow::intervals(name, studies.iter().map(|study| get_interval(study.classifications[index])))
        });
        RowChart::new(axis.with_percent_labels(), "Node").with_legend(legend.iter().map(String::as_str)).with_rows(rows)
    };

    let axis = Axis::new("Trials in which the verdict flips");
    let chart = build_chart(axis, |entry| [0.0, entry.flip_rate, entry.flip_rate]);
    let chart = chart.with_vertical_line(MAX_STABLE_FLIP_RATE, "Fragile beyond this");
    let caption = format!("A verdict flips when it differs from that of the model's own numbers.{truncation_notice}");
    page.add_figure(chart.render_figure("Flips by node", &caption));

    let axis = Axis::new("Probability of compromise at the last step").with_range(0.0, 1.0);
    let chart = build_chart(axis, |entry| [entry.probability.p05, entry.probability.p50, entry.probability.p95]);
    let chart = chart.with_vertical_line(THRESHOLD, "Compromised beyond this");
    let caption = format!("Each dot is a median, and its line holds 90% of trials.{truncation_notice}");
    page.add_figure(chart.render_figure("Probability by node", &caption));
    page
}
