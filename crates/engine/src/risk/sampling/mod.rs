//! Static risk by bit-parallel likelihood weighting, for models whose treewidth rules out exact inference.

mod circuit;
mod circuit_builder;
mod coupled;
mod estimate;
mod graph;
mod pass;
mod propagation;
mod records;
mod sample_mask;
mod tables;
#[cfg(test)]
mod tests;
mod weighted_sums;
mod weights;

pub(crate) use coupled::{EvidenceEstimate, estimate_coupled_evidence};
pub use estimate::SampledPosterior;
use pass::{SamplingPass, SamplingPlan, index_observations_by_node};
use rayon::prelude::*;
pub use records::RecordSampler;
pub(crate) use sample_mask::SAMPLES_PER_PASS;
use weighted_sums::{SumLayout, WeightedSums};

use super::Observation;
pub use super::error::TooRare;
use crate::interrupt;
use crate::model::Model;
use crate::progress::ProgressCallback;
use crate::simd::{Level, dispatch};

/// The minimum effective sample size for a result; below it, the standard errors are unreliable too.
const MIN_EFFECTIVE_SAMPLES: f64 = 100.0;
/// The maximum sample count when none is set.
const MAX_DEFAULT_SAMPLES: u64 = 1 << 26;
/// Gives a standard error of 0.001 at probability 0.5.
const TARGET_EFFECTIVE_SAMPLES: f64 = 250_000.0;
/// The work limit when no sample count is set. The unit is one Bernoulli draw in every sample of a pass.
const WORK_BUDGET: f64 = 4e8;
/// Work items are summed in order, so results do not depend on the thread count.
const SAMPLES_PER_WORK_ITEM: u64 = 8 * SAMPLES_PER_PASS as u64;

/// Options of the sampler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleSettings {
    /// The random seed, which determines the result.
    pub seed: u64,
    /// The sample count. If `None`, enough for standard errors of about 0.001, within a fixed work budget.
    pub samples: Option<u64>,
}

/// Estimates every marginal given the observations.
///
/// `progress` receives the drawn and planned sample counts. The planned count grows if the evidence is rare.
pub fn sample_posterior(
    model: &Model,
    observations: &[Observation],
    settings: SampleSettings,
    progress: ProgressCallback,
) -> Result<SampledPosterior, TooRare> {
    sample_with_group_limit(model, observations, settings, circuit::MAX_EXPANDED_GROUP_SIZE, progress)
}

fn sample_with_group_limit(
    model: &Model,
    observations: &[Observation],
    settings: SampleSettings,
    max_expanded_group_size: usize,
    progress: ProgressCallback,
) -> Result<SampledPosterior, TooRare> {
    let impossible = TooRare { samples: 0, effective_samples: 0.0, evidence_upper_bound: 0.0 };
    let observed_states = index_observations_by_node(model, observations).ok_or(impossible)?;
    let plan = SamplingPlan::new(model, &observed_states, max_expanded_group_size);
    let layout = SumLayout::new(model, &plan.gates);
    let mut sums = WeightedSums::new(&layout);
    let (mut drawn_count, mut planned_count) = (0, settings.samples.unwrap_or(2 * SAMPLES_PER_WORK_ITEM));
    while drawn_count < planned_count {
        // Limiting the items in flight bounds the memory of their partial sums.
        let round_size = 4 * rayon::current_num_threads() as u64 * SAMPLES_PER_WORK_ITEM;
        let end = planned_count.min(drawn_count.saturating_add(round_size));
        let draw_item = |pass: &mut SamplingPass, item: u64| {
            let mut sums = WeightedSums::new(&layout);
            let samples = item * SAMPLES_PER_WORK_ITEM..end.min((item + 1) * SAMPLES_PER_WORK_ITEM);
            for first in samples.step_by(SAMPLES_PER_PASS) {
                interrupt::unwind_if_cancelled();
                let sample_count = (end - first).min(SAMPLES_PER_PASS as u64) as usize;
                pass.run(settings.seed, first / SAMPLES_PER_PASS as u64, sample_count);
                dispatch!(Level::new(), _ => sums.add_pass(pass, &layout));
            }
            sums
        };
        let items = (drawn_count / SAMPLES_PER_WORK_ITEM..end.div_ceil(SAMPLES_PER_WORK_ITEM)).into_par_iter();
        let partial_sums: Vec<_> = items.map_init(|| SamplingPass::new(&plan), draw_item).collect();
        partial_sums.into_iter().for_each(|partial| sums.merge(partial));
        drawn_count = end;
        if drawn_count == planned_count && settings.samples.is_none() {
            planned_count = compute_default_sample_count(&sums, drawn_count);
        }
        progress(drawn_count, planned_count);
    }
    if sums.compute_effective_sample_size() < MIN_EFFECTIVE_SAMPLES {
        return Err(sums.build_too_rare_error(drawn_count));
    }
    Ok(sums.estimate_posterior(model, &observed_states, &layout, drawn_count))
}

/// The total sample count to plan, extrapolated from the first `drawn_count` samples.
fn compute_default_sample_count(sums: &WeightedSums, drawn_count: u64) -> u64 {
    let effective_sample_size = sums.compute_effective_sample_size();
    let required_growth = match effective_sample_size < MIN_EFFECTIVE_SAMPLES {
        // The effective sample size is too noisy to extrapolate from.
        true => 16.0,
        false => TARGET_EFFECTIVE_SAMPLES / effective_sample_size,
    };
    let growth = required_growth.min(WORK_BUDGET / sums.work as f64);
    if growth < 1.05 {
        return drawn_count;
    }
    ((drawn_count as f64 * growth) as u64).next_multiple_of(SAMPLES_PER_WORK_ITEM).min(MAX_DEFAULT_SAMPLES)
}
