//! Bit masks over the samples of a pass, and bit-parallel Bernoulli draws.

use std::array::from_fn;
use std::ops::{BitAnd, BitOr, BitXor, Not};

use rand::Rng;

use crate::simd::{Simd, SimdBase, u64x8};

const WORD_COUNT: usize = 8;
/// The number of bits of a probability that a draw uses.
const PRECISION_BITS: usize = 48;
/// The number of samples in one pass.
pub(crate) const SAMPLES_PER_PASS: usize = 64 * WORD_COUNT;

/// One value per sample.
pub(super) type PerSample<T> = [T; SAMPLES_PER_PASS];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(align(64))]
pub(super) struct SampleMask(pub [u64; WORD_COUNT]);

impl SampleMask {
    pub const NONE: Self = Self([0; WORD_COUNT]);
    pub const ALL: Self = Self([!0; WORD_COUNT]);

    pub fn from_predicate(predicate: impl Fn(usize) -> bool) -> Self {
        Self(from_fn(|word| (0..64).fold(0, |bits, bit| bits | u64::from(predicate(64 * word + bit)) << bit)))
    }

    #[inline(always)]
    pub fn any(self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) != 0
    }

    #[inline(always)]
    pub fn count(self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    #[inline(always)]
    pub fn contains(&self, sample: usize) -> bool {
        self.0[sample / 64] >> (sample % 64) & 1 == 1
    }

    /// Adds `amount` to the totals of the samples in the mask.
    #[inline(always)]
    pub fn add_to(self, totals: &mut PerSample<f64>, amount: f64) {
        for (word, totals) in self.0.into_iter().zip(totals.chunks_exact_mut(64)) {
            if word != 0 {
                for (bit, total) in totals.iter_mut().enumerate() {
                    *total += if word >> bit & 1 == 1 { amount } else { 0.0 };
                }
            }
        }
    }
}

macro_rules! word_by_word {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for SampleMask {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for word in 0..WORD_COUNT {
                    self.0[word] = self.0[word].$method(other.0[word]);
                }
                self
            }
        }
    )*};
}
word_by_word!(BitAnd bitand, BitOr bitor, BitXor bitxor);

impl Not for SampleMask {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ Self::ALL
    }
}

/// A probability as a 64-bit binary fraction. The cast saturates, so 1 becomes all ones.
#[inline(always)]
fn to_fixed_point(probability: f64) -> u64 {
    (probability * 2f64.powi(64)) as u64
}

/// `1 - exp(-hazard)` to 13 digits. Unlike `exp_m1`, it vectorises.
#[inline(always)]
fn approximate_probability(hazard: f64) -> f64 {
    const HALVING_COUNT: u32 = 8;
    let scaled_hazard = if hazard < 40.0 { hazard } else { 40.0 } / f64::from(1 << HALVING_COUNT);
    let mut probability = 0.0;
    for term in [9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0] {
        probability = scaled_hazard * (1.0 / term) * (1.0 - probability);
    }
    for _ in 0..HALVING_COUNT {
        probability *= 2.0 - probability;
    }
    probability
}

/// One probability per sample, bit-sliced: for each bit, least significant first, the samples in which it is set.
pub(super) struct BitSlicedProbabilities([SampleMask; 64]);

impl BitSlicedProbabilities {
    pub const ZERO: Self = Self([SampleMask::NONE; 64]);

    /// Sets each sample's probability to `1 - exp(-hazard)`.
    #[inline(always)]
    pub fn set_from_hazards(&mut self, hazard: impl Fn(usize) -> f64) {
        let mut digits = [0; SAMPLES_PER_PASS];
        for (sample, digits) in digits.iter_mut().enumerate() {
            // In [1, 2), the mantissa is the binary fraction.
            let shifted = 1.0 + approximate_probability(hazard(sample));
            *digits = shifted.to_bits().min(2f64.to_bits() - 1) << 12;
        }
        for (bit, row) in self.0.iter_mut().enumerate() {
            row.0 = from_fn(|word| digits[64 * word + bit]);
        }
        // Transposes each 64 x 64 bit matrix by swapping blocks of halving size.
        let mut mask = u64::MAX;
        for width in [32, 16, 8, 4, 2, 1] {
            mask ^= mask << width;
            for rows in self.0.chunks_exact_mut(2 * width) {
                let (lower, upper) = rows.split_at_mut(width);
                for (low, high) in lower.iter_mut().zip(upper) {
                    for word in 0..WORD_COUNT {
                        let swapped = (low.0[word] >> width ^ high.0[word]) & mask;
                        high.0[word] ^= swapped;
                        low.0[word] ^= swapped << width;
                    }
                }
            }
        }
    }
}

/// One xoshiro256++ generator per SIMD lane.
pub(super) struct BernoulliSampler<S: Simd> {
    simd: S,
    state: [u64x8<S>; 4],
    /// If set, draws are coupled: their random bits depend only on this key and the stream id.
    key: Option<[u64x8<S>; 4]>,
}

impl<S: Simd> BernoulliSampler<S> {
    #[inline(always)]
    pub fn new(simd: S, rng: &mut impl Rng, is_coupled: bool) -> Self {
        let state = from_fn(|_| u64x8::load_array(simd, from_fn(|_| rng.next_u64())));
        Self { simd, state, key: is_coupled.then_some(state) }
    }

