//! The detector, which turns one step's events into posteriors and flags.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::filter::{Filter, SavedFilter, THRESHOLD};
use super::graded::{GradedHistory, GradedSensor};
use super::observations::ObservationModel;
use super::steps::StepEvents;
use super::{FilterPlan, ImpossibleEvidence, NodeEvidence, Sensors};
use crate::events::{Event, EventKind};
use crate::model::{Model, NodeIndex};

/// Marks a node whose probability has exceeded [`THRESHOLD`], until it is reimaged or dismissed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    /// The step in which the probability first exceeded the threshold.
    pub since: u64,
    /// The maximum probability since that step.
    pub peak: f64,
}

/// The observation model, the filter and the flags of one run, at one step.
#[derive(Clone, Debug)]
pub struct Detector {
    filter: Filter,
    pub(super) observations: ObservationModel,
    pub(super) flags: Vec<Option<Flag>>,
    step: u64,
}

/// The serialisable state of a [`Detector`]. Checkpoints depend on the order and types of its fields, recursively.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedDetector {
    step: u64,
    filter: SavedFilter,
    graded: Option<GradedHistory>,
    flags: Vec<Option<Flag>>,
}

/// The latest posterior with pending reimages applied, as shown to users.
#[derive(Clone, Debug, PartialEq)]
pub struct CurrentEstimate {
    /// P(compromised) for each node.
    pub probabilities: Vec<f64>,
    /// Each node's flag, if it is set.
    pub flags: Vec<Option<Flag>>,
}

impl Detector {
    /// Creates the detector at step 0. `plan` and `sensors` must have been built from `model`.
    pub fn new(model: &Model, plan: Arc<FilterPlan>, sensors: Arc<Sensors>) -> Self {
        let graded = sensors.graded_mask.is_some().then(|| GradedSensor::new(model));
        Self::from_parts(plan, sensors, graded, vec![None; model.nodes.len()], 0)
    }

    pub(super) fn from_parts(
        plan: Arc<FilterPlan>,
        sensors: Arc<Sensors>,
        graded: Option<GradedSensor>,
        flags: Vec<Option<Flag>>,
        step: u64,
    ) -> Self {
        Self { filter: Filter::new(plan), observations: ObservationModel::new(sensors, graded), flags, step }
    }

    /// The sensors that this detector was created with.
    pub fn sensors(&self) -> &Arc<Sensors> {
        &self.observations.sensors
    }

    /// Filters one step. After an error the state is undefined, so step a clone if it must be recoverable.
    pub fn step(&mut self, events: &StepEvents) -> Result<(), ImpossibleEvidence> {
        self.step_with_mask(events, &[])
    }

    /// Filters one step without the observations of the `masked` nodes.
    pub(super) fn step_with_mask(
        &mut self,
        events: &StepEvents,
        masked: &[NodeIndex],
    ) -> Result<(), ImpossibleEvidence> {
        self.observations.compute_evidence(events, self.filter.probabilities());
        masked.iter().for_each(|&node| self.observations.mask_node(node));
        self.filter.step(self.observations.evidence())?;
        self.step += 1;
        for node in self.observations.sensors.iter_reimaged_nodes(events.reimage_events) {
            self.flags[node as usize] = None;
        }
        for event in events.events {
            // A dismissal of one rule, or of only later alerts, does not cover the cause of the flag.
            if let EventKind::Dismiss { node, rule: None, since } = event.kind {
                self.flags[node as usize].take_if(|flag| events.grid.timestamp_to_step(since) <= flag.since);
            }
        }
        update_flags(&mut self.flags, self.filter.probabilities(), self.step);
        Ok(())
    }

    /// The observation model as [`Detector::step`] would leave it after `events`.
    pub fn compute_observations(&self, events: &StepEvents) -> ObservationModel {
        let mut observations = self.observations.clone();
        observations.compute_evidence(events, self.filter.probabilities());
        observations
    }

    /// The evidence of the latest step, by node.
    pub fn evidence(&self) -> &[NodeEvidence] {
        self.observations.evidence()
    }

    /// The filter after the latest step.
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// Consumes the detector and returns its filter.
    pub fn into_filter(self) -> Filter {
        self.filter
    }

    /// The latest posterior with the reimages among `pending_events` applied, although they take effect in the next
    /// step.
    pub fn compute_current_estimate(&self, pending_events: &[Event]) -> CurrentEstimate {
        let (sensors, probabilities) = (&self.observations.sensors, self.filter.probabilities());
        let mut estimate = CurrentEstimate { probabilities: probabilities.to_vec(), flags: self.flags.clone() };
        for node in sensors.iter_reimaged_nodes(pending_events).map(|node| node as usize) {
            estimate.probabilities[node] = probabilities[node] * sensors.reimage_failure[node];
            estimate.flags[node] = None;
        }
        update_flags(&mut estimate.flags, &estimate.probabilities, self.step);
        estimate
    }

    /// Copies the complete state, for [`Detector::restore`].
    pub fn save(&self) -> SavedDetector {
        let graded = self.observations.graded.as_ref().map(|graded| graded.history().clone());
        SavedDetector { step: self.step, filter: self.filter.save(), graded, flags: self.flags.clone() }
    }

    /// Resumes from `saved`. Returns `None` if it is incompatible with `model`.
    pub fn restore(model: &Model, plan: Arc<FilterPlan>, sensors: Arc<Sensors>, saved: SavedDetector) -> Option<Self> {
        let graded = match (&sensors.graded_mask, saved.graded) {
            (None, _) => None,
            (Some(_), None) => Some(GradedSensor::new(model)),
            (Some(_), Some(history)) => Some(GradedSensor::restore(model, history)?),
        };
        let (filter, observations) = (Filter::restore(plan, &saved.filter)?, ObservationModel::new(sensors, graded));
        let SavedDetector { flags, step, .. } = saved;
        (flags.len() == model.nodes.len()).then_some(Self { filter, observations, flags, step })
    }
}

fn update_flags(flags: &mut [Option<Flag>], probabilities: &[f64], step: u64) {
    for (flag, &probability) in flags.iter_mut().zip(probabilities) {
        if probability > THRESHOLD {
            let flag = flag.get_or_insert(Flag { since: step, peak: probability });
            flag.peak = flag.peak.max(probability);
        }
    }
}
