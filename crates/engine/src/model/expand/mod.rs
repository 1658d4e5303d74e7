//! Expands gates and noisy-max nodes to full conditional probability tables.

use foldhash::HashSet;

use super::{GATE_STATES, Gate, Model, Node, NodeIndex, Table, TableForm};
use crate::adjacency::Adjacency;

/// An auxiliary node takes more parents while its table has at most this many entries.
const MAX_AUXILIARY_TABLE_SIZE: usize = 64;

impl TableForm {
    /// The number of rows for parents with these state counts, saturating at `usize::MAX`.
    pub fn row_count(self, parent_state_counts: impl IntoIterator<Item = usize>) -> usize {
        let combine = match self {
            Self::Full => usize::saturating_mul,
            Self::NoisyMax => usize::saturating_add,
        };
        parent_state_counts.into_iter().fold(1, combine)
    }
}

/// Which state a node takes when two independent causes draw different ones: the first or the last in state order.
#[derive(Clone, Copy)]
enum StatePrecedence {
    First,
    Last,
}

impl StatePrecedence {
    /// Replaces `a` by the distribution of the state that takes precedence. No subtraction, so no cancellation error.
    fn merge_distributions(self, a: &mut [f64], b: &[f64]) {
        let (mut a_cumulative, mut b_cumulative) = (0.0, 0.0);
        let merge_state = |(a, &b): (&mut f64, &f64)| {
            b_cumulative += b;
            (*a, a_cumulative) = ((*a * b_cumulative + b * a_cumulative).min(1.0), a_cumulative + *a);
        };
        match self {
            Self::First => a.iter_mut().zip(b).rev().for_each(merge_state),
            Self::Last => a.iter_mut().zip(b).for_each(merge_state),
        }
    }
}

/// A parent, and the distribution of its effect for each of its states.
type ParentEffect = (NodeIndex, Vec<f64>);

/// A node whose parents act independently.
struct CausalIndependenceModel {
    states: Vec<String>,
    parents: Vec<ParentEffect>,
    parent_precedence: StatePrecedence,
    /// The effect that is independent of all parents, and how it combines with theirs.
    leak: (StatePrecedence, Vec<f64>),
}

impl CausalIndependenceModel {
    /// `links` are the sources and probabilities of the edges into `node`.
    fn from_gate(node: &Node, mut links: Vec<(NodeIndex, f64)>) -> Self {
        let precedence =
            if node.gate == Gate::And && !links.is_empty() { StatePrecedence::First } else { StatePrecedence::Last };
        links.sort_by_key(|&(from, _)| from);
        let build_parent_effect = |parallel_links: &[(NodeIndex, f64)]| {
            let (from, p) = parallel_links[0];
            let mut rows = vec![1.0, 0.0, 1.0 - p, p];
            for &(_, p) in &parallel_links[1..] {
                precedence.merge_distributions(&mut rows[2..], &[1.0 - p, p]);
            }
            (from, rows)
        };
        Self {
            states: GATE_STATES.map(str::to_owned).to_vec(),
            parents: links.chunk_by(|a, b| a.0 == b.0).map(build_parent_effect).collect(),
            parent_precedence: precedence,
            leak: (StatePrecedence::Last, vec![1.0 - node.external.p, node.external.p]),
        }
    }

    fn from_noisy_max(model: &Model, table: &Table) -> Self {
        let mut remaining_rows = &table.rows[..];
        let build_parent_effect = |&parent: &NodeIndex| {
            let (rows, tail) = remaining_rows.split_at(model.node(parent).state_count() * table.states.len());
            remaining_rows = tail;
            (parent, rows.to_vec())
        };
        let parents = table.parents.iter().map(build_parent_effect).collect();
        let leak = (StatePrecedence::First, remaining_rows.to_vec());
        Self { states: table.states.clone(), parents, parent_precedence: StatePrecedence::First, leak }
    }

    /// The number of probabilities in a table over `parents`.
    fn compute_table_size(&self, parents: &[ParentEffect]) -> usize {
        let state_count = self.states.len();
        TableForm::Full.row_count(parents.iter().map(|(_, rows)| rows.len() / state_count)).saturating_mul(state_count)
    }

    /// The joint effect of `parents`, without the leak.
    fn compute_joint_effect(&self, parents: &[ParentEffect]) -> Table {
        let state_count = self.states.len();
        let mut rows = vec![0.0; state_count];
        rows[match self.parent_precedence {
            StatePrecedence::First => state_count - 1,
            StatePrecedence::Last => 0,
        }] = 1.0;
        for (_, distributions) in parents {
            let mut extended_rows = Vec::with_capacity(rows.len() / state_count * distributions.len());
            for row in rows.chunks_exact(state_count) {
                for distribution in distributions.chunks_exact(state_count) {
                    let start = extended_rows.len();
                    extended_rows.extend_from_slice(row);
                    self.parent_precedence.merge_distributions(&mut extended_rows[start..], distribution);
                }
            }
            rows = extended_rows;
        }
        let parents = parents.iter().map(|&(parent, _)| parent).collect();
        Table { states: self.states.clone(), parents, form: TableForm::Full, rows }
    }

