//! Model-free baselines: latch a node at its first alert, or sum its alerts over a sliding window.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::detection::{Sensors, StepEvents};
use crate::events::{EventKind, SensorRef};
use crate::model::NodeIndex;

/// The maximum contribution of one rule to a sum.
const MAX_ALERTS_PER_RULE: usize = 3;

/// An alert without a rule is keyed by its sensor.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RuleKey {
    Named(u32),
    Sensor(SensorRef),
}

/// The state of both baselines. A reimage resets a node, and a confirmation gives it an infinite score until then.
pub(super) struct AlertBaselines<'a> {
    sensors: &'a Sensors,
    /// The length of the sliding window.
    window_step_count: u64,
    nodes: Vec<NodeAlerts>,
    /// The step at which alerts of a node and rule leave the window, in increasing order.
    expiries: VecDeque<(u64, NodeIndex, RuleKey)>,
}

#[derive(Clone, Default)]
struct NodeAlerts {
    is_confirmed: bool,
    is_latched: bool,
    sum: u32,
    /// The steps at which each rule's latest alerts leave the window, in increasing order.
    expiry_steps_by_rule: HashMap<RuleKey, VecDeque<u64>>,
}

impl<'a> AlertBaselines<'a> {
    pub fn new(sensors: &'a Sensors, node_count: usize, window_step_count: u64) -> Self {
        Self { sensors, window_step_count, nodes: vec![NodeAlerts::default(); node_count], expiries: VecDeque::new() }
    }

    pub fn step(&mut self, step: u64, events: &StepEvents) {
        while let Some((_, node, rule)) = self.expiries.pop_front_if(|(expiry_step, ..)| *expiry_step <= step) {
            let node_alerts = &mut self.nodes[node as usize];
            if let Some(expiry_steps) = node_alerts.expiry_steps_by_rule.get_mut(&rule) {
                while expiry_steps.pop_front_if(|expiry| *expiry <= step).is_some() {
                    node_alerts.sum -= 1;
                }
            }
        }
        for node in self.sensors.iter_reimaged_nodes(events.reimage_events) {
            self.nodes[node as usize] = NodeAlerts::default();
        }
        for event in events.events {
            match event.kind {
                EventKind::Confirmed { node } => self.nodes[node as usize].is_confirmed = true,
                EventKind::Alert(alert) => {
                    let get_sensor_key = || RuleKey::Sensor(self.sensors.resolve_alert_sensor(&alert));
                    let rule = alert.rule.map_or_else(get_sensor_key, RuleKey::Named);
                    let (node_alerts, expiry) = (&mut self.nodes[alert.node as usize], step + self.window_step_count);
                    let expiry_steps = node_alerts.expiry_steps_by_rule.entry(rule).or_default();
                    if expiry_steps.back() != Some(&expiry) {
                        self.expiries.push_back((expiry, alert.node, rule));
                    }
                    for _ in 0..alert.count().min(MAX_ALERTS_PER_RULE as u64) {
                        if expiry_steps.len() == MAX_ALERTS_PER_RULE {
                            expiry_steps.pop_front();
                        } else {
                            node_alerts.sum += 1;
                        }
                        expiry_steps.push_back(expiry);
                    }
                    node_alerts.is_latched = true;
                }
                _ => {}
            }
        }
    }

    pub fn latched_score(&self, node: usize) -> f64 {
        let node_alerts = &self.nodes[node];
        if node_alerts.is_confirmed { f64::INFINITY } else { node_alerts.is_latched.into() }
    }

    pub fn sum_score(&self, node: usize) -> f64 {
        let node_alerts = &self.nodes[node];
        if node_alerts.is_confirmed { f64::INFINITY } else { node_alerts.sum.into() }
    }
}
