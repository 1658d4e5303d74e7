//! The computations of one group factor within a step.

use super::counts::{self, Branch, CommonCause, FactorBelief, MemberPosterior};
use super::layout::GroupFactor;
use crate::detection::approximate::node::{
    ENTERED, EPSILON, NodeState, NodeStep, ONGOING, OutcomeWeights, STAYED_CLEAN, complement_hazard, noisy_or,
};
use crate::detection::evidence::LogProduct;
use crate::simd::Line;

/// Keeps a hazard far enough below 1 for [`remove_independent_cause`] to be well conditioned.
const MAX_HAZARD: f64 = 1.0 - 1e-9;

/// A factor's scratch state for one step.
#[derive(Debug, Default)]
pub(super) struct FactorStep {
    /// For each of the factor's `escape_probabilities`, the hazard from this factor under each hypothesis.
    pub hazards: Vec<Line>,
    pub vertices: Vec<VertexStep>,
    pub posterior: Line,
    member_posteriors: Vec<MemberPosterior>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct VertexStep {
    /// The probability of having been compromised, under each hypothesis.
    compromised: Line,
    /// The total hazard, under each hypothesis.
    pub hazard: Line,
    /// `hazard`, given the evidence on the other nodes of linked factors.
    pub posterior_hazard: Line,
    /// The hazard from this factor, averaged over its hypotheses.
    pub mean_hazard: f64,
    /// The hazard from all sources except this factor and linked factors.
    pub other_hazard: f64,
    /// The likelihood of each outcome, from the messages received so far.
    pub likelihood: OutcomeWeights,
    /// The probability of each outcome under the pairwise prior.
    predicted: OutcomeWeights,
    /// The probability of each outcome, given the evidence on the factor's other nodes.
    cavity_probabilities: OutcomeWeights,
}

impl VertexStep {
    /// The prior probability of each outcome under each hypothesis.
    #[inline(always)]
    pub fn compute_outcomes(&self, hazard: Line) -> [Line; 3] {
        let clean = 1.0 - self.compromised + EPSILON;
        [clean * (1.0 - hazard + EPSILON), clean * (hazard + EPSILON), self.compromised + EPSILON]
    }

    #[inline(always)]
    pub fn compute_evidence(&self, outcomes: [Line; 3]) -> Line {
        let [stayed_clean, entered, ongoing] = self.likelihood;
        outcomes[0] * stayed_clean + outcomes[1] * entered + outcomes[2] * ongoing + EPSILON * EPSILON
    }

    /// The posterior of each outcome under each hypothesis.
    #[inline(always)]
    pub fn compute_posterior(&self) -> [Line; 3] {
        let outcomes = self.compute_outcomes(self.posterior_hazard);
        let scale = Line::splat(1.0) / self.compute_evidence(outcomes);
        let [stayed_clean, entered, ongoing] = self.likelihood;
        [outcomes[0] * scale * stayed_clean, outcomes[1] * scale * entered, outcomes[2] * scale * ongoing]
    }
}

/// The inverse of noisy-OR: `total_probability` without the independent cause of `cause_probability`.
#[inline(always)]
pub(super) fn remove_independent_cause(total_probability: f64, cause_probability: f64) -> f64 {
    ((total_probability - cause_probability) / (1.0 - cause_probability)).clamp(0.0, 1.0)
}

#[inline(always)]
pub(super) fn noisy_or_lanes(a: Line, b: Line) -> Line {
    a + (1.0 - a) * b
}

impl GroupFactor {
    pub fn create_initial_belief(&self, nodes: &[NodeState]) -> FactorBelief {
        let mut posteriors = vec![MemberPosterior::default(); self.member_count];
        for (posterior, vertex) in posteriors.iter_mut().zip(&self.vertices) {
            posterior.entered = Line::splat(nodes[vertex.index].marginal[1]);
        }
        let zero = Line::default();
        let mut belief = FactorBelief { weights: zero, counts: zero, members: vec![zero; self.member_count] };
        belief.weights.0[0] = 1.0;
        counts::advance_hypotheses(&mut belief, &mut posteriors, CommonCause::NONE);
        belief
    }

    /// Adds this factor's mean hazard to the external hazard of each target.
    #[inline(always)]
    pub fn add_group_hazard(
        &self,
        belief: &FactorBelief,
        nodes: &[NodeState],
        step: &mut FactorStep,
        steps: &mut [NodeStep],
    ) {
        // A fractional count represents a mixture of the two adjacent integers.
        let compute_hazard = |escape: f64, count: f64| {
            noisy_or(1.0 - escape.powf(count.floor()), count.fract() * (1.0 - escape)).min(MAX_HAZARD)
        };
        step.hazards.clear();
        let escapes = self.escape_probabilities.iter();
        step.hazards.extend(escapes.map(|&escape| belief.counts.map(|count| compute_hazard(escape, count))));
        step.vertices.resize(self.vertices.len(), VertexStep::default());
        for (index, (vertex_step, vertex)) in step.vertices.iter_mut().zip(&self.vertices).enumerate() {
            vertex_step.compromised =
                belief.members.get(index).copied().unwrap_or(Line::splat(nodes[vertex.index].marginal[1]));
            let clean = (1.0 - vertex_step.compromised + EPSILON) * belief.weights;
            vertex_step.mean_hazard = (clean * step.hazards[vertex.escape_index]).sum() / clean.sum();
            let external_hazard = &mut steps[vertex.index].external_hazard;
            *external_hazard = noisy_or(*external_hazard, vertex_step.mean_hazard);
        }
    }

