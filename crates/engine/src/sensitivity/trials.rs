//! Monte Carlo trials: the target's probability under randomly perturbed parameters.
//!
//! Each block of trials has its own random stream, so results do not depend on threads or sharding.

use std::ops::Range;

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::Gamma;
use rayon::prelude::*;

use super::derivatives::compute_row_weight;
use super::inference::{Inference, InferenceWorker};
use super::noise::{Noise, create_block_rng, normalise_row, shift_probability};
use super::query::{SensitivityQuery, ZERO_SUBSTITUTE};
use crate::progress::ProgressCounter;
use crate::risk::exact::Tape;
use crate::sharding::{Shard, ShardMismatch, ShardReaders};
use crate::simd::{LANES, Level, Line, dispatch};

/// The number of trials per block under exact inference. Sampled trials are slow, and use blocks of [`LANES`].
pub(super) const TRIAL_BLOCK_SIZE: usize = 256;
/// A tape does not rescale, so a trial with less probable evidence is re-evaluated by the scalar evaluator.
const MIN_EVIDENCE_PROBABILITY: f64 = 1e-200;
/// A larger circuit is parallelised within each trial instead of across trials, so only one copy is in memory.
const PARALLEL_CIRCUIT_WORK_THRESHOLD: f64 = 1e6;

/// The distribution from which a perturbed row is drawn.
#[derive(Clone, Copy)]
pub(super) enum RowDistribution {
    /// Additive noise on each entry, followed by renormalisation.
    Noisy { noise: Noise, scale: f64 },
    /// A Dirichlet distribution with the row as its mean and `weight` as its equivalent sample size.
    Dirichlet { weight: f64 },
}

/// Indexed by trial, with NaN where the evidence became too rare to sample.
pub(super) struct TrialResults {
    pub probability: Vec<f64>,
    pub kl: Vec<f64>,
}

impl TrialResults {
    fn zeroed(trial_count: usize) -> Self {
        Self { probability: vec![0.0; trial_count], kl: vec![0.0; trial_count] }
    }

    /// Removes the failed trials, and returns their number.
    pub fn drop_failed_trials(&mut self) -> usize {
        if !self.probability.iter().sum::<f64>().is_nan() {
            return 0;
        }
        let (total_count, mut probabilities) = (self.probability.len(), self.probability.iter());
        self.kl.retain(|_| probabilities.next().is_some_and(|probability| !probability.is_nan()));
        self.probability.retain(|probability| !probability.is_nan());
        total_count - self.probability.len()
    }
}

pub(super) struct TrialRunner<'a> {
    query: &'a SensitivityQuery<'a>,
    baseline: &'a [f64],
    inference: &'a Inference,
    block_size: usize,
    /// The concatenated parameter indices of the perturbed rows.
    parameter_indices: Vec<usize>,
    row_widths: Vec<usize>,
    means: Vec<f64>,
    pub tape: Option<Tape>,
    simd_level: Level,
}

/// Per-thread scratch state.
struct TrialWorkspace<'a> {
    slots: Vec<Line>,
    marginal: Vec<f64>,
    scalar_fallback: Option<(InferenceWorker<'a>, Vec<f64>)>,
}

impl<'a> TrialRunner<'a> {
    /// `inference` must be valid for all values of `rows`.
    pub fn new(
        query: &'a SensitivityQuery,
        baseline: &'a [f64],
        inference: &'a Inference,
        rows: &[Range<usize>],
    ) -> Self {
        let values = &query.parameters.values;
        let parameter_indices: Vec<_> = rows.iter().cloned().flatten().collect();
        let record = |circuit| Tape::record(circuit, values, &parameter_indices, query.target.node, baseline.len());
        Self {
            query,
            baseline,
            inference,
            block_size: if inference.circuit().is_some() { TRIAL_BLOCK_SIZE } else { LANES },
            tape: inference.circuit().and_then(record),
            means: parameter_indices.iter().map(|&index| values[index]).collect(),
            parameter_indices,
            row_widths: rows.iter().map(Range::len).collect(),
            simd_level: Level::new(),
        }
    }

    /// Runs `trial_count` trials from the start of `first_block`.
    pub fn run_trials(
        &self,
        distribution: RowDistribution,
        seed: u64,
        first_block: u64,
        trial_count: usize,
        counter: &ProgressCounter,
    ) -> TrialResults {
        let mut results = TrialResults::zeroed(trial_count);
        let create_workspace = || TrialWorkspace {
            slots: vec![Line::default(); self.tape.as_ref().map_or(1 + self.parameter_indices.len(), Tape::slot_count)],
            marginal: vec![0.0; self.baseline.len()],
            scalar_fallback: None,
        };
        let is_large = self.inference.circuit().is_some_and(|circuit| circuit.work > PARALLEL_CIRCUIT_WORK_THRESHOLD);
        let min_task_size = if self.tape.is_none() && is_large { usize::MAX } else { 1 };
        let blocks =
            results.probability.par_chunks_mut(self.block_size).zip(results.kl.par_chunks_mut(self.block_size));
        let blocks = blocks.enumerate().with_min_len(min_task_size);
        blocks.for_each_init(create_workspace, |workspace, (block, (probability, kl))| {
            let (mut rng, mut unreported_count) = (create_block_rng(seed, first_block + block as u64), 0);
            for (probability, kl) in probability.chunks_mut(LANES).zip(kl.chunks_mut(LANES)) {
                self.run_lanes(distribution, &mut rng, &mut workspace.slots);
                for lane in 0..probability.len() {
                    self.read_lane_marginal(workspace, lane);
                    probability[lane] = workspace.marginal[self.query.target.state as usize];
                    kl[lane] = compute_kl_divergence(self.baseline, &workspace.marginal);
                    unreported_count += 1;
                    if workspace.scalar_fallback.is_some() {
                        counter.add(std::mem::take(&mut unreported_count));
                    }
                }
            }
            counter.add(unreported_count);
        });
        results
    }

