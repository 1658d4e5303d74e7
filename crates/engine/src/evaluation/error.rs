//! Evaluation errors, each with a suggested fix.

use crate::detection::DetectError;
use crate::sharding::ShardMismatch;
use crate::simulation::SimulateError;

/// The result of a function that can fail with an [`EvaluateError`].
pub(super) type Result<T> = std::result::Result<T, EvaluateError>;

/// The reason that an evaluation cannot run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EvaluateError {
    /// The model or the log cannot be filtered.
    #[error(transparent)]
    Detect(#[from] DetectError),
    /// The scenario cannot be simulated.
    #[error(transparent)]
    Simulate(#[from] SimulateError),
    /// The shards cannot be merged.
    #[error(transparent)]
    Sharding(#[from] ShardMismatch),
    /// A sweep has an invalid parameter or value.
    #[error("--sweep: {message}")]
    Sweep {
        /// What is invalid.
        message: String,
        /// The suggested correction.
        fix: String,
    },
    /// No run, step or node remains to be scored.
    #[error("there is nothing to score: the number of {quantity} is 0")]
    NothingToScore {
        /// What is missing, such as `runs`.
        quantity: &'static str,
    },
}

impl EvaluateError {
    /// The next step for the user.
    pub fn help(&self) -> &str {
        match self {
            Self::Detect(error) => error.help(),
            Self::Simulate(error) => error.help(),
            Self::Sharding(error) => error.help(),
            Self::Sweep { fix, .. } => fix,
            Self::NothingToScore { .. } => "set --steps above --warm-up, and include at least one run and one node",
        }
    }
}
