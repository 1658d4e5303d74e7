//! Propagates an unexpected compromise to the node's ancestors.
//!
//! Tempered messages cannot carry a likelihood ratio of a million through a cycle. But every entry has a cause, so the
//! probability of a compromise can flow backwards along the edges: divided among the parents of an OR node, and copied
//! to those of an AND node. The flow into an ancestor is a lower bound on its probability.

use std::collections::BTreeMap;

use super::messages::{PriorBelief, compute_prior_hazard};
use super::node::{ENTERED, EPSILON, NodeStep, ONGOING, STAYED_CLEAN};
use crate::model::Gate;

/// A compromise is traced when the step's own observations raise it above this probability, and by at least
/// `MIN_LIKELIHOOD_RATIO`.
const MIN_PROBABILITY: f64 = 0.2;
const MIN_LIKELIHOOD_RATIO: f64 = 30.0;
/// Smaller flows are not propagated.
const MIN_FLOW: f64 = 1e-4;
/// Bounds the work per traced compromise, since the graph may have cycles.
const MAX_VISITS: usize = 2000;

pub(super) fn trace_causes(prior: PriorBelief, steps: &mut [NodeStep]) {
    for vertex in 0..steps.len() {
        let step = &steps[vertex];
        let compromised = 1.0 - step.posterior[STAYED_CLEAN];
        let [if_stayed_clean, if_entered, if_ongoing] = step.likelihood;
        let has_local_evidence = if_entered.max(if_ongoing) > MIN_LIKELIHOOD_RATIO * if_stayed_clean;
        let predict = || prior.nodes[vertex].marginal[1] + compute_prior_hazard(prior, vertex, step.external_hazard);
        if has_local_evidence && compromised > MIN_PROBABILITY && compromised > MIN_LIKELIHOOD_RATIO * predict() {
            for (ancestor, lower_bound) in compute_lower_bounds(prior, vertex, step) {
                apply_lower_bound(&mut steps[ancestor], lower_bound.min(compromised));
            }
        }
    }
}

/// Lower bounds for the ancestors of `source`, from the flow through each, and for the children of those ancestors.
fn compute_lower_bounds(prior: PriorBelief, source: usize, step: &NodeStep) -> BTreeMap<usize, f64> {
    let (mut total_flows, mut pending) = (BTreeMap::new(), BTreeMap::new());
    let external_fraction = step.external_hazard / step.hazard.max(EPSILON);
    propagate_to_parents(prior, source, step.posterior[ENTERED], Some(external_fraction), &mut pending);
    propagate_to_parents(prior, source, step.posterior[ONGOING], None, &mut pending);
    let mut visited = Vec::new();
    while !pending.is_empty() && visited.len() < MAX_VISITS {
        for (vertex, flow) in std::mem::take(&mut pending) {
            if flow > MIN_FLOW && vertex != source {
                visited.push(vertex);
                *total_flows.entry(vertex).or_default() += flow;
                propagate_to_parents(prior, vertex, flow.min(1.0), None, &mut pending);
            }
        }
    }
    let mut lower_bounds = total_flows.clone();
    for &vertex in visited.iter().rev() {
        let vertex_bound = f64::min(lower_bounds[&vertex], 1.0);
        for (half_edge, pair) in prior.graph.iter_pairs(vertex, prior.pairs) {
            let child = half_edge.neighbour as usize;
            if child != source && prior.graph.half_edges[half_edge.reverse_index as usize].probability > 0.0 {
                let flow = total_flows.get(&child).copied().unwrap_or(0.0);
                let lower_bound = lower_bounds.entry(child).or_default();
                *lower_bound = lower_bound.max(flow + (vertex_bound - flow).max(0.0) * pair[1][1]);
            }
        }
    }
    lower_bounds
}

/// `entry_external_fraction` is set for an entry in the current step, to the fraction that came from outside.
fn propagate_to_parents(
    prior: PriorBelief,
    vertex: usize,
    flow: f64,
    entry_external_fraction: Option<f64>,
    pending: &mut BTreeMap<usize, f64>,
) {
    let parents = prior.graph.iter_parents(vertex, prior.pairs);
    let state = usize::from(entry_external_fraction.is_none());
    let internal_fraction = 1.0 - entry_external_fraction.unwrap_or(prior.nodes[vertex].external_fraction);
    let total_hazard: f64 = parents.clone().map(|(half_edge, pair)| half_edge.probability * pair[state][1]).sum();
    for (half_edge, pair) in parents {
        let fraction = match prior.graph.vertices[vertex].gate {
            Gate::And => internal_fraction,
            Gate::Or => internal_fraction * half_edge.probability * pair[state][1] / total_hazard.max(EPSILON),
        };
        // The parent that caused an earlier entry may have been reimaged since.
        let still_compromised = if entry_external_fraction.is_some() { 1.0 } else { pair[1][1] };
        *pending.entry(half_edge.neighbour as usize).or_default() += flow * fraction.min(still_compromised);
    }
}

/// Raises the posterior to `lower_bound`, discounted by the node's own observations in this step.
fn apply_lower_bound(step: &mut NodeStep, lower_bound: f64) {
    let weight = lower_bound * step.likelihood[ONGOING].min(step.likelihood[STAYED_CLEAN]);
    let lower_bound = weight / (weight + (1.0 - lower_bound) * step.likelihood[STAYED_CLEAN] + EPSILON);
    if lower_bound > step.posterior[ONGOING] {
        let scale = (1.0 - lower_bound).max(1e-9) / (step.posterior[STAYED_CLEAN] + step.posterior[ENTERED] + EPSILON);
        step.posterior =
            [step.posterior[STAYED_CLEAN] * scale, step.posterior[ENTERED] * scale, lower_bound.min(1.0 - 1e-9)];
    }
}
