//! Batch detection: filters a whole log and returns the posterior of every node.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::CurrentEstimate;
use super::{
    DetectError, DownsampledHistory, Filter, FilterPlan, Flag, Horizon, InferenceLimits, NodeEvidence,
    PartitionSummary, Replay, Run, StepGrid, THRESHOLD, Timeline, TimelineOptions,
};
use crate::events::{Event, EventKind, EventLog};
use crate::model::{Model, NodeIndex};
use crate::progress::ProgressCallback;
use crate::time::HOUR;

/// The options of [`detect`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DetectOptions {
    /// Where the timeline ends, and whether it may have gaps.
    pub timeline_options: TimelineOptions,
    /// Whether to keep the probabilities of every step, and not only of the last.
    pub keeps_history: bool,
    /// How far to forecast beyond the last step.
    pub forecast: Option<Horizon>,
    /// The engine choice and the memory limit.
    pub limit: InferenceLimits,
}

/// The result of [`detect`].
#[derive(Clone, Debug)]
pub struct Detection {
    /// The model's connected components, and how many nodes were approximated.
    pub partition: PartitionSummary,
    /// ln P(all observations | the reimages), summed over the runs.
    pub log_likelihood: f64,
    /// In the order of `timeline.runs`.
    pub runs: Vec<RunDetection>,
    /// Nodes that no sensor monitors and no event reports on.
    pub unobserved_nodes: Vec<NodeIndex>,
    /// Nodes whose alerts have no effect, because their probability of compromise is zero under the model.
    pub unreachable_alerted_nodes: Vec<NodeIndex>,
    /// The events that were filtered, and the counts of those that were excluded.
    pub timeline: Timeline,
}

/// The filtering result for one run.
#[derive(Clone, Debug, PartialEq)]
pub struct RunDetection {
    /// The first step in `probabilities`, which extends to the run's last step.
    pub first_step: u64,
    /// By step, then by node: P(compromised at that step | the evidence up to that step).
    pub probabilities: Vec<f64>,
    /// The reference step for recent change: an hour before the last step, and at least one step before it.
    pub earlier_step: u64,
    /// The probabilities at `earlier_step`.
    pub earlier_probabilities: Vec<f64>,
    /// Each node's flag after the last step.
    pub flags: Vec<Option<Flag>>,
    /// Each node's latest clear, confirmation, reimage or alert, including alerts that it was the source of.
    pub latest_events: Vec<Option<Event>>,
    /// Set if [`DetectOptions::forecast`] is.
    pub forecast: Option<Forecast>,
}

/// The prediction beyond the last step, with no further observations or reimages.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    /// The last predicted step.
    pub step: u64,
    /// For each node, P(compromised at `step` | the evidence up to the run's last step).
    pub probabilities: Vec<f64>,
    /// For each node, the first predicted step at which its probability exceeds [`THRESHOLD`].
    pub threshold_crossing_steps: Vec<Option<u64>>,
}

impl RunDetection {
    /// Each stored step with its probabilities.
    pub fn iter_steps(&self) -> impl Iterator<Item = (u64, &[f64])> {
        (self.first_step..).zip(self.probabilities.chunks(self.flags.len().max(1)))
    }

    /// The probabilities at the last step.
    pub fn final_probabilities(&self) -> &[f64] {
        &self.probabilities[self.probabilities.len() - self.flags.len()..]
    }
}

/// Filters every run of `log`. `progress` receives the completed and the total number of steps.
pub fn detect(
    model: &Model,
    log: EventLog,
    options: DetectOptions,
    progress: ProgressCallback,
) -> Result<Detection, DetectError> {
    let plan = FilterPlan::new(model, options.limit)?;
    filter_runs(model, plan, Timeline::new(model, log, options.timeline_options)?, options, None, progress)
}

