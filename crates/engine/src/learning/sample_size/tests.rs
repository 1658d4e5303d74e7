use super::*;
use crate::model::{Edge, Endpoint, Group};
use crate::risk::Observation;
use crate::testing::{assert_close, build_edge, build_graph, create_rng, generate_random_graph};

#[test]
fn bound_matches_formula_and_its_logarithm_does_not_overflow() {
    let bound = SampleComplexityBound { node_count: 10, max_parents: 3, epsilon: 0.1, delta: 0.05 };
    let expected = 288.0 * 100.0 * 8.0 / 0.01 * 301f64.ln().powi(2) * (301.0f64 / 0.005).ln();
    assert_close(
        &[bound.compute_record_count() / expected, bound.compute_log10_record_count()],
        &[1.0, expected.log10()],
        1e-12,
        "bound",
    );
    let wide = SampleComplexityBound { max_parents: 2003, ..bound };
    assert_close(&[wide.compute_log10_record_count() - bound.compute_log10_record_count()], &[602.06], 0.01, "2^2000");
}

#[test]
fn parallel_edges_count_as_one_parent() {
    let model = build_graph(&[0.5, 0.5, 0.0], &[(0, 2, 0.5), (0, 2, 0.3), (1, 2, 0.5), (2, 0, 0.5)]);
    assert_eq!(
        SampleComplexityBound::from_model(&model, 0.1, 0.05),
        SampleComplexityBound { node_count: 3, max_parents: 2, epsilon: 0.1, delta: 0.05 }
    );
}

#[test]
fn parents_are_counted_without_expanding_groups() {
    for seed in 0..200 {
        let model = generate_random_graph(8, 6, true, &mut create_rng(seed));
        let is_parent = |from, to| model.iter_links().any(|link| (link.from, link.to) == (from, to));
        let expected_max_parents = (0..8).map(|to| (0..8).filter(|&from| is_parent(from, to)).count()).max();
        assert_eq!(
            Some(SampleComplexityBound::from_model(&model, 0.1, 0.05).max_parents as usize),
            expected_max_parents,
            "seed {seed}"
        );
    }
    let mut model = build_graph(&vec![0.0; 200_000], &[]);
    model.groups.push(Group { name: "all".into(), members: (0..200_000).collect() });
    model.edges.push(Edge { from: Endpoint::Group(0), to: Endpoint::Group(0), ..build_edge(0, 0, 0.1) });
    assert_eq!(SampleComplexityBound::from_model(&model, 0.1, 0.05).max_parents, 199_999);
}

fn simulate_chain(flip_rate: f64) -> SampleSizeSimulation {
    let target = Observation { node: 1, state: 1 };
    let settings = SampleSizeOptions {
        target,
        tolerance: 0.2,
        delta: 0.05,
        flip_rate,
        junk_rate: 0.0,
        trial_count: 300,
        max_records: 6400,
        seed: 1,
    };
    simulate_learning_curves(&build_graph(&[0.8, 0.0], &[(0, 1, 0.125)]), settings, &mut |_, _| {}).unwrap()
}

#[test]
fn noiseless_sample_size_matches_binomial_formula() {
    let simulated = simulate_chain(0.0);
    let (curve, expected) = (&simulated.curves[0], (1.96f64 / 0.2).powi(2) * 0.9 / 0.1);
    assert_close(&[curve.required_record_count.unwrap() as f64 / expected], &[1.0], 0.25, "records");
    // With two free parameters, 2 * records * KL is chi-squared with median 1.386.
    assert_close(&[2.0 * 400.0 * curve.points[4].kl], &[1.386], 0.3, "KL at 400 records");
    assert_eq!(simulated.node_errors.iter().map(|node_error| node_error.0).collect::<Vec<_>>(), [1, 0]);
}

#[test]
fn only_the_noise_model_recovers_from_flips() {
    let simulated = simulate_chain(0.05);
    let convergence_flags: Vec<_> =
        simulated.curves.iter().map(|curve| (curve.estimator, curve.required_record_count.is_some())).collect();
    assert_eq!(convergence_flags[..3], [(Estimator::Em, true), (Estimator::Mle, false), (Estimator::Map, false)]);
}
