//! One posterior per record, from one compiled circuit.

use rayon::prelude::*;

use super::assess::Inference;
use super::exact::{BatchEvaluator, Circuit, Query};
use super::{Observation, Posterior, RiskError, RiskOptions};
use crate::model::Model;
use crate::simd::LANES;

/// Computes the posterior of many cases, each a partially observed record, in SIMD batches.
pub struct CaseEvaluator<'a> {
    inference: Inference<'a>,
    shared_observations: &'a [Observation],
    circuit: Option<Circuit>,
    worker_count: usize,
}

impl<'a> CaseEvaluator<'a> {
    /// Compiles `model` for about `case_count` cases, each of which also includes `shared_observations`.
    pub fn compile(
        model: &'a Model,
        shared_observations: &'a [Observation],
        case_count: usize,
        options: RiskOptions,
    ) -> Result<Self, RiskError> {
        let inference = Inference::new(model, options);
        let query = Query { expected_evaluations: case_count as f64, ..Query::all_marginals(shared_observations) };
        let circuit = inference.compile(query)?;
        let max_workers = circuit.as_ref().map_or(1.0, |circuit| options.budget.bytes / circuit.estimate_bytes());
        let worker_count = (max_workers as usize).clamp(1, rayon::current_num_threads());
        Ok(Self { inference, shared_observations, circuit, worker_count })
    }

    /// The posterior of each record. `records` is row-major, with one state or
    /// [`MISSING_STATE`](crate::records::MISSING_STATE) per node.
    pub fn compute_posteriors(&self, records: &[u16]) -> Vec<Result<Posterior, RiskError>> {
        let node_count = self.inference.model.nodes.len();
        let Some(circuit) = &self.circuit else {
            // A circuit specialised to one case's evidence may fit the budget although the general one does not.
            let evaluate_record = |record| {
                let observations = self.collect_observations(record);
                let circuit = self.inference.compile(Query::all_marginals(&observations))?;
                self.inference.compute_posterior(circuit, &observations, &mut |_, _| {})
            };
            return records.chunks(node_count).map(evaluate_record).collect();
        };
        let chunk_size = (records.len() / node_count).div_ceil(self.worker_count).max(1) * node_count;
        records.par_chunks(chunk_size).flat_map_iter(|chunk| self.evaluate_chunk(circuit, chunk)).collect()
    }

    fn evaluate_chunk(&self, circuit: &Circuit, records: &[u16]) -> Vec<Result<Posterior, RiskError>> {
        let model = self.inference.model;
        let mut lanes = BatchEvaluator::new(model, circuit);
        let mut posteriors = Vec::new();
        for batch in records.chunks(LANES * model.nodes.len()) {
            let log_probabilities = lanes.evaluate(&self.inference.parameters.values, batch);
            let marginals = lanes.compute_marginals();
            for (lane, record) in batch.chunks(model.nodes.len()).enumerate() {
                posteriors.push(match log_probabilities[lane] {
                    Some(log_probability) => Ok(Posterior::Exact {
                        log_evidence: log_probability.min(0.0),
                        marginals: marginals.iter().map(|line| line.0[lane]).collect(),
                    }),
                    None => Err(self.inference.find_minimal_conflict(&self.collect_observations(record))),
                });
            }
        }
        posteriors
    }

    fn collect_observations(&self, record: &[u16]) -> Vec<Observation> {
        self.shared_observations.iter().copied().chain(Observation::iter_from_record(record)).collect()
    }
}
