//! Ranking metrics, from a histogram of scores whose size is independent of the number of predictions.

/// Scores are quantised to this many mantissa bits, so scores within about 2% of each other tie.
const MANTISSA_BITS: u32 = 5;
const DISCARDED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - MANTISSA_BITS;
/// Scores are clamped to this range. The odds of any probability below 1 are less than `MAX_SCORE`.
const MIN_SCORE: f64 = 1.0 / (1u64 << 40) as f64;
const MAX_SCORE: f64 = (1u64 << 54) as f64;
const BIN_COUNT: usize = quantize_score(MAX_SCORE) - quantize_score(MIN_SCORE) + 1;

const fn quantize_score(score: f64) -> usize {
    (score.to_bits() >> DISCARDED_BITS) as usize
}

/// For each bin of scores in increasing order, the number of predictions on [clean, compromised] nodes.
#[derive(Clone, Debug)]
pub(super) struct ScoreHistogram(pub Vec<[u64; 2]>);

impl Default for ScoreHistogram {
    fn default() -> Self {
        Self(vec![[0; 2]; BIN_COUNT])
    }
}

impl ScoreHistogram {
    #[inline]
    pub fn add_score(&mut self, score: f64, is_compromised: bool) {
        let bin = quantize_score(score.clamp(MIN_SCORE, MAX_SCORE)) - quantize_score(MIN_SCORE);
        self.0[bin][usize::from(is_compromised)] += 1;
    }

    pub fn merge_all<'a>(histograms: impl Iterator<Item = &'a Self>) -> Self {
        let mut total = Self::default();
        for histogram in histograms {
            let sums = total.0.as_flattened_mut().iter_mut();
            sums.zip(histogram.0.as_flattened()).for_each(|(sum, addend)| *sum += addend);
        }
        total
    }

    /// The average precision without the predictions in `excluded`, which must be a subset of this histogram.
    pub fn compute_average_precision(&self, excluded: Option<&Self>) -> Option<f64> {
        let (mut predicted_positive_count, mut true_positive_count, mut sum) = (0, 0, 0.0);
        for (bin, counts) in self.0.iter().enumerate().rev() {
            let excluded_counts = excluded.map_or([0; 2], |histogram| histogram.0[bin]);
            let [clean, compromised] = [counts[0] - excluded_counts[0], counts[1] - excluded_counts[1]];
            predicted_positive_count += clean + compromised;
            true_positive_count += compromised;
            if compromised > 0 {
                sum += compromised as f64 * true_positive_count as f64 / predicted_positive_count as f64;
            }
        }
        (true_positive_count > 0).then(|| sum / true_positive_count as f64)
    }

    /// The finite threshold that minimises the error count, or infinity if no positive prediction is best.
    pub fn find_best_threshold(&self) -> f64 {
        let (mut gain, mut best) = (0, (0, f64::INFINITY));
        for (bin, &[clean, compromised]) in self.0[..BIN_COUNT - 1].iter().enumerate().skip(1).rev() {
            gain += compromised as i64 - clean as i64;
            if gain > best.0 {
                best = (gain, f64::from_bits(((bin + quantize_score(MIN_SCORE)) as u64) << DISCARDED_BITS));
            }
        }
        best.1
    }
}
