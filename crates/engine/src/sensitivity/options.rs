//! The options of static sensitivity analysis.

use super::noise::TrialSettings;
use crate::model::NodeIndex;
use crate::risk::{InferenceMethod, Observation};

/// Options of [`analyse_sensitivity`](super::analyse_sensitivity).
#[derive(Clone, Debug, PartialEq)]
pub struct SensitivityOptions {
    /// The state whose posterior probability is studied.
    pub target: Observation,
    /// The evidence.
    pub given: Vec<Observation>,
    /// The nodes to perturb. If empty, five sets are selected by graph metrics.
    pub nodes: Vec<NodeIndex>,
    /// The noise, trial count and seed of each study.
    pub sampling: TrialSettings,
    /// Replaces `sampling.trial_count` if the trials use sampling instead of exact inference.
    pub sampled_trial_count: u64,
    /// The inference engine.
    pub method: InferenceMethod,
    /// If set, crossings of this probability are searched for and counted.
    pub threshold: Option<f64>,
    /// The Dirichlet weight of each row, for the credible interval and the measurement priorities.
    pub equivalent_sample_size: f64,
}
