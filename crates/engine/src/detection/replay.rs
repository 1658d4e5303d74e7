//! The immutable inputs from which a log can be filtered repeatedly.

use std::sync::Arc;

use super::{DetectionSession, Detector, FilterPlan, Run, Sensors, Timeline};
use crate::model::Model;

/// A model, its compiled plan and sensors, and a timeline.
pub struct Replay<'a> {
    /// The model that `plan` and `sensors` were built from.
    pub model: &'a Model,
    /// Shared by every detector of the replay.
    pub plan: Arc<FilterPlan>,
    /// Includes the graded sensor if the timeline or the model requires it.
    pub sensors: Arc<Sensors>,
    /// The runs to filter.
    pub timeline: &'a Timeline,
    /// The state before the timeline's first step, if it is not the prior.
    initial_detector: Option<Detector>,
}

impl<'a> Replay<'a> {
    /// Creates a replay that starts from the model's prior.
    pub fn new(model: &'a Model, plan: FilterPlan, timeline: &'a Timeline) -> Self {
        let sensors = Arc::new(Sensors::new(model, &timeline.log.events));
        Self { model, plan: Arc::new(plan), sensors, timeline, initial_detector: None }
    }

    /// Creates a replay whose timeline continues from the state of `initial_detector`.
    pub fn from_detector(model: &'a Model, initial_detector: Detector, timeline: &'a Timeline) -> Self {
        let (plan, sensors) = (initial_detector.filter().plan().clone(), initial_detector.sensors().clone());
        Self { model, plan, sensors, timeline, initial_detector: Some(initial_detector) }
    }

    /// A session at step 0 of `run`.
    pub fn start_session<'s>(&'s self, run: &'s Run) -> DetectionSession<'s> {
        match &self.initial_detector {
            Some(detector) => DetectionSession::resume(self.model, self.timeline, run, detector, 0),
            None => {
                let detector = Detector::new(self.model, self.plan.clone(), self.sensors.clone());
                DetectionSession::from_prior(self.model, self.timeline, run, detector)
            }
        }
    }
}
