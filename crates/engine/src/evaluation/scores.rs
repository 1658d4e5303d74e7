//! Computes the metrics and their jackknife standard errors from the accumulated sums.

use super::accumulator::{BIN_EDGES, GroupAccumulators, MetricAccumulator, ScoringLayout};
use super::metric::{Metric, MetricSums};
use super::ranking::ScoreHistogram;
use crate::model::NodeIndex;

/// The value of one metric, with its standard error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MetricEstimate {
    /// The estimated metric.
    pub metric: Metric,
    /// `None` if it is undefined, such as recall when no node was compromised.
    pub value: Option<f64>,
    /// `None` if the value depends on a single jackknife group.
    pub standard_error: Option<f64>,
}

/// The metrics of a subset of the predictions.
#[derive(Clone, Debug, PartialEq)]
pub struct MetricRow<Key = ()> {
    /// Identifies the subset, such as a node or a range of steps.
    pub key: Key,
    /// The number of predictions in the subset.
    pub prediction_count: u64,
    /// One estimate per metric, in reporting order.
    pub estimates: Vec<MetricEstimate>,
}

impl<Key> MetricRow<Key> {
    /// The estimate of `metric`, which has no value if this row does not report it.
    pub fn get(&self, metric: Metric) -> MetricEstimate {
        let found = self.estimates.iter().find(|estimate| estimate.metric == metric);
        found.copied().unwrap_or(MetricEstimate { metric, value: None, standard_error: None })
    }
}

/// The unit that the jackknife leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JackknifeUnit {
    /// Groups of independent runs.
    Runs,
    /// The step blocks or the node sets of a single run, whichever give the larger standard error.
    BlocksOrNodes,
}

/// A partition of the predictions for reporting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breakdown {
    /// [`Scores::by_step`].
    Step,
    /// [`Scores::by_node`].
    Node,
    /// [`Scores::calibration`].
    Calibration,
}

/// All metrics of one method.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// The basis of the standard errors.
    pub jackknife_unit: JackknifeUnit,
    /// The metrics over all predictions.
    pub overall: MetricRow,
    /// The number of compromise episodes: maximal runs of steps in which a node is compromised.
    pub episode_count: u64,
    /// Keyed by first and last step, which differ only in runs of over 10,000 steps.
    pub by_step: Vec<MetricRow<[u64; 2]>>,
    /// One row per scored node.
    pub by_node: Vec<MetricRow<NodeIndex>>,
    /// Keyed by probability bin, with an inclusive upper bound. Empty bins are omitted.
    pub calibration: Vec<MetricRow<[f64; 2]>>,
}

/// One or two partitions of all predictions into jackknife groups.
pub(super) struct JackknifePartitions(Vec<Vec<MetricAccumulator>>);

impl JackknifePartitions {
    pub fn new(groups: Vec<GroupAccumulators>) -> Self {
        let mut runs = Vec::new();
        for group in groups {
            match group {
                GroupAccumulators::MultipleRuns(accumulator) => runs.push(*accumulator),
                GroupAccumulators::SingleRun { step_blocks, node_sets } => {
                    return Self(vec![step_blocks, node_sets]);
                }
            }
        }
        Self(vec![runs])
    }

    pub fn merge_histograms(&self) -> ScoreHistogram {
        ScoreHistogram::merge_all(self.0[0].iter().map(|accumulator| &accumulator.histogram))
    }

    pub fn compute_overall_row(&self, metrics: &[Metric]) -> MetricRow {
        let mut row = self.compute_row((), metrics, |accumulator| Some(accumulator.by_bin.into_iter().sum()));
        if let Some(estimate) = row.estimates.iter_mut().find(|item| item.metric == Metric::AveragePrecision) {
            let merged = self.merge_histograms();
            let leave_one_out = |group: &MetricAccumulator| merged.compute_average_precision(Some(&group.histogram));
            let partitions = self.0.iter().map(|groups| groups.iter().map(leave_one_out).collect());
            estimate.value = merged.compute_average_precision(None);
            estimate.standard_error = compute_max_standard_error(partitions);
        }
        row
    }

    pub fn compute_scores(&self, layout: &ScoringLayout) -> Scores {
        let (steps_per_row, metrics) = (layout.steps_per_row(), Metric::PER_STEP_OR_NODE);
        let compute_step_row = |row: usize| {
            let bounds = [row as u64 * steps_per_row + 1, layout.step_count.min((row as u64 + 1) * steps_per_row)];
            let key = bounds.map(|step| layout.warm_up_step_count + step);
            self.compute_row(key, metrics, |group| group.by_step.get(row).copied())
        };
        let compute_node_row =
            |i: usize| self.compute_row(layout.nodes[i], metrics, |group| group.by_node.get(i).copied());
        let compute_bin_row = |bin: usize| {
            self.compute_row([BIN_EDGES[bin], BIN_EDGES[bin + 1]], Metric::CALIBRATION, |group| Some(group.by_bin[bin]))
        };
        let total: MetricSums = self.0[0].iter().flat_map(|group| group.by_bin).sum();
        Scores {
            jackknife_unit: if self.0.len() == 1 { JackknifeUnit::Runs } else { JackknifeUnit::BlocksOrNodes },
            overall: self.compute_overall_row(Metric::OVERALL),
            episode_count: total.episode_count as u64,
            by_step: (0..layout.row_count()).map(compute_step_row).collect(),
            by_node: (0..layout.nodes.len()).map(compute_node_row).collect(),
            calibration: (0..BIN_EDGES.len() - 1).map(compute_bin_row).filter(|row| row.prediction_count > 0).collect(),
        }
    }

    /// `select_sums` returns `None` for the groups of a partition that does not keep these sums.
    fn compute_row<Key>(
        &self,
        key: Key,
        metrics: &[Metric],
        select_sums: impl Fn(&MetricAccumulator) -> Option<MetricSums>,
    ) -> MetricRow<Key> {
        let partitions: Vec<Vec<MetricSums>> =
            self.0.iter().filter_map(|groups| groups.iter().map(&select_sums).collect()).collect();
        let total: MetricSums = partitions[0].iter().copied().sum();
        let compute_estimate = |&metric: &Metric| {
            let leave_one_out =
                |groups: &Vec<MetricSums>| groups.iter().map(|&group| metric.compute_value(total - group)).collect();
            let standard_error = compute_max_standard_error(partitions.iter().map(leave_one_out));
            MetricEstimate { metric, value: metric.compute_value(total), standard_error }
        };
        let estimates = metrics.iter().map(compute_estimate).collect();
        MetricRow { key, prediction_count: total.prediction_count as u64, estimates }
    }
}

/// The largest jackknife standard error over `partitions`, each of which lists a metric's leave-one-out values.
fn compute_max_standard_error(partitions: impl Iterator<Item = Vec<Option<f64>>>) -> Option<f64> {
    let jackknife = |values: Vec<Option<f64>>| {
        let group_count = values.len() as f64;
        let mean = values.iter().copied().sum::<Option<f64>>()? / group_count;
        let sum_of_squares: f64 = values.iter().flatten().map(|value| (value - mean).powi(2)).sum();
        Some((sum_of_squares * (group_count - 1.0) / group_count).sqrt())
    };
    let errors: Option<Vec<f64>> = partitions.filter(|values| values.len() > 1).map(jackknife).collect();
    errors?.into_iter().reduce(f64::max)
}
