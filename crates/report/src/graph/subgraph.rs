//! Selects a subgraph that is small enough to draw, without expanding a large group into node pairs.

use std::collections::BTreeMap;

use bagwatch_engine::model::{Endpoint, Model, NodeIndex};

/// A graph of up to this many nodes is drawn whole.
const MAX_NODES: usize = 40;
/// A larger graph is reduced to this many top-ranked nodes, and about as many of their neighbours.
const TOP_NODE_COUNT: usize = 14;
const MAX_ARROWS: usize = 64;

/// `from` and `to` are indices into [`Subgraph::nodes`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Arrow {
    pub from: usize,
    pub to: usize,
    pub is_bidirectional: bool,
    pub is_on_route: bool,
    probability: f64,
}

pub struct Subgraph {
    pub nodes: Vec<NodeIndex>,
    pub(super) arrows: Vec<Arrow>,
    /// Describes the omitted nodes and arrows; empty if there are none.
    pub(super) truncation_notice: String,
}

impl Subgraph {
    /// The whole graph if it is small, else the first of `ranked` and their highest-ranked neighbours.
    /// `ranking_description` completes "the 14 nodes ...", and `route` lists the arrows to highlight.
    pub fn from_ranking(
        model: &Model,
        ranked: &[NodeIndex],
        ranking_description: &str,
        route: &[(NodeIndex, NodeIndex)],
    ) -> Self {
        let node_count = model.nodes.len();
        if node_count <= MAX_NODES {
            return Self::from_nodes(model, (0..node_count as NodeIndex).collect(), route);
        }
        let (top_nodes, rest) = ranked.split_at((route.len() + 1).clamp(TOP_NODE_COUNT, MAX_NODES).min(ranked.len()));
        let mut is_neighbour = vec![false; node_count];
        for_each_edge_group(model, top_nodes, |from, to, (top_sources, top_targets), _| {
            for (nodes, other_end) in [(to, top_sources), (from, top_targets)] {
                nodes.iter().take_while(|_| !other_end.is_empty()).for_each(|&node| is_neighbour[node as usize] = true);
            }
        });
        let max_neighbours = TOP_NODE_COUNT.min(MAX_NODES - top_nodes.len());
        let neighbours = rest.iter().filter(|&&node| is_neighbour[node as usize]).take(max_neighbours);
        let mut subgraph = Self::from_nodes(model, top_nodes.iter().chain(neighbours).copied().collect(), route);
        let (top_nodes, neighbours) = (top_nodes.len(), subgraph.nodes.len() - top_nodes.len());
        let notice = format!(
            "Cut from {node_count} nodes to the {top_nodes} {ranking_description}, and {neighbours} of their neighbours. "
        );
        subgraph.truncation_notice.insert_str(0, &notice);
        subgraph
    }

    /// Exactly these distinct nodes, with the arrows between them.
    pub fn from_nodes(model: &Model, nodes: Vec<NodeIndex>, route: &[(NodeIndex, NodeIndex)]) -> Self {
        let mut arrows_by_pair = BTreeMap::<_, Arrow>::new();
        for_each_edge_group(model, &nodes, |_, _, (sources, targets), probability| {
            let pairs = sources.iter().flat_map(|&from| targets.iter().map(move |&to| (from, to)));
            for (from, to) in pairs.filter(|(from, to)| from != to) {
                let is_on_route = route.contains(&(nodes[from], nodes[to]));
                let new_arrow = Arrow { from, to, is_bidirectional: false, is_on_route, probability };
                let arrow = arrows_by_pair.entry((from.min(to), from.max(to))).or_insert(new_arrow);
                let is_bidirectional = arrow.is_bidirectional || arrow.from != from;
                let probability = arrow.probability.max(probability);
                *arrow = Arrow { is_bidirectional, probability, ..if is_on_route { new_arrow } else { *arrow } };
            }
        });
        let mut arrows: Vec<_> = arrows_by_pair.into_values().collect();
        // A route's arrow must show its direction.
        arrows.iter_mut().for_each(|arrow| arrow.is_bidirectional &= !arrow.is_on_route);
        let mut truncation_notice = String::new();
        if arrows.len() > MAX_ARROWS {
            let count = arrows.len();
            truncation_notice =
                format!("Of {count} arrows, only the {MAX_ARROWS} likeliest ways into each node in turn are drawn.");
            arrows.sort_by(|a, b| b.probability.total_cmp(&a.probability));
            let mut in_degrees = vec![0; nodes.len()];
            let assign_rank = |arrow: Arrow| {
                in_degrees[arrow.to] += 1;
                (if arrow.is_on_route { 0 } else { in_degrees[arrow.to] }, arrow)
            };
            let mut ranked_arrows: Vec<_> = arrows.into_iter().map(assign_rank).collect();
            ranked_arrows.sort_by_key(|&(rank, _)| rank);
            arrows = ranked_arrows.into_iter().take(MAX_ARROWS).map(|(_, arrow)| arrow).collect();
        }
        Self { nodes, arrows, truncation_notice }
    }
}

/// Calls `visit` for each edge and each table node, with the sources, the targets, the indices in `selected` of
/// the selected sources and targets, and the probability.
fn for_each_edge_group(
    model: &Model,
    selected: &[NodeIndex],
    mut visit: impl FnMut(&[NodeIndex], &[NodeIndex], (&[usize], &[usize]), f64),
) {
    let mut indices = vec![None; model.nodes.len()];
    selected.iter().enumerate().for_each(|(position, &node)| indices[node as usize] = Some(position));
    let find_selected =
        |nodes: &[NodeIndex]| nodes.iter().filter_map(|&node| indices[node as usize]).collect::<Vec<_>>();
    let groups: Vec<_> = model.groups.iter().map(|group| find_selected(&group.members)).collect();
    let get_indices = |endpoint: Endpoint| match endpoint {
        Endpoint::Node(node) => indices[node as usize].as_slice(),
        Endpoint::Group(group) => &groups[group as usize],
    };
    for edge in &model.edges {
        let (from, to) = (edge.from, edge.to);
        visit(model.members(&from), model.members(&to), (get_indices(from), get_indices(to)), edge.probability.p);
    }
    for (node, index) in model.nodes.iter().zip(0..) {
        if let Some(table) = &node.table {
            visit(&table.parents, &[index], (&find_selected(&table.parents), get_indices(Endpoint::Node(index))), 1.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use bagwatch_engine::model::{Edge, Group, Node};

    use super::*;

    #[test]
    fn truncates_dense_group_with_notice() {
        let all = Endpoint::Group(0);
        let model = Model {
            nodes: vec![Node::default(); 50_000],
            groups: vec![Group { name: "all".into(), members: (0..50_000).collect() }],
            edges: vec![Edge { id: None, from: all, to: all, probability: 0.1.into(), source: None }],
            ..Model::default()
        };
        let ranked: Vec<_> = (0..50_000).rev().collect();
        let subgraph = Subgraph::from_ranking(&model, &ranked, "likeliest", &[(49_990, 49_999)]);
        assert_eq!((&subgraph.nodes[..], subgraph.arrows.len()), (&ranked[..28], MAX_ARROWS));
        let highlighted = subgraph.arrows.iter().filter(|arrow| arrow.is_on_route);
        assert_eq!(highlighted.map(|arrow| (arrow.from, arrow.to)).collect::<Vec<_>>(), [(9, 0)]);
        assert!(
            subgraph.truncation_notice.contains("50000 nodes") && subgraph.truncation_notice.contains("378 arrows")
        );
    }
}
