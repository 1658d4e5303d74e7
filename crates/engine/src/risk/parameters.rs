//! The parameter vector of the static model.
//!
//! The vector consists of rows that sum to 1: `(success, failure)` for each edge and each `external`, and the rows of
//! each table. The probability of any evidence is a polynomial in these parameters.

use std::ops::Range;

use crate::model::{Model, Node, NodeIndex, TableForm};

/// The vector starts with the constants 0 and 1, so that every factor entry is an index into it.
pub(crate) const ZERO_INDEX: u32 = 0;
pub(crate) const ONE_INDEX: u32 = 1;

/// One row of the parameter vector: a distribution that is learned or perturbed as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterRow {
    /// An index into [`Model::edges`].
    Edge(u32),
    /// The external attack on a node.
    External(NodeIndex),
    /// A node and a row index into its table.
    Table(NodeIndex, u32),
}

impl ParameterRow {
    /// Every row of `model`, in vector order.
    pub fn iter_all(model: &Model) -> impl Iterator<Item = Self> + '_ {
        let node_rows = model.nodes.iter().zip(0..).flat_map(|(node, index)| {
            let row_count = node.table.as_ref().map_or(0, |table| table.rows.len() / table.states.len());
            let external = node.table.is_none().then_some(Self::External(index));
            external.into_iter().chain((0..row_count as u32).map(move |row| Self::Table(index, row)))
        });
        (0..model.edges.len() as u32).map(Self::Edge).chain(node_rows)
    }

    /// The nodes whose conditional distribution depends on this row.
    pub(crate) fn target_nodes<'a>(&'a self, model: &'a Model) -> &'a [NodeIndex] {
        match self {
            Self::Edge(edge) => model.members(&model.edges[*edge as usize].to),
            Self::External(node) | Self::Table(node, _) => std::slice::from_ref(node),
        }
    }

    /// Writes `values` to this row of `model`.
    pub(crate) fn set_values(self, model: &mut Model, values: &[f64]) {
        match self {
            Self::Edge(edge) => model.edges[edge as usize].probability.p = values[0],
            Self::External(node) => model.nodes[node as usize].external.p = values[0],
            Self::Table(node, row) => {
                let table = model.nodes[node as usize].table.as_mut().expect("the node has a table");
                table.rows[row as usize * values.len()..][..values.len()].copy_from_slice(values);
            }
        }
    }

    /// The name of one parameter of the row: `web->db`, `external of web` or `P(alarm=on | zone=dmz)`.
    /// `edge_ids` come from [`Model::generate_edge_ids`], and `entry` is used only for table rows.
    pub fn describe_entry(self, model: &Model, edge_ids: &[String], entry: usize) -> String {
        let (node, mut row) = match self {
            Self::Edge(edge) => return edge_ids[edge as usize].clone(),
            Self::External(node) => return format!("external of {}", model.node(node).id),
            Self::Table(node, row) => (model.node(node), row as usize),
        };
        let table = node.table.as_ref().expect("the node has a table");
        let mut parents = table.parents.iter().map(|&parent| model.node(parent));
        let mut conditions = Vec::new();
        if table.form == TableForm::Full {
            for parent in parents.rev() {
                conditions.insert(0, format!("{}={}", parent.id, parent.state_name(row % parent.state_count())));
                row /= parent.state_count();
            }
        } else {
            let cause = parents.find(|parent| row.checked_sub(parent.state_count()).map(|rest| row = rest).is_none());
            let condition = cause.map(|cause| format!("only {}={}", cause.id, cause.state_name(row)));
            conditions.push(condition.unwrap_or_else(|| "the leak".into()));
        }
        let separator = if conditions.is_empty() { "" } else { " | " };
        format!("P({}={}{separator}{})", node.id, node.state_name(entry), conditions.join(", "))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Parameters {
    pub values: Vec<f64>,
    /// The offset of each node's table or `external`, followed by the vector's length.
    node_starts: Vec<usize>,
}

impl Parameters {
    pub fn from_model(model: &Model) -> Self {
        let count_parameters = |node: &Node| node.table.as_ref().map_or(2, |table| table.rows.len());
        let node_parameter_count: usize = model.nodes.iter().map(count_parameters).sum();
        let mut values = Vec::with_capacity(2 + 2 * model.edges.len() + node_parameter_count);
        values.extend([0.0, 1.0]);
        values.extend(model.edges.iter().flat_map(|edge| [edge.probability.p, 1.0 - edge.probability.p]));
        let mut node_starts = vec![values.len()];
        for node in &model.nodes {
            match &node.table {
                Some(table) => values.extend_from_slice(&table.rows),
                None => values.extend([node.external.p, 1.0 - node.external.p]),
            }
            node_starts.push(values.len());
        }
        Self { values, node_starts }
    }

    /// The index of an edge's success probability. Its failure probability follows.
    pub fn edge_offset(edge: u32) -> usize {
        2 + 2 * edge as usize
    }

    /// The indices of one row of `model`.
    pub fn row_range(&self, model: &Model, row: ParameterRow) -> Range<usize> {
        let (start, len) = match row {
            ParameterRow::Edge(edge) => (Self::edge_offset(edge), 2),
            ParameterRow::External(node) => return self.node_range(node),
            ParameterRow::Table(node, row) => {
                let state_count = model.node(node).state_count();
                (self.node_range(node).start + row as usize * state_count, state_count)
            }
        };
        start..start + len
    }

    /// The indices of a node's table, or of its `external`.
    pub fn node_range(&self, node: NodeIndex) -> Range<usize> {
        self.node_starts[node as usize]..self.node_starts[node as usize + 1]
    }
}
