//! The pairwise marginals of adjacent nodes under an approximate belief.

use super::{ApproximateBelief, ApproximatePlan};
use crate::detection::posterior::Neighbour;
use crate::model::NodeIndex;

impl ApproximatePlan {
    /// Appends each pair of adjacent nodes in both directions.
    pub fn collect_neighbours(&self, belief: &ApproximateBelief, neighbours: &mut Vec<(NodeIndex, Neighbour)>) {
        let graph = &self.graph;
        for (index, vertex) in graph.vertices.iter().enumerate() {
            for (half_edge, pair) in graph.iter_pairs(index, &belief.pairs) {
                let node = graph.vertices[half_edge.neighbour as usize].node;
                neighbours.push((vertex.node, Neighbour { node, conditional_probabilities: [pair[0][1], pair[1][1]] }));
            }
        }
    }
}
