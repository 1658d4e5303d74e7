//! The attack graph, or a subgraph of it, drawn as boxes and arrows.

mod layout;
mod subgraph;

use askama::Template;
use bagwatch_engine::model::{Gate, Model, Node, NodeIndex};
use layout::{BOX_HEIGHT, Point, compute_layout};
use subgraph::Arrow;
pub use subgraph::Subgraph;

use crate::figure::{Figure, WIDTH};
use crate::markup::{estimate_text_width, truncate_middle};
use crate::plot::{Legend, LegendEntry, Symbol};

/// The text below a node's name in one frame.
pub struct NodeAnnotation {
    pub text: String,
    /// Determines the node's fill colour.
    pub probability: Option<f64>,
}

pub struct GraphView<'a> {
    pub model: &'a Model,
    pub subgraph: Subgraph,
    /// For each node of `subgraph`, its annotation in each frame. The last frame is shown initially.
    pub annotations: Vec<Vec<NodeAnnotation>>,
    /// The labels of the time slider; empty for a figure without one.
    pub frame_labels: Vec<String>,
}

impl GraphView<'_> {
    pub fn render_figure(self, title: &str, caption: &str) -> Figure {
        let Subgraph { nodes, arrows, truncation_notice } = &self.subgraph;
        let nodes = nodes.iter().zip(&self.annotations);
        let mut nodes: Vec<_> = nodes.map(|(&node, frames)| NodeShape::new(self.model.node(node), frames)).collect();
        let layout = compute_layout(&nodes.iter().map(|node| node.width).collect::<Vec<_>>(), arrows);
        nodes.iter_mut().zip(layout.centers).for_each(|(node, center)| node.center = center);
        let arrows =
            arrows.iter().zip(&layout.paths).filter_map(|(arrow, path)| ArrowShape::new(arrow, path)).collect();
        let legend = self.build_legend();
        let origin = ((WIDTH - layout.size.0).max(0.0) / 2.0, legend.height + 6.0);
        let size = (layout.size.0.max(WIDTH), layout.size.1 + origin.1);
        let caption = format!("{caption} {truncation_notice}");
        Figure::new(title, caption.trim(), size, &GraphSvg { legend, origin, arrows, nodes })
            .with_slider(self.frame_labels)
    }

    fn build_legend(&self) -> Legend {
        let has_node =
            |predicate: fn(&Node) -> bool| self.subgraph.nodes.iter().any(|&node| predicate(self.model.node(node)));
        let entries = [
            (has_node(|node| node.table.is_none() && node.gate == Gate::Or), "OR: any way in", Symbol::OrNode),
            (has_node(|node| node.gate == Gate::And), "AND: needs every arrow", Symbol::AndNode),
            (has_node(is_exposed), "Open to outside", Symbol::Exposure),
            (self.subgraph.arrows.iter().any(|arrow| arrow.is_on_route), "Likeliest route", Symbol::Route),
        ];
        let entries =
            entries.into_iter().filter(|entry| entry.0).map(|(_, name, symbol)| LegendEntry::new(name, symbol));
        let is_coloured = self.annotations.iter().flatten().any(|annotation| annotation.probability.is_some());
        Legend::new(entries.chain(LegendEntry::build_heat_scale().into_iter().filter(|_| is_coloured)))
    }
}

/// Node indices in descending order of score.
pub fn rank_by_score(scores: &[f64]) -> Vec<NodeIndex> {
    let mut ranked: Vec<_> = (0..scores.len() as NodeIndex).collect();
    ranked.sort_by(|&a, &b| scores[b as usize].total_cmp(&scores[a as usize]));
    ranked
}

fn is_exposed(node: &Node) -> bool {
    node.external.p > 0.0 || node.external.per_day.is_some_and(|rate| rate > 0.0)
}

#[derive(Template)]
#[template(path = "graph.svg")]
struct GraphSvg<'a> {
    legend: Legend,
    origin: Point,
    arrows: Vec<ArrowShape>,
    nodes: Vec<NodeShape<'a>>,
}

struct NodeShape<'a> {
    node: &'a Node,
    name: String,
    gate_prefix: &'static str,
    /// The annotation text of each frame.
    annotations: Vec<&'a str>,
    /// The probability in the last frame.
    probability: f64,
    width: f64,
    center: Point,
}

impl<'a> NodeShape<'a> {
    /// Sizes the box for its widest text. `center` is set after layout.
    fn new(node: &'a Node, frames: &'a [NodeAnnotation]) -> Self {
        let name = truncate_middle(&node.id, 26);
        let gate_prefix = if node.gate == Gate::And { "AND · " } else { "" };
        let annotations: Vec<_> = frames.iter().map(|frame| frame.text.as_str()).collect();
        let widths = annotations.iter().map(|text| estimate_text_width(text) + estimate_text_width(gate_prefix));
        let width = widths.fold(estimate_text_width(&name), f64::max).ceil() + 16.0;
        let probability = frames.last().and_then(|frame| frame.probability).unwrap_or(0.0);
        Self { node, name, gate_prefix, annotations, probability, width, center: (0.0, 0.0) }
    }
}

struct ArrowShape {
    /// The `d` attribute of the path.
    path_data: String,
    /// The tip of each arrowhead, and its angle in degrees.
    heads: Vec<(Point, f64)>,
    is_on_route: bool,
}

impl ArrowShape {
    /// Rounds the corners of `path` with quadratic curves. `None` if it has fewer than two points.
    fn new(arrow: &Arrow, path: &[Point]) -> Option<Self> {
        let (&[first, second], &[penultimate, last]) = (path.first_chunk()?, path.last_chunk()?);
        let mut path_data = format!("M{:.0} {:.0}", first.0, first.1);
        for corner in path.windows(3) {
            let (x, y) = corner[1];
            let [from, to] = [corner[0], corner[2]].map(|end| (end.0.midpoint(x), end.1.midpoint(y)));
            path_data += &format!("L{:.0} {:.0}Q{x:.0} {y:.0} {:.0} {:.0}", from.0, from.1, to.0, to.1);
        }
        path_data += &format!("L{:.0} {:.0}", last.0, last.1);
        let build_head = |from: Point, tip: Point| (tip, (tip.1 - from.1).atan2(tip.0 - from.0).to_degrees());
        let mut heads = vec![build_head(penultimate, last)];
        heads.extend(arrow.is_bidirectional.then(|| build_head(second, first)));
        Some(Self { path_data, heads, is_on_route: arrow.is_on_route })
    }
}
