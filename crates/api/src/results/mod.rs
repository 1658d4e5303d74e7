//! The result of each job. Its `Serialize` implementation gives the output of `--format json`.

pub mod advice;
pub mod check;
pub mod detection;
pub mod evaluation;
pub mod explanation;
pub mod import;
mod lazy;
pub mod learning;
pub mod risk;
pub mod samples;
pub mod sensitivity;
pub mod simulation;
