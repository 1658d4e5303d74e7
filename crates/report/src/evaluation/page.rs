//! Selects the charts of an evaluation's page.

use bagwatch_api::results::evaluation::EvaluationStudy;
use bagwatch_engine::evaluation::{Breakdown, Metric, PaperFigure};
use bagwatch_engine::model::Model;

use super::charts::{EvaluationChart, MAX_CURVES};
use super::summary::format_settings;
use crate::Page;

pub fn add_study(page: &mut Page, model: &Model, EvaluationStudy { sweeps, points, .. }: &EvaluationStudy) {
    let mut chart = EvaluationChart { model, sweeps, points, metrics: &[Metric::ErrorRate], caption_prefix: "" };
    if points.len() > 1 {
        page.add_figure(chart.plot_by_sweep("Wrong calls by setting"));
    } else {
        chart.metrics = &[Metric::ErrorRate, Metric::PredictedError];
    }
    if points.len() > MAX_CURVES {
        let count = points.len();
        page.add_note(format!(
            "The charts by step, node and probability show the first {MAX_CURVES} of {count} settings."
        ));
        chart.points = &points[..MAX_CURVES];
    }
    page.add_figure(chart.plot_by_step("Wrong calls by step")).add_figure(chart.plot_by_node("Wrong calls by node"));
    page.add_figure(chart.plot_calibration("Calibration"));
}

pub fn add_paper_figure(page: &mut Page, model: &Model, figure: &PaperFigure, study: &EvaluationStudy) {
    // Where there are too many curves for one chart, each value of the first sweep gets a panel.
    let needs_panels = figure.breakdown.is_some() && study.points.len() * figure.metrics.len() > 4;
    let (sweeps, panel_count) = (&study.sweeps, if needs_panels { study.sweeps[0].values.len() } else { 1 });
    for (points, letter) in study.points.chunks(study.points.len() / panel_count).zip('a'..) {
        let is_fixed = |index: usize, _: &_| points.iter().all(|point| point.values[index] == points[0].values[index]);
        let caption_prefix = &format!("With {}. ", format_settings(sweeps, &points[0], is_fixed).join(", "));
        let chart = EvaluationChart { model, sweeps, points, metrics: figure.metrics, caption_prefix };
        let letter = String::from_iter(needs_panels.then_some(letter));
        let title = format!("Figure {}{letter}: {}", figure.number, figure.title);
        page.add_figure(match figure.breakdown {
            Some(Breakdown::Step) => chart.plot_by_step(&title),
            Some(Breakdown::Node) => chart.plot_by_node(&title),
            Some(Breakdown::Calibration) => chart.plot_calibration(&title),
            None => chart.plot_by_sweep(&title),
        });
    }
}
