//! Errors of the advice module.

use crate::detection::DetectError;

/// Why advice could not be computed.
#[derive(Debug, thiserror::Error)]
pub enum AdviceError {
    /// Filtering the log failed.
    #[error(transparent)]
    Detect(#[from] DetectError),
    /// The timeline has this many runs instead of one.
    #[error("the log holds {0} runs, and advice is for one")]
    MultipleRuns(usize),
    /// The model has table nodes, which the attack sampler does not support, and no circuit fits the budget.
    #[error("patch advice on a model with tables needs exact inference, which does not fit this one")]
    TablesTooLarge,
}

impl AdviceError {
    /// A suggested next step for the user.
    pub fn help(&self) -> String {
        match self {
            Self::Detect(error) => error.help().to_string(),
            Self::MultipleRuns(_) => "keep only the rows of the run to advise on".into(),
            Self::TablesTooLarge => "write the table nodes as OR and AND nodes, or use a smaller model".into(),
        }
    }
}
