//! Estimates the target's marginal by sampling, when exact inference is infeasible or too slow.
//!
//! All estimates use common random numbers, and a control variate makes the unperturbed estimate equal the baseline.

use std::ops::{Range, RangeInclusive};

use super::query::SensitivityQuery;
use crate::model::Model;
use crate::risk::sampling::{EvidenceEstimate, SAMPLES_PER_PASS, estimate_coupled_evidence};
use crate::risk::{Observation, ParameterRow};

/// The work budget of the baseline, in Bernoulli draws, and the bounds on its pass count.
const BASELINE_WORK_BUDGET: f64 = 1e8;
const BASELINE_PASS_COUNT_RANGE: RangeInclusive<u64> = 128..=2048;
/// A baseline with a larger relative standard error is rejected.
const MAX_BASELINE_RELATIVE_ERROR: f64 = 0.1;
/// An estimator's pass count is doubled until its relative standard error is below this.
const MAX_ESTIMATE_RELATIVE_ERROR: f64 = 0.2;
/// Above this relative error, the evidence is supported by too few samples.
const MAX_EVIDENCE_RELATIVE_ERROR: f64 = 0.5;

/// A mutable copy of the model, with the exploits that are irrelevant to the query disabled.
#[derive(Clone)]
pub(super) struct PrunedModel<'a> {
    query: &'a SensitivityQuery<'a>,
    model: Model,
    rows: Vec<(ParameterRow, Range<usize>)>,
}

impl<'a> PrunedModel<'a> {
    pub fn from_query(query: &'a SensitivityQuery) -> Self {
        let (mut model, mut rows) = (query.model.clone(), Vec::new());
        for (row, entry_range) in &query.rows {
            match row {
                _ if query.is_row_relevant(*row) => rows.push((*row, entry_range.clone())),
                ParameterRow::Edge(_) | ParameterRow::External(_) => row.set_values(&mut model, &[0.0, 1.0]),
                ParameterRow::Table(..) => {}
            }
        }
        Self { query, model, rows }
    }

    /// Estimates P(evidence, target = state) for each state, under `values`.
    fn sample_joint(&mut self, values: &[f64], seed: u64, pass_count: u64) -> JointEstimate {
        let query = self.query;
        self.rows.iter().for_each(|(row, entry_range)| row.set_values(&mut self.model, &values[entry_range.clone()]));
        let with_state = |state| {
            let given = [query.given, &[Observation { state, ..query.target }]].concat();
            estimate_coupled_evidence(&self.model, &given, seed, pass_count)
        };
        let last_state = query.target_state_count() as u32 - 1;
        let mut states: Vec<EvidenceEstimate> = (0..last_state).map(with_state).collect();
        states.push(if query.given.is_empty() { compute_complement(&states) } else { with_state(last_state) });
        JointEstimate(states)
    }
}

fn compute_complement(others: &[EvidenceEstimate]) -> EvidenceEstimate {
    let remaining_mass = (1.0 - others.iter().map(|estimate| estimate.log_probability.exp()).sum::<f64>()).max(0.0);
    let error: f64 = others.iter().map(|estimate| estimate.log_probability.exp() * estimate.relative_error).sum();
    let relative_error = if remaining_mass > 0.0 { error / remaining_mass } else { 1.0 };
    EvidenceEstimate { log_probability: remaining_mass.ln(), relative_error, work: 0 }
}

/// Indexed by target state.
struct JointEstimate(Vec<EvidenceEstimate>);

impl JointEstimate {
    fn compute_log_evidence(&self) -> f64 {
        let max_log = self.0.iter().map(|estimate| estimate.log_probability).fold(f64::MIN, f64::max);
        max_log + self.0.iter().map(|estimate| (estimate.log_probability - max_log).exp()).sum::<f64>().ln()
    }

    fn compute_marginal(&self) -> Vec<f64> {
        let log_evidence = self.compute_log_evidence();
        self.0.iter().map(|estimate| (estimate.log_probability - log_evidence).exp()).collect()
    }

    /// The standard error of each state's joint probability, relative to P(evidence).
    fn compute_state_errors(&self) -> Vec<f64> {
        self.compute_marginal().iter().zip(&self.0).map(|(p, estimate)| p * estimate.relative_error).collect()
    }

    fn is_usable(&self) -> bool {
        self.compute_log_evidence().is_finite()
            && self.compute_state_errors().iter().sum::<f64>() <= MAX_EVIDENCE_RELATIVE_ERROR
    }

    /// An upper bound on the standard error of one state's marginal, for any correlation between the states.
    fn compute_standard_error(&self, state: usize) -> f64 {
        let (probability, errors) = (self.compute_marginal()[state], self.compute_state_errors());
        (1.0 - probability) * errors[state] + probability * (errors.iter().sum::<f64>() - errors[state])
    }

