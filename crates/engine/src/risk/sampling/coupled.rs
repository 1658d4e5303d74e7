//! Estimates the probability of evidence with common random numbers.
//!
//! The random numbers do not depend on the parameter values, so the difference of two estimates has far lower variance
//! than either, and is exactly 0 if the changed parameter is irrelevant.

use super::circuit::MAX_EXPANDED_GROUP_SIZE;
use super::pass::{SamplingPass, SamplingPlan, index_observations_by_node};
use super::sample_mask::SAMPLES_PER_PASS;
use crate::interrupt;
use crate::model::Model;
use crate::risk::Observation;

/// The cost of summing the weights of a pass, in Bernoulli draws.
const SUM_WORK: u64 = 100;

#[derive(Clone, Copy, Debug)]
pub(crate) struct EvidenceEstimate {
    /// ln P(evidence).
    pub log_probability: f64,
    /// The relative standard error; 1 if no sample was consistent with the evidence.
    pub relative_error: f64,
    /// The cost of all passes, in Bernoulli draws.
    pub work: u64,
}

/// Draws `pass_count` times [`SAMPLES_PER_PASS`] samples on the calling thread.
pub(crate) fn estimate_coupled_evidence(
    model: &Model,
    observations: &[Observation],
    seed: u64,
    pass_count: u64,
) -> EvidenceEstimate {
    let mut evidence = EvidenceEstimate { log_probability: f64::NEG_INFINITY, relative_error: 1.0, work: 0 };
    let Some(observed_states) = index_observations_by_node(model, observations) else { return evidence };
    let plan = SamplingPlan::new(model, &observed_states, MAX_EXPANDED_GROUP_SIZE).into_coupled();
    let mut pass = SamplingPass::new(&plan);
    // The sums of the weights and of their squares, scaled by the largest weight so far.
    let (mut log_scale, mut sum, mut sum_of_squares) = (f64::NEG_INFINITY, 0.0, 0.0);
    for index in 0..pass_count {
        interrupt::unwind_if_cancelled();
        pass.run(seed, index, SAMPLES_PER_PASS);
        evidence.work += pass.estimate_work() + SUM_WORK;
        for (sample, &log_weight) in pass.weights.log_weights.iter().enumerate() {
            if log_weight == f64::NEG_INFINITY || !pass.weights.accepted.contains(sample) {
                continue;
            }
            if log_weight > log_scale {
                let factor = (log_scale - log_weight).exp();
                (log_scale, sum, sum_of_squares) = (log_weight, sum * factor, sum_of_squares * factor * factor);
            }
            let weight = if log_weight == log_scale { 1.0 } else { (log_weight - log_scale).exp() };
            (sum, sum_of_squares) = (sum + weight, sum_of_squares + weight * weight);
        }
    }
    if sum > 0.0 {
        let sample_count = (pass_count * SAMPLES_PER_PASS as u64) as f64;
        evidence.log_probability = log_scale + (sum / sample_count).ln();
        // As in `WeightedSums::estimate_posterior`, the error includes one more maximum-weight sample.
        evidence.relative_error = (sum_of_squares / (sum * sum) - 1.0 / sample_count).max(0.0).sqrt().hypot(1.0 / sum);
    }
    evidence
}
