//! Seeded inputs and comparisons that the tests share.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::detection::{Filter, InferenceLimits, NodeEvidence};
use crate::events::EventLog;
use crate::model::{Edge, Endpoint, Gate, Group, Model, Node, NodeIndex};
use crate::simulation::{Scenario, SimulateError, Simulator};
use crate::truth::{CompromiseRecord, GroundTruth};

pub fn create_rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

pub fn build_edge(from: NodeIndex, to: NodeIndex, p: f64) -> Edge {
    Edge { id: None, from: Endpoint::Node(from), to: Endpoint::Node(to), probability: p.into(), source: None }
}

/// OR nodes `n0`, `n1` and so on, with `externals` as their probabilities of external attack.
pub fn build_graph(externals: &[f64], edges: &[(NodeIndex, NodeIndex, f64)]) -> Model {
    let build_node = |(i, &p): (usize, &f64)| Node { id: format!("n{i}"), external: p.into(), ..Node::default() };
    let edges = edges.iter().map(|&(from, to, p)| build_edge(from, to, p)).collect();
    Model { nodes: externals.iter().enumerate().map(build_node).collect(), edges, ..Model::default() }
}

/// A complete graph, written as one edge from a group to itself.
pub fn build_clique(node_count: u32, external: f64, p: f64) -> Model {
    let mut model = build_graph(&vec![external; node_count as usize], &[]);
    model.groups.push(Group { name: "all".into(), members: (0..node_count).collect() });
    model.edges.push(Edge { from: Endpoint::Group(0), to: Endpoint::Group(0), ..build_edge(0, 0, p) });
    model
}

/// A probability that is sometimes exactly 0 or 1.
fn generate_random_probability(rng: &mut Xoshiro256PlusPlus) -> f64 {
    [0.0, 1.0, 1.0].get(rng.random_range(0..16)).copied().unwrap_or_else(|| rng.random_range(0.02..0.95))
}

/// A graph with both gates, parallel edges and deterministic nodes. If `is_cyclic`, it may have cycles and a group.
pub fn generate_random_graph(node_count: u32, edge_count: u32, is_cyclic: bool, rng: &mut Xoshiro256PlusPlus) -> Model {
    let mut model = build_graph(&vec![0.0; node_count as usize], &[]);
    for node in &mut model.nodes {
        node.gate = if rng.random_bool(0.3) { Gate::And } else { Gate::Or };
        node.external = if rng.random_bool(0.5) { generate_random_probability(rng) } else { 0.0 }.into();
        node.prior = rng.random_bool(0.5).then(|| generate_random_probability(rng));
        node.reimage_failure = Some(generate_random_probability(rng));
    }
    for _ in 0..edge_count {
        let (a, b) = (rng.random_range(0..node_count), rng.random_range(0..node_count));
        if a != b {
            let (from, to) = if is_cyclic { (a, b) } else { (a.min(b), a.max(b)) };
            model.edges.push(build_edge(from, to, generate_random_probability(rng)));
        }
    }
    if is_cyclic && rng.random_bool(0.3) {
        let members = (0..node_count).filter(|_| rng.random_bool(0.4)).collect();
        model.groups.push(Group { name: "group".into(), members });
        let mut choose_endpoint = || if rng.random_bool(0.7) { Endpoint::Group(0) } else { Endpoint::Node(0) };
        let (from, to) = (choose_endpoint(), choose_endpoint());
        model.edges.push(Edge { from, to, ..build_edge(0, 0, generate_random_probability(rng)) });
    }
    model
}

/// Simulates `run_count` runs in memory. They are named from 1 if there are several.
pub fn simulate_runs(
    model: &Model,
    scenario: Scenario,
    run_count: u32,
) -> Result<(EventLog, GroundTruth), SimulateError> {
    let simulator = Simulator::new(model, scenario, InferenceLimits::default())?;
    let names: Vec<_> = (1..=run_count).filter(|_| run_count > 1).map(|run| run.to_string()).collect();
    let mut log = EventLog { runs: names.clone(), ..EventLog::default() };
    let mut truth = GroundTruth { runs: names, compromised: Vec::new() };
    for run in 0..run_count {
        let mut trial = simulator.start_trial(run);
        for step in 1..=scenario.step_count as i64 {
            trial.advance()?;
            log.events.extend(trial.events());
            truth.compromised.extend(trial.iter_compromised_nodes().map(|node| CompromiseRecord { run, step, node }));
        }
    }
    Ok((log, truth))
}

impl Filter {
    /// A prediction step: no observations and no reimaging.
    pub(crate) fn predict(&mut self) {
        self.step_without_observations(&vec![NodeEvidence::NONE; self.probabilities().len()]);
    }
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, context: impl std::fmt::Display) {
    let is_close =
        actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| (a - e).abs() <= tolerance);
    assert!(is_close, "{context}:\n  actual {actual:?}\nexpected {expected:?}");
}
