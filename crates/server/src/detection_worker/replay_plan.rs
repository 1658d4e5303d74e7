//! The steps up to the open one, the model of each, and the states from which a replay can start.

use std::sync::Arc;

use bagwatch_engine::detection::{CurrentEstimate, Detector, FilterPlan, MarginalSnapshot, StepGrid};
use bagwatch_engine::events::TimeBase;
use bagwatch_engine::model::Model;
use bagwatch_engine::time::{MINUTE, Micros};
use bagwatch_store::{Checkpoint, EventExtent, ModelVersion, Store};

use crate::error::Result;
use crate::{LoadedModel, Service, Settings, TimeSource};

/// The grid of the stored events, and the open step.
pub(crate) fn compute_current_step(
    extent: &EventExtent,
    step_length: Option<Micros>,
    settings: &Settings,
) -> (StepGrid, u64) {
    match (extent.range, step_length.filter(|_| extent.clock == Some(TimeBase::Time))) {
        (None, _) => (StepGrid::Numbered, 0),
        (Some((_, last)), None) => (StepGrid::Numbered, last as u64),
        (Some((first, last)), Some(length)) => {
            let grid = StepGrid::from_first_timestamp(first, length);
            let present = if settings.time_source == TimeSource::WallClock { (settings.now)() } else { last };
            (grid, grid.timestamp_to_step(present))
        }
    }
}

/// The number of steps in `duration`, rounded up. A step without a length counts as five minutes.
pub(crate) fn count_steps(duration: Micros, model: &Model) -> u64 {
    (duration as u64).div_ceil(model.step.unwrap_or(5 * MINUTE) as u64)
}

pub(super) struct ReplayPlan<'a> {
    pub service: &'a Service,
    pub grid: StepGrid,
    pub clock: TimeBase,
    /// The open step.
    pub current_step: u64,
    pub extent: EventExtent,
    /// Whether the graded sensor is enabled in addition to a model's own sensors.
    pub graded: bool,
    /// Oldest first.
    models: Vec<ModelVersion>,
}

/// The detector after a step.
#[derive(Clone)]
pub(super) struct DetectorState {
    pub grid: StepGrid,
    pub step: u64,
    pub model_id: i64,
    pub loaded: Arc<LoadedModel>,
    pub detector: Detector,
    pub has_graded_alerts: bool,
    /// The timestamp of a future dismissal or outage that invalidates this state once the open step reaches it.
    pub valid_until: Micros,
}

impl DetectorState {
    pub fn to_checkpoint(&self, graded: bool) -> Checkpoint {
        let plan = self.detector.filter().plan();
        let priors = (plan.priors() != self.loaded.plan.priors()).then(|| plan.priors().to_vec());
        let Self { model_id, has_graded_alerts, .. } = *self;
        Checkpoint { model_id, priors, graded, has_graded_alerts, detector: self.detector.save() }
    }
}

impl<'a> ReplayPlan<'a> {
    pub fn read(store: &Store, service: &'a Service) -> Result<Self> {
        let models = store.list_models()?;
        let extent = store.read_extent()?;
        let newest = service.models.get(store, models.last().map_or(0, |model| model.id), &service.settings)?;
        let (grid, current_step) = compute_current_step(&extent, newest.model.step, &service.settings);
        let (clock, graded) = (extent.clock.unwrap_or_default(), store.is_graded()?);
        let mut plan = Self { service, grid, clock, current_step, extent, graded, models };
        // The machine's clock may have been set back.
        plan.current_step = current_step.max(plan.get_retention_start_step());
        Ok(plan)
    }

    /// The last compacted step, or 0.
    pub fn get_retention_start_step(&self) -> u64 {
        self.extent.compacted_before.map_or(0, |timestamp| self.grid.timestamp_to_step(timestamp).saturating_sub(1))
    }

    /// Returns the id of the model that applies to `step`, the step before that model's first, and its last step.
    pub fn find_model_range(&self, step: u64) -> (i64, u64, u64) {
        let get_first_step = |model: &ModelVersion| self.grid.timestamp_to_step(model.since);
        let index = self.models.partition_point(|model| get_first_step(model) <= step).saturating_sub(1);
        let step_before = if index == 0 { 0 } else { get_first_step(&self.models[index]).saturating_sub(1) };
        let last_step = self.models.get(index + 1).map_or(u64::MAX, |next| get_first_step(next).saturating_sub(1));
        (self.models[index].id, step_before, last_step)
    }

    pub fn load_model(&self, store: &Store, model_id: i64) -> Result<Arc<LoadedModel>> {
        self.service.models.get(store, model_id, &self.service.settings)
    }

