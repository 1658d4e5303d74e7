//! Diagnoses evidence of zero likelihood: finds the responsible event and the model parameter to change.

use std::borrow::Cow;

use super::sensors::ListedSensor;
use super::steps::StepEvents;
use super::{DetectError, Detector, ImpossibleEvidence, Likelihood, NodeEvidence};
use crate::events::{Event, EventKind, SensorRef};
use crate::model::{Model, NodeIndex};

/// An observation that has zero likelihood under the model.
#[derive(Clone, Debug, PartialEq)]
pub struct RejectedObservation {
    /// The observed node.
    pub node: NodeIndex,
    /// `None` if the observation is the absence of an alert.
    pub event: Option<Event>,
    /// Always [`DetectError::ImpossibleEvidence`].
    pub reason: DetectError,
}

impl Detector {
    /// Filters one step without its impossible observations, and returns those.
    pub(super) fn step_skipping_impossible(
        &mut self,
        model: &Model,
        events: &StepEvents,
        step_name: &str,
    ) -> Vec<RejectedObservation> {
        let mut step_events = Cow::Borrowed(events.events);
        let (mut masked_nodes, mut rejected_observations) = (Vec::new(), Vec::new());
        loop {
            let (events, mut next_detector) = (StepEvents { events: &step_events, ..*events }, self.clone());
            let Err(error) = next_detector.step_with_mask(&events, &masked_nodes) else {
                *self = next_detector;
                return rejected_observations;
            };
            let rejected = diagnose_impossible_evidence(model, self, &events, &masked_nodes, &error, step_name.into());
            match rejected.event {
                Some(event) => step_events.to_mut().retain(|other| *other != event),
                None if masked_nodes.contains(&rejected.node) => masked_nodes.extend(0..model.nodes.len() as NodeIndex),
                None => masked_nodes.push(rejected.node),
            }
            rejected_observations.push(rejected);
        }
    }
}

/// `detector` is the state before the failed step, which omitted the observations of `masked_nodes`.
pub(super) fn diagnose_impossible_evidence(
    model: &Model,
    detector: &Detector,
    events: &StepEvents,
    masked_nodes: &[NodeIndex],
    error: &ImpossibleEvidence,
    step_name: String,
) -> RejectedObservation {
    let (sensors, mut observations) = (detector.sensors(), detector.compute_observations(events));
    masked_nodes.iter().for_each(|&node| observations.mask_node(node));
    let evidence = observations.evidence();
    let (node, requires_compromise) = find_conflicting_node(detector, evidence, &error.nodes);
    let id = &model.node(node).id;
    let get_listed_sensor = |sensor| match sensor {
        SensorRef::Listed(index) => Some(&sensors.listed[index as usize]),
        SensorRef::Graded => None,
    };
    // The keyword, sensor and likelihood of an `alert` or `clear` on `node`.
    let get_observation = |event: &Event| match &event.kind {
        EventKind::Alert(alert) if alert.node == node => {
            get_listed_sensor(sensors.resolve_alert_sensor(alert)).map(|s| ("alert", s, s.alert_likelihood))
        }
        EventKind::Clear { node: cleared_node, sensor } if *cleared_node == node => {
            get_listed_sensor(sensors.resolve_clear_sensor(node, *sensor)).map(|s| ("clear", s, s.clear_likelihood))
        }
        _ => None,
    };
    let has_zero_likelihood = |likelihood: Likelihood| {
        if requires_compromise { likelihood.clean == 0.0 } else { likelihood.entry * likelihood.ongoing == 0.0 }
    };
    let format_sensor_fix = |listed: &ListedSensor, likelihood: Likelihood| {
        let parameter = match listed.sensor.entry_miss {
            _ if requires_compromise => "a `false_alarm`",
            Some(_) if likelihood.ongoing > 0.0 => "an `entry_miss`",
            _ => "a `miss`",
        };
        format!("give sensor `{}` {parameter} between 0 and 1", listed.sensor.id)
    };
    let reachability_fix = if evidence[node as usize].survival_probability == 0.0 {
        format!("give `{id}` a `reimage_failure` above 0")
    } else {
        format!("give `{id}` a `prior`, an `external` above 0 or an edge that reaches it in time")
    };
    let state = if requires_compromise { "cannot be compromised" } else { "is compromised in a way that rules it out" };

    let confirmed = events.events.iter().find(|event| event.kind == EventKind::Confirmed { node });
    let row = events.events.iter().find_map(|event| {
        Some((event, get_observation(event).filter(|observation| has_zero_likelihood(observation.2))?))
    });
    let mut monitoring_sensors = sensors.listed.iter().filter(|listed| listed.monitored_mask[node as usize]);
    let silent_sensor = monitoring_sensors.find(|listed| has_zero_likelihood(listed.clear_likelihood));
    let (event, subject, fix) = match (row, confirmed, silent_sensor) {
        (_, Some(event), _) if requires_compromise => (Some(*event), "this `confirmed`".into(), reachability_fix),
        (Some((event, (keyword, listed, likelihood))), ..) => {
            let alternative_fix = if requires_compromise { format!(", or {reachability_fix}") } else { String::new() };
            (Some(*event), format!("this `{keyword}`"), format_sensor_fix(listed, likelihood) + &alternative_fix)
        }
        (None, _, Some(listed)) => {
            let subject = format!("the silence of sensor `{}`", listed.sensor.id);
            (None, subject, format_sensor_fix(listed, listed.clear_likelihood))
        }
        _ => {
            let message = format!("the readings around `{id}` are too unlikely under the model to compute with");
            let reason = DetectError::ImpossibleEvidence { location: step_name, message, fix: reachability_fix };
            return RejectedObservation { node, event: None, reason };
        }
    };
    let message = format!("{subject} is impossible under the model: in {step_name}, `{id}` {state}");
    let location = event.map_or(step_name, |event| events.log.format_location(event.location));
    RejectedObservation { node, event, reason: DetectError::ImpossibleEvidence { location, message, fix } }
}

/// Adds the likelihoods of `nodes` one at a time. Returns the first node that makes the step impossible, and whether
/// the cause is that this node would have to be compromised.
fn find_conflicting_node(detector: &Detector, evidence: &[NodeEvidence], nodes: &[NodeIndex]) -> (NodeIndex, bool) {
    let is_possible = |partial: &[NodeEvidence]| detector.filter().clone().step(partial).is_ok();
    let remove_likelihood = |&item: &NodeEvidence| NodeEvidence { likelihood: Likelihood::NEUTRAL, ..item };
    let mut partial: Vec<_> = evidence.iter().map(remove_likelihood).collect();
    for &node in nodes {
        let likelihood = evidence[node as usize].likelihood;
        partial[node as usize].likelihood = likelihood;
        if likelihood != Likelihood::NEUTRAL && !is_possible(&partial) {
            partial[node as usize].likelihood = Likelihood { clean: likelihood.clean, ..Likelihood::NEUTRAL };
            return (node, !is_possible(&partial));
        }
    }
    (nodes[0], false)
}
