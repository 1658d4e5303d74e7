use super::*;
use crate::detection::{Engine, TimelineEnd, TimelineOptions};
use crate::events::{Alert, Event, EventKind, EventLog, SourceLocation};
use crate::model::{Edge, Endpoint, Gate, Group, Sensor, SensorCoverage};
use crate::testing::{assert_close, build_edge, build_graph};

/// n3 can be reached through n1 or n2, and both of those from n0.
fn build_diamond_model() -> Model {
    let mut model = build_graph(&[0.01, 0.0, 0.0, 0.0], &[(0, 1, 0.02), (0, 2, 0.02), (1, 3, 0.02), (2, 3, 0.02)]);
    model.sensors.push(Sensor {
        id: "ids".into(),
        false_alarm: 0.0001,
        miss: 0.99,
        entry_miss: Some(0.05),
        coverage: SensorCoverage::All,
    });
    model
}

fn build_alert(timestamp: i64, node: NodeIndex) -> (i64, EventKind) {
    (timestamp, EventKind::Alert(Alert { node, ..Alert::default() }))
}

fn explain_last_node(model: &Model, events: &[(i64, EventKind)], engine: Engine) -> Explanation {
    let events = events
        .iter()
        .map(|&(timestamp, kind)| Event { timestamp, run: 0, kind, location: SourceLocation::default() })
        .collect();
    let timeline_options = TimelineOptions { end: TimelineEnd::Step(60), ..TimelineOptions::default() };
    let timeline = Timeline::new(model, EventLog { events, ..EventLog::default() }, timeline_options).unwrap();
    explain_node(
        model,
        &timeline,
        &timeline.runs[0],
        3,
        InferenceLimits { engine: Some(engine), ..InferenceLimits::default() },
        &mut |_, _| {},
    )
    .unwrap()
}

fn summarize_hops(explanation: &Explanation) -> Vec<(NodeIndex, CompromiseOrigin, u64)> {
    explanation.route.iter().map(|hop| (hop.node, hop.origins[0].0, hop.entry_interval.unwrap().most_likely)).collect()
}

#[test]
fn route_and_entry_steps_match_alerts() {
    for engine in [Engine::Exact, Engine::Approximate] {
        let explanation = explain_last_node(
            &build_diamond_model(),
            &[build_alert(10, 0), build_alert(25, 2), build_alert(40, 3)],
            engine,
        );
        let build_origin = |node, edge| CompromiseOrigin::Node { node, edge };
        assert_eq!(
            summarize_hops(&explanation),
            [(0, CompromiseOrigin::External, 10), (2, build_origin(0, 1), 25), (3, build_origin(2, 3), 40)]
        );
        let hop = &explanation.route[2];
        assert_close(&[hop.origins.iter().map(|(_, probability)| probability).sum()], &[1.0], 1e-6, "origins");
        assert!(hop.origins[0].1 > 0.9 && explanation.smoothed[39][1] > 0.9);
        let strongest = &explanation.influences[0];
        assert_eq!((strongest.node, strongest.kind, strongest.steps.clone()), (3, InfluenceKind::Alerts, 40..=40));
        assert!(
            explanation
                .influences
                .iter()
                .any(|candidate| candidate.kind == InfluenceKind::Quiet && candidate.log_odds_change < 0.0)
        );
    }
}

#[test]
fn attributes_entry_to_member_of_group_factor() {
    let mut model = Model { sensors: build_diamond_model().sensors, ..build_graph(&[0.0001; 40], &[]) };
    model.groups.push(Group { name: "office".into(), members: (0..40).collect() });
    model.edges.push(Edge { from: Endpoint::Group(0), to: Endpoint::Group(0), ..build_edge(0, 0, 0.002) });
    let explanation =
        explain_last_node(&model, &[build_alert(20, 17), build_alert(21, 17), build_alert(40, 3)], Engine::Approximate);
    assert_eq!(
        summarize_hops(&explanation),
        [(17, CompromiseOrigin::External, 20), (3, CompromiseOrigin::Node { node: 17, edge: 0 }, 40)]
    );
}

#[test]
fn ablated_probability_matches_log_without_alert() {
    let mut model = build_diamond_model();
    model.sensors[0].coverage = SensorCoverage::Only(Vec::new());
    let with_alert = explain_last_node(&model, &[build_alert(25, 2), build_alert(40, 3)], Engine::Exact);
    let without_alert = explain_last_node(&model, &[build_alert(40, 3)], Engine::Exact);
    let influence = with_alert.influences.iter().find(|candidate| candidate.node == 2).unwrap();
    assert_close(
        &[influence.ablated_probability, with_alert.filtered_probability],
        &[without_alert.current_probability, with_alert.current_probability],
        1e-12,
        "probabilities",
    );
}

#[test]
fn explains_compromise_that_was_reimaged() {
    let mut model = build_diamond_model();
    model.nodes[3].gate = Gate::And;
    model.edges[2..].iter_mut().for_each(|edge| edge.probability = 0.2.into());
    let events = [
        build_alert(5, 0),
        build_alert(10, 1),
        build_alert(20, 2),
        build_alert(30, 3),
        (50, EventKind::Reimage { node: 3 }),
    ];
    let explanation = explain_last_node(&model, &events, Engine::Exact);
    assert!(explanation.current_probability < 0.2 && explanation.step == 49);
    let hop = explanation.route.last().unwrap();
    assert_eq!(hop.entry_interval.unwrap().most_likely, 30);
    assert_close(
        &hop.origins.iter().map(|&(_, probability)| probability).collect::<Vec<_>>(),
        &[1.0, 1.0],
        1e-6,
        "both parents",
    );
}
