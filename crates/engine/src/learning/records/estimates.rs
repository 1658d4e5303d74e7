//! Point estimates and credible intervals of the fitted parameters.

use rayon::prelude::*;

use super::em::EmFit;
use super::free_parameters::{FreeParameter, FreeParameters, ParameterKind};
use super::support::EffectiveSampleSizes;
use crate::learning::{Estimate, compute_beta_interval};
use crate::model::{Model, NodeIndex};
use crate::risk::ParameterRow;

const ESTIMATES_PER_TASK: usize = 512;
/// An expected success count below this is treated as at most one success.
const SINGLE_SUCCESS_THRESHOLD: f64 = 1.5;

/// Every entry of every free row, except the redundant second entry of a binary row.
pub fn iter_reported_entries(free_parameters: &FreeParameters) -> impl Iterator<Item = (&FreeParameter, usize)> {
    free_parameters.rows.iter().flat_map(|row| {
        let reported_count = if row.entry_range.len() == 2 { 1 } else { row.entry_range.len() };
        row.entry_range.clone().take(reported_count).map(move |index| (row, index))
    })
}

/// Each interval comes from a Dirichlet posterior whose weight is the prior's plus the support. Each entry's
/// pseudo-count is raised to at least `1 / row length`, so that no interval has zero width.
pub fn build_estimates(
    model: &Model,
    free_parameters: &FreeParameters,
    prior: &[f64],
    fit: &EmFit,
    support: &EffectiveSampleSizes,
) -> Vec<Estimate> {
    let edge_ids = model.generate_edge_ids();
    let singletons = SingletonSuccesses::new(model, free_parameters, &fit.counts);
    let build_estimate = |(row, index): (&FreeParameter, usize)| {
        let max_success_counts = support.max_success_counts.as_ref().map(|counts| &counts[row.entry_range.clone()]);
        let (estimate, support) = (fit.values[index], support.by_entry[index]);
        let weight = support + prior[row.entry_range.clone()].iter().sum::<f64>();
        let shape =
            |index: usize| weight * fit.values[index] + (1.0 / row.entry_range.len() as f64 - prior[index]).max(0.0);
        let other_shape_sum = row.entry_range.clone().filter(|&other| other != index).map(shape).sum::<f64>();
        let [low, high] = compute_beta_interval(shape(index).max(0.01), other_shape_sum.max(0.01));
        let mut high = if 1.0 - estimate < 0.5 / (weight + 1.0) { 1.0 } else { high };
        // However the successes are attributed, the observed failures give an upper bound.
        if let Some(&[success_count, failure_count]) = max_success_counts.filter(|counts| support < counts[1]) {
            let [success_prior, failure_prior] = [index, index + 1].map(|index| prior[index].max(0.5));
            high = high.min(compute_beta_interval(success_count + success_prior, failure_count + failure_prior)[1]);
        }
        Estimate {
            name: row.format_name(model, &edge_ids, index - row.entry_range.start),
            start: free_parameters.initial_values[index],
            estimate,
            support,
            low: if estimate < 0.5 / (weight + 1.0) { 0.0 } else { low.min(estimate) },
            high: high.max(estimate).max(singletons.compute_upper_bound(row)),
            is_identified: support >= 1.0 - 1e-9,
        }
    };
    let entries: Vec<_> = iter_reported_entries(free_parameters).collect();
    entries.into_par_iter().with_min_len(ESTIMATES_PER_TASK).map(build_estimate).collect()
}

/// The nodes that an edge or `external` row attacks; empty for any other row.
fn get_target_nodes<'a>(model: &'a Model, row: &'a FreeParameter) -> &'a [NodeIndex] {
    match &row.kind {
        ParameterKind::Row(row @ (ParameterRow::Edge(_) | ParameterRow::External(_))) => row.target_nodes(model),
        _ => &[],
    }
}

/// Corrects an incidental-parameter bias. A per-node parameter with a single success overfits it, and so takes that
/// success from an edge that many nodes share. Over many nodes, the shared edge is then confidently underestimated.
struct SingletonSuccesses<'a> {
    model: &'a Model,
    counts: &'a [f64],
    counts_by_node: Vec<f64>,
}

impl<'a> SingletonSuccesses<'a> {
    fn new(model: &'a Model, free_parameters: &FreeParameters, counts: &'a [f64]) -> Self {
        let mut counts_by_node = vec![0.0; model.nodes.len()];
        for row in free_parameters.rows.iter().filter(|row| counts[row.entry_range.start] < SINGLE_SUCCESS_THRESHOLD) {
            if let &[node] = get_target_nodes(model, row) {
                counts_by_node[node as usize] += counts[row.entry_range.start];
            }
        }
        Self { model, counts, counts_by_node }
    }

    /// The estimate of a shared edge if all its targets' single successes were attributed to it; 0 for any other row.
    fn compute_upper_bound(&self, row: &FreeParameter) -> f64 {
        let (target_nodes, counts) = (get_target_nodes(self.model, row), &self.counts[row.entry_range.clone()]);
        let singleton_count: f64 = target_nodes.iter().map(|&node| self.counts_by_node[node as usize]).sum();
        let trial_count: f64 = counts.iter().sum();
        let is_shared = target_nodes.len() > 1;
        if is_shared && trial_count > 0.0 { ((counts[0] + singleton_count) / trial_count).min(1.0) } else { 0.0 }
    }
}
