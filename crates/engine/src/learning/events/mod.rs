//! Learns edge, external, sensor and reimage probabilities from an event log by expectation-maximisation (EM).
//!
//! Each parameter has a normal prior on its log-odds, centred on its initial value. Unidentified parameters therefore
//! keep their values, while an initial value can still be corrected by orders of magnitude.

mod known_states;
mod parameters;
mod statistics;
#[cfg(test)]
mod tests;

use nalgebra::DMatrix;
use rayon::prelude::*;
use statrs::function::erf::erf_inv;
use statrs::function::logistic::{logistic, logit};

pub use self::known_states::UnexplainedTransition;
use self::parameters::Parameter;
use self::statistics::{BinomialCounts, SufficientStatistics};
use super::squarem::extrapolate_parameters;
use super::{CREDIBILITY, Estimate};
use crate::detection::{DetectError, Engine, FilterPlan, InferenceLimits, Replay, Timeline};
use crate::model::Model;
use crate::progress::ProgressCallback;
use crate::truth::GroundTruth;

/// The precision of a prior of weight 1: a standard deviation of 2 in the log-odds, or a factor of about 7.
const PRIOR_PRECISION: f64 = 0.25;
/// EM has converged when no log-odds change by more than this in one iteration.
const CONVERGENCE_TOLERANCE: f64 = 2e-3;
/// The maximum number of extra passes for the intervals. With more parameters, correlations are ignored.
const MAX_FINITE_DIFFERENCE_PASSES: usize = 48;
const FINITE_DIFFERENCE_STEP: f64 = 0.02;

/// Options of [`learn_from_events`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EventLearningOptions {
    /// Scales the precision of the prior. At 1, its standard deviation is 2 in log-odds.
    pub prior_weight: f64,
    /// The maximum number of EM passes over the log.
    pub max_iterations: usize,
    /// The engine choice and memory limit of the smoother.
    pub limit: InferenceLimits,
}

impl Default for EventLearningOptions {
    fn default() -> Self {
        Self { prior_weight: 1.0, max_iterations: 150, limit: InferenceLimits::default() }
    }
}

/// The result of [`learn_from_events`].
#[derive(Clone, Debug)]
pub struct EventLearningResult {
    /// The input model with the fitted parameters.
    pub model: Model,
    /// One estimate per learnable parameter.
    pub estimates: Vec<Estimate>,
    /// The engine that inferred the hidden states; `None` if ground truth was given.
    pub engine: Option<Engine>,
    /// The log-likelihood under the fitted model.
    pub log_likelihood: f64,
    /// The log-likelihood plus the log-prior at each accepted iterate.
    pub objective_history: Vec<f64>,
    /// The number of EM passes over the log.
    pub iteration_count: usize,
    /// False if EM stopped at [`EventLearningOptions::max_iterations`].
    pub has_converged: bool,
    /// Whether the intervals ignore correlations between parameters.
    pub has_approximate_intervals: bool,
    /// Ground truth transitions with probability 0 under the model, which were excluded.
    pub unexplained_transitions: Vec<UnexplainedTransition>,
}

