//! The test oracle: static risk by enumerating every exploit outcome and every table state.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::Observation;
use crate::model::{Endpoint, Gate, Model, Node, NodeIndex, Table, TableForm};
use crate::testing::{assert_close, build_graph, create_rng, generate_random_graph};

/// The probability of the evidence, and the marginals given it, laid out by [`Model::compute_state_offsets`].
///
/// The marginals are undefined if that probability is 0.
pub(crate) fn enumerate_posterior(model: &Model, observations: &[Observation]) -> (f64, Vec<f64>) {
    let starts = model.compute_state_offsets();
    let (mut evidence, mut joint) = (0.0, vec![0.0; starts[model.nodes.len()]]);
    for_each_outcome(model, |states, probability| {
        if observations.iter().all(|observation| states[observation.node as usize] == observation.state as usize) {
            evidence += probability;
            states.iter().zip(&starts).for_each(|(state, start)| joint[start + state] += probability);
        }
    });
    (evidence, joint.iter().map(|probability| probability / evidence).collect())
}

/// Calls `visit` with the node states and the probability of each outcome. States may repeat.
pub(crate) fn for_each_outcome(model: &Model, mut visit: impl FnMut(&[usize], f64)) {
    let (attempts, links): (_, Vec<_>) = (collect_attempt_probabilities(model), model.iter_links().collect());
    let uncertain: Vec<_> = (0..attempts.len()).filter(|&attempt| is_uncertain(attempts[attempt])).collect();
    let tables: Vec<_> =
        model.nodes.iter().enumerate().filter_map(|(j, node)| Some((j, node.table.as_deref()?))).collect();
    let table_outcomes: usize = tables.iter().map(|(_, table)| table.states.len()).product();
    let mut succeeds: Vec<_> = attempts.iter().map(|&p| p == 1.0).collect();

    for outcome in 0..1u64 << uncertain.len() {
        let mut probability = 1.0;
        for (bit, &attempt) in uncertain.iter().enumerate() {
            succeeds[attempt] = outcome >> bit & 1 == 1;
            probability *= if succeeds[attempt] { attempts[attempt] } else { 1.0 - attempts[attempt] };
        }
        let mut states: Vec<_> = succeeds[links.len()..].iter().map(|&external| usize::from(external)).collect();
        let is_compromised = |j: usize, states: &[usize]| {
            let incoming = links.iter().zip(&succeeds).filter(|(link, _)| link.to as usize == j);
            let mut inputs = incoming.map(|(link, &succeeds)| succeeds && states[link.from as usize] == 1);
            match model.nodes[j].gate {
                Gate::Or => inputs.any(|input| input),
                Gate::And => inputs.next() == Some(true) && inputs.all(|input| input),
            }
        };
        while let Some(j) = (0..states.len()).find(|&j| states[j] == 0 && is_compromised(j, &states)) {
            states[j] = 1;
        }
        for mut digits in 0..table_outcomes {
            for &(j, table) in &tables {
                states[j] = digits % table.states.len();
                digits /= table.states.len();
            }
            let probabilities =
                tables.iter().map(|&(j, table)| compute_table_probability(model, table, &states, states[j]));
            visit(&states, probability * probabilities.product::<f64>());
        }
    }
}

/// The success probability of each link, then of each node's `external`.
fn collect_attempt_probabilities(model: &Model) -> Vec<f64> {
    let links = model.iter_links().map(|link| model.edges[link.edge as usize].probability.p);
    links.chain(model.nodes.iter().map(|node| node.external.p)).collect()
}

fn is_uncertain(p: f64) -> bool {
    0.0 < p && p < 1.0
}

fn compute_table_probability(model: &Model, table: &Table, states: &[usize], state: usize) -> f64 {
    let row = |index: usize| &table.rows[index * table.states.len()..][..table.states.len()];
    let parents = table.parents.iter().map(|&i| (model.node(i).state_count(), states[i as usize]));
    if table.form == TableForm::Full {
        return row(parents.fold(0, |index, (state_count, state)| index * state_count + state))[state];
    }
    // P(all draws so far are weaker than `state`) and P(the strongest so far is `state`).
    let (mut weaker, mut equal, mut first_row) = (1.0, 0.0, 0);
    for (state_count, parent_state) in parents.chain([(1, 0)]) {
        let row = row(first_row + parent_state);
        let weaker_mass: f64 = row[state + 1..].iter().sum();
        equal = equal * (row[state] + weaker_mass) + weaker * row[state];
        weaker *= weaker_mass;
        first_row += state_count;
    }
    equal
}

/// A random model of gates, tables or both, in shuffled order, that can be enumerated in milliseconds.
pub(crate) fn generate_random_model(rng: &mut Xoshiro256PlusPlus) -> Model {
    loop {
        let (gate_count, table_count) = match rng.random_range(0..4) {
            0 => (0, rng.random_range(1..=7)),
            1 => (rng.random_range(1..=4), rng.random_range(1..=3)),
            _ => (rng.random_range(2..=7), 0),
        };
        let edge_count = rng.random_range(gate_count..=2 * gate_count + gate_count / 2);
        let mut model = generate_random_graph(gate_count, edge_count, gate_count > 0 && rng.random_bool(0.6), rng);
        for index in gate_count..gate_count + table_count {
            let table = Some(Box::new(generate_random_table(&model, rng)));
            model.nodes.push(Node { id: format!("n{index}"), table, ..Node::default() });
        }
        let tables = model.nodes.iter().filter_map(|node| node.table.as_ref());
        let table_bits: f64 = tables.map(|table| (table.states.len() as f64).log2()).sum();
        let attempt_bits = collect_attempt_probabilities(&model).into_iter().filter(|&p| is_uncertain(p)).count();
        if table_bits + attempt_bits as f64 <= 12.0 {
            shuffle_nodes(&mut model, rng);
            return model;
        }
    }
}

