use super::*;
use crate::detection::{TimelineEnd, TimelineOptions};
use crate::events::{Event, EventKind, EventLog, SourceLocation};
use crate::model::{Edge, Endpoint, Gate, Group, Sensor, SensorCoverage};
use crate::simulation::Scenario;
use crate::testing::{build_edge, build_graph, simulate_runs};
use crate::truth::CompromiseRecord;

const UNATTEMPTED_EDGE: &str = "n6->n1";

/// A cycle through an AND node and a group, and an edge from a node that is never compromised.
fn build_cyclic_model() -> Model {
    let edges = [(0, 1, 0.25), (0, 2, 0.4), (1, 2, 1.0), (5, 0, 0.15), (6, 1, 0.3)];
    let mut model = Model { reimage_failure: 0.2, ..build_graph(&[0.1, 0.0, 0.0, 0.0, 0.0, 0.04, 0.0], &edges) };
    model.nodes[2].gate = Gate::And;
    model.groups.push(Group { name: "office".into(), members: vec![3, 4, 5] });
    model.edges.push(Edge { to: Endpoint::Group(0), ..build_edge(2, 0, 0.15) });
    model.edges.push(Edge { from: Endpoint::Group(0), to: Endpoint::Group(0), ..build_edge(0, 0, 0.08) });
    let coverage = SensorCoverage::All;
    model.sensors.push(Sensor { id: "ids".into(), false_alarm: 0.05, miss: 0.4, entry_miss: Some(0.2), coverage });
    model
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum StateObservability {
    Known,
    Hidden(Engine),
}

/// Learns from a simulation of [`build_cyclic_model`], starting with every parameter perturbed, and asserts
/// convergence. Returns the result and the true parameters.
fn learn_from_simulation(
    observability: StateObservability,
    run_count: u32,
    seed: u64,
) -> (EventLearningResult, Vec<f64>) {
    let (true_model, step_count) = (build_cyclic_model(), 50);
    let (log, truth) = simulate_runs(
        &true_model,
        Scenario { step_count, reimages_per_step: 2, seed, ..Scenario::default() },
        run_count,
    )
    .unwrap();
    let (mut initial_model, parameters) = (true_model.clone(), Parameter::list_learnable(&true_model));
    for (parameter, shift) in parameters.iter().zip([0.8, -0.8].into_iter().cycle()) {
        parameter.set_step_probability(
            &mut initial_model,
            logistic(logit(parameter.get_step_probability(&true_model)) + shift),
        );
    }
    let timeline =
        Timeline::new(&initial_model, log, TimelineOptions { end: TimelineEnd::Step(step_count), allow_gaps: false })
            .unwrap();
    let engine = if let StateObservability::Hidden(engine) = observability { Some(engine) } else { None };
    let options = EventLearningOptions {
        limit: InferenceLimits { engine, ..InferenceLimits::default() },
        ..EventLearningOptions::default()
    };
    let truth = (observability == StateObservability::Known).then_some(&truth);
    let learned = learn_from_events(&initial_model, &timeline, truth, options, &mut |_, _| {}).unwrap();
    assert_eq!((learned.engine, learned.has_converged, &learned.unexplained_transitions[..]), (engine, true, &[][..]));
    let objective = &learned.objective_history;
    let (first, last, max_objective) =
        (objective[0], objective[objective.len() - 1], objective.iter().copied().fold(f64::MIN, f64::max));
    // EM is monotonic with an exact E-step. With an approximate one it converges slightly below the maximum.
    let is_monotonic = if engine == Some(Engine::Approximate) {
        max_objective - last < 0.02 * (max_objective - first)
    } else {
        objective.is_sorted()
    };
    assert!(last > first && is_monotonic, "{observability:?}, seed {seed}: {objective:?}");
    (learned, parameters.iter().map(|parameter| parameter.get_step_probability(&true_model)).collect())
}

#[test]
fn recovers_simulated_model_and_keeps_unattempted_edge() {
    for observability in [
        StateObservability::Known,
        StateObservability::Hidden(Engine::Exact),
        StateObservability::Hidden(Engine::Approximate),
    ] {
        let (learned, true_values) = learn_from_simulation(observability, 300, 1);
        for (estimate, true_value) in learned.estimates.iter().zip(true_values) {
            if estimate.name == UNATTEMPTED_EDGE {
                assert!(
                    !estimate.is_identified && estimate.estimate == estimate.start && estimate.support == 0.0,
                    "{observability:?}: {estimate:?}"
                );
            } else {
                // The interval is about four standard errors wide.
                let (absolute_error, width) = ((estimate.estimate - true_value).abs(), estimate.high - estimate.low);
                assert!(
                    estimate.is_identified && absolute_error < width && width < 0.65 * true_value,
                    "{observability:?}: {estimate:?}, {true_value}"
                );
            }
        }
        assert_eq!(learned.estimates.len(), 12);
    }
}

#[test]
fn intervals_have_nominal_coverage() {
    for observability in [
        StateObservability::Known,
        StateObservability::Hidden(Engine::Exact),
        StateObservability::Hidden(Engine::Approximate),
    ] {
        let mut covered = Vec::new();
        for seed in 0..25 {
            let (learned, true_values) = learn_from_simulation(observability, 20, seed);

            let attempted =
                learned.estimates.iter().zip(true_values).filter(|(estimate, _)| estimate.name != UNATTEMPTED_EDGE);
            covered
                .extend(attempted.map(|(estimate, true_value)| (estimate.low..=estimate.high).contains(&true_value)));
        }
        let coverage = covered.iter().filter(|&&is_covered| is_covered).count() as f64 / covered.len() as f64;

        assert!((coverage - CREDIBILITY).abs() < 0.03, "{observability:?}: {coverage}");
    }
}

#[test]
fn clamps_counts_that_round_below_zero() {
    // With these parameters, the posterior probability that the node stayed clean rounds to -2e-16.
    let mut model = Model { reimage_failure: 0.1, ..build_graph(&[0.7], &[]) };
    model.sensors = build_cyclic_model().sensors;
    let reimage =
        Event { timestamp: 1, run: 0, kind: EventKind::Reimage { node: 0 }, location: SourceLocation::default() };
    let log = EventLog { events: vec![reimage], ..EventLog::default() };
    let timeline = Timeline::new(&model, log, TimelineOptions::default()).unwrap();
    let truth = GroundTruth { runs: Vec::new(), compromised: vec![CompromiseRecord { run: 0, step: 1, node: 0 }] };
    let learned =
        learn_from_events(&model, &timeline, Some(&truth), EventLearningOptions::default(), &mut |_, _| {}).unwrap();
    let estimate = learned.estimates.iter().find(|estimate| estimate.name == "false_alarm of ids").unwrap();
    assert!((estimate.estimate - 0.05).abs() < 1e-12 && !estimate.is_identified, "{estimate:?}");
}
