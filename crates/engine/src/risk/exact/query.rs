//! The inputs of circuit compilation: a query and a budget.

use std::mem::replace;

use crate::model::{Model, NodeIndex};
use crate::risk::Observation;

/// The resource limits of exact inference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// The memory limit for the tables.
    pub bytes: f64,
    /// The limit on the total size of all cliques, which approximates the multiplications of one pass.
    pub work: f64,
}

impl Budget {
    /// A budget of `bytes` with proportional work: 10^10 for the default of 3.5 GiB.
    pub fn from_memory(bytes: f64) -> Self {
        Self { bytes, work: 1e10 * bytes / DEFAULT_BYTES }
    }
}

const DEFAULT_BYTES: f64 = 3.5 * (1 << 30) as f64;

impl Default for Budget {
    fn default() -> Self {
        Self::from_memory(DEFAULT_BYTES)
    }
}

/// Exact inference exceeds the budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TooLarge;

/// What a circuit is compiled for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Query<'a> {
    /// Evidence that every evaluation shares.
    pub observations: &'a [Observation],
    /// The nodes whose marginals are read or that receive likelihoods; `None` for all.
    pub nodes: Option<&'a [NodeIndex]>,
    /// The approximate number of evaluations, which scales the search for an elimination order.
    pub expected_evaluations: f64,
}

impl<'a> Query<'a> {
    /// A query for one evaluation of all marginals.
    pub fn all_marginals(observations: &'a [Observation]) -> Self {
        Self { observations, nodes: None, expected_evaluations: 1.0 }
    }

    /// Flags the queried and observed nodes and their ancestors. All other nodes are barren, and sum to 1.
    pub fn find_relevant_nodes(&self, model: &Model) -> Vec<bool> {
        let Some(nodes) = self.nodes else { return vec![true; model.nodes.len()] };
        let incoming = model.build_incoming_edges();
        let (mut is_relevant, mut is_visited) = (vec![false; model.nodes.len()], vec![false; model.edges.len()]);
        let observed_nodes = self.observations.iter().map(|observation| observation.node);
        let mut pending: Vec<_> = observed_nodes.chain(nodes.iter().copied()).collect();
        while let Some(node) = pending.pop() {
            if !replace(&mut is_relevant[node as usize], true) {
                pending.extend(model.node(node).table.iter().flat_map(|table| &table.parents));
                for &edge in incoming[node].iter().filter(|&&edge| !replace(&mut is_visited[edge as usize], true)) {
                    pending.extend(model.members(&model.edges[edge as usize].from));
                }
            }
        }
        is_relevant
    }
}
