//! The graph for belief propagation: vertices in breadth-first order, each with one half-edge per neighbour.

use std::hint::select_unpredictable;
use std::iter::Zip;
use std::ops::Range;
use std::slice::Iter;

use rayon::prelude::*;

use super::node::{map_states, noisy_or};
use crate::adjacency::Adjacency;
use crate::detection::dynamics::TransitionModel;
use crate::model::{Gate, Model, NodeIndex};
use crate::simd::Level;

/// Vertices are swept in blocks of this size. It is constant, so results are independent of the thread count.
pub(super) const BLOCK_SIZE: usize = 8192;
/// The number of a vertex's neighbours that are sampled to estimate the density of short cycles.
const NEIGHBOUR_SAMPLE_SIZE: usize = 12;
/// A pair's gain is the product of its two nodes' sums of incoming edge probabilities. At these gains, messages that
/// lower a probability reach full weight: those from two hops away, and those from common neighbours.
const SATURATION_GAIN_TWO_HOP: f64 = 0.16;
const SATURATION_GAIN_SHARED: f64 = 4.0;
/// The fixed-point scale of message weights, which are 16 bits wide because a step is bound by memory bandwidth.
const FIXED_POINT_ONE: u16 = 1 << 15;

/// An index into [`MessageGraph::vertices`].
pub(super) type VertexIndex = u32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Vertex {
    pub node: NodeIndex,
    pub gate: Gate,
    pub external: f64,
    pub prior: f64,
}

/// One side of a pair of neighbours.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct HalfEdge {
    pub neighbour: VertexIndex,
    /// The index of the neighbour's half-edge for the same pair.
    pub reverse_index: u32,
    /// The probability per step of the edge from the neighbour to this vertex; 0 if the neighbour is only a child.
    pub probability: f64,
    message_weights: [u16; 2],
    /// A constant term of the hazard: 1 if the neighbour is only a child of this AND vertex, else 0.
    gate_identity: f32,
}

impl HalfEdge {
    /// The fraction of the other neighbours' evidence that does not reach this one by another path: 1 on a tree and 0
    /// in a clique.
    ///
    /// On dense cycles with strong edges, positive feedback drives probabilities to 1 unless the evidence against a
    /// compromise propagates. The weight is therefore higher there if the message `lowers_probability`.
    #[inline(always)]
    pub fn message_weight(&self, lowers_probability: bool) -> f64 {
        let message_weights = map_states(|kind| f64::from(self.message_weights[kind]) / f64::from(FIXED_POINT_ONE));
        select_unpredictable(lowers_probability, message_weights[1], message_weights[0])
    }

    /// The edge's input to the gate, given the probability that the neighbour is compromised.
    #[inline(always)]
    pub fn compute_hazard(&self, neighbour_probability: f64) -> f64 {
        self.probability * neighbour_probability + f64::from(self.gate_identity)
    }
}

#[derive(Debug)]
pub(super) struct MessageGraph {
    pub vertices: Vec<Vertex>,
    pub half_edges: Vec<HalfEdge>,
    offsets: Vec<u32>,
    pub simd_level: Level,
}

