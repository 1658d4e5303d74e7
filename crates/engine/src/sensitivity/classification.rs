//! The robustness of detection's classifications to errors in the exploit probabilities.

use std::ops::Range;

use rayon::prelude::*;

use super::noise::{Noise, Perturbation, TrialSettings, create_block_rng};
use super::{SensitivityError, SummaryStatistics};
use crate::detection::{DetectError, DetectOptions, Detection, FilterPlan, THRESHOLD, detect};
use crate::events::EventLog;
use crate::model::{ExploitProbability, Model, NodeIndex};
use crate::progress::{ProgressCallback, ProgressCounter};
use crate::sharding::{Shard, ShardMismatch, ShardReaders};

/// A larger filter is parallelised within each step, so trials run sequentially.
const PARALLEL_FILTER_BYTES_THRESHOLD: f64 = 4e6;

/// Options of [`analyse_classifications`].
#[derive(Clone, Debug, PartialEq)]
pub struct ClassificationSensitivityOptions {
    /// The nodes whose incoming edges and `external` are perturbed; all nodes if empty.
    pub nodes: Vec<NodeIndex>,
    /// The scale on which noise is added.
    pub perturbation: Perturbation,
    /// The noise, trial count and seed.
    pub sampling: TrialSettings,
    /// The options of each detection run.
    pub detect: DetectOptions,
}

/// One node at the last step of one run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeClassification {
    /// An index into the timeline's runs.
    pub run_index: usize,
    /// The classified node.
    pub node: NodeIndex,
    /// P(compromised) with the unperturbed parameters.
    pub baseline: f64,
    /// The fraction of trials whose classification differs from the baseline's.
    pub flip_rate: f64,
    /// P(compromised) over the trials.
    pub probability: SummaryStatistics,
}

impl NodeClassification {
    /// The baseline classification.
    pub fn is_compromised(&self) -> bool {
        self.baseline > THRESHOLD
    }
}

/// The trials under one noise distribution.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassificationStudy {
    /// The noise distribution.
    pub noise: Noise,
    /// The fraction of trials in which at least one classification changes.
    pub any_flip_rate: f64,
    /// Ordered by run, then by node.
    pub classifications: Vec<NodeClassification>,
}

/// The result of [`analyse_classifications`].
#[derive(Clone, Debug)]
pub struct ClassificationSensitivity {
    /// Detection with the unperturbed parameters.
    pub detection: Detection,
    /// One per noise distribution that has a successful trial.
    pub studies: Vec<ClassificationStudy>,
    /// Excluded events and failed trials.
    pub warnings: Vec<String>,
}

/// Runs one shard of each noise distribution's trials, for [`analyse_classifications`] to merge.
pub fn analyse_classification_shard(
    model: &Model,
    log: &EventLog,
    options: &ClassificationSensitivityOptions,
    shard: &mut Shard,
) -> Result<(), SensitivityError> {
    let TrialSettings { ref noises, trial_count, .. } = options.sampling;
    SensitivityError::check_trial_count(trial_count, log.runs.len().max(1) * model.nodes.len() + 4)?;
    shard.write(&[FilterPlan::new(model, options.detect.limit)?.partition.approximated_node_count as u64]);
    for &noise in noises {
        let trial_range = shard.item_range(trial_count);
        let outcomes = run_trials(model, log, options, noise, trial_range, &ProgressCounter::new(0, &mut |_, _| {}))?;
        shard.write(&[outcomes.len() as u64]);
        outcomes.iter().for_each(|outcome| shard.write(outcome));
    }
    Ok(())
}

/// Reads what [`analyse_classification_shard`] wrote for one noise distribution, with `width` values per trial.
fn read_outcomes(trial_count: u64, width: usize, shards: &mut ShardReaders) -> Result<Vec<Vec<f64>>, ShardMismatch> {
    let mut outcomes = Vec::new();
    for (_, shard) in shards.iter_with_ranges(trial_count) {
        let mut count = [0u64];
        shard.read(&mut count)?;
        for _ in 0..count[0].min(trial_count) {
            let mut outcome = vec![0.0; width];
            shard.read(&mut outcome)?;
            outcomes.push(outcome);
        }
    }
    if outcomes.len() as u64 <= trial_count { Ok(outcomes) } else { Err(ShardMismatch) }
}

fn collect_final_probabilities(detection: &Detection) -> Vec<f64> {
    detection.runs.iter().flat_map(|run| run.final_probabilities()).copied().collect()
}