    fn is_within_tolerance(&self, relative_error: f64, state: usize) -> bool {
        self.is_usable() && self.compute_standard_error(state) < relative_error * self.compute_marginal()[state]
    }

    fn sum_work(&self) -> f64 {
        self.0.iter().map(|estimate| estimate.work as f64).sum()
    }
}

/// The precision of a sampled probability.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct SamplingPrecision {
    /// The number of samples behind each estimate.
    #[serde(rename = "samples")]
    pub sample_count: u64,
    /// The standard error of the target's probability.
    pub standard_error: f64,
}

impl SamplingPrecision {
    fn from_joint(joint: &JointEstimate, query: &SensitivityQuery, pass_count: u64) -> Self {
        let standard_error = joint.compute_standard_error(query.target.state as usize);
        Self { sample_count: pass_count * SAMPLES_PER_PASS as u64, standard_error }
    }
}

/// The cost of one pass for all target states, in Bernoulli draws.
pub(super) fn measure_pass_work(query: &SensitivityQuery, seed: u64) -> f64 {
    PrunedModel::from_query(query).sample_joint(&query.parameters.values, seed, 1).sum_work()
}

/// The number of passes that fit the budget `work`, clamped to `range`.
pub(super) fn compute_pass_count(work: f64, pass_work: f64, range: RangeInclusive<u64>) -> u64 {
    ((work / pass_work) as u64).clamp(*range.start(), *range.end())
}

/// The target's marginal, ln P(evidence) and the precision; `None` if the target or the evidence is too rare.
pub(super) fn estimate_baseline(query: &SensitivityQuery, seed: u64) -> Option<(Vec<f64>, f64, SamplingPrecision)> {
    let pass_work = measure_pass_work(query, seed);
    let pass_count = compute_pass_count(BASELINE_WORK_BUDGET, pass_work, BASELINE_PASS_COUNT_RANGE);
    let joint = PrunedModel::from_query(query).sample_joint(&query.parameters.values, seed, pass_count);
    let precision = SamplingPrecision::from_joint(&joint, query, pass_count);
    let is_precise = joint.is_within_tolerance(MAX_BASELINE_RELATIVE_ERROR, query.target.state as usize);
    is_precise.then(|| (joint.compute_marginal(), joint.compute_log_evidence(), precision))
}

pub(super) struct MarginalEstimator {
    seed: u64,
    pub pass_count: u64,
    /// The uncorrected ln P(evidence) and marginal for the unperturbed parameters.
    reference_log_evidence: f64,
    reference_marginal: Vec<f64>,
    /// The marginal to which estimates are corrected.
    pub baseline: Vec<f64>,
    /// The precision before correction. Small perturbations are estimated more precisely.
    pub precision: SamplingPrecision,
}

impl MarginalEstimator {
    /// Uses `pass_count` passes, or more if the target or the evidence is rare; `None` if it is too rare.
    pub fn new(query: &SensitivityQuery, marginal: &[f64], seed: u64, mut pass_count: u64) -> Option<Self> {
        let mut pruned_model = PrunedModel::from_query(query);
        let joint = loop {
            let joint = pruned_model.sample_joint(&query.parameters.values, seed, pass_count);
            match joint.is_within_tolerance(MAX_ESTIMATE_RELATIVE_ERROR, query.target.state as usize) {
                true => break joint,
                false if pass_count >= *BASELINE_PASS_COUNT_RANGE.end() => return None,
                false => pass_count *= 2,
            }
        };
        Some(Self {
            seed,
            pass_count,
            reference_log_evidence: joint.compute_log_evidence(),
            reference_marginal: joint.compute_marginal(),
            baseline: marginal.to_vec(),
            precision: SamplingPrecision::from_joint(&joint, query, pass_count),
        })
    }

    /// P(target state, evidence) under `values`, divided by the baseline's P(evidence), and whether enough samples
    /// were consistent with the evidence.
    pub fn estimate_joint(&self, model: &mut PrunedModel, values: &[f64]) -> (Vec<f64>, bool) {
        let joint = model.sample_joint(values, self.seed, self.pass_count);
        let evidence = (joint.compute_log_evidence() - self.reference_log_evidence).min(600.0).exp();
        if evidence == 0.0 {
            return (vec![0.0; self.baseline.len()], false);
        }
        let mut probabilities = joint.compute_marginal();
        for ((p, reference), baseline) in probabilities.iter_mut().zip(&self.reference_marginal).zip(&self.baseline) {
            // The correction shrinks with a decreasing probability, which keeps the result non-negative.
            *p += (baseline - reference) * if *p < *reference { *p / reference } else { 1.0 };
        }
        let scale = evidence / probabilities.iter().sum::<f64>();
        (probabilities.into_iter().map(|probability| scale * probability).collect(), joint.is_usable())
    }
}
