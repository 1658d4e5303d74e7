//! The exact filter for one connected component: a probability for every joint state, with no transition matrix.
//!
//! The transition factorises by node, so a step applies one 2x2 map per node along that node's bit. [`order`] chooses
//! the sequence, [`stage`] and [`tile`] schedule it for caches and threads, and [`kernels`] does the arithmetic.

mod hazard;
mod kernels;
mod marginals;
mod order;
mod pair_marginals;
mod smoothing;
mod stage;
#[cfg(test)]
mod tests;
mod tile;

use serde::{Deserialize, Serialize};

use self::hazard::BitNode;
use self::kernels::TransitionWeights;
pub(crate) use self::marginals::MAX_NODES;
use self::marginals::MarginalMasses;
use self::stage::{Stage, StepContext, Tuning};
use super::NodeEvidence;
use super::dynamics::Dynamics;
use crate::model::NodeIndex;
use crate::simd::{AlignedBuffer, LANE_BITS, Level, Line};

/// Each step starts with a total mass near `2^SCALE_EXPONENT`, so that a likelihood of 1e-500 does not underflow.
const SCALE_EXPONENT: i64 = 900;

/// The approximate time to process one line once, on one core.
const SECONDS_PER_LINE_PASS: f64 = 0.6e-9;

/// The compiled filter for one component. It is immutable and holds no belief.
#[derive(Debug)]
pub(crate) struct ExactPlan {
    /// The node on each bit.
    nodes: Vec<NodeIndex>,
    priors: Vec<f64>,
    bit_nodes: Vec<BitNode>,
    tasks: Vec<order::Task>,
    stage: Stage,
    line_count: usize,
    pass_count: f64,
    simd_level: Level,
}

/// The unnormalised joint distribution: `masses[state] * 2^exponent` is P(state, and all evidence so far).
#[derive(Clone, Debug)]
pub(crate) struct ExactBelief {
    masses: AlignedBuffer,
    total: f64,
    exponent: i64,
    weights: Vec<TransitionWeights>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedExactBelief {
    /// The node on each bit, so that the belief can be restored under a different bit order.
    nodes: Vec<NodeIndex>,
    masses: Vec<f64>,
    exponent: i64,
}

impl ExactPlan {
    /// `component` is sorted and has at most [`MAX_NODES`] nodes.
    pub fn new(dynamics: &Dynamics, component: &[NodeIndex]) -> Self {
        Self::with_tuning(dynamics, component, Tuning::for_current_thread_pool(), Level::new())
    }

    fn with_tuning(dynamics: &Dynamics, component: &[NodeIndex], tuning: Tuning, simd_level: Level) -> Self {
        let position = |node| component.binary_search(&node).expect("parents are in the same component");
        let transitions: Vec<_> = component.iter().map(|&node| dynamics.build_transition_model(node)).collect();
        let parent_sets: Vec<u64> =
            transitions.iter().map(|node| node.parents.iter().map(|&(from, _)| 1 << position(from)).sum()).collect();
        let (tasks, order) = order::plan_tasks(&parent_sets);
        let mut node_bit = vec![0; component.len()];
        order.iter().zip(0..).for_each(|(&position, bit)| node_bit[position as usize] = bit);
        let create_bit_node = |&index: &u32| {
            let transition = &transitions[index as usize];
            let parents = transition.parents.iter().map(|&(parent, p)| (node_bit[position(parent)], p));
            BitNode { gate: transition.gate, external: transition.external, parents: parents.collect() }
        };
        let bit_nodes: Vec<_> = order.iter().map(create_bit_node).collect();
        let bit_count = (component.len() as u32).max(LANE_BITS);
        let nodes: Vec<_> = order.iter().map(|&position| component[position as usize]).collect();
        Self {
            priors: nodes.iter().map(|&node| dynamics.model.node_prior(node)).collect(),
            nodes,
            stage: Stage::compile(&bit_nodes, &tasks, bit_count, tuning),
            line_count: 1 << (bit_count - LANE_BITS),
            pass_count: order::count_passes(&tasks),
            bit_nodes,
            tasks,
            simd_level,
        }
    }

    pub fn nodes(&self) -> &[NodeIndex] {
        &self.nodes
    }

    pub fn belief_bytes(&self) -> f64 {
        (self.line_count * size_of::<Line>()) as f64
    }

    pub fn count_scratch_lines(&self) -> usize {
        self.stage.count_scratch_lines()
    }

    pub fn estimate_seconds_per_step(&self) -> f64 {
        (self.line_count as f64 + 16.0) * (self.pass_count + 2.0) * SECONDS_PER_LINE_PASS
    }

