//! One simulated run, advanced step by step.

use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::attack::{AttackModel, AttackScratch};
use super::response::ResponsePolicy;
use super::{Scenario, SimulateError};
use crate::detection::{
    DetectError, Filter, FilterPlan, InferenceLimits, MAX_STEPS, ObservationModel, Sensors, StepEvents, StepGrid,
};
use crate::events::{Alert, Event, EventKind, EventLog, SensorRef, SourceLocation};
use crate::interrupt;
use crate::model::{Model, NodeIndex, Sensor};

/// A model and a scenario, compiled for sampling any number of runs.
pub struct Simulator<'a> {
    /// The model that attacks and alerts are sampled from.
    pub model: &'a Model,
    /// The run length, the response policies and the seed.
    pub scenario: Scenario,
    attack: AttackModel<'a>,
    response: ResponsePolicy,
    sensors: Arc<Sensors>,
    /// The index of the sensor that performs inspections.
    inspector_index: usize,
    /// Set if each run is filtered.
    plan: Option<Arc<FilterPlan>>,
    /// Simulated events have no rule and no source, so their name tables are empty.
    empty_log: EventLog,
}

impl<'a> Simulator<'a> {
    /// Plans a filter, within `limit`, only if the scenario's policies need one.
    pub fn new(model: &'a Model, scenario: Scenario, limit: InferenceLimits) -> Result<Self, SimulateError> {
        Self::with_plan(model, scenario, scenario.requires_filter().then(|| FilterPlan::new(model, limit)).transpose()?)
    }

    pub(crate) fn with_plan(
        model: &'a Model,
        scenario: Scenario,
        plan: Option<FilterPlan>,
    ) -> Result<Self, SimulateError> {
        DetectError::reject_table_nodes(model)?;
        if scenario.step_count > MAX_STEPS {
            return Err(DetectError::TooManySteps { cause: "--steps".into(), step_count: scenario.step_count }.into());
        }
        let (sensors, plan) = (Arc::new(Sensors::new(model, &[])), plan.map(Arc::new));
        Ok(Self {
            model,
            scenario,
            attack: AttackModel::new(model),
            response: ResponsePolicy::new(model, &sensors, plan.as_ref(), scenario)?,
            inspector_index: sensors.find_inspector_index(),
            sensors,
            plan,
            empty_log: EventLog::default(),
        })
    }

    /// The sensor that performs inspections.
    pub fn inspection_sensor(&self) -> &Sensor {
        &self.sensors.listed[self.inspector_index].sensor
    }

    /// Starts the run with index `run` at step 0. The run depends only on that index and the seed.
    pub fn start_trial(&self, run: u32) -> Trial<'_> {
        // Hashing the seed first keeps the runs of adjacent seeds distinct.
        let base_seed: u64 = Xoshiro256PlusPlus::seed_from_u64(self.scenario.seed).random();
        let mut environment_rng = Xoshiro256PlusPlus::seed_from_u64(base_seed ^ u64::from(run));
        let node_count = self.model.nodes.len();
        let create_filter_state = |plan| (Filter::new(plan), ObservationModel::new(self.sensors.clone(), None));
        let policy_rng = Xoshiro256PlusPlus::from_rng(&mut environment_rng);
        let priors = (0..node_count as NodeIndex).map(|node| self.model.node_prior(node));
        Trial {
            simulator: self,
            run,
            step: 0,
            policy_rng,
            state: priors.map(|prior| environment_rng.random::<f64>() < prior).collect(),
            environment_rng,
            previous_state: vec![false; node_count],
            survival: vec![1.0; node_count],
            compromise_probabilities: vec![0.0; node_count],
            is_inspected: vec![false; node_count],
            scratch: AttackScratch::default(),
            events: Vec::new(),
            filter_state: self.plan.clone().map(create_filter_state),
        }
    }
}

/// The state of one simulated run.
pub struct Trial<'a> {
    simulator: &'a Simulator<'a>,
    run: u32,
    step: u64,
    /// For the attack and the sensors. Its draws do not depend on the response, so policies are compared under common
    /// random numbers.
    environment_rng: Xoshiro256PlusPlus,
    /// For the response policies.
    policy_rng: Xoshiro256PlusPlus,
    state: Vec<bool>,
    previous_state: Vec<bool>,
    /// Each node's probability that a compromise survives this step's reimaging.
    survival: Vec<f64>,
    compromise_probabilities: Vec<f64>,
    is_inspected: Vec<bool>,
    scratch: AttackScratch,
    events: Vec<Event>,
    filter_state: Option<(Filter, ObservationModel)>,
}

