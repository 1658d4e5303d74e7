//! The result of `simulate`.

use std::path::PathBuf;

use serde::Serialize;

/// The totals of a simulation.
#[derive(Serialize)]
pub struct SimulationResult {
    /// The number of runs.
    pub runs: u32,
    /// The number of steps in each run.
    pub steps: u64,
    /// The number of events in all runs.
    pub events: u64,
    /// The fraction of nodes that were compromised, averaged over runs and steps.
    pub compromised_rate: f64,
    /// The model file, if the runs were saved and the model came from a file.
    #[serde(skip)]
    pub model_path: Option<PathBuf>,
    /// The event log and the truth file, if the runs were saved.
    #[serde(skip)]
    pub output_paths: Option<[PathBuf; 2]>,
}
