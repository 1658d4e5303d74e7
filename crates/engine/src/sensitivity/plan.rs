//! Chooses between exact inference and sampling, and computes the baseline.

use std::ops::RangeInclusive;

use super::estimator::{self, MarginalEstimator, SamplingPrecision, compute_pass_count, measure_pass_work};
use super::inference::Inference;
use super::query::SensitivityQuery;
use super::{SensitivityError, SensitivityOptions};
use crate::model::NodeIndex;
use crate::risk::exact::Evaluator;
use crate::risk::{InferenceMethod, RiskError, RiskOptions, compute_posterior};

/// Beyond this many evaluations, a longer search for an elimination order gains little.
const MAX_CIRCUIT_USES: u64 = 100;
/// An attack graph's trials are sampled if exact ones exceed both limits, in multiplications per trial and in total.
const MAX_EXACT_TRIAL_WORK: f64 = 4e6;
const MAX_EXACT_STUDY_WORK: f64 = 5e10;
/// The work budget of one sampled trial, in Bernoulli draws, and the bounds on its pass count.
const TRIAL_WORK_BUDGET: f64 = 5e4;
const TRIAL_PASS_COUNT_RANGE: RangeInclusive<u64> = 2..=64;

/// The result for the unperturbed parameters.
pub(super) struct Baseline {
    pub log_evidence: f64,
    /// Indexed by target state.
    pub marginal: Vec<f64>,
    /// The circuit, if the baseline is exact.
    pub exact_inference: Option<Inference>,
    /// The precision, if the baseline is sampled.
    pub precision: Option<SamplingPrecision>,
}

impl Baseline {
    pub fn compute(query: &SensitivityQuery, options: &SensitivityOptions) -> Result<Self, SensitivityError> {
        let compile = || query.compile_circuit(std::iter::empty(), estimate_circuit_uses(options));
        let Some((circuit, values)) = (options.method != InferenceMethod::Sampled).then(compile).flatten() else {
            if options.method == InferenceMethod::Exact {
                return Err(build_too_large_error(query));
            }
            let sampled = estimator::estimate_baseline(query, options.sampling.seed);
            let (marginal, log_evidence, precision) = sampled.ok_or_else(|| build_too_rare_error(query))?;
            return Ok(Self { log_evidence, marginal, exact_inference: None, precision: Some(precision) });
        };
        let mut marginal = vec![0.0; query.target_state_count()];
        let Some(log_evidence) = query.compute_marginal(&mut Evaluator::new(&circuit), &values, &mut marginal) else {
            let descriptions = query.given.iter().map(|observation| observation.describe(query.model)).collect();
            return Err(find_evidence_error(query).unwrap_or(RiskError::Impossible(descriptions)).into());
        };
        Ok(Self { log_evidence, marginal, exact_inference: Some(Inference::Exact(circuit)), precision: None })
    }
}

/// Chooses the inference for trials that perturb `node_sets`.
pub(super) fn select_trial_inference(
    query: &SensitivityQuery,
    options: &SensitivityOptions,
    baseline: &Baseline,
    node_sets: &[&[NodeIndex]],
) -> Result<Inference, SensitivityError> {
    let sampled = || {
        let seed = options.sampling.seed;
        let pass_count = compute_pass_count(TRIAL_WORK_BUDGET, measure_pass_work(query, seed), TRIAL_PASS_COUNT_RANGE);
        MarginalEstimator::new(query, &baseline.marginal, seed, pass_count).map(Inference::Sampled)
    };
    let free_ranges = query.select_row_ranges(|node| node_sets.iter().any(|set| set.contains(&node)));
    let compile = || query.compile_circuit(free_ranges.into_iter().flatten(), estimate_circuit_uses(options));
    let Some((circuit, _)) = baseline.exact_inference.is_some().then(compile).flatten() else {
        return match options.method {
            InferenceMethod::Exact => Err(build_too_large_error(query)),
            _ => sampled().ok_or_else(|| build_too_rare_error(query)),
        };
    };
    let trial_count =
        (node_sets.len() * options.sampling.noises.len() + 1) as f64 * options.sampling.trial_count as f64;
    let is_slow = circuit.work > MAX_EXACT_TRIAL_WORK && circuit.work * trial_count > MAX_EXACT_STUDY_WORK;
    let is_attack_graph = query.model.nodes.iter().all(|node| node.table.is_none());
    let sampled_inference =
        (options.method == InferenceMethod::Auto && is_slow && is_attack_graph).then(sampled).flatten();
    Ok(sampled_inference.unwrap_or(Inference::Exact(circuit)))
}

fn estimate_circuit_uses(options: &SensitivityOptions) -> f64 {
    options.sampling.trial_count.min(MAX_CIRCUIT_USES) as f64
}

fn build_too_large_error(query: &SensitivityQuery) -> SensitivityError {
    SensitivityError::TooLarge { target: query.model.node(query.target.node).id.clone() }
}

/// Attributes the failure to the evidence if static inference on it fails too, and otherwise to the target.
pub(super) fn build_too_rare_error(query: &SensitivityQuery) -> SensitivityError {
    let build_target_error = || SensitivityError::TooRare { target: query.target.describe(query.model) };
    find_evidence_error(query).map_or_else(build_target_error, SensitivityError::from)
}

fn find_evidence_error(query: &SensitivityQuery) -> Option<RiskError> {
    let run_inference = || compute_posterior(query.model, query.given, RiskOptions::default(), &mut |_, _| {}).err();
    (!query.given.is_empty()).then(run_inference).flatten()
}
