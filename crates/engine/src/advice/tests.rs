use std::sync::Arc;

use rand::RngExt;

use super::adviser::predict_next_step;
use super::forecast::{Forecast, compute_stride_exponents};
use super::*;
use crate::detection::oracle::{DenseFilter, generate_random_evidence};
use crate::detection::{
    Engine, Filter, FilterPlan, InferenceLimits, Likelihood, NodeEvidence, Sensors, compute_expected_error_count,
};
use crate::model::{Edge, Endpoint, Group, Model, NodeIndex, Sensor, SensorCoverage};
use crate::testing::{assert_close, build_edge, build_graph, create_rng, generate_random_graph};

fn build_adviser_and_filter(model: &Model, engine: Engine) -> (Adviser, Filter) {
    let plan = Arc::new(
        FilterPlan::new(model, InferenceLimits { engine: Some(engine), ..InferenceLimits::default() }).unwrap(),
    );
    (Adviser::new(model, plan.clone(), Arc::new(Sensors::new(model, &[]))), Filter::new(plan))
}

/// A random five-node model, whose first two nodes share a host, and feasible evidence for one step.
fn generate_case(seed: u64) -> Option<(Model, Vec<NodeEvidence>)> {
    let rng = &mut create_rng(seed);
    let mut model = generate_random_graph(5, 8, true, rng);
    model.nodes.iter_mut().for_each(|node| node.value = Some(rng.random_range(0.0..5.0)));
    model.nodes[..2].iter_mut().for_each(|node| node.host = Some("shared".into()));
    let coverage = SensorCoverage::Only(Vec::new());
    model.sensors.push(Sensor { id: "scan".into(), false_alarm: 0.05, miss: 0.2, entry_miss: Some(0.5), coverage });
    let evidence = generate_random_evidence(&model, rng);
    DenseFilter::new(&model).step(&evidence).then_some((model, evidence))
}

fn run_dense_filter<'a>(model: &'a Model, steps: &[&[NodeEvidence]]) -> Option<DenseFilter<'a>> {
    let mut dense = DenseFilter::new(model);
    steps.iter().all(|evidence| dense.step(evidence)).then_some(dense)
}

fn build_reimage_evidence(model: &Model, nodes: &[NodeIndex]) -> Vec<NodeEvidence> {
    let build_evidence = |node: NodeIndex| {
        let host = &model.node(node).host;
        let is_reimaged = nodes.iter().any(|&other| other == node || host.is_some() && model.node(other).host == *host);
        NodeEvidence {
            survival_probability: if is_reimaged { model.node_reimage_failure(node) } else { 1.0 },
            ..NodeEvidence::NONE
        }
    };
    (0..model.nodes.len() as NodeIndex).map(build_evidence).collect()
}

fn compute_dense_loss(model: &Model, past_evidence: &[NodeEvidence], nodes: &[NodeIndex], horizon: u64) -> f64 {
    let (mut dense, mut sum) = (run_dense_filter(model, &[past_evidence]).unwrap(), 0.0);
    for step in 0..horizon {
        dense.step(&build_reimage_evidence(model, if step == 0 { nodes } else { &[] }));
        sum += model.nodes.iter().zip(dense.compute_marginals()).map(|(node, p)| node.value.unwrap() * p).sum::<f64>();
    }
    sum / horizon as f64
}

/// The expected error count after inspecting `nodes` while node 4 is reimaged, by enumerating the observations.
fn compute_dense_errors(model: &Model, past_evidence: &[NodeEvidence], nodes: &[NodeIndex]) -> f64 {
    let likelihoods =
        [Likelihood { clean: 0.05, entry: 0.5, ongoing: 0.8 }, Likelihood { clean: 0.95, entry: 0.5, ongoing: 0.2 }];
    let before = run_dense_filter(model, &[past_evidence]).unwrap().log_likelihood;
    let compute_errors = |outcome: usize| {
        let mut next = build_reimage_evidence(model, &[4]);
        for (bit, &node) in nodes.iter().enumerate() {
            next[node as usize].likelihood = likelihoods[outcome >> bit & 1];
        }
        let dense = run_dense_filter(model, &[past_evidence, &next])?;
        Some((dense.log_likelihood - before).exp() * compute_expected_error_count(&dense.compute_marginals()))
    };
    (0..1 << nodes.len()).filter_map(compute_errors).sum()
}

