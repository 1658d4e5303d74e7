//! The one loop that advances a [`Detector`] through the steps of a run.

use super::detector::{CurrentEstimate, Detector};
use super::error::DetectError;
use super::evidence::ImpossibleEvidence;
use super::grid::Run;
use super::impossible_evidence::{RejectedObservation, diagnose_impossible_evidence};
use super::steps::{StepCursor, StepEvents};
use super::timeline::Timeline;
use crate::events::Event;
use crate::model::Model;

/// A detector and its position in one run of a timeline.
///
/// Batch detection, the service and the incremental filter all advance through this type, so they agree. Its methods
/// take `self` by value because impossible evidence leaves a detector in an undefined state.
#[derive(Clone)]
pub struct DetectionSession<'a> {
    model: &'a Model,
    timeline: &'a Timeline,
    run: &'a Run,
    /// The state at `initial_step`, or `None` for the prior, which can be rebuilt without keeping a copy.
    initial_detector: Option<&'a Detector>,
    initial_step: u64,
    detector: Detector,
    cursor: StepCursor<'a>,
    step: u64,
}

impl<'a> DetectionSession<'a> {
    /// Starts `run` at step 0. `detector` must hold the prior of `model`.
    pub fn from_prior(model: &'a Model, timeline: &'a Timeline, run: &'a Run, detector: Detector) -> Self {
        let cursor = timeline.create_cursor(run);
        Self { model, timeline, run, initial_detector: None, initial_step: 0, detector, cursor, step: 0 }
    }

    /// Continues `run` from a copy of `detector`, which holds the posterior after `step`.
    pub fn resume(model: &'a Model, timeline: &'a Timeline, run: &'a Run, detector: &'a Detector, step: u64) -> Self {
        let (initial_detector, cursor) = (Some(detector), timeline.create_cursor_after(run, step));
        Self { model, timeline, run, initial_detector, initial_step: step, detector: detector.clone(), cursor, step }
    }

    /// Filters up to `last_step`, calling `visit` with each step's number, posterior and events.
    /// Impossible evidence is an error that names its row.
    pub fn advance(
        mut self,
        last_step: u64,
        visit: impl FnMut(u64, &Detector, &StepEvents),
    ) -> Result<Self, DetectError> {
        match self.filter_steps(last_step, visit) {
            Ok(()) => Ok(self),
            Err(failure) => Err(self.diagnose_failure(&failure)),
        }
    }

    /// Filters up to `last_step` without the impossible observations, and returns each of those with its step.
    pub fn advance_skipping_impossible(mut self, last_step: u64) -> (Self, Vec<(u64, RejectedObservation)>) {
        let mut rejected = Vec::new();
        // Recovering from a failed step needs a copy of the detector at every step, so that is the second attempt.
        if self.filter_steps(last_step, |_, _, _| {}).is_err() {
            self = self.rewind();
            for step in self.step + 1..=last_step {
                let (events, step_name) = (self.cursor.advance(), self.run.format_step(step));
                let observations = self.detector.step_skipping_impossible(self.model, &events, &step_name);
                rejected.extend(observations.into_iter().map(|observation| (step, observation)));
            }
            self.step = last_step;
        }
        (self, rejected)
    }

    /// The detector after the latest step.
    pub fn detector(&self) -> &Detector {
        &self.detector
    }

    /// Ends the session, and keeps the detector after the latest step.
    pub fn into_detector(self) -> Detector {
        self.detector
    }

    /// Ends the session, and keeps the detector and the cursor that yields its next step.
    pub(super) fn into_parts(self) -> (Detector, StepCursor<'a>) {
        (self.detector, self.cursor)
    }

    /// The events of the latest step whose reimages act in the next.
    pub fn pending_reimage_events(&self) -> &'a [Event] {
        self.cursor.pending_reimage_events()
    }

    /// The posterior after the latest step, with its pending reimages applied.
    pub fn compute_current_estimate(&self) -> CurrentEstimate {
        self.detector.compute_current_estimate(self.pending_reimage_events())
    }

    fn filter_steps(
        &mut self,
        last_step: u64,
        mut visit: impl FnMut(u64, &Detector, &StepEvents),
    ) -> Result<(), ImpossibleEvidence> {
        while self.step < last_step {
            let events = self.cursor.advance();
            self.detector.step(&events)?;
            self.step += 1;
            visit(self.step, &self.detector, &events);
        }
        Ok(())
    }

    /// Returns to the initial step. The detector is freed first, since an exact filter can take gigabytes.
    fn rewind(self) -> Self {
        let Self { model, timeline, run, initial_detector, initial_step, detector, .. } = self;
        let (plan, sensors) = (detector.filter().plan().clone(), detector.sensors().clone());
        drop(detector);
        match initial_detector {
            Some(detector) => Self::resume(model, timeline, run, detector, initial_step),
            None => Self::from_prior(model, timeline, run, Detector::new(model, plan, sensors)),
        }
    }

    /// Filters again up to the step that failed, since the diagnosis needs the state before it.
    fn diagnose_failure(self, failure: &ImpossibleEvidence) -> DetectError {
        let last_valid_step = self.step;
        let (mut session, _) = self.rewind().advance_skipping_impossible(last_valid_step);
        let (events, step_name) = (session.cursor.advance(), session.run.format_step(last_valid_step + 1));
        diagnose_impossible_evidence(session.model, &session.detector, &events, &[], failure, step_name).reason
    }
}
