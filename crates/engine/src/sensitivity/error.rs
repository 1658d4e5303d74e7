//! Errors of sensitivity analysis.

use crate::detection::DetectError;
use crate::risk::RiskError;
use crate::sharding::ShardMismatch;

/// A study stores every trial's results to compute quantiles; this many values take 800 MB.
const MAX_STORED_VALUES: u64 = 100_000_000;

/// Why a sensitivity analysis could not run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SensitivityError {
    /// The evidence is impossible or too rare to sample.
    #[error(transparent)]
    Risk(#[from] RiskError),
    /// Detection failed on the log.
    #[error(transparent)]
    Detect(#[from] DetectError),
    /// The shard outputs do not belong to this study.
    #[error(transparent)]
    Sharding(#[from] ShardMismatch),
    /// Exact inference was required and exceeds the budget.
    #[error("the part of the model that is relevant to `{target}` is too large for exact inference")]
    TooLarge {
        /// The id of the target node.
        target: String,
    },
    /// Sampling cannot estimate the target's probability precisely enough.
    #[error("`{target}` is impossible or too rare to sample, and was not computed exactly")]
    TooRare {
        /// The target, as `NODE=STATE`.
        target: String,
    },
    /// The trial count is 0, or its results would not fit in memory.
    #[error("a study of this model takes from 1 to {max_trials} trials, not {trial_count}")]
    InvalidTrialCount {
        /// The requested count.
        trial_count: u64,
        /// The maximum for this model.
        max_trials: u64,
    },
}

impl SensitivityError {
    /// A suggested next step for the user.
    pub fn help(&self) -> &str {
        match self {
            Self::Risk(error) => error.help(),
            Self::Detect(error) => error.help(),
            Self::Sharding(error) => error.help(),
            Self::TooLarge { .. } => "omit `--engine exact` to use sampling",
            Self::TooRare { .. } => {
                "choose an earlier target, or use --given to assume a compromise on a route to this one"
            }
            Self::InvalidTrialCount { .. } => "change --trials",
        }
    }

    pub(super) fn check_trial_count(trial_count: u64, values_per_trial: usize) -> Result<(), Self> {
        let max_trials = MAX_STORED_VALUES / values_per_trial.max(1) as u64;
        let is_valid = (1..=max_trials).contains(&trial_count);
        if is_valid { Ok(()) } else { Err(Self::InvalidTrialCount { trial_count, max_trials }) }
    }
}
