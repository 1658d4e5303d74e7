//! Readers and writers for models, Bayesian networks and records, and the importers.
//!
//! Every reader fails with an [`InputError`](bagwatch_ingest::InputError) that gives the location and a next step.

pub mod import;
pub mod model;
pub mod networks;
pub mod output;
pub mod records;
pub mod simulated;
pub mod tabular;
pub mod truth;
mod xml;

pub use output::write_atomically;
