//! The observation model, which converts one step's events to likelihoods.

use std::sync::Arc;

use super::graded::{GradedAlert, GradedSensor, GradedStep};
use super::sensors::Sensors;
use super::steps::StepEvents;
use super::{Likelihood, NodeEvidence};
use crate::events::{EventKind, SensorRef};
use crate::model::NodeIndex;

/// A listed sensor's output for one node and step. If there are several, the greatest variant takes precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SensorOutput {
    Silent,
    Down,
    Clear,
    Alert,
}

impl SensorOutput {
    /// `Some(is_alert)`, or `None` if the output is not an observation.
    fn to_observation(self, is_monitored: bool) -> Option<bool> {
        (self >= Self::Clear || self == Self::Silent && is_monitored).then_some(self == Self::Alert)
    }
}

/// The sensors with their state, and the evidence that they gave in the latest step.
#[derive(Clone, Debug)]
pub struct ObservationModel {
    /// The immutable sensor tables.
    pub sensors: Arc<Sensors>,
    /// The graded sensor and its learned baselines, if it is enabled.
    pub graded: Option<GradedSensor>,
    evidence: Vec<NodeEvidence>,
    /// The outputs of the latest step, by node and then by sensor.
    outputs: Vec<SensorOutput>,
    /// The nodes with an output other than `Silent`. May contain duplicates.
    non_silent_nodes: Vec<NodeIndex>,
    is_monitored: Vec<bool>,
    is_reimaged: Vec<bool>,
    graded_likelihoods: Vec<Likelihood>,
}

impl ObservationModel {
    /// Creates the model before its first step.
    pub fn new(sensors: Arc<Sensors>, graded: Option<GradedSensor>) -> Self {
        let node_count = sensors.no_event_evidence.len();
        let graded_node_count = if graded.is_some() { node_count } else { 0 };
        Self {
            evidence: sensors.no_event_evidence.clone(),
            outputs: vec![SensorOutput::Silent; node_count * sensors.listed.len()],
            non_silent_nodes: Vec::new(),
            is_monitored: vec![false; graded_node_count],
            is_reimaged: vec![false; graded_node_count],
            graded_likelihoods: vec![Likelihood::NEUTRAL; graded_node_count],
            sensors,
            graded,
        }
    }

    /// Computes each node's evidence for `step`. `probabilities` are the posteriors of the previous step.
    pub fn compute_evidence(&mut self, step: &StepEvents, probabilities: &[f64]) -> &[NodeEvidence] {
        self.evidence.copy_from_slice(&self.sensors.no_event_evidence);
        self.apply_listed_sensors(step);
        self.apply_graded_sensor(step, probabilities);
        for node in self.sensors.iter_reimaged_nodes(step.reimage_events) {
            self.evidence[node as usize].survival_probability = self.sensors.reimage_failure[node as usize];
        }
        for event in step.events {
            if let EventKind::Confirmed { node } = event.kind {
                self.evidence[node as usize].likelihood.clean = 0.0;
            }
        }
        &self.evidence
    }

    fn apply_listed_sensors(&mut self, step: &StepEvents) {
        let sensors = &*self.sensors;
        let sensor_count = sensors.listed.len();
        for node in self.non_silent_nodes.drain(..) {
            self.outputs[node as usize * sensor_count..][..sensor_count].fill(SensorOutput::Silent);
        }
        let mut record = |sensor, node: NodeIndex, output: SensorOutput| {
            if let SensorRef::Listed(sensor) = sensor {
                let stored_output = &mut self.outputs[node as usize * sensor_count + sensor as usize];
                if *stored_output == SensorOutput::Silent {
                    self.non_silent_nodes.push(node);
                }
                *stored_output = output.max(*stored_output);
            }
        };
        for event in step.events {
            match event.kind {
                EventKind::Alert(ref alert) => {
                    record(sensors.resolve_alert_sensor(alert), alert.node, SensorOutput::Alert)
                }
                EventKind::Clear { node, sensor } => {
                    record(sensors.resolve_clear_sensor(node, sensor), node, SensorOutput::Clear)
                }
                _ => {}
            }
        }
        for outage in step.outages {
            let sensor = outage.sensor.unwrap_or(sensors.default_sensor());
            let nodes = outage.node.map_or(0..self.evidence.len() as NodeIndex, |node| node..node + 1);
            nodes.for_each(|node| record(sensor, node, SensorOutput::Down));
        }
        for &node in &self.non_silent_nodes {
            let mut likelihood = Likelihood::NEUTRAL;
            let outputs = &self.outputs[node as usize * sensor_count..][..sensor_count];
            for (output, listed) in outputs.iter().zip(&sensors.listed) {
                if let Some(is_alert) = output.to_observation(listed.monitored_mask[node as usize]) {
                    likelihood *= if is_alert { listed.alert_likelihood } else { listed.clear_likelihood };
                }
            }
            self.evidence[node as usize].likelihood = likelihood;
        }
    }

    /// The evidence of the latest step, by node.
    pub fn evidence(&self) -> &[NodeEvidence] {
        &self.evidence
    }

    /// Discards the observations of `node` in the latest step.
    pub(super) fn mask_node(&mut self, node: NodeIndex) {
        self.evidence[node as usize].likelihood = Likelihood::NEUTRAL;
    }

    /// Calls `visit(sensor_index, node, is_alert)` for each observation by a listed sensor in the latest step.
    pub fn for_each_observation(&self, mut visit: impl FnMut(usize, NodeIndex, bool)) {
        for (outputs, node) in self.outputs.chunks(self.sensors.listed.len()).zip(0..) {
            for (sensor, (output, listed)) in outputs.iter().zip(&self.sensors.listed).enumerate() {
                if let Some(is_alert) = output.to_observation(listed.monitored_mask[node as usize]) {
                    visit(sensor, node, is_alert);
                }
            }
        }
    }

    fn apply_graded_sensor(&mut self, step: &StepEvents, probabilities: &[f64]) {
        let sensors = &*self.sensors;
        let (Some(graded), Some(monitored_mask)) = (&mut self.graded, &sensors.graded_mask) else { return };
        self.is_monitored.copy_from_slice(monitored_mask);
        for outage in step.outages {
            match (outage.sensor.unwrap_or(sensors.default_sensor()), outage.node) {
                (SensorRef::Graded, Some(node)) => self.is_monitored[node as usize] = false,
                (SensorRef::Graded, None) => self.is_monitored.fill(false),
                (SensorRef::Listed(_), _) => {}
            }
        }
        self.is_reimaged.fill(false);
        sensors.iter_reimaged_nodes(step.reimage_events).for_each(|node| self.is_reimaged[node as usize] = true);
        let mut previous_alert = None;
        let mut alerts = Vec::new();
        for event in step.events {
            // Consecutive duplicates do not change the grade, so an alert flood is collapsed here.
            if let EventKind::Alert(alert) = &event.kind
                && sensors.resolve_alert_sensor(alert) == SensorRef::Graded
                && previous_alert.replace(alert) != Some(alert)
            {
                alerts.push(GradedAlert::new(alert, step.log));
            }
        }
        let (is_monitored, is_reimaged) = (&self.is_monitored, &self.is_reimaged);
        let step = GradedStep { alerts: &alerts, is_monitored, is_reimaged, probabilities };
        graded.grade_step(&step, &mut self.graded_likelihoods);
        for (evidence, &likelihood) in self.evidence.iter_mut().zip(&self.graded_likelihoods) {
            evidence.likelihood *= likelihood;
        }
    }
}
