//! The number of records that learning needs: a worst-case bound, and a simulation for a given model.

mod bound;
mod simulation;
#[cfg(test)]
mod tests;

pub use bound::{BoundSweep, SampleComplexityBound};
#[cfg(test)]
pub(super) use simulation::corrupt_records;
pub use simulation::{
    CurvePoint, Estimator, LearningCurve, SampleSizeOptions, SampleSizeSimulation, simulate_learning_curves,
};
