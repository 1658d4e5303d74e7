//! The parameters that can be learned from an event log.

use crate::model::{ExploitProbability, Model, NodeIndex};
use crate::time::DAY;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Parameter {
    Edge(usize),
    External(NodeIndex),
    /// A node's override, or the model's default if `None`.
    ReimageFailure(Option<NodeIndex>),
    FalseAlarm(usize),
    Miss(usize),
    EntryMiss(usize),
}

impl Parameter {
    /// All parameters except those equal to 0 or 1, which are structural.
    pub fn list_learnable(model: &Model) -> Vec<Self> {
        let nodes = 0..model.nodes.len() as NodeIndex;
        let overriding_nodes = nodes.clone().filter(|&node| model.node(node).reimage_failure.is_some());
        let sensor_parameters = model.sensors.iter().enumerate().flat_map(|(index, sensor)| {
            let entry_miss = sensor.entry_miss.map(|_| Self::EntryMiss(index));
            [Self::FalseAlarm(index), Self::Miss(index)].into_iter().chain(entry_miss)
        });
        let exploits = (0..model.edges.len()).map(Self::Edge).chain(nodes.map(Self::External));
        let reimage_failures = overriding_nodes.map(Some).chain([None]).map(Self::ReimageFailure);
        let is_free = |parameter: &Self| {
            let probability = parameter.get_step_probability(model);
            probability > 0.0 && probability < 1.0
        };
        exploits.chain(reimage_failures).chain(sensor_parameters).filter(is_free).collect()
    }

    fn get_exploit_probability(self, model: &Model) -> ExploitProbability {
        match self {
            Self::Edge(edge) => model.edges[edge].probability,
            Self::External(node) => model.node(node).external,
            Self::ReimageFailure(Some(node)) => model.node_reimage_failure(node).into(),
            Self::ReimageFailure(None) => model.reimage_failure.into(),
            Self::FalseAlarm(sensor) => model.sensors[sensor].false_alarm.into(),
            Self::Miss(sensor) => model.sensors[sensor].miss.into(),
            Self::EntryMiss(sensor) => model.sensors[sensor].entry_miss.unwrap_or(model.sensors[sensor].miss).into(),
        }
    }

    /// The parameter as a probability per step.
    pub fn get_step_probability(self, model: &Model) -> f64 {
        model.compute_step_probability(self.get_exploit_probability(model))
    }

    /// Converts a probability per step to the unit of the model file, which may be a daily rate.
    pub fn to_model_units(self, model: &Model, probability: f64) -> f64 {
        match (self.get_exploit_probability(model).per_day, model.step) {
            (Some(_), Some(step)) => -(-probability).ln_1p() * DAY as f64 / step as f64,
            _ => probability,
        }
    }

    /// Sets the parameter. If it is a daily rate, the static probability `p` is unchanged.
    pub fn set_step_probability(self, model: &mut Model, probability: f64) {
        let value = self.to_model_units(model, probability);
        let set_temporal_value =
            |exploit: &mut ExploitProbability| *exploit.per_day.as_mut().unwrap_or(&mut exploit.p) = value;
        match self {
            Self::Edge(edge) => set_temporal_value(&mut model.edges[edge].probability),
            Self::External(node) => set_temporal_value(&mut model.nodes[node as usize].external),
            Self::ReimageFailure(Some(node)) => model.nodes[node as usize].reimage_failure = Some(value),
            Self::ReimageFailure(None) => model.reimage_failure = value,
            Self::FalseAlarm(sensor) => model.sensors[sensor].false_alarm = value,
            Self::Miss(sensor) => model.sensors[sensor].miss = value,
            Self::EntryMiss(sensor) => model.sensors[sensor].entry_miss = Some(value),
        }
    }

    pub fn format_name(self, model: &Model, edge_ids: &[String]) -> String {
        let name = match self {
            Self::Edge(edge) => edge_ids[edge].clone(),
            Self::External(node) => format!("external of {}", model.node(node).id),
            Self::ReimageFailure(Some(node)) => format!("reimage_failure of {}", model.node(node).id),
            Self::ReimageFailure(None) => "reimage_failure".into(),
            Self::FalseAlarm(sensor) => format!("false_alarm of {}", model.sensors[sensor].id),
            Self::Miss(sensor) => format!("miss of {}", model.sensors[sensor].id),
            Self::EntryMiss(sensor) => format!("entry_miss of {}", model.sensors[sensor].id),
        };
        if self.get_exploit_probability(model).per_day.is_some() { name + ", per day" } else { name }
    }
}
