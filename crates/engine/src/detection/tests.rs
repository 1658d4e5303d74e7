use std::sync::Arc;

use rand::RngExt;

use super::*;
use crate::events::{Alert, Event, EventKind, EventLog, Severity, SourceLocation};
use crate::testing::{build_graph, create_rng};

#[test]
fn restored_detector_matches_uninterrupted_detector() {
    let model = build_graph(&[0.001, 0.001, 0.0, 0.002], &[(0, 1, 0.01), (1, 2, 0.02), (2, 0, 0.01)]);
    let rng = &mut create_rng(3);
    let generate_event = |_| {
        let node = rng.random_range(0..4);
        let severity = Severity::ALL.get(rng.random_range(0..9)).copied();
        let alert = Alert { node, rule: Some(rng.random_range(0..20)), severity, ..Alert::default() };
        let kind = if rng.random_bool(0.05) { EventKind::Reimage { node } } else { EventKind::Alert(alert) };
        Event { timestamp: rng.random_range(1..=400), run: 0, kind, location: SourceLocation::default() }
    };
    let (events, rules) =
        ((0..600).map(generate_event).collect(), (0..20).map(|rule| format!("rule {rule}")).collect());
    let timeline =
        Timeline::new(&model, EventLog { events, rules, ..EventLog::default() }, TimelineOptions::default()).unwrap();
    let plan = Arc::new(FilterPlan::new(&model, InferenceLimits::default()).unwrap());
    let sensors = Arc::new(Sensors::new(&model, &timeline.log.events));
    let mut uninterrupted = Detector::new(&model, plan.clone(), sensors.clone());
    let (mut restored, mut steps) = (uninterrupted.clone(), timeline.create_cursor(&timeline.runs[0]));
    for _ in 0..400 {
        let saved = serde_json::from_str(&serde_json::to_string(&restored.save()).unwrap()).unwrap();
        restored = Detector::restore(&model, plan.clone(), sensors.clone(), saved).unwrap().clone();
        let events = steps.advance();
        uninterrupted.step(&events).unwrap();
        restored.step(&events).unwrap();
        assert_eq!(restored.compute_current_estimate(&[]), uninterrupted.compute_current_estimate(&[]));
    }
    assert_eq!(restored.filter().log_likelihood(), uninterrupted.filter().log_likelihood());

    let other_model = build_graph(&[0.1; 4], &[(0, 3, 0.1), (1, 2, 0.1)]);
    let plan = Arc::new(FilterPlan::new(&other_model, InferenceLimits::default()).unwrap());
    assert!(Detector::restore(&other_model, plan, sensors, uninterrupted.save()).is_none());
}
