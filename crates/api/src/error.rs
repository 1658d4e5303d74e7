//! The error type of every job, and its conversions from the errors of other crates.

use std::fmt::{self, Display};
use std::io;

use bagwatch_engine::advice::AdviceError;
use bagwatch_engine::detection::DetectError;
use bagwatch_engine::evaluation::EvaluateError;
use bagwatch_engine::learning::records::LearnError;
use bagwatch_engine::risk::RiskError;
use bagwatch_engine::sensitivity::SensitivityError;
use bagwatch_engine::sharding::ShardMismatch;
use bagwatch_engine::simulation::SimulateError;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::sanitize_text;

/// The result of a fallible job or check.
pub type Result<T> = std::result::Result<T, Error>;

/// Selects the exit status and the Python exception class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// A file or in-memory input is invalid.
    Input,
    /// An option is out of range, missing or in conflict with another, whatever the inputs hold.
    Usage,
    /// An option does not suit the model or the log.
    Option,
    /// The evidence has zero likelihood under the model.
    Impossible,
    /// The job exceeds a memory or time limit.
    TooLarge,
    /// Any other failure, such as an I/O error.
    Other,
}

/// A failure. It displays as a message for the user, which is safe to print to a terminal.
#[derive(Debug)]
pub struct Error {
    /// The class of the failure.
    pub kind: ErrorKind,
    message: String,
}

impl Error {
    /// `help` is the next step for the user.
    pub fn new(kind: ErrorKind, problem: impl Display, help: impl Display) -> Self {
        let (problem, help) = (sanitize_text(&problem.to_string()), sanitize_text(&help.to_string()));
        Self { kind, message: format!("{problem}\n  = help: {help}") }
    }

    pub(crate) fn invalid_option(problem: impl Display, help: impl Display) -> Self {
        Self::new(ErrorKind::Option, problem, help)
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self { kind: ErrorKind::Input, message: error.to_string() }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self { kind: ErrorKind::Other, message: sanitize_text(&error.to_string()) }
    }
}

/// Converts errors that have a `help` method, given the kind of each.
macro_rules! impl_from_engine_errors {
    ($($error:ty => $kind:expr,)*) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::new($kind(&error), &error, error.help())
            }
        }
    )*};
}

impl_from_engine_errors! {
    AdviceError => classify_advice_error,
    DetectError => classify_detection_error,
    EvaluateError => classify_evaluation_error,
    LearnError => classify_learning_error,
    ShardMismatch => |_| ErrorKind::Other,
    RiskError => classify_risk_error,
    SensitivityError => classify_sensitivity_error,
    SimulateError => classify_simulation_error,
}

fn classify_advice_error(error: &AdviceError) -> ErrorKind {
    if let AdviceError::Detect(error) = error { classify_detection_error(error) } else { ErrorKind::Option }
}

fn classify_detection_error(error: &DetectError) -> ErrorKind {
    use DetectError::*;
    match error {
        UnsupportedTableNode { .. } | NoStepLength | TimestampOutlier { .. } => ErrorKind::Input,
        NoTimestamps | EndsBeforeStart { .. } => ErrorKind::Option,
        ImpossibleEvidence { .. } => ErrorKind::Impossible,
        ComponentTooLarge { .. }
        | ComponentTooSlow { .. }
        | TooManyEdges { .. }
        | TooManySteps { .. }
        | HistoryTooLarge { .. } => ErrorKind::TooLarge,
    }
}

fn classify_evaluation_error(error: &EvaluateError) -> ErrorKind {
    match error {
        EvaluateError::Detect(error) => classify_detection_error(error),
        EvaluateError::Simulate(error) => classify_simulation_error(error),
        EvaluateError::Sweep { .. } | EvaluateError::NothingToScore { .. } => ErrorKind::Option,
        EvaluateError::Sharding(_) => ErrorKind::Other,
    }
}

fn classify_learning_error(error: &LearnError) -> ErrorKind {
    use LearnError::*;
    match error {
        NoRecords | NoUsableRecords { .. } => ErrorKind::Input,
        TooLarge
        | IncompleteRecord(_)
        | ComponentTooLarge(_)
        | AtLine { .. }
        | TooManyStates(_)
        | TooManyTotalStates { .. } => ErrorKind::TooLarge,
        ConflictingSelection(_) | ImpossibleTarget(_) => ErrorKind::Option,
    }
}

fn classify_risk_error(error: &RiskError) -> ErrorKind {
    match error {
        RiskError::UnknownNode { .. } | RiskError::UnknownState { .. } => ErrorKind::Option,
        RiskError::Impossible(_) => ErrorKind::Impossible,
        RiskError::TooRare(_) | RiskError::TooLarge => ErrorKind::TooLarge,
    }
}

fn classify_sensitivity_error(error: &SensitivityError) -> ErrorKind {
    match error {
        SensitivityError::Risk(error) => classify_risk_error(error),
        SensitivityError::Detect(error) => classify_detection_error(error),
        SensitivityError::TooLarge { .. }
        | SensitivityError::TooRare { .. }
        | SensitivityError::InvalidTrialCount { .. } => ErrorKind::TooLarge,
        SensitivityError::Sharding(_) => ErrorKind::Other,
    }
}

fn classify_simulation_error(error: &SimulateError) -> ErrorKind {
    match error {
        SimulateError::Detect(error) => classify_detection_error(error),
        SimulateError::TooManyActions { .. } => ErrorKind::Option,
        SimulateError::ImpossibleEvidence { .. } => ErrorKind::Other,
    }
}
