//! The result of `evaluate`. An undefined metric is `null`.

use std::sync::Arc;

use bagwatch_engine::evaluation::{
    Baseline, Breakdown, Evaluation, JackknifeUnit, MetricRow, PaperFigure, Sweep, SweepPoint,
};
use bagwatch_engine::model::Model;
use bagwatch_formats::tabular::Cell;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::lazy::{LazyList, LazyObject};

/// Serialises as one evaluation; with sweeps, as a list of them under `points`; and for the paper, as such a list for
/// each of `figures`.
pub struct EvaluationResult {
    /// The model that the node indices refer to.
    pub model: Arc<Model>,
    /// One for each of `paper_figures`, or else one.
    pub studies: Vec<EvaluationStudy>,
    /// The definitions of the paper's figures, if its experiments were run.
    pub paper_figures: Option<[PaperFigure; 5]>,
}

/// An evaluation at each combination of some settings.
pub struct EvaluationStudy {
    /// The number of the paper's figure that the study reproduces.
    pub figure: Option<u8>,
    /// The settings that vary.
    pub sweeps: Vec<Sweep>,
    /// The breakdown that the table and the CSV list.
    pub breakdown: Option<Breakdown>,
    /// One for each combination of the sweeps' values.
    pub points: Vec<SweepPoint>,
}

/// The baseline's key in JSON and CSV.
pub fn get_baseline_name(baseline: &Baseline) -> &'static str {
    match baseline {
        Baseline::LatchedAlert(_) => "latched_alert",
        Baseline::DailySum { .. } => "daily_sum",
    }
}

/// The value of a sweep, as a number if it is one.
pub fn parse_setting(value: &str) -> Cell<'_> {
    let number = || value.parse().map(Cell::Number);
    value.parse().map(Cell::Count).or_else(|_| number()).unwrap_or(Cell::Text(value))
}

/// `leading_fields`, then each metric under its name, then their standard errors in the same shape.
fn serialize_metrics<Key>(leading_fields: Value, row: &MetricRow<Key>) -> impl Serialize + '_ {
    #[derive(Serialize)]
    struct Document<Values, Errors> {
        #[serde(flatten)]
        leading_fields: Value,
        calls: u64,
        #[serde(flatten)]
        values: Values,
        standard_error: Errors,
    }
    let values = LazyObject(|| row.estimates.iter().map(|estimate| (estimate.metric.name(), estimate.value)));
    let errors = LazyObject(|| row.estimates.iter().map(|estimate| (estimate.metric.name(), estimate.standard_error)));
    Document { leading_fields, calls: row.prediction_count, values, standard_error: errors }
}

fn serialize_evaluation<'a>(
    model: &'a Model,
    evaluation: &'a Evaluation,
    settings: Map<String, Value>,
) -> impl Serialize {
    #[derive(Serialize)]
    struct Document<Overall, Baselines, Steps, Nodes, Calibration> {
        #[serde(skip_serializing_if = "Map::is_empty")]
        settings: Map<String, Value>,
        #[serde(flatten)]
        overall: Overall,
        baselines: Baselines,
        by_step: Steps,
        by_node: Nodes,
        calibration: Calibration,
    }
    let Evaluation { partition, run_count, step_count, scores, baselines } = evaluation;
    let leading_fields = json!({
        "engine": partition.engine().name(),
        "approximated_nodes": partition.approximated_node_count,
        "runs": run_count,
        "steps": step_count,
        "break_ins": scores.episode_count,
        "standard_error_across": if scores.jackknife_unit == JackknifeUnit::Runs { "runs" } else { "blocks_or_nodes" },
    });
    let baseline = |baseline: &'a Baseline| {
        let leading_fields = match baseline {
            Baseline::LatchedAlert(_) => json!({}),
            Baseline::DailySum { threshold, .. } => json!({ "threshold": threshold }),
        };
        (get_baseline_name(baseline), serialize_metrics(leading_fields, baseline.scores()))
    };
    let step = |row: &'a MetricRow<[u64; 2]>| match row.key {
        [first, last] if first == last => serialize_metrics(json!({ "step": last }), row),
        [first, last] => serialize_metrics(json!({ "since": first, "step": last }), row),
    };
    Document {
        settings,
        overall: serialize_metrics(leading_fields, &scores.overall),
        baselines: LazyObject(move || baselines.iter().map(baseline)),
        by_step: LazyList(move || scores.by_step.iter().map(step)),
        by_node: LazyObject(|| {
            scores.by_node.iter().map(|row| (&model.node(row.key).id, serialize_metrics(json!({}), row)))
        }),
        calibration: LazyList(|| {
            scores.calibration.iter().map(|row| serialize_metrics(json!({ "from": row.key[0], "to": row.key[1] }), row))
        }),
    }
}

fn serialize_points<'a>(model: &'a Model, study: &'a EvaluationStudy) -> impl Serialize {
    LazyList(move || {
        study.points.iter().map(move |point| {
            let values = study.sweeps.iter().zip(&point.values);
            let settings = values.map(|(sweep, value)| (sweep.name.clone(), json!(parse_setting(value))));
            serialize_evaluation(model, &point.evaluation, settings.collect())
        })
    })
}

impl Serialize for EvaluationResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let model = &*self.model;
        match &self.studies[..] {
            [EvaluationStudy { sweeps, points, .. }] if sweeps.is_empty() => {
                serialize_evaluation(model, &points[0].evaluation, Map::new()).serialize(serializer)
            }
            [study] if study.figure.is_none() => serializer.collect_map([("points", serialize_points(model, study))]),
            studies => {
                let figures =
                    || studies.iter().map(|study| (study.figure.unwrap_or(0), serialize_points(model, study)));
                serializer.collect_map([("figures", LazyObject(figures))])
            }
        }
    }
}
