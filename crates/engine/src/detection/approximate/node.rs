//! The state of one node in the approximate filter, and scalar helpers for its kernels.

use serde::{Deserialize, Serialize};

use crate::detection::NodeEvidence;
pub(super) use crate::detection::dynamics::noisy_or;
use crate::model::Gate;

/// Keeps ratios finite and products above the subnormal range. It is far below any significant probability.
pub(super) const EPSILON: f64 = 1e-70;

/// The three outcomes of a node's transition, before reimaging takes effect.
pub(super) const STAYED_CLEAN: usize = 0;
pub(super) const ENTERED: usize = 1;
pub(super) const ONGOING: usize = 2;

pub(super) type OutcomeWeights = [f64; 3];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct NodeState {
    /// P(clean) and P(compromised), stored separately so that both keep full relative precision.
    pub marginal: [f64; 2],
    /// P(the entry came from no parent | compromised).
    pub external_fraction: f64,
}

/// A node's local inputs and its posterior in one step.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct NodeStep {
    /// The likelihood of each outcome.
    pub likelihood: OutcomeWeights,
    /// For an entry and for an ongoing compromise, the probabilities of ending [clean, compromised].
    pub end_state_probabilities: [[f64; 2]; 2],
    /// The probability of an entry from outside the model or from a group factor.
    pub external_hazard: f64,
    /// The probability of any entry, given the neighbours' evidence.
    pub hazard: f64,
    pub posterior: OutcomeWeights,
}

impl NodeStep {
    #[inline(always)]
    pub fn new(evidence: &NodeEvidence, external_hazard: f64) -> Self {
        let NodeEvidence { survival_probability: survival, likelihood } = *evidence;
        let cleaned = (1.0 - survival) * likelihood.clean;
        let surviving = [survival * likelihood.entry, survival * likelihood.ongoing];
        let end_state_probabilities = match cleaned > 0.0 {
            true => map_states(|outcome| {
                [cleaned / (cleaned + surviving[outcome]), surviving[outcome] / (cleaned + surviving[outcome])]
            }),
            false => [[0.0, 1.0]; 2],
        };
        let likelihood = [likelihood.clean, cleaned + surviving[0], cleaned + surviving[1]];
        Self { likelihood, end_state_probabilities, external_hazard, ..Self::default() }
    }

    /// The posterior marginal at the end of the step.
    #[inline(always)]
    pub fn compute_marginal(&self) -> [f64; 2] {
        let [stayed_clean, entered, ongoing] = self.posterior;
        let end_probability = |state: usize| {
            entered * self.end_state_probabilities[0][state] + ongoing * self.end_state_probabilities[1][state]
        };
        [prevent_underflow(stayed_clean + end_probability(0)), prevent_underflow(fast_min(end_probability(1), 1.0))]
    }
}

/// Whether `value` is in the unit interval, allowing for rounding error.
pub(super) fn is_probability(value: f64) -> bool {
    (0.0..=1.0 + 1e-9).contains(&value)
}

/// This and [`fast_min`] compile to one instruction each, unlike `f64::max` and `f64::min`.
#[inline(always)]
pub(super) fn fast_max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(super) fn fast_min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// A value for each of a node's two states. Unlike `[0, 1].map`, this is always inlined.
#[inline(always)]
pub(super) fn map_states<T>(compute_value: impl Fn(usize) -> T) -> [T; 2] {
    [compute_value(0), compute_value(1)]
}

/// Raises a tiny positive probability to at most [`EPSILON`]. Zero stays zero, since it denotes an impossible event.
#[inline(always)]
pub(super) fn prevent_underflow(probability: f64) -> f64 {
    fast_max(probability, fast_min(probability * 1e240, EPSILON))
}

/// The probability of no entry. It is never 0, because a hazard may reach 1 by rounding alone.
#[inline(always)]
pub(super) fn complement_hazard(hazard: f64) -> f64 {
    fast_max(1.0 - hazard, 1e-17)
}

/// Branch-free noisy-OR and noisy-AND.
#[derive(Clone, Copy)]
pub(super) struct GateOperator {
    /// The identity element of [`Self::combine`]: 0 for OR and 1 for AND.
    pub identity: f64,
}

impl GateOperator {
    #[inline(always)]
    pub fn from_gate(gate: Gate) -> Self {
        Self { identity: f64::from(u8::from(gate == Gate::And)) }
    }

    #[inline(always)]
    pub fn combine(self, a: f64, b: f64) -> f64 {
        let product = a * b;
        (1.0 - self.identity) * (a + b - product) + self.identity * product
    }
}
