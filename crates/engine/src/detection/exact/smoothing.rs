//! The backward pass of the exact filter.
//!
//! A step is recomputed one node at a time, storing the belief before each update. The backward message, which is the
//! likelihood of all later evidence, is propagated through the transposed maps. Its product with the stored beliefs is
//! the posterior of each transition.

use super::hazard::{BitNode, compute_entry_probabilities};
use super::order::Task;
use super::{ExactBelief, ExactPlan};
use crate::detection::{AttemptPosterior, NodeEvidence, TransitionPosterior, TransitionPosteriors};
use crate::model::{Endpoint, Gate};

/// One pass over the array of states. A deferred update appends its entries to the array, as in a tile.
#[derive(Debug)]
struct Operation {
    bit: usize,
    /// Whether the pass separates the node's entries, and whether it applies reimaging and observations. An ordinary
    /// update does both; a deferred one splits first and merges last.
    is_split: bool,
    is_merge: bool,
    /// The length of the array without this node's entries.
    len: usize,
    /// For each state in which the node is clean, the bit pattern of its compromised parents.
    patterns: Vec<u32>,
}

/// The backward pass over one component. It starts after the last step.
#[derive(Debug)]
pub(crate) struct ExactSmoother<'a> {
    plan: &'a ExactPlan,
    operations: Vec<Operation>,
    /// By bit, then by pattern: the probabilities of an entry and of none.
    hazards: Vec<Vec<[f64; 2]>>,
    /// The array before each operation, and after the last.
    forward_arrays: Vec<Vec<f64>>,
    /// The likelihood of all later evidence, for each state.
    backward_message: Vec<f64>,
    /// By bit, then by pattern: the posteriors of an entry and of none, divided by `hazards`.
    pattern_weights: Vec<Vec<[f64; 2]>>,
}

fn compile_operations(nodes: &[BitNode], tasks: &[Task], states: &[u64], operations: &mut Vec<Operation>) {
    for task in tasks {
        let (bit, len) = (task.node() as usize, states.len());
        let clean = states.iter().copied().filter(|state| state >> bit & 1 == 0);
        let pattern = |state: u64| {
            nodes[bit].parents.iter().rev().fold(0, |pattern, &(parent, _)| pattern << 1 | (state >> parent & 1) as u32)
        };
        let patterns = clean.clone().map(pattern).collect();
        operations.push(Operation { bit, is_split: true, is_merge: matches!(task, Task::Update(_)), len, patterns });
        if let Task::Defer(_, inner) = task {
            compile_operations(nodes, inner, &states.iter().copied().chain(clean).collect::<Vec<_>>(), operations);
            operations.push(Operation { bit, is_split: false, is_merge: true, len, patterns: Vec::new() });
        }
    }
}

impl Operation {
    /// Calls `visit(pair_index, clean, compromised)` for each pair of states that differ only in the node's bit.
    #[inline(always)]
    fn for_each_pair(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let low_bits = (1 << self.bit) - 1;
        for pair in 0..self.len / 2 {
            let clean = (pair & !low_bits) << 1 | pair & low_bits;
            visit(pair, clean, clean | 1 << self.bit);
        }
    }
}

/// The weights of ending [clean, compromised] for a node that stayed clean, had an entry or was already compromised.
fn compute_end_weights(&NodeEvidence { survival_probability: survival, likelihood }: &NodeEvidence) -> [[f64; 2]; 3] {
    let (scale, cleaned) = (1.0 / likelihood.clean.max(likelihood.entry).max(likelihood.ongoing), 1.0 - survival);
    let end_weights = [
        [likelihood.clean, 0.0],
        [cleaned * likelihood.clean, survival * likelihood.entry],
        [cleaned * likelihood.clean, survival * likelihood.ongoing],
    ];
    end_weights.map(|end_weights| end_weights.map(|weight| weight * scale))
}

impl ExactPlan {
    /// The memory that the backward pass needs.
    pub fn estimate_smoothing_bytes(&self) -> f64 {
        self.belief_bytes() * (1.5 * self.pass_count + 3.0)
    }

    pub fn create_smoother(&self) -> ExactSmoother<'_> {
        let (mut operations, state_count) = (Vec::new(), 1usize << self.nodes.len());
        compile_operations(&self.bit_nodes, &self.tasks, &(0..state_count as u64).collect::<Vec<_>>(), &mut operations);
        let tabulate_hazards = |node: &BitNode| -> Vec<_> {
            (0..1 << node.parents.len()).map(|pattern| compute_entry_probabilities(node, pattern)).collect()
        };
        let hazards: Vec<_> = self.bit_nodes.iter().map(tabulate_hazards).collect();
        let output_lengths = operations.iter().map(|op| if op.is_merge { op.len } else { op.len / 2 * 3 });
        let forward_arrays = std::iter::once(state_count).chain(output_lengths).map(|len| vec![0.0; len]).collect();
        let (pattern_weights, backward_message) = (hazards.clone(), vec![1.0; state_count]);
        ExactSmoother { plan: self, operations, hazards, forward_arrays, backward_message, pattern_weights }
    }
}

