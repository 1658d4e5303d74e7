//! Graph layout: a layered layout for each connected component, with the components packed in rows.

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use petgraph::unionfind::UnionFind;

use super::subgraph::Arrow;
use crate::figure::WIDTH;

pub type Point = (f64, f64);

pub const BOX_HEIGHT: f64 = 40.0;
const MARGIN: f64 = 10.0;

pub struct Layout {
    pub centers: Vec<Point>,
    /// The polyline of each arrow.
    pub paths: Vec<Vec<Point>>,
    pub size: Point,
}

pub fn compute_layout(widths: &[f64], arrows: &[Arrow]) -> Layout {
    let mut components: Vec<_> = find_connected_components(widths.len(), arrows)
        .into_iter()
        .map(|nodes| {
            let arrow_indices: Vec<_> =
                (0..arrows.len()).filter(|&arrow| nodes.contains(&arrows[arrow].from)).collect();
            let compute_in_direction = |direction| {
                compute_layered_layout(&nodes, arrow_indices.iter().map(|&arrow| &arrows[arrow]), widths, direction)
            };
            let mut best = compute_in_direction(RankDir::LR);
            if best.size.0 > 1.2 * WIDTH {
                best = std::cmp::min_by(best, compute_in_direction(RankDir::TB), |a, b| a.size.0.total_cmp(&b.size.0));
            }
            (nodes, arrow_indices, best)
        })
        .collect();
    components.sort_by(|a, b| b.2.size.1.total_cmp(&a.2.size.1));
    let mut combined =
        Layout { centers: vec![(0.0, 0.0); widths.len()], paths: vec![Vec::new(); arrows.len()], size: (0.0, 0.0) };
    let (mut left, mut top) = (0.0, 0.0);
    for (nodes, arrow_indices, component) in components {
        if left + component.size.0 > WIDTH {
            (left, top) = (0.0, combined.size.1);
        }
        let shift = |&(x, y): &Point| (x + left, y + top);
        for (node, center) in nodes.into_iter().zip(&component.centers) {
            combined.centers[node] = shift(center);
        }
        for (arrow, path) in arrow_indices.into_iter().zip(&component.paths) {
            combined.paths[arrow] = path.iter().map(shift).collect();
        }
        left += component.size.0;
        combined.size = (combined.size.0.max(left), combined.size.1.max(top + component.size.1));
    }
    combined
}

fn find_connected_components(node_count: usize, arrows: &[Arrow]) -> Vec<Vec<usize>> {
    let mut components = UnionFind::new(node_count);
    for arrow in arrows {
        components.union(arrow.from, arrow.to);
    }
    let members = |root| (0..node_count).filter(|&node| components.find(node) == root).collect::<Vec<_>>();
    (0..node_count).map(members).filter(|members| !members.is_empty()).collect()
}

fn compute_layered_layout<'a>(
    nodes: &[usize],
    arrows: impl Iterator<Item = &'a Arrow>,
    widths: &[f64],
    rankdir: RankDir,
) -> Layout {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for &node in nodes {
        let label = NodeLabel { width: widths[node], height: BOX_HEIGHT, ..NodeLabel::default() };
        graph.set_node(node.to_string(), Some(label));
    }
    let endpoints: Vec<_> = arrows.map(|arrow| (arrow.from.to_string(), arrow.to.to_string())).collect();
    for (from, to) in &endpoints {
        graph.set_edge(from, to, Some(EdgeLabel::default()), None);
    }
    // Wide boxes need more space between layers for arrows to pass their neighbours.
    let ranksep = if rankdir == RankDir::TB { 56.0 } else { 40.0 };
    let options = LayoutOptions { rankdir, nodesep: 18.0, edgesep: 10.0, ranksep, ..LayoutOptions::default() };
    dagre::layout(&mut graph, Some(options));
    let center = |node: &usize| {
        graph.node(&node.to_string()).and_then(|positioned| positioned.x.zip(positioned.y)).unwrap_or_default()
    };
    let path = |(from, to): &(String, String)| {
        graph.edge(from, to, None).iter().flat_map(|edge| &edge.points).map(|point| (point.x, point.y)).collect()
    };
    let mut centers: Vec<Point> = nodes.iter().map(center).collect();
    let mut paths: Vec<Vec<Point>> = endpoints.iter().map(path).collect();
    // dagre's bounding box excludes the arrows.
    let corners = nodes
        .iter()
        .zip(&centers)
        .flat_map(|(&node, &(x, y))| [-0.5, 0.5].map(|side| (x + side * widths[node], y + side * BOX_HEIGHT)));
    let (mut low, mut high) = ((f64::MAX, f64::MAX), (f64::MIN, f64::MIN));
    for (x, y) in corners.chain(paths.iter().flatten().copied()) {
        low = (low.0.min(x - MARGIN), low.1.min(y - MARGIN));
        high = (high.0.max(x + MARGIN), high.1.max(y + MARGIN));
    }
    centers.iter_mut().chain(paths.iter_mut().flatten()).for_each(|point| *point = (point.0 - low.0, point.1 - low.1));
    Layout { centers, paths, size: (high.0 - low.0, high.1 - low.1) }
}
