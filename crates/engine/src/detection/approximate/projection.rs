//! Projects the posterior of a step onto pairwise tables. Each table keeps the odds ratio that the messages imply, and
//! is fitted to the new marginals of its nodes.

use std::hint::select_unpredictable;
use std::ops::Range;

use rayon::prelude::*;

use super::message_graph::{BLOCK_SIZE, HalfEdge, MessageGraph};
use super::messages::{ConditionalTable, Message, clamp_odds};
use super::node::{EPSILON, NodeState, map_states};
use crate::simd::dispatch;

/// Updates `pairs` and `hazard_ratios` from `prior_states` to `next_states`.
pub(super) fn project_pairs(
    graph: &MessageGraph,
    prior_states: &[NodeState],
    next_states: &[NodeState],
    messages: &[Message],
    pairs: &mut [ConditionalTable],
    hazard_ratios: &mut [f64],
) {
    let project_block = |((vertices, pairs), hazard_ratios): ((Range<usize>, &mut [ConditionalTable]), &mut [f64])| {
        dispatch!(graph.simd_level, _ => {
                let range = graph.half_edge_range(vertices.clone());
                let (base, half_edges) = (range.start, &graph.half_edges[range.clone()]);
                let sent = &messages[range];
                // A pair within the block is computed once, from its later vertex. Listing those first avoids a branch.
                let (mut pending, mut count) = (vec![(0, 0); pairs.len()], 0);
                for vertex in vertices.clone() {
                    for index in graph.half_edge_range(vertex..vertex + 1) {
                        pending[count] = (vertex as u32, (index - base) as u32);
                        let neighbour = graph.half_edges[index].neighbour as usize;
                        count += usize::from(!(vertex..vertices.end).contains(&neighbour));
                    }
                }
                for &(vertex, index) in &pending[..count] {
                    let (vertex, index) = (vertex as usize, index as usize);
                    let HalfEdge { neighbour, reverse_index, .. } = half_edges[index];
                    let marginal = next_states[vertex].marginal;
                    let neighbour_marginal = next_states[neighbour as usize].marginal;
                    let (prior, received) = (prior_states[vertex].marginal, &messages[reverse_index as usize]);
                    let ratio = compute_odds_ratio(prior, &pairs[index], &sent[index], received);
                    pairs[index] = fit_conditional_table(ratio, marginal, neighbour_marginal);
                    if let Some(reverse_pair) = pairs.get_mut((reverse_index as usize).wrapping_sub(base)) {
                        *reverse_pair = fit_conditional_table(ratio, neighbour_marginal, marginal);
                        }
                    }
                    for (vertex, hazard_ratio) in vertices.zip(hazard_ratios) {
        let mut hazard = [EPSILON; 2];
        for index in graph.half_edge_range(vertex..vertex + 1) {
        let (p, pair) = (graph.half_edges[index].probability, &pairs[index - base]);
        hazard = map_states(|state| hazard[state] + p * pair[state][1]);
        }
        *hazard_ratio = hazard[1] / hazard[0];
                    }
                })
    };
    if prior_states.len() <= BLOCK_SIZE {
        project_block(((0..prior_states.len(), pairs), hazard_ratios));
    } else {
        let blocks = graph.split_into_blocks(pairs).into_par_iter();
        blocks.zip(hazard_ratios.par_chunks_mut(BLOCK_SIZE)).for_each(project_block);
    }
}

#[inline(always)]
fn compute_odds_ratio(prior_marginal: [f64; 2], pair: &ConditionalTable, sent: &Message, received: &Message) -> f64 {
    let mut table = [[1e-250; 2]; 2];
    for states in 0..4 {
        let (state, neighbour_state) = (states / 2, states % 2);
        let weight = prior_marginal[state] * pair[state][neighbour_state];
        let sent = sent.end_state_weights(state, neighbour_state);
        let received = received.end_state_weights(neighbour_state, state);
        table = map_states(|row| map_states(|column| table[row][column] + weight * sent[row] * received[column]));
    }
    clamp_odds(clamp_odds(table[0][0] / table[0][1], 1e150) * clamp_odds(table[1][1] / table[1][0], 1e150), 1e100)
}

/// The conditional table of the joint distribution with odds `ratio` and the marginals of this node and its
/// `neighbour`.
#[inline(always)]
pub(super) fn fit_conditional_table(ratio: f64, marginal: [f64; 2], neighbour: [f64; 2]) -> ConditionalTable {
    // The neighbour's odds `s` given that this node is clean solve `ratio * neighbour[0] * s^2 + b * s = neighbour[1]`.
    // Of two equal differences, the one between the smaller operands has less cancellation error.
    let difference = |state: usize| {
        let is_small = marginal[state] + neighbour[1] < 1.0;
        select_unpredictable(is_small, marginal[state] - neighbour[1], neighbour[0] - marginal[1 - state])
    };
    let b = difference(0) + ratio * difference(1);
    let root = (b * b + 4.0 * ratio * neighbour[0] * neighbour[1]).sqrt() + b.abs() + EPSILON * EPSILON;
    let clean = select_unpredictable(b >= 0.0, root, 2.0 * ratio * neighbour[0]);
    let compromised = select_unpredictable(b >= 0.0, 2.0 * neighbour[1], root);
    let compromised = [compromised, ratio * compromised];
    let scale = map_states(|state| 1.0 / (clean + compromised[state]));
    map_states(|state| [clean * scale[state], compromised[state] * scale[state]])
}
