//! Smoothing: the posterior of each step's transitions, given the evidence of all steps.

use super::approximate::ApproximateScratch;
use super::{DetectError, ObservationModel, Replay, Run, TransitionPosterior, TransitionPosteriors};

/// All filter states of a run are stored if they fit in this. Otherwise about `2 * sqrt(step_count)` are stored, and
/// the rest are recomputed from checkpoints.
const MAX_STORED_STATE_BYTES: f64 = 256e6;

/// One step of the backward pass.
pub struct SmoothedStep<'a> {
    /// The step number, from 1.
    pub step: u64,
    /// The observations of this step.
    pub observations: &'a ObservationModel,
    /// The posteriors of the transition into this step.
    pub transitions: &'a TransitionPosteriors,
}

impl Replay<'_> {
    /// Visits the steps of `run` from the last to the first. Returns the run's log-likelihood.
    pub fn smooth_run(&self, run: &Run, visit: impl FnMut(SmoothedStep)) -> Result<f64, DetectError> {
        let max_stored_state_count =
            MAX_STORED_STATE_BYTES / (self.plan.estimate_cost().bytes + 300.0 * self.model.nodes.len() as f64 + 1000.0);
        self.smooth_run_in_segments(run, (max_stored_state_count as u64).max(run.step_count.isqrt()).max(1), visit)
    }

    pub(super) fn smooth_run_in_segments(
        &self,
        run: &Run,
        segment_length: u64,
        mut visit: impl FnMut(SmoothedStep),
    ) -> Result<f64, DetectError> {
        let mut checkpoints = vec![self.start_session(run)];
        for last_step in (segment_length..run.step_count).step_by(segment_length as usize) {
            checkpoints.push(checkpoints[checkpoints.len() - 1].clone().advance(last_step, |_, _, _| {})?);
        }
        let mut smoothers: Vec<_> = self.plan.exact.iter().map(|component| component.create_smoother()).collect();
        let (mut scratch, mut log_likelihood) = (ApproximateScratch::default(), None);
        let nodes = vec![TransitionPosterior::default(); self.model.nodes.len()];
        let mut transitions = TransitionPosteriors { nodes, attempts: Vec::new() };
        while let Some(mut session) = checkpoints.pop() {
            let first_step = checkpoints.len() as u64 * segment_length + 1;
            let mut stored_states = Vec::new();
            for step in first_step..=run.step_count.min(first_step + segment_length - 1) {
                stored_states.push((step, session.clone().into_parts()));
                session = session.advance(step, |_, _, _| {})?;
            }
            log_likelihood.get_or_insert(session.detector().filter().log_likelihood());
            while let Some((step, (previous_detector, mut steps))) = stored_states.pop() {
                let (events, filter) = (steps.advance(), previous_detector.filter());
                let observations = previous_detector.compute_observations(&events);
                let evidence = observations.evidence();
                transitions.attempts.clear();
                for (smoother, belief) in smoothers.iter_mut().zip(&filter.exact) {
                    smoother.smooth_step(belief, evidence, &mut transitions);
                }
                let (plan, is_last) = (&self.plan.approximate, step == run.step_count);
                plan.smooth_step(&filter.approximate, evidence, &mut scratch, is_last, &mut transitions);
                visit(SmoothedStep { step, observations: &observations, transitions: &transitions });
            }
        }
        Ok(log_likelihood.unwrap_or_default())
    }
}
