//! Graph metrics of each node: degrees, height and betweenness centrality.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rayon::prelude::*;
use serde::Serialize;

use crate::adjacency::Adjacency;
use crate::interrupt;
use crate::model::{Model, NodeIndex};
use crate::risk::exact::MAX_LINKS;

/// Betweenness is summed over this many partitions, so that it does not depend on the thread count.
const PARTITION_COUNT: usize = 16;
/// The approximate limit on visited nodes and arcs. Exact betweenness is quadratic in the graph size.
const MAX_VISITS: u64 = 200_000_000;
const MIN_SOURCES: u64 = 256;
/// If there are too many links to expand, this many members represent each group.
pub(super) const GROUP_REPRESENTATIVE_COUNT: usize = 8;

/// A node's position in the graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct NodeMetrics {
    /// The number of distinct parents.
    pub in_degree: u32,
    /// The number of distinct children.
    pub out_degree: u32,
    /// The length of the longest path from a root, with each strongly connected component contracted to one node.
    pub height: u32,
}

pub(super) struct GraphMetrics {
    pub node_metrics: Vec<NodeMetrics>,
    /// Whether only the links incident to a group representative were expanded.
    pub is_sparsified: bool,
    children: Adjacency<NodeIndex>,
}

/// The links incident to a group representative, which preserve strong connectivity. The others only add to degrees.
fn build_sparsified_arcs(model: &Model, node_metrics: &mut [NodeMetrics]) -> Vec<(NodeIndex, NodeIndex)> {
    let mut arcs = Vec::new();
    for edge in &model.edges {
        let [sources, targets] = [&edge.from, &edge.to].map(|endpoint| model.members(endpoint));
        let [(first_sources, other_sources), (first_targets, other_targets)] =
            [sources, targets].map(|members| members.split_at(members.len().min(GROUP_REPRESENTATIVE_COUNT)));
        for (sources, targets) in [(first_sources, targets), (other_sources, first_targets)] {
            arcs.extend(sources.iter().flat_map(|&from| targets.iter().map(move |&to| (from, to))));
        }
        let build_neighbour_counter = |members: &[NodeIndex]| {
            let members: foldhash::HashSet<NodeIndex> = members.iter().copied().collect();
            move |node| members.len() as u32 - u32::from(members.contains(&node))
        };
        let (children, parents) = (build_neighbour_counter(other_targets), build_neighbour_counter(other_sources));
        other_sources.iter().for_each(|&node| node_metrics[node as usize].out_degree += children(node));
        other_targets.iter().for_each(|&node| node_metrics[node as usize].in_degree += parents(node));
    }
    arcs.retain(|(from, to)| from != to);
    arcs
}

impl GraphMetrics {
    pub fn from_model(model: &Model) -> Self {
        let tables = model.nodes.iter().zip(0..).filter_map(|(node, index)| Some((node.table.as_ref()?, index)));
        let is_sparsified = model.link_count() > MAX_LINKS;
        let mut node_metrics = vec![NodeMetrics::default(); model.nodes.len()];
        let mut arcs = match is_sparsified {
            true => build_sparsified_arcs(model, &mut node_metrics),
            false => model.iter_links().map(|link| (link.from, link.to)).collect(),
        };
        arcs.extend(tables.flat_map(|(table, child)| table.parents.iter().map(move |&parent| (parent, child))));
        arcs.sort_unstable();
        arcs.dedup();
        for &(from, to) in &arcs {
            node_metrics[from as usize].out_degree += 1;
            node_metrics[to as usize].in_degree += 1;
        }
        let children = Adjacency::from_pairs(node_metrics.len(), || arcs.iter().copied());
        for members in kosaraju_scc(&DiGraph::<(), ()>::from_edges(&arcs)).iter().rev() {
            let height = members.iter().map(|node| node_metrics[node.index()].height).max().unwrap_or(0);
            for &child in members.iter().flat_map(|node| &children[node.index() as NodeIndex]) {
                node_metrics[child as usize].height = node_metrics[child as usize].height.max(height + 1);
            }
            members.iter().for_each(|node| node_metrics[node.index()].height = height);
        }
        Self { node_metrics, is_sparsified, children }
    }

    /// The sampling interval of source nodes that keeps [`Self::compute_betweenness`] within `MAX_VISITS`.
    pub fn compute_source_stride(&self) -> usize {
        let size: u64 = self.children.iter_lists().map(|children| 1 + children.len() as u64).sum();
        self.node_metrics.len().div_ceil((MAX_VISITS / size.max(1)).max(MIN_SOURCES) as usize).max(1)
    }

    /// The betweenness centrality of each node, over the shortest paths that start at every `stride`th node.
    pub fn compute_betweenness(&self, stride: usize) -> Vec<f64> {
        let compute_partial = |partition| self.compute_partial_betweenness(partition, stride);
        let partial_sums: Vec<_> = (0..PARTITION_COUNT).into_par_iter().map(compute_partial).collect();
        (0..self.node_metrics.len()).map(|node| partial_sums.iter().map(|partition| partition[node]).sum()).collect()
    }

    /// Brandes's algorithm for the sources in one partition.
    fn compute_partial_betweenness(&self, partition: usize, stride: usize) -> Vec<f64> {
        const UNVISITED: u32 = u32::MAX;
        let node_count = self.node_metrics.len();
        let [mut totals, mut path_counts, mut dependencies] = [(); 3].map(|()| vec![0.0f64; node_count]);
        let (mut distance, mut order) = (vec![UNVISITED; node_count], Vec::new());
        let children = |node: usize| self.children[node as NodeIndex].iter().map(|&child| child as usize);
        for source in (partition * stride..node_count).step_by(PARTITION_COUNT * stride) {
            interrupt::unwind_if_cancelled();
            (distance[source], path_counts[source]) = (0, 1.0);
            order.push(source);
            let mut queue_index = 0;
            while let Some(&node) = order.get(queue_index) {
                queue_index += 1;
                for child in children(node) {
                    if distance[child] == UNVISITED {
                        (distance[child], path_counts[child]) = (distance[node] + 1, 0.0);
                        order.push(child);
                    }
                    if distance[child] == distance[node] + 1 {
                        path_counts[child] = (path_counts[child] + path_counts[node]).min(f64::MAX);
                    }
                }
            }
            for &node in order[1..].iter().rev() {
                let successors = children(node).filter(|&child| distance[child] == distance[node] + 1);
                dependencies[node] =
                    successors.map(|child| path_counts[node] / path_counts[child] * (1.0 + dependencies[child])).sum();
                totals[node] += dependencies[node];
            }
            order.drain(..).for_each(|node| distance[node] = UNVISITED);
        }
        totals
    }
}
