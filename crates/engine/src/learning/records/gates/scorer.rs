//! The per-node likelihood terms and expected counts of a complete record.

use super::component_likelihood::{
    ComponentLikelihood, MAX_SCC_SIZE, MemberPosterior, PropagationRule, SccMember, iter_set_bits,
};
use super::compromised_subgraph::CompromisedSubgraph;
use super::family::{FAILURE, GateFamily, GateInput, SUCCESS};
use crate::model::Gate;

/// Scores records under one parameter vector.
pub struct GateScorer<'a> {
    gates: &'a GateFamily,
    values: &'a [f64],
    log_values: Vec<f64>,
    subgraph: CompromisedSubgraph,
    scc_likelihood: ComponentLikelihood,
    members: Vec<SccMember>,
    posteriors: Vec<MemberPosterior>,
}

impl<'a> GateScorer<'a> {
    pub fn new(gates: &'a GateFamily, values: &'a [f64]) -> Self {
        let log = |value: f64, other: f64| if other < 1e-4 { (-other).ln_1p() } else { value.ln() };
        let log_values = values.chunks(2).flat_map(|row| [log(row[0], row[1]), log(row[1], row[0])]).collect();
        let (subgraph, scc_likelihood, members, posteriors) = Default::default();
        Self { gates, values, log_values, subgraph, scc_likelihood, members, posteriors }
    }

    /// Adds `weight` times the record's expected counts, and returns its log-probability.
    pub fn score_record(&mut self, record: &[u16], weight: f64, counts: &mut [f64]) -> f64 {
        let mut log_probability = 0.0;
        self.score_terms(record, weight, counts, |_, term| log_probability += term);
        log_probability
    }

    /// The first member whose state has probability 0.
    pub fn find_impossible_member(&mut self, record: &[u16]) -> Option<usize> {
        let mut impossible_member = None;
        self.score_terms(record, 0.0, &mut vec![0.0; self.values.len()], |member, term| {
            impossible_member = impossible_member.or(term.is_infinite().then_some(member));
        });
        impossible_member
    }

    /// Calls `visit` with each clean member and the first member of each SCC, and the logarithm of its term.
    fn score_terms(&mut self, record: &[u16], weight: f64, counts: &mut [f64], mut visit: impl FnMut(usize, f64)) {
        self.subgraph.load_record(self.gates, record);
        for member in (0..self.gates.kinds.len()).filter(|&member| record[member] != 1) {
            visit(member, self.score_clean_member(member, weight, counts));
        }
        for index in 0..self.subgraph.scc_masks.len() {
            let (scc_mask, mut members) = (self.subgraph.scc_masks[index], std::mem::take(&mut self.members));
            members.clear();
            members.extend(iter_set_bits(scc_mask).map(|bit| self.build_scc_member(bit, scc_mask)));
            self.posteriors.resize(members.len(), MemberPosterior::default());
            let first_member = self.subgraph.members[scc_mask.trailing_zeros() as usize];
            visit(first_member as usize, self.scc_likelihood.compute_likelihood(&members, &mut self.posteriors).ln());
            for ((bit, member), posterior) in iter_set_bits(scc_mask).zip(&members).zip(&self.posteriors) {
                self.visit_compromised_counts(bit, scc_mask, member, posterior, |index, trials, successes| {
                    counts[index + SUCCESS] += weight * successes;
                    counts[index + FAILURE] += weight * (trials - successes).max(0.0);
                });
            }
            self.members = members;
        }
    }

    /// The log-probability that all attempts from outside `excluded_mask` end in `outcome`.
    fn sum_log_probabilities(&self, inputs: &[GateInput], excluded_mask: u64, outcome: usize) -> f64 {
        let attempts = self.subgraph.iter_attempts(inputs, excluded_mask);
        attempts.map(|(index, count)| count * self.log_values[index + outcome]).sum()
    }

    fn score_clean_member(&self, member: usize, weight: f64, counts: &mut [f64]) -> f64 {
        let (inputs, external_index) = (&self.gates.inputs[member as u32], 2 * member);
        counts[external_index + FAILURE] += weight;
        let edge_attempts = self.subgraph.iter_attempts(inputs, 0);
        let log_survival = match self.gates.kinds[member] {
            Gate::Or => {
                edge_attempts.for_each(|(index, count)| counts[index + FAILURE] += weight * count);
                self.sum_log_probabilities(inputs, 0, FAILURE)
            }
            Gate::And if self.subgraph.has_all_attackers(inputs, 0) => {
                let any_failure_probability = -self.sum_log_probabilities(inputs, 0, SUCCESS).exp_m1();
                for (index, count) in edge_attempts {
                    let failure =
                        compute_conditional_probability(self.values[index + FAILURE], any_failure_probability);
                    counts[index + FAILURE] += weight * count * failure;
                    counts[index + SUCCESS] += weight * count * (1.0 - failure);
                }
                any_failure_probability.ln()
            }
            Gate::And => 0.0,
        };
        self.log_values[external_index + FAILURE] + log_survival
    }

