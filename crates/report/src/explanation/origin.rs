//! Formats the probability that a compromise came from one origin.

use bagwatch_engine::model::{Gate, Model, NodeIndex};

use crate::formatting::{format_percent, format_posterior};
use crate::timeline::TimeScale;

/// Shows 100% only if the model has no other origin for a compromise of `node`.
pub fn format_origin_share(model: &Model, scale: TimeScale, node: NodeIndex, probability: f64) -> String {
    let definition = model.node(node);
    let active_edges = model.edges.iter().filter(|edge| {
        model.compute_step_probability(edge.probability) > 0.0 && model.members(&edge.to).contains(&node)
    });
    let sources = active_edges.flat_map(|edge| model.members(&edge.from)).filter(|&&from| from != node);
    let internal_count = sources.take(if definition.gate == Gate::And { 1 } else { 2 }).count();
    let external_count = usize::from(model.compute_step_probability(definition.external) > 0.0);
    let initial_count = usize::from(model.node_prior(node) > 0.0 || scale.step_offset > 0);
    if internal_count + external_count + initial_count == 1 && probability > 0.9999 {
        format_percent(1.0)
    } else {
        format_posterior(probability)
    }
}

#[cfg(test)]
mod tests {
    use bagwatch_engine::detection::StepGrid;
    use bagwatch_engine::model::{Edge, Endpoint, Node};

    use super::*;

    #[test]
    fn formats_100_percent_only_for_the_sole_origin() {
        let nodes = [0.1, 0.0, 1e-20].map(|p: f64| Node { external: p.into(), ..Node::default() }).into();
        let from = Endpoint::Node(0);
        let edge = |to| Edge { id: None, from, to: Endpoint::Node(to), probability: 0.5.into(), source: None };
        let model = Model { nodes, edges: vec![edge(1), edge(2)], ..Model::default() };
        let shares = [0, 1, 2].map(|node| format_origin_share(&model, StepGrid::Numbered.into(), node, 1.0));
        assert_eq!(shares, ["100%", "100%", ">99.9%"]);
    }
}
