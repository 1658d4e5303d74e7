use petgraph::algo::is_cyclic_directed;
use petgraph::graph::DiGraph;
use rand::RngExt;

use crate::model::{Gate, Model, Node, Table, TableForm};
use crate::risk::oracle::{enumerate_posterior, generate_random_model, generate_random_observations};
use crate::testing::{assert_close, build_graph, create_rng};

fn expand_model(model: &Model, max_table_size: usize) -> Model {
    Model { nodes: model.expand_to_full_tables(max_table_size, 1 << 20).unwrap(), ..Model::default() }
}

/// A gate at node 0, and `parent_count` parents that are compromised with probability `external`.
fn build_wide_gate(parent_count: u32, external: f64, p: impl Fn(u32) -> f64) -> Model {
    let mut externals = vec![external; parent_count as usize + 1];
    externals[0] = 0.125;
    build_graph(&externals, &(1..=parent_count).map(|parent| (parent, 0, p(parent))).collect::<Vec<_>>())
}

#[test]
fn full_tables_preserve_posteriors() {
    let mut compared_count = 0;
    for seed in 0..600 {
        let rng = &mut create_rng(seed);
        let model = generate_random_model(rng);
        if is_cyclic_directed(&DiGraph::<(), ()>::from_edges(model.iter_links().map(|link| (link.from, link.to)))) {
            continue;
        }
        let (observations, tables) = (generate_random_observations(&model, rng), expand_model(&model, usize::MAX));
        let (expected, actual) =
            (enumerate_posterior(&model, &observations), enumerate_posterior(&tables, &observations));
        assert_close(&[actual.0], &[expected.0], 1e-12, seed);
        if expected.0 > 0.0 {
            assert_close(&actual.1, &expected.1, 1e-12, seed);
            compared_count += 1;
        }
    }
    assert!(compared_count > 200);
}

#[test]
fn auxiliary_nodes_preserve_marginals() {
    let rng = &mut create_rng(1);
    let or = build_wide_gate(10, 0.8, |parent| 0.05 * f64::from(parent));
    let mut and = build_wide_gate(10, 0.8, |parent| 1.0 - 0.01 * f64::from(parent));
    and.nodes[0].gate = Gate::And;
    let mut noisy = build_wide_gate(6, 0.3, |_| 0.0);
    let rows = (0..13).map(|_| [rng.random_range(0.0..0.2), rng.random_range(0.0..0.2)]);
    let rows = rows.flat_map(|[a, b]| [a, b, 1.0 - a - b]).collect();
    let states = ["high", "low", "none"].map(String::from).to_vec();
    let table = Table { states, parents: (1..=6).collect(), form: TableForm::NoisyMax, rows };
    noisy.edges.clear();
    noisy.nodes[0] = Node { id: "n0".into(), table: Some(Box::new(table)), ..Node::default() };

    for mut model in [or, and, noisy] {
        model.nodes[1].id = "n0_part1".into();
        let (unchained, chained) = (expand_model(&model, usize::MAX), expand_model(&model, 64));
        assert_eq!(chained.nodes[model.nodes.len()].id, "n0_part2");
        let expected = enumerate_posterior(&unchained, &[]).1;
        assert_close(&enumerate_posterior(&chained, &[]).1[..expected.len()], &expected, 1e-12, "marginals");
    }
}

#[test]
fn wide_gate_expands_linearly_within_size_limit() {
    let model = build_wide_gate(1000, 0.5, |_| 0.5);
    assert_eq!(model.expand_to_full_tables(usize::MAX, 1 << 20), None);
    let nodes = model.expand_to_full_tables(8192, 25_000).unwrap();
    assert_eq!(nodes.len(), 1001 + 249);
    assert_eq!(model.expand_to_full_tables(8192, 10_000), None);
}

#[test]
fn preserves_precision_of_tiny_probabilities() {
    let mut model = build_wide_gate(2, 0.5, |_| 1e-30);
    model.nodes[0].external = 0.0.into();
    let table = expand_model(&model, 8).nodes.remove(0).table.unwrap();
    assert_eq!(table.rows, [1.0, 0.0, 1.0, 1e-30, 1.0, 1e-30, 1.0, 2e-30]);
}
