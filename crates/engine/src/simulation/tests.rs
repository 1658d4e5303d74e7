use super::attack::{AttackModel, AttackScratch};
use super::*;
use crate::detection::InferenceLimits;
use crate::detection::oracle::compute_compromise_probabilities;
use crate::events::{Event, EventKind, SensorRef};
use crate::model::{Edge, Endpoint, Gate, Group, Model, Sensor, SensorCoverage};
use crate::testing::{assert_close, build_edge, build_graph, create_rng, generate_random_graph, simulate_runs};

#[test]
fn compromise_probabilities_match_oracle_in_every_state() {
    for seed in 0..300 {
        let model = generate_random_graph(6, 5, true, &mut create_rng(seed));
        let (attack, mut scratch, mut actual) = (AttackModel::new(&model), AttackScratch::default(), [0.0; 6]);
        for state in 0..64 {
            let states: Vec<_> = (0..6).map(|node| state >> node & 1 == 1).collect();
            attack.compute_compromise_probabilities(&states, &mut scratch, &mut actual);
            assert_close(
                &actual,
                &compute_compromise_probabilities(&model, state),
                1e-14,
                format!("seed {seed}, state {state}"),
            );
        }
    }
}

#[test]
fn simulates_group_of_ten_billion_pairs() {
    let mut model = build_graph(&vec![0.0; 100_000], &[]);
    model.nodes[..1000].iter_mut().for_each(|node| node.prior = Some(1.0));
    model.groups.push(Group { name: "all".into(), members: (0..100_000).collect() });
    model.edges.push(Edge { from: Endpoint::Group(0), to: Endpoint::Group(0), ..build_edge(0, 0, 1e-4) });
    let (_, truth) = simulate_runs(&model, Scenario { step_count: 1, ..Scenario::default() }, 1).unwrap();
    let expected = 1000.0 + 99_000.0 * (1.0 - 0.9999f64.powi(1000));
    assert!((truth.compromised.len() as f64 - expected).abs() < 400.0, "{}", truth.compromised.len());
}

#[test]
fn alert_rates_match_sensor_parameters() {
    let mut model = build_graph(&[0.3, 0.3], &[]);
    let ids_sensor =
        Sensor { id: "ids".into(), false_alarm: 0.1, miss: 0.7, entry_miss: Some(0.2), coverage: SensorCoverage::All };
    model.sensors.push(ids_sensor);
    let scenario =
        Scenario { step_count: 60_000, inspections_per_step: 2, reimages_per_step: 1, ..Scenario::default() };
    let simulator = Simulator::new(&model, scenario, InferenceLimits::default()).unwrap();
    let (mut trial, mut case_counts, mut alerts) = (simulator.start_trial(0), [0.0; 3], [[0.0; 3]; 2]);
    for _ in 0..scenario.step_count {
        let was_compromised = trial.state()[0];
        trial.advance().unwrap();
        let case = usize::from(trial.state()[0]) * (1 + usize::from(was_compromised));
        case_counts[case] += 1.0;
        for event in trial.events() {
            if let EventKind::Alert(alert) = event.kind
                && let (0, Some(SensorRef::Listed(sensor))) = (alert.node, alert.sensor)
            {
                alerts[sensor as usize][case] += 1.0;
            }
        }
    }
    let rates = alerts.map(|alerts| [0, 1, 2].map(|case| alerts[case] / case_counts[case]));
    assert_close(rates.as_flattened(), &[0.1, 0.8, 0.3, 0.01, 0.9, 0.9], 0.02, "ids, then inspection");
}

#[test]
fn reimages_whole_hosts_with_requested_gate() {
    let mut model = Model { prior: 1.0, reimage_failure: 0.0, ..build_graph(&[0.0; 4], &[]) };
    model.nodes[3].gate = Gate::And;
    [1, 3].into_iter().for_each(|node| model.nodes[node].host = Some("shared".into()));
    let scenario =
        Scenario { step_count: 1, reimages_per_step: 1, reimage_only: Some(Gate::And), ..Scenario::default() };
    let (_, truth) = simulate_runs(&model, scenario, 1).unwrap();
    assert_eq!(truth.compute_states(0, 1, 4), [true, false, true, false]);
    let error = simulate_runs(&model, Scenario { reimages_per_step: 2, ..scenario }, 1).unwrap_err();
    assert_eq!(error.to_string(), "cannot reimage 2 per step: the model has 1 host with an AND node");
}

#[test]
fn records_outage_for_graded_sensor() {
    let (log, _) =
        simulate_runs(&build_graph(&[0.5], &[]), Scenario { step_count: 9, ..Scenario::default() }, 1).unwrap();
    let outage = EventKind::Outage { node: None, sensor: Some(SensorRef::Graded), since: 1 };
    assert!(matches!(log.events[..], [Event { timestamp: 9, kind, .. }] if kind == outage));
}

#[test]
fn attack_depends_on_seed_and_not_on_inspections() {
    let model = Model { prior: 0.2, ..build_graph(&[0.1; 8], &[(0, 1, 0.5)]) };
    let scenario = Scenario { step_count: 10, ..Scenario::default() };
    let truth = |scenario| simulate_runs(&model, scenario, 3).unwrap().1;
    let inspection_scenario =
        Scenario { inspections_per_step: 3, inspect_policy: InspectPolicy::Uncertain, ..scenario };
    assert_eq!(truth(scenario), truth(inspection_scenario));
    assert_ne!(truth(scenario), truth(Scenario { seed: 1, ..scenario }));
}
