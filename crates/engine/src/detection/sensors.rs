//! Resolves each event's sensor, and tabulates the likelihoods of the listed sensors.

use super::{Likelihood, NodeEvidence};
use crate::events::{Alert, Event, EventKind, SensorRef};
use crate::model::{Model, NodeIndex, Sensor};

#[derive(Clone, Debug)]
pub(crate) struct ListedSensor {
    pub sensor: Sensor,
    pub alert_likelihood: Likelihood,
    pub clear_likelihood: Likelihood,
    pub monitored_mask: Vec<bool>,
}

/// A model's sensors and hosts, as lookup tables for the observation model.
#[derive(Clone, Debug)]
pub struct Sensors {
    pub(crate) listed: Vec<ListedSensor>,
    /// The nodes that the graded sensor monitors, if it is enabled.
    pub(crate) graded_mask: Option<Vec<bool>>,
    /// The evidence of a step without events, excluding the graded sensor's.
    pub(crate) no_event_evidence: Vec<NodeEvidence>,
    pub(crate) reimage_failure: Vec<f64>,
    /// For each node, the next node of its host, as a circular list.
    next_on_host: Vec<NodeIndex>,
    /// The number of `listed` sensors that come from the model file.
    model_sensor_count: usize,
}

impl Sensors {
    /// Enables the graded sensor if the model lists no sensor, or if `events` contain a graded alert.
    pub fn new(model: &Model, events: &[Event]) -> Self {
        let sensors = Self::with_graded(model, false);
        let needs_graded = sensors.model_sensor_count > 0 && sensors.has_graded_alert(events);
        if needs_graded { Self::with_graded(model, true) } else { sensors }
    }

    /// Enables the graded sensor if `enable_graded`, or if the model lists no sensor.
    pub fn with_graded(model: &Model, enable_graded: bool) -> Self {
        let build_listed_sensor = |sensor: Sensor| {
            let Sensor { false_alarm, miss, .. } = sensor;
            let entry_miss = sensor.entry_miss.unwrap_or(miss);
            ListedSensor {
                alert_likelihood: Likelihood { clean: false_alarm, entry: 1.0 - entry_miss, ongoing: 1.0 - miss },
                clear_likelihood: Likelihood { clean: 1.0 - false_alarm, entry: entry_miss, ongoing: miss },
                monitored_mask: sensor.coverage.to_mask(model),
                sensor,
            }
        };
        let nodes = 0..model.nodes.len() as NodeIndex;
        let mut sensors = Self {
            listed: model.sensors_with_inspection().into_iter().map(build_listed_sensor).collect(),
            graded_mask: None,
            no_event_evidence: vec![NodeEvidence::NONE; model.nodes.len()],
            reimage_failure: nodes.map(|node| model.node_reimage_failure(node)).collect(),
            next_on_host: build_host_rings(model),
            model_sensor_count: model.sensors.len(),
        };
        for listed in &sensors.listed {
            let monitored =
                sensors.no_event_evidence.iter_mut().zip(&listed.monitored_mask).filter(|(_, monitored)| **monitored);
            monitored.for_each(|(evidence, _)| evidence.likelihood *= listed.clear_likelihood);
        }
        if sensors.model_sensor_count == 0 || enable_graded {
            sensors.graded_mask = Some(model.graded.watches.to_mask(model));
        }
        sensors
    }

    /// Whether any alert in `events` resolves to the graded sensor.
    pub fn has_graded_alert(&self, events: &[Event]) -> bool {
        let is_graded = |alert| self.resolve_alert_sensor(alert) == SensorRef::Graded;
        events.iter().any(|event| matches!(&event.kind, EventKind::Alert(alert) if is_graded(alert)))
    }

    /// The id of `sensor` in model files and logs.
    pub fn sensor_id(&self, sensor: SensorRef) -> &str {
        match sensor {
            SensorRef::Listed(index) => &self.listed[index as usize].sensor.id,
            SensorRef::Graded => Sensor::GRADED,
        }
    }

    pub(crate) fn default_sensor(&self) -> SensorRef {
        if self.model_sensor_count == 0 { SensorRef::Graded } else { SensorRef::Listed(0) }
    }

    /// The alert's explicit sensor, else the graded sensor if it names a rule, else the default sensor.
    pub fn resolve_alert_sensor(&self, alert: &Alert) -> SensorRef {
        alert.sensor.unwrap_or(if alert.rule.is_some() { SensorRef::Graded } else { self.default_sensor() })
    }

    /// The explicit sensor, else the first of the model's sensors that does not monitor `node`, else `inspection`.
    pub(crate) fn resolve_clear_sensor(&self, node: NodeIndex, explicit_sensor: Option<SensorRef>) -> SensorRef {
        explicit_sensor.unwrap_or_else(|| {
            let on_demand_sensor =
                self.listed[..self.model_sensor_count].iter().position(|listed| !listed.monitored_mask[node as usize]);
            SensorRef::Listed(on_demand_sensor.unwrap_or_else(|| self.find_inspection_index()) as u16)
        })
    }

    fn find_inspection_index(&self) -> usize {
        let index = self.listed.iter().position(|listed| listed.sensor.id == Sensor::INSPECTION);
        index.expect("`listed` always contains `inspection`")
    }

    /// The sensor that inspects nodes on request: the first that monitors no node, else `inspection`.
    pub(crate) fn find_inspector_index(&self) -> usize {
        let index = self.listed.iter().position(|listed| !listed.monitored_mask.contains(&true));
        index.unwrap_or_else(|| self.find_inspection_index())
    }

    /// Every node on a host that `events` reimage. May yield duplicates.
    pub fn iter_reimaged_nodes<'a>(&'a self, events: &'a [Event]) -> impl Iterator<Item = NodeIndex> + 'a {
        let get_reimaged_node =
            |event: &Event| if let EventKind::Reimage { node } = event.kind { Some(node) } else { None };
        events.iter().filter_map(get_reimaged_node).flat_map(|node| self.iter_host_nodes(node))
    }

    /// The nodes that are reimaged together with `first`, starting with itself.
    pub(crate) fn iter_host_nodes(&self, first: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        let next = move |&node: &NodeIndex| Some(self.next_on_host[node as usize]).filter(|&next| next != first);
        std::iter::successors(Some(first), next)
    }

    /// The evidence of a step with no observations, in which the `reimaged` nodes are reimaged.
    pub(crate) fn build_unobserved_evidence(&self, reimaged: impl Iterator<Item = NodeIndex>) -> Vec<NodeEvidence> {
        let mut evidence = vec![NodeEvidence::NONE; self.no_event_evidence.len()];
        reimaged.for_each(|node| evidence[node as usize].survival_probability = self.reimage_failure[node as usize]);
        evidence
    }

    /// Whether any sensor monitors `node` in every step.
    pub fn is_monitored(&self, node: NodeIndex) -> bool {
        let masks = self.listed.iter().map(|listed| &listed.monitored_mask);
        masks.chain(&self.graded_mask).any(|mask| mask[node as usize])
    }
}

fn build_host_rings(model: &Model) -> Vec<NodeIndex> {
    let mut next: Vec<NodeIndex> = (0..model.nodes.len() as NodeIndex).collect();
    model.find_first_host_nodes().into_iter().enumerate().for_each(|(node, first)| next.swap(node, first as usize));
    next
}
