use std::sync::Arc;

use rand::RngExt;

use super::projection::fit_conditional_table;
use crate::detection::oracle::{DenseFilter, generate_random_evidence};
use crate::detection::{Engine, Filter, FilterPlan, InferenceLimits, Likelihood, NodeEvidence};
use crate::model::{Edge, Endpoint, Gate, Group, Link, Model};
use crate::testing::{assert_close, build_edge, build_graph, create_rng, generate_random_graph};

const CONFIRMED: NodeEvidence =
    NodeEvidence { survival_probability: 1.0, likelihood: Likelihood { clean: 0.0, ..Likelihood::NEUTRAL } };

fn create_filter(model: &Model, engine: Engine) -> Filter {
    Filter::new(Arc::new(
        FilterPlan::new(model, InferenceLimits { engine: Some(engine), ..InferenceLimits::default() }).unwrap(),
    ))
}

/// Groups of these sizes, with edges between them.
fn create_group_model(sizes: &[u32], edges: &[(u32, u32, f64)], external: f64) -> Model {
    let mut model = build_graph(&vec![external; sizes.iter().sum::<u32>() as usize], &[]);
    let mut nodes = 0..;
    let group = |&size: &u32| Group { name: "group".into(), members: nodes.by_ref().take(size as usize).collect() };
    model.groups = sizes.iter().map(group).collect();
    let create_edge = |&(from, to, p): &(u32, u32, f64)| Edge {
        from: Endpoint::Group(from),
        to: Endpoint::Group(to),
        ..build_edge(0, 0, p)
    };
    model.edges = edges.iter().map(create_edge).collect();
    model
}

/// Evidence with false alarms on 1% of the nodes, and 1% of the nodes reimaged.
fn sample_false_alarms(node_count: usize, rng: &mut impl RngExt) -> Vec<NodeEvidence> {
    let (alert, no_alert) =
        (Likelihood { clean: 0.01, entry: 0.6, ongoing: 0.05 }, Likelihood { clean: 0.99, entry: 0.4, ongoing: 0.95 });
    let sample_evidence = |_| NodeEvidence {
        survival_probability: if rng.random_bool(0.01) { 0.1 } else { 1.0 },
        likelihood: if rng.random_bool(0.01) { alert } else { no_alert },
    };
    (0..node_count).map(sample_evidence).collect()
}

#[test]
fn fitted_table_matches_marginals_and_odds_ratio() {
    let rng = &mut create_rng(0);
    for _ in 0..2000 {
        let mut odds = || 10f64.powf(rng.random_range(-12.0..12.0));
        let (ratio, [first_marginal, second_marginal]) =
            (odds(), [odds(), odds()].map(|odds| [1.0 / (1.0 + odds), odds / (1.0 + odds)]));
        let table = fit_conditional_table(ratio, first_marginal, second_marginal);
        let marginal = |state: usize| {
            (first_marginal[0] * table[0][state] + first_marginal[1] * table[1][state]) / second_marginal[state]
        };
        let fitted = table[0][0] * table[1][1] / (table[0][1] * table[1][0]);
        assert_close(
            &[marginal(0), marginal(1), fitted / ratio],
            &[1.0; 3],
            1e-9,
            format!("{ratio} {first_marginal:?} {second_marginal:?}"),
        );
    }
}

#[test]
fn exact_on_pair_at_every_step_and_on_tree_at_first_step() {
    for seed in 0..300 {
        let rng = &mut create_rng(seed);
        let node_count = if seed % 2 == 0 { 2 } else { 8 };
        let mut model = generate_random_graph(node_count, 0, false, rng);
        for node in 1..node_count {
            let other = rng.random_range(0..node);
            let edge_options =
                [[(node, other)].to_vec(), [(other, node)].to_vec(), [(node, other), (other, node)].to_vec()];
            model.edges.extend(
                edge_options[rng.random_range(0..3)]
                    .iter()
                    .map(|&(from, to)| build_edge(from, to, rng.random_range(0.1..0.9))),
            );
        }
        let (mut oracle, mut filter) = (DenseFilter::new(&model), create_filter(&model, Engine::Approximate));
        for _ in 0..if node_count == 2 { 10 } else { 1 } {
            let evidence = generate_random_evidence(&model, rng);
            if !oracle.step(&evidence) {
                break;
            }
            filter.step(&evidence).unwrap();
            assert_close(filter.probabilities(), &oracle.compute_marginals(), 1e-7, seed);
            assert_close(&[filter.log_likelihood()], &[oracle.log_likelihood], 1e-7, seed);
        }
    }
}

