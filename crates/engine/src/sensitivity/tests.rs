use rand::RngExt;

use super::inference::Inference;
use super::noise::create_block_rng;
use super::plan::Baseline;
use super::query::SensitivityQuery;
use super::topology::GraphMetrics;
use super::trials::{RowDistribution, TRIAL_BLOCK_SIZE, TrialRunner};
use super::*;
use crate::model::Model;
use crate::progress::ProgressCounter;
use crate::risk::oracle::{enumerate_posterior, generate_random_model, generate_random_observations};
use crate::risk::{InferenceMethod, Observation, ParameterRow};
use crate::sharding::{ShardReaders, run_shards};
use crate::simd::LANES;
use crate::testing::{assert_close, build_graph, create_rng};

pub(super) fn build_options(node: u32, trial_count: u64) -> SensitivityOptions {
    SensitivityOptions {
        target: Observation { node, state: 1 },
        given: Vec::new(),
        nodes: vec![node],
        sampling: TrialSettings { noises: Noise::ALL.to_vec(), scale: 0.1, trial_count, seed: 7 },
        sampled_trial_count: trial_count,
        method: InferenceMethod::Auto,
        threshold: None,
        equivalent_sample_size: 20.0,
    }
}

pub(super) fn run_analysis(model: &Model, options: &SensitivityOptions) -> SensitivityResult {
    analyse_sensitivity(model, options, None, &mut |_, _| {}).unwrap()
}

/// Random models, each with a target and feasible evidence.
pub(super) fn generate_cases(count: u64) -> impl Iterator<Item = (u64, Model, SensitivityOptions)> {
    (0..count).filter_map(|seed| {
        let rng = &mut create_rng(seed);
        let model = generate_random_model(rng);
        let node = rng.random_range(0..model.nodes.len() as u32);
        let target = Observation { node, state: rng.random_range(0..model.node(node).state_count() as u32) };
        let options =
            SensitivityOptions { target, given: generate_random_observations(&model, rng), ..build_options(node, 1) };
        (enumerate_posterior(&model, &options.given).0 > 0.0).then_some((seed, model, options))
    })
}

fn enumerate_target_probability(model: &Model, options: &SensitivityOptions) -> f64 {
    let Observation { node, state } = options.target;
    enumerate_posterior(model, &options.given).1[model.compute_state_offsets()[node as usize] + state as usize]
}

/// The target's probability by enumeration, with one parameter changed and the rest of its row scaled proportionally.
fn enumerate_with_value(model: &Model, options: &SensitivityOptions, derivative: &Derivative, value: f64) -> f64 {
    let Parameter { row, entry, value: old_value } = derivative.parameter;
    let mut values =
        SensitivityQuery::new(model, options.target, &[]).parameters.values[derivative.entry_range.clone()].to_vec();
    let other_entry_count = values.len() as f64 - 1.0;
    values.iter_mut().for_each(|other| {
        *other = (1.0 - value) * if old_value < 1.0 { *other / (1.0 - old_value) } else { 1.0 / other_entry_count }
    });
    values[entry] = value;
    let mut perturbed_model = model.clone();
    row.set_values(&mut perturbed_model, &values);
    enumerate_target_probability(&perturbed_model, options)
}

#[test]
fn derivatives_match_finite_differences() {
    let mut nonzero_count = 0;
    for (seed, model, options) in generate_cases(150) {
        let result = run_analysis(&model, &options);
        assert_close(&[result.baseline], &[enumerate_target_probability(&model, &options)], 1e-12, seed);
        assert!(
            ParameterRow::iter_all(&model)
                .all(|row| result.derivatives.iter().any(|candidate| candidate.parameter.row == row))
        );
        for derivative in result
            .derivatives
            .iter()
            .filter(|candidate| candidate.entry_range.len() > 1)
            .step_by(1 + result.derivatives.len() / 12)
        {
            let value = derivative.parameter.value;
            let step = if value < 0.5 { 1e-7 } else { -1e-7 };
            let [near, far] =
                [step, 2.0 * step].map(|step| enumerate_with_value(&model, &options, derivative, value + step));
            let slope = (4.0 * near - far - 3.0 * result.baseline) / (2.0 * step);
            assert_close(&[derivative.slope], &[slope], 1e-5 * (1.0 + slope.abs()), format!("{seed}: {derivative:?}"));
            nonzero_count += usize::from(slope.abs() > 0.01);
        }
    }
    assert!(nonzero_count > 150, "only {nonzero_count} derivatives were far from 0");
}

