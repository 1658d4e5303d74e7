//! The elements of an attack graph that refer to nodes by index: edges, groups and their probabilities.

/// An index into [`Model::nodes`](super::Model::nodes).
pub type NodeIndex = u32;

/// How a node combines its incoming edges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gate {
    /// One successful edge suffices (noisy-OR).
    #[default]
    Or,
    /// Every edge must succeed (noisy-AND).
    And,
}

/// The success probability of an attack.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ExploitProbability {
    /// The static probability, which is also the probability per step unless `per_day` is set.
    pub p: f64,
    /// The rate of successful attempts per day.
    pub per_day: Option<f64>,
}

impl From<f64> for ExploitProbability {
    fn from(p: f64) -> Self {
        Self { p, per_day: None }
    }
}

/// A named set of nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The name by which edges and sensors refer to the group.
    pub name: String,
    /// Distinct nodes.
    pub members: Vec<NodeIndex>,
}

/// One end of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endpoint {
    /// A single node.
    Node(NodeIndex),
    /// An index into [`Model::groups`](super::Model::groups).
    Group(u32),
}

/// An exploit. Between groups it stands for one exploit per pair of distinct members, sharing one parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    /// The id from the model file, if any.
    pub id: Option<String>,
    /// The attacker, which must already be compromised.
    pub from: Endpoint,
    /// The target.
    pub to: Endpoint,
    /// The success probability for each pair of attacker and target.
    pub probability: ExploitProbability,
    /// The provenance of `probability`, as free text.
    pub source: Option<String>,
}

/// One exploit between two nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The attacker.
    pub from: NodeIndex,
    /// The target, which differs from `from`.
    pub to: NodeIndex,
    /// The index in [`Model::edges`](super::Model::edges) of the edge that holds its probability.
    pub edge: u32,
}
