//! Resolves sensor coverage and source patterns against a model.

use std::net::IpAddr;

use super::{Model, NodeIndex, SensorCoverage, SourcePattern};

impl SensorCoverage {
    /// Whether each node of `model` is monitored.
    pub fn to_mask(&self, model: &Model) -> Vec<bool> {
        let mut is_monitored = vec![*self == Self::All; model.nodes.len()];
        if let Self::Only(endpoints) = self {
            for &node in endpoints.iter().flat_map(|endpoint| model.members(endpoint)) {
                is_monitored[node as usize] = true;
            }
        }
        is_monitored
    }
}

impl SourcePattern {
    /// Whether the pattern matches the source called `name`, which resolves to `node` if it is in the model.
    pub fn matches(&self, model: &Model, name: &str, node: Option<NodeIndex>) -> bool {
        match self {
            Self::Endpoint(endpoint) => node.is_some_and(|node| model.members(endpoint).contains(&node)),
            Self::Network(network) => {
                let contains = |text: &str| text.parse().is_ok_and(|ip: IpAddr| network.contains(&ip.to_canonical()));
                contains(name) || node.is_some_and(|node| model.node(node).addresses.iter().any(|a| contains(a)))
            }
            Self::Name(pattern_name) => pattern_name.eq_ignore_ascii_case(name),
        }
    }
}
