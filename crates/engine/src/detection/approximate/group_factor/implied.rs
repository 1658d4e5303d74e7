//! Finds edges between groups that a model lists pair by pair. As group factors, they are faster and more accurate.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::layout::{ImpliedGroup, MIN_MEMBERS, is_large_group};
use crate::detection::dynamics::TransitionModel;
use crate::model::{Gate, NodeIndex};

/// Finds the implied groups among the `transitions` of `nodes`, and removes their edges.
pub(crate) fn extract_groups(nodes: &[NodeIndex], transitions: &mut [TransitionModel]) -> Vec<ImpliedGroup> {
    let mut targets_by_members = HashMap::<Vec<NodeIndex>, Vec<(usize, f64)>>::default();
    let mut parents = Vec::new();
    for (index, transition) in transitions.iter().enumerate() {
        if transition.gate == Gate::Or && transition.parents.len() >= MIN_MEMBERS {
            parents.clone_from(&transition.parents);
            parents.sort_by(|a, b| a.1.total_cmp(&b.1));
            for equal_parents in parents.chunk_by(|a, b| a.1 == b.1).filter(|chunk| chunk.len() >= MIN_MEMBERS) {
                let members = equal_parents.iter().map(|&(parent, _)| parent).collect();
                targets_by_members.entry(members).or_default().push((index, equal_parents[0].1));
            }
        }
    }
    let large_groups =
        targets_by_members.into_iter().filter(|(members, targets)| is_large_group(members.len(), targets.len()));
    let mut groups = Vec::new();
    // Sorted, so that the result does not depend on the hash order.
    for (members, targets) in large_groups.collect::<BTreeMap<_, _>>() {
        for &(index, probability) in &targets {
            transitions[index].parents.retain(|&(_, parent_probability)| parent_probability != probability);
        }
        let targets = targets.into_iter().map(|(index, probability)| (nodes[index], probability)).collect();
        groups.push(ImpliedGroup { members, targets });
    }
    groups
}
