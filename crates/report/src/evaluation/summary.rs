//! An evaluation as sentences and tables.

use std::iter::once;

use bagwatch_api::results::evaluation::EvaluationStudy;
use bagwatch_engine::evaluation::{
    Baseline, Evaluation, JackknifeUnit, Metric, MetricEstimate, PaperFigure, Sweep, SweepPoint,
};
use bagwatch_engine::model::Model;
use bagwatch_engine::time::format_duration;
use bagwatch_engine::units::format_count;

use super::rows::{build_breakdown_rows, get_breakdown_name};
use crate::formatting::{describe_engine, format_number, format_percent};
use crate::{Column, Summary};

pub fn get_metric_label(metric: Metric) -> &'static str {
    match metric {
        Metric::ErrorRate => "Wrong calls",
        Metric::PredictedError => "Expected wrong",
        Metric::ExcessError => "More than expected",
        Metric::CompromisedRate => "Compromised",
        Metric::DetectedRate => "Called compromised",
        Metric::MeanProbability => "Mean probability",
        Metric::Brier => "Brier score",
        Metric::Recall => "Recall",
        Metric::FalsePositiveRate => "False positive rate",
        Metric::Precision => "Precision",
        Metric::AveragePrecision => "Average precision",
        Metric::EpisodeRecall => "Break-ins found",
        Metric::TimeToDetection => "Steps to detection",
    }
}

fn format_estimate(estimate: &MetricEstimate) -> String {
    let decimals = if estimate.metric == Metric::TimeToDetection { 2 } else { 4 };
    // A rare event's rate is not shown as 0.
    let format_value = |number: f64| match number.abs() {
        magnitude if magnitude > 1e-12 && magnitude < 5e-5 => format!("{number:.0e}"),
        _ => format!("{number:.decimals$}"),
    };
    match (estimate.value, estimate.standard_error) {
        (None, _) => "-".into(),
        (Some(value), error) => {
            format!("{} ± {}", format_value(value), error.map_or("?".into(), format_value))
        }
    }
}

/// The first `text_count` columns hold text, and the rest numbers.
fn build_columns<'a>(headings: impl IntoIterator<Item = &'a str>, text_count: usize) -> Vec<Column<'a>> {
    let build = |(index, heading)| if index < text_count { Column::Text(heading) } else { Column::Number(heading) };
    headings.into_iter().enumerate().map(build).collect()
}

pub fn get_overall_measure(point: &SweepPoint, metric: Metric) -> MetricEstimate {
    point.evaluation.scores.overall.get(metric)
}

/// `inspect 2, reimage 1`, for the sweeps that `is_included` accepts.
pub fn format_settings(
    sweeps: &[Sweep],
    point: &SweepPoint,
    is_included: impl Fn(usize, &Sweep) -> bool,
) -> Vec<String> {
    let selected =
        sweeps.iter().zip(&point.values).enumerate().filter(|&(index, (sweep, _))| is_included(index, sweep));
    selected.map(|(_, (sweep, value))| format!("{} {value}", sweep.name)).collect()
}

pub fn write_study(model: &Model, study: &EvaluationStudy, summary: &mut Summary) {
    if study.sweeps.is_empty() {
        write_single_evaluation(model, &study.points[0].evaluation, summary);
    } else {
        write_sweep(study, summary);
    }
    if let Some(breakdown) = study.breakdown {
        let (mut metrics, mut rows) = (Vec::new(), Vec::new());
        for point in &study.points {
            for (name, prediction_count, estimates) in build_breakdown_rows(model, &point.evaluation.scores, breakdown)
            {
                metrics = estimates.iter().map(|estimate| get_metric_label(estimate.metric)).collect();
                let cells =
                    [name, prediction_count.to_string()].into_iter().chain(estimates.iter().map(format_estimate));
                rows.push(point.values.iter().cloned().chain(cells).collect());
            }
        }
        let names = study.sweeps.iter().map(|sweep| &*sweep.name).chain([get_breakdown_name(breakdown), "Calls"]);
        let columns = build_columns(names.chain(metrics), study.sweeps.len() + 1);
        summary.add_table(&format!("By {}", get_breakdown_name(breakdown)), &columns, rows);
    }
}

