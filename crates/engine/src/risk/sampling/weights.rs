//! The likelihood weights of the samples of a pass.

use super::sample_mask::{PerSample, SAMPLES_PER_PASS, SampleMask};

pub(super) struct SampleWeights {
    /// The log-likelihood of the observations in each sample.
    pub log_weights: PerSample<f64>,
    /// The samples that were requested and not rejected.
    pub accepted: SampleMask,
    /// For each weighted observation, its likelihood summed over the samples and divided by its upper bound.
    /// A small sum means that an unsampled cause could outweigh all sampled ones.
    pub support: Vec<f64>,
    sample_count: usize,
}

impl SampleWeights {
    /// Equal weights for the first `sample_count` samples.
    pub fn new(sample_count: usize) -> Self {
        let accepted = SampleMask::from_predicate(|sample| sample < sample_count);
        Self { log_weights: [0.0; SAMPLES_PER_PASS], accepted, support: Vec::new(), sample_count }
    }

    /// Multiplies each weight by the `likelihood` of one observation, which is at most `max_probability`.
    pub fn apply_likelihood(&mut self, max_probability: f64, likelihood: impl Fn(usize) -> f64) {
        let mut sum = 0.0;
        for (sample, log_weight) in self.log_weights[..self.sample_count].iter_mut().enumerate() {
            let probability = likelihood(sample);
            sum += probability;
            *log_weight += probability.ln();
        }
        self.support.push(if sum > 0.0 { sum / max_probability } else { 0.0 });
    }

    /// Multiplies each weight by the probability that all attempts fail, given their total hazard.
    pub fn apply_survival(&mut self, hazards: &PerSample<f64>) {
        self.log_weights.iter_mut().zip(hazards).for_each(|(log_weight, hazard)| *log_weight -= hazard);
    }
}
