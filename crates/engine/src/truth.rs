//! Ground truth: the nodes that were compromised in each step.

use crate::model::NodeIndex;

/// The true states behind a log. A node is clean in every step for which it has no record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroundTruth {
    /// The names of the log's runs, then of runs that only the truth has. Empty when there is one unnamed run.
    pub runs: Vec<String>,
    /// Sorted and distinct.
    pub compromised: Vec<CompromiseRecord>,
}

/// One compromised node in one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CompromiseRecord {
    /// An index into [`GroundTruth::runs`], or 0 when that is empty.
    pub run: u32,
    /// The step number, from 1.
    pub step: i64,
    /// The compromised node.
    pub node: NodeIndex,
}

impl GroundTruth {
    /// Whether each of `node_count` nodes is compromised in `step` of `run`.
    pub fn compute_states(&self, run: u32, step: u64, node_count: usize) -> Vec<bool> {
        let (mut states, key) = (vec![false; node_count], (run, step as i64));
        let start = self.compromised.partition_point(|row| (row.run, row.step) < key);
        for row in self.compromised[start..].iter().take_while(|row| (row.run, row.step) == key) {
            states[row.node as usize] = true;
        }
        states
    }
}
