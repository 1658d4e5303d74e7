//! Detection one step at a time, for a caller that produces or receives its events incrementally.

use std::sync::Arc;

pub use bagwatch_engine::detection::DetectionSession;
use bagwatch_engine::detection::{Detector, FilterPlan, Sensors, StepGrid, Timeline};
use bagwatch_engine::events::{Event, EventKind, EventLog, TimeBase};
use bagwatch_engine::model::Model;
use bagwatch_ingest::{ReadOptions, read_inputs};

use crate::options::EngineOptions;
use crate::{Context, Error, ErrorKind, Result, Source};

/// The options of [`Filter::new`].
#[derive(Clone, Default)]
pub struct Options {
    /// Enables the graded sensor in addition to the model's own sensors.
    pub graded: bool,
    /// Which filter runs.
    pub engine_options: EngineOptions,
}

/// The detection state after a number of steps. It is immutable, so a failed or cancelled step leaves it intact.
#[derive(Clone)]
pub struct Filter {
    model: Arc<Model>,
    /// Holds the posterior and the log-likelihood.
    pub detector: Detector,
    /// The number of completed steps.
    pub step_count: u64,
    is_graded_enabled: bool,
}

impl Filter {
    /// The state at step 0.
    pub fn new(model: Arc<Model>, options: &Options) -> Result<Self> {
        let plan = FilterPlan::new(&model, options.engine_options.resolve_limits()?)?;
        let detector = Detector::new(&model, Arc::new(plan), Arc::new(Sensors::with_graded(&model, options.graded)));
        Ok(Self { is_graded_enabled: options.graded || model.sensors.is_empty(), model, detector, step_count: 0 })
    }

    /// The state after one more step. Every row of `events` must have that step's number; `None` is a silent step.
    pub fn compute_next_state(&self, events: Option<&Source>, context: &mut Context) -> Result<Self> {
        let (model, step) = (&*self.model, self.step_count + 1);
        let mut log = EventLog::default();
        if let Some(source) = events {
            let diagnostics;
            (log, diagnostics) = read_inputs(&mut [source.open()].into_iter(), model, &ReadOptions::default())?;
            context.add_warnings(diagnostics.format_messages());
        }
        let is_in_step =
            |event: &Event| log.time_base == TimeBase::Steps && event.timestamp == step as i64 && event.run == 0;
        if let Some(event) = log.events.iter().find(|event| !is_in_step(event)) {
            let problem = format!("{}: this row does not belong to step {step}", log.format_location(event.location));
            return Err(Error::new(ErrorKind::Input, problem, "give the rows of one run and one step at a time"));
        }
        if !self.is_graded_enabled && self.detector.sensors().has_graded_alert(&log.events) {
            let problem = "an alert has a rule and no sensor, so it needs the graded sensor, but `graded` is false";
            return Err(Error::invalid_option(problem, "name the alert's sensor, or start the filter with `graded`"));
        }
        let is_retroactive = |event: &Event| match event.kind {
            EventKind::Dismiss { since, .. } | EventKind::Outage { since, .. } => since < step as i64,
            _ => false,
        };
        if step > 1 && log.events.iter().any(is_retroactive) {
            let help = "run `detect` on the whole log to revise earlier steps";
            context.add_warnings([format!("a `dismiss` or `outage` acts on step {step} alone; {help}")]);
        }
        let timeline = Timeline::with_grid(model, log, StepGrid::Numbered, step);
        context.add_warnings(timeline.excluded_counts.format_warnings());
        let session = DetectionSession::resume(model, &timeline, &timeline.runs[0], &self.detector, self.step_count);
        let detector = session.advance(step, |_, _, _| {})?.into_detector();
        Ok(Self { model: self.model.clone(), detector, step_count: step, ..*self })
    }
}
