//! The metrics of an evaluation, as ratios of sums over predictions.

use std::ops::{AddAssign, Sub};

use bytemuck::{Pod, Zeroable, cast, cast_mut};

/// Sums over predictions. A prediction is the classification of one node in one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct MetricSums {
    pub prediction_count: f64,
    pub compromised_count: f64,
    pub predicted_positive_count: f64,
    /// Predictions of compromise that are correct.
    pub true_positive_count: f64,
    pub probability: f64,
    pub squared_error: f64,
    /// The sum of `min(p, 1 - p)`.
    pub expected_error: f64,
    /// Maximal runs of compromised steps, each counted when it is first detected or when it ends.
    pub episode_count: f64,
    pub detected_episode_count: f64,
    /// The total number of steps from the start of each detected episode to its detection.
    pub detection_delay: f64,
}

type Fields = [f64; size_of::<MetricSums>() / size_of::<f64>()];

impl AddAssign for MetricSums {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        let fields: &mut Fields = cast_mut(self);
        fields.iter_mut().zip(cast::<_, Fields>(other)).for_each(|(sum, addend)| *sum += addend);
    }
}

impl Sub for MetricSums {
    type Output = Self;

    fn sub(mut self, other: Self) -> Self {
        let fields: &mut Fields = cast_mut(&mut self);
        fields.iter_mut().zip(cast::<_, Fields>(other)).for_each(|(sum, subtrahend)| *sum -= subtrahend);
        self
    }
}

impl std::iter::Sum for MetricSums {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        let mut total = Self::default();
        terms.for_each(|term| total += term);
        total
    }
}

/// A measure of detection quality. A node is predicted to be compromised if its probability exceeds one half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The fraction of predictions that are wrong.
    ErrorRate,
    /// The error rate that the posterior implies: the mean of `min(p, 1 - p)`.
    PredictedError,
    /// `ErrorRate` minus `PredictedError`, which is near 0 for a calibrated filter.
    ExcessError,
    /// The fraction of node-steps that are truly compromised.
    CompromisedRate,
    /// The fraction of predictions that are positive.
    DetectedRate,
    /// The mean posterior probability.
    MeanProbability,
    /// The mean squared difference between the probability and the true state.
    Brier,
    /// The fraction of compromised node-steps that are predicted positive.
    Recall,
    /// The fraction of clean node-steps that are predicted positive.
    FalsePositiveRate,
    /// The fraction of positive predictions that are correct.
    Precision,
    /// Precision, averaged over the thresholds at which recall rises.
    AveragePrecision,
    /// The fraction of compromise episodes that are detected before they end.
    EpisodeRecall,
    /// The mean number of steps from the start of an episode to its detection, over detected episodes.
    TimeToDetection,
}

impl Metric {
    /// The metrics over all predictions, in reporting order.
    pub const OVERALL: &[Self] = &[
        Self::ErrorRate,
        Self::PredictedError,
        Self::ExcessError,
        Self::CompromisedRate,
        Self::DetectedRate,
        Self::Brier,
        Self::Recall,
        Self::FalsePositiveRate,
        Self::Precision,
        Self::AveragePrecision,
        Self::EpisodeRecall,
        Self::TimeToDetection,
    ];
    /// The metrics of a method that gives no probabilities.
    pub const BASELINE: &[Self] = &[
        Self::ErrorRate,
        Self::DetectedRate,
        Self::Recall,
        Self::FalsePositiveRate,
        Self::Precision,
        Self::AveragePrecision,
        Self::EpisodeRecall,
        Self::TimeToDetection,
    ];
    /// The metrics of each step and of each node.
    pub const PER_STEP_OR_NODE: &[Self] =
        &[Self::ErrorRate, Self::PredictedError, Self::CompromisedRate, Self::DetectedRate, Self::Brier];
    /// The metrics of each calibration bin.
    pub const CALIBRATION: &[Self] = &[Self::MeanProbability, Self::CompromisedRate];

    /// The key in JSON and CSV results.
    pub fn name(self) -> &'static str {
        match self {
            Self::ErrorRate => "error_rate",
            Self::PredictedError => "predicted_error",
            Self::ExcessError => "excess_error",
            Self::CompromisedRate => "compromised_rate",
            Self::DetectedRate => "detected_rate",
            Self::MeanProbability => "mean_probability",
            Self::Brier => "brier",
            Self::Recall => "recall",
            Self::FalsePositiveRate => "false_positive_rate",
            Self::Precision => "precision",
            Self::AveragePrecision => "average_precision",
            Self::EpisodeRecall => "break_ins_found",
            Self::TimeToDetection => "time_to_detection",
        }
    }

    /// Returns `None` if the denominator is zero, and for average precision, which needs the score histogram.
    pub(super) fn compute_value(self, sums: MetricSums) -> Option<f64> {
        let (total, actual, predicted) = (sums.prediction_count, sums.compromised_count, sums.predicted_positive_count);
        let true_positives = sums.true_positive_count;
        let error_count = actual + predicted - 2.0 * true_positives;
        let (numerator, denominator) = match self {
            Self::ErrorRate => (error_count, total),
            Self::PredictedError => (sums.expected_error, total),
            Self::ExcessError => (error_count - sums.expected_error, total),
            Self::CompromisedRate => (actual, total),
            Self::DetectedRate => (predicted, total),
            Self::MeanProbability => (sums.probability, total),
            Self::Brier => (sums.squared_error, total),
            Self::Recall => (true_positives, actual),
            Self::FalsePositiveRate => (predicted - true_positives, total - actual),
            Self::Precision => (true_positives, predicted),
            Self::AveragePrecision => return None,
            Self::EpisodeRecall => (sums.detected_episode_count, sums.episode_count),
            Self::TimeToDetection => (sums.detection_delay, sums.detected_episode_count),
        };
        (denominator > 0.0).then(|| numerator / denominator)
    }
}
