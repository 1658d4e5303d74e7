use rand::RngExt;

use super::*;
use crate::detection::{DetectOptions, Engine, InferenceLimits, Timeline, TimelineEnd, TimelineOptions, detect};
use crate::events::{Alert, Event, EventKind, EventLog, SourceLocation};
use crate::model::{Model, Sensor, SensorCoverage};
use crate::sharding::{ShardReaders, run_shards};
use crate::simulation::{InspectPolicy, ReimagePolicy, Scenario};
use crate::testing::{assert_close, build_graph, create_rng, generate_random_graph, simulate_runs};
use crate::time::HOUR;
use crate::truth::{CompromiseRecord, GroundTruth};

fn add_sensor(mut model: Model) -> Model {
    let coverage = SensorCoverage::All;
    model.sensors.push(Sensor { id: "ids".into(), false_alarm: 0.1, miss: 0.7, entry_miss: Some(0.4), coverage });
    model
}

fn build_ring_model() -> Model {
    add_sensor(build_graph(&[0.05, 0.0, 0.02, 0.0], &[(0, 1, 0.2), (1, 2, 0.3), (2, 3, 0.1), (3, 0, 0.2)]))
}

fn build_scenario(step_count: u64, seed: u64) -> Scenario {
    Scenario { step_count, inspections_per_step: 1, reimages_per_step: 1, seed, ..Scenario::default() }
}

fn run_evaluation(model: &Model, source: EvaluationSource, options: EvaluateOptions) -> Evaluation {
    evaluate(model, &source, &options, None, &mut |_, _| {}).unwrap().remove(0).evaluation
}

fn score_simulation(model: &Model, scenario: Scenario, runs: std::ops::Range<u32>) -> Scores {
    run_evaluation(model, EvaluationSource::Simulated { scenario, runs }, EvaluateOptions::default()).scores
}

fn get_metric_value<Key>(row: &MetricRow<Key>, metric: Metric) -> f64 {
    row.get(metric).value.unwrap()
}

fn compute_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.into_iter().collect();
    values.iter().sum::<f64>() / values.len() as f64
}