    fn build_table(&self, parents: &[ParentEffect]) -> Table {
        let mut table = self.compute_joint_effect(parents);
        let (precedence, leak) = &self.leak;
        table.rows.chunks_exact_mut(leak.len()).for_each(|row| precedence.merge_distributions(row, leak));
        table
    }
}

/// The auxiliary nodes of an expansion, and the number of table entries that may still be allocated.
struct AuxiliaryNodes<'a> {
    model: &'a Model,
    ids: HashSet<String>,
    nodes: Vec<Node>,
    remaining_capacity: usize,
}

impl AuxiliaryNodes<'_> {
    fn reserve(&mut self, entry_count: usize) -> Option<()> {
        self.remaining_capacity = self.remaining_capacity.checked_sub(entry_count)?;
        Some(())
    }

    /// Builds a chain of auxiliary nodes, each of which combines a few parents with its predecessor (parent divorcing).
    /// Returns the remaining parents of the node itself.
    fn build_chain(&mut self, node_id: &str, causal_model: &CausalIndependenceModel) -> Option<Vec<ParentEffect>> {
        let state_count = causal_model.states.len();
        let mut parents = Vec::new();
        let mut suffix = 0;
        for effect in &causal_model.parents {
            let size = causal_model.compute_table_size(&parents);
            if parents.len() > 1 && size.saturating_mul(effect.1.len() / state_count) > MAX_AUXILIARY_TABLE_SIZE {
                self.reserve(size.saturating_add(state_count * state_count))?;
                let mut ids = std::iter::repeat_with(|| {
                    suffix += 1;
                    format!("{node_id}_part{suffix}")
                });
                let id = ids.find(|id| self.ids.insert(id.clone()))?;
                let auxiliary_node = (self.model.nodes.len() + self.nodes.len()) as NodeIndex;
                let table = Some(Box::new(causal_model.compute_joint_effect(&parents)));
                self.nodes.push(Node { id, table, ..Node::default() });
                let identity = (0..state_count * state_count).map(|i| f64::from(i / state_count == i % state_count));
                parents = vec![(auxiliary_node, identity.collect())];
            }
            parents.push(effect.clone());
        }
        Some(parents)
    }
}

impl Model {
    /// Returns each node with its id, label and a full table, followed by any auxiliary nodes. If the graph is acyclic,
    /// they define the model's static distribution.
    ///
    /// A gate or noisy-max node whose table would exceed `max_table_size` entries gets auxiliary parents. Returns
    /// `None` if all tables together would exceed `max_total_size`.
    pub fn expand_to_full_tables(&self, max_table_size: usize, max_total_size: usize) -> Option<Vec<Node>> {
        // Every parent adds at least four entries.
        if self.link_count() > max_total_size as u64 / 4 {
            return None;
        }
        let links = Adjacency::from_pairs(self.nodes.len(), || {
            self.iter_links().map(|link| (link.to, (link.from, self.edges[link.edge as usize].probability.p)))
        });
        let ids = self.nodes.iter().map(|node| node.id.clone()).collect();
        let mut auxiliary = AuxiliaryNodes { model: self, ids, nodes: Vec::new(), remaining_capacity: max_total_size };
        let mut build_node_table = |node: &Node, links: &[(NodeIndex, f64)]| {
            let causal_model = match node.table.as_deref() {
                Some(table) if table.form == TableForm::Full => {
                    return auxiliary.reserve(table.rows.len()).map(|()| table.clone());
                }
                Some(table) => CausalIndependenceModel::from_noisy_max(self, table),
                None => CausalIndependenceModel::from_gate(node, links.to_vec()),
            };
            let is_wide = causal_model.compute_table_size(&causal_model.parents) > max_table_size;
            let parents =
                if is_wide { &auxiliary.build_chain(&node.id, &causal_model)? } else { &causal_model.parents };
            auxiliary.reserve(causal_model.compute_table_size(parents)).map(|()| causal_model.build_table(parents))
        };
        let mut nodes = Vec::with_capacity(self.nodes.len());
        for (node, links) in self.nodes.iter().zip(links.iter_lists()) {
            let table = Some(Box::new(build_node_table(node, links)?));
            nodes.push(Node { id: node.id.clone(), label: node.label.clone(), table, ..Node::default() });
        }
        nodes.append(&mut auxiliary.nodes);
        Some(nodes)
    }
}

#[cfg(test)]
mod tests;
