//! Expectation-maximisation (EM), accelerated by SQUAREM.
//!
//! Extrapolation acts on the square roots of the parameters, which keeps probabilities non-negative, and is accepted
//! only if it does not decrease the objective.

use super::training_data::{TrainingData, compute_log_product};
use crate::learning::squarem::extrapolate_parameters;
use crate::progress::ProgressCallback;

/// In nats per round. A smaller gain moves no parameter by a significant fraction of its standard error.
const CONVERGENCE_TOLERANCE: f64 = 1e-5;
const STEP_GROWTH_FACTOR: f64 = 4.0;

pub struct EmFit {
    pub values: Vec<f64>,
    /// The expected counts under `values`.
    pub counts: Vec<f64>,
    pub log_likelihood: f64,
    /// The log-likelihood plus the log-prior at each accepted iterate.
    pub objective_history: Vec<f64>,
    /// The number of E-steps; 0 if the estimate has a closed form.
    pub iteration_count: usize,
    pub has_converged: bool,
}

struct EmIterate {
    values: Vec<f64>,
    counts: Vec<f64>,
    log_likelihood: f64,
    objective: f64,
}

struct EmSolver<'a> {
    data: &'a TrainingData<'a>,
    prior: &'a [f64],
    iteration_count: usize,
}

impl EmSolver<'_> {
    fn run_e_step(&mut self, values: Vec<f64>) -> EmIterate {
        self.iteration_count += 1;
        let (log_likelihood, counts) = self.data.compute_expected_counts(&values);
        let objective = log_likelihood + compute_log_product(&values, self.prior);
        EmIterate { values, counts, log_likelihood, objective }
    }

    /// Makes each free row proportional to `weight`. A row with zero total weight keeps its initial values.
    fn normalise_rows(&self, weight: impl Fn(usize) -> f64) -> Vec<f64> {
        let free_parameters = &self.data.plan.free_parameters;
        let mut values = free_parameters.initial_values.clone();
        for row in &free_parameters.rows {
            let total: f64 = row.entry_range.clone().map(&weight).sum();
            if total > 0.0 {
                row.entry_range.clone().for_each(|index| values[index] = weight(index) / total);
            }
        }
        values
    }

    fn run_m_step(&self, counts: &[f64]) -> Vec<f64> {
        self.normalise_rows(|index| counts[index] + self.prior[index])
    }

    /// The SQUAREM extrapolation of three iterates, and its step length.
    fn extrapolate_values(&self, points: [&[f64]; 3], max_step_length: f64) -> (Vec<f64>, f64) {
        let roots = (0..self.prior.len()).map(|index| points.map(|values| values[index].sqrt()));
        let (roots, step_length) = extrapolate_parameters(roots, max_step_length);
        (self.normalise_rows(|index| roots[index].powi(2)), step_length)
    }
}

/// The MAP estimate under the pseudo-counts `prior`. `progress` receives the completed and maximum iteration counts.
pub fn fit_parameters(data: &TrainingData, prior: &[f64], max_iterations: usize, progress: ProgressCallback) -> EmFit {
    let mut solver = EmSolver { data, prior, iteration_count: 0 };
    let mut has_converged = data.iter_components().next().is_none();
    let initial_values = if has_converged {
        solver.run_m_step(&data.direct_counts)
    } else {
        data.plan.free_parameters.positive_initial_values.clone()
    };
    let mut current = solver.run_e_step(initial_values);
    solver.iteration_count -= usize::from(has_converged);
    let (mut objective_history, mut max_step_length, mut stalled_round_count) = (vec![current.objective], 1.0, 0);
    while !has_converged && solver.iteration_count < max_iterations {
        let previous_objective = current.objective;
        let mut next = solver.run_e_step(solver.run_m_step(&current.counts));
        if solver.iteration_count + 2 <= max_iterations {
            let third = solver.run_m_step(&next.counts);
            let (values, step_length) =
                solver.extrapolate_values([&current.values, &next.values, &third], max_step_length);
            let mut candidate = solver.run_e_step(values);
            // A plain EM step stabilises the quickly converging parameters, which extrapolation overshoots.
            if candidate.objective.is_finite() {
                candidate = solver.run_e_step(solver.run_m_step(&candidate.counts));
            }
            if candidate.objective >= next.objective {
                next = candidate;
                let grown_length = f64::max(max_step_length, step_length * STEP_GROWTH_FACTOR);
                max_step_length = grown_length.min(max_step_length * STEP_GROWTH_FACTOR);
            } else {
                max_step_length = (step_length / STEP_GROWTH_FACTOR).max(1.0);
            }
        }
        current = next;
        objective_history.push(current.objective);
        let tolerance = CONVERGENCE_TOLERANCE + 1e-12 * previous_objective.abs();
        let has_improved = current.objective - previous_objective > tolerance;
        stalled_round_count = if has_improved { 0 } else { stalled_round_count + 1 };
        has_converged = stalled_round_count == 2;
        progress(solver.iteration_count as u64, max_iterations as u64);
    }
    let EmIterate { values, counts, log_likelihood, .. } = current;
    EmFit { values, counts, log_likelihood, objective_history, iteration_count: solver.iteration_count, has_converged }
}
