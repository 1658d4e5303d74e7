//! Attack graph models and their mathematics.
//!
//! This crate opens no file, prints nothing and reads no clock.

mod adjacency;
pub mod advice;
pub mod aggregation;
pub mod detection;
pub mod evaluation;
pub mod events;
pub mod explanation;
pub mod interner;
pub mod interrupt;
pub mod learning;
pub mod model;
pub mod progress;
pub mod records;
pub mod risk;
mod scc;
pub mod sensitivity;
pub mod sharding;
mod simd;
pub mod simulation;
pub mod suggest;
#[cfg(test)]
mod testing;
pub mod time;
pub mod truth;
pub mod units;
