//! All posterior marginals: exact if the circuit fits the budget, and sampled otherwise.

use super::exact::{Budget, Circuit, Evaluator, Query};
use super::parameters::Parameters;
use super::sampling::{SampleSettings, SampledPosterior, sample_posterior};
use super::{Observation, RiskError};
use crate::model::{Model, NodeIndex};
use crate::progress::ProgressCallback;

/// The choice of static inference engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InferenceMethod {
    /// Exact if that fits the budget, and sampled otherwise.
    #[default]
    Auto,
    /// Variable elimination; exceeding the budget is an error.
    Exact,
    /// Likelihood weighting.
    Sampled,
}

/// Options of static inference.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RiskOptions {
    /// The engine to use.
    pub method: InferenceMethod,
    /// The limits of exact inference.
    pub budget: Budget,
    /// Used only if the result is sampled.
    pub sampling: SampleSettings,
}

/// The marginals of all nodes given the evidence.
#[derive(Clone, Debug, PartialEq)]
pub enum Posterior {
    /// Computed by exact inference.
    Exact {
        /// ln P(evidence).
        log_evidence: f64,
        /// See [`Posterior::marginals`].
        marginals: Vec<f64>,
    },
    /// Estimated by sampling.
    Sampled(SampledPosterior),
}

/// The result of [`assess_risk`].
#[derive(Clone, Debug, PartialEq)]
pub struct Risk {
    /// The marginals given the observations.
    pub posterior: Posterior,
    /// The marginals with no evidence; `None` if there are no observations, when it would equal `posterior`.
    pub prior: Option<Posterior>,
}

impl Posterior {
    /// `exact` or `sampled`, as reported in output.
    pub fn engine_name(&self) -> &'static str {
        if self.as_sampled().is_some() { "sampled" } else { "exact" }
    }

    /// The sampling statistics; `None` if the posterior is exact.
    pub fn as_sampled(&self) -> Option<&SampledPosterior> {
        if let Self::Sampled(sampled) = self { Some(sampled) } else { None }
    }

    /// P(state | evidence) for every state of every node, laid out by [`Model::compute_state_offsets`].
    pub fn marginals(&self) -> &[f64] {
        let (Self::Exact { marginals, .. } | Self::Sampled(SampledPosterior { marginals, .. })) = self;
        marginals
    }

    /// ln P(evidence).
    pub fn log_evidence(&self) -> f64 {
        let (Self::Exact { log_evidence, .. } | Self::Sampled(SampledPosterior { log_evidence, .. })) = self;
        *log_evidence
    }

    /// The sum of `value` times P(compromised) over the OR and AND nodes; `None` if no node sets a value.
    pub fn compute_expected_loss(&self, model: &Model) -> Option<f64> {
        let gates = model.nodes.iter().zip(model.compute_state_offsets()).filter(|(node, _)| node.table.is_none());
        let loss = gates.map(|(node, start)| node.loss() * self.marginals()[start + 1]);
        model.nodes.iter().any(|node| node.value.is_some()).then(|| loss.sum())
    }
}

/// Computes the posterior and the prior. `progress` receives the drawn and planned sample counts.
pub fn assess_risk(
    model: &Model,
    observations: &[Observation],
    options: RiskOptions,
    progress: ProgressCallback,
) -> Result<Risk, RiskError> {
    if observations.is_empty() {
        return Ok(Risk { posterior: compute_posterior(model, observations, options, progress)?, prior: None });
    }
    let inference = Inference::new(model, options);
    let compile = |observations| inference.compile(Query::all_marginals(observations));
    let (posterior_circuit, prior_circuit) = rayon::join(|| compile(observations), || compile(&[]));
    let (posterior_circuit, prior_circuit) = (posterior_circuit?, prior_circuit?);
    let estimate_bytes = |circuit: &Option<Circuit>| circuit.as_ref().map_or(f64::INFINITY, Circuit::estimate_bytes);
    let total_bytes = estimate_bytes(&posterior_circuit) + estimate_bytes(&prior_circuit);
    let evaluate_posterior = || inference.compute_posterior(posterior_circuit, observations, progress);
    let (posterior, prior) = if total_bytes <= options.budget.bytes {
        rayon::join(evaluate_posterior, || inference.compute_posterior(prior_circuit, &[], &mut |_, _| {}))
    } else {
        (Ok(evaluate_posterior()?), inference.compute_posterior(prior_circuit, &[], progress))
    };
    Ok(Risk { posterior: posterior?, prior: Some(prior?) })
}