/// Asserts that each suggestion is the greedy minimiser of `cost`, and that the list stops only when no gain remains.
#[track_caller]
fn assert_greedy(suggestions: &[Suggestion], count: usize, cost: impl Fn(&[NodeIndex]) -> f64, seed: u64) {
    let nodes: Vec<_> = suggestions.iter().map(|suggestion| suggestion.node).collect();
    for index in 0..count.min(suggestions.len() + 1) {
        let gain = |node| cost(&nodes[..index]) - cost(&[&nodes[..index], &[node]].concat());
        let best = (0..5).filter(|node| !nodes[..index].contains(node)).map(gain).fold(0.0, f64::max);
        let (reported, actual) =
            suggestions.get(index).map_or((0.0, 0.0), |suggestion| (suggestion.gain, gain(suggestion.node)));
        assert_close(&[reported], &[actual], 1e-10, format!("seed {seed}, suggestion {index}"));
        assert_close(&[reported], &[best], 1e-6, format!("seed {seed}, suggestion {index}"));
    }
}

#[test]
fn exact_advice_matches_enumeration() {
    for (seed, (model, past_evidence)) in (0..40).filter_map(|seed| Some((seed, generate_case(seed)?))) {
        let (adviser, mut filter) = build_adviser_and_filter(&model, Engine::Exact);
        filter.step(&past_evidence).unwrap();
        let inspections = adviser.suggest_inspections(&filter, &[4], 3);
        assert!(adviser.are_inspection_gains_exact(&inspections) && adviser.are_reimage_gains_exact(6));
        assert_greedy(&inspections, 3, |nodes| compute_dense_errors(&model, &past_evidence, nodes), seed);
        let hosts = adviser.suggest_reimages(&filter, &[4], 3, 6, &[0, 1, 2, 3, 4]);
        assert_greedy(&hosts, 3, |nodes| compute_dense_loss(&model, &past_evidence, &[nodes, &[4]].concat(), 6), seed);
    }
}

#[test]
fn forecast_selection_is_near_optimal() {
    for engine in [Engine::Exact, Engine::Approximate] {
        let (mut achieved_gain, mut optimal_gain, mut error) = (0.0, 0.0, 0.0);
        for (model, past_evidence) in (0..100).filter_map(generate_case) {
            let (adviser, mut filter) = build_adviser_and_filter(&model, engine);
            filter.step(&past_evidence).unwrap();
            let gain = |node| {
                compute_dense_loss(&model, &past_evidence, &[], 8)
                    - compute_dense_loss(&model, &past_evidence, &[node], 8)
            };
            optimal_gain += (0..5).map(gain).fold(0.0, f64::max);
            for suggestion in adviser.select_by_forecast(&filter, &[], 1, 8, vec![0, 2, 3, 4]) {
                achieved_gain += gain(suggestion.node);
                error += (suggestion.gain - gain(suggestion.node)).abs();
            }
        }
        assert!(
            achieved_gain > 0.97 * optimal_gain && error < 0.1 * achieved_gain,
            "{engine:?}: {achieved_gain} of {optimal_gain}, off by {error}"
        );
    }
}

