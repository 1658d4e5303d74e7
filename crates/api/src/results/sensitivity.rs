//! The results of `sensitivity`.

use std::sync::Arc;

use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::sensitivity::{
    self as engine, ClassificationSensitivity, ClassificationSensitivityOptions, NodeClassification, Noise, Parameter,
    SelectionCriterion, SensitivityOptions, SummaryStatistics,
};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::lazy::{LazyList, LazyObject};

/// The length limit of `worth_measuring`.
const MAX_PRIORITIES: usize = 20;

/// The result of either kind of study.
#[derive(Serialize)]
#[serde(untagged)]
pub enum SensitivityResult {
    /// A study without a log.
    Static(StaticSensitivityResult),
    /// A study on a log.
    Detection(DetectionSensitivityResult),
}

/// How the static risk of a target responds to errors in the parameters.
pub struct StaticSensitivityResult {
    /// The unperturbed model.
    pub model: Arc<Model>,
    /// The options with their defaults resolved.
    pub options: SensitivityOptions,
    /// The derivatives, the perturbation studies and the credible interval.
    pub result: engine::SensitivityResult,
    /// How many rows each ranked table lists.
    pub max_rows: usize,
}

/// How often each node's classification at the last step flips when the parameters are perturbed.
pub struct DetectionSensitivityResult {
    /// The unperturbed model.
    pub model: Arc<Model>,
    /// The options with their defaults resolved.
    pub options: ClassificationSensitivityOptions,
    /// The unperturbed detection, and a study for each noise distribution.
    pub result: ClassificationSensitivity,
    /// The only node that the table lists.
    pub selected_node: Option<NodeIndex>,
    /// Every warning of the job.
    pub warnings: Vec<String>,
    /// How many stable, clean nodes the table lists.
    pub max_rows: usize,
}

#[derive(Serialize)]
struct StudyOutput<'a> {
    selection: SelectionCriterion,
    nodes: Vec<&'a str>,
    noise: Noise,
    probability: SummaryStatistics,
    kl: SummaryStatistics,
    percent_error: Option<SummaryStatistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    crossing_rate: Option<f64>,
}

#[derive(Serialize)]
struct ParameterOutput<'a> {
    parameter: String,
    node: &'a str,
    value: f64,
    #[serde(flatten)]
    metrics: Value,
}

#[derive(Serialize)]
struct ThresholdOutput<'a> {
    probability: f64,
    changes: Vec<ParameterOutput<'a>>,
}

#[derive(Serialize)]
struct UncertaintyOutput<'a, Shares> {
    weight: f64,
    trials: u64,
    probability: SummaryStatistics,
    worth_measuring: Vec<ParameterOutput<'a>>,
    variance_share: Shares,
}

/// The ids of `nodes`, in their order.
pub fn collect_node_ids<'a>(model: &'a Model, nodes: &[NodeIndex]) -> Vec<&'a str> {
    nodes.iter().map(|&node| model.node(node).id.as_str()).collect()
}

