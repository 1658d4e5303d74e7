//! Edges from large groups, at a cost linear in the number of members instead of the number of pairs.
//!
//! Such an edge depends only on how many members are compromised. A [`factor`] keeps eight hypotheses about that count,
//! one per SIMD lane, each with a weight and a probability for every member. A step reweights them by the evidence on
//! members and targets, and [`counts`] advances them. Factors that attack each other have [`links`].

mod counts;
mod factor;
pub(super) mod implied;
mod layout;
mod links;

use serde::{Deserialize, Serialize};

use self::counts::{CommonCause, FactorBelief};
use self::factor::FactorStep;
use self::layout::{GroupFactor, ImpliedGroup, NonTreeLink, TreeLink};
pub(crate) use self::layout::{flag_group_edges, uses_group_factor};
use self::links::{JointTable, LinkStep, build_independent_table};
use super::message_graph::VertexIndex;
use super::messages::{PriorBelief, compute_prior_hazard};
use super::node::{EPSILON, NodeState, NodeStep, is_probability};
use crate::detection::dynamics::Dynamics;
use crate::detection::evidence::LogProduct;
use crate::simd::{Level, dispatch};

/// Above this, a node's own marginal is more precise than the factor's.
const MAX_FACTOR_MARGINAL: f64 = 0.999;

#[derive(Debug)]
pub(super) struct GroupFactors {
    factors: Vec<GroupFactor>,
    links: Vec<TreeLink>,
    non_tree_links: Vec<NonTreeLink>,
    simd_level: Level,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct GroupFactorsBelief {
    factors: Vec<FactorBelief>,
    joints: Vec<JointTable>,
}

#[derive(Debug, Default)]
pub(super) struct GroupFactorsStep {
    factors: Vec<FactorStep>,
    links: Vec<LinkStep>,
}

/// The attempts of one group on one target.
pub(super) struct GroupAttempts<'a> {
    factor: &'a GroupFactor,
    pub target: usize,
    /// The expected number of compromised members, jointly with each of: the target stays clean; it has an entry; and
    /// it has an entry, divided by the hazard.
    pub expected_attacker_counts: [f64; 3],
}

impl GroupAttempts<'_> {
    /// The model's group, or `None` for an implied group.
    pub fn group(&self) -> Option<u32> {
        self.factor.group
    }

    pub fn members(&self) -> impl Iterator<Item = usize> + Clone {
        self.factor.vertices[..self.factor.member_count].iter().map(|vertex| vertex.index)
    }
}

impl GroupFactors {
    pub fn new(
        dynamics: &Dynamics,
        is_group_edge: &[bool],
        implied: &[ImpliedGroup],
        vertex_indices: &[VertexIndex],
    ) -> Self {
        let mut factors = layout::build_factors(dynamics, is_group_edge, implied, vertex_indices);
        let (links, non_tree_links) = layout::build_links(&mut factors);
        Self { factors, links, non_tree_links, simd_level: Level::new() }
    }

    /// The total number of members and targets over all factors.
    pub fn count_vertices(&self) -> usize {
        self.factors.iter().map(|factor| factor.vertices.len()).sum()
    }

    pub fn create_initial_belief(&self, nodes: &[NodeState]) -> GroupFactorsBelief {
        let factors: Vec<_> = self.factors.iter().map(|factor| factor.create_initial_belief(nodes)).collect();
        let create_joint = |link: &TreeLink| build_independent_table(link.factors.map(|index| factors[index].weights));
        GroupFactorsBelief { joints: self.links.iter().map(create_joint).collect(), factors }
    }

    /// Adds the factors' hazards and messages to `steps`. Returns their contribution to the step's log-likelihood.
    pub fn send_messages(
        &self,
        belief: &GroupFactorsBelief,
        prior: PriorBelief,
        step: &mut GroupFactorsStep,
        steps: &mut [NodeStep],
    ) -> f64 {
        if self.factors.is_empty() {
            return 0.0;
        }
        step.factors.resize_with(self.factors.len(), FactorStep::default);
        step.links.resize(self.links.len(), LinkStep::default());
        dispatch!(self.simd_level, _ => {
            for ((factor, belief), factor_step) in self.factors.iter().zip(&belief.factors).zip(&mut step.factors) {
                factor.add_group_hazard(belief, prior.nodes, factor_step, steps);
            }
            for (factor, factor_step) in self.factors.iter().zip(&mut step.factors) {
                let compute_hazard = |vertex| compute_prior_hazard(prior, vertex, steps[vertex].external_hazard);
                factor.collect_evidence(prior.nodes, factor_step, steps, compute_hazard);
            }
        });
        self.links.iter().for_each(|link| link.remove_mean_hazards(&mut step.factors));
        self.non_tree_links.iter().for_each(|non_tree_link| non_tree_link.remove_mean_hazards(&mut step.factors));
        let (joint_likelihood, mut local_likelihood) = (self.update_weights(belief, step), LogProduct::ONE);
        dispatch!(self.simd_level, _ => {
            for (factor, factor_step) in self.factors.iter().zip(&mut step.factors) {
                factor.send_messages(factor_step, steps, &mut local_likelihood);
            }
        });
        joint_likelihood.ln() - local_likelihood.ln()
    }