/// Fits the temporal parameters of `model` to `timeline`, with node states from `truth` if it is given.
/// `progress` receives the completed and maximum numbers of passes over the log.
pub fn learn_from_events(
    model: &Model,
    timeline: &Timeline,
    truth: Option<&GroundTruth>,
    options: EventLearningOptions,
    progress: ProgressCallback,
) -> Result<EventLearningResult, DetectError> {
    let plan = FilterPlan::new(model, options.limit)?;
    if truth.is_none() {
        plan.check_smoothing_memory(timeline, options.limit)?;
    }
    let parameters = Parameter::list_learnable(model);
    let initial_log_odds = parameters.iter().map(|parameter| logit(parameter.get_step_probability(model))).collect();
    let prior_precision = PRIOR_PRECISION * options.prior_weight;
    let problem = EmProblem { model, timeline, truth, options, initial_log_odds, parameters, prior_precision };
    let max_passes = options.max_iterations + problem.parameters.len().min(MAX_FINITE_DIFFERENCE_PASSES);
    let mut pass_count = 0;
    let mut run_em_step = |log_odds: Vec<f64>| {
        pass_count += 1;
        progress(pass_count as u64, max_passes as u64);
        problem.run_em_step(log_odds)
    };
    let mut iterate = run_em_step(problem.initial_log_odds.clone())?;
    let (mut objective_history, mut iteration_count, mut max_step_length) = (vec![iterate.objective], 1, 2.0);
    while !iterate.has_converged() && iteration_count + 2 <= options.max_iterations {
        let em_iterate = run_em_step(iterate.next_log_odds.clone())?;
        let points = (0..problem.parameters.len())
            .map(|i| [iterate.log_odds[i], iterate.next_log_odds[i], em_iterate.next_log_odds[i]]);
        let (extrapolated, step_length) = extrapolate_parameters(points, max_step_length);
        iterate = match run_em_step(extrapolated.into_iter().map(|log_odds| log_odds.clamp(-60.0, 30.0)).collect()) {
            Ok(extrapolated_iterate) if extrapolated_iterate.objective >= em_iterate.objective => {
                max_step_length = f64::max(max_step_length, 2.0 * step_length);
                extrapolated_iterate
            }
            _ => {
                max_step_length = f64::max(1.0, step_length / 2.0);
                em_iterate
            }
        };
        objective_history.push(iterate.objective);
        iteration_count += 2;
    }
    let variances = problem.estimate_variances(&iterate, &mut run_em_step)?;
    Ok(EventLearningResult {
        model: problem.build_model(&iterate.log_odds),
        estimates: problem.build_estimates(&iterate, &variances),
        engine: truth.is_none().then(|| plan.partition.engine()),
        log_likelihood: iterate.log_likelihood,
        objective_history,
        iteration_count,
        has_converged: iterate.has_converged(),
        has_approximate_intervals: problem.parameters.len() > MAX_FINITE_DIFFERENCE_PASSES,
        unexplained_transitions: iterate.unexplained_transitions,
    })
}

struct EmProblem<'a> {
    model: &'a Model,
    timeline: &'a Timeline,
    truth: Option<&'a GroundTruth>,
    options: EventLearningOptions,
    parameters: Vec<Parameter>,
    initial_log_odds: Vec<f64>,
    prior_precision: f64,
}

/// The result of one E-step and M-step from `log_odds`.
struct EmIterate {
    log_odds: Vec<f64>,
    counts: Vec<BinomialCounts>,
    log_likelihood: f64,
    objective: f64,
    /// The MAP log-odds given `counts`.
    next_log_odds: Vec<f64>,
    unexplained_transitions: Vec<UnexplainedTransition>,
}

impl EmIterate {
    fn has_converged(&self) -> bool {
        self.next_log_odds.iter().zip(&self.log_odds).all(|(next, old)| (next - old).abs() < CONVERGENCE_TOLERANCE)
    }
}