#[test]
fn marginals_on_cyclic_graphs_are_close_to_exact() {
    let (mut total_error, mut count) = (0.0, 0.0);
    for seed in 0..300 {
        let rng = &mut create_rng(seed);
        let model = generate_random_graph(12, rng.random_range(8..40), true, rng);
        let (mut exact, mut approximate) =
            (create_filter(&model, Engine::Exact), create_filter(&model, Engine::Approximate));
        for _ in 0..20 {
            let (evidence, mut trial) = (generate_random_evidence(&model, rng), exact.clone());
            if trial.step(&evidence).is_ok() {
                exact = trial;
                approximate.step(&evidence).unwrap_or_else(|_| panic!("seed {seed}"));
                let pairs = approximate.probabilities().iter().zip(exact.probabilities());
                assert!(
                    pairs.clone().all(|(actual, _)| (0.0..=1.0).contains(actual))
                        && approximate.log_likelihood().is_finite(),
                    "seed {seed}"
                );
                (total_error, count) =
                    (total_error + pairs.map(|(actual, exact)| (actual - exact).abs()).sum::<f64>(), count + 12.0);
            }
        }
    }
    assert!(total_error / count < 0.005, "{}", total_error / count);
}

/// The probabilities, approximate and exact, after the last node is confirmed at step 40.
fn filter_with_last_node_confirmed(model: &Model) -> [Vec<f64>; 2] {
    [Engine::Approximate, Engine::Exact].map(|engine| {
        let (mut filter, mut evidence) = (create_filter(model, engine), vec![NodeEvidence::NONE; model.nodes.len()]);
        (1..40).for_each(|_| filter.predict());
        evidence[model.nodes.len() - 1] = CONFIRMED;
        filter.step(&evidence).unwrap();
        filter.probabilities().to_vec()
    })
}

#[test]
fn evidence_propagates_to_ancestors_in_chains_diamonds_and_ladders() {
    let model = |node_count: usize, edges: &[(u32, u32)], and_nodes: &[usize]| {
        let mut model =
            build_graph(&vec![0.0; node_count], &edges.iter().map(|&(from, to)| (from, to, 0.1)).collect::<Vec<_>>());
        model.nodes[0].external = 1e-6.into();
        and_nodes.iter().for_each(|&node| model.nodes[node].gate = Gate::And);
        model
    };
    let chain = model(8, &(0..7).map(|node| (node, node + 1)).collect::<Vec<_>>(), &[]);
    let diamonds = [(0, 1), (0, 2), (1, 3), (2, 3), (3, 4), (3, 5), (4, 6), (5, 6), (6, 7)];
    let rungs =
        (0..3).flat_map(|rung| [(1, 3), (1, 4), (2, 3), (2, 4)].map(|(from, to)| (from + 2 * rung, to + 2 * rung)));
    let ladder: Vec<_> = [(0, 1), (0, 2), (7, 9), (8, 9)].into_iter().chain(rungs).collect();
    let cases = [
        ("chain", chain),
        ("AND diamonds", model(8, &diamonds, &[3, 6])),
        ("AND ladder", model(10, &ladder, &[3, 4, 5, 6, 7, 8, 9])),
        ("OR diamonds", model(8, &diamonds, &[])),
        ("OR ladder", model(10, &ladder, &[])),
    ];
    for (name, model) in cases {
        let [approximate, exact] = filter_with_last_node_confirmed(&model);
        for (actual, exact) in approximate.into_iter().zip(exact) {
            assert_close(&[actual], &[exact], if exact > 0.999 { 0.01 } else { 0.25 }, name);
        }
    }
}

