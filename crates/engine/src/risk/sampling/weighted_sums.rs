//! Weighted sums over samples.

use std::array::from_fn;
use std::ops::AddAssign;

use super::pass::SamplingPass;
use super::sample_mask::{PerSample, SAMPLES_PER_PASS, SampleMask};
use crate::model::Model;

/// A sum over samples, weighted once by the weights and once by their squares.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct WeightedSum {
    pub linear: f64,
    pub squared: f64,
}

impl WeightedSum {
    fn scale_values(self, factor: f64) -> Self {
        Self { linear: self.linear * factor, squared: self.squared * factor }
    }

    /// The sum after every weight is multiplied by `factor`.
    fn scale_weights(self, factor: f64) -> Self {
        Self { linear: self.linear * factor, squared: self.squared * factor * factor }
    }
}

impl AddAssign for WeightedSum {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.linear += other.linear;
        self.squared += other.squared;
    }
}

/// The layout of [`WeightedSums::states`].
pub(super) struct SumLayout {
    /// The offset of each node's sums. The gates come first, in the order of `values`.
    pub starts: Vec<usize>,
    len: usize,
    /// Each gate and its value, sorted by value and divided by `value_scale` so that squares cannot overflow.
    pub values: Vec<(usize, f64)>,
    pub value_scale: f64,
}

impl SumLayout {
    pub fn new(model: &Model, gates: &[usize]) -> Self {
        let value = |node: usize| model.nodes[node].loss();
        let value_scale = gates.iter().map(|&node| value(node).abs()).fold(f64::MIN_POSITIVE, f64::max);
        let mut values: Vec<_> = gates.iter().map(|&node| (node, value(node) / value_scale)).collect();
        values.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (mut starts, mut len) = (vec![0; model.nodes.len()], values.len());
        values.iter().enumerate().for_each(|(index, &(node, _))| starts[node] = index);
        for (start, node) in starts.iter_mut().zip(&model.nodes).filter(|(_, node)| node.table.is_some()) {
            *start = len;
            len += node.state_count();
        }
        Self { starts, len, values, value_scale }
    }
}

#[derive(Default)]
pub(super) struct WeightedSums {
    /// The logarithm of the largest weight so far, by which all sums are scaled.
    pub log_scale: f64,
    pub total: WeightedSum,
    /// One for each gate's `compromised`, and one for each state of a table node.
    pub states: Vec<WeightedSum>,
    pub loss: WeightedSum,
    pub loss_squared: WeightedSum,
    /// See [`SampleWeights::support`](super::weights::SampleWeights::support).
    pub support: Vec<f64>,
    pub work: u64,
}

impl WeightedSums {
    pub fn new(layout: &SumLayout) -> Self {
        Self { log_scale: f64::NEG_INFINITY, states: vec![WeightedSum::default(); layout.len], ..Self::default() }
    }

    fn iter_sums_mut(&mut self) -> impl Iterator<Item = &mut WeightedSum> {
        [&mut self.total, &mut self.loss, &mut self.loss_squared].into_iter().chain(&mut self.states)
    }

    fn raise_log_scale(&mut self, log_scale: f64) {
        if log_scale > self.log_scale {
            let factor = (self.log_scale - log_scale).exp();
            self.iter_sums_mut().for_each(|sum| *sum = sum.scale_weights(factor));
            self.log_scale = log_scale;
        }
    }

    fn add_support_and_work(&mut self, support: &[f64], work: u64) {
        self.support.resize(support.len(), 0.0);
        self.support.iter_mut().zip(support).for_each(|(sum, increment)| *sum += increment);
        self.work += work;
    }

    pub fn merge(&mut self, mut other: Self) {
        self.add_support_and_work(&other.support, other.work);
        self.raise_log_scale(other.log_scale);
        other.raise_log_scale(self.log_scale);
        self.iter_sums_mut().zip(other.iter_sums_mut()).for_each(|(sum, increment)| *sum += *increment);
    }

