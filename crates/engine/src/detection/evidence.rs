//! The input of a filter for one node in one step.
//!
//! An *entry* is a node's transition from clean to compromised, and an *ongoing* compromise is one from an earlier
//! step.

use std::ops::MulAssign;

use serde::{Deserialize, Serialize};

use crate::model::NodeIndex;

/// The probability of a node's observations in one step, given each of its possible transitions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Likelihood {
    /// The node is clean in this step.
    pub clean: f64,
    /// The node is compromised in this step and was clean in the previous one.
    pub entry: f64,
    /// The node is compromised in both this step and the previous one.
    pub ongoing: f64,
}

impl Likelihood {
    /// The likelihood of no observation.
    pub const NEUTRAL: Self = Self { clean: 1.0, entry: 1.0, ongoing: 1.0 };
}

impl MulAssign for Likelihood {
    fn mul_assign(&mut self, other: Self) {
        self.clean *= other.clean;
        self.entry *= other.entry;
        self.ongoing *= other.ongoing;
    }
}

/// The reimaging and the observations of one node in one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeEvidence {
    /// The probability that a compromise survives the transition into this step: `reimage_failure` if reimaged, else 1.
    pub survival_probability: f64,
    /// The joint likelihood of all observations of the node.
    pub likelihood: Likelihood,
}

impl NodeEvidence {
    /// No reimaging and no observation.
    pub const NONE: Self = Self { survival_probability: 1.0, likelihood: Likelihood::NEUTRAL };
}

/// The evidence has zero probability under the model, or a probability that underflows.
#[derive(Clone, Debug, PartialEq)]
pub struct ImpossibleEvidence {
    /// A set of nodes that contains the conflict.
    pub nodes: Vec<NodeIndex>,
}

/// A running product that takes a logarithm only when it approaches overflow or underflow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LogProduct {
    product: f64,
    logarithm: f64,
}

impl LogProduct {
    pub const ONE: Self = Self { product: 1.0, logarithm: 0.0 };

    #[inline(always)]
    pub fn multiply_by(&mut self, factor: f64) {
        let product = self.product * factor;
        *self = match product {
            1e-100..1e100 => Self { product, ..*self },
            _ => Self { product: 1.0, logarithm: self.ln() + factor.ln() },
        };
    }

    pub fn ln(self) -> f64 {
        self.logarithm + self.product.ln()
    }
}