    /// If draws are coupled, reseeds the generators for `stream_id` with the SplitMix64 finaliser.
    #[inline(always)]
    fn seed_stream(&mut self, stream_id: u32) {
        let Some(key) = &self.key else { return };
        let offset = u64::from(stream_id).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        for (state, key) in self.state.iter_mut().zip(key) {
            let mut words = key.to_array();
            for word in &mut words {
                let mut mixed = word.wrapping_add(offset);
                mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
                mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
                *word = mixed ^ mixed >> 31;
            }
            *state = u64x8::load_array(self.simd, words);
        }
    }

    #[inline(always)]
    fn next_random_bits(&mut self) -> u64x8<S> {
        let [a, b, c, d] = self.state;
        let (sum, ac, bd) = (a + d, a ^ c, b ^ d);
        self.state = [a ^ bd, b ^ ac, ac ^ (b << 17), (bd << 45) | (bd >> 19)];
        ((sum << 23) | (sum >> 41)) + a
    }

    /// The samples of `mask` in which an attempt with this `probability` succeeds.
    #[inline(always)]
    pub fn sample_bernoulli(&mut self, stream_id: u32, mask: SampleMask, probability: f64) -> SampleMask {
        if probability >= 1.0 {
            mask
        } else {
            self.sample_below_threshold(stream_id, mask, Threshold::Shared(to_fixed_point(probability)))
        }
    }

    /// Compares a uniform variate with the threshold bit by bit. Each bit decides half of the undecided samples.
    #[inline(always)]
    pub fn sample_below_threshold(&mut self, stream_id: u32, mask: SampleMask, threshold: Threshold) -> SampleMask {
        // Enough to decide most masks in one batch: a mispredicted branch costs more than a few unused bits.
        const BITS_PER_BATCH: usize = 12;
        let (mut undecided, mut successes) = (u64x8::load_array(self.simd, mask.0), u64x8::splat(self.simd, 0));
        // An independent random bit can directly mean "differs from the threshold". A coupled one is the variate's bit.
        let is_coupled = u64x8::splat(self.simd, if self.key.is_some() { !0 } else { 0 });
        let mut first = 0;
        while first + BITS_PER_BATCH <= PRECISION_BITS && SampleMask(undecided.to_array()).any() {
            if first == 0 {
                self.seed_stream(stream_id);
            }
            for bit_index in first..first + BITS_PER_BATCH {
                let digit = match threshold {
                    Threshold::Shared(bits) => u64x8::splat(self.simd, ((bits << bit_index) as i64 >> 63) as u64),
                    Threshold::PerSample(slices) => u64x8::load_array(self.simd, slices.0[63 - bit_index].0),
                };
                let decided = undecided & (self.next_random_bits() ^ digit & is_coupled);
                successes |= decided & digit;
                undecided ^= decided;
            }
            first += BITS_PER_BATCH;
        }
        SampleMask(successes.to_array())
    }
}

/// The success probability of a draw: one 64-bit binary fraction for all samples, or one per sample.
#[derive(Clone, Copy)]
pub(super) enum Threshold<'a> {
    Shared(u64),
    PerSample(&'a BitSlicedProbabilities),
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::simd::{Level, dispatch};
    use crate::testing::create_rng;

    #[test]
    fn each_lane_matches_reference_generator() {
        dispatch!(Level::new(), simd => {
            assert_matches_reference_generator(BernoulliSampler::new(simd, &mut create_rng(1), false))
        });
    }

    #[test]
    fn bit_sliced_probabilities_match_exp_m1() {
        let mut rng = create_rng(2);
        let mut hazards: PerSample<f64> = from_fn(|_| 10f64.powf(rng.random_range(-12.0..2.0)));
        hazards[..2].copy_from_slice(&[0.0, f64::INFINITY]);
        let mut probabilities = BitSlicedProbabilities::ZERO;
        probabilities.set_from_hazards(|sample| hazards[sample]);
        for (sample, hazard) in hazards.into_iter().enumerate() {
            let digits =
                probabilities.0.iter().fold(0.0, |lower, digit| (lower + f64::from(digit.contains(sample))) / 2.0);
            let expected = -(-hazard).exp_m1();
            assert!((digits - expected).abs() <= 2e-16 + 1e-13 * expected, "{hazard}: {digits}");
        }
    }

    #[test]
    fn coupled_draws_are_monotone_in_probability() {
        dispatch!(Level::new(), simd => {
            assert_coupled_samples_are_monotone(BernoulliSampler::new(simd, &mut create_rng(3), true))
        });
    }

    fn assert_coupled_samples_are_monotone(mut sampler: BernoulliSampler<impl Simd>) {
        let [low, other, high] = [(1, 0.24), (2, 0.24), (1, 0.26)]
            .map(|(stream_id, p)| sampler.sample_bernoulli(stream_id, SampleMask::ALL, p));
        assert!(low & high == low && low != high && other & high != other);
    }

    fn assert_matches_reference_generator(mut sampler: BernoulliSampler<impl Simd>) {
        let seed = |word: usize| from_fn(|byte| sampler.state[byte / 8][word].to_le_bytes()[byte % 8]);
        let mut reference: [_; WORD_COUNT] = from_fn(|word| Xoshiro256PlusPlus::from_seed(seed(word)));
        for _ in 0..20 {
            assert_eq!(sampler.next_random_bits().to_array(), reference.each_mut().map(|rng| rng.next_u64()));
        }
    }
}
