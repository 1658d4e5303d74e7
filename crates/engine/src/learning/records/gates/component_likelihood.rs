//! The probability that an attack compromises every node of a strongly connected component (SCC).
//!
//! This is a forward-backward pass over breadth-first propagation rounds. A state is a pair: the *predecessors*,
//! compromised before the latest round, and the *frontier*, compromised in it. Every node is compromised in some round,
//! so a history's probability is the product of each node's probability of being compromised in exactly its round.
//! There is no subtraction, so small probabilities keep their precision. `n` nodes have `3^n` states and `4^n`
//! transitions.

use crate::interrupt;

/// The maximum number of nodes in an SCC.
pub const MAX_SCC_SIZE: usize = 12;

/// A subset of the SCC's nodes.
type NodeMask = usize;

/// How the other nodes of the SCC compromise a member.
#[derive(Clone, Copy)]
pub enum PropagationRule {
    /// For each other node, the log-probability that all its attempts fail.
    Any([f64; MAX_SCC_SIZE]),
    /// It can be compromised only in the round after the last of these nodes.
    All(NodeMask),
}

#[derive(Clone, Copy)]
pub struct SccMember {
    /// The probability of compromise from outside the SCC.
    pub entry_probability: f64,
    /// A factor common to compromise in any later round.
    pub propagation_factor: f64,
    pub propagation: PropagationRule,
}

/// A member's posterior, given that the whole SCC is compromised. The arrays apply to [`PropagationRule::Any`].
#[derive(Clone, Copy, Default)]
pub struct MemberPosterior {
    pub entry_probability: f64,
    /// The probability that each node was compromised in an earlier round, and so made its attempts.
    pub attempt_probabilities: [f64; MAX_SCC_SIZE],
    /// The posterior probability that one attempt of each node succeeded, divided by its prior probability.
    pub success_ratios: [f64; MAX_SCC_SIZE],
}

/// The attack of a subset of nodes on one member, with its posterior weights.
#[derive(Clone, Copy, Default)]
struct SubsetAttack {
    failure_probability: f64,
    success_probability: f64,
    /// The posterior probability that exactly this subset was compromised before the member.
    predecessor_weight: f64,
    /// The posterior probability that this subset was the frontier of the round before the member's.
    frontier_weight: f64,
}

/// Scratch buffers that are reused across SCCs.
#[derive(Default)]
pub struct ComponentLikelihood {
    full_mask: NodeMask,
    /// Indexed by member and then by subset.
    attacks: Vec<SubsetAttack>,
    /// The offset of each predecessor set's states, which are ordered by frontier.
    state_offsets: Vec<usize>,
    /// The forward probability of each state, which the backward pass replaces by the backward probability.
    state_weights: Vec<f64>,
    transition_weights: Vec<f64>,
}

impl ComponentLikelihood {
    /// Returns the probability that all `members` are compromised and, unless it is 0, sets their `posteriors`.
    pub fn compute_likelihood(&mut self, members: &[SccMember], posteriors: &mut [MemberPosterior]) -> f64 {
        posteriors.fill(MemberPosterior::default());
        if let [single_member] = members {
            posteriors[0].entry_probability = 1.0;
            return single_member.entry_probability;
        }
        self.initialise_tables(members);
        let entry_probabilities = || members.iter().map(|member| member.entry_probability);
        let initial_weights = compute_subset_products(1.0, entry_probabilities(), &mut self.transition_weights);
        self.state_weights[..initial_weights.len()].copy_from_slice(initial_weights);
        let probability = self.run_forward_pass(members);
        if probability > 0.0 {
            self.run_backward_pass(members, probability);
            let weights =
                compute_subset_products(1.0 / probability, entry_probabilities(), &mut self.transition_weights);
            weights.iter_mut().zip(&self.state_weights).for_each(|(weight, backward)| *weight *= backward);
            sum_by_bit(weights, |member, sum| posteriors[member].entry_probability = sum.min(1.0));
            self.write_posteriors(posteriors);
        }
        probability
    }

    fn initialise_tables(&mut self, members: &[SccMember]) {
        let subset_count = 1 << members.len();
        self.full_mask = subset_count - 1;
        self.attacks.clear();
        for member in members {
            let offset = self.attacks.len();
            self.attacks
                .resize(offset + subset_count, SubsetAttack { failure_probability: 1.0, ..SubsetAttack::default() });
            let PropagationRule::Any(log_failure_probabilities) = member.propagation else { continue };
            for (node, log) in log_failure_probabilities[..members.len()].iter().enumerate() {
                let (failure, success) = (log.exp(), -log.exp_m1());
                let (without, with) = self.attacks[offset..].split_at_mut(1 << node);
                for (with, without) in with.iter_mut().zip(without) {
                    with.failure_probability = without.failure_probability * failure;
                    with.success_probability = without.success_probability + without.failure_probability * success;
                }
            }
        }
        self.state_offsets.clear();
        self.state_offsets.push(0);
        for set in 0..subset_count {
            self.state_offsets.push(self.state_offsets[set] + (subset_count >> set.count_ones()));
        }
        self.state_weights.clear();
        self.state_weights.resize(self.state_offsets[subset_count], 0.0);
        self.transition_weights.resize(subset_count, 0.0);
    }

