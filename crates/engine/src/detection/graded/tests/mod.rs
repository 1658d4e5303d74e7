//! Synthetic logs, filtered on hosts that are independent two-state Markov chains.

mod failure_modes;
mod properties;

use super::*;
use crate::events::{Category, Severity};
use crate::model::{Node, NodeIndex, RuleOverride};
use crate::time::{DAY, HOUR, MINUTE, Micros};

#[derive(Clone)]
struct NetworkFixture {
    model: Model,
    sensor: GradedSensor,
    external: f64,
    is_monitored: Vec<bool>,
    probabilities: Vec<f64>,
    peak_probabilities: Vec<f64>,
    likelihoods: Vec<Likelihood>,
}

impl NetworkFixture {
    fn new(host_count: usize) -> Self {
        Self::from_model(create_model(host_count, Some(5 * MINUTE)), 1e-4)
    }

    fn from_model(mut model: Model, external: f64) -> Self {
        model.nodes.iter_mut().for_each(|node| node.external = external.into());
        let host_count = model.nodes.len();
        Self {
            sensor: GradedSensor::new(&model),
            model,
            external,
            is_monitored: vec![true; host_count],
            probabilities: vec![0.0; host_count],
            peak_probabilities: vec![0.0; host_count],
            likelihoods: vec![Likelihood::NEUTRAL; host_count],
        }
    }

    fn step(&mut self, alerts: &[GradedAlert]) {
        let is_reimaged = &vec![false; self.peak_probabilities.len()];
        let step =
            GradedStep { alerts, is_monitored: &self.is_monitored, is_reimaged, probabilities: &self.probabilities };
        self.sensor.grade_step(&step, &mut self.likelihoods);
        for ((p, peak), likelihood) in
            self.probabilities.iter_mut().zip(&mut self.peak_probabilities).zip(&self.likelihoods)
        {
            let compromised = *p * likelihood.ongoing + (1.0 - *p) * self.external * likelihood.entry;
            *p = compromised / (compromised + (1.0 - *p) * (1.0 - self.external) * likelihood.clean);
            *peak = peak.max(*p);
        }
    }

    /// Raises `alerts` in every step for `duration`.
    fn repeat_alerts(&mut self, duration: Micros, alerts: &[GradedAlert]) {
        for _ in 0..duration / self.model.step.unwrap_or(5 * MINUTE) {
            self.step(alerts);
        }
    }

    fn with_idle_period(mut self, duration: Micros) -> Self {
        self.repeat_alerts(duration, &[]);
        self
    }

    fn get_level(&self, node: usize) -> Level {
        self.sensor.levels()[node].unwrap()
    }
}

fn create_model(host_count: usize, step: Option<Micros>) -> Model {
    Model { step, nodes: vec![Node::default(); host_count], ..Model::default() }
}

fn create_alert(node: NodeIndex, rule: &str) -> GradedAlert<'_> {
    GradedAlert { node, rule, severity: None, category: None, source: None, source_node: None }
}

fn create_alert_with_severity(node: NodeIndex, rule: &str, severity: Severity) -> GradedAlert<'_> {
    GradedAlert { severity: Some(severity), ..create_alert(node, rule) }
}

const RULES: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];

/// The first `rule_count` of [`RULES`], each otherwise like `template`.
fn create_burst(rule_count: usize, template: GradedAlert<'static>) -> Vec<GradedAlert<'static>> {
    RULES[..rule_count].iter().map(|rule| GradedAlert { rule, ..template }).collect()
}

fn create_intrusion_alerts(node: NodeIndex) -> Vec<GradedAlert<'static>> {
    create_burst(8, create_alert(node, ""))
}
