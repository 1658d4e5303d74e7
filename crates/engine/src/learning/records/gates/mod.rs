//! The likelihood and expected counts of a complete record for a family of OR and AND nodes, without a circuit.
//!
//! Every attempt on a clean OR node by a compromised node has failed, and the likelihood of the compromised nodes
//! factorises over their [strongly connected components](component_likelihood). The cost therefore depends on the
//! compromised subgraph, not on the density of the family.

mod component_likelihood;
mod compromised_subgraph;
mod family;
mod scorer;
#[cfg(test)]
mod tests;

pub use component_likelihood::MAX_SCC_SIZE;
use compromised_subgraph::CompromisedSubgraph;
pub use compromised_subgraph::MAX_COMPROMISED_MEMBERS;
use family::{FAILURE, SUCCESS};
pub use family::{GateFamily, GateInput};
pub use scorer::GateScorer;

use crate::model::Gate;

/// An SCC of `n` nodes costs about this times `4^n` circuit multiplications.
const COST_PER_TRANSITION: f64 = 8.0;

impl GateFamily {
    /// The cost of scoring `record`, in circuit multiplications; infinite if it exceeds the size limits.
    pub fn estimate_cost(&self, record: &[u16]) -> f64 {
        if record[..self.kinds.len()].iter().filter(|&&cell| cell == 1).count() > MAX_COMPROMISED_MEMBERS {
            return f64::INFINITY;
        }
        let mut subgraph = CompromisedSubgraph::default();
        subgraph.load_record(self, record);
        let sizes = subgraph.scc_masks.iter().map(|scc_mask| scc_mask.count_ones() as usize);
        sizes.map(|size| if size > MAX_SCC_SIZE { f64::INFINITY } else { Self::estimate_scc_cost(size) }).sum()
    }

    /// Adds `weight` for each possible attempt in `record`: as a failure if it must have failed, and else as a success.
    pub fn add_max_success_counts(&self, record: &[u16], weight: f64, counts: &mut [f64]) {
        let count_compromised = |cells: &[u32]| cells.iter().filter(|&&cell| record[cell as usize] == 1).count();
        let compromised_counts: Vec<_> = self.sources.iter_lists().map(count_compromised).collect();
        for (member, (inputs, &kind)) in self.inputs.iter_lists().zip(&self.kinds).enumerate() {
            let is_clean = record[member] != 1;
            counts[2 * member + if is_clean { FAILURE } else { SUCCESS }] += weight;
            let outcome = if is_clean && kind == Gate::Or { FAILURE } else { SUCCESS };
            for input in inputs {
                let self_count =
                    if is_clean { 0 } else { self.sources[input.source].len() - input.attacker_count as usize };
                let attempt_count = compromised_counts[input.source as usize] - self_count;
                counts[input.parameter_index as usize + outcome] += weight * attempt_count as f64;
            }
        }
    }

    pub const fn estimate_scc_cost(size: usize) -> f64 {
        COST_PER_TRANSITION * (1u64 << (2 * size)) as f64
    }
}