/// The final probabilities of each trial in `trial_range` under which the log is possible.
fn run_trials(
    model: &Model,
    log: &EventLog,
    options: &ClassificationSensitivityOptions,
    noise: Noise,
    trial_range: Range<u64>,
    counter: &ProgressCounter,
) -> Result<Vec<Vec<f64>>, DetectError> {
    let bytes = FilterPlan::new(model, options.detect.limit)?.estimate_cost().bytes;
    let min_task_size = if bytes > PARALLEL_FILTER_BYTES_THRESHOLD { usize::MAX } else { 1 };
    let run_trial = |index: usize| {
        let perturbed_model = perturb_model(model, options, noise, index as u64);
        let outcome = detect(&perturbed_model, log.clone(), options.detect, &mut |_, _| {});
        counter.add(1);
        match outcome {
            // A perturbed probability can round to 1, which can make the log impossible.
            Err(DetectError::ImpossibleEvidence { .. }) => None,
            outcome => Some(outcome.map(|detection| collect_final_probabilities(&detection))),
        }
    };
    let trials = (trial_range.start as usize..trial_range.end as usize).into_par_iter();
    trials.with_min_len(min_task_size).filter_map(run_trial).collect()
}

/// Repeats detection under perturbed probabilities. If `shards` is given, the trials are read from it.
pub fn analyse_classifications(
    model: &Model,
    log: &EventLog,
    options: &ClassificationSensitivityOptions,
    mut shards: Option<&mut ShardReaders>,
    progress: ProgressCallback,
) -> Result<ClassificationSensitivity, SensitivityError> {
    let TrialSettings { ref noises, trial_count, .. } = options.sampling;
    let detection = detect(model, log.clone(), options.detect, &mut |_, _| {})?;
    let baseline = collect_final_probabilities(&detection);
    SensitivityError::check_trial_count(trial_count, baseline.len() + 4)?;
    if let Some(shards) = &mut shards {
        shards.verify_common_value(detection.partition.approximated_node_count)?;
    }
    let counter = ProgressCounter::new(trial_count * noises.len() as u64, progress);
    let (mut studies, mut warnings) = (Vec::new(), detection.timeline.excluded_counts.format_warnings());
    for &noise in noises {
        let outcomes = match &mut shards {
            Some(shards) => read_outcomes(trial_count, baseline.len(), shards)?,
            None => run_trials(model, log, options, noise, 0..trial_count, &counter)?,
        };
        if let failed_count @ 1.. = trial_count - outcomes.len() as u64 {
            warnings.push(format!(
                "left out {failed_count} of {trial_count} trials with {} noise, which made the log impossible",
                noise.name()
            ));
        }
        if !outcomes.is_empty() {
            studies.push(summarise_outcomes(noise, &baseline, &outcomes, model.nodes.len()));
        }
    }
    Ok(ClassificationSensitivity { detection, studies, warnings })
}

/// The model of one trial. Noise acts on the per-step probabilities, the only ones that detection uses.
fn perturb_model(model: &Model, options: &ClassificationSensitivityOptions, noise: Noise, trial: u64) -> Model {
    let mut rng = create_block_rng(options.sampling.seed, trial);
    let mut perturb = |probability: &mut ExploitProbability| {
        let mut draws = [0.0; 2];
        noise.fill_samples(&mut draws, &mut rng);
        let shifts = draws.map(|draw| options.sampling.scale * draw);
        *probability = options.perturbation.apply(model.compute_step_probability(*probability), shifts).into();
    };
    let is_selected = |node: &NodeIndex| options.nodes.is_empty() || options.nodes.contains(node);
    let mut perturbed_model = model.clone();
    for edge in perturbed_model.edges.iter_mut().filter(|edge| model.members(&edge.to).iter().any(is_selected)) {
        perturb(&mut edge.probability);
    }
    for (node, index) in perturbed_model.nodes.iter_mut().zip(0..) {
        if is_selected(&index) && model.compute_step_probability(node.external) > 0.0 {
            perturb(&mut node.external);
        }
    }
    perturbed_model
}

fn summarise_outcomes(noise: Noise, baseline: &[f64], outcomes: &[Vec<f64>], node_count: usize) -> ClassificationStudy {
    let is_flipped = |outcome: &[f64], index: usize| (outcome[index] > THRESHOLD) != (baseline[index] > THRESHOLD);
    let compute_rate = |predicate: &dyn Fn(&[f64]) -> bool| {
        outcomes.iter().filter(|outcome| predicate(outcome)).count() as f64 / outcomes.len() as f64
    };
    let build_classification = |index: usize| NodeClassification {
        run_index: index / node_count,
        node: (index % node_count) as NodeIndex,
        baseline: baseline[index],
        flip_rate: compute_rate(&|outcome| is_flipped(outcome, index)),
        probability: SummaryStatistics::from_values(&mut Vec::from_iter(outcomes.iter().map(|outcome| outcome[index]))),
    };
    ClassificationStudy {
        noise,
        any_flip_rate: compute_rate(&|outcome| (0..baseline.len()).any(|index| is_flipped(outcome, index))),
        classifications: (0..baseline.len()).map(build_classification).collect(),
    }
}