    /// Fills `transition_weights` with `weight` times the probability of each next frontier, and returns their count.
    #[inline]
    fn compute_transition_weights(
        &mut self,
        members: &[SccMember],
        predecessors: NodeMask,
        frontier: NodeMask,
        weight: f64,
    ) -> usize {
        let compromised = predecessors | frontier;
        let compute_next_probability = |node: usize| {
            let (member, attacks) = (&members[node], &self.attacks[node << members.len()..]);
            let probability = match member.propagation {
                PropagationRule::Any(_) => {
                    attacks[predecessors].failure_probability * attacks[frontier].success_probability
                }
                PropagationRule::All(required) => f64::from(required & !compromised == 0 && required & frontier != 0),
            };
            member.propagation_factor * probability
        };
        let factors = iter_set_bits((self.full_mask ^ compromised) as u64).map(compute_next_probability);
        compute_subset_products(weight, factors, &mut self.transition_weights).len()
    }

    fn run_forward_pass(&mut self, members: &[SccMember]) -> f64 {
        let mut probability = 0.0;
        for predecessors in 0..self.full_mask {
            interrupt::unwind_if_cancelled();
            let frontiers = iter_nonempty_subsets(self.full_mask ^ predecessors);
            for (frontier, state) in frontiers.zip(self.state_offsets[predecessors] + 1..) {
                let (weight, compromised) = (self.state_weights[state], predecessors | frontier);
                if compromised == self.full_mask {
                    probability += weight;
                } else if weight > 0.0 {
                    let count = self.compute_transition_weights(members, predecessors, frontier, weight);
                    let next = &mut self.state_weights[self.state_offsets[compromised]..][..count];
                    next.iter_mut().zip(&self.transition_weights).for_each(|(next, weight)| *next += weight);
                }
            }
        }
        probability
    }

    fn run_backward_pass(&mut self, members: &[SccMember], probability: f64) {
        for predecessors in (0..=self.full_mask).rev() {
            // An empty frontier ends the attack.
            self.state_weights[self.state_offsets[predecessors]] = f64::from(predecessors == self.full_mask);
            let frontiers = iter_nonempty_subsets(self.full_mask ^ predecessors);
            for (frontier, state) in frontiers.zip(self.state_offsets[predecessors] + 1..) {
                let (weight, compromised) = (self.state_weights[state] / probability, predecessors | frontier);
                if weight == 0.0 {
                    continue;
                }
                let count = self.compute_transition_weights(members, predecessors, frontier, 1.0);
                let (weights, mut remaining_mask) =
                    (&mut self.transition_weights[..count], self.full_mask ^ compromised);
                let backward = &self.state_weights[self.state_offsets[compromised]..];
                weights.iter_mut().zip(backward).for_each(|(weight, backward)| *weight *= backward);
                self.state_weights[state] = sum_by_bit(weights, |_, sum| {
                    let node = remaining_mask.ilog2() as usize;
                    remaining_mask ^= 1 << node;
                    let attacks = &mut self.attacks[node << members.len()..];
                    attacks[compromised].predecessor_weight += weight * sum;
                    attacks[frontier].frontier_weight += weight * sum;
                });
            }
        }
    }

    fn write_posteriors(&mut self, posteriors: &mut [MemberPosterior]) {
        for (posterior, attacks) in posteriors.iter_mut().zip(self.attacks.chunks(self.full_mask + 1)) {
            let mut marginalise = |weight: fn(&SubsetAttack) -> f64, by_node: &mut [f64]| {
                self.transition_weights.iter_mut().zip(attacks).for_each(|(sum, attack)| *sum = weight(attack));
                sum_by_bit(&mut self.transition_weights, |node, sum| by_node[node] = sum);
            };
            marginalise(|attack| attack.predecessor_weight, &mut posterior.attempt_probabilities);
            let compute_success_ratio = |attack: &SubsetAttack| {
                if attack.success_probability > 0.0 { attack.frontier_weight / attack.success_probability } else { 0.0 }
            };
            marginalise(compute_success_ratio, &mut posterior.success_ratios);
        }
    }
}

/// The indices of the set bits, ascending.
pub fn iter_set_bits(mut set: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

/// The non-empty subsets of `set`, ascending.
fn iter_nonempty_subsets(set: NodeMask) -> impl Iterator<Item = NodeMask> {
    let next = move |subset: &NodeMask| Some(subset.wrapping_sub(set) & set).filter(|&next| next != 0);
    std::iter::successors(next(&0), next)
}

/// For every subset of `factors`, `weight` times their product.
#[inline]
fn compute_subset_products(weight: f64, factors: impl Iterator<Item = f64>, products: &mut [f64]) -> &mut [f64] {
    products[0] = weight;
    let mut len = 1;
    for factor in factors {
        let (without, with) = products.split_at_mut(len);
        with.iter_mut().zip(without).for_each(|(with, without)| *with = *without * factor);
        len *= 2;
    }
    &mut products[..len]
}

/// Calls `visit` with each bit, highest first, and the sum of the `values` whose index has that bit set.
/// Returns the total, and overwrites `values`.
#[inline]
fn sum_by_bit(mut values: &mut [f64], mut visit: impl FnMut(usize, f64)) -> f64 {
    for bit in (0..values.len().ilog2() as usize).rev() {
        let (without, with) = values.split_at_mut(1 << bit);
        without.iter_mut().zip(&*with).for_each(|(without, with)| *without += with);
        visit(bit, with.iter().sum());
        values = without;
    }
    values[0]
}
