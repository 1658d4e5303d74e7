//! An evaluation as rows: the CSV table, and the breakdowns that the summary shares with it.

use std::io;

use bagwatch_api::results::evaluation::{EvaluationStudy, get_baseline_name, parse_setting};
use bagwatch_engine::evaluation::{Breakdown, Evaluation, Metric, MetricEstimate, MetricRow, Scores};
use bagwatch_engine::model::Model;
use bagwatch_formats::tabular::{Cell, RowSink};

/// A row's label, its prediction count and its metrics.
pub type BreakdownRow<'a> = (String, u64, &'a [MetricEstimate]);

pub fn build_breakdown_rows<'a>(model: &Model, scores: &'a Scores, breakdown: Breakdown) -> Vec<BreakdownRow<'a>> {
    fn label_rows<Key: Copy>(rows: &[MetricRow<Key>], format_key: impl Fn(Key) -> String) -> Vec<BreakdownRow<'_>> {
        rows.iter().map(|row| (format_key(row.key), row.prediction_count, &row.estimates[..])).collect()
    }
    let format_steps =
        |[first, last]: [u64; 2]| if first == last { first.to_string() } else { format!("{first} to {last}") };
    match breakdown {
        Breakdown::Step => label_rows(&scores.by_step, format_steps),
        Breakdown::Node => label_rows(&scores.by_node, |node| model.node(node).id.clone()),
        Breakdown::Calibration => label_rows(&scores.calibration, |[low, high]| format!("{low} to {high}")),
    }
}

pub fn get_breakdown_name(breakdown: Breakdown) -> &'static str {
    match breakdown {
        Breakdown::Step => "step",
        Breakdown::Node => "node",
        Breakdown::Calibration => "probability",
    }
}

/// For each point: the overall metrics, those of each baseline, and then the study's breakdown. An undefined metric is
/// empty.
pub fn write_rows(model: &Model, studies: &[EvaluationStudy], sink: &mut dyn RowSink) -> io::Result<()> {
    let mut names: Vec<&str> = Vec::new();
    for sweep in studies.iter().flat_map(|study| &study.sweeps) {
        if !names.contains(&&*sweep.name) {
            names.push(&sweep.name);
        }
    }
    let metrics = [Metric::OVERALL, &[Metric::MeanProbability]].concat();
    let error_names = Vec::from_iter(metrics.iter().map(|metric| format!("{}_se", metric.name())));
    let mut header = Vec::from_iter(studies[0].figure.map(|_| "figure"));
    header.extend(names.iter().chain(&["method", "by", "at", "calls"]));
    header.extend(metrics.iter().zip(&error_names).flat_map(|(metric, error_name)| [metric.name(), error_name]));
    sink.write_header(&header)?;
    for (study, point) in studies.iter().flat_map(|study| study.points.iter().map(move |point| (study, point))) {
        let settings = Vec::from_iter(names.iter().map(|name| {
            let index = study.sweeps.iter().position(|sweep| sweep.name == *name);
            index.map_or(Cell::EMPTY, |index| parse_setting(&point.values[index]))
        }));
        let mut write_row = |method: &str, breakdown: &str, (label, prediction_count, estimates): BreakdownRow| {
            let mut cells = Vec::from_iter(study.figure.map(|number| Cell::Count(number.into())));
            cells.extend_from_slice(&settings);
            cells.extend([method, breakdown, label.as_str()].map(Cell::Text));
            cells.push(Cell::Count(prediction_count));
            for &metric in &metrics {
                let estimate = estimates.iter().find(|estimate| estimate.metric == metric);
                let numbers = estimate.map_or([None; 2], |estimate| [estimate.value, estimate.standard_error]);
                cells.extend(numbers.map(Cell::from_optional));
            }
            sink.write_row(&cells)
        };
        let Evaluation { partition, scores, baselines, .. } = &point.evaluation;
        let engine = partition.engine().name();
        let baseline_rows = baselines.iter().map(|baseline| (get_baseline_name(baseline), baseline.scores()));
        for (method, row) in std::iter::once((engine, &scores.overall)).chain(baseline_rows) {
            write_row(method, "", (String::new(), row.prediction_count, &row.estimates))?;
        }
        if let Some(breakdown) = study.breakdown {
            let rows = build_breakdown_rows(model, scores, breakdown);
            rows.into_iter().try_for_each(|row| write_row(engine, get_breakdown_name(breakdown), row))?;
        }
    }
    Ok(())
}
