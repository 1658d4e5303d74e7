//! The entry points: a model and a timeline in, advice out.

use super::adviser::{Adviser, Suggestion, compute_default_horizon};
use super::error::AdviceError;
use super::patch::{PatchAdvice, suggest_patches};
use crate::detection::{DetectError, FilterPlan, Horizon, InferenceLimits, PartitionSummary, Replay, Run, Timeline};
use crate::model::{Model, NodeIndex};
use crate::progress::ProgressCallback;
use crate::risk::sampling::SampleSettings;

/// The number of suggestions of each kind when no count is set.
const DEFAULT_SUGGESTION_COUNT: usize = 3;

/// What advice to compute. If no count is set, every kind that applies to the model is computed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AdviceOptions {
    /// The number of nodes to inspect.
    pub inspect: Option<usize>,
    /// The number of hosts to reimage.
    pub reimage: Option<usize>,
    /// The number of edges to patch.
    pub patch: Option<usize>,
    /// The period over which reimage gains are averaged; [`compute_default_horizon`] if `None`.
    pub horizon: Option<Horizon>,
    /// The engine choice and memory limit of the filter.
    pub limit: InferenceLimits,
    /// Used for patches when no circuit fits the budget.
    pub sampling: SampleSettings,
}

/// The result of [`compute_advice`].
#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    /// `None` if neither inspections nor reimages were requested.
    pub next_step: Option<NextStepAdvice>,
    /// `None` if no patches were requested.
    pub patching: Option<PatchAdvice>,
}

/// Advice for the step that follows the last step of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct NextStepAdvice {
    /// Which nodes were filtered exactly and which approximately.
    pub partition: PartitionSummary,
    /// For each node, P(compromised) as `detect` reports it.
    pub probabilities: Vec<f64>,
    /// The reimage horizon, in steps.
    pub horizon: u64,
    /// The hosts to reimage, if requested.
    pub reimage: Option<Suggestions>,
    /// The id of the inspection sensor.
    pub sensor: String,
    /// The nodes to inspect, if requested, assuming that the suggested hosts are reimaged.
    pub inspect: Option<Suggestions>,
}

/// A greedy sequence of suggestions of one kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Suggestions {
    /// In selection order.
    pub items: Vec<Suggestion>,
    /// Whether the gains are exact under the model.
    pub is_exact: bool,
}

/// Computes the advice that `options` requests. `progress` receives the filtered and total step counts.
pub fn compute_advice(
    model: &Model,
    timeline: &Timeline,
    mut options: AdviceOptions,
    progress: ProgressCallback,
) -> Result<Advice, AdviceError> {
    let [run] = &timeline.runs[..] else { return Err(AdviceError::MultipleRuns(timeline.runs.len())) };
    if [options.inspect, options.reimage, options.patch] == [None; 3] {
        let is_temporal = !model.has_tables();
        options.inspect = is_temporal.then_some(DEFAULT_SUGGESTION_COUNT);
        options.reimage = options.inspect;
        options.patch = (!is_temporal || !model.edges.is_empty()).then_some(DEFAULT_SUGGESTION_COUNT);
    }
    let mut next_step = None;
    if options.inspect.or(options.reimage).is_some() {
        let replay = Replay::new(model, FilterPlan::new(model, options.limit)?, timeline);
        // Running inside the pool avoids a hand-over from the calling thread at every parallel step.
        next_step = Some(rayon::scope(|_| advise_next_step(&replay, run, options, progress))?);
    }
    let patching = options.patch.map(|count| suggest_patches(model, count, options.sampling)).transpose()?;
    Ok(Advice { next_step, patching })
}

/// Suggests inspections and reimages for the step after `run`. `replay` may start from a state other than the prior.
pub fn advise_next_step(
    replay: &Replay,
    run: &Run,
    options: AdviceOptions,
    progress: ProgressCallback,
) -> Result<NextStepAdvice, DetectError> {
    let model = replay.model;
    let horizon = options.horizon.map_or(Ok(compute_default_horizon(model)), |horizon| horizon.to_step_count(model))?;
    let session = replay.start_session(run).advance(run.step_count, |step, _, _| progress(step, run.step_count))?;
    let adviser = Adviser::new(model, replay.plan.clone(), replay.sensors.clone());
    let filter = session.detector().filter();
    let mut reimaged_nodes: Vec<_> = replay.sensors.iter_reimaged_nodes(session.pending_reimage_events()).collect();
    let all_nodes: Vec<_> = (0..model.nodes.len() as NodeIndex).collect();
    let reimage = options.reimage.map(|count| Suggestions {
        items: adviser.suggest_reimages(filter, &reimaged_nodes, count, horizon, &all_nodes),
        is_exact: adviser.are_reimage_gains_exact(horizon),
    });
    reimaged_nodes.extend(reimage.iter().flat_map(|hosts| &hosts.items).map(|host| host.node));
    let inspect = options.inspect.map(|count| {
        let items = adviser.suggest_inspections(filter, &reimaged_nodes, count);
        Suggestions { is_exact: adviser.are_inspection_gains_exact(&items), items }
    });
    Ok(NextStepAdvice {
        partition: replay.plan.partition,
        probabilities: session.compute_current_estimate().probabilities,
        horizon,
        reimage,
        sensor: adviser.inspection_sensor().id.clone(),
        inspect,
    })
}
