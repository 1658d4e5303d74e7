//! The gates of a model, compiled into topologically sorted stages without expanding large groups.

use std::ops::Range;

use super::circuit_builder::CircuitBuilder;
use super::graph::{ActivationRule, Arc, CLEAN_ACCUMULATOR, Vertex, hazard_to_probability, probability_to_hazard};
use crate::adjacency::Adjacency;
use crate::model::Model;
use crate::scc::find_sorted_components;

/// Groups up to this size are cheaper to expand into separate arcs.
pub(super) const MAX_EXPANDED_GROUP_SIZE: usize = 8;

/// A strongly connected component, or a sequence of vertices that lie on no cycle.
pub(super) struct Stage {
    pub vertices: Range<usize>,
    /// A vertex observed as compromised, which is kept clean until the rest of the stage reaches its fixed point.
    pub deferred: Option<DeferredVertex>,
}

pub(super) struct DeferredVertex {
    pub vertex: u32,
    pub accumulator_index: u32,
    /// An upper bound on its compromise probability in any sample.
    pub max_probability: f64,
}

pub(super) struct SamplingCircuit {
    pub vertices: Vec<Vertex>,
    pub arcs: Adjacency<Arc>,
    /// The inputs of each [`ActivationRule::All`] vertex.
    pub inputs: Adjacency<u32>,
    pub stages: Vec<Stage>,
    /// The vertex of each node.
    pub vertex_by_node: Vec<u32>,
    /// Vertices observed as compromised but not deferred. Samples in which one stays clean are rejected.
    pub required_vertices: Vec<u32>,
    pub accumulator_count: usize,
}

impl SamplingCircuit {
    /// `observed_states` is indexed by node. Groups larger than `max_expanded_group_size` get proxy vertices.
    pub fn new(model: &Model, observed_states: &[Option<u32>], max_expanded_group_size: usize) -> Self {
        let CircuitBuilder { mut vertices, mut arcs, inputs, mut accumulator_count, .. } =
            CircuitBuilder::new(model, max_expanded_group_size);
        let observed_state = |vertex: u32| {
            let is_gate = model.nodes.get(vertex as usize)?.table.is_none();
            observed_states[vertex as usize].filter(|_| is_gate)
        };
        arcs.iter_mut().zip(0..).for_each(|((_, arc), stream_id)| arc.stream_id = stream_id);
        let stream_ids = (arcs.len() as u32..).step_by(2);
        vertices.iter_mut().zip(stream_ids).for_each(|(vertex, stream_id)| vertex.stream_id = stream_id);
        arcs.retain(|&(from, arc)| arc.probability > 0.0 && observed_state(from) != Some(0));
        let max_probabilities = compute_max_probabilities(&vertices, &arcs);

        let (mut order, mut stages, mut required_vertices) = (Vec::new(), Vec::<Stage>::new(), Vec::new());
        let mut follows_acyclic = false;
        for component in find_sorted_components(vertices.len(), arcs.iter().map(|(from, arc)| (*from, arc.to))) {
            let (start, mut deferred) = (order.len(), None);
            for (&vertex, index) in component.iter().zip(start as u32..) {
                let accumulator_index = &mut vertices[vertex as usize].accumulator_index;
                match observed_state(vertex) {
                    None => {}
                    Some(0) => *accumulator_index = Some(CLEAN_ACCUMULATOR),
                    Some(_) if deferred.is_some() => required_vertices.push(index),
                    Some(_) => {
                        let max_probability = max_probabilities[vertex as usize];
                        let accumulator_index = *accumulator_index.insert(accumulator_count);
                        deferred = Some(DeferredVertex { vertex: index, accumulator_index, max_probability });
                        accumulator_count += 1;
                    }
                }
            }
            order.extend(&component);
            let is_acyclic = component.len() == 1 && deferred.is_none();
            match stages.last_mut() {
                Some(last) if is_acyclic && follows_acyclic => last.vertices.end = order.len(),
                _ => stages.push(Stage { vertices: start..order.len(), deferred }),
            }
            follows_acyclic = is_acyclic;
        }

        let mut vertex_by_node = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&vertex, index): (&u32, u32)| vertex_by_node[vertex as usize] = index);
        let sorted_index = |vertex: u32| vertex_by_node[vertex as usize];
        let arcs = || arcs.iter().map(|&(from, arc)| (sorted_index(from), Arc { to: sorted_index(arc.to), ..arc }));
        let inputs = || inputs.iter().map(|&(vertex, input)| (sorted_index(vertex), sorted_index(input)));
        Self {
            vertices: order.iter().map(|&vertex| vertices[vertex as usize]).collect(),
            arcs: Adjacency::from_pairs(order.len(), arcs),
            inputs: Adjacency::from_pairs(order.len(), inputs),
            stages,
            vertex_by_node,
            required_vertices,
            accumulator_count: accumulator_count as usize,
        }
    }
}

/// An upper bound on each vertex's compromise probability over all states of the other vertices.
fn compute_max_probabilities(vertices: &[Vertex], arcs: &[(u32, Arc)]) -> Vec<f64> {
    let mut hazards: Vec<_> = vertices.iter().map(|vertex| probability_to_hazard(vertex.external)).collect();
    for &(from, Arc { to, hazard: arc_hazard, .. }) in arcs {
        let to = to as usize;
        match (vertices[from as usize].rule, vertices[to].rule) {
            (_, ActivationRule::All { probability, .. }) => {
                hazards[to] = probability_to_hazard(vertices[to].external) + probability_to_hazard(probability)
            }
            (ActivationRule::Relay, _) => hazards[to] = f64::INFINITY,
            _ => hazards[to] += arc_hazard,
        }
    }
    hazards.into_iter().map(hazard_to_probability).collect()
}