fn generate_random_table(model: &Model, rng: &mut Xoshiro256PlusPlus) -> Table {
    let state_count = [1, 2, 2, 2, 3, 3, 4][rng.random_range(0..7)];
    let mut parents: Vec<_> = (0..model.nodes.len() as NodeIndex).collect();
    parents.shuffle(rng);
    parents.truncate(rng.random_range(0..=4));
    let sizes = parents.iter().map(|&parent| model.node(parent).state_count());
    let (form, row_count) = match rng.random_bool(0.3) {
        true => (TableForm::NoisyMax, sizes.sum::<usize>() + 1),
        false => (TableForm::Full, sizes.product()),
    };
    let zero_rate = [0.0, 0.0, 0.3, 0.3, 1.0][rng.random_range(0..5)];
    let row = |_| {
        let nonzero_state = rng.random_range(0..state_count);
        let weight = |state| match state != nonzero_state && rng.random_bool(zero_rate) {
            true => 0.0,
            false => rng.random_range(0.05..1.0),
        };
        let weights: Vec<f64> = (0..state_count).map(weight).collect();
        let sum: f64 = weights.iter().sum();
        weights.into_iter().map(move |weight| weight / sum)
    };
    let rows = (0..row_count).flat_map(row).collect();
    Table { states: (0..state_count).map(|state| format!("s{state}")).collect(), parents, form, rows }
}

fn shuffle_nodes(model: &mut Model, rng: &mut Xoshiro256PlusPlus) {
    let mut permutation: Vec<_> = (0..model.nodes.len() as NodeIndex).collect();
    permutation.shuffle(rng);
    for (node, &new_index) in model.nodes.clone().into_iter().zip(&permutation) {
        model.nodes[new_index as usize] = node;
    }
    let endpoints = model.edges.iter_mut().flat_map(|edge| [&mut edge.from, &mut edge.to]);
    let endpoints =
        endpoints.filter_map(|endpoint| if let Endpoint::Node(node) = endpoint { Some(node) } else { None });
    let members = model.groups.iter_mut().flat_map(|group| &mut group.members);
    let parents = model.nodes.iter_mut().flat_map(|node| &mut node.table).flat_map(|t| &mut t.parents);
    endpoints.chain(members).chain(parents).for_each(|node| *node = permutation[*node as usize]);
}

/// Up to three observations of distinct nodes. They may be impossible.
pub(crate) fn generate_random_observations(model: &Model, rng: &mut Xoshiro256PlusPlus) -> Vec<Observation> {
    let mut nodes: Vec<_> = (0..model.nodes.len() as NodeIndex).collect();
    nodes.shuffle(rng);
    nodes.truncate(rng.random_range(0..=3));
    let observe = |node| Observation { node, state: rng.random_range(0..model.node(node).state_count() as u32) };
    nodes.into_iter().map(observe).collect()
}

#[test]
fn cycle_cannot_compromise_itself() {
    let model = build_graph(&[0.2, 0.0], &[(0, 1, 0.5), (1, 0, 1.0)]);
    assert_close(&enumerate_posterior(&model, &[]).1, &[0.8, 0.2, 0.9, 0.1], 1e-15, "prior");
    let (evidence, marginals) = enumerate_posterior(&model, &[Observation { node: 1, state: 0 }]);
    assert_close(&[evidence, marginals[1]], &[0.9, 0.1 / 0.9], 1e-15, "posterior");
}

#[test]
fn noisy_max_takes_the_state_listed_first() {
    let mut model = build_graph(&[0.5, 0.0], &[]);
    let (states, rows) = (vec!["on".into(), "off".into()], vec![0.0, 1.0, 0.8, 0.2, 0.1, 0.9]);
    model.nodes[1].table = Some(Box::new(Table { states, parents: vec![0], form: TableForm::NoisyMax, rows }));
    assert_close(&enumerate_posterior(&model, &[]).1, &[0.5, 0.5, 0.46, 0.54], 1e-15, "1 - 0.6 * 0.9");
}

#[test]
fn random_models_are_distributions() {
    for seed in 0..100 {
        let rng = &mut create_rng(seed);
        let model = generate_random_model(rng);
        let (total, prior) = enumerate_posterior(&model, &[]);
        assert_close(&[total], &[1.0], 1e-12, seed);
        if let [observation] = generate_random_observations(&model, rng)[..] {
            let expected = prior[model.compute_state_offsets()[observation.node as usize] + observation.state as usize];
            assert_close(&[enumerate_posterior(&model, &[observation]).0], &[expected], 1e-12, seed);
        }
    }
}
