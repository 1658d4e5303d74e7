//! Errors of learning from records.

use super::gates::{MAX_COMPROMISED_MEMBERS, MAX_SCC_SIZE};

/// Why no parameters could be learned.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LearnError {
    /// The input has no records.
    #[error("there are no records to learn from")]
    NoRecords,
    /// Every record is impossible or violates the selection.
    #[error("none of the {count} records can be used; the first, on line {line}: {reason}")]
    NoUsableRecords {
        /// The number of records read.
        count: u64,
        /// The line number of the first record.
        line: u32,
        /// Why that record was excluded.
        reason: String,
    },
    /// A required circuit exceeds its budget.
    #[error("this needs exact inference on the whole model, which is too densely connected for it")]
    TooLarge,
    /// The node with this id is missing from a record, and the full model's circuit exceeds its budget.
    #[error("`{0}` is missing, and the model is too densely connected to learn from incomplete records")]
    IncompleteRecord(String),
    /// A record has too many compromised nodes in the strongly connected component of the node with this id.
    #[error(
        "too many nodes are compromised in the strongly connected component of `{0}`; the limit is \
         {MAX_COMPROMISED_MEMBERS} per record, of which {MAX_SCC_SIZE} may be mutually reachable"
    )]
    ComponentTooLarge(String),
    /// An error caused by one record.
    #[error("the record on line {line} cannot be used: {error}")]
    AtLine {
        /// The record's line number.
        line: u32,
        /// The cause.
        error: Box<Self>,
    },
    /// The states of the node with this id do not fit a record cell.
    #[error("node `{0}` has more than 32,767 states")]
    TooManyStates(String),
    /// The weighted estimator's covariance matrix would be too large.
    #[error("the weighted estimator takes at most {limit} states in all, and the model has {states}")]
    TooManyTotalStates {
        /// The sum of the nodes' state counts.
        states: usize,
        /// The maximum supported.
        limit: usize,
    },
    /// The selection has two states of the node with this id.
    #[error("the selection names two states of node `{0}`")]
    ConflictingSelection(String),
    /// This target of a sample size simulation, as `NODE=STATE`, has probability 0.
    #[error("`{0}` has probability 0 in the model, so it has no relative error")]
    ImpossibleTarget(String),
}

/// An error caused by the record at `record_index` of a block.
#[derive(Debug)]
pub struct RecordError {
    pub record_index: usize,
    pub error: LearnError,
}

impl From<RecordError> for LearnError {
    fn from(record_error: RecordError) -> Self {
        record_error.error
    }
}

impl LearnError {
    /// A suggested next step for the user.
    pub fn help(&self) -> &'static str {
        match self {
            Self::NoRecords => "put one row per observed period or attempt below the header",
            Self::NoUsableRecords { .. } => {
                "check that the records belong to this model and selection, or give --flip-rate if cells can be wrong"
            }
            Self::TooLarge => {
                "use a smaller part of the model; learning from complete records with no noise or selection needs the least"
            }
            Self::IncompleteRecord(_) => {
                "give every node's state in every record, or learn a smaller part of the model"
            }
            Self::ComponentTooLarge(_) => {
                "learn from a log with --events and --truth, which give the order of compromise"
            }
            Self::AtLine { error, .. } => error.help(),
            Self::TooManyStates(_) => "merge some of its states",
            Self::TooManyTotalStates { .. } => "use --flip-rate or --junk-rate for noisy records",
            Self::ConflictingSelection(_) => "name one state for each node",
            Self::ImpossibleTarget(_) => "choose a target that can happen",
        }
    }
}
