use std::sync::Arc;

use rand::RngExt;

use super::*;
use crate::detection::oracle::{DenseFilter, generate_random_evidence};
use crate::detection::{Filter, FilterPlan, Likelihood};
use crate::model::Model;
use crate::testing::{assert_close, build_graph, create_rng, generate_random_graph};

fn create_filter(model: &Model, tuning: Tuning, simd_level: Level) -> Filter {
    let dynamics = Dynamics::new(model);
    let components = dynamics.find_components();
    let components = components.iter_lists().filter(|component| !component.is_empty());
    let exact = components.map(|component| ExactPlan::with_tuning(&dynamics, component, tuning, simd_level)).collect();
    Filter::new(Arc::new(FilterPlan::from_exact_plans(&dynamics, exact)))
}

fn create_default_filter(model: &Model) -> Filter {
    create_filter(model, Tuning::for_current_thread_pool(), Level::new())
}

/// Thresholds so small that a few nodes exercise the code paths for large beliefs.
fn create_small_tuning(max_tile_lines: usize) -> Tuning {
    Tuning { max_tile_lines, min_task_work: 1.0, task_count: 8 }
}

#[test]
fn every_tuning_matches_dense_filter() {
    let (mut compared_count, mut impossible_count) = (0, 0);
    for seed in 0..400 {
        let rng = &mut create_rng(seed);
        let node_count = rng.random_range(1..=9);
        let model = generate_random_graph(node_count, node_count * rng.random_range(1..6), seed % 3 > 0, rng);
        let mut filters = [
            create_default_filter(&model),
            create_filter(&model, create_small_tuning(1), Level::new()),
            create_filter(&model, create_small_tuning(6), Level::baseline()),
            create_filter(&model, Tuning { task_count: 1, ..create_small_tuning(20) }, Level::new()),
        ];
        let mut oracle = DenseFilter::new(&model);
        for step in 1..=5 {
            let evidence = generate_random_evidence(&model, rng);
            let is_possible = oracle.step(&evidence);
            for filter in &mut filters {
                assert_eq!(filter.step(&evidence).is_ok(), is_possible, "seed {seed}, step {step}");
            }
            if !is_possible {
                impossible_count += 1;
                break;
            }
            for filter in &filters {
                assert_close(filter.probabilities(), &oracle.compute_marginals(), 1e-12, format!("seed {seed}"));
                assert_close(&[filter.log_likelihood()], &[oracle.log_likelihood], 1e-11, format!("seed {seed}"));
            }
            compared_count += 1;
        }
    }
    assert!(compared_count > 1000 && impossible_count > 10, "{compared_count} compared, {impossible_count} impossible");
}

#[test]
fn large_beliefs_agree_across_tunings_and_thread_counts() {
    for seed in 0..6 {
        let rng = &mut create_rng(seed);
        let mut model = generate_random_graph(18, 34, seed % 2 == 1, rng);
        model.groups.iter_mut().for_each(|group| group.members.truncate(3));
        model.nodes.iter_mut().for_each(|node| node.prior = Some(0.3));
        let create_threaded_filter = |task_count| {
            create_filter(&model, Tuning { task_count, ..Tuning::for_current_thread_pool() }, Level::new())
        };
        let (mut single_threaded, mut multi_threaded) = (create_threaded_filter(1), create_threaded_filter(16));
        let mut one_tile =
            create_filter(&model, Tuning { max_tile_lines: 1 << 30, ..create_small_tuning(0) }, Level::new());
        for _ in 0..2 {
            let mut evidence = generate_random_evidence(&model, rng);
            evidence.iter_mut().for_each(|node| node.likelihood.clean += 0.01);
            evidence.iter_mut().for_each(|node| node.likelihood.ongoing += 0.01);
            [&mut single_threaded, &mut multi_threaded, &mut one_tile]
                .into_iter()
                .for_each(|filter| filter.step(&evidence).unwrap());
        }
        assert_eq!(single_threaded.probabilities(), multi_threaded.probabilities());
        assert_close(single_threaded.probabilities(), one_tile.probabilities(), 1e-12, seed);
    }
}

