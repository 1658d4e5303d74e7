//! Summary statistics of a quantity over Monte Carlo trials.

use serde::Serialize;

/// The mean, standard deviation and three quantiles of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SummaryStatistics {
    /// The arithmetic mean.
    pub mean: f64,
    /// The sample standard deviation; 0 for a single value.
    pub sd: f64,
    /// The 5th percentile.
    pub p05: f64,
    /// The median.
    pub p50: f64,
    /// The 95th percentile.
    pub p95: f64,
}

impl SummaryStatistics {
    pub(super) fn from_constant(value: f64) -> Self {
        Self { mean: value, sd: 0.0, p05: value, p50: value, p95: value }
    }

    /// Reorders `values`, which must not be empty. Quantiles interpolate between the two nearest values.
    pub(super) fn from_values(values: &mut [f64]) -> Self {
        let (count, first) = (values.len() as f64, values[0]);
        let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count;
        let sum_of_squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        // Each selection partitions the values, so the next one skips the lower part.
        let mut partition_start = 0;
        let [p05, p50, p95] = [0.05, 0.5, 0.95].map(|level| {
            let rank = level * (count - 1.0);
            let (_, &mut low, above) =
                values[partition_start..].select_nth_unstable_by(rank as usize - partition_start, f64::total_cmp);
            partition_start = rank as usize;
            low + rank.fract() * (above.iter().copied().reduce(f64::min).unwrap_or(low) - low)
        });
        Self { mean, sd: (sum_of_squares / (count - 1.0).max(1.0)).sqrt(), p05, p50, p95 }
    }
}