impl Trial<'_> {
    /// Samples the next step: the response, then the attack, then the observations.
    pub fn advance(&mut self) -> Result<(), SimulateError> {
        interrupt::unwind_if_cancelled();
        self.step += 1;
        self.events.clear();
        self.apply_response();
        let attack = &self.simulator.attack;
        attack.compute_compromise_probabilities(&self.state, &mut self.scratch, &mut self.compromise_probabilities);
        std::mem::swap(&mut self.state, &mut self.previous_state);
        for ((state, p), survival) in self.state.iter_mut().zip(&self.compromise_probabilities).zip(&self.survival) {
            *state = self.environment_rng.random::<f64>() < p * survival;
        }
        self.sample_sensor_outputs();
        if let Some((filter, observations)) = &mut self.filter_state {
            let (log, events) = (&self.simulator.empty_log, &self.events[..]);
            let events = StepEvents { log, grid: StepGrid::Numbered, events, reimage_events: events, outages: &[] };
            let to_error = |_| SimulateError::ImpossibleEvidence { run: u64::from(self.run) + 1, step: self.step };
            filter.step(observations.compute_evidence(&events, filter.probabilities())).map_err(to_error)?;
        }
        if self.step == self.simulator.scenario.step_count {
            self.record_final_events();
        }
        Ok(())
    }

    /// Whether each node is compromised.
    pub fn state(&self) -> &[bool] {
        &self.state
    }

    /// The compromised nodes, in increasing order.
    pub fn iter_compromised_nodes(&self) -> impl Iterator<Item = NodeIndex> + '_ {
        (0..).zip(&self.state).filter(|&(_, &is_compromised)| is_compromised).map(|(node, _)| node)
    }

    /// The reimages and observations of the latest step.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The filter after the latest step, if the run is filtered.
    pub fn filter(&self) -> Option<&Filter> {
        self.filter_state.as_ref().map(|(filter, _)| filter)
    }

    fn record_event(&mut self, kind: EventKind) {
        let timestamp = self.step as i64;
        self.events.push(Event { timestamp, run: self.run, kind, location: SourceLocation::default() });
    }

    fn apply_response(&mut self) {
        let Simulator { response, sensors, .. } = self.simulator;
        let belief = self.filter_state.as_ref().map(|(filter, _)| filter);
        let reimage_targets = response.select_reimage_targets(belief, &mut self.policy_rng);
        reimage_targets.iter().for_each(|&node| self.record_event(EventKind::Reimage { node }));
        self.survival.fill(1.0);
        for node in sensors.iter_reimaged_nodes(&self.events) {
            self.survival[node as usize] = sensors.reimage_failure[node as usize];
        }
        let belief = self.filter_state.as_ref().map(|(filter, _)| filter);
        self.is_inspected.fill(false);
        for node in response.select_inspection_targets(belief, &reimage_targets, &self.survival, &mut self.policy_rng) {
            self.is_inspected[node as usize] = true;
        }
    }

    fn sample_sensor_outputs(&mut self) {
        let simulator = self.simulator;
        for (sensor_index, listed) in simulator.sensors.listed.iter().enumerate() {
            let sensor = Some(SensorRef::Listed(sensor_index as u16));
            let is_inspector = sensor_index == simulator.inspector_index;
            let mask = listed.monitored_mask.iter().enumerate();
            for (node_index, &is_monitored) in mask.filter(|&(_, &is_monitored)| is_monitored || is_inspector) {
                let alert_probability = match (self.state[node_index], self.previous_state[node_index]) {
                    (false, _) => listed.alert_likelihood.clean,
                    (true, false) => listed.alert_likelihood.entry,
                    (true, true) => listed.alert_likelihood.ongoing,
                };
                let node = node_index as NodeIndex;
                let is_alert = self.environment_rng.random::<f64>() < alert_probability;
                let is_inspected = is_inspector && self.is_inspected[node_index];
                if is_alert && (is_monitored || is_inspected) {
                    self.record_event(EventKind::Alert(Alert { node, sensor, ..Alert::default() }));
                } else if is_inspected {
                    self.record_event(EventKind::Clear { node, sensor });
                }
            }
        }
    }

    /// Records an event in the last step if necessary, so that the log alone determines the run's length and sensors.
    fn record_final_events(&mut self) {
        let sensors = &self.simulator.sensors;
        if sensors.graded_mask.is_some() {
            // The model does not specify which rules fire, so the graded sensor is not simulated.
            self.record_event(EventKind::Outage { node: None, sensor: Some(SensorRef::Graded), since: 1 });
        } else if self.events.is_empty() {
            let clear_event = sensors.listed.iter().zip(0..).find_map(|(listed, sensor_index)| {
                let node = listed.monitored_mask.iter().position(|&is_monitored| is_monitored)? as NodeIndex;
                Some(EventKind::Clear { node, sensor: Some(SensorRef::Listed(sensor_index)) })
            });
            clear_event.into_iter().for_each(|kind| self.record_event(kind));
        }
    }
}