    /// The belief at step 0.
    pub fn create_initial_belief(&self) -> ExactBelief {
        let mut masses = AlignedBuffer::zeroed(self.line_count);
        let values = masses.values_mut();
        values[0] = power_of_two(SCALE_EXPONENT);
        for (bit, &prior) in self.priors.iter().enumerate().filter(|&(_, &prior)| prior > 0.0) {
            let (clean, compromised) = values.split_at_mut(1 << bit);
            for (clean, compromised) in clean.iter_mut().zip(compromised) {
                (*clean, *compromised) = (*clean * (1.0 - prior), *clean * prior);
            }
        }
        self.create_belief(masses, power_of_two(SCALE_EXPONENT), -SCALE_EXPONENT)
    }

    fn create_belief(&self, masses: AlignedBuffer, total: f64, exponent: i64) -> ExactBelief {
        ExactBelief { masses, total, exponent, weights: vec![TransitionWeights::default(); self.nodes.len()] }
    }

    /// Filters one step and writes this component's items of `probabilities`. If the evidence is impossible, returns
    /// false and leaves `belief` undefined.
    pub fn step(
        &self,
        belief: &mut ExactBelief,
        evidence: &[NodeEvidence],
        scratch: &mut [Line],
        probabilities: &mut [f64],
    ) -> bool {
        // Rescaling by a power of two is exact, and is folded into the first node's weights.
        let shift = (SCALE_EXPONENT - extract_binary_exponent(belief.total)).min(1000);
        belief.exponent -= shift;
        let mut scale = power_of_two(shift);
        for (bit, (weights, &node)) in (0..).zip(belief.weights.iter_mut().zip(&self.nodes)) {
            *weights = TransitionWeights::new(&evidence[node as usize]);
            if bit >= LANE_BITS {
                scale *= weights.normalize_ongoing();
            }
        }
        belief.weights[0] = belief.weights[0].scale_by(scale);
        let context = StepContext { simd_level: self.simd_level, weights: &belief.weights };
        let masses = self.stage.run_and_sum(context, &mut belief.masses, scratch);
        self.write_marginals(belief, &masses, probabilities)
    }

    fn write_marginals(&self, belief: &mut ExactBelief, masses: &MarginalMasses, probabilities: &mut [f64]) -> bool {
        belief.total = masses.total;
        // Below this bound, significant masses would be subnormal and lose precision.
        let is_possible = (power_of_two(-SCALE_EXPONENT)..f64::MAX).contains(&masses.total);
        if is_possible {
            for (&node, mass) in self.nodes.iter().zip(masses.by_bit) {
                probabilities[node as usize] = (mass / masses.total).min(1.0);
            }
        }
        is_possible
    }

    pub fn save_belief(&self, belief: &ExactBelief) -> SavedExactBelief {
        let masses = belief.masses.values()[..1 << self.nodes.len()].to_vec();
        SavedExactBelief { nodes: self.nodes.clone(), masses, exponent: belief.exponent }
    }

    /// Returns `None` unless `saved` is a valid belief over this component's nodes.
    pub fn restore_belief(&self, saved: &SavedExactBelief, probabilities: &mut [f64]) -> Option<ExactBelief> {
        let node_bit = |node| self.nodes.iter().position(|candidate| candidate == node);
        let bits: Vec<usize> = saved.nodes.iter().map(node_bit).collect::<Option<_>>()?;
        let state_count = 1usize << self.nodes.len();
        let covered = bits.iter().fold(0, |set, bit| set | 1 << bit);
        let has_same_nodes = bits.len() == self.nodes.len() && covered == state_count - 1;
        if !has_same_nodes || saved.masses.len() != state_count || saved.masses.iter().any(|&mass| mass < 0.0) {
            return None;
        }
        let mut masses = AlignedBuffer::zeroed(self.line_count);
        let values = masses.values_mut();
        for (state, &mass) in saved.masses.iter().enumerate() {
            values[bits.iter().enumerate().map(|(from, to)| (state >> from & 1) << to).sum::<usize>()] = mass;
        }
        let mut belief = self.create_belief(masses, 0.0, saved.exponent);
        let masses = marginals::compute_masses(self.simd_level, &mut belief.masses);
        self.write_marginals(&mut belief, &masses, probabilities).then_some(belief)
    }
}

impl ExactBelief {
    pub fn log_likelihood(&self) -> f64 {
        let total_exponent = extract_binary_exponent(self.total);
        (self.total * power_of_two(-total_exponent)).ln()
            + (self.exponent + total_exponent) as f64 * std::f64::consts::LN_2
    }
}

fn extract_binary_exponent(positive: f64) -> i64 {
    (positive.to_bits() >> 52) as i64 - 1023
}

fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
