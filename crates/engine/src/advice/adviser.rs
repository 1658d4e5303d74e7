//! Per-model data that inspection and reimage advice share.

use std::sync::Arc;

use super::route_table::RouteTable;
use crate::adjacency::Adjacency;
use crate::detection::{Filter, FilterPlan, Likelihood, NodeEvidence, Sensors};
use crate::model::{Model, Node, NodeIndex, Sensor};
use crate::time::DAY;

const MIN_DEFAULT_HORIZON: u64 = 10;

/// The default reimage horizon in steps: one week if the model has a step length, and at least 10.
pub fn compute_default_horizon(model: &Model) -> u64 {
    model.step.map_or(0, |step| (7 * DAY / step) as u64).max(MIN_DEFAULT_HORIZON)
}

/// One suggested inspection or reimage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suggestion {
    /// The node to inspect, or one node of the host to reimage.
    pub node: NodeIndex,
    /// The marginal gain over the preceding suggestions. For an inspection, the reduction in the expected number of
    /// misclassified nodes. For a reimage, the reduction in expected compromised `value`, averaged over the horizon.
    pub gain: f64,
}

/// Suggests actions for the next step from the current filtering posterior.
#[derive(Debug)]
pub struct Adviser {
    pub(super) plan: Arc<FilterPlan>,
    pub(super) sensors: Arc<Sensors>,
    pub(super) values: Vec<f64>,
    /// For each node, the first node of its host.
    pub(super) host_by_node: Vec<NodeIndex>,
    /// The nodes of each host, keyed by its first node.
    pub(super) hosts: Adjacency<NodeIndex>,
    pub(super) routes: RouteTable,
    /// An index into `sensors.listed`.
    inspection_sensor_index: usize,
}

impl Adviser {
    /// Creates an adviser. `plan` and `sensors` must have been built from `model`.
    pub fn new(model: &Model, plan: Arc<FilterPlan>, sensors: Arc<Sensors>) -> Self {
        let host_by_node = model.find_first_host_nodes();
        let inspection_sensor_index = sensors.find_inspector_index();
        Self {
            values: model.nodes.iter().map(Node::loss).collect(),
            hosts: Adjacency::from_pairs(host_by_node.len(), || host_by_node.iter().copied().zip(0..)),
            routes: RouteTable::new(model),
            host_by_node,
            plan,
            sensors,
            inspection_sensor_index,
        }
    }

    /// The sensor that inspections use.
    pub fn inspection_sensor(&self) -> &Sensor {
        &self.sensors.listed[self.inspection_sensor_index].sensor
    }

    /// The nodes that are reimaged together with `node`, itself included.
    pub fn host_nodes(&self, node: NodeIndex) -> &[NodeIndex] {
        &self.hosts[self.host_by_node[node as usize]]
    }

    /// The likelihoods of an inspection's two outcomes, `alert` and `clear`.
    pub(super) fn inspection_likelihoods(&self) -> [Likelihood; 2] {
        let sensor = &self.sensors.listed[self.inspection_sensor_index];
        [sensor.alert_likelihood, sensor.clear_likelihood]
    }

    /// The evidence for a step with no observations, in which the hosts of `reimaged_nodes` are reimaged.
    pub(super) fn build_unobserved_step(&self, reimaged_nodes: &[NodeIndex]) -> Vec<NodeEvidence> {
        self.sensors.build_unobserved_evidence(reimaged_nodes.iter().flat_map(|&node| self.host_nodes(node)).copied())
    }
}

/// The one-step predictive distribution.
pub(super) fn predict_next_step(filter: &Filter, unobserved_step: &[NodeEvidence]) -> Filter {
    let mut next = filter.clone();
    next.step_without_observations(unobserved_step);
    next
}