#[test]
fn group_marginals_stay_low_under_false_alarms() {
    let create_bidirectional_model = |sizes, p| create_group_model(sizes, &[(0, 1, p), (1, 0, p)], 0.0003);
    let subnets: Vec<_> =
        (1..5).flat_map(|subnet| [(0, subnet, 0.01), (subnet, 0, 0.01), (subnet, subnet, 0.002)]).collect();
    for model in [
        create_group_model(&[250], &[(0, 0, 0.0006)], 0.0003),
        create_bidirectional_model(&[200, 10], 0.07),
        create_bidirectional_model(&[200, 10], 0.007),
        create_bidirectional_model(&[40, 4], 0.07),
        create_group_model(&[8, 40, 40, 40, 40], &subnets, 0.0003),
        create_group_model(&[40; 3], &[(0, 1, 0.01), (1, 2, 0.01), (2, 0, 0.01)], 0.0003),
    ] {
        let (mut filter, rng, mut sum) = (create_filter(&model, Engine::Approximate), &mut create_rng(1), 0.0);
        for _ in 0..800 {
            filter.step(&sample_false_alarms(model.nodes.len(), rng)).unwrap();
            sum += filter.probabilities().iter().sum::<f64>();
        }
        assert!(sum / 800.0 / (model.nodes.len() as f64) < 0.03, "{sum}");
    }
}

#[test]
fn dense_cycles_ignore_false_alarms_and_detect_outbreak() {
    let create_bidirectional_model = |sizes| create_group_model(sizes, &[(0, 1, 0.07), (1, 0, 0.07)], 0.0003);
    for grouped in [
        create_bidirectional_model(&[200, 10]),
        create_bidirectional_model(&[30, 30]),
        create_group_model(&[60], &[(0, 0, 0.04)], 0.0003),
    ] {
        let (rng, node_count) = (&mut create_rng(1), grouped.nodes.len());
        let p = grouped.edges[0].probability.p;
        let edges =
            grouped.iter_links().map(|link| build_edge(link.from, link.to, p * rng.random_range(0.5..1.5))).collect();
        let mut filter = create_filter(&Model { edges, groups: Vec::new(), ..grouped.clone() }, Engine::Approximate);
        let mut step_and_average = |evidence: &[NodeEvidence]| {
            filter.step(evidence).unwrap();
            filter.probabilities().iter().sum::<f64>() / node_count as f64
        };
        let baseline_mean =
            (0..300).map(|_| step_and_average(&sample_false_alarms(node_count, rng))).sum::<f64>() / 300.0;
        assert!(baseline_mean < 0.03, "{node_count} nodes: {baseline_mean}");
        let mut evidence = vec![NodeEvidence::NONE; node_count];
        evidence[0] = CONFIRMED;
        let outbreak_mean = (0..20).map(|_| step_and_average(&evidence)).fold(0.0, f64::max);
        assert!(outbreak_mean > 0.9, "{node_count} nodes: {outbreak_mean}");
    }
}

#[test]
fn implied_groups_match_explicit_groups() {
    let grouped = create_group_model(&[40, 4], &[(0, 1, 0.07), (1, 0, 0.02)], 0.0003);
    let pair = |link: Link| Edge {
        probability: grouped.edges[link.edge as usize].probability,
        ..build_edge(link.from, link.to, 0.0)
    };
    let expanded = Model { edges: grouped.iter_links().map(pair).collect(), groups: Vec::new(), ..grouped.clone() };
    let (mut filters, rng) =
        ([&grouped, &expanded].map(|model| create_filter(model, Engine::Approximate)), &mut create_rng(3));
    for step in 0..100 {
        let mut evidence = sample_false_alarms(44, rng);
        evidence[3] = if step == 90 { CONFIRMED } else { evidence[3] };
        filters.iter_mut().for_each(|filter| filter.step(&evidence).unwrap());
        assert_close(filters[0].probabilities(), filters[1].probabilities(), 1e-9, "probabilities");
    }
}