#[test]
fn crossings_reach_threshold_and_are_minimal() {
    let mut crossing_count = 0;
    for (seed, model, mut options) in generate_cases(80) {
        let threshold = create_rng(seed).random_range(0.05..0.95);
        options.threshold = Some(threshold);
        let result = run_analysis(&model, &options);
        for crossing in &result.crossings {
            let derivative =
                result.derivatives.iter().find(|candidate| candidate.parameter == crossing.parameter).unwrap();
            assert_close(
                &[enumerate_with_value(&model, &options, derivative, crossing.new_value)],
                &[threshold],
                1e-8,
                seed,
            );
            crossing_count += 1;
        }
        let smaller_change = 0.99 * result.crossings.first().map_or(1.0, |crossing| crossing.compute_change().abs());
        for derivative in result.derivatives.iter().filter(|candidate| candidate.entry_range.len() > 1).take(10) {
            for value in [-smaller_change, smaller_change]
                .map(|change| (derivative.parameter.value + change).clamp(1e-9, 1.0 - 1e-9))
            {
                let perturbed_probability = enumerate_with_value(&model, &options, derivative, value);
                assert_eq!(perturbed_probability > threshold, result.baseline > threshold, "{seed}: {derivative:?}");
            }
        }
    }
    assert!(crossing_count > 40, "only {crossing_count} crossings");
}

#[test]
fn trials_match_enumeration_with_and_without_a_tape() {
    for (seed, model, options) in generate_cases(150) {
        let query = SensitivityQuery::new(&model, options.target, &options.given);
        let baseline = Baseline::compute(&query, &options).unwrap().marginal;
        let rows = query.select_row_ranges(|node| node == options.target.node || u64::from(node) == seed % 4);
        let circuit = Inference::Exact(query.compile_circuit(rows.iter().cloned().flatten(), 1.0).unwrap().0);
        let noise = Noise::ALL[seed as usize % 2];

        let mut draws = vec![0.0; LANES * rows.iter().map(|row| row.len()).sum::<usize>()];
        noise.fill_samples(&mut draws, &mut create_block_rng(seed, 0));
        let (lane, mut perturbed_model) = (seed as usize % LANES, model.clone());
        let mut draws = draws.iter().skip(lane).step_by(LANES);
        for (row, entry_range) in query.rows.iter().filter(|(_, entry_range)| rows.contains(entry_range)) {
            let noisy = |value: &f64| (value + 0.3 * draws.next().unwrap()).max(1e-9);
            let values: Vec<f64> = query.parameters.values[entry_range.clone()].iter().map(noisy).collect();
            let total: f64 = values.iter().sum();
            row.set_values(&mut perturbed_model, &values.iter().map(|value| value / total).collect::<Vec<_>>());
        }
        let marginal = enumerate_posterior(&perturbed_model, &options.given)
            .1
            .split_off(model.compute_state_offsets()[options.target.node as usize]);
        let kl = baseline.iter().zip(&marginal).filter(|&(&p, _)| p > 0.0).map(|(p, q)| p * (p / q).ln()).sum();

        let mut runner = TrialRunner::new(&query, &baseline, &circuit, &rows);
        assert!(runner.tape.is_some());
        for _ in 0..2 {
            let results = runner.run_trials(
                RowDistribution::Noisy { noise, scale: 0.3 },
                seed,
                0,
                LANES,
                &ProgressCounter::new(0, &mut |_, _| {}),
            );
            let expected = [marginal[options.target.state as usize], kl];
            assert_close(&[results.probability[lane], results.kl[lane]], &expected, 1e-6, seed);
            runner.tape = None;
        }
    }
}