/// Like [`assess_risk`], without the prior.
pub fn compute_posterior(
    model: &Model,
    observations: &[Observation],
    options: RiskOptions,
    progress: ProgressCallback,
) -> Result<Posterior, RiskError> {
    let inference = Inference::new(model, options);
    inference.compute_posterior(inference.compile(Query::all_marginals(observations))?, observations, progress)
}

/// The marginals of all nodes after [`Evaluator::evaluate`].
pub(super) fn collect_marginals(evaluator: &Evaluator, state_starts: &[usize]) -> Vec<f64> {
    let mut marginals = vec![0.0; state_starts[state_starts.len() - 1]];
    for (bounds, node) in state_starts.windows(2).zip(0 as NodeIndex..) {
        evaluator.read_marginal(node, &mut marginals[bounds[0]..bounds[1]]);
    }
    marginals
}

pub(super) struct Inference<'a> {
    pub model: &'a Model,
    pub parameters: Parameters,
    options: RiskOptions,
}

impl<'a> Inference<'a> {
    pub fn new(model: &'a Model, options: RiskOptions) -> Self {
        Self { model, parameters: Parameters::from_model(model), options }
    }

    /// `None` if the result is to be sampled.
    pub fn compile(&self, query: Query) -> Result<Option<Circuit>, RiskError> {
        let compile = || Circuit::compile(self.model, &self.parameters, query, self.options.budget);
        match self.options.method {
            InferenceMethod::Auto => Ok(compile().ok()),
            InferenceMethod::Exact => compile().map(Some).map_err(|_| RiskError::TooLarge),
            InferenceMethod::Sampled => Ok(None),
        }
    }

    pub fn compute_posterior(
        &self,
        circuit: Option<Circuit>,
        observations: &[Observation],
        progress: ProgressCallback,
    ) -> Result<Posterior, RiskError> {
        let Some(circuit) = circuit else {
            return match sample_posterior(self.model, observations, self.options.sampling, progress) {
                Ok(sampled) => Ok(Posterior::Sampled(sampled)),
                Err(_) if self.is_impossible(observations) => Err(self.find_minimal_conflict(observations)),
                Err(error) => Err(RiskError::TooRare(error)),
            };
        };
        let mut evaluator = Evaluator::new(&circuit);
        let run = |evaluator: &mut Evaluator| evaluator.evaluate(&self.parameters.values, &[]);
        // Running inside the pool avoids a hand-over from the calling thread at every parallel product.
        let log_evidence = if circuit.work > 1e6 { rayon::scope(|_| run(&mut evaluator)) } else { run(&mut evaluator) };
        let Some(log_evidence) = log_evidence else {
            drop(evaluator);
            return Err(self.find_minimal_conflict(observations));
        };
        Ok(Posterior::Exact {
            log_evidence: if observations.is_empty() { 0.0 } else { log_evidence.min(0.0) },
            marginals: collect_marginals(&evaluator, &self.model.compute_state_offsets()),
        })
    }

    /// Whether `observations` provably have probability 0; false if exact inference exceeds the budget.
    fn is_impossible(&self, observations: &[Observation]) -> bool {
        let query = Query { observations, nodes: Some(&[]), expected_evaluations: 0.3 };
        Circuit::compile(self.model, &self.parameters, query, self.options.budget)
            .is_ok_and(|circuit| !Evaluator::new(&circuit).is_possible(&self.parameters.values, &[]))
    }

    /// Minimises an impossible set of observations by removing chunks of decreasing size (delta debugging).
    pub fn find_minimal_conflict(&self, impossible: &[Observation]) -> RiskError {
        let (mut conflict, mut chunk_size) = (impossible.to_vec(), impossible.len().next_power_of_two());
        while chunk_size > 1 {
            chunk_size /= 2;
            for start in (0..conflict.len()).step_by(chunk_size).rev() {
                let remaining = [&conflict[..start], &conflict[conflict.len().min(start + chunk_size)..]].concat();
                if self.is_impossible(&remaining) {
                    conflict = remaining;
                }
            }
        }
        RiskError::Impossible(conflict.iter().map(|observation| observation.describe(self.model)).collect())
    }
}
