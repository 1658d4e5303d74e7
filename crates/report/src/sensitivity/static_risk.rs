//! The page and the CSV of a study of static risk.

use std::io;

use bagwatch_api::results::sensitivity::{StaticSensitivityResult, collect_node_ids};
use bagwatch_engine::sensitivity::{Noise, PerturbationStudy};
use bagwatch_formats::tabular::{Cell, RowSink};

use super::formatting::{
    MAX_CHART_ROWS, STATISTICS_COLUMNS, add_trial_settings, build_statistics_cells, format_probability,
};
use super::summary::{build_summary, format_study_nodes, remove_rounding_error};
use crate::plot::{Axis, ChartRow, RowChart};
use crate::{Figure, Page};

/// One row for each measure of each study.
pub fn write_rows(
    StaticSensitivityResult { model, result, .. }: &StaticSensitivityResult,
    sink: &mut dyn RowSink,
) -> io::Result<()> {
    sink.write_header([["selection", "nodes", "noise", "baseline", "measure"], STATISTICS_COLUMNS].as_flattened())?;
    for study in &result.studies {
        let nodes = collect_node_ids(model, &study.nodes).join("; ");
        let [selection, nodes, noise] = [study.criterion.describe(), &nodes, study.noise.name()].map(Cell::Text);
        let statistics = [Some(study.probability), Some(study.kl), study.percent_error];
        for (measure, statistics) in ["probability", "kl", "percent_error"].into_iter().zip(statistics) {
            let cells = [selection, nodes, noise, Cell::Number(result.baseline), Cell::Text(measure)];
            sink.write_row([cells, statistics.map_or([Cell::EMPTY; 5], build_statistics_cells)].as_flattened())?;
        }
    }
    Ok(())
}

pub fn build_page(report: &StaticSensitivityResult) -> Page {
    let StaticSensitivityResult { model, options, result, .. } = report;
    let mut page = build_summary(report).into_page("Sensitivity");
    let (scale, trials) = (options.sampling.scale, result.trial_count);
    let caption =
        format!("Each dot is the median of {trials} trials at scale {scale}, and its line holds 90% of them.");
    let noises = options.sampling.noises.iter();
    let probabilities = noises.clone().map(|&noise| plot_probabilities(report, noise, &caption));
    let divergences = noises.filter_map(|&noise| plot_divergences(report, noise, &caption));
    for figure in plot_tornado(report).into_iter().chain(probabilities).chain(divergences) {
        page.add_figure(figure);
    }
    page.add_setting("Target", options.target.describe(model));
    for observation in &options.given {
        page.add_setting("Given", observation.describe(model));
    }
    add_trial_settings(&mut page, &options.sampling, trials);
    page.add_setting("Observations behind each number", options.equivalent_sample_size);
    page
}

fn build_target_axis(report: &StaticSensitivityResult) -> Axis {
    Axis::new(format!("Probability of {}", report.options.target.describe(&report.model))).with_percent_labels()
}

fn mark_baseline(chart: RowChart, baseline: f64) -> RowChart {
    chart.with_vertical_line(baseline, format!("The model's own numbers: {}", format_probability(baseline)))
}

fn plot_tornado(report: &StaticSensitivityResult) -> Option<Figure> {
    let StaticSensitivityResult { model, result, max_rows, .. } = report;
    let (priorities, baseline, edge_ids) = (&result.uncertainty.priorities, result.baseline, model.generate_edge_ids());
    let row_count = priorities.len().min(*max_rows).min(MAX_CHART_ROWS);
    let rows = priorities[..row_count].iter().map(|priority| {
        let changes = [-priority.sd.min(priority.parameter.value), priority.sd.min(1.0 - priority.parameter.value)];
        let [lower, higher] = changes.map(|change| (baseline + change * priority.slope).clamp(0.0, 1.0));
        ChartRow::tornado(priority.parameter.describe(model, &edge_ids), lower, baseline, higher)
    });
    let chart = RowChart::new(build_target_axis(report), "Number").with_legend(["Number lower", "Number higher"]);
    let caption = format!(
        "Where the target goes, to first order, when one number is off by its standard deviation. \
         These are the {row_count} largest effects of {}.",
        priorities.len()
    );
    let chart = mark_baseline(chart.with_rows(rows), baseline);
    (row_count > 0).then(|| chart.render_figure("What moves the answer most", &caption))
}

/// A row for each study under `noise`, coloured by its selection criterion.
fn build_selection_chart(
    report: &StaticSensitivityResult,
    noise: Noise,
    axis: Axis,
    build_row: impl Fn(String, &PerturbationStudy) -> ChartRow,
) -> RowChart {
    let studies = report.result.studies.iter().filter(|study| study.noise == noise);
    let rows = studies
        .map(|study| build_row(format_study_nodes(&report.model, study), study).with_group(study.criterion.describe()));
    RowChart::new(axis, "Nodes given noise").with_rows(rows)
}

fn plot_probabilities(report: &StaticSensitivityResult, noise: Noise, caption: &str) -> Figure {
    // Every noise distribution gets the same axis, so that the charts are comparable.
    let baseline = report.result.baseline;
    let highest = report.result.studies.iter().map(|study| study.probability.p95).fold(baseline, f64::max);
    let axis = build_target_axis(report).with_range(0.0, (1.04 * highest).min(1.0));
    let chart = build_selection_chart(report, noise, axis, |name, PerturbationStudy { probability, .. }| {
        ChartRow::interval(name, probability.p05, probability.p50, probability.p95)
    });
    mark_baseline(chart, baseline).render_figure(&format!("Probability under {} noise", noise.name()), caption)
}

/// `None` if no study changes the target.
fn plot_divergences(report: &StaticSensitivityResult, noise: Noise, caption: &str) -> Option<Figure> {
    let get_quantiles =
        |study: &PerturbationStudy| [study.kl.p05, study.kl.p50, study.kl.p95].map(remove_rounding_error);
    let positive = report.result.studies.iter().flat_map(get_quantiles).filter(|&kl| kl > 0.0);
    let (low, high) = (positive.clone().reduce(f64::min)? / 2.0, positive.reduce(f64::max)? * 2.0);
    let axis = Axis::new("KL divergence of the target from its baseline, nats").with_log_scale().with_range(low, high);
    let chart = build_selection_chart(report, noise, axis, |name, study| match get_quantiles(study) {
        [_, _, 0.0] => ChartRow::intervals(name + " (no effect)", []),
        [low, median, high] => ChartRow::interval(name, low, median, high),
    });
    let caption = format!("{caption} The left edge stands for 0.");
    Some(chart.render_figure(&format!("KL divergence under {} noise", noise.name()), &caption))
}