#[test]
fn trials_are_independent_of_thread_count_and_first_block() {
    let (model, options) = (build_graph(&[0.5, 0.0], &[(0, 1, 0.4)]), build_options(1, 3000));
    let run_with_threads = |thread_count| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(thread_count)
            .build()
            .unwrap()
            .install(|| run_analysis(&model, &options))
    };
    assert_eq!(run_with_threads(1), run_with_threads(3));

    let query = SensitivityQuery::new(&model, options.target, &[]);
    let baseline = Baseline::compute(&query, &options).unwrap();
    let runner = TrialRunner::new(
        &query,
        &baseline.marginal,
        baseline.exact_inference.as_ref().unwrap(),
        &query.select_row_ranges(|_| true),
    );
    let draw = RowDistribution::Noisy { noise: Noise::Normal, scale: 0.1 };
    let run_from_block =
        |block, count| runner.run_trials(draw, 1, block, count, &ProgressCounter::new(0, &mut |_, _| {})).probability;
    assert_eq!(
        run_from_block(0, 2 * TRIAL_BLOCK_SIZE + 5),
        [run_from_block(0, TRIAL_BLOCK_SIZE), run_from_block(1, TRIAL_BLOCK_SIZE + 5)].concat()
    );
}

#[test]
fn irrelevant_underflowing_evidence_changes_no_result() {
    let mut externals = vec![0.01; 300];
    externals[..2].copy_from_slice(&[0.5, 0.0]);
    let (model, without_evidence) = (build_graph(&externals, &[(0, 1, 0.4)]), build_options(1, 50));
    let given = (2..300).map(|node| Observation { node, state: 1 }).collect();
    let [without_evidence, with_rare_evidence] =
        [without_evidence.clone(), SensitivityOptions { given, ..without_evidence }].map(|options| {
            let result = run_analysis(&model, &options);
            [result.studies[0].probability.p05, result.studies[1].kl.mean, result.derivatives[0].slope]
        });
    assert_close(&with_rare_evidence, &without_evidence, 1e-9, "rare evidence");
}

#[test]
fn single_parameter_interval_matches_beta_distribution() {
    // With weight 2, a probability of 0.5 has a uniform distribution, with variance 1/12.
    let result = run_analysis(
        &build_graph(&[0.5], &[]),
        &SensitivityOptions { equivalent_sample_size: 2.0, ..build_options(0, 2000) },
    )
    .uncertainty;
    let SummaryStatistics { p05, p50, p95, .. } = result.probability;
    assert_close(&[p05, p50, p95], &[0.05, 0.5, 0.95], 0.03, "quantiles");
    assert_close(&[result.priorities[0].effect.powi(2)], &[1.0 / 12.0], 1e-12, "variance");
    let single_trial_result = run_analysis(
        &build_graph(&[0.5], &[]),
        &SensitivityOptions { equivalent_sample_size: 2.0, ..build_options(0, 1) },
    )
    .uncertainty;
    assert_close(
        &[single_trial_result.probability.p05, single_trial_result.probability.p95],
        &[0.05, 0.95],
        0.05,
        "trial_count 1",
    );
}

#[test]
fn normal_pairs_match_the_library_functions() {
    let mut rng = create_rng(1);
    for word in (0..20_000).map(|index| rng.random::<u64>() >> (index % 32)).chain([0, 1 << 31, u64::MAX]) {
        let uniform = f64::from((word >> 33) as f32 + 0.5) / 2f64.powi(31);
        let (radius, angle) =
            ((-2.0 * uniform.ln()).sqrt(), f64::from(word as i32) * std::f64::consts::PI / 2f64.powi(31));
        let (x, y) = noise::sample_normal_pair(word);
        assert_close(&[x.into(), y.into()], &[radius * angle.cos(), radius * angle.sin()], 1e-5, word);
    }
}

#[test]
fn noise_samples_match_theoretical_quantiles() {
    for (noise, expected) in Noise::ALL.into_iter().zip([[-1.645, 0.0, 1.645], [1.0 / 19.0, 1.0, 19.0]]) {
        let mut draws = vec![0.0; 200_000];
        noise.fill_samples(&mut draws, &mut create_block_rng(1, 0));
        let fractions_below = expected.map(|bound| draws.iter().filter(|&&draw| draw < bound).count() as f64 / 2e5);
        assert_close(&fractions_below, &[0.05, 0.5, 0.95], 0.004, noise.name());
    }
}

