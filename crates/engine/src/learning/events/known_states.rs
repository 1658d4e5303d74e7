//! The sufficient statistics of a log whose true states are known. Only the successful attempts remain latent.

use std::ops::Range;
use std::sync::Arc;

use super::statistics::SufficientStatistics;
use crate::detection::NodeEvidence;
use crate::detection::{
    AttemptPosterior, ObservationModel, Sensors, Timeline, TransitionPosterior, TransitionPosteriors,
};
use crate::interrupt;
use crate::model::{Endpoint, Gate, Model, NodeIndex};
use crate::truth::GroundTruth;

/// A transition in the ground truth that has probability 0 under the model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnexplainedTransition {
    /// An index into the timeline's runs.
    pub run: u32,
    /// The step at whose end the node is in the unexplained state.
    pub step: u64,
    /// The node concerned.
    pub node: NodeIndex,
    /// The node's true state after the step.
    pub is_now_compromised: bool,
}

/// An edge into a node. These are stored in target order, since every step scans all of them.
struct IncomingEdge {
    from: Endpoint,
    probability: f64,
    /// The number of source nodes, excluding the target.
    source_count: i32,
}

struct TargetNode {
    is_and: bool,
    external: f64,
    edge_range: Range<usize>,
}

fn build_target_nodes(model: &Model) -> (Vec<TargetNode>, Vec<IncomingEdge>) {
    let (mut targets, mut incoming_edges) = (Vec::new(), Vec::new());
    for ((node, edges), to) in model.nodes.iter().zip(model.build_incoming_edges().iter_lists()).zip(0..) {
        let (is_and, start) = (node.gate == Gate::And, incoming_edges.len());
        incoming_edges.extend(edges.iter().map(|&edge| &model.edges[edge as usize]).map(|edge| {
            let members = model.members(&edge.from);
            // Only an AND node uses the count.
            let source_count = (members.len() - usize::from(is_and && members.contains(&to))) as i32;
            let probability = model.compute_step_probability(edge.probability);
            IncomingEdge { from: edge.from, probability, source_count }
        }));
        let external = model.compute_step_probability(node.external);
        targets.push(TargetNode { is_and, external, edge_range: start..incoming_edges.len() });
    }
    (targets, incoming_edges)
}

/// The statistics of the run at `run_index`, and its transitions that the model rules out.
pub(super) fn compute_statistics(
    model: &Model,
    timeline: &Timeline,
    truth: &GroundTruth,
    run_index: u32,
) -> (SufficientStatistics, Vec<UnexplainedTransition>) {
    let run = &timeline.runs[run_index as usize];
    let ((targets, incoming_edges), nodes) = (build_target_nodes(model), 0..model.nodes.len() as NodeIndex);
    let mut observation_model = ObservationModel::new(Arc::new(Sensors::new(model, &[])), None);
    let (mut statistics, mut unexplained) = (SufficientStatistics::new(model), Vec::new());
    let mut steps = timeline.create_cursor(run);
    let mut transitions =
        TransitionPosteriors { nodes: vec![TransitionPosterior::default(); nodes.len()], attempts: Vec::new() };
    let mut previous_states: Vec<bool> = nodes.clone().map(|node| model.node_prior(node) == 1.0).collect();
    // Ground truth starts at step 1, so the first transition counts only if the prior is deterministic.
    let is_initial_state_known = nodes.clone().all(|node| model.node_prior(node).fract() == 0.0);
    for step in 1..=run.step_count {
        interrupt::unwind_if_cancelled();
        let current_states = truth.compute_states(run_index, step, nodes.len());
        let evidence = observation_model.compute_evidence(&steps.advance(), &[]).to_vec();
        let count_compromised =
            |members: &[NodeIndex]| members.iter().filter(|&&node| previous_states[node as usize]).count() as i32;
        let group_counts: Vec<_> = model.groups.iter().map(|group| count_compromised(&group.members)).collect();
        let count_attackers = |edge: &IncomingEdge| match edge.from {
            Endpoint::Node(node) => previous_states[node as usize].into(),
            Endpoint::Group(group) => group_counts[group as usize],
        };
        let is_counted = step > 1 || is_initial_state_known;
        transitions.attempts.clear();
        for (to, &TargetNode { is_and, external, ref edge_range }) in nodes.clone().zip(&targets) {
            // Attempts count only against a clean node, which is then not among its own attackers.
            let edges = &incoming_edges[edge_range.clone()];
            let has_all_attackers = is_and && edges.iter().all(|edge| count_attackers(edge) >= edge.source_count);
            let internal_probability = match is_and {
                true if has_all_attackers && !edges.is_empty() => {
                    edges.iter().map(|edge| edge.probability.powi(count_attackers(edge))).product()
                }
                true => 0.0,
                false => edges.iter().fold(0.0, |sum, edge| {
                    sum + (1.0 - sum) * (1.0 - (1.0 - edge.probability).powi(count_attackers(edge)))
                }),
            };
            let attack = external + (1.0 - external) * internal_probability;
            let (was_compromised, is_now_compromised) = (previous_states[to as usize], current_states[to as usize]);
            let NodeEvidence { survival_probability, likelihood, .. } = evidence[to as usize];
            let end_state = usize::from(is_now_compromised);
            // P(end state | compromised before any reimage in this step)
            let end_probability = [1.0 - survival_probability, survival_probability][end_state];
            let probability = match was_compromised {
                true => end_probability,
                false => attack * end_probability + (1.0 - attack) * (1 - end_state) as f64,
            };
            let mut transition = TransitionPosterior::default();
            if is_counted && probability == 0.0 {
                unexplained.push(UnexplainedTransition { run: run_index, step, node: to, is_now_compromised });
            } else if is_counted {
                if was_compromised {
                    transition.ongoing[end_state] = 1.0;
                } else {
                    transition.success_weight = if attack > 0.0 { end_probability / probability } else { 0.0 };
                    transition.entered[end_state] = attack * transition.success_weight;
                    transition.stayed_clean = 1.0 - transition.entered[end_state];
                }
                let compromised_likelihood = if was_compromised { likelihood.ongoing } else { likelihood.entry };
                let emission = [likelihood.clean, compromised_likelihood][end_state];
                statistics.log_likelihood += probability.ln() + if emission > 0.0 { emission.ln() } else { 0.0 };
            }
            transitions.nodes[to as usize] = transition;
            transitions.attempts.extend(edges.iter().map(|edge| {
                let count = f64::from(if is_and { has_all_attackers.into() } else { count_attackers(edge) });
                let attempt_count = count * transition.previous_clean_probability();
                let success_weight = count * transition.success_weight;
                AttemptPosterior { from: edge.from, to, attempt_count, success_weight }
            }));
        }
        statistics.add_step(&transitions, &evidence, &observation_model);
        previous_states = current_states;
    }
    (statistics, unexplained)
}
