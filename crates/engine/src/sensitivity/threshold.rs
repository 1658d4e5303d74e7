//! The smallest single-parameter changes that move the target's probability to a threshold.
//!
//! The probability of any evidence is linear in most parameters, so the target's probability is a ratio of linear
//! functions and the change has a closed form. An edge shared by a group needs a numerical search.

use super::derivatives::Derivative;
use super::inference::{Inference, InferenceWorker};
use super::query::{Parameter, SensitivityQuery};

/// The number of crossings kept for structural parameters (0 or 1), and again for the others.
const MAX_CROSSINGS_PER_KIND: usize = 5;
/// A shared edge is scanned at this many values on each side of its own, with quadratic spacing.
const SCAN_STEP_COUNT: u32 = 24;
const BISECTION_COUNT: u32 = 44;
/// Sampling is slow and noisy, so it searches only the steepest shared edges, with fewer bisections.
const MAX_SAMPLED_SEARCHES: usize = 5;
const SAMPLED_BISECTION_COUNT: u32 = 12;

/// A change to one parameter that moves the target's probability to the threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ThresholdCrossing {
    /// The parameter, with its current value.
    pub parameter: Parameter,
    /// The value at which the threshold is reached.
    pub new_value: f64,
    /// The target's probability, recomputed at `new_value`.
    pub probability: f64,
}

impl ThresholdCrossing {
    /// The signed change in the parameter.
    pub fn compute_change(&self) -> f64 {
        self.new_value - self.parameter.value
    }
}

struct CrossingSearch<'a> {
    query: &'a SensitivityQuery<'a>,
    worker: InferenceWorker<'a>,
    bisection_count: u32,
    values: Vec<f64>,
    baseline: f64,
    threshold: f64,
}

/// The crossings, smallest change first. `inference` must be valid for any value of the parameters in `derivatives`.
pub(super) fn find_crossings(
    query: &SensitivityQuery,
    inference: &Inference,
    derivatives: &[Derivative],
    baseline: f64,
    threshold: f64,
) -> Vec<ThresholdCrossing> {
    let (worker, values) = (inference.create_worker(query), query.parameters.values.clone());
    let (max_searches, bisection_count, tolerance) = match inference.precision() {
        Some(precision) => {
            let noise = precision.standard_error * (threshold / baseline).max(1.0).sqrt();
            (MAX_SAMPLED_SEARCHES, SAMPLED_BISECTION_COUNT, (3.0 * noise).max(0.01 * threshold))
        }
        None => (usize::MAX, BISECTION_COUNT, 1e-6 * threshold),
    };
    let mut search = CrossingSearch { query, worker, bisection_count, values, baseline, threshold };
    // The second entry of a binary row is redundant.
    let distinct = derivatives.iter().filter(|own| own.parameter.entry == 0 || own.entry_range.len() > 2);
    let is_shared = |derivative: &Derivative| query.is_shared(derivative.parameter.row);
    let (mut shared, unshared): (Vec<_>, Vec<_>) = distinct.partition(|own| is_shared(own));
    shared.sort_by(|a, b| b.slope.abs().total_cmp(&a.slope.abs()));
    let mut candidates = Vec::new();
    for derivative in shared.into_iter().take(max_searches).chain(unshared) {
        let values = match is_shared(derivative) {
            true => [0.0, 1.0].map(|end| search.scan_for_crossing(derivative, end)),
            false => [search.solve_closed_form(derivative), None],
        };
        let distance = |value: &f64| (value - derivative.parameter.value).abs();
        let nearest = values.into_iter().flatten().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        candidates.extend(nearest.map(|value| (distance(&value), value, derivative)));
    }
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut crossings, mut crossing_counts) = (Vec::new(), [0; 2]);
    for (_, new_value, derivative) in candidates {
        let parameter = derivative.parameter;
        let crossing_count = &mut crossing_counts[usize::from(parameter.is_structural())];
        if *crossing_count < MAX_CROSSINGS_PER_KIND
            && let Some(probability) = search.compute_probability(derivative, new_value)
            && (probability - threshold).abs() <= tolerance
        {
            *crossing_count += 1;
            crossings.push(ThresholdCrossing { parameter, new_value, probability });
        }
    }
    crossings
}

impl CrossingSearch<'_> {
    fn solve_closed_form(&self, derivative: &Derivative) -> Option<f64> {
        let gap = self.threshold - self.baseline;
        let value = derivative.parameter.value + gap / (derivative.slope - gap * derivative.evidence_slope);
        (derivative.slope != 0.0 && (0.0..=1.0).contains(&value)).then_some(value)
    }

    /// The first crossing between the parameter's current value and `end`.
    fn scan_for_crossing(&mut self, derivative: &Derivative, end: f64) -> Option<f64> {
        let start = derivative.parameter.value;
        let value_at_step = |step: u32| start + (end - start) * (f64::from(step) / f64::from(SCAN_STEP_COUNT)).powi(2);
        let step = (1..=SCAN_STEP_COUNT)
            .find(|&step| start != end && self.crosses_threshold(derivative, value_at_step(step)))?;
        let (mut before, mut after) = (value_at_step(step - 1), value_at_step(step));
        for _ in 0..self.bisection_count {
            let middle = before.midpoint(after);
            *(if self.crosses_threshold(derivative, middle) { &mut after } else { &mut before }) = middle;
        }
        Some(after)
    }

    fn crosses_threshold(&mut self, derivative: &Derivative, value: f64) -> bool {
        let direction = (self.threshold - self.baseline).signum();
        self.compute_probability(derivative, value).is_some_and(|p| direction * (p - self.threshold) >= 0.0)
    }

    /// `None` if the value makes the evidence impossible, or too rare to sample.
    fn compute_probability(&mut self, derivative: &Derivative, value: f64) -> Option<f64> {
        let (query, mut marginal) = (self.query, vec![0.0; self.query.target_state_count()]);
        let compute_marginal = |values: &[f64]| self.worker.compute_marginal(query, values, &mut marginal);
        let Derivative { parameter, entry_range, .. } = derivative;
        let is_possible = query.evaluate_with_value(&mut self.values, entry_range, *parameter, value, compute_marginal);
        is_possible.then(|| marginal[query.target.state as usize])
    }
}