impl Serialize for StaticSensitivityResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { model, options, result, .. } = self;
        let edge_ids = model.generate_edge_ids();
        let describe = |parameter: Parameter, metrics| {
            let (node, value) = (parameter.get_owner_name(model), parameter.value);
            ParameterOutput { parameter: parameter.describe(model, &edge_ids), node, value, metrics }
        };
        let studies = result.studies.iter().map(|study| {
            let engine::PerturbationStudy { noise, probability, kl, percent_error, crossing_rate, .. } = *study;
            let nodes = collect_node_ids(model, &study.nodes);
            StudyOutput { selection: study.criterion, nodes, noise, probability, kl, percent_error, crossing_rate }
        });
        let derivatives =
            result.derivatives.iter().map(|entry| describe(entry.parameter, json!({ "derivative": entry.slope })));
        let changes = result.crossings.iter().map(|crossing| {
            let (value, change, probability) = (crossing.new_value, crossing.compute_change(), crossing.probability);
            describe(crossing.parameter, json!({ "new_value": value, "change": change, "probability": probability }))
        });
        let priorities = result.uncertainty.priorities.iter().take(MAX_PRIORITIES).map(|priority| {
            let (slope, sd, effect, share) = (priority.slope, priority.sd, priority.effect, priority.variance_fraction);
            let metrics = json!({ "derivative": slope, "sd": sd, "effect": effect, "variance_share": share });
            describe(priority.parameter, metrics)
        });
        let uncertainty = UncertaintyOutput {
            weight: options.equivalent_sample_size,
            trials: result.uncertainty.trial_count,
            probability: result.uncertainty.probability,
            worth_measuring: priorities.collect(),
            variance_share: LazyObject(|| {
                result.uncertainty.variance_by_node.iter().map(|(name, share)| (name, share))
            }),
        };
        let positions = LazyObject(|| model.nodes.iter().map(|node| &node.id).zip(&result.node_metrics));

        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("target", &options.target.describe(model))?;
        object.serialize_entry("given", &LazyList(|| options.given.iter().map(|given| given.describe(model))))?;
        object.serialize_entry("baseline", &result.baseline)?;
        object.serialize_entry("engine", if result.trial_precision.is_some() { "sampled" } else { "exact" })?;
        if let Some(precision) = &result.baseline_precision {
            object.serialize_entry("baseline_precision", precision)?;
        }
        if let Some(precision) = &result.trial_precision {
            object.serialize_entry("trial_precision", precision)?;
        }
        object.serialize_entry("scale", &options.sampling.scale)?;
        object.serialize_entry("trials", &result.trial_count)?;
        object.serialize_entry("seed", &options.sampling.seed)?;
        object.serialize_entry("studies", &LazyList(|| studies.clone()))?;
        object.serialize_entry("positions", &positions)?;
        object.serialize_entry("derivatives", &LazyList(|| derivatives.clone()))?;
        if let Some(probability) = options.threshold {
            object.serialize_entry("threshold", &ThresholdOutput { probability, changes: changes.collect() })?;
        }
        object.serialize_entry("uncertainty", &uncertainty)?;
        object.serialize_entry("notes", &result.warnings)?;
        object.end()
    }
}

#[derive(Serialize)]
struct ClassificationStudyOutput<'a, Classifications> {
    nodes: &'a [&'a str],
    noise: Noise,
    any_flip_rate: f64,
    verdicts: Classifications,
}

#[derive(Serialize)]
struct ClassificationOutput<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<&'a str>,
    step: u64,
    node: &'a str,
    baseline: f64,
    compromised: bool,
    flip_rate: f64,
    probability: SummaryStatistics,
}

impl Serialize for DetectionSensitivityResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { model, options, result, .. } = self;
        let all_nodes = Vec::from_iter(0..model.nodes.len() as NodeIndex);
        let nodes = collect_node_ids(model, if options.nodes.is_empty() { &all_nodes } else { &options.nodes });
        let describe = |classification: &NodeClassification| {
            let NodeClassification { run_index, node, baseline, flip_rate, probability, .. } = *classification;
            let run = &result.detection.timeline.runs[run_index];
            let (node, step, compromised) = (&model.node(node).id, run.step_count, classification.is_compromised());
            ClassificationOutput { run: run.name.as_deref(), step, node, baseline, compromised, flip_rate, probability }
        };
        let studies = result.studies.iter().map(|study| {
            let verdicts = LazyList(move || study.classifications.iter().map(describe));
            ClassificationStudyOutput {
                nodes: &nodes,
                noise: study.noise,
                any_flip_rate: study.any_flip_rate,
                verdicts,
            }
        });
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("engine", result.detection.partition.engine().name())?;
        object.serialize_entry("perturbation", &options.perturbation)?;
        object.serialize_entry("scale", &options.sampling.scale)?;
        object.serialize_entry("trials", &options.sampling.trial_count)?;
        object.serialize_entry("seed", &options.sampling.seed)?;
        object.serialize_entry("studies", &LazyList(|| studies.clone()))?;
        object.serialize_entry("notes", &self.warnings)?;
        object.end()
    }
}
