//! Belief propagation over one step. The prior is a conditional table for each pair of neighbours.
//!
//! One sweep in reverse breadth-first order and one in forward order propagate evidence over any distance, and are
//! exact on a tree. Short cycles would count evidence repeatedly, so [`HalfEdge::message_weight`] tempers messages.

use std::hint::select_unpredictable;
use std::ops::Range;

use rayon::prelude::*;

use super::message_graph::{BLOCK_SIZE, HalfEdge, MessageGraph};
use super::node::{
    ENTERED, EPSILON, GateOperator, NodeState, NodeStep, ONGOING, STAYED_CLEAN, complement_hazard, fast_max, fast_min,
    map_states, noisy_or, prevent_underflow,
};
use crate::detection::evidence::LogProduct;
use crate::simd::dispatch;

/// P(the neighbour's state | this node's state), indexed by this node's state first.
pub(super) type ConditionalTable = [[f64; 2]; 2];

/// The likelihood of the evidence on the sender's side of a pair, by the sender's previous and new states.
#[derive(Clone, Copy, Debug)]
pub(super) struct Message {
    /// The sender was clean. Indexed by the receiver's previous state, then by the sender's new state.
    was_clean: [[f64; 2]; 2],
    /// The sender was compromised. Indexed by its new state.
    was_compromised: [f64; 2],
}

impl Message {
    pub const NEUTRAL: Self = Self { was_clean: [[1.0, 0.0]; 2], was_compromised: [0.0, 1.0] };

    /// The weights of the sender having been [clean, compromised], given the receiver's previous state.
    #[inline(always)]
    pub fn compute_weights(&self, conditional: &ConditionalTable, receiver_state: usize) -> [f64; 2] {
        let sum = |[clean, compromised]: [f64; 2]| clean + compromised;
        let [clean, compromised] = conditional[receiver_state];
        [clean * sum(self.was_clean[receiver_state]), compromised * sum(self.was_compromised)]
    }

    /// The weights of the sender's new states, given the previous states of `sender` and `receiver`.
    #[inline(always)]
    pub fn end_state_weights(&self, sender: usize, receiver: usize) -> [f64; 2] {
        if sender == 0 { self.was_clean[receiver] } else { self.was_compromised }
    }
}

/// The belief before the step.
#[derive(Clone, Copy)]
pub(super) struct PriorBelief<'a> {
    pub graph: &'a MessageGraph,
    pub nodes: &'a [NodeState],
    pub pairs: &'a [ConditionalTable],
    /// For each node, its parents' total hazard given that it is compromised, over that given that it is clean.
    pub hazard_ratios: &'a [f64],
}

/// The effect of one neighbour's message on this node.
#[derive(Clone, Copy, Default)]
struct IncomingMessage {
    /// Multiplies this node's odds of having been compromised.
    likelihood_ratio: f64,
    /// The hazard of this neighbour's edge, [before, after] the message.
    edge_hazard: [f64; 2],
    /// The combined hazard of all preceding neighbours, [before, after] their messages.
    prefix_hazard: [f64; 2],
}

/// The probability of an entry at a clean node, before this step's evidence.
pub(super) fn compute_prior_hazard(prior: PriorBelief, vertex: usize, external_hazard: f64) -> f64 {
    let operator = GateOperator::from_gate(prior.graph.vertices[vertex].gate);
    let hazards = prior.graph.iter_pairs(vertex, prior.pairs).map(|(edge, pair)| edge.compute_hazard(pair[0][1]));
    noisy_or(external_hazard, hazards.fold(operator.identity, |a, b| operator.combine(a, b)))
}

/// Approximates `odds^weight` for moderate odds, and is bounded for extreme odds unless `weight` is 1.
#[inline(always)]
fn temper_odds(odds: f64, weight: f64) -> f64 {
    ((1.0 - weight) + (1.0 + weight) * odds) / ((1.0 + weight) + (1.0 - weight) * odds)
}

