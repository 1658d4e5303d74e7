//! Noise distributions, and how they perturb a row of probabilities.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use serde::Serialize;

use crate::simd::Line;

/// The lower bound on a perturbed entry, before its row is renormalised.
const MIN_PROBABILITY: f64 = 1e-9;
/// The largest noise scale: far above the scale at which noise dominates, and far below overflow.
pub const MAX_SCALE: f64 = 1e6;

/// The distribution of the noise, before scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Noise {
    /// Standard normal.
    Normal,
    /// Pareto type II with shape 1, which is non-negative and has no finite mean.
    Pareto,
}

/// What the noise is added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Perturbation {
    /// Each entry of a row.
    Probability,
    /// The logarithm of each entry, so that small probabilities change by a factor, and 0 and 1 are unchanged.
    LogOdds,
}

/// How the trials of a study are drawn.
#[derive(Clone, Debug, PartialEq)]
pub struct TrialSettings {
    /// Each distribution is studied separately.
    pub noises: Vec<Noise>,
    /// The factor applied to each draw, from 0 to [`MAX_SCALE`].
    pub scale: f64,
    /// The number of trials per study.
    pub trial_count: u64,
    /// The random seed, which determines the result.
    pub seed: u64,
}

/// The random stream of one block of trials.
pub(super) fn create_block_rng(seed: u64, block: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(Xoshiro256PlusPlus::seed_from_u64(seed).next_u64() ^ block)
}

impl Noise {
    /// Every distribution, in reporting order.
    pub const ALL: [Self; 2] = [Self::Normal, Self::Pareto];

    /// The name used in options and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::Pareto => "pareto",
        }
    }

    /// Fills `draws`, whose length must be even. Random bits are generated first, so that the transform vectorises.
    #[inline(always)]
    pub(super) fn fill_samples(self, draws: &mut [f64], rng: &mut Xoshiro256PlusPlus) {
        let words: &mut [u64] = bytemuck::cast_slice_mut(draws);
        match self {
            Self::Normal => {
                let (first_half, second_half) = words.split_at_mut(words.len() / 2);
                first_half.fill_with(|| rng.next_u64());
                for (first, second) in first_half.iter_mut().zip(second_half) {
                    let (x, y) = sample_normal_pair(*first);
                    (*first, *second) = (f64::from(x).to_bits(), f64::from(y).to_bits());
                }
            }
            Self::Pareto => {
                words.fill_with(|| rng.next_u64());
                for word in words {
                    let uniform = 2.0 - f64::from_bits(1f64.to_bits() | *word >> 12);
                    *word = (1.0 / uniform - 1.0).to_bits();
                }
            }
        }
    }
}

/// Two independent standard normal variates by the Box-Muller transform, accurate to about six digits.
///
/// These draws dominate the cost of a trial, and neither a ziggurat nor the standard `ln` and `sin` vectorise.
#[inline(always)]
pub(super) fn sample_normal_pair(word: u64) -> (f32, f32) {
    let uniform = (((word >> 33) as i32 as f32 + 0.5) / (1u32 << 31) as f32).to_bits() as i32;
    // The uniform variate is `2^exponent * mantissa`, and `ln(mantissa) = 2 atanh(ratio)`.
    let exponent = (uniform - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits((uniform - (exponent << 23)) as u32);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let atanh = ratio * evaluate_series(ratio * ratio, [1.0, 3.0, 5.0, 7.0]);
    let radius = (-2.0 * (exponent as f32 * LN_2 + 2.0 * atanh)).sqrt();
    let half_angle = word as i32 as f32 * (FRAC_PI_2 / (1u32 << 31) as f32);
    let square = half_angle * half_angle;
    let sin = half_angle * evaluate_series(square, [1.0, -6.0, 120.0, -5040.0, 362_880.0, -39_916_800.0]);
    let cos = evaluate_series(square, [1.0, -2.0, 24.0, -720.0, 40_320.0, -3_628_800.0, 479_001_600.0]);
    (radius * (cos * cos - sin * sin), radius * 2.0 * sin * cos)
}

/// The sum of `x^i / divisors[i]`.
#[inline(always)]
fn evaluate_series<const N: usize>(x: f32, divisors: [f32; N]) -> f32 {
    let mut sum = 1.0 / divisors[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum * x + 1.0 / divisors[index];
    }
    sum
}

#[inline(always)]
pub(super) fn shift_probability(entry: f64, shift: f64) -> f64 {
    (entry + shift).max(MIN_PROBABILITY)
}

#[inline(always)]
pub(super) fn normalise_row(row: &mut [Line]) {
    let mut total = Line::splat(0.0);
    for &entry in &*row {
        total = total + entry;
    }
    let inverse = Line::splat(1.0) / total;
    for entry in row {
        *entry = *entry * inverse;
    }
}

impl Perturbation {
    /// The first entry of the row `(probability, 1 - probability)` after adding `shifts` and renormalising.
    pub(super) fn apply(self, probability: f64, shifts: [f64; 2]) -> f64 {
        let (success_weight, failure_weight) = match self {
            Self::Probability => {
                (shift_probability(probability, shifts[0]), shift_probability(1.0 - probability, shifts[1]))
            }
            Self::LogOdds => {
                // Clamping keeps a heavy tail from making an attempt certain or impossible.
                let odds_ratio = (shifts[0] - shifts[1]).exp().clamp(MIN_PROBABILITY, 1.0 / MIN_PROBABILITY);
                (probability * odds_ratio, 1.0 - probability)
            }
        };
        success_weight / (success_weight + failure_weight)
    }
}
