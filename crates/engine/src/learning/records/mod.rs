//! Learns the parameters of the static model from records.
//!
//! `free_parameters` selects what is learned, `plan` splits the model into components, `training_data` reduces the
//! records to distinct patterns, `em` fits the parameters, and `support` estimates their precision.

pub(super) mod component;
pub(super) mod em;
mod error;
mod estimates;
mod expectation;
mod families;
pub(super) mod free_parameters;
mod gates;
mod learner;
mod options;
pub(super) mod patterns;
pub(super) mod plan;
mod scoring;
mod selection_bias;
mod support;
#[cfg(test)]
mod tests;
pub(super) mod training_data;
pub(super) mod weighted;

pub use error::LearnError;
pub use learner::{FlaggedRecord, FlaggedRecords, RecordLearningResult, learn_from_records};
pub use options::{DEFAULT_ETA, DEFAULT_PRIOR_WEIGHT, LearnOptions, NoiseRate, Prior, build_any_compromised_selection};
pub use selection_bias::SelectionBias;
