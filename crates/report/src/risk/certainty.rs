//! Shows a probability as 0% or 100% only where the model or the evidence determines the state.

use std::cell::OnceCell;

use bagwatch_engine::model::{Edge, ExploitProbability, Model, Node};
use bagwatch_engine::risk::sampling::RecordSampler;
use bagwatch_engine::risk::{Observation, Posterior};

use crate::formatting::{format_percent, format_uncertain_probability};

pub struct CertaintyChecker<'a> {
    model: &'a Model,
    state_offsets: Vec<usize>,
    /// By node. Only a sampled posterior needs it.
    deterministic_nodes: OnceCell<Vec<bool>>,
}

impl<'a> CertaintyChecker<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { model, state_offsets: model.compute_state_offsets(), deterministic_nodes: OnceCell::new() }
    }

    /// The state's index into a posterior's marginals.
    pub fn get_marginal_index(&self, state: Observation) -> usize {
        self.state_offsets[state.node as usize] + state.state as usize
    }

    /// Whether the probability is truly 0 or 1. A computed 1 may be rounded, but then another state is above 0.
    pub fn is_certain(&self, posterior: &Posterior, state: Observation) -> bool {
        let (node, index, marginals) = (state.node as usize, self.get_marginal_index(state), posterior.marginals());
        match posterior.as_sampled() {
            None => {
                let possible =
                    marginals[self.state_offsets[node]..self.state_offsets[node + 1]].iter().filter(|&&p| p > 0.0);
                marginals[index] == 0.0 || possible.count() == 1
            }
            Some(sampled) => {
                sampled.standard_errors[index] == 0.0
                    || self.deterministic_nodes.get_or_init(|| find_deterministic_nodes(self.model))[node]
            }
        }
    }

    pub fn format_probability(&self, posterior: &Posterior, state: Observation) -> String {
        let probability = posterior.marginals()[self.get_marginal_index(state)];
        if self.is_certain(posterior, state) {
            format_percent(probability.round())
        } else {
            format_uncertain_probability(probability)
        }
    }
}

/// Whether each node is a gate whose state is the same when all uncertain exploits fail as when they all succeed.
fn find_deterministic_nodes(model: &Model) -> Vec<bool> {
    let [best, worst] = [f64::floor, f64::ceil].map(|round| {
        let round_probability = |probability: ExploitProbability| ExploitProbability::from(round(probability.p));
        let node =
            |node: &Node| Node { gate: node.gate, external: round_probability(node.external), ..Node::default() };
        let edge =
            |edge: &Edge| Edge { id: None, source: None, probability: round_probability(edge.probability), ..*edge };
        let (nodes, edges) = (model.nodes.iter().map(node).collect(), model.edges.iter().map(edge).collect());
        let extreme = Model { nodes, edges, groups: model.groups.clone(), ..Model::default() };
        let mut states = vec![0; model.nodes.len()];
        RecordSampler::new(&extreme).fill_records(0, 0, &mut states);
        states
    });
    model.nodes.iter().enumerate().map(|(index, node)| node.table.is_none() && best[index] == worst[index]).collect()
}

#[cfg(test)]
mod tests {
    use bagwatch_engine::model::Endpoint;
    use bagwatch_engine::risk::sampling::SampleSettings;
    use bagwatch_engine::risk::{InferenceMethod, RiskOptions, compute_posterior};

    use super::*;

    #[test]
    fn formats_only_determined_states_as_0_or_100_percent() {
        let nodes = [1.0, 0.0, 0.0, 0.0, 0.0, 0.5].map(|p: f64| Node { external: p.into(), ..Node::default() });
        let edge = |to, p: f64| Edge {
            id: None,
            from: Endpoint::Node(0),
            to: Endpoint::Node(to),
            probability: p.into(),
            source: None,
        };
        // Node 2 stays clean with probability 1e-18, node 4 is unreachable, and node 5 is observed.
        let edges = [vec![edge(1, 1.0), edge(3, 1e-15)], vec![edge(2, 1.0 - 1e-6); 3]].concat();
        let model = Model { nodes: nodes.into(), edges, ..Model::default() };
        for method in [InferenceMethod::Exact, InferenceMethod::Sampled] {
            let sampling = SampleSettings { seed: 0, samples: Some(1000) };
            let options = RiskOptions { method, sampling, ..RiskOptions::default() };
            let result =
                compute_posterior(&model, &[Observation { node: 5, state: 1 }], options, &mut |_, _| {}).unwrap();
            let certainty = CertaintyChecker::new(&model);
            let formatted =
                [0, 1, 2, 3, 4, 5].map(|node| certainty.format_probability(&result, Observation { node, state: 1 }));
            assert_eq!(formatted, ["100%", "100%", ">99.9%", "<0.001%", "0%", "100%"], "{method:?}");
        }
    }
}
