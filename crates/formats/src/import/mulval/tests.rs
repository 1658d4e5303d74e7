//! Compares the contracted model with the full graph, on random graphs with cycles.

use bagwatch_engine::model::{Edge, Endpoint, Gate, Model, Node};
use bagwatch_engine::risk::{RiskOptions, compute_posterior};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::build;
use super::graph::{Graph, Vertex, VertexKind};
use crate::import::Assumptions;

/// The oracle: one node per vertex, and one more for each vertex's own probability.
fn build_uncontracted_model(graph: &Graph) -> Model {
    let vertex_count = graph.vertices.len();
    let mut model = Model::default();
    let edge = |from: usize, to: usize| {
        let (from, to) = (Endpoint::Node(from as u32), Endpoint::Node(to as u32));
        Edge { id: None, from, to, probability: 1.0.into(), source: None }
    };
    for (index, vertex) in graph.vertices.iter().enumerate() {
        let gate = if vertex.kind == VertexKind::Derived { Gate::Or } else { Gate::And };
        model.nodes.push(Node { id: vertex.label.clone(), gate, ..Node::default() });
        model.edges.extend(vertex.inputs.iter().map(|&input| edge(input, index)));
        if vertex.kind != VertexKind::Derived {
            model.edges.push(edge(vertex_count + index, index));
        }
    }
    for (index, (p, _)) in graph.compute_probabilities().into_iter().enumerate() {
        model.nodes.push(Node { id: format!("own {index}"), external: p.into(), ..Node::default() });
    }
    model
}

fn compute_static_risk(model: &Model) -> Vec<f64> {
    let result = compute_posterior(model, &[], RiskOptions::default(), &mut |_, _| {}).unwrap();
    assert_eq!(result.engine_name(), "exact");
    result.marginals().iter().skip(1).step_by(2).copied().collect()
}

fn graph_strategy() -> impl Strategy<Value = Graph> {
    let probability_strategy = || select(vec![1.0, 1.0, 0.8, 0.35]);
    let rule = (any::<Index>(), vec(any::<Index>(), 1..3), probability_strategy());
    (vec(prop::bool::weighted(0.35), 2..7), vec(probability_strategy(), 1..4), vec(rule, 2..13)).prop_map(
        |(facts, given, rules)| {
            let mut vertices = Vec::new();
            let add_vertex = |vertices: &mut Vec<Vertex>, kind, name: &str, metric, inputs| {
                let number = vertices.len() as u64 + 1;
                vertices.push(Vertex { number, kind, label: format!("{name}(h{number},x)"), metric, inputs });
            };
            for (index, &is_retained) in facts.iter().enumerate() {
                let name = if is_retained || index == 0 { "execCode" } else { "netAccess" };
                add_vertex(&mut vertices, VertexKind::Derived, name, None, Vec::new());
            }
            for &p in &given {
                add_vertex(&mut vertices, VertexKind::Given, "hacl", Some(p), Vec::new());
            }
            for (head, inputs, p) in rules {
                let mut inputs: Vec<_> = inputs.iter().map(|input| input.index(facts.len() + given.len())).collect();
                inputs.sort_unstable();
                inputs.dedup();
                let index = vertices.len();
                vertices[head.index(facts.len())].inputs.push(index);
                add_vertex(&mut vertices, VertexKind::Rule, "RULE 1 ", Some(p), inputs);
            }
            Graph { vertices }
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn contraction_preserves_static_risk(graph in graph_strategy()) {
        let contracted = build::build_model(&graph, &Assumptions::default(), &mut Vec::new());
        let (expected, actual) = (compute_static_risk(&build_uncontracted_model(&graph)), compute_static_risk(&contracted));
        for (vertex, expected) in graph.vertices.iter().zip(expected) {
            let node = contracted.nodes.iter().position(|node| node.id == vertex.label);
            prop_assert!(node.is_some() || !vertex.is_code_execution());
            if let Some(node) = node {
                prop_assert!((actual[node] - expected).abs() < 1e-10, "{}: {} for {}", vertex.label, actual[node], expected);
            }
        }
    }
}
