//! The probability that each node is compromised in the next step, given the current joint state.

use crate::model::{Endpoint, Gate, Model, NodeIndex};

pub(super) struct AttackModel<'a> {
    model: &'a Model,
    /// Each edge's probability per step.
    edge_probabilities: Vec<f64>,
    external_probabilities: Vec<f64>,
    /// For an AND node, its number of incoming exploits and the probability that all succeed. `None` for an OR node.
    and_gates: Vec<Option<(u64, f64)>>,
}

/// Scratch memory for [`AttackModel::compute_compromise_probabilities`].
#[derive(Default)]
pub(super) struct AttackScratch {
    compromised_counts_by_group: Vec<u32>,
    /// For each node, the number of exploits with a compromised source, and the probability that all of them fail.
    attempts: Vec<(u64, f64)>,
}

impl<'a> AttackModel<'a> {
    pub fn new(model: &'a Model) -> Self {
        let edge_probabilities: Vec<_> =
            model.edges.iter().map(|edge| model.compute_step_probability(edge.probability)).collect();
        let mut and_gates: Vec<_> =
            model.nodes.iter().map(|node| (node.gate == Gate::And).then_some((0, 1.0))).collect();
        let mut last_outgoing_edge = vec![usize::MAX; model.nodes.len()];
        for (index, edge) in model.edges.iter().enumerate() {
            let sources = model.members(&edge.from);
            sources.iter().for_each(|&node| last_outgoing_edge[node as usize] = index);
            for &target in model.members(&edge.to) {
                if let Some((exploit_count, joint_probability)) = &mut and_gates[target as usize] {
                    let other_source_count = sources.len() - usize::from(last_outgoing_edge[target as usize] == index);
                    *exploit_count += other_source_count as u64;
                    *joint_probability *= edge_probabilities[index].powi(other_source_count as i32);
                }
            }
        }
        let external = model.nodes.iter().map(|node| model.compute_step_probability(node.external)).collect();
        Self { model, edge_probabilities, external_probabilities: external, and_gates }
    }

    /// Sets `probabilities` to P(compromised in the next step, before reimaging), in time linear in the group sizes.
    pub fn compute_compromise_probabilities(
        &self,
        state: &[bool],
        scratch: &mut AttackScratch,
        probabilities: &mut [f64],
    ) {
        let AttackScratch { compromised_counts_by_group, attempts } = scratch;
        let count_compromised = |nodes: &[NodeIndex]| nodes.iter().filter(|&&node| state[node as usize]).count() as u32;
        compromised_counts_by_group.clear();
        compromised_counts_by_group.extend(self.model.groups.iter().map(|group| count_compromised(&group.members)));
        attempts.clear();
        attempts.resize(state.len(), (0, 1.0));
        // Only clean targets matter, and a clean node is not a compromised source, so self-pairs need no special case.
        for (edge, probability) in self.model.edges.iter().zip(&self.edge_probabilities) {
            let (source_count, edge_failure_probability) = match edge.from {
                Endpoint::Node(node) => (u32::from(state[node as usize]), 1.0 - probability),
                Endpoint::Group(group) => {
                    let source_count = compromised_counts_by_group[group as usize];
                    (source_count, (1.0 - probability).powi(source_count as i32))
                }
            };
            if source_count > 0 {
                for &target in self.model.members(&edge.to) {
                    let (exploit_count, failure_probability) = &mut attempts[target as usize];
                    *exploit_count += u64::from(source_count);
                    *failure_probability *= edge_failure_probability;
                }
            }
        }
        for (node, compromise_probability) in probabilities.iter_mut().enumerate() {
            let (exploit_count, failure_probability) = attempts[node];
            let internal = match self.and_gates[node] {
                None => 1.0 - failure_probability,
                Some((required_count, p)) if required_count > 0 && exploit_count == required_count => p,
                Some(_) => 0.0,
            };
            let external = self.external_probabilities[node];
            *compromise_probability = if state[node] { 1.0 } else { external + (1.0 - external) * internal };
        }
    }
}
