//! The test oracle: the published filter, which sums over every pair of joint states.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::{Likelihood, NodeEvidence};
use crate::model::{Gate, Model};

pub(crate) struct DenseFilter<'a> {
    model: &'a Model,
    pub belief: Vec<f64>,
    pub log_likelihood: f64,
}

/// For each node, P(compromised after the transition and before reimaging | `state`).
pub(crate) fn compute_compromise_probabilities(model: &Model, state: usize) -> Vec<f64> {
    let mut attempts = vec![Vec::new(); model.nodes.len()];
    for link in model.iter_links() {
        let probability = model.compute_step_probability(model.edges[link.edge as usize].probability);
        attempts[link.to as usize].push(probability * (state >> link.from & 1) as f64);
    }
    let compute_probability = |(index, attempts): (usize, &Vec<f64>)| {
        let node = &model.nodes[index];
        let internal = match node.gate {
            Gate::And if !attempts.is_empty() => attempts.iter().product(),
            _ => 1.0 - attempts.iter().map(|p| 1.0 - p).product::<f64>(),
        };
        let external = model.compute_step_probability(node.external);
        if state >> index & 1 == 1 { 1.0 } else { external + (1.0 - external) * internal }
    };
    attempts.iter().enumerate().map(compute_probability).collect()
}

/// The product distribution over joint states, given each node's weights for clean and compromised.
fn compute_joint_distribution(pairs: impl Iterator<Item = (f64, f64)>) -> Vec<f64> {
    pairs.fold(vec![1.0], |row, (clean, compromised)| {
        row.iter().map(|p| p * clean).chain(row.iter().map(|p| p * compromised)).collect()
    })
}

/// For each next state, P(that state and the observations | `state`).
pub(crate) fn compute_transition_row(model: &Model, state: usize, evidence: &[NodeEvidence]) -> Vec<f64> {
    let probabilities = compute_compromise_probabilities(model, state);
    compute_joint_distribution(evidence.iter().enumerate().map(|(node, evidence)| {
        let (probability, likelihood) = (probabilities[node] * evidence.survival_probability, evidence.likelihood);
        let if_compromised = if state >> node & 1 == 1 { likelihood.ongoing } else { likelihood.entry };
        ((1.0 - probability) * likelihood.clean, probability * if_compromised)
    }))
}

impl<'a> DenseFilter<'a> {
    pub fn new(model: &'a Model) -> Self {
        let priors = (0..model.nodes.len() as u32).map(|node| model.node_prior(node));
        let belief = compute_joint_distribution(priors.map(|prior| (1.0 - prior, prior)));
        Self { model, belief, log_likelihood: 0.0 }
    }

    /// Returns false if the evidence is impossible.
    pub fn step(&mut self, evidence: &[NodeEvidence]) -> bool {
        let mut next = vec![0.0; self.belief.len()];
        for (state, mass) in self.belief.iter().enumerate().filter(|&(_, &mass)| mass > 0.0) {
            let row = compute_transition_row(self.model, state, evidence);
            next.iter_mut().zip(row).for_each(|(sum, p)| *sum += mass * p);
        }
        let total: f64 = next.iter().sum();
        self.log_likelihood += total.ln();
        self.belief = next.iter().map(|mass| mass / total).collect();
        total > 0.0
    }

    pub fn compute_marginals(&self) -> Vec<f64> {
        let compute_marginal =
            |node| self.belief.iter().enumerate().map(|(state, p)| p * (state >> node & 1) as f64).sum();
        (0..self.model.nodes.len()).map(compute_marginal).collect()
    }
}

/// Random reimaging and likelihoods, some of which are zero.
pub(crate) fn generate_random_evidence(model: &Model, rng: &mut Xoshiro256PlusPlus) -> Vec<NodeEvidence> {
    let generate_node_evidence = |node| {
        let survival_probability = if rng.random_bool(0.25) { model.node_reimage_failure(node) } else { 1.0 };
        let mut sample = || if rng.random_bool(0.04) { 0.0 } else { rng.random_range(0.05..1.0) };
        let likelihood = Likelihood { clean: sample(), entry: sample(), ongoing: sample() };
        let likelihood = if rng.random_bool(0.3) { Likelihood::NEUTRAL } else { likelihood };
        NodeEvidence { survival_probability, likelihood }
    };
    (0..model.nodes.len() as u32).map(generate_node_evidence).collect()
}
