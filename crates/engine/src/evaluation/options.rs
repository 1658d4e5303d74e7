//! The inputs of an evaluation.

use std::ops::Range;

use super::Sweep;
use crate::detection::{InferenceLimits, Timeline};
use crate::model::NodeIndex;
use crate::simulation::Scenario;
use crate::truth::GroundTruth;

/// The runs to score.
#[derive(Clone, Debug)]
pub enum EvaluationSource<'a> {
    /// Runs sampled from the model.
    Simulated {
        /// The length of each run, the response policies and the seed.
        scenario: Scenario,
        /// The run indices. A run depends only on its index and the seed.
        runs: Range<u32>,
    },
    /// A log with known ground truth.
    Log {
        /// The runs to filter.
        timeline: &'a Timeline,
        /// The true states, with runs in the order of `timeline`.
        truth: &'a GroundTruth,
    },
}

/// The options of [`evaluate`](fn@super::evaluate).
#[derive(Clone, Debug, Default)]
pub struct EvaluateOptions {
    /// Every combination of their values is evaluated.
    pub sweeps: Vec<Sweep>,
    /// Steps that are filtered but not scored, at the start of each run.
    pub warm_up_step_count: u64,
    /// Nodes that are filtered but not scored.
    pub excluded_nodes: Vec<NodeIndex>,
    /// The engine choice and the memory limit.
    pub limit: InferenceLimits,
}