impl ExactSmoother<'_> {
    /// Moves one step back. Sets this component's nodes in `output`, and appends its attempts.
    pub fn smooth_step(&mut self, prior: &ExactBelief, evidence: &[NodeEvidence], output: &mut TransitionPosteriors) {
        let plan = self.plan;
        let end_weights = Vec::from_iter(plan.nodes.iter().map(|&node| compute_end_weights(&evidence[node as usize])));
        // The large scale prevents underflow on improbable evidence, as in the forward pass.
        for (scaled_mass, mass) in self.forward_arrays[0].iter_mut().zip(prior.masses.values()) {
            *scaled_mass = mass / prior.total * 1e250;
        }
        self.replay_forward(&end_weights);
        let masses = &self.forward_arrays[self.operations.len()];
        let total: f64 = masses.iter().zip(&self.backward_message).map(|(mass, likelihood)| mass * likelihood).sum();
        self.backward_message.iter_mut().for_each(|likelihood| *likelihood /= total);
        self.pattern_weights.iter_mut().for_each(|pattern_weight| pattern_weight.fill([0.0; 2]));
        for index in (0..self.operations.len()).rev() {
            let bit = self.operations[index].bit;
            self.propagate_backward(index, end_weights[bit], &mut output.nodes[plan.nodes[bit] as usize]);
        }
        // Normalise over states of positive mass only, so that impossible states cannot make these underflow.
        let possible_states = self.backward_message.iter().zip(&self.forward_arrays[0]).filter(|&(_, &m)| m > 0.0);
        let max_likelihood = possible_states.map(|(&likelihood, _)| likelihood).fold(0.0, f64::max);
        self.backward_message.iter_mut().for_each(|likelihood| *likelihood = (*likelihood / max_likelihood).min(1.0));
        (0..plan.nodes.len()).for_each(|bit| self.write_posteriors(bit, output));
    }

    fn replay_forward(&mut self, end_weights: &[[[f64; 2]; 3]]) {
        for (index, operation) in self.operations.iter().enumerate() {
            let [input, output] = self.forward_arrays.get_disjoint_mut([index, index + 1]).expect("indices are valid");
            let (hazards, weights) = (&self.hazards[operation.bit], end_weights[operation.bit]);
            operation.for_each_pair(|pair, clean, compromised| {
                let [entered, stayed_clean] = match operation.is_split {
                    true => hazards[operation.patterns[pair] as usize].map(|probability| probability * input[clean]),
                    false => [input[operation.len + pair], input[clean]],
                };
                if operation.is_merge {
                    output[clean] =
                        stayed_clean * weights[0][0] + entered * weights[1][0] + input[compromised] * weights[2][0];
                    output[compromised] = entered * weights[1][1] + input[compromised] * weights[2][1];
                } else {
                    (output[clean], output[compromised], output[operation.len + pair]) =
                        (stayed_clean, input[compromised], entered);
                }
            });
        }
    }

    fn propagate_backward(&mut self, index: usize, end_weights: [[f64; 2]; 3], transition: &mut TransitionPosterior) {
        let (operation, input) = (&self.operations[index], &self.forward_arrays[index]);
        let backward_message = &mut self.backward_message;
        let (hazards, pattern_weights) = (&self.hazards[operation.bit], &mut self.pattern_weights[operation.bit]);
        backward_message.resize(backward_message.len().max(input.len()), 0.0);
        let mut sums = TransitionPosterior::default();
        operation.for_each_pair(|pair, clean, compromised| {
            let [entry, no_entry] =
                if operation.is_split { hazards[operation.patterns[pair] as usize] } else { [0.0; 2] };
            let backward_weights = [backward_message[clean], backward_message[compromised]];
            let [stayed_clean, entered, ongoing] = if operation.is_merge {
                let [entering, staying] = [end_weights[1], end_weights[2]]
                    .map(|end_weights| [end_weights[0] * backward_weights[0], end_weights[1] * backward_weights[1]]);
                let entered = if operation.is_split { input[clean] * entry } else { input[operation.len + pair] };
                for end in 0..2 {
                    sums.entered[end] += entered * entering[end];
                    sums.ongoing[end] += input[compromised] * staying[end];
                }
                [end_weights[0][0] * backward_weights[0], entering[0] + entering[1], staying[0] + staying[1]]
            } else {
                [backward_weights[0], backward_message[operation.len + pair], backward_weights[1]]
            };
            if operation.is_split {
                let accumulator = &mut pattern_weights[operation.patterns[pair] as usize];
                *accumulator = [accumulator[0] + input[clean] * entered, accumulator[1] + input[clean] * stayed_clean];
                backward_message[clean] = no_entry * stayed_clean + entry * entered;
            } else {
                (backward_message[clean], backward_message[operation.len + pair]) = (stayed_clean, entered);
            }
            backward_message[compromised] = ongoing;
        });
        backward_message.truncate(input.len());
        if operation.is_merge {
            *transition = sums;
        }
    }

    /// Converts `pattern_weights` to posteriors, by multiplying each by its pattern's hazard.
    fn write_posteriors(&self, bit: usize, transitions: &mut TransitionPosteriors) {
        let (node, to) = (&self.plan.bit_nodes[bit], self.plan.nodes[bit]);
        let sum = |mask: usize| {
            let patterns = self.pattern_weights[bit].iter().zip(&self.hazards[bit]).enumerate();
            let (mut entered, mut stayed_clean, mut success_weight) = (0.0, 0.0, 0.0);
            for (_, (weight, probability)) in patterns.filter(|(pattern, _)| pattern & mask == mask) {
                entered += weight[0] * probability[0];
                stayed_clean += weight[1] * probability[1];
                success_weight += if probability[0] > 0.0 { weight[0] } else { 0.0 };
            }
            [entered, stayed_clean, success_weight]
        };
        let transition = &mut transitions.nodes[to as usize];
        [_, transition.stayed_clean, transition.success_weight] = sum(0);
        for (index, &(parent, _)) in node.parents.iter().enumerate() {
            let [entered, stayed_clean, success_weight] =
                sum(if node.gate == Gate::And { self.hazards[bit].len() - 1 } else { 1 << index });
            let (from, attempt_count) = (Endpoint::Node(self.plan.nodes[parent as usize]), entered + stayed_clean);
            transitions.attempts.push(AttemptPosterior { from, to, attempt_count, success_weight });
        }
    }
}
