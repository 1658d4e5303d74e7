//! One circuit for arbitrary evidence, for many separate queries on a small model.

use super::assess::{Inference, InferenceMethod, collect_marginals};
use super::exact::{Budget, Circuit, Evaluator, Query};
use super::{Observation, Posterior, Risk, RiskOptions};
use crate::model::{Model, NodeIndex};

/// Above this, a circuit specialised to the evidence may be faster. Below it, no product runs in parallel.
const MAX_WORK: f64 = 6e4;
/// Larger models are skipped, because even a failed search for an elimination order is slow.
const MAX_NODES: usize = 1000;
const EXPECTED_EVALUATIONS: f64 = 100.0;

/// A small model compiled once, with its prior cached.
pub struct CompiledModel {
    circuit: Circuit,
    values: Vec<f64>,
    state_starts: Vec<usize>,
    prior: Posterior,
}

impl CompiledModel {
    /// Compiles `model`; `None` if it is too large to benefit.
    pub fn new(model: &Model) -> Option<Self> {
        if model.nodes.len() > MAX_NODES {
            return None;
        }
        let budget = Budget { work: MAX_WORK, ..Budget::default() };
        let options = RiskOptions { method: InferenceMethod::Exact, budget, ..Default::default() };
        let inference = Inference::new(model, options);
        let query = Query { expected_evaluations: EXPECTED_EVALUATIONS, ..Query::all_marginals(&[]) };
        let circuit = inference.compile(query).ok()?.filter(|circuit| circuit.work <= MAX_WORK)?;
        let prior = inference.compute_posterior(Some(circuit.clone()), &[], &mut |_, _| {}).ok()?;
        Some(Self { circuit, values: inference.parameters.values, state_starts: model.compute_state_offsets(), prior })
    }

    /// Equals [`assess_risk`](super::assess_risk) up to rounding, and runs on the calling thread.
    /// `None` if the evidence is impossible; that function then reports the conflict.
    pub fn assess_risk(&self, observations: &[Observation]) -> Option<Risk> {
        if observations.is_empty() {
            return Some(Risk { posterior: self.prior.clone(), prior: None });
        }
        let offset = |node: NodeIndex| self.state_starts[node as usize];
        let mut likelihoods = vec![0.0; self.prior.marginals().len()];
        for observation in observations {
            if observations.iter().any(|other| other.node == observation.node && other.state != observation.state) {
                return None;
            }
            likelihoods[offset(observation.node) + observation.state as usize] = 1.0;
        }
        let evidence: Vec<_> = observations.iter().map(|o| (o.node, &likelihoods[offset(o.node)..])).collect();
        let mut evaluator = Evaluator::new(&self.circuit);
        let log_evidence = evaluator.evaluate(&self.values, &evidence)?.min(0.0);
        let posterior = Posterior::Exact { log_evidence, marginals: collect_marginals(&evaluator, &self.state_starts) };
        Some(Risk { posterior, prior: Some(self.prior.clone()) })
    }
}
