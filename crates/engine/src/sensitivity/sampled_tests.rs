//! Compares sampled sensitivity analysis with exact results.

use super::estimator::{MarginalEstimator, PrunedModel};
use super::finite_differences::FiniteDifferences;
use super::plan::Baseline;
use super::query::SensitivityQuery;
use super::tests::{build_options, generate_cases, run_analysis};
use super::topology::GraphMetrics;
use super::*;
use crate::model::{Edge, Endpoint, Group, Model};
use crate::progress::ProgressCounter;
use crate::risk::{InferenceMethod, Observation, ParameterRow};
use crate::sharding::{ShardReaders, run_shards};
use crate::testing::{assert_close, build_edge, build_graph};

/// A clique of `host_count` nodes, of which the first has an external attack, plus one irrelevant leaf.
fn build_clique_model(host_count: u32, p: f64) -> Model {
    let mut model = build_graph(&vec![0.0; host_count as usize + 1], &[(0, host_count, 0.5)]);
    model.nodes[0].external = 0.6.into();
    model.groups.push(Group { name: "all".into(), members: (0..host_count).collect() });
    model.edges.push(Edge { from: Endpoint::Group(0), to: Endpoint::Group(0), ..build_edge(0, 0, p) });
    model
}

/// The compromise probability of any other member of [`build_clique_model`], by summing over the number reached.
fn compute_clique_risk(host_count: usize, p: f64) -> f64 {
    let choose = |n: usize, k: usize| (0..k).map(|i| (n - i) as f64 / (i + 1) as f64).product::<f64>();
    // The probability that the first member reaches exactly `k` of `n`, from that of reaching all of `k`.
    let compute_reach_probability = |full_reach_probabilities: &[f64], n: usize, k: usize| {
        choose(n - 1, k - 1) * full_reach_probabilities[k] * (1.0 - p).powi((k * (n - k)) as i32)
    };
    let mut full_reach_probabilities = vec![0.0, 1.0];
    for n in 2..=host_count {
        full_reach_probabilities
            .push(1.0 - (1..n).map(|k| compute_reach_probability(&full_reach_probabilities, n, k)).sum::<f64>());
    }
    0.6 * (1..=host_count)
        .map(|k| compute_reach_probability(&full_reach_probabilities, host_count, k) * (k - 1) as f64)
        .sum::<f64>()
        / (host_count - 1) as f64
}

#[test]
fn estimates_under_perturbed_parameters_match_exact_inference() {
    let mut compared_count = 0;
    for (seed, model, options) in generate_cases(120) {
        let query = SensitivityQuery::new(&model, options.target, &options.given);
        let exact = Baseline::compute(&query, &options).unwrap().marginal;
        if exact[options.target.state as usize] < 0.05 {
            continue;
        }
        let Some(estimator) = MarginalEstimator::new(&query, &exact, seed, 32) else { continue };
        let (mut perturbed_model, mut values) = (model.clone(), query.parameters.values.clone());
        for (row, entry_range) in query.rows.iter().step_by(2) {
            values[entry_range.clone()]
                .iter_mut()
                .for_each(|value| *value = 0.7 * *value + 0.3 / entry_range.len() as f64);
            row.set_values(&mut perturbed_model, &values[entry_range.clone()]);
        }
        let expected =
            Baseline::compute(&SensitivityQuery::new(&perturbed_model, options.target, &options.given), &options);
        let mut pruned_model = PrunedModel::from_query(&query);
        assert_close(&estimator.estimate_joint(&mut pruned_model, &query.parameters.values).0, &exact, 1e-12, seed);
        let (joint, _) = estimator.estimate_joint(&mut pruned_model, &values);
        let marginal: Vec<_> = joint.iter().map(|value| value / joint.iter().sum::<f64>()).collect();
        let tolerance = 0.02 + 4.0 * estimator.precision.standard_error;
        assert_close(&marginal, &expected.unwrap().marginal, tolerance, seed);
        compared_count += 1;
    }
    assert!(compared_count > 40, "only {compared_count} models were compared");
}

#[test]
fn sampled_derivatives_match_exact_ones() {
    let mut nonzero_count = 0;
    for (seed, model, options) in generate_cases(25) {
        let query = SensitivityQuery::new(&model, options.target, &options.given);
        let (baseline, exact) = (Baseline::compute(&query, &options).unwrap(), run_analysis(&model, &options));
        if exact.baseline < 0.05 || baseline.log_evidence < -2.0 || query.rows.len() > 25 {
            continue;
        }
        let differences = FiniteDifferences::plan(&query, &baseline.marginal, seed).unwrap();
        for derivative in differences.estimate_derivatives(&query, &ProgressCounter::new(0, &mut |_, _| {})).entries {
            let slope = exact.derivatives.iter().find(|other| other.parameter == derivative.parameter).unwrap().slope;
            if !(query.is_shared(derivative.parameter.row) && derivative.parameter.is_structural()) {
                assert_close(
                    &[derivative.slope],
                    &[slope],
                    0.02 + 0.05 * slope.abs(),
                    format!("{seed}: {derivative:?}"),
                );
                nonzero_count += usize::from(slope.abs() > 0.1);
            }
        }
    }
    assert!(nonzero_count > 10, "only {nonzero_count} derivatives were far from 0");
}

