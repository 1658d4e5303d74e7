//! The pairwise marginals of adjacent nodes under an exact belief.

use super::{ExactBelief, ExactPlan};
use crate::detection::posterior::Neighbour;
use crate::model::NodeIndex;

impl ExactPlan {
    /// Appends each pair of adjacent nodes in both directions.
    pub fn collect_neighbours(&self, belief: &ExactBelief, neighbours: &mut Vec<(NodeIndex, Neighbour)>) {
        let edges = self.bit_nodes.iter().enumerate().flat_map(|(bit, node)| {
            node.parents.iter().map(move |&(parent, _)| (bit.min(parent as usize), bit.max(parent as usize)))
        });
        let masses = &belief.masses.values()[..1 << self.nodes.len()];
        for (low, high) in edges.collect::<std::collections::BTreeSet<_>>() {
            let mut table = [[0.0; 2]; 2];
            for (index, chunk) in masses.chunks(1 << high).enumerate() {
                let mut sums = [0.0; 2];
                for halves in chunk.chunks(2 << low) {
                    let (clean, compromised) = halves.split_at(1 << low);
                    sums = [sums[0] + clean.iter().sum::<f64>(), sums[1] + compromised.iter().sum::<f64>()];
                }
                table[index & 1] = [table[index & 1][0] + sums[0], table[index & 1][1] + sums[1]];
            }
            let transposed = [0, 1].map(|state| [table[0][state], table[1][state]]);
            for (bit, neighbour_bit, rows) in [(high, low, table), (low, high, transposed)] {
                let conditional_probabilities = rows.map(|row| row[1] / (row[0] + row[1]).max(f64::MIN_POSITIVE));
                let node = self.nodes[neighbour_bit];
                neighbours.push((self.nodes[bit], Neighbour { node, conditional_probabilities }));
            }
        }
    }
}
