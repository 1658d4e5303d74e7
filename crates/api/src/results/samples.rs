//! The result of `samples`. JSON writes an infinite number as `null`.

use std::sync::Arc;

use bagwatch_engine::learning::sample_size::{
    CurvePoint, SampleComplexityBound, SampleSizeOptions, SampleSizeSimulation,
};
use bagwatch_engine::model::Model;
use serde::{Serialize, Serializer};

use super::lazy::{LazyList, LazyObject};

/// How many records learning needs, by a bound and optionally by simulation.
pub struct SampleSizeResult {
    /// The inputs of the sample complexity bound.
    pub bound: SampleComplexityBound,
    /// The simulation, if there was a target.
    pub study: Option<SimulationStudy>,
    /// Whether the summary lists the bound for other values of its inputs. JSON always does.
    pub lists_sweeps: bool,
}

/// Simulated learning curves, with their inputs.
pub struct SimulationStudy {
    /// The model that the records were drawn from.
    pub model: Arc<Model>,
    /// The options with their defaults resolved.
    pub settings: SampleSizeOptions,
    /// The error of each estimator by record count.
    pub result: SampleSizeSimulation,
}

#[derive(Serialize)]
struct EvaluatedBound {
    bound: f64,
    log10_bound: f64,
    #[serde(flatten)]
    inputs: SampleComplexityBound,
}

impl From<&SampleComplexityBound> for EvaluatedBound {
    fn from(&inputs: &SampleComplexityBound) -> Self {
        Self { bound: inputs.compute_record_count(), log10_bound: inputs.compute_log10_record_count(), inputs }
    }
}

#[derive(Serialize)]
struct SimulationOutput<'a> {
    target: String,
    probability: f64,
    tolerance: f64,
    flip_rate: f64,
    junk_rate: f64,
    trials: usize,
    records_needed: Option<usize>,
    curves: Vec<NamedCurve<'a>>,
    short_nodes: Vec<UndersampledNode<'a>>,
}

#[derive(Serialize)]
struct NamedCurve<'a> {
    estimator: &'a str,
    records_needed: Option<usize>,
    points: &'a [CurvePoint],
}

#[derive(Serialize)]
struct UndersampledNode<'a> {
    node: &'a str,
    error: f64,
}

impl<'a> From<&'a SimulationStudy> for SimulationOutput<'a> {
    fn from(SimulationStudy { model, settings, result }: &'a SimulationStudy) -> Self {
        let curves = result.curves.iter().map(|curve| NamedCurve {
            estimator: curve.estimator.name(),
            records_needed: curve.required_record_count,
            points: &curve.points,
        });
        let short_nodes =
            result.node_errors.iter().map(|&(node, error)| UndersampledNode { node: &model.node(node).id, error });
        Self {
            target: settings.target.describe(model),
            probability: result.probability,
            tolerance: settings.tolerance,
            flip_rate: settings.flip_rate,
            junk_rate: settings.junk_rate,
            trials: settings.trial_count,
            records_needed: result.curves[0].required_record_count,
            curves: curves.collect(),
            short_nodes: short_nodes.collect(),
        }
    }
}

impl Serialize for SampleSizeResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Document<'a, Sweeps> {
            #[serde(flatten)]
            bound: EvaluatedBound,
            sweeps: Sweeps,
            #[serde(skip_serializing_if = "Option::is_none")]
            simulation: Option<SimulationOutput<'a>>,
        }
        let sweeps = self.bound.compute_sweeps();
        let sweeps = LazyObject(|| {
            sweeps.iter().map(|sweep| (sweep.varied_input, LazyList(|| sweep.points.iter().map(EvaluatedBound::from))))
        });
        let simulation = self.study.as_ref().map(SimulationOutput::from);
        Document { bound: (&self.bound).into(), sweeps, simulation }.serialize(serializer)
    }
}
