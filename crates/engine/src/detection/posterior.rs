//! Posteriors over transitions and pairs of nodes, which both the exact and the approximate filter produce.

use crate::model::{Endpoint, NodeIndex};

/// The posterior of one node's transition into a step. `stayed_clean`, `entered` and `ongoing` sum to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TransitionPosterior {
    /// P(the node was clean and had no entry).
    pub stayed_clean: f64,
    /// P(the node had an entry, and ended [clean by reimaging, compromised]).
    pub entered: [f64; 2],
    /// P(the node was already compromised, and ended [clean, compromised]).
    pub ongoing: [f64; 2],
    /// Multiplied by the probability of an unconditional attack, such as `external`, gives the posterior of its
    /// success.
    pub success_weight: f64,
}

impl TransitionPosterior {
    /// P(an entry in this step | all evidence).
    pub fn entry_probability(&self) -> f64 {
        self.entered[0] + self.entered[1]
    }

    /// P(clean in the previous step | all evidence).
    pub fn previous_clean_probability(&self) -> f64 {
        self.stayed_clean + self.entry_probability()
    }

    /// P(compromised in the previous step | all evidence).
    pub fn previous_compromised_probability(&self) -> f64 {
        self.ongoing[0] + self.ongoing[1]
    }

    /// P(compromised in this step | all evidence).
    pub fn compromised_probability(&self) -> f64 {
        (self.entered[1] + self.ongoing[1]).min(1.0)
    }
}

/// The attempts on a clean node from one parent or group factor. Deterministic parents have no such record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AttemptPosterior {
    /// The attacking node or group.
    pub from: Endpoint,
    /// The target.
    pub to: NodeIndex,
    /// The expected number of attempts per edge. For an AND node, the probability that all parents were compromised.
    pub attempt_count: f64,
    /// Multiplied by an edge's probability per step (for an AND node, the product over its edges), gives the expected
    /// number of successes.
    pub success_weight: f64,
}

/// The transition posteriors of one step, or their sum over steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TransitionPosteriors {
    /// Indexed by node.
    pub nodes: Vec<TransitionPosterior>,
    /// The same pairs in the same order in every step.
    pub attempts: Vec<AttemptPosterior>,
}

impl TransitionPosteriors {
    /// Adds `other` element by element.
    pub fn accumulate(&mut self, other: &Self) {
        for (sum, term) in self.nodes.iter_mut().zip(&other.nodes) {
            let add_pairs = |sum: [f64; 2], term: [f64; 2]| [sum[0] + term[0], sum[1] + term[1]];
            (sum.entered, sum.ongoing) = (add_pairs(sum.entered, term.entered), add_pairs(sum.ongoing, term.ongoing));
            sum.stayed_clean += term.stayed_clean;
            sum.success_weight += term.success_weight;
        }
        if self.attempts.is_empty() {
            return self.attempts.clone_from(&other.attempts);
        }
        for (sum, term) in self.attempts.iter_mut().zip(&other.attempts) {
            sum.attempt_count += term.attempt_count;
            sum.success_weight += term.success_weight;
        }
    }
}

/// A node adjacent to another, and its posterior conditional on that other node.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Neighbour {
    pub node: NodeIndex,
    /// P(the neighbour is compromised | the other node is [clean, compromised]).
    pub conditional_probabilities: [f64; 2],
}
