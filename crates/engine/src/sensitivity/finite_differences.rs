//! Sampled derivatives: finite differences with common random numbers.
//!
//! The probability of any evidence is linear in most parameters, so they take the largest possible step, which
//! minimises the variance. An edge shared by a group uses a small central difference.

use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;

use super::derivatives::{Derivative, Derivatives};
use super::estimator::{MarginalEstimator, PrunedModel, compute_pass_count, measure_pass_work};
use super::inference::Inference;
use super::query::{Parameter, SensitivityQuery};
use super::screening::build_effect_estimator;
use crate::progress::ProgressCounter;
use crate::risk::ParameterRow;

/// The work budget of all derivatives, in Bernoulli draws, and the bounds on the pass count of each.
const WORK_BUDGET: f64 = 4e8;
const PASS_COUNT_RANGE: RangeInclusive<u64> = 16..=512;
/// At least this many parameters are differentiated, regardless of the budget.
const MIN_MEASURED_PARAMETERS: usize = 40;
/// The step of a shared edge, as a fraction of its distance to the nearer of 0 and 1.
const RELATIVE_STEP: f64 = 0.25;
/// The step of a shared edge at 0 or 1.
const BOUNDARY_STEP: f64 = 1e-3;

/// The parameters to differentiate, and the estimator for them.
pub(super) struct FiniteDifferences {
    /// In model order, each with its row's range and whether it is relevant to the query.
    parameters: Vec<(Parameter, Range<usize>, bool)>,
    estimator: MarginalEstimator,
    warning: Option<String>,
}

impl FiniteDifferences {
    /// `None` if the target or the evidence is too rare.
    pub fn plan(query: &SensitivityQuery, marginal: &[f64], seed: u64) -> Option<Self> {
        let list_row_parameters = |(row, range): &(ParameterRow, Range<usize>)| {
            let (range, is_relevant) = (range.clone(), query.is_row_relevant(*row));
            query.iter_row_parameters(*row, range.clone()).map(move |parameter| (parameter, range.clone(), is_relevant))
        };
        let mut parameters: Vec<_> = query.rows.iter().flat_map(list_row_parameters).collect();
        let pass_work = measure_pass_work(query, seed);
        let relevant_count = parameters.iter().filter(|(_, _, is_relevant)| *is_relevant).count();
        let pass_count = compute_pass_count(WORK_BUDGET / relevant_count as f64, pass_work, PASS_COUNT_RANGE);
        let estimator = MarginalEstimator::new(query, marginal, seed, pass_count)?;
        let max_measured_count =
            ((WORK_BUDGET / pass_work / estimator.pass_count as f64) as usize).max(MIN_MEASURED_PARAMETERS);
        let warning = (relevant_count > max_measured_count).then(|| {
            let estimate_effect = build_effect_estimator(query, seed);
            parameters.sort_by(|a, b| b.2.cmp(&a.2).then(estimate_effect(b.0).total_cmp(&estimate_effect(a.0))));
            parameters.drain(max_measured_count..relevant_count);
            parameters.sort_by_key(|(parameter, entry_range, _)| entry_range.start + parameter.entry);
            format!(
                "of the {relevant_count} numbers that can bear on the target, only the {max_measured_count} on its \
                 likeliest routes have a derivative, and the shares of the variance are among those"
            )
        });
        Some(Self { parameters, estimator, warning })
    }

    pub fn len(&self) -> u64 {
        self.parameters.len() as u64
    }

    pub fn estimate_derivatives(self, query: &SensitivityQuery, counter: &ProgressCounter) -> Derivatives {
        let state = query.target.state as usize;
        let split_target_mass = |joint: &[f64]| [joint[state], joint.iter().sum::<f64>() - joint[state]];
        let [target_mass, complement_mass] = split_target_mass(&self.estimator.baseline);
        let create_worker_state = || (PrunedModel::from_query(query), query.parameters.values.clone());
        let derivatives = self.parameters.par_iter().map_init(create_worker_state, |(model, values), item| {
            let &(parameter, ref range, is_relevant) = item;
            let mut evaluate_at = |value: f64| {
                let joint = |values: &[f64]| self.estimator.estimate_joint(model, values).0;
                match is_relevant && value != parameter.value {
                    true => split_target_mass(&query.evaluate_with_value(values, range, parameter, value, joint)),
                    false => [target_mass, complement_mass],
                }
            };
            let [low, high] = compute_difference_bounds(query, parameter);
            let (before, after) = (evaluate_at(low), evaluate_at(high));
            let [target_slope, complement_slope] = [0, 1].map(|side| (after[side] - before[side]) / (high - low));
            let slope = target_slope * complement_mass - target_mass * complement_slope;
            // An unchanged estimate differs from the baseline only by rounding error.
            let slope = if (slope * (high - low)).abs() > 1e-12 { slope } else { 0.0 };
            counter.add(1);
            Derivative { parameter, slope, evidence_slope: target_slope + complement_slope, entry_range: range.clone() }
        });
        let entries = derivatives.collect();
        Derivatives { entries, inference: Some(Inference::Sampled(self.estimator)), warning: self.warning }
    }
}

/// The two parameter values of the finite difference.
fn compute_difference_bounds(query: &SensitivityQuery, Parameter { row, value, .. }: Parameter) -> [f64; 2] {
    match query.is_shared(row) {
        true if value == 0.0 || value == 1.0 => [(value - BOUNDARY_STEP).max(0.0), (value + BOUNDARY_STEP).min(1.0)],
        true => [-RELATIVE_STEP, RELATIVE_STEP].map(|step| value + step * value.min(1.0 - value)),
        false if value < 0.5 => [value, 1.0],
        false => [0.0, value],
    }
}