fn write_single_evaluation(model: &Model, evaluation: &Evaluation, summary: &mut Summary) {
    let Evaluation { scores, baselines, .. } = evaluation;
    let get_value = |metric| scores.overall.get(metric).value;
    let [error_rate, expected] =
        [Metric::ErrorRate, Metric::PredictedError].map(|metric| format_percent(get_value(metric).unwrap_or(0.0)));
    let predictions = format_count(scores.overall.prediction_count, "call");
    summary.add_headline(format!("{error_rate} of {predictions} were wrong, and the filter expected {expected}."));
    let episodes = format_count(scores.episode_count, "break-in");
    summary.add_headline(match get_value(Metric::EpisodeRecall).zip(get_value(Metric::TimeToDetection)) {
        Some((detected_share, steps)) => {
            let duration = model.step.map(|step| format_duration(steps * step as f64));
            let delay = duration.unwrap_or(format!("{} steps", format_number(steps)));
            format!("It found {} of {episodes}, after {delay} on average.", format_percent(detected_share))
        }
        None if scores.episode_count == 0 => "Nothing was compromised.".into(),
        None => format!("It found none of {episodes}."),
    });
    let format_baseline = |baseline: &Baseline| match baseline {
        Baseline::LatchedAlert(_) => "Latched alert".into(),
        Baseline::DailySum { threshold, .. } if threshold.is_finite() => {
            format!("24-hour sum of {threshold} or more")
        }
        Baseline::DailySum { .. } => "24-hour sum, never called".into(),
    };
    let names = Vec::from_iter(baselines.iter().map(format_baseline));
    let columns = build_columns(["Figure", "bagwatch"].into_iter().chain(names.iter().map(String::as_str)), 1);
    let rows = scores.overall.estimates.iter().map(|estimate| {
        let mut cells = vec![get_metric_label(estimate.metric).into(), format_estimate(estimate)];
        cells.extend(baselines.iter().map(|baseline| format_estimate(&baseline.scores().get(estimate.metric))));
        cells
    });
    summary.add_table("Scores", &columns, rows);
    if baselines.len() > 1 {
        summary.add_blank_line();
        summary.add_footnote("The sum's threshold is the best for this log, chosen with the truth in view.");
    }
}

fn write_sweep(study: &EvaluationStudy, summary: &mut Summary) {
    let get_error = |point: &SweepPoint| get_overall_measure(point, Metric::ErrorRate).value.unwrap_or(0.0);
    let mut ranked: Vec<_> = study.points.iter().collect();
    ranked.sort_by(|a, b| get_error(a).total_cmp(&get_error(b)));
    let [lowest, highest] = [ranked[0], ranked[ranked.len() - 1]].map(|point| {
        let settings = format_settings(&study.sweeps, point, |_, _| true).join(", ");
        format!("{} ({settings})", format_percent(get_error(point)))
    });
    summary.add_headline(format!("Wrong calls range from {lowest} to {highest}."));
    let metrics =
        [Metric::ErrorRate, Metric::PredictedError, Metric::CompromisedRate, Metric::Brier, Metric::AveragePrecision];
    let names = study.sweeps.iter().map(|sweep| &*sweep.name).chain(metrics.map(get_metric_label));
    let rows = study.points.iter().map(|point| {
        [&point.values[..], &metrics.map(|metric| format_estimate(&get_overall_measure(point, metric)))].concat()
    });
    summary.add_table("Scores by setting", &build_columns(names, study.sweeps.len()), rows)
}

