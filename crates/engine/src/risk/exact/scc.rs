//! Finds the strongly connected components (SCCs) of an attack graph, and a small feedback vertex set for each.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::query::TooLarge;
use crate::model::{Link, NodeIndex};

/// The limit on all SCC factors together. One SCC needs about `links * (feedback vertices + 2)^3` entries.
const MAX_ENTRIES: usize = 30_000_000;

pub(super) struct SccDecomposition {
    /// The SCC index of each node, in topological order.
    pub component: Vec<u32>,
    /// For each node, the number of feedback vertices in its SCC; 0 if it lies on no cycle.
    pub feedback_vertex_counts: Vec<u32>,
    pub is_feedback_vertex: Vec<bool>,
}

type Graph = DiGraphMap<NodeIndex, (), foldhash::fast::FixedState>;

impl SccDecomposition {
    pub fn from_links(node_count: usize, links: &[Link]) -> Result<Self, TooLarge> {
        let mut sccs = Self {
            component: vec![u32::MAX; node_count],
            feedback_vertex_counts: vec![0; node_count],
            is_feedback_vertex: vec![false; node_count],
        };
        let graph = Graph::from_edges(links.iter().map(|link| (link.from, link.to)));
        let mut entry_count = 0;
        for (members, component_index) in kosaraju_scc(&graph).iter().rev().zip(0..) {
            members.iter().for_each(|&node| sccs.component[node as usize] = component_index);
            if members.len() > 1 {
                entry_count += sccs.select_feedback_set(&graph, members, MAX_ENTRIES - entry_count)?;
            }
        }
        Ok(sccs)
    }

    /// Greedily removes the node with the largest in-degree times out-degree until the SCC is acyclic.
    /// Returns the number of factor entries that the SCC needs, which must not exceed `limit`.
    fn select_feedback_set(&mut self, graph: &Graph, members: &[NodeIndex], limit: usize) -> Result<usize, TooLarge> {
        let component_graph = build_induced_subgraph(graph, members);
        let count_entries = |feedback_count: usize| component_graph.edge_count() * (feedback_count + 2).pow(3);
        let (mut feedback_vertex_count, mut cyclic) = (0, vec![members.to_vec()]);
        while let Some(nodes) = cyclic.pop() {
            feedback_vertex_count += 1;
            if count_entries(feedback_vertex_count) > limit {
                return Err(TooLarge);
            }
            let mut subgraph = build_induced_subgraph(&component_graph, &nodes);
            let count_paths_through = |&node: &NodeIndex| {
                subgraph.neighbors(node).count() * subgraph.neighbors_directed(node, petgraph::Incoming).count()
            };
            let feedback_vertex = subgraph.nodes().max_by_key(count_paths_through).expect("an SCC is not empty");
            self.is_feedback_vertex[feedback_vertex as usize] = true;
            subgraph.remove_node(feedback_vertex);
            cyclic.extend(kosaraju_scc(&subgraph).into_iter().filter(|component| component.len() > 1));
        }
        members.iter().for_each(|&node| self.feedback_vertex_counts[node as usize] = feedback_vertex_count as u32);
        Ok(count_entries(feedback_vertex_count))
    }
}

fn build_induced_subgraph(graph: &Graph, nodes: &[NodeIndex]) -> Graph {
    let mut subgraph = Graph::default();
    nodes.iter().for_each(|&node| _ = subgraph.add_node(node));
    for (from, to, ()) in nodes.iter().flat_map(|&node| graph.edges(node)) {
        if subgraph.contains_node(to) {
            subgraph.add_edge(from, to, ());
        }
    }
    subgraph
}
