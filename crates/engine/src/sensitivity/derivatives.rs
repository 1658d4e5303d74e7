//! The exact derivative of the target's probability with respect to every parameter.
//!
//! With `H` = P(evidence, target state) and `M` = P(evidence, any other state), the target's probability is
//! `P = H / (H + M)`, and `P' = P (1 - P) ((ln H)' - (ln M)')`. One backward pass differentiates each logarithm.

use std::ops::Range;

use super::inference::Inference;
use super::query::{Parameter, SensitivityQuery, ZERO_SUBSTITUTE};
use crate::risk::exact::{Circuit, Evaluator, log_add_exp};

/// A difference below this fraction of its terms is rounding error.
const ROUNDING_TOLERANCE: f64 = 1e-13;
/// A smaller derivative is an artefact of [`ZERO_SUBSTITUTE`].
const MIN_DERIVATIVE: f64 = 1e-80;

/// The local sensitivity of the target to one parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Derivative {
    /// The parameter that is varied.
    pub parameter: Parameter,
    /// The derivative of the target's probability.
    pub slope: f64,
    /// The derivative of ln P(evidence).
    pub(super) evidence_slope: f64,
    /// The row's range in the parameter vector.
    pub(super) entry_range: Range<usize>,
}

/// A row whose uncertainty affects the target, represented by its most influential parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MeasurementPriority {
    /// The entry of the row with the largest `effect`.
    pub parameter: Parameter,
    /// The derivative of the target's probability.
    pub slope: f64,
    /// The parameter's standard deviation under its Dirichlet distribution.
    pub sd: f64,
    /// `|slope| * sd`: the change in the target per standard deviation of the parameter.
    pub effect: f64,
    /// The row's fraction of the target's variance, to first order.
    pub variance_fraction: f64,
}

pub(super) struct Derivatives {
    /// In model order: one for each edge and `external`, and one for each table entry.
    pub entries: Vec<Derivative>,
    /// Valid for any value of the parameters in `entries`. If `None`, the baseline's inference is.
    pub inference: Option<Inference>,
    /// Describes the parameters missing from `entries`.
    pub warning: Option<String>,
}

impl Derivatives {
    /// `baseline` is the circuit for the unperturbed parameters, and `baseline_log_evidence` its ln P(evidence).
    pub fn compute_exact(query: &SensitivityQuery, baseline: &Circuit, baseline_log_evidence: f64) -> Self {
        let all_indices = query.rows.iter().flat_map(|(_, entry_range)| entry_range.clone());
        if let Some((circuit, values)) = query.compile_circuit(all_indices, 2.0) {
            let (log_evidence, derivatives) = differentiate_circuit(query, &circuit, &values);
            // Under very rare evidence, a substitute for 0 can become the most probable explanation.
            if (log_evidence - baseline_log_evidence).abs() < 1e-9 {
                return Self { entries: derivatives, inference: Some(Inference::Exact(circuit)), warning: None };
            }
        }
        Self {
            entries: differentiate_circuit(query, baseline, &query.parameters.values).1,
            inference: None,
            warning: Some("rows that hold a 0 have no derivative here: the model is too large without its zeros, or the evidence too rare".into()),
        }
    }
}

