//! Samples complete records from a model, for learning studies.

use super::circuit::MAX_EXPANDED_GROUP_SIZE;
use super::pass::{SamplingPass, SamplingPlan};
use super::sample_mask::{SAMPLES_PER_PASS, SampleMask};
use crate::model::{Model, NodeIndex};

/// Draws independent records from the prior, each with a state for every node.
pub struct RecordSampler<'a> {
    plan: SamplingPlan<'a>,
    node_count: usize,
}

impl<'a> RecordSampler<'a> {
    /// The number of records in a block.
    pub const BLOCK_SIZE: usize = SAMPLES_PER_PASS;

    /// Compiles `model` for sampling. Panics if a node has more than 65,536 states.
    pub fn new(model: &'a Model) -> Self {
        assert!(model.nodes.iter().all(|node| node.state_count() <= 1 << u16::BITS), "a state must fit a u16");
        let node_count = model.nodes.len();
        Self { plan: SamplingPlan::new(model, &vec![None; node_count], MAX_EXPANDED_GROUP_SIZE), node_count }
    }

    /// Fills `states` with row-major records, each with one state per node in model order.
    ///
    /// Sampling starts at block `first_block` of the sequence for `seed`, so the records do not depend on how the
    /// blocks are divided among calls or threads.
    pub fn fill_records(&self, seed: u64, first_block: u64, states: &mut [u16]) {
        let mut pass = SamplingPass::new(&self.plan);
        for (records, block) in states.chunks_mut((Self::BLOCK_SIZE * self.node_count).max(1)).zip(first_block..) {
            pass.run(seed, block, Self::BLOCK_SIZE);
            for &node in &self.plan.gates {
                let compromised = pass.compromised_mask(node);
                let records = records.chunks_exact_mut(self.node_count).enumerate();
                records.for_each(|(sample, record)| record[node] = compromised.contains(sample).into());
            }
            for (node, sampled_states) in pass.table_states() {
                let records = records.chunks_exact_mut(self.node_count).zip(sampled_states);
                records.for_each(|(record, &state)| record[node] = state as u16);
            }
        }
    }

    /// For each set of OR and AND nodes, counts the records of the first `block_count` blocks with all of them clean.
    pub fn count_all_clean(&self, seed: u64, block_count: u64, sets: &[&[NodeIndex]]) -> Vec<u32> {
        let (mut pass, mut counts) = (SamplingPass::new(&self.plan), vec![0; sets.len()]);
        for block in 0..block_count {
            pass.run(seed, block, Self::BLOCK_SIZE);
            for (count, nodes) in counts.iter_mut().zip(sets) {
                let masks = nodes.iter().map(|&node| pass.compromised_mask(node as usize));
                *count += (!masks.fold(SampleMask::NONE, |union, mask| union | mask)).count();
            }
        }
        counts
    }
}
