//! Detects records that appear to include only incidents.

use crate::model::{Model, NodeIndex};
use crate::risk::sampling::RecordSampler;

/// Bias is reported if the model expects at least this many records of a kind that never occurs.
const MIN_EXPECTED_COUNT: f64 = 10.0;
const BLOCK_COUNT: u64 = 4;
const SAMPLE_COUNT: usize = BLOCK_COUNT as usize * RecordSampler::BLOCK_SIZE;

/// A condition that every record satisfies, although the model expects many that do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectionBias {
    /// This node is compromised in every record.
    AlwaysCompromised(NodeIndex),
    /// Every record has a compromised node.
    AnyCompromised,
    /// Every record has a compromised node that has no external attack, so some edge succeeded.
    AlwaysPropagated,
}

/// The selections that all records so far satisfy, each with the nodes of which one must be compromised.
pub struct SelectionBiasDetector(Vec<(SelectionBias, Vec<NodeIndex>)>);

fn is_any_compromised(nodes: &[NodeIndex], record: &[u16]) -> bool {
    nodes.iter().any(|&node| record[node as usize] == 1)
}

impl SelectionBiasDetector {
    pub fn new(model: &Model) -> Self {
        let gates: Vec<_> = (0..).zip(&model.nodes).filter(|(_, node)| node.table.is_none()).map(|(i, _)| i).collect();
        let internal_nodes = gates.iter().copied().filter(|&node| model.node(node).external.p == 0.0).collect();
        let mut candidates: Vec<_> =
            gates.iter().map(|&node| (SelectionBias::AlwaysCompromised(node), vec![node])).collect();
        candidates.extend([(SelectionBias::AnyCompromised, gates), (SelectionBias::AlwaysPropagated, internal_nodes)]);
        Self(candidates)
    }

    pub fn observe_records(&mut self, states: &[u16], width: usize) {
        self.0.retain(|(_, nodes)| states.chunks(width).all(|record| is_any_compromised(nodes, record)));
    }

    /// The remaining selection that is least probable under `model`, if it is significant.
    pub fn detect_bias(&self, model: &Model, record_count: u64) -> Option<SelectionBias> {
        self.0.first()?;
        let sets: Vec<_> = self.0.iter().map(|(_, nodes)| nodes.as_slice()).collect();
        let excluded_count = RecordSampler::new(model).count_all_clean(0, BLOCK_COUNT, &sets);
        let (&(kind, _), excluded_count) = self.0.iter().zip(excluded_count).rev().max_by_key(|pair| pair.1)?;
        (record_count as f64 * f64::from(excluded_count) / SAMPLE_COUNT as f64 >= MIN_EXPECTED_COUNT).then_some(kind)
    }
}