#[test]
fn samples_clique_too_large_for_exact_inference() {
    let (model, p) = (build_clique_model(20, 0.06), 0.06);
    let options = SensitivityOptions { nodes: vec![0, 20], threshold: Some(0.3), ..build_options(1, 8) };
    let result = run_analysis(&model, &options);
    let error = result.baseline_precision.unwrap().standard_error;
    assert!(error < 0.001 && result.trial_precision.is_some());
    assert_close(&[result.baseline], &[compute_clique_risk(20, p)], 4.0 * error, "baseline");

    let get_slope = |row| result.derivatives.iter().find(|derivative| derivative.parameter.row == row).unwrap().slope;
    let slope = (compute_clique_risk(20, p + 1e-6) - compute_clique_risk(20, p)) / 1e-6;
    let ratios =
        [get_slope(ParameterRow::Edge(1)) / slope, get_slope(ParameterRow::External(0)) * 0.6 / result.baseline];
    assert_close(&ratios, &[1.0, 1.0], 0.04, "slopes");
    assert_eq!(get_slope(ParameterRow::Edge(0)), 0.0);

    let crossing = result.crossings.iter().find(|candidate| candidate.parameter.row == ParameterRow::Edge(1)).unwrap();
    assert_close(&[compute_clique_risk(20, crossing.new_value)], &[0.3], 0.005, "crossing");
    let irrelevant_node_study = result.studies.iter().find(|study| study.nodes == [20]).unwrap();
    assert_eq!(irrelevant_node_study.probability, SummaryStatistics::from_constant(result.baseline));

    let shard_outputs = run_shards(3, |shard| analyse_shard(&model, &options, shard).unwrap());
    let merged =
        analyse_sensitivity(&model, &options, Some(&mut ShardReaders::new(&shard_outputs).unwrap()), &mut |_, _| {});
    assert_eq!(merged.unwrap(), result);
}

#[test]
fn sparsified_clique_keeps_degrees_and_heights() {
    let metrics = GraphMetrics::from_model(&build_clique_model(3000, 0.001));
    let build_node_metrics = |in_degree, out_degree, height| NodeMetrics { in_degree, out_degree, height };
    assert!(
        metrics.is_sparsified
            && metrics.node_metrics[1..3000]
                .iter()
                .all(|node_metrics| *node_metrics == build_node_metrics(2999, 2999, 0))
    );
    assert_eq!(
        [metrics.node_metrics[0], metrics.node_metrics[3000]],
        [build_node_metrics(2999, 3000, 0), build_node_metrics(1, 0, 1)]
    );
}

#[test]
fn screening_ranks_most_probable_route_first() {
    let model = build_graph(&[0.5, 0.001, 0.0, 0.0, 0.5], &[(0, 2, 0.5), (1, 2, 0.5), (2, 3, 0.5), (4, 3, 1e-4)]);
    let query = SensitivityQuery::new(&model, Observation { node: 3, state: 1 }, &[]);
    let estimate_effect = screening::build_effect_estimator(&query, 1);
    let mut edges = [0, 1, 2, 3];
    let compute_edge_effect = |edge: &u32| {
        estimate_effect(Parameter {
            row: ParameterRow::Edge(*edge),
            entry: 0,
            value: model.edges[*edge as usize].probability.p,
        })
    };
    edges.sort_by(|a, b| compute_edge_effect(b).total_cmp(&compute_edge_effect(a)));
    assert_eq!((edges[..2].iter().sum::<u32>(), edges[2], edges[3]), (2, 3, 1));
}

#[test]
fn rejects_query_infeasible_for_both_engines() {
    let get_error = |model, options| analyse_sensitivity(&model, &options, None, &mut |_, _| {}).unwrap_err();
    let exact = SensitivityOptions { method: InferenceMethod::Exact, ..build_options(1, 8) };
    assert!(matches!(get_error(build_clique_model(20, 0.06), exact), SensitivityError::TooLarge { .. }));

    let chain = build_graph(&[1e-9, 0.0], &[(0, 1, 0.5)]);
    let sampled = SensitivityOptions { method: InferenceMethod::Sampled, ..build_options(1, 8) };
    assert!(matches!(get_error(chain.clone(), sampled.clone()), SensitivityError::TooRare { .. }));
    let given = vec![Observation { node: 0, state: 0 }, Observation { node: 1, state: 1 }];
    assert!(matches!(get_error(chain, SensitivityOptions { given, ..sampled }), SensitivityError::Risk(_)));
}