fn compute_standard_deviation(values: &[f64]) -> f64 {
    let sample_mean = compute_mean(values.iter().copied());
    (values.iter().map(|value| (value - sample_mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt()
}

/// `predictions` are pairs of a score and the true state.
fn compute_average_precision(predictions: &[(f64, bool)]) -> f64 {
    let precision = |threshold: f64| {
        compute_mean(
            predictions.iter().filter(|prediction| prediction.0 >= threshold).map(|prediction| f64::from(prediction.1)),
        )
    };
    compute_mean(predictions.iter().filter(|prediction| prediction.1).map(|prediction| precision(prediction.0)))
}

fn compute_error_rate<'a>(predictions: impl IntoIterator<Item = &'a (f64, bool)>) -> f64 {
    compute_mean(predictions.into_iter().map(|&(p, compromised)| f64::from((p > 0.5) != compromised)))
}

#[test]
fn scores_match_direct_computation_on_both_engines() {
    for seed in 0..20 {
        let model = add_sensor(generate_random_graph(5, 8, true, &mut create_rng(seed)));
        let limit = InferenceLimits {
            engine: [None, Some(Engine::Approximate)][seed as usize % 2],
            ..InferenceLimits::default()
        };
        let (timeline_options, options) = (
            TimelineOptions { end: TimelineEnd::Step(15), allow_gaps: false },
            EvaluateOptions { limit, ..Default::default() },
        );
        let (log, truth) = simulate_runs(&model, build_scenario(15, seed), 8).unwrap();
        let detection = detect(
            &model,
            log,
            DetectOptions { timeline_options, keeps_history: true, forecast: None, limit },
            &mut |_, _| {},
        )
        .unwrap();
        // By run, step and node.
        let mut predictions = Vec::new();
        for (run_detection, index) in detection.runs.iter().zip(0..) {
            run_detection
                .iter_steps()
                .for_each(|(step, p)| predictions.extend(p.iter().copied().zip(truth.compute_states(index, step, 5))));
        }
        let source = EvaluationSource::Log { timeline: &detection.timeline, truth: &truth };
        let scores = run_evaluation(&model, source, options.clone()).scores;
        let source = EvaluationSource::Simulated { scenario: build_scenario(15, seed), runs: 0..8 };
        assert_eq!(scores, run_evaluation(&model, source, options).scores, "seed {seed}");

        let mut delays = Vec::new();
        for (run, node) in predictions.chunks(75).flat_map(|run| (0..5).map(move |node| (run, node))) {
            let series: Vec<_> = run[node..].iter().step_by(5).collect();
            let episodes = series.split(|prediction| !prediction.1).filter(|episode| !episode.is_empty());
            delays.extend(episodes.map(|episode| episode.iter().position(|prediction| prediction.0 > 0.5)));
        }
        let mean_over_predictions = |statistic: fn(f64, f64) -> f64| {
            compute_mean(predictions.iter().map(|&(p, truth)| statistic(p, truth.into())))
        };
        let (overall, by_run) = (&scores.overall, predictions.chunks(75).map(compute_error_rate).collect::<Vec<_>>());
        let pairs = [
            (get_metric_value(overall, Metric::ErrorRate), compute_error_rate(&predictions)),
            (overall.get(Metric::ErrorRate).standard_error.unwrap(), compute_standard_deviation(&by_run) / 8f64.sqrt()),
            (get_metric_value(overall, Metric::PredictedError), mean_over_predictions(|p, _| p.min(1.0 - p))),
            (get_metric_value(overall, Metric::Brier), mean_over_predictions(|p, truth| (p - truth).powi(2))),
            (get_metric_value(overall, Metric::CompromisedRate), mean_over_predictions(|_, truth| truth)),
            (get_metric_value(overall, Metric::DetectedRate), mean_over_predictions(|p, _| f64::from(p > 0.5))),
            (
                get_metric_value(&scores.by_node[3], Metric::ErrorRate),
                compute_error_rate(predictions[3..].iter().step_by(5)),
            ),
            (
                get_metric_value(&scores.by_step[2], Metric::ErrorRate),
                compute_error_rate(predictions.chunks(75).flat_map(|run| &run[10..15])),
            ),
            (
                get_metric_value(overall, Metric::EpisodeRecall),
                compute_mean(delays.iter().map(|delay| f64::from(delay.is_some()))),
            ),
            (
                get_metric_value(overall, Metric::TimeToDetection),
                compute_mean(delays.iter().flatten().map(|&delay| delay as f64)),
            ),
            (scores.episode_count as f64, delays.len() as f64),
        ];
        assert_close(&pairs.map(|pair| pair.0), &pairs.map(|pair| pair.1), 1e-12, seed);
        assert_close(
            &[get_metric_value(overall, Metric::AveragePrecision)],
            &[compute_average_precision(&predictions)],
            2e-3,
            seed,
        );
    }
}

#[test]
fn exact_filter_is_calibrated_under_every_policy() {
    let policies = [
        (InspectPolicy::Random, ReimagePolicy::Random),
        (InspectPolicy::Uncertain, ReimagePolicy::Likely),
        (InspectPolicy::Advised, ReimagePolicy::Advised),
    ];
    let [random, greedy, advised] = policies.map(|(inspect_policy, reimage_policy)| {
        let scores = score_simulation(
            &build_ring_model(),
            Scenario { inspect_policy, reimage_policy, ..build_scenario(30, 1) },
            0..300,
        );
        let excess = scores.overall.get(Metric::ExcessError);
        assert!(excess.value.unwrap().abs() < 3.5 * excess.standard_error.unwrap(), "{excess:?}");
        for bin in scores.calibration.iter().filter(|bin| bin.prediction_count > 1000) {
            let calibration_error =
                get_metric_value(bin, Metric::CompromisedRate) - get_metric_value(bin, Metric::MeanProbability);
            assert!(
                calibration_error.abs() < 4.0 * bin.get(Metric::CompromisedRate).standard_error.unwrap(),
                "{bin:?}"
            );
        }
        get_metric_value(&scores.overall, Metric::CompromisedRate)
    });
    assert!(greedy.max(advised) < 0.6 * random, "{random}, {greedy}, {advised}");
}

#[test]
fn standard_errors_match_deviation_between_seeds() {
    // The standard error of a single run includes the variation between nodes, so it may be conservative.
    for (run_count, step_count, max_ratio) in [(70, 15, 1.25), (1, 1000, 3.5)] {
        let studies: Vec<_> = (0..100)
            .map(|seed| score_simulation(&build_ring_model(), build_scenario(step_count, seed), 0..run_count).overall)
            .collect();
        for &metric in Metric::OVERALL {
            let standard_deviation = compute_standard_deviation(
                &studies.iter().map(|row| get_metric_value(row, metric)).collect::<Vec<_>>(),
            );
            let reported_error = compute_mean(studies.iter().map(|row| row.get(metric).standard_error.unwrap()));
            assert!(
                (0.8..max_ratio).contains(&(reported_error / standard_deviation)),
                "{run_count} runs, {metric:?}: {reported_error} for {standard_deviation}"
            );
        }
    }
}

#[test]
fn results_are_independent_of_thread_count_and_run_partition() {
    let score_with_threads = |thread_count, runs| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| score_simulation(&build_ring_model(), build_scenario(10, 0), runs))
    };
    assert_eq!(score_with_threads(1, 0..120), score_with_threads(3, 0..120));
    let brier = |runs| get_metric_value(&score_with_threads(1, runs).overall, Metric::Brier);
    assert_close(&[brier(0..120)], &[(brier(0..60) + brier(60..120)) / 2.0], 1e-14, "halves");
}