    #[inline(always)]
    pub fn add_pass(&mut self, pass: &SamplingPass, layout: &SumLayout) {
        self.add_support_and_work(&pass.weights.support, pass.estimate_work());
        let log_weights = &pass.weights.log_weights;
        let accepted =
            pass.weights.accepted & SampleMask::from_predicate(|sample| log_weights[sample] > f64::NEG_INFINITY);
        if !accepted.any() {
            return;
        }
        let accepted_log_weights =
            || (0..SAMPLES_PER_PASS).filter(|&sample| accepted.contains(sample)).map(|sample| log_weights[sample]);
        let max_log_weight = accepted_log_weights().fold(f64::NEG_INFINITY, f64::max);
        self.raise_log_scale(max_log_weight);
        let log_scale = self.log_scale;
        let weight =
            |log_weight: f64| WeightedSum { linear: 1.0, squared: 1.0 }.scale_weights((log_weight - log_scale).exp());
        let uniform_weight =
            accepted_log_weights().all(|log_weight| log_weight == max_log_weight).then(|| weight(max_log_weight));
        let weights: PerSample<WeightedSum> = from_fn(|sample| match accepted.contains(sample) {
            true => uniform_weight.unwrap_or_else(|| weight(log_weights[sample])),
            false => WeightedSum::default(),
        });

        let subsets = if uniform_weight.is_none() { compute_subset_sums(&weights) } else { Vec::new() };
        let mut losses = [0.0; SAMPLES_PER_PASS];
        for gates in layout.values.chunk_by(|a, b| a.1 == b.1) {
            // A bit-sliced count of these gates that are compromised in each sample.
            let mut digits = [SampleMask::NONE; 32];
            let digits = &mut digits[..=gates.len().ilog2() as usize];
            let sums = &mut self.states[layout.starts[gates[0].0]..];
            for (&(node, _), sum) in gates.iter().zip(sums) {
                let mut carry = pass.compromised_mask(node) & accepted;
                if !carry.any() {
                    continue;
                }
                *sum += match uniform_weight {
                    Some(weight) => weight.scale_values(carry.count().into()),
                    None => sum_masked_weights(carry, &subsets),
                };
                for digit in digits.iter_mut() {
                    (*digit, carry) = (*digit ^ carry, *digit & carry);
                }
            }
            for (bit_index, digit) in digits.iter().enumerate() {
                digit.add_to(&mut losses, gates[0].1 * f64::from(1u32 << bit_index));
            }
        }
        for (node, states) in pass.table_states() {
            let sums = &mut self.states[layout.starts[node]..];
            states.iter().zip(&weights).for_each(|(&state, &weight)| sums[state as usize] += weight);
        }
        for (weight, loss) in weights.into_iter().zip(losses) {
            self.total += weight;
            self.loss += weight.scale_values(loss);
            self.loss_squared += weight.scale_values(loss * loss);
        }
        self.work += layout.values.len() as u64 * if uniform_weight.is_some() { 1 } else { 4 };
    }
}

/// For each group of four samples, the sum of every subset of their weights.
fn compute_subset_sums(weights: &PerSample<WeightedSum>) -> Vec<[WeightedSum; 16]> {
    let subsets = |chunk: &[WeightedSum]| {
        let mut sums = [WeightedSum::default(); 16];
        for subset in 1..16usize {
            sums[subset] = sums[subset & (subset - 1)];
            sums[subset] += chunk[subset.trailing_zeros() as usize];
        }
        sums
    };
    weights.chunks(4).map(subsets).collect()
}

#[inline(always)]
fn sum_masked_weights(mask: SampleMask, subsets: &[[WeightedSum; 16]]) -> WeightedSum {
    let mut total = WeightedSum::default();
    for (word, subsets) in mask.0.into_iter().zip(subsets.chunks_exact(16)).filter(|&(word, _)| word != 0) {
        let mut sum = WeightedSum::default();
        for (nibble_index, subsets) in subsets.iter().enumerate() {
            sum += subsets[(word >> (4 * nibble_index) & 15) as usize];
        }
        total += sum;
    }
    total
}