    /// The index within the SCC of each other member that attacks along `input`.
    fn iter_scc_attackers(&self, input: &GateInput, bit: usize, scc_mask: u64) -> impl Iterator<Item = usize> {
        let attackers = iter_set_bits(self.subgraph.get_source_mask(input) & scc_mask & !(1 << bit));
        attackers.map(move |attacker| (scc_mask & ((1 << attacker) - 1)).count_ones() as usize)
    }

    fn build_scc_member(&self, bit: usize, scc_mask: u64) -> SccMember {
        let member = self.subgraph.members[bit];
        let (inputs, external_index) = (&self.gates.inputs[member], 2 * member as usize);
        let log_no_external = self.log_values[external_index + FAILURE];
        if self.gates.kinds[member as usize] == Gate::Or {
            let mut log_failures = [0.0; MAX_SCC_SIZE];
            for input in inputs {
                let log = self.log_values[input.parameter_index as usize + FAILURE];
                self.iter_scc_attackers(input, bit, scc_mask).for_each(|attacker| log_failures[attacker] += log);
            }
            let log_survival = log_no_external + self.sum_log_probabilities(inputs, scc_mask, FAILURE);
            let (entry_probability, propagation_factor) = (-log_survival.exp_m1(), log_survival.exp());
            return SccMember {
                entry_probability,
                propagation_factor,
                propagation: PropagationRule::Any(log_failures),
            };
        }
        let edge_probability = match self.subgraph.has_all_attackers(inputs, 1 << bit) {
            true => (log_no_external + self.sum_log_probabilities(inputs, 1 << bit, SUCCESS)).exp(),
            false => 0.0,
        };
        let attackers = inputs.iter().flat_map(|input| self.iter_scc_attackers(input, bit, scc_mask));
        let required = attackers.fold(0, |set, attacker| set | 1 << attacker);
        let entry_probability =
            self.values[external_index + SUCCESS] + if required == 0 { edge_probability } else { 0.0 };
        let propagation = PropagationRule::All(required);
        SccMember { entry_probability, propagation_factor: edge_probability, propagation }
    }

    /// Calls `add_counts` with a parameter index and its expected trials and successes, for one compromised member.
    fn visit_compromised_counts(
        &self,
        bit: usize,
        scc_mask: u64,
        &SccMember { entry_probability, .. }: &SccMember,
        posterior: &MemberPosterior,
        mut add_counts: impl FnMut(usize, f64, f64),
    ) {
        let member = self.subgraph.members[bit];
        let (inputs, external_index) = (&self.gates.inputs[member], 2 * member as usize);
        let compute_entry_successes = |index: usize| {
            posterior.entry_probability
                * compute_conditional_probability(self.values[index + SUCCESS], entry_probability)
        };
        add_counts(external_index, 1.0, compute_entry_successes(external_index));
        if self.gates.kinds[member as usize] == Gate::And {
            let edge_probability = 1.0 - compute_entry_successes(external_index);
            for (index, count) in self.subgraph.iter_attempts(inputs, 1 << bit) {
                add_counts(index, edge_probability * count, edge_probability * count);
            }
            return;
        }
        for (index, count) in self.subgraph.iter_attempts(inputs, scc_mask) {
            add_counts(index, count, count * compute_entry_successes(index));
        }
        for input in inputs {
            let index = input.parameter_index as usize;
            for attacker in self.iter_scc_attackers(input, bit, scc_mask) {
                let successes = posterior.success_ratios[attacker] * self.values[index + SUCCESS];
                add_counts(index, posterior.attempt_probabilities[attacker], successes);
            }
        }
    }
}

/// P(event | condition), for an event that implies the condition.
fn compute_conditional_probability(event_probability: f64, condition_probability: f64) -> f64 {
    if condition_probability > 0.0 { (event_probability / condition_probability).min(1.0) } else { 0.0 }
}