    /// Copies each node's local likelihood and prediction. `compute_hazard` returns a vertex's total prior hazard.
    #[inline(always)]
    pub fn collect_evidence(
        &self,
        nodes: &[NodeState],
        step: &mut FactorStep,
        steps: &[NodeStep],
        compute_hazard: impl Fn(usize) -> f64,
    ) {
        for (vertex_step, vertex) in step.vertices.iter_mut().zip(&self.vertices) {
            let (hazard, [clean, compromised]) = (compute_hazard(vertex.index), nodes[vertex.index].marginal);
            vertex_step.predicted =
                [clean * complement_hazard(hazard) + EPSILON, clean * hazard + EPSILON, compromised + EPSILON];
            vertex_step.other_hazard = remove_independent_cause(hazard, vertex_step.mean_hazard);
            vertex_step.likelihood = steps[vertex.index].likelihood;
        }
    }

    /// Sets each node's hazard, excluding linked factors.
    #[inline(always)]
    pub fn initialize_hazards(&self, step: &mut FactorStep) {
        for (vertex_step, vertex) in step.vertices.iter_mut().zip(&self.vertices) {
            vertex_step.hazard = noisy_or_lanes(step.hazards[vertex.escape_index], vertex_step.other_hazard.into());
            vertex_step.posterior_hazard = vertex_step.hazard;
        }
    }

    /// Reweights the hypotheses by the evidence on unlinked vertices, and multiplies `likelihood` by its probability.
    #[inline(always)]
    pub fn update_weights(&self, belief: &FactorBelief, step: &mut FactorStep, likelihood: &mut LogProduct) {
        step.posterior = belief.weights;
        for (vertex_step, _) in step.vertices.iter().zip(&self.vertices).filter(|(_, vertex)| !vertex.is_linked) {
            let outcomes = vertex_step.compute_outcomes(vertex_step.hazard);
            let weighted = step.posterior * vertex_step.compute_evidence(outcomes);
            let total = weighted.sum();
            likelihood.multiply_by(total);
            step.posterior = weighted * (1.0 / total) + belief.weights * 1e-100;
        }
    }

    /// Multiplies each node's likelihood by the message from the factor's other nodes. Multiplies `local_likelihood` by
    /// the normalisers that the pairwise sweep will count again.
    #[inline(always)]
    pub fn send_messages(&self, step: &mut FactorStep, steps: &mut [NodeStep], local_likelihood: &mut LogProduct) {
        for (vertex_step, vertex) in step.vertices.iter_mut().zip(&self.vertices).filter(|(_, v)| !v.is_linked) {
            let outcomes = vertex_step.compute_outcomes(vertex_step.posterior_hazard);
            let cavity_weights = step.posterior / vertex_step.compute_evidence(outcomes);
            let scale = 1.0 / cavity_weights.sum();
            local_likelihood.multiply_by(scale);
            for (outcome, probabilities) in outcomes.into_iter().enumerate() {
                let cavity_probability = (cavity_weights * probabilities).sum() * scale;
                vertex_step.cavity_probabilities[outcome] = cavity_probability;
                steps[vertex.index].likelihood[outcome] *= cavity_probability / vertex_step.predicted[outcome];
            }
        }
    }

    /// Replaces each node's likelihood by its posterior divided by the factor's cavity distribution.
    #[inline(always)]
    pub fn collect_posteriors(&self, step: &mut FactorStep, steps: &[NodeStep]) {
        for (vertex_step, vertex) in step.vertices.iter_mut().zip(&self.vertices).filter(|(_, v)| !v.is_linked) {
            let (posterior, cavity) = (steps[vertex.index].posterior, vertex_step.cavity_probabilities);
            let stayed_clean = posterior[STAYED_CLEAN] / cavity[STAYED_CLEAN];
            let (entered, ongoing) = (posterior[ENTERED] / cavity[ENTERED], posterior[ONGOING] / cavity[ONGOING]);
            let scale = 1.0 / (stayed_clean + entered + ongoing);
            vertex_step.likelihood = [stayed_clean * scale, entered * scale, ongoing * scale];
        }
    }

    /// Advances the factor by one step. Returns the branches from its previous hypotheses to the new ones.
    #[inline(always)]
    pub fn advance_belief(
        &self,
        belief: &mut FactorBelief,
        step: &mut FactorStep,
        common_cause: CommonCause,
        steps: &[NodeStep],
    ) -> Vec<Branch> {
        step.member_posteriors.clear();
        for (vertex_step, vertex) in step.vertices.iter().zip(&self.vertices[..self.member_count]) {
            let [_, entered, ongoing] = vertex_step.compute_posterior();
            let [[_, entry_survival], [_, survival]] = steps[vertex.index].end_state_probabilities;
            step.member_posteriors.push(MemberPosterior { ongoing, survival, entered: entered * entry_survival });
        }
        belief.weights = step.posterior;
        counts::advance_hypotheses(belief, &mut step.member_posteriors, common_cause)
    }
}
