//! Selects the exploits to patch that minimise the static expected loss.
//!
//! A patch sets an edge's `p` to 0. [`search`] compares patch sets on a compiled circuit if one fits the budget, and
//! otherwise on one fixed [`sample`] of attacks (common random numbers).

mod attacks;
mod exact;
mod sample;
mod search;
#[cfg(test)]
mod tests;

use self::exact::ExactObjective;
use self::sample::SampledObjective;
use self::search::{PatchObjective, PatchSet, find_best_set, group_edges_by_endpoint};
use super::error::AdviceError;
use crate::model::{Edge, Endpoint, Gate, Model};
use crate::risk::Budget;
use crate::risk::exact::Circuit;
use crate::risk::sampling::SampleSettings;

/// The largest set of patches that is optimised jointly.
const MAX_SET_SIZE: usize = 5;
/// The circuit is evaluated hundreds of times, so its budget is far below that of a single query.
const MAX_CIRCUIT_WORK: f64 = 4e6;
const MAX_CIRCUIT_LINKS: u64 = 3000;

/// One suggested patch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Patch {
    /// An index into [`Model::edges`].
    pub edge: u32,
    /// The marginal reduction in expected loss over the preceding patches. It is 0 if a later patch closes a
    /// parallel route and is credited with both.
    pub gain: f64,
    /// The standard error of `gain`; `None` if it is exact.
    pub standard_error: Option<f64>,
}

/// The result of [`suggest_patches`].
#[derive(Clone, Debug, PartialEq)]
pub struct PatchAdvice {
    /// The expected compromised `value` with no patch.
    pub loss: f64,
    /// In patching order.
    pub patches: Vec<Patch>,
    /// The number of sampled attacks behind the estimates; `None` if they are exact.
    pub sample_count: Option<u64>,
}

/// Selects up to `count` edges to patch, omitting those with no gain.
pub fn suggest_patches(model: &Model, count: usize, sampling: SampleSettings) -> Result<PatchAdvice, AdviceError> {
    let has_tables = model.has_tables();
    let budget = if has_tables { Budget::default() } else { Budget { work: MAX_CIRCUIT_WORK, ..Budget::default() } };
    let should_compile = has_tables || model.link_count() <= MAX_CIRCUIT_LINKS;
    match should_compile.then(|| exact::compile_patchable_circuit(model, budget)).flatten() {
        None if has_tables => Err(AdviceError::TablesTooLarge),
        circuit => Ok(suggest_patches_with_circuit(model, circuit.as_ref(), count, sampling)),
    }
}

fn suggest_patches_with_circuit(
    model: &Model,
    circuit: Option<&Circuit>,
    count: usize,
    sampling: SampleSettings,
) -> PatchAdvice {
    let (mut patched, mut selected_edges) = (model.clone(), Vec::new());
    while selected_edges.len() < count {
        let set = select_next_set(&patched, circuit, (count - selected_edges.len()).min(MAX_SET_SIZE), sampling);
        if set.is_empty() {
            break;
        }
        set.iter().for_each(|&edge| patched.edges[edge as usize].probability.p = 0.0);
        selected_edges.extend(set);
    }
    let prefixes: Vec<PatchSet> = (1..=selected_edges.len()).map(|len| selected_edges[..len].to_vec()).collect();
    let (loss, batches, sample_count) = if let Some(circuit) = circuit {
        let exact = ExactObjective::new(model, circuit);
        (exact.baseline_loss(), vec![exact.compute_loss_reductions(&prefixes)], None)
    } else {
        // Gains estimated on the sample that selected the patches would be biased upwards.
        let holdout = SampledObjective::from_model(model, SampleSettings { seed: !sampling.seed, ..sampling });
        (holdout.baseline_loss(), holdout.compute_reductions_by_batch(&prefixes), Some(holdout.attack_count()))
    };
    let build_patch = |(index, &edge): (usize, &u32)| {
        let gains = batches.iter().map(|batch| batch[index] - if index > 0 { batch[index - 1] } else { 0.0 });
        let batch_count = batches.len() as f64;
        let gain = gains.clone().sum::<f64>() / batch_count;
        let sum_of_squares: f64 = gains.map(|batch_gain| (batch_gain - gain).powi(2)).sum();
        let standard_error = sample_count.map(|_| (sum_of_squares / (batch_count - 1.0) / batch_count).sqrt());
        Patch { edge, gain: if gain.abs() > search::RELATIVE_TOLERANCE * loss { gain } else { 0.0 }, standard_error }
    };
    let mut patches: Vec<_> = selected_edges.iter().enumerate().map(build_patch).collect();
    while patches.pop_if(|last| last.gain == 0.0).is_some() {}
    PatchAdvice { loss, patches, sample_count }
}

fn select_next_set(model: &Model, circuit: Option<&Circuit>, size: usize, sampling: SampleSettings) -> PatchSet {
    let edges = find_patchable_edges(model);
    let edge_groups = group_edges_by_endpoint(model, &edges, size);
    let exact = circuit.map(|circuit| ExactObjective::new(model, circuit));
    if let Some(exact) = exact.as_ref().filter(|exact| model.has_tables() || exact.max_trials() >= size * edges.len()) {
        return find_best_set(exact, &edges, &edge_groups, size);
    }
    let mut sample = SampledObjective::from_model(model, sampling);
    let (edges, edge_groups) = sample.select_candidates(&edges, edge_groups);
    match exact {
        Some(exact) => find_best_set(&exact, &edges, &edge_groups, size),
        None => find_best_set(&sample, &edges, &edge_groups, size),
    }
}

/// Every edge with `p > 0`, except an AND node's preconditions: its edges with `p: 1`, when another edge carries
/// the exploit's probability. Patching that edge has the same effect.
fn find_patchable_edges(model: &Model) -> Vec<u32> {
    let is_certain = |edge: &Edge| edge.probability.p == 1.0 && edge.probability.per_day.is_none();
    let mut has_exploit = vec![false; model.nodes.len()];
    for edge in model.edges.iter().filter(|edge| !is_certain(edge)) {
        model.members(&edge.to).iter().for_each(|&node| has_exploit[node as usize] = true);
    }
    let is_precondition = |edge: &Edge| match edge.to {
        Endpoint::Node(to) => model.node(to).gate == Gate::And && has_exploit[to as usize] && is_certain(edge),
        Endpoint::Group(_) => false,
    };
    let edges = model.edges.iter().zip(0..);
    edges.filter(|(edge, _)| edge.probability.p > 0.0 && !is_precondition(edge)).map(|(_, index)| index).collect()
}
