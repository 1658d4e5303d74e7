//! Simulation errors, each with a suggested fix.

use crate::detection::DetectError;

/// The reason that a scenario cannot be simulated.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SimulateError {
    /// The model cannot be filtered, or the scenario has too many steps.
    #[error(transparent)]
    Detect(#[from] DetectError),
    /// The scenario has more actions per step than the model has targets.
    #[error("cannot {action} {requested_count} per step: the model has {available}")]
    TooManyActions {
        /// `inspect` or `reimage`.
        action: &'static str,
        /// The number of actions per step.
        requested_count: usize,
        /// The formatted number of eligible nodes or hosts.
        available: String,
    },
    /// The filter assigns zero probability to observations that the model produced.
    #[error("the simulated observations in step {step} of run {run} have zero likelihood under the filter")]
    ImpossibleEvidence {
        /// The run number, from 1.
        run: u64,
        /// The step number, from 1.
        step: u64,
    },
}

impl SimulateError {
    /// The next step for the user.
    pub fn help(&self) -> &str {
        match self {
            Self::Detect(error) => error.help(),
            Self::TooManyActions { .. } => "request at most that many",
            Self::ImpossibleEvidence { .. } => {
                "use `--engine exact`, or give every sensor a `false_alarm` and a `miss` above 0"
            }
        }
    }
}
