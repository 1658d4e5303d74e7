//! A validated attack graph: every name is resolved to an index and every probability is in range.

mod edge_ids;
mod expand;
mod graded;
mod graph;
mod matching;
mod node;
mod sensor;

pub use graded::{GradedSettings, LEVEL_COUNT, LevelTables, RuleOverride, TrafficEnd};
pub use graph::{Edge, Endpoint, ExploitProbability, Gate, Group, Link, NodeIndex};
pub use node::{GATE_STATES, Node, Table, TableForm};
pub use sensor::{IgnoreRule, Sensor, SensorCoverage, SourcePattern};

use crate::adjacency::Adjacency;
use crate::time::{DAY, Micros};

/// The value of [`Model::reimage_failure`] when a model file gives none.
pub const DEFAULT_REIMAGE_FAILURE: f64 = 0.05;

/// A Bayesian attack graph with its sensors. It is immutable during inference.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The duration of a step. Required for timestamped logs and daily rates.
    pub step: Option<Micros>,
    /// The default probability that a node is compromised at step 0.
    pub prior: f64,
    /// The default probability that a compromise survives reimaging.
    pub reimage_failure: f64,
    /// Indexed by [`NodeIndex`].
    pub nodes: Vec<Node>,
    /// Named sets of nodes, which edges and sensors can refer to.
    pub groups: Vec<Group>,
    /// The exploits, with groups unexpanded; see [`Model::iter_links`].
    pub edges: Vec<Edge>,
    /// The listed sensors, without the built-in ones.
    pub sensors: Vec<Sensor>,
    /// The settings of the built-in graded sensor.
    pub graded: GradedSettings,
    /// Rules that exclude alerts before filtering.
    pub ignore: Vec<IgnoreRule>,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            step: None,
            prior: 0.0,
            reimage_failure: DEFAULT_REIMAGE_FAILURE,
            nodes: Vec::new(),
            groups: Vec::new(),
            edges: Vec::new(),
            sensors: Vec::new(),
            graded: GradedSettings::default(),
            ignore: Vec::new(),
        }
    }
}

impl Model {
    /// The node at index `node`. Panics if it is out of range.
    pub fn node(&self, node: NodeIndex) -> &Node {
        &self.nodes[node as usize]
    }

    /// The nodes of `endpoint`: one node, or the members of a group.
    pub fn members<'a>(&'a self, endpoint: &'a Endpoint) -> &'a [NodeIndex] {
        match endpoint {
            Endpoint::Node(node) => std::slice::from_ref(node),
            Endpoint::Group(group) => &self.groups[*group as usize].members,
        }
    }

    /// Every exploit, with groups expanded.
    pub fn iter_links(&self) -> impl Iterator<Item = Link> + '_ {
        self.edges.iter().zip(0..).flat_map(move |(edge, index)| {
            self.members(&edge.from).iter().flat_map(move |&from| {
                let targets = self.members(&edge.to).iter().filter(move |&&to| to != from);
                targets.map(move |&to| Link { from, to, edge: index })
            })
        })
    }

    /// For each node, the indices of the edges by which another node can attack it.
    pub(crate) fn build_incoming_edges(&self) -> Adjacency<u32> {
        Adjacency::from_pairs(self.nodes.len(), || {
            self.edges.iter().zip(0..).flat_map(|(edge, index)| {
                let (sources, targets) = (self.members(&edge.from), self.members(&edge.to).iter());
                targets.filter(move |&to| sources.iter().any(|from| from != to)).map(move |&to| (to, index))
            })
        })
    }

    /// For each node, the first node of its host.
    pub(crate) fn find_first_host_nodes(&self) -> Vec<NodeIndex> {
        let mut first_node_by_host = foldhash::HashMap::<&str, NodeIndex>::default();
        let hosts = self.nodes.iter().map(|node| node.host.as_deref()).zip(0..);
        hosts.map(|(host, node)| host.map_or(node, |host| *first_node_by_host.entry(host).or_insert(node))).collect()
    }

    /// The length of [`Model::iter_links`], computed in time linear in the group sizes.
    pub fn link_count(&self) -> u64 {
        let count_links = |edge: &Edge| {
            let (from, to) = (self.members(&edge.from), self.members(&edge.to));
            let shared_count = match (from, to) {
                ([single_node], members) | (members, [single_node]) => usize::from(members.contains(single_node)),
                _ => {
                    let sources: foldhash::HashSet<_> = from.iter().collect();
                    to.iter().filter(|node| sources.contains(node)).count()
                }
            };
            from.len() as u64 * to.len() as u64 - shared_count as u64
        };
        self.edges.iter().map(count_links).sum()
    }

    /// The success probability within one step. A valid model has a `step` if it has any daily rate.
    pub fn compute_step_probability(&self, probability: ExploitProbability) -> f64 {
        match (probability.per_day, self.step) {
            (Some(rate), Some(step)) => -(-rate * step as f64 / DAY as f64).exp_m1(),
            _ => probability.p,
        }
    }

    /// The probability that `node` is compromised at step 0.
    pub fn node_prior(&self, node: NodeIndex) -> f64 {
        self.node(node).prior.unwrap_or(self.prior)
    }

    /// Whether `node` starts compromised and reimaging always fails on it.
    pub(crate) fn is_always_compromised(&self, node: NodeIndex) -> bool {
        self.node_prior(node) == 1.0 && self.node_reimage_failure(node) == 1.0
    }

    /// The probability that a compromise of `node` survives reimaging.
    pub fn node_reimage_failure(&self, node: NodeIndex) -> f64 {
        self.node(node).reimage_failure.unwrap_or(self.reimage_failure)
    }

    /// The listed sensors, then the built-in `inspection` unless one of them has that id.
    pub fn sensors_with_inspection(&self) -> Vec<Sensor> {
        let mut sensors = self.sensors.clone();
        if sensors.iter().all(|sensor| sensor.id != Sensor::INSPECTION) {
            sensors.push(Sensor::default_inspection());
        }
        sensors
    }

    /// Whether any node has a table, which restricts the model to static inference.
    pub fn has_tables(&self) -> bool {
        self.nodes.iter().any(|node| node.table.is_some())
    }

    /// The offset of each node's states in the concatenation of all nodes' states, followed by its total length.
    pub fn compute_state_offsets(&self) -> Vec<usize> {
        let ends = self.nodes.iter().scan(0, |end, node| {
            *end += node.state_count();
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect()
    }
}
