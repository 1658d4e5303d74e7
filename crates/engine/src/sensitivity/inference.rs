//! A common interface to the target's marginal under exact inference and sampling.

use super::estimator::{MarginalEstimator, PrunedModel, SamplingPrecision};
use super::query::SensitivityQuery;
use crate::risk::exact::{Circuit, Evaluator};

pub(super) enum Inference {
    Exact(Circuit),
    Sampled(MarginalEstimator),
}

/// The per-thread state of an [`Inference`].
pub(super) enum InferenceWorker<'a> {
    Exact(Evaluator<'a>),
    Sampled(&'a MarginalEstimator, PrunedModel<'a>),
}

impl Inference {
    pub fn circuit(&self) -> Option<&Circuit> {
        if let Self::Exact(circuit) = self { Some(circuit) } else { None }
    }

    /// `None` if it is exact.
    pub fn precision(&self) -> Option<SamplingPrecision> {
        if let Self::Sampled(estimator) = self { Some(estimator.precision) } else { None }
    }

    pub fn create_worker<'a>(&'a self, query: &'a SensitivityQuery) -> InferenceWorker<'a> {
        match self {
            Self::Exact(circuit) => InferenceWorker::Exact(Evaluator::new(circuit)),
            Self::Sampled(estimator) => InferenceWorker::Sampled(estimator, PrunedModel::from_query(query)),
        }
    }
}

impl InferenceWorker<'_> {
    /// Writes the target's marginal under `values`. Returns false if the evidence is impossible or too rare to sample.
    pub fn compute_marginal(&mut self, query: &SensitivityQuery, values: &[f64], marginal: &mut [f64]) -> bool {
        match self {
            Self::Exact(evaluator) => query.compute_marginal(evaluator, values, marginal).is_some(),
            Self::Sampled(estimator, pruned_model) => {
                let (joint, is_usable) = estimator.estimate_joint(pruned_model, values);
                let total: f64 = joint.iter().sum();
                marginal.iter_mut().zip(joint).for_each(|(probability, joint)| *probability = joint / total);
                is_usable && total > 0.0
            }
        }
    }
}