/// [`detect`], with the downsampled history of the first run.
pub fn detect_with_downsampled_history(
    model: &Model,
    log: EventLog,
    options: DetectOptions,
    progress: ProgressCallback,
) -> Result<(Detection, DownsampledHistory), DetectError> {
    let plan = FilterPlan::new(model, options.limit)?;
    let timeline = Timeline::new(model, log, options.timeline_options)?;
    let mut history = DownsampledHistory::new(model.nodes.len(), timeline.runs.first().map_or(0, |run| run.step_count));
    Ok((filter_runs(model, plan, timeline, options, Some(&mut history), progress)?, history))
}

fn filter_runs(
    model: &Model,
    plan: FilterPlan,
    timeline: Timeline,
    options: DetectOptions,
    mut history: Option<&mut DownsampledHistory>,
    progress: ProgressCallback,
) -> Result<Detection, DetectError> {
    let total_step_count: u64 = timeline.runs.iter().map(|run| run.step_count).sum();
    let bytes = plan.estimate_cost().bytes + total_step_count as f64 * (model.nodes.len() * size_of::<f64>()) as f64;
    if options.keeps_history && bytes > options.limit.max_bytes {
        return Err(DetectError::HistoryTooLarge { bytes, max_bytes: options.limit.max_bytes });
    }
    let horizon = options.forecast.map(|horizon| horizon.to_step_count(model)).transpose()?;
    let total_step_count = total_step_count + horizon.unwrap_or(0) * timeline.runs.len() as u64;
    let replay = Replay::new(model, plan, &timeline);
    let steps_per_report = replay.plan.estimate_cost().steps_per_report();
    let (mut completed_step_count, mut next_report_step) = (0, steps_per_report);
    let mut report_progress = || {
        completed_step_count += 1;
        if completed_step_count == next_report_step {
            next_report_step += steps_per_report;
            progress(completed_step_count, total_step_count);
        }
    };
    let filter_run = |run| replay.filter_run(run, options.keeps_history, horizon, history.take(), &mut report_progress);
    // Running inside the thread pool avoids a cross-thread handoff at every parallel step.
    let results: Vec<_> = rayon::scope(|_| timeline.runs.iter().map(filter_run).collect::<Result<_, _>>())?;
    let log_likelihood = results.iter().map(|(_, log_likelihood)| log_likelihood).sum();
    let (partition, unobserved_nodes) = (replay.plan.partition, replay.find_unobserved_nodes());
    let unreachable_alerted_nodes = replay.find_unreachable_alerted_nodes();
    let runs = results.into_iter().map(|(run, _)| run).collect();
    Ok(Detection { partition, log_likelihood, runs, unobserved_nodes, unreachable_alerted_nodes, timeline })
}