#[test]
fn long_run_is_reported_in_step_ranges_after_warm_up() {
    let options = EvaluateOptions { warm_up_step_count: 100, excluded_nodes: vec![1], ..Default::default() };
    let scores = run_evaluation(
        &build_ring_model(),
        EvaluationSource::Simulated { scenario: build_scenario(20_101, 0), runs: 0..1 },
        options,
    )
    .scores;
    assert_eq!(scores.overall.prediction_count, 3 * 20_001);
    assert_eq!([scores.by_step[0].key, scores.by_step.last().unwrap().key], [[101, 103], [20_099, 20_101]]);
    assert_eq!(scores.by_node.iter().map(|row| row.key).collect::<Vec<_>>(), [0, 2, 3]);
}

#[test]
fn baselines_match_direct_computation() {
    let model = Model { step: Some(4 * HOUR), ..build_graph(&[0.1; 2], &[]) };
    for seed in 0..20 {
        let (mut rng, mut truth) = (create_rng(seed), GroundTruth::default());
        let mut log = EventLog { rules: ["a", "b", "c"].map(String::from).into(), ..EventLog::default() };
        let (mut latched, mut sums) = (Vec::new(), Vec::new());
        let mut since_reimage = [Vec::new(), Vec::new()];
        for (step, node) in (1..=60).flat_map(|step| [(step, 0), (step, 1)]) {
            let mut record =
                |kind| log.events.push(Event { timestamp: step, run: 0, kind, location: SourceLocation::default() });
            let (alerts, compromised) = (&mut since_reimage[node as usize], step % 20 > 11);
            if rng.random_bool(0.08) {
                record(EventKind::Reimage { node });
                alerts.clear();
            }
            while rng.random_bool(if compromised { 0.7 } else { 0.2 }) {
                let rule = Some(rng.random_range(0..3));
                record(EventKind::Alert(Alert { node, rule, ..Alert::default() }));
                alerts.push((step, rule));
            }
            let count_recent_alerts = |rule| {
                alerts
                    .iter()
                    .filter(|&&(timestamp, alert_rule)| timestamp > step - 6 && alert_rule == Some(rule))
                    .count()
            };
            sums.push(((0..3).map(|rule| count_recent_alerts(rule).min(3)).sum::<usize>() as f64, compromised));
            latched.push((f64::from(!alerts.is_empty()), compromised));
            truth.compromised.extend(compromised.then_some(CompromiseRecord { run: 0, step, node }));
        }
        let timeline =
            Timeline::new(&model, log, TimelineOptions { end: TimelineEnd::Step(60), allow_gaps: false }).unwrap();
        let baselines =
            run_evaluation(&model, EvaluationSource::Log { timeline: &timeline, truth: &truth }, Default::default())
                .baselines;
        let error_rate_at_threshold = |threshold| {
            compute_mean(sums.iter().map(|&(sum, truth)| f64::from((sum >= f64::from(threshold)) != truth)))
        };
        let min_error_rate = (1..=10).map(error_rate_at_threshold).fold(1.0, f64::min);
        let get_metric_values = |baseline: &Baseline| {
            [Metric::ErrorRate, Metric::AveragePrecision].map(|metric| get_metric_value(baseline.scores(), metric))
        };
        let expected = [
            compute_error_rate(&latched),
            compute_average_precision(&latched),
            min_error_rate,
            compute_average_precision(&sums),
        ];
        assert_close(&baselines.iter().flat_map(get_metric_values).collect::<Vec<_>>(), &expected, 1e-12, seed);
    }
}