    pub fn can_resume_from(&self, state: &DetectorState, invalidated_from: Micros) -> bool {
        state.grid == self.grid
            && (self.get_retention_start_step()..self.current_step).contains(&state.step)
            && self.grid.first_timestamp_after(state.step) <= invalidated_from
            && self.grid.first_timestamp_after(self.current_step) <= state.valid_until
            && self.find_model_range(state.step).0 == state.model_id
    }

    /// The latest usable checkpoint up to `step`; failing that, the compacted marginals or the prior.
    pub fn load_latest_checkpoint(&self, store: &Store, step: u64) -> Result<DetectorState> {
        let step = step.max(self.get_retention_start_step());
        for timestamp in store.list_checkpoint_timestamps(self.grid.first_timestamp_after(step))? {
            let checkpoint_step = self.grid.timestamp_to_step(timestamp).saturating_sub(1);
            let is_compatible = |checkpoint: &Checkpoint| {
                let is_base = Some(timestamp) == self.extent.compacted_before;
                checkpoint.model_id == self.find_model_range(checkpoint_step).0
                    && (is_base || checkpoint.graded == self.graded)
            };
            if let Some(checkpoint) = store.load_checkpoint(timestamp)?.filter(is_compatible)
                && let Some(state) = self.restore_checkpoint(store, checkpoint_step, checkpoint)?
            {
                return Ok(state);
            }
        }
        if let Some(timestamp) = self.extent.compacted_before {
            let step = self.get_retention_start_step();
            return self.resume_from_marginals(store, store.load_marginals(timestamp)?, step, step, self.graded);
        }
        let model_id = self.find_model_range(0).0;
        let loaded = self.load_model(store, model_id)?;
        let detector = Detector::new(&loaded.model, loaded.plan.clone(), loaded.get_sensors(self.graded).clone());
        Ok(self.build_state(0, (model_id, loaded), detector, false))
    }

    fn build_state(
        &self,
        step: u64,
        (model_id, loaded): (i64, Arc<LoadedModel>),
        detector: Detector,
        has_graded_alerts: bool,
    ) -> DetectorState {
        DetectorState { grid: self.grid, step, model_id, loaded, detector, has_graded_alerts, valid_until: Micros::MAX }
    }

    fn restore_checkpoint(&self, store: &Store, step: u64, checkpoint: Checkpoint) -> Result<Option<DetectorState>> {
        let Checkpoint { model_id, priors, has_graded_alerts, detector, .. } = checkpoint;
        let loaded = self.load_model(store, model_id)?;
        let plan = match priors {
            Some(priors) => Arc::new(FilterPlan::with_priors(&loaded.model, &priors, self.service.settings.limit)?),
            None => loaded.plan.clone(),
        };
        let detector = Detector::restore(&loaded.model, plan, loaded.get_sensors(self.graded).clone(), detector);
        Ok(detector.map(|detector| self.build_state(step, (model_id, loaded), detector, has_graded_alerts)))
    }

    /// Builds the state after `step` from `marginals`, under the model that applies to `model_step`.
    pub fn resume_from_marginals(
        &self,
        store: &Store,
        marginals: MarginalSnapshot,
        step: u64,
        model_step: u64,
        has_graded_alerts: bool,
    ) -> Result<DetectorState> {
        let model_id = self.find_model_range(model_step).0;
        let loaded = self.load_model(store, model_id)?;
        let sensors = loaded.get_sensors(self.graded).clone();
        let detector = marginals.resume_detector(&loaded.model, sensors, step, self.service.settings.limit)?;
        Ok(self.build_state(step, (model_id, loaded), detector, has_graded_alerts))
    }

    /// Reindexes `estimate` to the newest model, which determines the displayed nodes even before it applies.
    pub fn map_to_newest_model(
        &self,
        store: &Store,
        state: &DetectorState,
        estimate: CurrentEstimate,
    ) -> Result<(Arc<LoadedModel>, CurrentEstimate)> {
        let newest = self.find_model_range(u64::MAX).0;
        if newest == state.model_id {
            return Ok((state.loaded.clone(), estimate));
        }
        let loaded = self.load_model(store, newest)?;
        let mapped = loaded.model.nodes.iter().zip(loaded.plan.priors()).map(|(node, &prior)| {
            let old_index = state.loaded.names.find_by_id(&node.id).map(|index| index as usize);
            old_index.map_or((prior, None), |index| (estimate.probabilities[index], estimate.flags[index]))
        });
        let (probabilities, flags) = mapped.unzip();
        Ok((loaded, CurrentEstimate { probabilities, flags }))
    }
}