impl MessageGraph {
    /// `nodes` are a union of connected components, and `transitions` are their pairwise transition models. Also
    /// returns each node's vertex index, which is `VertexIndex::MAX` for nodes outside `nodes`.
    pub fn new(model: &Model, nodes: &[NodeIndex], transitions: Vec<TransitionModel>) -> (Self, Vec<VertexIndex>) {
        let neighbours = Adjacency::from_pairs(model.nodes.len(), || {
            nodes.iter().zip(&transitions).flat_map(|(&to, transition)| {
                transition.parents.iter().flat_map(move |&(from, p)| [(to, (from, p)), (from, (to, 0.0))])
            })
        });
        let (order, vertex_indices) = order_breadth_first(nodes, &neighbours, model.nodes.len());
        let mut vertices = vec![Vertex { node: 0, gate: Gate::Or, external: 0.0, prior: 0.0 }; nodes.len()];
        for (&node, TransitionModel { gate, external, .. }) in nodes.iter().zip(transitions) {
            let prior = model.node_prior(node);
            vertices[vertex_indices[node as usize] as usize] = Vertex { node, gate, external, prior };
        }
        let (mut half_edges, mut offsets, mut incident) = (Vec::new(), vec![0], Vec::new());
        for node in order {
            let create_half_edge = |&(other, probability): &(NodeIndex, f64)| HalfEdge {
                neighbour: vertex_indices[other as usize],
                probability,
                ..HalfEdge::default()
            };
            incident.extend(neighbours[node].iter().map(create_half_edge));
            // If edges run both ways, keep the half-edge with the non-zero probability.
            incident.sort_unstable_by_key(|half_edge: &HalfEdge| (half_edge.neighbour, half_edge.probability == 0.0));
            incident.dedup_by_key(|half_edge| half_edge.neighbour);
            half_edges.append(&mut incident);
            offsets.push(half_edges.len() as u32);
        }
        let mut graph = Self { vertices, half_edges, offsets, simd_level: Level::new() };
        let sum_inflow = |vertex| graph.incident_half_edges(vertex).iter().map(|edge| edge.probability).sum();
        let inflows: Vec<f64> = (0..nodes.len()).map(sum_inflow).collect();
        let list_half_edges = |vertex| graph.incident_half_edges(vertex).iter().map(move |&edge| (vertex, edge));
        let half_edges = (0..nodes.len()).into_par_iter().with_min_len(BLOCK_SIZE).flat_map_iter(list_half_edges);
        let complete_half_edge = |(vertex, half_edge): (usize, HalfEdge)| {
            graph.complete_half_edge(vertex, half_edge, inflows[vertex] * inflows[half_edge.neighbour as usize])
        };
        graph.half_edges = half_edges.map(complete_half_edge).collect();
        (graph, vertex_indices)
    }

    #[inline]
    pub fn half_edge_range(&self, vertices: Range<usize>) -> Range<usize> {
        self.offsets[vertices.start] as usize..self.offsets[vertices.end] as usize
    }

    #[inline]
    pub fn incident_half_edges(&self, vertex: usize) -> &[HalfEdge] {
        &self.half_edges[self.half_edge_range(vertex..vertex + 1)]
    }

