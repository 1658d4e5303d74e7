//! The subgraph of a family that one record shows as compromised, and its strongly connected components.

use super::component_likelihood::iter_set_bits;
use super::family::{GateFamily, GateInput};
use crate::model::Gate;

/// The maximum number of compromised members of a family in one record.
pub const MAX_COMPROMISED_MEMBERS: usize = u64::BITS as usize;

/// The compromised members of a family in one record. Masks have one bit per element of `members`.
#[derive(Default)]
pub struct CompromisedSubgraph {
    pub members: Vec<u32>,
    /// For each source, its number of compromised nodes and the mask of the members among them.
    sources: Vec<(u32, u64)>,
    pub scc_masks: Vec<u64>,
}

impl CompromisedSubgraph {
    pub fn load_record(&mut self, gates: &GateFamily, record: &[u16]) {
        self.members.clear();
        self.members.extend((0..gates.kinds.len() as u32).filter(|&member| record[member as usize] == 1));
        self.sources.clear();
        self.sources.extend(gates.sources.iter_lists().map(|cells| {
            cells.iter().filter(|&&cell| record[cell as usize] == 1).fold((0, 0), |(count, mask), cell| {
                (count + 1, mask | self.members.binary_search(cell).map_or(0, |bit| 1 << bit))
            })
        }));
        // Warshall's transitive closure. An AND node with a clean parent has no active incoming edge.
        let mut ancestors = std::mem::take(&mut self.scc_masks);
        ancestors.clear();
        ancestors.extend(self.members.iter().enumerate().map(|(bit, &member)| {
            let inputs = &gates.inputs[member];
            let is_reachable = gates.kinds[member as usize] == Gate::Or || self.has_all_attackers(inputs, 1 << bit);
            inputs.iter().filter(|_| is_reachable).fold(1 << bit, |mask, input| mask | self.get_source_mask(input))
        }));
        for via in 0..ancestors.len() {
            let via_ancestors = ancestors[via];
            ancestors.iter_mut().filter(|mask| **mask >> via & 1 == 1).for_each(|mask| *mask |= via_ancestors);
        }
        // Two nodes are in the same component if and only if they have the same ancestors.
        let (mut remaining_mask, count) = (ancestors.iter().fold(0, |union, mask| union | mask), ancestors.len());
        while let Some(first) = iter_set_bits(remaining_mask).next() {
            let scc_bits = iter_set_bits(remaining_mask).filter(|&bit| ancestors[bit] == ancestors[first]);
            let scc_mask = scc_bits.map(|bit| 1 << bit).sum();
            ancestors.push(scc_mask);
            remaining_mask ^= scc_mask;
        }
        ancestors.drain(..count);
        self.scc_masks = ancestors;
    }

    pub fn get_source_mask(&self, input: &GateInput) -> u64 {
        self.sources[input.source as usize].1
    }

    /// The number of attempts along `input` by compromised nodes outside `excluded_mask`.
    pub fn count_attempts(&self, input: &GateInput, excluded_mask: u64) -> u32 {
        self.sources[input.source as usize].0 - (self.get_source_mask(input) & excluded_mask).count_ones()
    }

    /// Whether `inputs` is non-empty and every attacker is compromised. `target_mask` is the target's bit, or 0.
    pub fn has_all_attackers(&self, inputs: &[GateInput], target_mask: u64) -> bool {
        !inputs.is_empty() && inputs.iter().all(|input| self.count_attempts(input, target_mask) == input.attacker_count)
    }

    /// The parameter index and attempt count of each input that has attempts from outside `excluded_mask`.
    pub fn iter_attempts(&self, inputs: &[GateInput], excluded_mask: u64) -> impl Iterator<Item = (usize, f64)> {
        let counts = inputs.iter().map(move |input| (input.parameter_index, self.count_attempts(input, excluded_mask)));
        counts.filter(|&(_, count)| count > 0).map(|(index, count)| (index as usize, count.into()))
    }
}
