//! Beam search for the best set of patches.
//!
//! Greedy selection is insufficient, because patching one of two parallel exploits gains little. On small graphs the
//! beam is wide enough for the search to be exhaustive.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::model::Model;

/// A loss reduction below this fraction of the loss is rounding error.
pub(super) const RELATIVE_TOLERANCE: f64 = 1e-12;
/// The number of edge groups of each size that enter the beam regardless of rank.
const RETAINED_GROUP_COUNT: usize = 2;

/// Indices into [`Model::edges`].
pub(super) type PatchSet = Vec<u32>;

pub(super) trait PatchObjective {
    /// The expected loss with no patch.
    fn baseline_loss(&self) -> f64;
    /// The reduction in expected loss under each set of patches.
    fn compute_loss_reductions(&self, sets: &[PatchSet]) -> Vec<f64>;
    /// The number of sets that one search may evaluate.
    fn max_trials(&self) -> usize;

    /// The sets with their loss reductions, largest first.
    fn rank_sets(&self, sets: impl IntoIterator<Item = PatchSet>) -> Vec<(f64, PatchSet)> {
        let sets: Vec<_> = sets.into_iter().collect();
        let mut ranked: Vec<_> = self.compute_loss_reductions(&sets).into_iter().zip(sets).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked
    }
}

/// Sets that may be useful only as a whole: the `edges` that share a source, a target, or both.
pub(super) fn group_edges_by_endpoint(model: &Model, edges: &[u32], max_size: usize) -> Vec<PatchSet> {
    let mut by_endpoints = HashMap::<_, PatchSet>::default();
    for &edge in edges.iter().filter(|_| max_size > 1) {
        let (from, to) = (Some(model.edges[edge as usize].from), Some(model.edges[edge as usize].to));
        for endpoints in [(from, None), (None, to), (from, to)] {
            by_endpoints.entry(endpoints).or_default().push(edge);
        }
    }
    let mut groups: Vec<_> = by_endpoints.into_values().filter(|set| (2..=max_size).contains(&set.len())).collect();
    groups.sort_unstable();
    groups.dedup();
    groups
}

/// Every extension of one of `sets` by one of `edges`, each sorted.
fn extend_sets(sets: &[PatchSet], edges: &[u32]) -> BTreeSet<PatchSet> {
    let insert_edge = |set: &PatchSet, edge: u32| {
        set.binary_search(&edge).err().map(|index| [&set[..index], &[edge], &set[index..]].concat())
    };
    sets.iter().flat_map(|set| edges.iter().filter_map(move |&edge| insert_edge(set, edge))).collect()
}

fn list_subsets_without_one(set: &PatchSet) -> Vec<PatchSet> {
    (0..set.len()).map(|index| [&set[..index], &set[index + 1..]].concat()).collect()
}

/// A minimal best set of up to `size` of `edges`, in patching order.
pub(super) fn find_best_set(
    objective: &impl PatchObjective,
    edges: &[u32],
    edge_groups: &[PatchSet],
    size: usize,
) -> PatchSet {
    let tolerance = RELATIVE_TOLERANCE * objective.baseline_loss();
    let beam_width = objective.max_trials() / (size * edges.len()).max(1);
    let (mut beam, mut best) = (vec![PatchSet::new()], (0.0, PatchSet::new()));
    for len in 1..=size {
        let mut level = objective.rank_sets(extend_sets(&beam, edges));
        level.truncate(beam_width.max(1));
        let matching_groups = edge_groups.iter().filter(|group| group.len() == len).cloned();
        level.extend(objective.rank_sets(matching_groups).into_iter().take(RETAINED_GROUP_COUNT));
        for candidate in &level {
            if candidate.0 > best.0 + tolerance {
                best = candidate.clone();
            }
        }
        beam = level.into_iter().map(|(_, set)| set).collect();
    }
    for _ in 0..beam_width.min(size) {
        match objective.rank_sets(extend_sets(&list_subsets_without_one(&best.1), edges)).into_iter().next() {
            Some(swapped) if swapped.0 > best.0 + tolerance => best = swapped,
            _ => break,
        }
    }
    while let Some((reduction, subset)) = objective.rank_sets(list_subsets_without_one(&best.1)).into_iter().next()
        && reduction >= best.0 - tolerance
    {
        best.1 = subset;
    }
    let mut ordered = PatchSet::new();
    while ordered.len() < best.1.len() {
        let remaining = best.1.iter().filter(|edge| !ordered.contains(edge));
        ordered = objective.rank_sets(remaining.map(|&edge| [&ordered[..], &[edge]].concat())).swap_remove(0).1;
    }
    ordered
}