    /// Each half-edge of `vertex` with its item of `items`, which is indexed by half-edge.
    #[inline(always)]
    pub fn iter_pairs<'a, T>(&'a self, vertex: usize, items: &'a [T]) -> Zip<Iter<'a, HalfEdge>, Iter<'a, T>> {
        let range = self.half_edge_range(vertex..vertex + 1);
        self.half_edges[range.clone()].iter().zip(&items[range])
    }

    /// [`Self::iter_pairs`] for the parents of `vertex` only.
    pub fn iter_parents<'a, T>(
        &'a self,
        vertex: usize,
        items: &'a [T],
    ) -> impl Iterator<Item = (&'a HalfEdge, &'a T)> + Clone {
        self.iter_pairs(vertex, items).filter(|(half_edge, _)| half_edge.probability > 0.0)
    }

    /// The vertices of each block, with the corresponding slice of `items`, which is indexed by half-edge.
    pub fn split_into_blocks<'a, T>(&self, mut items: &'a mut [T]) -> Vec<(Range<usize>, &'a mut [T])> {
        let split_block = |first: usize| {
            let vertices = first..self.vertices.len().min(first + BLOCK_SIZE);
            let item_count = self.half_edge_range(vertices.clone()).len();
            (vertices, items.split_off_mut(..item_count).expect("`items` has one item per half-edge"))
        };
        (0..self.vertices.len()).step_by(BLOCK_SIZE).map(split_block).collect()
    }

    fn find_half_edge(&self, vertex: usize, neighbour: VertexIndex) -> Option<usize> {
        self.incident_half_edges(vertex).binary_search_by_key(&neighbour, |half_edge| half_edge.neighbour).ok()
    }

    /// Sets the reverse index and the message weights. Evidence from another neighbour reaches this one directly if the
    /// two are adjacent. Otherwise it arrives once per common neighbour, so each path gets the reciprocal weight.
    fn complete_half_edge(&self, vertex: usize, half_edge: HalfEdge, gain: f64) -> HalfEdge {
        let target = half_edge.neighbour as usize;
        let reverse_offset = self.find_half_edge(target, vertex as VertexIndex).expect("adjacency is symmetric");
        let reverse_index = self.offsets[target] + reverse_offset as u32;
        let compute_weights = |other: &HalfEdge| match self.find_half_edge(target, other.neighbour) {
            Some(_) => [0.0, (gain / SATURATION_GAIN_SHARED).min(1.0)],
            None => {
                let weight = 1.0 / self.estimate_common_neighbours(other.neighbour as usize, target);
                [weight, noisy_or(weight, (gain / SATURATION_GAIN_TWO_HOP).min(1.0))]
            }
        };
        let (mut sums, mut count) = ([0.0; 2], 0.0);
        for other in sample_half_edges(self.incident_half_edges(vertex)) {
            if other.neighbour != half_edge.neighbour {
                let weights = compute_weights(other);
                sums = map_states(|kind| sums[kind] + weights[kind]);
                count += 1.0;
            }
        }
        let means = sums.map(|sum| if count > 0.0 { sum / count } else { 1.0 });
        let message_weights = means.map(|mean| (mean * f64::from(FIXED_POINT_ONE)).round() as u16);
        let gate_identity = f32::from(self.vertices[vertex].gate == Gate::And && half_edge.probability == 0.0);
        HalfEdge { reverse_index, message_weights, gate_identity, ..half_edge }
    }

    /// Estimates the number of common neighbours from a sample. `a` and `b` must have at least one.
    fn estimate_common_neighbours(&self, a: usize, b: usize) -> f64 {
        let (a_edges, b_edges) = (self.incident_half_edges(a), self.incident_half_edges(b));
        let (incident, other) = if a_edges.len() <= b_edges.len() { (a_edges, b) } else { (b_edges, a) };
        let common = sample_half_edges(incident).filter(|edge| self.find_half_edge(other, edge.neighbour).is_some());
        ((common.count() * incident.len()) as f64 / sample_half_edges(incident).len() as f64).max(1.0)
    }
}

fn sample_half_edges(half_edges: &[HalfEdge]) -> impl ExactSizeIterator<Item = &HalfEdge> {
    half_edges.iter().step_by(half_edges.len().div_ceil(NEIGHBOUR_SAMPLE_SIZE).max(1))
}

/// Returns the order, and each node's index in it, which is `VertexIndex::MAX` for nodes outside `nodes`.
fn order_breadth_first(
    nodes: &[NodeIndex],
    neighbours: &Adjacency<(NodeIndex, f64)>,
    node_count: usize,
) -> (Vec<NodeIndex>, Vec<VertexIndex>) {
    let (mut order, mut vertex_indices) = (Vec::with_capacity(nodes.len()), vec![VertexIndex::MAX; node_count]);
    let mut visit = |node: NodeIndex, order: &mut Vec<NodeIndex>| {
        if vertex_indices[node as usize] == VertexIndex::MAX {
            vertex_indices[node as usize] = order.len() as VertexIndex;
            order.push(node);
        }
    };
    let mut next_index = 0;
    for &root in nodes {
        visit(root, &mut order);
        while let Some(&node) = order.get(next_index) {
            next_index += 1;
            neighbours[node].iter().for_each(|&(other, _)| visit(other, &mut order));
        }
    }
    (order, vertex_indices)
}