impl Replay<'_> {
    /// Filters one run, and also returns its downsampled history.
    pub fn filter_with_downsampled_history(
        &self,
        run: &Run,
    ) -> Result<(RunDetection, DownsampledHistory), DetectError> {
        let mut history = DownsampledHistory::new(self.model.nodes.len(), run.step_count);
        Ok((self.filter_run(run, false, None, Some(&mut history), &mut || {})?.0, history))
    }

    fn filter_run(
        &self,
        run: &Run,
        keeps_history: bool,
        horizon: Option<u64>,
        mut history: Option<&mut DownsampledHistory>,
        report_progress: &mut impl FnMut(),
    ) -> Result<(RunDetection, f64), DetectError> {
        let earlier_step = run.step_count.saturating_sub(match run.grid {
            StepGrid::Numbered => 1,
            StepGrid::Timed { step_length: length, .. } => (HOUR / length).max(1) as u64,
        });
        let session = self.start_session(run);
        let mut earlier_probabilities = session.detector().filter().probabilities().to_vec();
        let mut probabilities = Vec::new();
        let session = session.advance(run.step_count, |step, detector, events| {
            if step == earlier_step {
                earlier_probabilities.copy_from_slice(detector.filter().probabilities());
            }
            if keeps_history && step < run.step_count {
                probabilities.extend_from_slice(detector.filter().probabilities());
            }
            if let Some(history) = &mut history {
                // The last step's probabilities are recorded below, with its pending reimages applied.
                let step_probabilities = if step < run.step_count { detector.filter().probabilities() } else { &[] };
                history.record_step(step, step_probabilities, events.events, &self.sensors);
            }
            report_progress();
        })?;
        let (estimate, pending_events) = (session.compute_current_estimate(), session.pending_reimage_events());
        let detector = session.into_detector();
        if let Some(history) = history {
            history.record_step(run.step_count, &estimate.probabilities, &[], &self.sensors);
        }
        let CurrentEstimate { probabilities: final_probabilities, flags } = estimate;
        probabilities.extend(final_probabilities);
        let first_step = if keeps_history { run.step_count.min(1) } else { run.step_count };
        let latest_events = self.find_latest_events(run);
        let log_likelihood = detector.filter().log_likelihood();
        let forecast = horizon.map(|horizon| {
            let steps = run.step_count + 1..=run.step_count + horizon;
            self.compute_forecast(detector.into_filter(), pending_events, steps, report_progress)
        });
        let detection = RunDetection {
            first_step,
            probabilities,
            earlier_step,
            earlier_probabilities,
            flags,
            latest_events,
            forecast,
        };
        Ok((detection, log_likelihood))
    }

    /// The reimages among `pending_events` take effect in the first of `steps`.
    fn compute_forecast(
        &self,
        mut filter: Filter,
        pending_events: &[Event],
        steps: RangeInclusive<u64>,
        report_progress: &mut impl FnMut(),
    ) -> Forecast {
        let mut evidence = self.sensors.build_unobserved_evidence(self.sensors.iter_reimaged_nodes(pending_events));
        let mut threshold_crossing_steps = vec![None; evidence.len()];
        for step in steps.clone() {
            filter.step_without_observations(&evidence);
            evidence.fill(NodeEvidence::NONE);
            for (crossing_step, &probability) in threshold_crossing_steps.iter_mut().zip(filter.probabilities()) {
                if probability > THRESHOLD {
                    crossing_step.get_or_insert(step);
                }
            }
            report_progress();
        }
        Forecast { step: *steps.end(), probabilities: filter.probabilities().to_vec(), threshold_crossing_steps }
    }

    fn find_latest_events(&self, run: &Run) -> Vec<Option<Event>> {
        let mut latest_events = vec![None; self.model.nodes.len()];
        let mut remaining_count = latest_events.len();
        for event in self.timeline.run_events(run).iter().rev() {
            let source = match event.kind {
                EventKind::Alert(alert) => self.timeline.log.get_source_node(&alert),
                _ => None,
            };
            let reimaged = self.sensors.iter_reimaged_nodes(std::slice::from_ref(event));
            for node in event.kind.observed_node().into_iter().chain(source).chain(reimaged) {
                if latest_events[node as usize].is_none() {
                    latest_events[node as usize] = Some(*event);
                    remaining_count -= 1;
                }
            }
            if remaining_count == 0 {
                break;
            }
        }
        latest_events
    }

    fn find_unreachable_alerted_nodes(&self) -> Vec<NodeIndex> {
        if !self.plan.is_unreachable.contains(&true) {
            return Vec::new();
        }
        let get_unreachable_node = |event: &Event| match event.kind {
            EventKind::Alert(alert) if self.plan.is_unreachable[alert.node as usize] => Some(alert.node),
            _ => None,
        };
        self.timeline.log.events.iter().filter_map(get_unreachable_node).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn find_unobserved_nodes(&self) -> Vec<NodeIndex> {
        let nodes = 0..self.model.nodes.len() as NodeIndex;
        let mut is_observed: Vec<bool> = nodes.clone().map(|node| self.sensors.is_monitored(node)).collect();
        let observed_nodes = self.timeline.log.events.iter().filter_map(|event| event.kind.observed_node());
        observed_nodes.for_each(|node| is_observed[node as usize] = true);
        nodes.filter(|&node| !is_observed[node as usize]).collect()
    }
}
