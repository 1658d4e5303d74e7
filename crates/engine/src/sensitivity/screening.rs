//! Ranks parameters heuristically when there are too many to differentiate each by sampling.

use std::collections::BinaryHeap;

use super::query::{Parameter, SensitivityQuery};
use crate::model::NodeIndex;
use crate::risk::ParameterRow;
use crate::risk::sampling::{SampleSettings, sample_posterior};

const SAMPLE_COUNT: u64 = 1 << 13;

/// Estimates a parameter's effect: its standard deviation times its expected attempts times the best onward path.
pub(super) fn build_effect_estimator<'a>(query: &'a SensitivityQuery, seed: u64) -> impl Fn(Parameter) -> f64 + 'a {
    let (model, settings) = (query.model, SampleSettings { seed, samples: Some(SAMPLE_COUNT) });
    let sampled =
        [query.given, &[]].into_iter().find_map(|given| sample_posterior(model, given, settings, &mut |_, _| {}).ok());
    let marginals = sampled.expect("empty evidence is never too rare").marginals;
    let state_offsets = model.compute_state_offsets();
    let get_compromise_probability =
        |&node: &NodeIndex| marginals[state_offsets[node as usize] + 1] + 1.0 / SAMPLE_COUNT as f64;
    let path_probabilities = compute_max_path_probabilities(query);
    let edge_influences: Vec<f64> = (model.edges.iter())
        .map(|edge| {
            let targets = model.members(&edge.to).iter().map(|&node| path_probabilities[node as usize]);
            model.members(&edge.from).iter().map(get_compromise_probability).sum::<f64>() * targets.sum::<f64>()
        })
        .collect();
    move |Parameter { row, value, .. }| {
        let influence = match row {
            ParameterRow::Edge(edge) => edge_influences[edge as usize],
            ParameterRow::External(node) | ParameterRow::Table(node, _) => path_probabilities[node as usize],
        };
        influence * (value * (1.0 - value) + 1e-8).sqrt()
    }
}

/// For each node, the probability of the most probable path from it to the target or an observed node.
fn compute_max_path_probabilities(query: &SensitivityQuery) -> Vec<f64> {
    let (model, incoming) = (query.model, query.model.build_incoming_edges());
    let (mut max_probabilities, mut is_edge_visited) = (vec![0.0; model.nodes.len()], vec![false; model.edges.len()]);
    // Non-negative floats sort like their bit patterns.
    let terminals = query.given.iter().chain([&query.target]);
    let mut pending: BinaryHeap<_> = terminals.map(|terminal| (1f64.to_bits(), terminal.node)).collect();
    while let Some((bits, node)) = pending.pop() {
        let probability = f64::from_bits(bits);
        if max_probabilities[node as usize] >= probability {
            continue;
        }
        max_probabilities[node as usize] = probability;
        let parents = model.node(node).table.iter().flat_map(|table| &table.parents);
        pending.extend(parents.map(|&parent| ((0.5 * probability).to_bits(), parent)));
        for &edge in &incoming[node] {
            if !std::mem::replace(&mut is_edge_visited[edge as usize], true) {
                let edge = &model.edges[edge as usize];
                let bits = (probability * edge.probability.p).abs().to_bits();
                pending.extend(model.members(&edge.from).iter().map(|&parent| (bits, parent)));
            }
        }
    }
    max_probabilities
}