#[test]
fn marginal_gain_equals_loss_reduction_on_a_tree() {
    let mut model = build_graph(&[0.02; 16], &[(0, 1, 0.1), (1, 2, 0.2), (1, 3, 0.3), (4, 3, 0.9), (3, 5, 0.1)]);
    model.groups = [0..1, 5..16].map(|members| Group { name: String::new(), members: members.collect() }).into();
    model.edges.push(Edge { to: Endpoint::Group(1), ..build_edge(2, 0, 0.05) });
    (model.prior, model.nodes[3].gate) = (0.3, crate::model::Gate::And);
    model.edges.remove(4);
    let mut grouped = Model { prior: 0.1, ..build_graph(&[0.01; 16], &[]) };
    grouped.groups = [0..8, 8..16].map(|members| Group { name: String::new(), members: members.collect() }).into();
    grouped.edges.push(Edge { from: Endpoint::Group(0), to: Endpoint::Group(1), ..build_edge(0, 0, 0.02) });
    for model in [model, grouped] {
        let (adviser, filter) = build_adviser_and_filter(&model, Engine::Approximate);
        let mut forecast =
            Forecast::new(&adviser, &predict_next_step(&filter, &adviser.build_unobserved_step(&[])), 100);
        for node in (0..16).rev() {
            let (before, marginal_gain) = (forecast.compute_loss(), forecast.compute_marginal_gains()[node as usize]);
            forecast.mark_reimaged(&[node]);
            assert!(marginal_gain > 0.0);
            assert_close(&[marginal_gain], &[before - forecast.compute_loss()], 1e-12, node);
        }
    }
}

#[test]
fn strides_sum_to_horizon_and_have_bounded_count() {
    for steps in (0..3000).chain([1 << 20, 99_999_999]) {
        let strides = compute_stride_exponents(steps);
        assert_eq!(strides.iter().map(|power| 1 << power).sum::<u64>(), steps);
        assert!(strides.len() <= 64 && strides.is_sorted(), "{steps}");
    }
}

#[test]
fn long_horizon_forecast_is_within_5_percent() {
    let mut model = build_graph(&[1e-5, 0.0, 0.0, 0.0], &[(0, 1, 1e-3), (1, 2, 5e-4), (2, 3, 2e-3)]);
    model.nodes.iter_mut().for_each(|node| node.value = Some(1.0));
    model.nodes[0].prior = Some(0.7);
    let (adviser, mut filter) = build_adviser_and_filter(&model, Engine::Approximate);
    filter.predict();
    let suggestion = adviser.suggest_reimages(&filter, &[], 1, 2016, &[0, 1, 2, 3])[0];
    let loss = |nodes| compute_dense_loss(&model, &[NodeEvidence::NONE; 4], nodes, 2016);
    assert_close(&[f64::from(suggestion.node), suggestion.gain / (loss(&[]) - loss(&[0]))], &[0.0, 1.0], 0.05, "");
}

#[test]
fn pair_marginals_give_exact_inspection_gains_on_two_nodes() {
    for seed in 0..20 {
        let rng = &mut create_rng(seed);
        let model = Model { prior: rng.random_range(0.1..0.5), ..build_graph(&[0.1, 0.0], &[(0, 1, rng.random())]) };
        let [exact, approximate] = [Engine::Exact, Engine::Approximate].map(|engine| {
            let (adviser, mut filter) = build_adviser_and_filter(&model, engine);
            filter.predict();
            adviser.suggest_inspections(&filter, &[1], 2).iter().map(|suggestion| suggestion.gain).collect::<Vec<_>>()
        });
        assert_close(&approximate, &exact, 1e-9, seed);
    }
}

#[test]
fn breaks_ties_by_variance_and_skips_certain_nodes() {
    let mut model = build_graph(&[0.0; 4], &[]);
    model.nodes.iter_mut().zip([0.001, 0.004, 0.0, 0.002]).for_each(|(node, prior)| node.prior = Some(prior));
    let (adviser, filter) = build_adviser_and_filter(&model, Engine::Exact);
    assert_eq!(adviser.suggest_inspections(&filter, &[], 9), [1, 3, 0].map(|node| Suggestion { node, gain: 0.0 }));
    for engine in [Engine::Exact, Engine::Approximate] {
        let (adviser, filter) = build_adviser_and_filter(&model, engine);
        let hosts = adviser.suggest_reimages(&filter, &[], usize::MAX, 5, &[0, 2, 3]);
        assert_eq!(hosts.iter().map(|host| host.node).collect::<Vec<_>>(), [3, 0]);
    }
}
