//! Estimates and their standard errors, from weighted sums.

use super::weighted_sums::{SumLayout, WeightedSum, WeightedSums};
use crate::model::Model;
use crate::risk::error::TooRare;

/// Monte Carlo estimates of the posterior, with their standard errors.
#[derive(Clone, Debug, PartialEq)]
pub struct SampledPosterior {
    /// P(state | evidence), laid out by [`Model::compute_state_offsets`].
    pub marginals: Vec<f64>,
    /// The standard error of each marginal, which is 0 only for observed nodes.
    pub standard_errors: Vec<f64>,
    /// ln P(evidence).
    pub log_evidence: f64,
    /// The standard error of P(evidence).
    pub evidence_standard_error: f64,
    /// The mean total `value` of the compromised OR and AND nodes, given the evidence.
    pub expected_loss: f64,
    /// The standard error of `expected_loss`.
    pub loss_standard_error: f64,
    /// The number of samples drawn.
    pub samples: u64,
    /// The number of independent posterior samples that would give the same precision.
    pub effective_samples: f64,
}

impl WeightedSums {
    /// Kish's effective sample size, capped by the support of each observation.
    pub fn compute_effective_sample_size(&self) -> f64 {
        let WeightedSum { linear, squared } = self.total;
        let kish = if linear > 0.0 { linear * linear / squared } else { 0.0 };
        self.support.iter().copied().fold(kish, f64::min)
    }

    pub fn build_too_rare_error(&self, samples: u64) -> TooRare {
        // Weights lie in [0, 1], so by Chernoff's bound a sum is d below its mean m with probability at most
        // exp(-d^2 / 2m). This is the m for which that equals exp(-3), which is under 5%.
        let sum = self.total.linear * self.log_scale.exp();
        let evidence_upper_bound = ((sum + 3.0 + (9.0 + 6.0 * sum).sqrt()) / samples as f64).min(1.0);
        TooRare { samples, effective_samples: self.compute_effective_sample_size(), evidence_upper_bound }
    }

    pub fn estimate_posterior(
        &self,
        model: &Model,
        observed_states: &[Option<u32>],
        layout: &SumLayout,
        samples: u64,
    ) -> SampledPosterior {
        let (total, effective_samples) = (self.total, self.compute_effective_sample_size());
        // The mass of one more maximum-weight sample, which keeps the error positive for unsampled outcomes.
        let unsampled_mass = 1.0 / total.linear.min(effective_samples);
        // The delta method for a ratio of sums: sqrt(sum of w^2 (x - mean)^2) / sum of w.
        let mean_and_error = |sum: WeightedSum, sum_of_squares: f64, step: f64| {
            let mean = sum.linear / total.linear;
            let squared_deviation = sum_of_squares - 2.0 * mean * sum.squared + mean * mean * total.squared;
            (mean, (squared_deviation.max(0.0).sqrt() / total.linear).hypot(step * unsampled_mass))
        };

        let estimate_proportion = |&sum: &WeightedSum| {
            let (mean, error) = mean_and_error(sum, sum.squared, 1.0);
            (mean.min(1.0), error)
        };
        let mut estimates = Vec::new();
        for ((node, observed_state), &start) in model.nodes.iter().zip(observed_states).zip(&layout.starts) {
            if let Some(observed_state) = *observed_state {
                estimates.extend((0..node.state_count() as u32).map(|state| (f64::from(state == observed_state), 0.0)));
            } else if node.table.is_some() {
                estimates.extend(self.states[start..][..node.state_count()].iter().map(estimate_proportion));
            } else {
                let (compromised, error) = estimate_proportion(&self.states[start]);
                estimates.extend([(1.0 - compromised, error), (compromised, error)]);
            }
        }
        let (marginals, standard_errors) = estimates.into_iter().unzip();

        let unobserved_values = layout.values.iter().filter(|&&(node, _)| observed_states[node].is_none());
        let max_value = unobserved_values.map(|(_, value)| value.abs()).fold(0.0, f64::max);
        let (loss, loss_error) = mean_and_error(self.loss, self.loss_squared.squared, max_value);

        let log_evidence = self.log_scale + (total.linear / samples as f64).ln();
        let relative_variance = total.squared / (total.linear * total.linear) - 1.0 / samples as f64;
        let relative_error = match observed_states.iter().any(Option::is_some) {
            true => relative_variance.max(0.0).sqrt().hypot(unsampled_mass),
            false => 0.0,
        };
        SampledPosterior {
            marginals,
            standard_errors,
            log_evidence,
            evidence_standard_error: log_evidence.exp() * relative_error,
            expected_loss: loss * layout.value_scale,
            loss_standard_error: loss_error * layout.value_scale,
            samples,
            effective_samples,
        }
    }
}