    /// Reweights the hypotheses by the nodes' final posteriors in `steps`.
    pub fn collect_posteriors(&self, belief: &GroupFactorsBelief, step: &mut GroupFactorsStep, steps: &[NodeStep]) {
        for (factor, factor_step) in self.factors.iter().zip(&mut step.factors) {
            factor.collect_posteriors(factor_step, steps);
        }
        self.update_weights(belief, step);
    }

    fn update_weights(&self, belief: &GroupFactorsBelief, step: &mut GroupFactorsStep) -> LogProduct {
        let GroupFactorsStep { factors, links } = step;
        let mut likelihood = LogProduct::ONE;
        dispatch!(self.simd_level, _ => {
            for (factor, factor_step) in self.factors.iter().zip(factors.iter_mut()) {
                factor.initialize_hazards(factor_step);
            }
            for non_tree_link in &self.non_tree_links {
                non_tree_link.add_hazards(&self.factors, &belief.joints, factors);
            }
            for (link, joint) in self.links.iter().zip(&belief.joints) {
                link.add_hazards(&self.factors, joint, factors);
            }
            for ((factor, belief), factor_step) in self.factors.iter().zip(&belief.factors).zip(factors.iter_mut()) {
                factor.update_weights(belief, factor_step, &mut likelihood);
            }
            for ((link, joint), link_step) in self.links.iter().zip(&belief.joints).zip(links.iter_mut()).rev() {
                link.send_upward_message(&self.factors, joint, link_step, factors, &mut likelihood);
            }
            for ((link, joint), link_step) in self.links.iter().zip(&belief.joints).zip(links.iter_mut()) {
                link.send_downward_message(&self.factors, joint, link_step, factors);
            }
        });
        likelihood
    }

    /// Advances the factors by one step, and overwrites their members' marginals in `next_states`. A factor represents
    /// explaining away among its members, which the messages do not.
    pub fn advance_belief(
        &self,
        belief: &mut GroupFactorsBelief,
        step: &mut GroupFactorsStep,
        steps: &[NodeStep],
        next_states: &mut [NodeState],
    ) {
        let (mut causes, mut branches) = (vec![CommonCause::NONE; self.factors.len()], Vec::new());
        for (link, link_step) in self.links.iter().zip(&step.links) {
            (0..2).for_each(|side| link_step.add_common_cause(side, &mut causes[link.factors[side]]));
        }
        dispatch!(self.simd_level, _ => {
            let inputs = self.factors.iter().zip(&mut belief.factors).zip(&mut step.factors).zip(causes);
            for (((factor, belief), factor_step), common_cause) in inputs {
                branches.push(factor.advance_belief(belief, factor_step, common_cause, steps));
                for (vertex, &probabilities) in factor.vertices.iter().zip(&belief.members) {
                    let marginal = &mut next_states[vertex.index].marginal;
                    if marginal[1] > 0.0 && marginal[1] < MAX_FACTOR_MARGINAL {
                        let compromised = (probabilities * belief.weights).sum().clamp(EPSILON, MAX_FACTOR_MARGINAL);
                        *marginal = [1.0 - compromised, compromised];
                    }
                }
            }
        });
        for ((link, joint), link_step) in self.links.iter().zip(&mut belief.joints).zip(&step.links) {
            let weights = link.factors.map(|factor| belief.factors[factor].weights);
            *joint = link_step.compute_next_joint(link.factors.map(|factor| &branches[factor][..]), weights);
        }
    }

    /// The attempts of every factor on each of its targets. Call it after [`Self::collect_posteriors`].
    pub fn compute_attempts<'a>(
        &'a self,
        belief: &'a GroupFactorsBelief,
        step: &'a GroupFactorsStep,
    ) -> impl Iterator<Item = GroupAttempts<'a>> + 'a {
        self.factors.iter().zip(&belief.factors).zip(&step.factors).flat_map(|((factor, belief), step)| {
            let vertices = factor.vertices.iter().zip(&step.vertices);
            let targets = vertices.filter(|(vertex, _)| factor.escape_probabilities[vertex.escape_index] < 1.0);
            targets.map(move |(vertex, vertex_step)| {
                let [stayed_clean, entered, _] = vertex_step.compute_posterior();
                let outcomes = [stayed_clean, entered, entered / (vertex_step.posterior_hazard + EPSILON)];
                let expected_attacker_counts = outcomes.map(|outcome| (step.posterior * belief.counts * outcome).sum());
                GroupAttempts { factor, target: vertex.index, expected_attacker_counts }
            })
        })
    }

    pub fn is_valid_belief(&self, belief: &GroupFactorsBelief) -> bool {
        let is_compatible = |(belief, factor): (&FactorBelief, &GroupFactor)| {
            let count_range = 0.0..=factor.member_count as f64 + 1.0;
            let has_valid_counts = belief.counts.0.iter().all(|count| count_range.contains(count));
            belief.members.len() == factor.member_count && has_valid_counts && belief.weights.sum() > 0.0
        };
        let lines = belief.factors.iter().flat_map(|factor| factor.members.iter().chain([&factor.weights]));
        (belief.factors.len(), belief.joints.len()) == (self.factors.len(), self.links.len())
            && belief.factors.iter().zip(&self.factors).all(is_compatible)
            && lines.chain(belief.joints.iter().flatten()).flat_map(|line| line.0).all(is_probability)
    }
}
