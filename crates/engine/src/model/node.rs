//! Nodes, their states and their conditional probability tables.

use super::{ExploitProbability, Gate, NodeIndex};

/// The states of an OR or AND node.
pub const GATE_STATES: [&str; 2] = ["clean", "compromised"];

/// The conditional probability table of a general discrete node.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// The state names.
    pub states: Vec<String>,
    /// The conditioning nodes, in the order that `rows` assumes.
    pub parents: Vec<NodeIndex>,
    /// The layout of `rows`.
    pub form: TableForm,
    /// Concatenated distributions over `states`. Each sums to 1.
    pub rows: Vec<f64>,
}

/// The layout of a [`Table`]'s rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TableForm {
    /// One row per combination of the parents' states, the last parent varying fastest.
    #[default]
    Full,
    /// One row per state of each parent in turn, then one for the leak. Each parent and the leak draw a state
    /// independently, and the node takes the one listed first: states are ordered from strongest to absent.
    NoisyMax,
}

/// A host or privilege that an attacker can compromise, or a general discrete variable.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// The unique name in model files, logs and results.
    pub id: String,
    /// A display name, if it differs from `id`.
    pub label: Option<String>,
    /// How the incoming edges combine.
    pub gate: Gate,
    /// The probability of a compromise from outside the model.
    pub external: ExploitProbability,
    /// Overrides the model's `prior`.
    pub prior: Option<f64>,
    /// Overrides the model's `reimage_failure`.
    pub reimage_failure: Option<f64>,
    /// Aliases that logs use for this node, as written in the model file.
    pub addresses: Vec<String>,
    /// Nodes that share a host are reimaged together.
    pub host: Option<String>,
    /// The cost of a compromise, if given; see [`Node::loss`].
    pub value: Option<f64>,
    /// Replaces `gate`, the incoming edges and `external`. Only static inference supports such a node.
    pub table: Option<Box<Table>>,
}

impl Node {
    /// The cost of a compromise: `value`, or 1 by default.
    pub fn loss(&self) -> f64 {
        self.value.unwrap_or(1.0)
    }

    /// The number of states: 2 for a gate.
    pub fn state_count(&self) -> usize {
        self.table.as_ref().map_or(GATE_STATES.len(), |table| table.states.len())
    }

    /// The name of state `index`. Panics if it is out of range.
    pub fn state_name(&self, index: usize) -> &str {
        self.table.as_ref().map_or_else(|| GATE_STATES[index], |table| &table.states[index])
    }

    /// The state names in index order.
    pub fn state_names(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.state_count()).map(|index| self.state_name(index))
    }
}