    /// Runs this shard's blocks of `trial_count` trials, and writes the results for [`Self::merge_shards`].
    pub fn run_shard(&self, distribution: RowDistribution, seed: u64, trial_count: u64, shard: &mut Shard) {
        let blocks = shard.item_range(trial_count.div_ceil(self.block_size as u64));
        let count = self.compute_trial_range(&blocks, trial_count).len();
        let results =
            self.run_trials(distribution, seed, blocks.start, count, &ProgressCounter::new(0, &mut |_, _| {}));
        shard.write(&results.probability);
        shard.write(&results.kl);
    }

    /// Reads the results of `trial_count` trials from all shards.
    pub fn merge_shards(&self, trial_count: u64, shards: &mut ShardReaders) -> Result<TrialResults, ShardMismatch> {
        let mut results = TrialResults::zeroed(trial_count as usize);
        for (blocks, shard) in shards.iter_with_ranges(trial_count.div_ceil(self.block_size as u64)) {
            let trial_range = self.compute_trial_range(&blocks, trial_count);
            shard.read(&mut results.probability[trial_range.clone()])?;
            shard.read(&mut results.kl[trial_range])?;
        }
        Ok(results)
    }

    /// The indices of the trials in `blocks`, out of `trial_count`.
    fn compute_trial_range(&self, blocks: &Range<u64>, trial_count: u64) -> Range<usize> {
        let first_trial_index = |block: u64| (block * self.block_size as u64).min(trial_count) as usize;
        first_trial_index(blocks.start)..first_trial_index(blocks.end)
    }

    fn run_lanes(&self, distribution: RowDistribution, rng: &mut Xoshiro256PlusPlus, slots: &mut [Line]) {
        dispatch!(self.simd_level, _ => {
            let mut remaining_slots = &mut slots[1..1 + self.parameter_indices.len()];
            match distribution {
                RowDistribution::Noisy { noise, scale } => {
                    noise.fill_samples(bytemuck::cast_slice_mut(remaining_slots), rng);
                    for (line, &mean) in remaining_slots.iter_mut().zip(&self.means) {
                        *line = line.zip_with(Line::splat(mean), |draw, mean| shift_probability(mean, scale * draw));
                    }
                }
                RowDistribution::Dirichlet { weight } => {
                    let mut means = &self.means[..];
                    let shapes = self.row_widths.iter().flat_map(|&width| {
                        let row = means.split_off(..width).expect("there is a mean for each entry");
                        let weight = compute_row_weight(weight, row.iter().copied());
                        row.iter().map(move |mean| weight * mean)
                    });
                    for (line, shape) in remaining_slots.iter_mut().zip(shapes) {
                        // Gamma is undefined for shape 0, and the entry stays 0.
                        let gamma = Gamma::new(shape, 1.0).ok();
                        line.0.fill_with(|| gamma.map_or(0.0, |gamma| rng.sample(gamma).max(ZERO_SUBSTITUTE)));
                    }
                }
            }
            for &width in &self.row_widths {
                let row;
                (row, remaining_slots) = remaining_slots.split_at_mut(width);
                normalise_row(row);
            }
            if let Some(tape) = &self.tape {
                tape.evaluate(slots);
            }
        });
    }

    /// Sets the workspace's marginal to that of `lane`.
    fn read_lane_marginal(&self, workspace: &mut TrialWorkspace<'a>, lane: usize) {
        let TrialWorkspace { slots, marginal, scalar_fallback } = workspace;
        if self.tape.is_some() {
            let joint = &slots[slots.len() - marginal.len()..];
            let evidence: f64 = joint.iter().map(|line| line.0[lane]).sum();
            if evidence >= MIN_EVIDENCE_PROBABILITY {
                return marginal.iter_mut().zip(joint).for_each(|(p, line)| *p = line.0[lane] / evidence);
            }
        }
        let (worker, values) = scalar_fallback
            .get_or_insert_with(|| (self.inference.create_worker(self.query), self.query.parameters.values.clone()));
        self.parameter_indices.iter().zip(&slots[1..]).for_each(|(&index, line)| values[index] = line.0[lane]);
        if !worker.compute_marginal(self.query, values, marginal) {
            marginal.fill(f64::NAN);
        }
    }
}

/// KL(baseline || perturbed) in nats.
fn compute_kl_divergence(baseline: &[f64], perturbed: &[f64]) -> f64 {
    let terms = baseline.iter().zip(perturbed).filter(|&(&p, _)| p > 0.0);
    terms.map(|(p, q)| p * (p / q.max(f64::MIN_POSITIVE)).ln()).sum::<f64>().max(0.0)
}