#[test]
fn sweep_matches_edited_model() {
    type Edit = fn(&mut Model);
    let edits: [(&str, Edit); 8] = [
        ("miss", |model| model.sensors[0].miss = 0.3),
        ("ids.entry_miss", |model| model.sensors[0].entry_miss = Some(0.3)),
        ("false-alarm", |model| model.sensors[0].false_alarm = 0.3),
        ("inspection.miss", |model| {
            model.sensors = model.sensors_with_inspection();
            model.sensors[1].miss = 0.3;
        }),
        ("prior", |model| model.prior = 0.3),
        ("n1.reimage_failure", |model| model.nodes[1].reimage_failure = Some(0.3)),
        ("external", |model| [0, 2].into_iter().for_each(|node| model.nodes[node].external = 0.3.into())),
        ("n2->n3.p", |model| model.edges[2].probability = 0.3.into()),
    ];
    for (name, edit) in edits {
        let options = EvaluateOptions { sweeps: vec![format!("{name}=0.3").parse().unwrap()], ..Default::default() };
        let swept = run_evaluation(
            &build_ring_model(),
            EvaluationSource::Simulated { scenario: build_scenario(10, 0), runs: 0..5 },
            options,
        );
        let mut model = build_ring_model();
        edit(&mut model);
        assert_eq!(swept.scores, score_simulation(&model, build_scenario(10, 0), 0..5), "{name}");
    }
}

#[test]
fn merged_shards_match_unsharded_study() {
    let model = build_ring_model();
    let options = EvaluateOptions { sweeps: vec!["miss=0.2,0.5,0.9".parse().unwrap()], ..Default::default() };
    for (run_count, shard_count) in [(1, 2), (7, 1), (7, 30), (130, 4)] {
        let source = EvaluationSource::Simulated { scenario: build_scenario(12, 3), runs: 0..run_count };
        let shard_bytes = run_shards(shard_count, |shard| evaluate_shard(&model, &source, &options, shard).unwrap());
        let mut shards = ShardReaders::new(&shard_bytes).unwrap();
        let merged = evaluate(&model, &source, &options, Some(&mut shards), &mut |_, _| {});
        assert_eq!((merged, shards.finish()), (evaluate(&model, &source, &options, None, &mut |_, _| {}), Ok(())));
    }
}