impl EmProblem<'_> {
    fn build_model(&self, log_odds: &[f64]) -> Model {
        let mut model = self.model.clone();
        for ((parameter, &current), &initial) in self.parameters.iter().zip(log_odds).zip(&self.initial_log_odds) {
            if current != initial {
                parameter.set_step_probability(&mut model, logistic(current));
            }
        }
        model
    }

    fn run_em_step(&self, log_odds: Vec<f64>) -> Result<EmIterate, DetectError> {
        let (model, runs) = (&self.build_model(&log_odds), &self.timeline.runs);
        let replay = match self.truth {
            None => Some(Replay::new(model, FilterPlan::new(model, self.options.limit)?, self.timeline)),
            Some(_) => None,
        };
        let compute_run_statistics = |index: usize| match (&replay, self.truth) {
            (Some(replay), _) => {
                let mut statistics = SufficientStatistics::new(model);
                let log_likelihood = replay.smooth_run(&runs[index], |step| {
                    statistics.add_step(step.transitions, step.observations.evidence(), step.observations)
                })?;
                statistics.log_likelihood = log_likelihood;
                Ok((statistics, Vec::new()))
            }
            (None, truth) => {
                let truth = truth.expect("there is a replay unless there is ground truth");
                Ok(known_states::compute_statistics(model, self.timeline, truth, index as u32))
            }
        };
        let (mut statistics, mut unexplained_transitions) = (SufficientStatistics::new(model), Vec::new());
        for batch_start in (0..runs.len()).step_by(64) {
            let run_results: Vec<Result<_, DetectError>> =
                (batch_start..runs.len().min(batch_start + 64)).into_par_iter().map(compute_run_statistics).collect();
            for result in run_results {
                let (run_statistics, transitions) = result?;
                statistics = statistics.merge(run_statistics);
                unexplained_transitions.extend(transitions);
            }
        }
        let counts = statistics.compute_parameter_counts(model, &self.parameters);
        let initial = &self.initial_log_odds;
        let next_log_odds = counts.iter().zip(initial).map(|(&n, &mean)| self.find_map_log_odds(n, mean)).collect();
        let squared_distance: f64 = log_odds.iter().zip(initial).map(|(current, mean)| (current - mean).powi(2)).sum();
        let log_likelihood = statistics.log_likelihood;
        let objective = log_likelihood - 0.5 * self.prior_precision * squared_distance;
        Ok(EmIterate { log_odds, counts, log_likelihood, objective, next_log_odds, unexplained_transitions })
    }

    /// Maximises the concave log-posterior by damped Newton steps. `start` is the prior mean.
    fn find_map_log_odds(&self, [trials, successes]: BinomialCounts, start: f64) -> f64 {
        let mut log_odds = start;
        for _ in 0..100 {
            let probability = logistic(log_odds);
            let gradient = successes - trials * probability - self.prior_precision * (log_odds - start);
            let step = gradient / (trials * probability * (1.0 - probability) + self.prior_precision);
            if step.abs() < 1e-10 {
                break;
            }
            log_odds += step.clamp(-1.0, 1.0);
        }
        log_odds
    }

    /// The posterior variance of each log-odds, by the Laplace approximation. Expected counts overstate the observed
    /// information, so the Hessian is estimated by finite differences of the gradient, at one pass per column.
    fn estimate_variances(
        &self,
        iterate: &EmIterate,
        run_em_step: &mut impl FnMut(Vec<f64>) -> Result<EmIterate, DetectError>,
    ) -> Result<Vec<f64>, DetectError> {
        let gradient =
            |point: &EmIterate, i: usize| point.counts[i][1] - point.counts[i][0] * logistic(point.log_odds[i]);
        let (size, precision) = (self.parameters.len(), self.prior_precision);
        let pass_count = size.min(MAX_FINITE_DIFFERENCE_PASSES);
        let mut curvature = DMatrix::zeros(size, pass_count);
        for pass in 0..pass_count {
            let step = |i: usize| if i % pass_count == pass { FINITE_DIFFERENCE_STEP } else { 0.0 };
            let perturbed = run_em_step((0..size).map(|i| iterate.log_odds[i] + step(i)).collect())?;
            for i in 0..size {
                curvature[(i, pass)] = (gradient(iterate, i) - gradient(&perturbed, i)) / FINITE_DIFFERENCE_STEP;
            }
        }
        let build_precision = || (&curvature + curvature.transpose()) * 0.5 + DMatrix::identity(size, size) * precision;
        Ok(match (size == pass_count).then(build_precision).and_then(|matrix| matrix.cholesky()) {
            Some(factor) => factor.inverse().diagonal().iter().map(|variance| variance.min(1.0 / precision)).collect(),
            None => (0..size).map(|i| 1.0 / (curvature[(i, i % pass_count)].max(0.0) + precision)).collect(),
        })
    }

    fn build_estimates(&self, iterate: &EmIterate, variances: &[f64]) -> Vec<Estimate> {
        let (edge_ids, z_score) = (self.model.generate_edge_ids(), erf_inv(CREDIBILITY) * std::f64::consts::SQRT_2);
        let build_estimate = |(index, parameter): (usize, &Parameter)| {
            let (log_odds, variance) = (iterate.log_odds[index], variances[index]);
            let to_model_units = |log_odds| parameter.to_model_units(self.model, logistic(log_odds));
            let support = (1.0 / variance - self.prior_precision) / (logistic(log_odds) * logistic(-log_odds));
            Estimate {
                name: parameter.format_name(self.model, &edge_ids),
                start: parameter.to_model_units(self.model, parameter.get_step_probability(self.model)),
                estimate: to_model_units(log_odds),
                support: support.clamp(0.0, iterate.counts[index][0]),
                low: to_model_units(log_odds - z_score * variance.sqrt()),
                high: to_model_units(log_odds + z_score * variance.sqrt()),
                is_identified: variance * self.prior_precision < 0.5,
            }
        };
        self.parameters.iter().enumerate().map(build_estimate).collect()
    }
}