#[test]
fn group_factor_tracks_exact_filter_through_outbreak() {
    let (model, rng) = (create_group_model(&[10], &[(0, 0, 0.01)], 0.002), &mut create_rng(2));
    let (mut exact, mut approximate, mut total_error) =
        (create_filter(&model, Engine::Exact), create_filter(&model, Engine::Approximate), 0.0);
    for step in 0..300 {
        let mut evidence = sample_false_alarms(10, rng);
        evidence[3] = if step == 100 { CONFIRMED } else { evidence[3] };
        [&mut exact, &mut approximate].into_iter().for_each(|filter| filter.step(&evidence).unwrap());
        total_error +=
            exact.probabilities().iter().zip(approximate.probabilities()).map(|(a, b)| (a - b).abs()).sum::<f64>()
                / 3000.0;
    }
    assert!(total_error < 0.02, "{total_error}");
    assert_close(&[approximate.log_likelihood()], &[exact.log_likelihood()], 2.0, "log-likelihood");
}

#[test]
fn marginals_stay_in_unit_interval_on_extreme_models() {
    let star = |gate| {
        let mut model = build_graph(&[0.01; 1001], &(1..=1000).map(|parent| (parent, 0, 1.0)).collect::<Vec<_>>());
        model.nodes[0].gate = gate;
        model
    };
    let ring = build_graph(&[0.01, 0.0, 0.0, 0.0], &[(0, 1, 1.0), (1, 2, 1.0), (2, 3, 1.0), (3, 0, 1.0), (0, 2, 1.0)]);
    for (model, step_count) in [
        (star(Gate::Or), 300),
        (star(Gate::And), 300),
        (create_group_model(&[1000, 3], &[(0, 1, 1.0), (1, 0, 1.0)], 0.01), 300),
        (ring, 1_000_000),
    ] {
        let (mut filter, rng) = (create_filter(&model, Engine::Approximate), &mut create_rng(3));
        let (mut state, mut evidence) = (vec![false; model.nodes.len()], vec![NodeEvidence::NONE; model.nodes.len()]);
        for _ in 0..step_count {
            // The sensor has no false alarms, and reports only feasible states.
            for ((compromised, evidence), node) in state.iter_mut().zip(&mut evidence).zip(&model.nodes) {
                let reimaged = rng.random_bool(0.05);
                *compromised = !reimaged && (*compromised || rng.random_bool(node.external.p));
                let no_alert = Likelihood { clean: 1.0, entry: 0.2, ongoing: 0.2 };
                let likelihood = if *compromised { CONFIRMED.likelihood } else { no_alert };
                *evidence = NodeEvidence { survival_probability: f64::from(u8::from(!reimaged)), likelihood };
            }
            filter.step(&evidence).unwrap();
            assert!(filter.probabilities().iter().all(|probability| (0.0..=1.0).contains(probability)));
        }
        assert!(filter.log_likelihood().is_finite());
    }
}

#[test]
fn results_are_independent_of_thread_count_and_checkpoints() {
    let mut model = create_group_model(&[60, 19_940], &[(0, 0, 0.001)], 0.001);
    let rng = &mut create_rng(4);
    model.edges.extend(
        (1..20_000)
            .flat_map(|node| [build_edge(node - 1, node, 0.1), build_edge(node, rng.random_range(0..node), 0.05)]),
    );
    let evidence: Vec<_> = (0..4).map(|_| sample_false_alarms(20_000, rng)).collect();
    let run = |thread_count: usize| {
        rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap().install(|| {
            let plan = Arc::new(FilterPlan::new(&model, InferenceLimits::default()).unwrap());
            let mut filter = Filter::new(plan.clone());
            for evidence in &evidence {
                filter.step(evidence).unwrap();
                if thread_count > 1 {
                    let saved = serde_json::to_string(&filter.save()).unwrap();
                    filter = Filter::restore(plan.clone(), &serde_json::from_str(&saved).unwrap()).unwrap();
                }
            }
            (filter.probabilities().to_vec(), filter.log_likelihood())
        })
    };
    assert!(run(1) == run(3));
}

#[test]
fn selects_engine_per_component() {
    let chains = (1..5).chain(6..105).map(|node| (node - 1, node, 0.1)).collect::<Vec<_>>();
    let partition = FilterPlan::new(&build_graph(&[0.01; 107], &chains), InferenceLimits::default()).unwrap().partition;
    assert_eq!(
        (partition.component_count, partition.largest_component_size, partition.approximated_node_count),
        (4, 100, 100)
    );
}
