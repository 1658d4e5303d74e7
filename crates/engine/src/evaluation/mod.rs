//! Detection accuracy, on simulated runs or on a log with ground truth.
//!
//! The prediction for each node and step is accumulated by group of runs. A leave-one-group-out jackknife gives each
//! metric's standard error.

mod accumulator;
mod baselines;
mod error;
mod evaluate;
mod metric;
mod options;
mod paper;
mod point_evaluator;
mod ranking;
mod result;
mod scores;
mod sweep;
#[cfg(test)]
mod tests;

pub use error::EvaluateError;
pub use evaluate::{evaluate, evaluate_shard};
pub use metric::Metric;
pub use options::{EvaluateOptions, EvaluationSource};
pub use paper::{PaperFigure, build_paper_figures};
pub use result::{Baseline, Evaluation, SweepPoint};
pub use scores::{Breakdown, JackknifeUnit, MetricEstimate, MetricRow, Scores};
pub use sweep::Sweep;
