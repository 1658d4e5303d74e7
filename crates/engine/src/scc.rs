//! Strongly connected components of a directed graph.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use petgraph::visit::DfsPostOrder;

/// The components in topological order. Each lists its vertices in reverse postorder, so most arcs point forwards.
pub(crate) fn find_sorted_components(vertex_count: usize, arcs: impl Iterator<Item = (u32, u32)>) -> Vec<Vec<u32>> {
    let mut graph = DiGraph::<(), ()>::with_capacity(vertex_count, 0);
    for _ in 0..vertex_count {
        graph.add_node(());
    }
    graph.extend_with_edges(arcs);
    let (mut search, mut finish_times, mut finish_time) = (DfsPostOrder::empty(&graph), vec![0; vertex_count], 0);
    for root in graph.node_indices() {
        search.move_to(root);
        while let Some(vertex) = search.next(&graph) {
            finish_times[vertex.index()] = finish_time;
            finish_time += 1;
        }
    }
    let components = kosaraju_scc(&graph).into_iter().rev().map(|mut component| {
        component.sort_unstable_by_key(|vertex| std::cmp::Reverse(finish_times[vertex.index()]));
        component.into_iter().map(|vertex| vertex.index() as u32).collect()
    });
    components.collect()
}
