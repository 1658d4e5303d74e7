//! The approximate filter, whose time is linear in the number of edges.
//!
//! It keeps each node's marginal, a conditional table for each pair of neighbours ([`messages`]), and a distribution of
//! the compromised count in each large group ([`group_factor`]). It is exact on isolated nodes.

mod causes;
mod group_factor;
mod message_graph;
mod messages;
mod node;
mod pair_marginals;
mod projection;
mod smoothing;
#[cfg(test)]
mod tests;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use self::group_factor::flag_group_edges;
use self::group_factor::{GroupFactors, GroupFactorsBelief, GroupFactorsStep, implied, uses_group_factor};
use self::message_graph::{BLOCK_SIZE, HalfEdge, MessageGraph, Vertex};
use self::messages::{ConditionalTable, Message, PriorBelief};
use self::node::{ENTERED, EPSILON, NodeState, NodeStep, ONGOING, is_probability};
use super::dynamics::Dynamics;
use super::{FilterCost, ImpossibleEvidence, NodeEvidence};
use crate::model::{Gate, Model, NodeIndex};

#[derive(Debug)]
pub(crate) struct ApproximatePlan {
    graph: MessageGraph,
    group_factors: GroupFactors,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ApproximateBelief {
    nodes: Vec<NodeState>,
    /// Indexed by half-edge.
    pairs: Vec<ConditionalTable>,
    hazard_ratios: Vec<f64>,
    group_factors: GroupFactorsBelief,
    pub log_likelihood: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedApproximateBelief {
    /// The node and the degree of each vertex, which identify the layout of `belief`.
    layout: Vec<(NodeIndex, u32)>,
    belief: ApproximateBelief,
}

/// Scratch memory, which carries no state between steps.
#[derive(Debug, Default)]
pub(crate) struct ApproximateScratch {
    steps: Vec<NodeStep>,
    backward_messages: Vec<Message>,
    forward_messages: Vec<Message>,
    group_factors: GroupFactorsStep,
    next_states: Vec<NodeState>,
}

/// The approximate cost of filtering. `group_vertex_count` is the number of members and targets of group factors.
fn estimate_cost(node_count: f64, half_edge_count: f64, group_vertex_count: f64) -> FilterCost {
    let bytes_per_half_edge = size_of::<HalfEdge>() + size_of::<ConditionalTable>() + 2 * size_of::<Message>();
    FilterCost {
        bytes: 200.0 * node_count + bytes_per_half_edge as f64 * half_edge_count + 500.0 * group_vertex_count,
        seconds_per_step: 30e-9 * node_count + 35e-9 * half_edge_count + 70e-9 * group_vertex_count,
    }
}

/// An upper bound on the memory for filtering all of `model`, computed without expanding any group.
pub(crate) fn estimate_max_bytes(model: &Model) -> f64 {
    let is_and = |&&node: &&NodeIndex| model.node(node).gate == Gate::And;
    let (mut link_count, mut group_vertex_count) = (0.0, 0.0);
    for edge in &model.edges {
        let (source_count, targets) = (model.members(&edge.from).len(), model.members(&edge.to));
        let pairwise_target_count =
            if uses_group_factor(model, edge) { targets.iter().filter(is_and).count() } else { targets.len() };
        link_count += source_count as f64 * pairwise_target_count as f64;
        group_vertex_count +=
            if pairwise_target_count < targets.len() { (source_count + targets.len()) as f64 } else { 0.0 };
    }
    estimate_cost(model.nodes.len() as f64, 2.0 * link_count, group_vertex_count).bytes
}

impl ApproximatePlan {
    /// `nodes` must be a union of connected components.
    pub fn new(dynamics: &Dynamics, nodes: &[NodeIndex]) -> Self {
        let is_group_edge = flag_group_edges(dynamics.model);
        let build_transition = |&node: &NodeIndex| dynamics.build_transition_model_excluding(node, &is_group_edge);
        let mut transitions: Vec<_> = nodes.par_iter().with_min_len(BLOCK_SIZE).map(build_transition).collect();
        let implied_groups = implied::extract_groups(nodes, &mut transitions);
        let (graph, vertex_indices) = MessageGraph::new(dynamics.model, nodes, transitions);
        Self { graph, group_factors: GroupFactors::new(dynamics, &is_group_edge, &implied_groups, &vertex_indices) }
    }

    pub fn estimate_cost(&self) -> FilterCost {
        let MessageGraph { vertices, half_edges, .. } = &self.graph;
        estimate_cost(vertices.len() as f64, half_edges.len() as f64, self.group_factors.count_vertices() as f64)
    }

    pub fn create_initial_belief(&self) -> ApproximateBelief {
        let graph = &self.graph;
        let create_state = |&Vertex { prior, .. }| NodeState { marginal: [1.0 - prior, prior], external_fraction: 1.0 };
        let nodes: Vec<_> = graph.vertices.iter().map(create_state).collect();
        ApproximateBelief {
            pairs: graph.half_edges.iter().map(|half_edge| [nodes[half_edge.neighbour as usize].marginal; 2]).collect(),
            hazard_ratios: vec![1.0; nodes.len()],
            group_factors: self.group_factors.create_initial_belief(&nodes),
            nodes,
            log_likelihood: 0.0,
        }
    }

    pub fn step(
        &self,
        belief: &mut ApproximateBelief,
        evidence: &[NodeEvidence],
        scratch: &mut ApproximateScratch,
        probabilities: &mut [f64],
    ) -> Result<(), ImpossibleEvidence> {
        if !self.graph.vertices.is_empty() {
            belief.log_likelihood += self.infer_step(belief, evidence, scratch)?;
            self.advance_belief(belief, scratch);
            self.write_marginals(belief, probabilities);
        }
        Ok(())
    }

    /// Computes the posterior of each node's transition in `scratch`. Returns the step's log-likelihood.
    fn infer_step(
        &self,
        belief: &ApproximateBelief,
        evidence: &[NodeEvidence],
        scratch: &mut ApproximateScratch,
    ) -> Result<f64, ImpossibleEvidence> {
        let (graph, nodes) = (&self.graph, &belief.nodes[..]);
        let prior = PriorBelief { graph, nodes, pairs: &belief.pairs, hazard_ratios: &belief.hazard_ratios };
        let ApproximateScratch { steps, backward_messages, forward_messages, group_factors, .. } = scratch;
        fill_in_parallel(steps, nodes.len(), |vertex| {
            let vertex = &graph.vertices[vertex];
            NodeStep::new(&evidence[vertex.node as usize], vertex.external)
        });
        backward_messages.resize(graph.half_edges.len(), Message::NEUTRAL);
        forward_messages.resize(graph.half_edges.len(), Message::NEUTRAL);
        let mut log_likelihood = self.group_factors.send_messages(&belief.group_factors, prior, group_factors, steps);
        if !graph.half_edges.is_empty() {
            prior.sweep_backward(steps, backward_messages);
        }
        let create_error = |vertex: usize| ImpossibleEvidence { nodes: vec![graph.vertices[vertex].node] };
        log_likelihood += prior.sweep_forward(steps, backward_messages, forward_messages).map_err(create_error)?;
        causes::trace_causes(prior, steps);
        self.group_factors.collect_posteriors(&belief.group_factors, group_factors, steps);
        Ok(log_likelihood)
    }

    fn advance_belief(&self, belief: &mut ApproximateBelief, scratch: &mut ApproximateScratch) {
        let ApproximateScratch { steps, forward_messages, group_factors, next_states, .. } = scratch;
        fill_in_parallel(next_states, steps.len(), |vertex| {
            let (step, prior) = (&steps[vertex], &belief.nodes[vertex]);
            let entered = step.posterior[ENTERED] * step.end_state_probabilities[0][1];
            let ongoing = step.posterior[ONGOING] * step.end_state_probabilities[1][1];
            let external = entered * step.external_hazard / (step.hazard + EPSILON) + ongoing * prior.external_fraction;
            let external_fraction = (external / (entered + ongoing + EPSILON * EPSILON)).min(1.0);
            NodeState { marginal: step.compute_marginal(), external_fraction }
        });
        self.group_factors.advance_belief(&mut belief.group_factors, group_factors, steps, next_states);
        let ApproximateBelief { nodes, pairs, hazard_ratios, .. } = belief;
        projection::project_pairs(&self.graph, nodes, next_states, forward_messages, pairs, hazard_ratios);
        std::mem::swap(nodes, next_states);
    }

    fn write_marginals(&self, belief: &ApproximateBelief, probabilities: &mut [f64]) {
        for (vertex, state) in self.graph.vertices.iter().zip(&belief.nodes) {
            probabilities[vertex.node as usize] = state.marginal[1];
        }
    }

    fn compute_layout(&self) -> Vec<(NodeIndex, u32)> {
        let vertices = self.graph.vertices.iter().enumerate();
        vertices.map(|(index, vertex)| (vertex.node, self.graph.incident_half_edges(index).len() as u32)).collect()
    }

    pub fn save_belief(&self, belief: &ApproximateBelief) -> SavedApproximateBelief {
        SavedApproximateBelief { layout: self.compute_layout(), belief: belief.clone() }
    }

    /// Returns `None` unless `saved` is a valid belief over this graph.
    pub fn restore_belief(&self, saved: &SavedApproximateBelief, marginals: &mut [f64]) -> Option<ApproximateBelief> {
        let (graph, belief) = (&self.graph, &saved.belief);
        let lengths = [belief.nodes.len(), belief.hazard_ratios.len(), belief.pairs.len()];
        let node_marginals = belief.nodes.iter().map(|node| &node.marginal);
        let is_compatible = saved.layout == self.compute_layout()
            && lengths == [graph.vertices.len(), graph.vertices.len(), graph.half_edges.len()]
            && node_marginals.chain(belief.pairs.iter().flatten()).flatten().copied().all(is_probability)
            && self.group_factors.is_valid_belief(&belief.group_factors);
        is_compatible.then(|| {
            self.write_marginals(belief, marginals);
            belief.clone()
        })
    }
}

/// Sets `items` to `(0..len).map(create_item)`, in parallel if `len` exceeds one block.
fn fill_in_parallel<T: Send>(items: &mut Vec<T>, len: usize, create_item: impl Fn(usize) -> T + Send + Sync) {
    if len <= BLOCK_SIZE {
        items.clear();
        items.extend((0..len).map(create_item));
    } else {
        (0..len).into_par_iter().with_min_len(BLOCK_SIZE).map(create_item).collect_into_vec(items);
    }
}