#[test]
fn masses_match_scalar_sums() {
    for bit_count in LANE_BITS..=18 {
        let (mut buffer, rng) =
            (AlignedBuffer::zeroed(1 << (bit_count - LANE_BITS)), &mut create_rng(bit_count.into()));
        buffer.values_mut().fill_with(|| rng.random_range(0..100u32).into());
        let masses = marginals::compute_masses(Level::new(), &mut buffer);
        let sum_masked =
            |mask| buffer.values().iter().enumerate().filter(|(i, _)| i & mask == mask).map(|(_, x)| x).sum();
        assert_eq!(masses.total, sum_masked(0));
        assert_eq!(
            masses.by_bit[..bit_count as usize],
            (0..bit_count).map(|bit| sum_masked(1 << bit)).collect::<Vec<f64>>()
        );
    }
}

#[test]
fn million_steps_neither_underflow_nor_drift() {
    let model = build_graph(&[0.01, 0.0, 0.0, 0.002], &[(0, 1, 0.1), (1, 2, 0.2), (2, 0, 0.1), (3, 2, 0.3)]);
    let rng = &mut create_rng(1);
    let mut sample_evidence = || NodeEvidence {
        survival_probability: if rng.random_bool(0.2) { 0.1 } else { 1.0 },
        likelihood: Likelihood { clean: rng.random(), entry: rng.random(), ongoing: rng.random() },
    };
    let cycle: Vec<[NodeEvidence; 4]> = (0..200).map(|_| std::array::from_fn(|_| sample_evidence())).collect();
    // The filter mixes within one cycle, so every later cycle adds the same log-likelihood.
    let mut oracle = DenseFilter::new(&model);
    let [first, second] = [(); 2].map(|()| {
        cycle.iter().for_each(|evidence| assert!(oracle.step(evidence)));
        oracle.log_likelihood
    });
    let mut filter = create_default_filter(&model);
    cycle.iter().cycle().take(1_000_000).for_each(|evidence| filter.step(evidence).unwrap());
    assert_close(filter.probabilities(), &oracle.compute_marginals(), 1e-13, "probabilities");
    let expected = first + 4999.0 * (second - first);
    assert_close(&[filter.log_likelihood() / expected], &[1.0], 1e-13, "log-likelihood");
}

#[test]
fn handles_likelihood_below_f64_range() {
    let chain: Vec<_> = (0..19).map(|node| (node, node + 1, 0.5)).collect();
    let mut filter = create_default_filter(&build_graph(&[1e-20; 20], &chain));
    let confirmed =
        NodeEvidence { survival_probability: 1.0, likelihood: Likelihood { clean: 0.0, ..Likelihood::NEUTRAL } };
    filter.step(&[confirmed; 20]).unwrap();
    assert_eq!(filter.probabilities(), [1.0; 20]);
    assert_close(&[filter.log_likelihood()], &[-400.0 * 10f64.ln()], 1e-10, "log-likelihood");
}

#[test]
fn deterministic_nodes_disconnect_components() {
    // n0 is always compromised and n1 never is, so neither connects n2 to n3.
    let mut model = build_graph(&[0.0; 4], &[(0, 2, 0.5), (0, 3, 0.25), (1, 2, 0.9), (1, 3, 0.9)]);
    (model.nodes[0].prior, model.nodes[0].reimage_failure) = (Some(1.0), Some(1.0));
    assert!(Dynamics::new(&model).find_components().iter_lists().all(|component| component.len() == 1));
    let mut filter = create_default_filter(&model);
    filter.predict();
    assert_eq!(filter.probabilities(), [1.0, 0.0, 0.5, 0.25]);
}

#[test]
fn restores_belief_under_different_bit_order() {
    let create_plan = |edges| {
        let model = build_graph(&[0.3, 0.1, 0.2], edges);
        ExactPlan::new(&Dynamics::new(&model), &[0, 1, 2])
    };
    let (forwards, backwards) = (create_plan(&[(0, 1, 0.5), (1, 2, 0.5)]), create_plan(&[(2, 1, 0.5), (1, 0, 0.5)]));
    assert_ne!(forwards.nodes(), backwards.nodes());
    let (mut belief, mut before, mut after) = (forwards.create_initial_belief(), [0.0; 3], [0.0; 3]);
    assert!(forwards.step(&mut belief, &[NodeEvidence::NONE; 3], &mut [], &mut before));
    backwards.restore_belief(&forwards.save_belief(&belief), &mut after).unwrap();
    assert_close(&after, &before, 1e-15, "restored");
}
