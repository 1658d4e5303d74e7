//! The results of an evaluation.

use super::{MetricRow, Scores};
use crate::detection::PartitionSummary;

/// The evaluation of one combination of the sweeps' values.
#[derive(Clone, Debug, PartialEq)]
pub struct SweepPoint {
    /// The value of each sweep.
    pub values: Vec<String>,
    /// The scores under those values.
    pub evaluation: Evaluation,
}

/// The scores of the filter, and of the baselines, over all runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// The model's connected components, and how many nodes were approximated.
    pub partition: PartitionSummary,
    /// The number of scored runs.
    pub run_count: u64,
    /// The length of the longest run, including the warm-up.
    pub step_count: u64,
    /// The filter's metrics.
    pub scores: Scores,
    /// Empty for simulated runs.
    pub baselines: Vec<Baseline>,
}

/// A model-free detector, scored for comparison.
#[derive(Clone, Debug, PartialEq)]
pub enum Baseline {
    /// Classifies a node as compromised from its first alert until it is reimaged.
    LatchedAlert(MetricRow),
    /// Thresholds a node's number of alerts in the last 24 hours, counting at most three per rule.
    DailySum {
        /// Minimises the error count on the scored log itself, so the scores are optimistic. It is infinite if
        /// classifying every node as clean is best.
        threshold: f64,
        /// The metrics at that threshold.
        scores: MetricRow,
    },
}

impl Baseline {
    /// The metrics in [`Metric::BASELINE`](super::Metric::BASELINE).
    pub fn scores(&self) -> &MetricRow {
        let (Self::LatchedAlert(scores) | Self::DailySum { scores, .. }) = self;
        scores
    }
}
