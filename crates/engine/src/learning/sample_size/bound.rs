//! Dasgupta's sample complexity bound for maximum likelihood in a Bayesian network of known structure.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::model::{Endpoint, Model, NodeIndex};

/// The inputs of the bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SampleComplexityBound {
    /// The number of nodes, `N`.
    #[serde(rename = "nodes")]
    pub node_count: u64,
    /// The largest number of distinct parents of a node, `K`.
    pub max_parents: u32,
    /// The allowed error; positive.
    pub epsilon: f64,
    /// The allowed probability of a larger error; between 0 and 1.
    pub delta: f64,
}

/// The bound as one of its inputs varies.
#[derive(Clone, Debug, PartialEq)]
pub struct BoundSweep {
    /// The serialised name of the field that varies.
    pub varied_input: &'static str,
    /// In ascending order of that field.
    pub points: Vec<SampleComplexityBound>,
}

impl SampleComplexityBound {
    /// Takes the node count and the maximum parent count from `model`.
    pub fn from_model(model: &Model, epsilon: f64, delta: f64) -> Self {
        Self { node_count: model.nodes.len() as u64, max_parents: count_max_parents(model), epsilon, delta }
    }

    /// `288 N^2 2^K / epsilon^2 * ln(1 + 3N/epsilon)^2 * ln((1 + 3N/epsilon) / (epsilon * delta))`, for `N` nodes
    /// with at most `K` parents. Infinite if it overflows an `f64`.
    pub fn compute_record_count(self) -> f64 {
        self.compute_base_factor() * f64::from(self.max_parents).exp2()
    }

    /// The base-10 logarithm of [`Self::compute_record_count`], which does not overflow.
    pub fn compute_log10_record_count(self) -> f64 {
        self.compute_base_factor().log10() + f64::from(self.max_parents) * std::f64::consts::LOG10_2
    }

    fn compute_base_factor(self) -> f64 {
        let ratio = self.node_count as f64 / self.epsilon;
        let log_cover = (3.0 * ratio).ln_1p();
        288.0 * (ratio * log_cover).powi(2) * (log_cover - self.epsilon.ln() - self.delta.ln())
    }

    /// Varies each input in turn, with the others fixed.
    pub fn compute_sweeps(self) -> [BoundSweep; 4] {
        let sweep = |varied_input, points: &[Self]| BoundSweep { varied_input, points: points.to_vec() };
        [
            sweep("nodes", &[5, 10, 20, 50, 100, 200, 500, 1000].map(|node_count| Self { node_count, ..self })),
            sweep("max_parents", &[1, 2, 3, 4, 5, 6, 8, 10].map(|max_parents| Self { max_parents, ..self })),
            sweep("epsilon", &[0.01, 0.02, 0.05, 0.1, 0.2, 0.5].map(|epsilon| Self { epsilon, ..self })),
            sweep("delta", &[0.001, 0.01, 0.05, 0.1, 0.2, 0.5].map(|delta| Self { delta, ..self })),
        ]
    }
}

/// The maximum number of distinct parents. Nodes with the same source groups share one union of their members.
fn count_max_parents(model: &Model) -> u32 {
    let mut by_groups = HashMap::<BTreeSet<u32>, Vec<(NodeIndex, HashSet<NodeIndex>)>>::default();
    for ((node, edges), index) in model.nodes.iter().zip(model.build_incoming_edges().iter_lists()).zip(0..) {
        let mut parents: HashSet<_> = node.table.iter().flat_map(|table| &table.parents).copied().collect();
        let mut groups = BTreeSet::new();
        for &edge in edges {
            match model.edges[edge as usize].from {
                Endpoint::Node(parent) => parents.insert(parent),
                Endpoint::Group(group) => groups.insert(group),
            };
        }
        by_groups.entry(groups).or_default().push((index, parents));
    }
    let mut max_parents = 0;
    for (groups, nodes) in by_groups {
        let members: HashSet<_> = groups.iter().flat_map(|&group| &model.groups[group as usize].members).collect();
        for (node, parents) in nodes {
            let other_parent_count = parents.iter().filter(|parent| !members.contains(parent)).count();
            max_parents = max_parents.max(members.len() - usize::from(members.contains(&node)) + other_parent_count);
        }
    }
    max_parents as u32
}
