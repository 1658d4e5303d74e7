use rand::RngExt;

use super::oracle::{DenseFilter, compute_compromise_probabilities, compute_transition_row};
use super::*;
use crate::events::{Alert, Event, EventKind, EventLog, SourceLocation};
use crate::model::{Endpoint, Gate, Model, Sensor, SensorCoverage};
use crate::testing::{assert_close, create_rng, generate_random_graph};

fn generate_random_case(seed: u64, node_count: u32, step_count: u64) -> (Model, Timeline) {
    let rng = &mut create_rng(seed);
    let mut model =
        generate_random_graph(node_count, rng.random_range(1..3 * node_count), !seed.is_multiple_of(3), rng);
    model.sensors.push(Sensor {
        id: "ids".into(),
        false_alarm: 0.1,
        miss: 0.7,
        entry_miss: Some(0.3),
        coverage: SensorCoverage::All,
    });
    let generate_event = |_| {
        let node = rng.random_range(0..node_count);
        let kind = if rng.random_bool(0.4) {
            EventKind::Reimage { node }
        } else {
            EventKind::Alert(Alert { node, ..Alert::default() })
        };
        Event { timestamp: rng.random_range(1..=step_count as i64), run: 0, kind, location: SourceLocation::default() }
    };
    let log = EventLog {
        events: (0..u64::from(node_count) * step_count / 2).map(generate_event).collect(),
        ..EventLog::default()
    };
    let timeline = Timeline::new(
        &model,
        log,
        TimelineOptions { end: TimelineEnd::Step(step_count), ..TimelineOptions::default() },
    )
    .unwrap();
    (model, timeline)
}

/// Each step's evidence and transition posteriors, from the first step to the last.
fn smooth_timeline(
    model: &Model,
    timeline: &Timeline,
    engine: Engine,
    segment_length: u64,
) -> Vec<(Vec<NodeEvidence>, TransitionPosteriors)> {
    let plan = FilterPlan::new(model, InferenceLimits { engine: Some(engine), ..InferenceLimits::default() }).unwrap();
    let mut smoothed_steps = Vec::new();
    let record_step = |step: SmoothedStep| {
        smoothed_steps.insert(0, (step.observations.evidence().to_vec(), step.transitions.clone()))
    };
    Replay::new(model, plan, timeline).smooth_run_in_segments(&timeline.runs[0], segment_length, record_step).unwrap();
    smoothed_steps
}

/// Every sequence of states from step 0 on, with its posterior probability.
fn enumerate_trajectories(model: &Model, evidence: &[&[NodeEvidence]]) -> Vec<(Vec<usize>, f64)> {
    let mut paths: Vec<_> =
        DenseFilter::new(model).belief.into_iter().enumerate().map(|(state, p)| (vec![state], p)).collect();
    for evidence in evidence {
        let rows: Vec<_> =
            (0..1 << model.nodes.len()).map(|state| compute_transition_row(model, state, evidence)).collect();
        let extend_path = |(path, weight): &(Vec<usize>, f64)| {
            let next = rows[path[path.len() - 1]].iter().enumerate().filter(|&(_, p)| p * weight > 0.0);
            next.map(|(state, p)| ([&path[..], &[state]].concat(), weight * p)).collect::<Vec<_>>()
        };
        paths = paths.iter().flat_map(extend_path).collect();
    }
    let total: f64 = paths.iter().map(|(_, weight)| weight).sum();
    paths.into_iter().map(|(path, weight)| (path, weight / total)).collect()
}

#[test]
fn smoothing_matches_enumeration_over_whole_trajectories() {
    for seed in 0..120 {
        let (node_count, step_count) = [(3, 5), (4, 3), (5, 2)][seed as usize / 3 % 3];
        let (model, timeline) = generate_random_case(seed, node_count, step_count);
        let smoothed = smooth_timeline(&model, &timeline, Engine::Exact, 1 + seed % 4);
        let paths =
            enumerate_trajectories(&model, &smoothed.iter().map(|(evidence, _)| &evidence[..]).collect::<Vec<_>>());
        let compromise_probabilities: Vec<_> =
            (0..1 << node_count).map(|state| compute_compromise_probabilities(&model, state)).collect();
        for (step, (evidence, transitions)) in smoothed.iter().enumerate() {
            let mean = |statistic: &dyn Fn(usize, usize) -> f64| {
                paths.iter().map(|(path, p)| p * statistic(path[step], path[step + 1])).sum::<f64>()
            };
            let state_bit = |state: usize, node: usize| (state >> node & 1) as f64;
            // P(entry | both states), divided by the prior probability of an entry.
            let success_weight = |old: usize, new: usize, node: usize| {
                let (compromise_probability, survival) =
                    (compromise_probabilities[old][node], evidence[node].survival_probability);
                let weight = if state_bit(new, node) == 1.0 {
                    1.0 / compromise_probability
                } else {
                    (1.0 - survival) / (1.0 - compromise_probability * survival)
                };
                if state_bit(old, node) == 0.0 && compromise_probability > 0.0 { weight } else { 0.0 }
            };
            for (node, transition) in transitions.nodes.iter().enumerate() {
                let entry_probability =
                    mean(&|old, new| success_weight(old, new, node) * compromise_probabilities[old][node]);
                let expected = [
                    mean(&|_, new| state_bit(new, node)),
                    mean(&|old, _| state_bit(old, node)),
                    entry_probability,
                    1.0,
                ];
                assert_close(
                    &[
                        transition.compromised_probability(),
                        transition.previous_compromised_probability(),
                        transition.entry_probability(),
                        transition.previous_clean_probability() + transition.previous_compromised_probability(),
                    ],
                    &expected,
                    1e-10,
                    seed,
                );
            }
            for attempts in transitions.attempts.iter().filter(|attempts| model.node(attempts.to).gate == Gate::Or) {
                let (Endpoint::Node(from), to) = (attempts.from, attempts.to as usize) else { unreachable!() };
                let attempt_count = mean(&|old, _| state_bit(old, from as usize) * (1.0 - state_bit(old, to)));
                assert_close(
                    &[attempts.attempt_count, attempts.success_weight],
                    &[attempt_count, mean(&|old, new| state_bit(old, from as usize) * success_weight(old, new, to))],
                    1e-9,
                    seed,
                );
            }
        }
    }
}

#[test]
fn approximate_smoothing_is_close_to_exact() {
    let mut distances = Vec::new();
    for seed in 0..40 {
        let (model, timeline) = generate_random_case(seed, 10, 20);
        let [exact, approximate] =
            [Engine::Exact, Engine::Approximate].map(|engine| smooth_timeline(&model, &timeline, engine, 7));
        let node_pairs = exact.iter().zip(&approximate).flat_map(|((_, a), (_, b))| a.nodes.iter().zip(&b.nodes));
        distances.extend(node_pairs.map(|(a, b)| (a.compromised_probability() - b.compromised_probability()).abs()));
    }
    let mean = distances.iter().sum::<f64>() / distances.len() as f64;
    assert!(mean < 0.01, "{mean}");
}
