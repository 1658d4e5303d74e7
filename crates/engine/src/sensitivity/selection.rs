//! Selects the nodes to perturb by graph metrics. Ties are broken by node id.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::topology::{GraphMetrics, NodeMetrics};
use crate::model::{Model, NodeIndex};

const SELECTION_SIZE: usize = 3;

/// The rule by which up to three nodes are selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SelectionCriterion {
    /// The most parents.
    InDegree,
    /// The most children.
    OutDegree,
    /// The highest betweenness centrality.
    Betweenness,
    /// One in-degree, at the minimum, median and maximum height.
    SameInDegree,
    /// One height, at the minimum, median and maximum in-degree.
    SameHeight,
    /// Named by the user.
    Chosen,
}

impl SelectionCriterion {
    /// The name used in reports.
    pub fn describe(self) -> &'static str {
        match self {
            Self::InDegree => "highest in-degree",
            Self::OutDegree => "highest out-degree",
            Self::Betweenness => "highest betweenness",
            Self::SameInDegree => "same in-degree",
            Self::SameHeight => "same height",
            Self::Chosen => "chosen",
        }
    }
}

/// A set of nodes whose parameters are perturbed.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSelection {
    /// The rule that selected them.
    pub criterion: SelectionCriterion,
    /// In the criterion's order.
    pub nodes: Vec<NodeIndex>,
    /// Set if the graph does not allow the criterion to be met exactly.
    pub warning: Option<String>,
}

/// For each value of one metric and then of another, the first node that has both.
type NodesByMetrics = BTreeMap<u32, BTreeMap<u32, NodeIndex>>;

/// The five selections of the paper.
pub(super) fn select_nodes(model: &Model, metrics: &GraphMetrics) -> Vec<NodeSelection> {
    let mut by_id: Vec<NodeIndex> = (0..model.nodes.len() as NodeIndex).collect();
    by_id.sort_by_key(|&node| &model.node(node).id);
    let select_highest = |criterion, score: &dyn Fn(usize) -> u64| {
        let mut nodes = by_id.clone();
        nodes.sort_by_key(|&node| Reverse(score(node as usize)));
        nodes.truncate(SELECTION_SIZE);
        NodeSelection { criterion, nodes, warning: None }
    };
    let index_nodes = |get_keys: fn(NodeMetrics) -> (u32, u32)| {
        let mut nodes_by_metrics = NodesByMetrics::new();
        for &node in &by_id {
            let (outer, inner) = get_keys(metrics.node_metrics[node as usize]);
            nodes_by_metrics.entry(outer).or_default().entry(inner).or_insert(node);
        }
        nodes_by_metrics
    };
    let stride = metrics.compute_source_stride();
    let betweenness = metrics.compute_betweenness(stride);
    let warning =
        (stride > 1).then(|| format!("betweenness is estimated from the paths that start at one node in {stride}"));
    vec![
        select_highest(SelectionCriterion::InDegree, &|node| metrics.node_metrics[node].in_degree.into()),
        select_highest(SelectionCriterion::OutDegree, &|node| metrics.node_metrics[node].out_degree.into()),
        // Rounded, so that equal sums tie regardless of summation order.
        NodeSelection {
            warning,
            ..select_highest(SelectionCriterion::Betweenness, &|node| (betweenness[node] * 1e6).round() as u64)
        },
        select_same_in_degree(&index_nodes(|node_metrics| (node_metrics.in_degree, node_metrics.height))),
        select_same_height(&index_nodes(|node_metrics| (node_metrics.height, node_metrics.in_degree)), &by_id),
    ]
}

fn select_min_median_max(nodes: &BTreeMap<u32, NodeIndex>) -> Vec<NodeIndex> {
    let nodes: Vec<_> = nodes.values().copied().collect();
    let mut selected = vec![nodes[0], nodes[nodes.len() / 2], nodes[nodes.len() - 1]];
    selected.dedup();
    selected
}

fn select_same_in_degree(by_in_degree: &NodesByMetrics) -> NodeSelection {
    let heights = by_in_degree.values().min_by_key(|heights| Reverse(heights.len())).expect("a model has a node");
    let warning = (heights.len() < SELECTION_SIZE)
        .then(|| "no in-degree is found at three heights, so `same in-degree` has fewer nodes".into());
    NodeSelection { criterion: SelectionCriterion::SameInDegree, nodes: select_min_median_max(heights), warning }
}

fn select_same_height(by_height: &NodesByMetrics, by_id: &[NodeIndex]) -> NodeSelection {
    let mut rank = vec![0; by_id.len()];
    by_id.iter().enumerate().for_each(|(index, &node)| rank[node as usize] = index);
    // The heights from `low` to the first that gives three distinct in-degrees, spanning at most `max_width`.
    let find_height_range = |low: u32, max_width: u32| {
        let (mut in_degrees, mut high) = (BTreeMap::new(), low);
        for (&height, nodes) in by_height.range(low..=low.saturating_add(max_width)) {
            for (&in_degree, &node) in nodes {
                let first = in_degrees.entry(in_degree).or_insert(node);
                *first = std::cmp::min_by_key(*first, node, |&node| rank[node as usize]);
            }
            high = height;
            if in_degrees.len() >= SELECTION_SIZE {
                break;
            }
        }
        (low, high, in_degrees)
    };
    let (mut low, mut high, mut in_degrees) = find_height_range(0, u32::MAX);
    let has_enough_in_degrees = in_degrees.len() >= SELECTION_SIZE;
    for &start in by_height.keys().filter(|_| has_enough_in_degrees) {
        let (from, to, candidate_in_degrees) = find_height_range(start, high - low);
        if candidate_in_degrees.len() >= SELECTION_SIZE
            && (to - from, Reverse(candidate_in_degrees.len())) < (high - low, Reverse(in_degrees.len()))
        {
            (low, high, in_degrees) = (from, to, candidate_in_degrees);
        }
    }
    let warning = match has_enough_in_degrees {
        true => (low < high)
            .then(|| format!("no height has three in-degrees, so `same height` takes heights {low} to {high}")),
        false => {
            Some("the graph has fewer than three in-degrees, so `same height` has fewer nodes, from any height".into())
        }
    };
    NodeSelection { criterion: SelectionCriterion::SameHeight, nodes: select_min_median_max(&in_degrees), warning }
}