#[test]
fn quantiles_interpolate() {
    let SummaryStatistics { mean, sd, p05, p50, p95 } = SummaryStatistics::from_values(&mut [4.0, 1.0, 3.0, 2.0]);
    assert_close(&[mean, sd * sd, p05, p50, p95], &[2.5, 5.0 / 3.0, 1.15, 2.5, 3.85], 1e-12, "four values");
    assert_eq!(SummaryStatistics::from_values(&mut [0.3]), SummaryStatistics::from_constant(0.3));
}

#[test]
fn cycle_has_one_height_and_tied_paths_share_betweenness() {
    let arcs = [(0, 1), (0, 1), (0, 2), (1, 3), (2, 3), (3, 4), (4, 3), (4, 5), (0, 5)];
    let model = build_graph(&[0.1; 7], &arcs.map(|(from, to)| (from, to, 0.5)));
    let metrics = GraphMetrics::from_model(&model);
    let collect_metric =
        |get_metric: fn(&NodeMetrics) -> u32| metrics.node_metrics.iter().map(get_metric).collect::<Vec<_>>();
    assert_eq!(collect_metric(|node_metrics| node_metrics.height), [0, 1, 1, 2, 2, 3, 0]);
    assert_eq!(collect_metric(|node_metrics| node_metrics.in_degree), [0, 1, 1, 3, 1, 2, 0]);
    assert_eq!(
        (metrics.compute_source_stride(), metrics.compute_betweenness(1)),
        (1, vec![0.0, 1.0, 1.0, 5.0, 3.0, 0.0, 0.0])
    );
    assert_eq!(metrics.compute_betweenness(2), [0.0, 1.0, 1.0, 3.0, 1.0, 0.0, 0.0]);
    let selections = selection::select_nodes(&model, &metrics);
    let nodes: Vec<_> = selections.iter().map(|selection| selection.nodes.as_slice()).collect();
    assert_eq!(nodes, [&[3, 5, 1][..], &[0, 4, 1], &[3, 4, 1], &[1, 4], &[4, 5, 3]]);
    assert!(selections[4].warning.as_ref().unwrap().ends_with("heights 2 to 3"));
}

#[test]
fn log_odds_noise_scales_small_probabilities_and_keeps_0_and_1() {
    let double_odds = |probability| Perturbation::LogOdds.apply(probability, [2f64.ln(), 0.0]);
    assert_close(&[0.0, 1e-6, 0.5, 1.0].map(double_odds), &[0.0, 2e-6, 2.0 / 3.0, 1.0], 1e-11, "doubled odds");
    assert!(Perturbation::LogOdds.apply(0.5, [1e20, 0.0]) < 1.0);
    assert_close(&[Perturbation::Probability.apply(0.2, [0.1, -0.1])], &[0.3], 1e-12, "added");
}

#[test]
fn small_probability_interval_contains_baseline() {
    // With a pseudo-count of 0.5, the probability is its mean times a chi-squared variate with one degree of freedom.
    let interval = run_analysis(&build_graph(&[1e-4], &[]), &build_options(0, 2000)).uncertainty.probability;
    assert_close(&[interval.p50 / 1e-4, interval.p95 / 1e-4], &[0.455, 3.84], 0.4, "quantiles");
}

#[test]
fn merged_shards_equal_unsharded_study() {
    for (seed, model, mut options) in generate_cases(20) {
        (options.nodes, options.sampling.trial_count) = (Vec::new(), 700);
        let shard_outputs = run_shards(1 + seed as u32 % 5, |shard| analyse_shard(&model, &options, shard).unwrap());
        let mut shards = ShardReaders::new(&shard_outputs).unwrap();
        let merged = analyse_sensitivity(&model, &options, Some(&mut shards), &mut |_, _| {}).unwrap();
        assert_eq!((merged, shards.finish()), (run_analysis(&model, &options), Ok(())), "seed {seed}");
    }
}
