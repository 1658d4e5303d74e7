//! Explains one node's posterior: when it was compromised, by which attack path, and on what evidence.

mod attack_path;
mod influence;
#[cfg(test)]
mod tests;

pub use attack_path::{CompromiseOrigin, Hop, StepInterval};
pub use influence::{Influence, InfluenceKind, RuleCount};

use crate::detection::{DetectError, FilterPlan, InferenceLimits, PartitionSummary, Replay, Run, Timeline};
use crate::model::{Model, NodeIndex};
use crate::progress::ProgressCallback;

/// The result of [`explain_node`].
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    /// The explained node.
    pub node: NodeIndex,
    /// The model's connected components, and how many nodes were approximated.
    pub partition: PartitionSummary,
    /// For each step from 1: [P(compromised in that step | all evidence), P(an entry in that step | all evidence)].
    pub smoothed: Vec<[f64; 2]>,
    /// P(compromised in the last step) with pending reimages applied, as `detect` reports it.
    pub current_probability: f64,
    /// The explained step: the latest in which the smoothed probability exceeds the threshold, or else the last.
    pub step: u64,
    /// P(compromised at `step` | the evidence up to `step`), which is the reference for `influences`.
    pub filtered_probability: f64,
    /// The most probable attack path given a compromise at `step`, from its origin to `node`.
    pub route: Vec<Hop>,
    /// The alerts on or from `node` during the interval of its entry.
    pub rule_counts: Vec<RuleCount>,
    /// Sorted by decreasing absolute effect.
    pub influences: Vec<Influence>,
}

/// Explains `node` in `run`. `progress` receives the completed and the total number of steps over all passes.
pub fn explain_node(
    model: &Model,
    timeline: &Timeline,
    run: &Run,
    node: NodeIndex,
    limit: InferenceLimits,
    progress: ProgressCallback,
) -> Result<Explanation, DetectError> {
    explain_replay(&Replay::new(model, FilterPlan::new(model, limit)?, timeline), run, node, limit, progress)
}

/// [`explain_node`] for a replay, which need not start from the prior.
pub fn explain_replay(
    replay: &Replay,
    run: &Run,
    node: NodeIndex,
    limit: InferenceLimits,
    progress: ProgressCallback,
) -> Result<Explanation, DetectError> {
    let Replay { model, plan, timeline, .. } = replay;
    plan.check_smoothing_memory(timeline, limit)?;
    let max_filter_count = (limit.max_bytes / plan.estimate_cost().bytes - 1.0).max(1.0) as usize;
    let mut completed_step_count = 0;
    let mut report = || {
        completed_step_count += 1;
        progress(completed_step_count, completed_step_count.max(3 * run.step_count));
    };
    rayon::scope(|_| {
        let mut tracer = attack_path::AttackPathTracer::new(model, node);
        replay.smooth_run(run, |step| {
            tracer.process_step(step.step, step.transitions);
            report();
        })?;
        let (route, step) = (tracer.build_route(), tracer.explained_step);
        let (current_probabilities, candidates) =
            influence::select_candidates(replay, run, step, &tracer.compute_relevance(), &mut report)?;
        let (filtered_probability, influences) =
            influence::measure_influences(replay, run, (node, step), candidates, max_filter_count, &mut report)?;
        let entry_interval = route.last().and_then(|hop| hop.entry_interval);
        let rule_counts = entry_interval.map_or(Vec::new(), |interval| {
            influence::count_alerts_by_rule(timeline, run, node, interval.earliest..=interval.latest)
        });
        let smoothed = tracer.smoothed.into_iter().rev().collect();
        Ok(Explanation {
            node,
            partition: replay.plan.partition,
            smoothed,
            current_probability: current_probabilities[node as usize],
            step,
            filtered_probability,
            route,
            rule_counts,
            influences,
        })
    })
}
