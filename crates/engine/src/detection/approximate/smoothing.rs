//! The backward pass of the approximate filter.
//!
//! Later evidence affects a step only through each node's smoothed marginal at the end of it. A parent's contribution
//! to an entry is the filtered one, scaled by the ratio of that parent's smoothed and filtered marginals.

use super::node::{ENTERED, EPSILON, NodeStep, ONGOING, STAYED_CLEAN, noisy_or};
use super::{ApproximateBelief, ApproximatePlan, ApproximateScratch};
use crate::detection::{AttemptPosterior, NodeEvidence, TransitionPosterior, TransitionPosteriors};
use crate::model::{Endpoint, Gate};

/// `smoothed` is P(compromised at the end of the step | all evidence), or `None` in the last step.
fn compute_transition_posterior(step: &NodeStep, smoothed: Option<f64>) -> TransitionPosterior {
    let filtered = step.compute_marginal();
    let scale = smoothed.map_or([1.0; 2], |p| [(1.0 - p) / (filtered[0] + EPSILON), p / (filtered[1] + EPSILON)]);
    let compute_end_weights = |outcome: usize| {
        [0, 1].map(|end| step.posterior[outcome] * step.end_state_probabilities[outcome - 1][end] * scale[end])
    };
    let stayed_clean = step.posterior[STAYED_CLEAN] * scale[0];
    let [entered, ongoing] = [ENTERED, ONGOING].map(compute_end_weights);
    let total = stayed_clean + entered[0] + entered[1] + ongoing[0] + ongoing[1] + EPSILON;
    let [entered, ongoing] = [entered, ongoing].map(|ends| ends.map(|probability| probability / total));
    let success_weight = (entered[0] + entered[1]) / (step.hazard + EPSILON);
    TransitionPosterior { stayed_clean: stayed_clean / total, entered, ongoing, success_weight }
}

impl ApproximatePlan {
    /// Moves one step back. Overwrites this plan's nodes in `transitions`, which hold the following step unless
    /// `is_last`, and appends its attempts.
    pub fn smooth_step(
        &self,
        prior: &ApproximateBelief,
        evidence: &[NodeEvidence],
        scratch: &mut ApproximateScratch,
        is_last: bool,
        transitions: &mut TransitionPosteriors,
    ) {
        self.infer_step(prior, evidence, scratch).expect("the step succeeded in the forward pass");
        for (vertex, step) in self.graph.vertices.iter().zip(&scratch.steps) {
            let transition = &mut transitions.nodes[vertex.node as usize];
            let smoothed = (!is_last).then(|| transition.previous_compromised_probability());
            *transition = compute_transition_posterior(step, smoothed);
        }
        self.append_pairwise_attempts(prior, scratch, transitions);
        self.append_group_attempts(prior, scratch, transitions);
    }

    fn append_pairwise_attempts(
        &self,
        prior: &ApproximateBelief,
        scratch: &ApproximateScratch,
        TransitionPosteriors { nodes, attempts }: &mut TransitionPosteriors,
    ) {
        let graph = &self.graph;
        for (vertex_index, (vertex, step)) in graph.vertices.iter().zip(&scratch.steps).enumerate() {
            let (to, external) = (vertex.node, vertex.external);
            let (stayed_clean, entered) = (nodes[to as usize].stayed_clean, nodes[to as usize].entry_probability());
            let first_attempt_index = attempts.len();
            // For an AND gate: P(all parents are compromised), and P(all edges succeed | that).
            let (mut all_parents, mut all_edges) = (1.0, 1.0);
            for (half_edge, pair) in graph.iter_parents(vertex_index, &prior.pairs) {
                let (p, parent) = (half_edge.probability, graph.vertices[half_edge.neighbour as usize].node);
                let (filtered, smoothed) =
                    (scratch.steps[half_edge.neighbour as usize].posterior, nodes[parent as usize]);
                let weights = scratch.forward_messages[half_edge.reverse_index as usize].compute_weights(pair, 0);
                let filtered_clean = filtered[STAYED_CLEAN] + filtered[ENTERED] + EPSILON;
                let clean = weights[0] * smoothed.previous_clean_probability() / filtered_clean;
                let compromised =
                    weights[1] * smoothed.previous_compromised_probability() / (filtered[ONGOING] + EPSILON);
                // P(the parent was compromised | this node was clean), before and after smoothing.
                let filtered = weights[1] / (weights[0] + weights[1]);
                let smoothed = compromised / (clean + compromised + EPSILON);
                all_parents *= smoothed;
                all_edges *= p;
                let hazard_without_parent =
                    ((step.hazard - p * filtered) / (1.0 - p * filtered + EPSILON)).max(external);
                let hazard_with_parent = noisy_or(hazard_without_parent, p);
                let hazard = smoothed * hazard_with_parent + (1.0 - smoothed) * hazard_without_parent + EPSILON;
                let parent_given_clean = smoothed * (1.0 - p) / (1.0 - smoothed * p + EPSILON);
                let success_weight = entered * smoothed / hazard;
                let attempt_count = stayed_clean * parent_given_clean + success_weight * hazard_with_parent;
                attempts.push(AttemptPosterior { from: Endpoint::Node(parent), to, attempt_count, success_weight });
            }
            if vertex.gate == Gate::And {
                let hazard_with_parents = noisy_or(external, all_edges);
                let hazard = all_parents * hazard_with_parents + (1.0 - all_parents) * external + EPSILON;
                let success_weight = entered * all_parents / hazard;
                let failure_count = stayed_clean * all_parents * (1.0 - hazard_with_parents) / (1.0 - hazard + EPSILON);
                for attempt in &mut attempts[first_attempt_index..] {
                    attempt.attempt_count = failure_count + success_weight * hazard_with_parents;
                    attempt.success_weight = success_weight;
                }
            }
        }
    }

    fn append_group_attempts(
        &self,
        prior: &ApproximateBelief,
        scratch: &ApproximateScratch,
        TransitionPosteriors { nodes, attempts }: &mut TransitionPosteriors,
    ) {
        let vertices = &self.graph.vertices;
        for group in self.group_factors.compute_attempts(&prior.group_factors, &scratch.group_factors) {
            let [stayed_clean, entered, success_weight] = group.expected_attacker_counts;
            let (to, filtered) = (vertices[group.target].node, scratch.steps[group.target].posterior);
            let stayed_clean = stayed_clean * nodes[to as usize].stayed_clean / (filtered[STAYED_CLEAN] + EPSILON);
            let scale = nodes[to as usize].entry_probability() / (filtered[ENTERED] + EPSILON);
            let (attempt_count, success_weight) = (stayed_clean + entered * scale, success_weight * scale);
            if let Some(from) = group.group().map(Endpoint::Group) {
                attempts.push(AttemptPosterior { from, to, attempt_count, success_weight });
                continue;
            }
            // An implied group has one edge per member. Attempts are divided in proportion to the members' posteriors.
            let members = group.members().map(|index| vertices[index].node);
            let posteriors = members.map(|node| (node, nodes[node as usize].previous_compromised_probability()));
            let total = posteriors.clone().map(|(_, posterior)| posterior).sum::<f64>() + EPSILON;
            attempts.extend(posteriors.map(|(node, posterior)| AttemptPosterior {
                from: Endpoint::Node(node),
                to,
                attempt_count: attempt_count * posterior / total,
                success_weight: success_weight * posterior / total,
            }));
        }
    }
}