pub fn write_paper_figures(model: &Model, figures: &[PaperFigure], studies: &[EvaluationStudy], summary: &mut Summary) {
    let points = studies.iter().flat_map(|study| &study.points);
    let excess = points.clone().filter_map(|point| get_overall_measure(point, Metric::ExcessError).value);
    let max_deviation = format_number(excess.fold(0.0, |maximum, value| value.abs().max(maximum)));
    summary.add_headline(format!(
        "In {} settings, the error rate was within {max_deviation} of what the filter expected.",
        points.count()
    ));
    for (figure, study) in figures.iter().zip(studies) {
        let fixed = format_settings(&study.sweeps, &study.points[0], |_, sweep| sweep.values.len() == 1).join(", ");
        summary.add_blank_line();
        summary.add_caption(format!("Figure {}: {} ({fixed})", figure.number, figure.title));
        write_figure_table(model, figure, study, summary);
    }
}

/// A column for each curve of the figure, and a row for each value on its horizontal axis.
fn write_figure_table(model: &Model, figure: &PaperFigure, study: &EvaluationStudy, summary: &mut Summary) {
    let x_sweep_count = usize::from(figure.breakdown.is_none());
    let curve_count = study.points.len() / if x_sweep_count == 1 { study.sweeps[0].values.len() } else { 1 };
    let mut headings = vec![figure.breakdown.map_or(study.sweeps[0].name.clone(), |by| get_breakdown_name(by).into())];
    let is_curve_setting = |index, sweep: &Sweep| index >= x_sweep_count && sweep.values.len() > 1;
    for point in &study.points[..curve_count] {
        let name = format_settings(&study.sweeps, point, is_curve_setting).join(" ");
        headings.extend(figure.metrics.iter().map(|metric| match metric {
            Metric::CompromisedRate => format!("{name}: true"),
            Metric::DetectedRate => "detected".into(),
            _ => name.clone(),
        }));
    }
    let mut max_standard_error = 0f64;
    let mut format_cells = |estimates: &[MetricEstimate]| -> Vec<String> {
        let plotted = estimates.iter().filter(|estimate| figure.metrics.contains(&estimate.metric));
        let plotted = plotted
            .inspect(|estimate| max_standard_error = max_standard_error.max(estimate.standard_error.unwrap_or(0.0)));
        plotted.map(|estimate| estimate.value.map_or("-".into(), |value| format!("{value:.3}"))).collect()
    };
    let mut rows: Vec<Vec<String>> = Vec::new();
    if let Some(breakdown) = figure.breakdown {
        for point in &study.points {
            let point_rows = build_breakdown_rows(model, &point.evaluation.scores, breakdown);
            for (index, (name, _, estimates)) in point_rows.into_iter().enumerate() {
                if index == rows.len() {
                    rows.push(vec![name]);
                }
                rows[index].extend(format_cells(estimates));
            }
        }
    }
    for points in study.points.chunks(curve_count) {
        let name = if x_sweep_count == 1 { points[0].values[0].clone() } else { "all".into() };
        let values = points.iter().flat_map(|point| format_cells(&point.evaluation.scores.overall.estimates));
        rows.push(once(name).chain(values).collect());
    }
    let columns = build_columns(headings.iter().map(String::as_str), 1);
    summary.add_table(&format!("The numbers of figure {}", figure.number), &columns, rows);
    summary.add_footnote(format!("Standard errors are at most {max_standard_error:.3}."))
}

/// Describes the least exact of the evaluations.
pub fn write_footer(model: &Model, studies: &[EvaluationStudy], summary: &mut Summary) {
    let evaluations = studies.iter().flat_map(|study| &study.points).map(|point| &point.evaluation);
    let least_exact = evaluations.max_by_key(|entry| (entry.partition.approximated_node_count, entry.step_count));
    let Evaluation { partition, run_count, step_count, scores, .. } = least_exact.expect("there is always a point");
    let unit = match scores.jackknife_unit {
        JackknifeUnit::Runs => "runs",
        JackknifeUnit::BlocksOrNodes => "blocks of steps or sets of nodes, which in one run is only a rough guide",
    };
    let engine = describe_engine(*partition, model.nodes.len());
    let (runs, steps) = (format_count(*run_count, "run"), format_count(*step_count, "step"));
    summary.add_blank_line();
    summary.add_note(format!("Engine: {engine}, {runs} of {steps}. Standard errors are across {unit}."))
}