/// The product of all messages into a node.
struct MessageProduct {
    /// Multiplies the node's odds of having been compromised.
    likelihood_ratio: f64,
    /// The probability of an entry from any neighbour.
    hazard: f64,
}

#[inline(always)]
pub(super) fn clamp_odds(odds: f64, max_odds: f64) -> f64 {
    fast_max(fast_min(odds, max_odds), 1.0 / max_odds)
}

/// `messages[index]`, or `default` if `index` is out of range. Branch-free, since the outcome is unpredictable.
#[inline(always)]
fn select_message<'a>(messages: &'a [Message], index: usize, default: &'a Message) -> &'a Message {
    let clamped = messages.get(index.min(messages.len().wrapping_sub(1))).unwrap_or(&Message::NEUTRAL);
    select_unpredictable(index < messages.len(), clamped, default)
}

impl PriorBelief<'_> {
    /// Combines the incoming messages. `get_weights` returns the weights of a neighbour's previous states, for each
    /// previous state of this node.
    #[inline(always)]
    fn collect_messages(
        self,
        vertex: usize,
        incoming: &mut [IncomingMessage],
        mut get_weights: impl FnMut(usize, &HalfEdge, &ConditionalTable) -> ConditionalTable,
    ) -> MessageProduct {
        let range = self.graph.half_edge_range(vertex..vertex + 1);
        let operator = GateOperator::from_gate(self.graph.vertices[vertex].gate);
        let (mut odds, mut combined_hazard) = (1.0, [operator.identity; 2]);
        let half_edges = self.graph.half_edges[range.clone()].iter().zip(&self.pairs[range.clone()]);
        for (((half_edge, pair), message), index) in half_edges.zip(incoming).zip(range) {
            let [if_clean, if_compromised] = get_weights(index, half_edge, pair);
            let scale = 1.0 / (if_clean[0] + if_clean[1]);
            let edge_hazard = [half_edge.compute_hazard(pair[0][1]), half_edge.compute_hazard(if_clean[1] * scale)];
            let likelihood_ratio = clamp_odds((if_compromised[0] + if_compromised[1]) * scale, 1.0 / EPSILON);
            *message = IncomingMessage { likelihood_ratio, edge_hazard, prefix_hazard: combined_hazard };
            odds = clamp_odds(odds * message.likelihood_ratio, 1e150);
            combined_hazard = map_states(|kind| operator.combine(combined_hazard[kind], edge_hazard[kind]));
        }
        MessageProduct { likelihood_ratio: odds, hazard: combined_hazard[1] }
    }

    /// Computes the messages to the first `outgoing.len()` neighbours.
    #[inline(always)]
    fn send_messages(
        self,
        vertex: usize,
        step: &NodeStep,
        odds: f64,
        incoming: &[IncomingMessage],
        outgoing: &mut [Message],
    ) {
        let range = self.graph.half_edge_range(vertex..vertex + 1);
        let operator = GateOperator::from_gate(self.graph.vertices[vertex].gate);
        let [if_stayed_clean, if_entered, if_ongoing] = step.likelihood;
        let scale = 1.0 / fast_max(fast_max(if_stayed_clean, if_entered), if_ongoing);
        let (if_stayed_clean, if_entered, if_ongoing) =
            (if_stayed_clean * scale + EPSILON, if_entered * scale + EPSILON, if_ongoing * scale + EPSILON);
        let mut suffix_hazard = [operator.identity; 2];
        for message in &incoming[outgoing.len()..range.len()] {
            suffix_hazard = map_states(|kind| operator.combine(suffix_hazard[kind], message.edge_hazard[kind]));
        }
        let (half_edges, pairs) = (&self.graph.half_edges[range.clone()], &self.pairs[range]);
        for index in (0..outgoing.len()).rev() {
            let (half_edge, pair, message) = (&half_edges[index], &pairs[index], &incoming[index]);
            let [prior_hazard, posterior_hazard] =
                map_states(|kind| operator.combine(message.prefix_hazard[kind], suffix_hazard[kind]));
            suffix_hazard = map_states(|kind| operator.combine(suffix_hazard[kind], message.edge_hazard[kind]));
            let other_hazard = prior_hazard
                + half_edge.message_weight(posterior_hazard < prior_hazard) * (posterior_hazard - prior_hazard);
            // In a short cycle, this node's other parents are likely to be parents of the neighbour too.
            let neighbour_ratio = self.hazard_ratios[half_edge.neighbour as usize];
            let shared_parent_ratio = 1.0 + (1.0 - half_edge.message_weight(false)) * (neighbour_ratio - 1.0);
            let no_attack_weight =
                (1.0 - other_hazard) * (pair[0][0] + pair[0][1] * shared_parent_ratio) + EPSILON * EPSILON;
            // From here on, `state` is the neighbour's previous state.
            let attack_weights = [other_hazard, other_hazard * shared_parent_ratio];
            let edge_hazard = [half_edge.compute_hazard(0.0), half_edge.compute_hazard(1.0)];
            let other_hazard = map_states(|state| attack_weights[state] / (attack_weights[state] + no_attack_weight));
            let internal_hazard = map_states(|state| operator.combine(other_hazard[state], edge_hazard[state]));
            let hazard = map_states(|state| noisy_or(step.external_hazard, internal_hazard[state]));
            let [after_entry, after_ongoing] = step.end_state_probabilities;
            let entered = map_states(|state| prevent_underflow(hazard[state]) * if_entered);
            let clean = map_states(|state| {
                complement_hazard(hazard[state]) * if_stayed_clean + entered[state] * after_entry[0]
            });
            let cavity_odds = clamp_odds(odds / message.likelihood_ratio, 1.0 / EPSILON);
            let weight = half_edge.message_weight(odds < message.likelihood_ratio);
            let ongoing = if_ongoing * temper_odds(cavity_odds, weight);
            outgoing[index] = Message {
                was_clean: map_states(|state| [clean[state], entered[state] * after_entry[1]]),
                was_compromised: map_states(|end| after_ongoing[end] * ongoing),
            };
        }
    }

    /// Calls `process_block` on each block, with its vertices' `steps` and its half-edges' `items`.
    fn map_blocks<T: Send, R: Send>(
        self,
        steps: &mut [NodeStep],
        items: &mut [T],
        process_block: impl Fn(Range<usize>, &mut [NodeStep], &mut [T]) -> R + Sync,
    ) -> Vec<R> {
        if steps.len() <= BLOCK_SIZE {
            return vec![process_block(0..steps.len(), steps, items)];
        }
        let blocks = self.graph.split_into_blocks(items).into_par_iter().zip(steps.par_chunks_mut(BLOCK_SIZE));
        blocks.map(|((vertices, block_items), steps)| process_block(vertices, steps, block_items)).collect()
    }

    /// Sweeps each block in reverse order. A vertex receives from the later vertices of its block, and sends to all
    /// other neighbours.
    pub fn sweep_backward(self, steps: &mut [NodeStep], backward_messages: &mut [Message]) {
        self.map_blocks(steps, backward_messages, |vertices, steps, messages| {
dispatch!(self.graph.simd_level, _ => self.sweep_block_backward(vertices, steps, messages))
});
    }

    #[inline(always)]
    fn sweep_block_backward(self, vertices: Range<usize>, steps: &mut [NodeStep], messages: &mut [Message]) {
        let (base, end) = (self.graph.half_edge_range(vertices.clone()).start, vertices.end);
        let mut incoming = Vec::new();
        for (vertex, step) in vertices.zip(steps).rev() {
            let range = self.graph.half_edge_range(vertex..vertex + 1);
            let half_edges = self.graph.incident_half_edges(vertex);
            let (outgoing, later) = messages[range.start - base..].split_at_mut(range.len());
            incoming.resize(incoming.len().max(range.len()), IncomingMessage::default());
            let mut earlier_count = 0;
            let product = self.collect_messages(
                vertex,
                &mut incoming,
                #[inline(always)]
                |_, half_edge, pair| {
                    earlier_count += usize::from((half_edge.neighbour as usize) < vertex);
                    let offset = (half_edge.reverse_index as usize).wrapping_sub(range.end);
                    let message = select_message(later, offset, &Message::NEUTRAL);
                    map_states(|state| message.compute_weights(pair, state))
                },
            );
            let leaves_block = half_edges.last().is_some_and(|half_edge| half_edge.neighbour as usize >= end);
            let outgoing = &mut outgoing[..if leaves_block { range.len() } else { earlier_count }];
            self.send_messages(vertex, step, product.likelihood_ratio, &incoming, outgoing);
        }
    }

    /// Sweeps each block in order. A vertex receives new messages from the earlier vertices of its block, and
    /// `backward` messages from all other neighbours. Returns the step's log-likelihood, or a vertex whose evidence is
    /// impossible.
    pub fn sweep_forward(
        self,
        steps: &mut [NodeStep],
        backward: &[Message],
        forward: &mut [Message],
    ) -> Result<f64, usize> {
        let blocks = self.map_blocks(steps, forward, |vertices, steps, messages| {
dispatch!(self.graph.simd_level, _ => self.sweep_block_forward(vertices, steps, backward, messages))
});
        blocks.into_iter().sum()
    }

    #[inline(always)]
    fn sweep_block_forward(
        self,
        vertices: Range<usize>,
        steps: &mut [NodeStep],
        backward: &[Message],
        messages: &mut [Message],
    ) -> Result<f64, usize> {
        let (base, mut incoming) = (self.graph.half_edge_range(vertices.clone()).start, Vec::new());
        // The Bethe approximation: the product of the nodes' normalisers over that of the pairs'.
        let (mut node_normalizers, mut pair_normalizers) = (LogProduct::ONE, LogProduct::ONE);
        for (vertex, step) in vertices.zip(steps) {
            let (range, prior) = (self.graph.half_edge_range(vertex..vertex + 1), self.nodes[vertex].marginal);
            let (earlier, outgoing) = messages[..range.end - base].split_at_mut(range.start - base);
            incoming.resize(incoming.len().max(range.len()), IncomingMessage::default());
            let product = self.collect_messages(
                vertex,
                &mut incoming,
                #[inline(always)]
                |index, half_edge, pair| {
                    let reverse_index = half_edge.reverse_index as usize;
                    let message = select_message(earlier, reverse_index.wrapping_sub(base), &backward[reverse_index]);
                    let weights = map_states(|state| message.compute_weights(pair, state));
                    let state_weight = |state: usize| {
                        let sent = map_states(|other| backward[index].end_state_weights(state, other));
                        let [clean, compromised] = weights[state];
                        prior[state] * (clean * (sent[0][0] + sent[0][1]) + compromised * (sent[1][0] + sent[1][1]))
                    };
                    node_normalizers.multiply_by(weights[0][0] + weights[0][1]);
                    let pair_normalizer = fast_max(state_weight(0) + state_weight(1), 1e-300);
                    pair_normalizers.multiply_by(select_unpredictable(reverse_index < index, pair_normalizer, 1.0));
                    weights
                },
            );
            step.hazard = prevent_underflow(noisy_or(step.external_hazard, product.hazard));
            let stayed_clean = prior[0] * complement_hazard(step.hazard) * step.likelihood[STAYED_CLEAN];
            let entered = prior[0] * step.hazard * step.likelihood[ENTERED];
            let ongoing = prior[1] * product.likelihood_ratio * step.likelihood[ONGOING];
            let total = stayed_clean + entered + ongoing;
            if total <= 0.0 {
                return Err(vertex);
            }
            step.posterior = [stayed_clean / total, entered / total, ongoing / total];
            node_normalizers.multiply_by(total);
            self.send_messages(vertex, step, product.likelihood_ratio, &incoming, outgoing);
        }
        Ok(node_normalizers.ln() - pair_normalizers.ln())
    }
}
