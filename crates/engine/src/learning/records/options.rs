//! The prior, the noise model and the selection under which records are learned.

use crate::model::{Model, NodeIndex};
use crate::risk::Observation;

/// The default equivalent sample size of [`Prior::Centred`]: enough to regularise a row with few records, and small
/// enough that a wrong initial value does not dominate a rarely attempted, reliable exploit.
pub const DEFAULT_PRIOR_WEIGHT: f64 = 2.0;
/// The default of [`LearnOptions::eta`] for the weighted estimator.
pub const DEFAULT_ETA: f64 = 0.05;

/// A Dirichlet prior on each row of parameters, expressed as pseudo-counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prior {
    /// Maximum likelihood.
    None,
    /// This pseudo-count for each entry.
    Flat(f64),
    /// BDeu: this equivalent sample size for each table, edge or `external`, spread uniformly over its entries.
    Bdeu(f64),
    /// This equivalent sample size for each row, distributed in proportion to its initial values.
    Centred(f64),
}

/// A parameter of the noise model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoiseRate {
    /// A known probability.
    Fixed(f64),
    /// Fitted together with the model's parameters.
    Estimated,
}

impl NoiseRate {
    /// No noise of this kind.
    pub const ZERO: Self = Self::Fixed(0.0);
}

/// Options of [`learn_from_records`](super::learn_from_records).
#[derive(Clone, Debug, PartialEq)]
pub struct LearnOptions {
    /// The prior on the model's parameters.
    pub prior: Prior,
    /// If set, weights each record by `exp(-eta * d^2)`, where `d` is its Mahalanobis distance from the mean record.
    pub eta: Option<f64>,
    /// The probability that a cell is replaced by a uniformly chosen other state.
    pub flip_rate: NoiseRate,
    /// The probability that a whole record is replaced by uniformly random states.
    pub junk_rate: NoiseRate,
    /// Records were kept only if they satisfy at least one of these. Empty if there was no selection.
    pub selected_on: Vec<Observation>,
    /// The maximum number of E-steps.
    pub max_iterations: usize,
}

impl Default for LearnOptions {
    fn default() -> Self {
        Self {
            prior: Prior::Centred(DEFAULT_PRIOR_WEIGHT),
            eta: None,
            flip_rate: NoiseRate::ZERO,
            junk_rate: NoiseRate::ZERO,
            selected_on: Vec::new(),
            max_iterations: 3000,
        }
    }
}

impl LearnOptions {
    /// Whether either noise rate is positive or estimated.
    pub fn has_noise_model(&self) -> bool {
        (self.flip_rate, self.junk_rate) != (NoiseRate::ZERO, NoiseRate::ZERO)
    }
}

/// The selection that keeps records in which some OR or AND node is compromised.
pub fn build_any_compromised_selection(model: &Model) -> Vec<Observation> {
    let gates = (0..model.nodes.len() as NodeIndex).filter(|&node| model.node(node).table.is_none());
    gates.map(|node| Observation { node, state: 1 }).collect()
}