/// Returns ln P(evidence) and the derivatives.
fn differentiate_circuit(query: &SensitivityQuery, circuit: &Circuit, values: &[f64]) -> (f64, Vec<Derivative>) {
    let mut evaluator = Evaluator::new(circuit);
    let [(log_target, target), (log_complement, complement)] = [true, false].map(|target| {
        let states = 0..query.target_state_count() as u32;
        let likelihood: Vec<f64> = states.map(|state| f64::from((state == query.target.state) == target)).collect();
        match evaluator.evaluate(values, &[(query.target.node, &likelihood)]) {
            Some(log) => (log, evaluator.compute_expected_counts(values.len())),
            None => (f64::NEG_INFINITY, vec![0.0; values.len()]),
        }
    });
    let log_evidence = log_add_exp(log_target, log_complement);
    let [p_target, p_complement] = [log_target, log_complement].map(|log| (log - log_evidence).exp());
    let mut derivatives = Vec::new();
    for (row, entry_range) in &query.rows {
        if values[entry_range.clone()].iter().any(|&value| value < ZERO_SUBSTITUTE) {
            continue;
        }
        for (parameter, index) in query.iter_row_parameters(*row, entry_range.clone()).zip(entry_range.clone()) {
            let sum_others = |all: &[f64]| entry_range.clone().filter(|&i| i != index).map(|i| all[i]).sum::<f64>();
            let remaining_mass = sum_others(values);
            // The derivative of a logarithm is a gain through this entry minus a loss through the rest of its row.
            let split_derivative = |counts: &[f64]| match remaining_mass > 0.0 {
                true => (counts[index] / values[index], sum_others(counts) / remaining_mass),
                false => (0.0, 0.0),
            };
            let (target_gain, target_loss) = split_derivative(&target);
            let (complement_gain, complement_loss) = split_derivative(&complement);
            let target_derivative = target_gain - target_loss;
            let complement_derivative = complement_gain - complement_loss;
            let slope = p_target * p_complement * (target_derivative - complement_derivative);
            let magnitude = target_gain + target_loss + complement_gain + complement_loss;
            let rounding = ROUNDING_TOLERANCE * p_target * p_complement * magnitude;
            derivatives.push(Derivative {
                parameter,
                slope: if slope.abs() > rounding.max(MIN_DERIVATIVE) { slope } else { 0.0 },
                evidence_slope: p_target * target_derivative + p_complement * complement_derivative,
                entry_range: entry_range.clone(),
            });
        }
    }
    (log_evidence, derivatives)
}

/// The equivalent sample size of a row: `weight`, raised so that its unlikely side has a pseudo-count of at least 0.5.
/// A stated probability of 0.0001 implies knowledge of its magnitude, which 20 observations could not provide.
pub(super) fn compute_row_weight(weight: f64, entries: impl Iterator<Item = f64>) -> f64 {
    let (max_entry, total) = entries.fold((0.0, 0.0), |(max, total), value| (value.max(max), total + value));
    weight.max(0.5 / (1.0 - f64::max(max_entry, 1.0 - total)))
}

/// The rows that contribute to the target's variance, largest effect first, at equivalent sample size `weight`.
/// `derivatives` must be in model order.
pub(super) fn compute_priorities(derivatives: &[Derivative], weight: f64) -> Vec<MeasurementPriority> {
    let compute_row_priority = |row: &[Derivative]| {
        let weight = compute_row_weight(weight, row.iter().map(|derivative| derivative.parameter.value));
        let priority = |&Derivative { parameter, slope, .. }: &Derivative| {
            let sd = (parameter.value * (1.0 - parameter.value) / (weight + 1.0)).max(0.0).sqrt();
            MeasurementPriority { parameter, slope, sd, effect: slope.abs() * sd, variance_fraction: 0.0 }
        };
        // Both entries of a binary row have the same effect, and rounding must not decide between them.
        let candidates = if row.len() == 2 { &row[..1] } else { row };
        let best = candidates.iter().map(priority).max_by(|a, b| a.effect.total_cmp(&b.effect))?;
        // A Dirichlet row adds the sum of `effect^2 * (1 - value)` over its entries, which for two is `effect^2`.
        let variance = match row.len() {
            ..=2 => best.effect.powi(2),
            _ => row.iter().map(priority).map(|entry| entry.effect.powi(2) * (1.0 - entry.parameter.value)).sum(),
        };
        (variance > 0.0).then_some(MeasurementPriority { variance_fraction: variance, ..best })
    };
    let mut priorities: Vec<_> =
        derivatives.chunk_by(|a, b| a.entry_range == b.entry_range).filter_map(compute_row_priority).collect();
    let total: f64 = priorities.iter().map(|priority| priority.variance_fraction).sum();
    priorities.iter_mut().for_each(|priority| priority.variance_fraction /= total);
    priorities.sort_by(|a, b| b.effect.total_cmp(&a.effect));
    priorities
}
