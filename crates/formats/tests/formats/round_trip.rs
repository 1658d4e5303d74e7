//! Parsing a written model gives the same model.

use bagwatch_engine::model::{
    Edge, Endpoint, ExploitProbability, Gate, Group, IgnoreRule, Model, Node, Sensor, SensorCoverage, SourcePattern,
    Table,
};
use bagwatch_engine::time::DAY;
use bagwatch_formats::model::{Format, parse, write};
use proptest::collection::{btree_set, vec};
use proptest::option::of;
use proptest::prelude::*;

use crate::make_seeded_config;

/// The first names go to gate nodes, then one each to a table node and a group.
const GATE_COUNT: u32 = 4;

pub fn name_strategy() -> impl Strategy<Value = String> {
    let ambiguous_scalars = "null|~|No|true|all|none|007|1e3|0x1F|\\.nan|inf|<<|5m|1\\.2\\.3\\.4|-|a-";
    prop_oneof![ambiguous_scalars, "[a-c0-2 :#,{}\\[\\]'\"\\\\&*!|>%@()./\n-]{1,6}", "(?s).{1,40}", "[a-z]{1,60}"]
        .prop_filter("a name is not blank", |name| !name.trim().is_empty())
}

pub fn probability_strategy() -> impl Strategy<Value = f64> {
    prop_oneof![Just(0.0), Just(1.0), 0.0..1.0, (0.0..700.0f64).prop_map(|power| (-power).exp())]
}

fn non_negative_strategy() -> impl Strategy<Value = f64> {
    proptest::num::f64::POSITIVE | proptest::num::f64::NORMAL | proptest::num::f64::ZERO
}

fn exploit_probability_strategy() -> impl Strategy<Value = ExploitProbability> {
    (probability_strategy(), of(non_negative_strategy())).prop_map(|(p, per_day)| ExploitProbability { p, per_day })
}

fn endpoint_strategy() -> impl Strategy<Value = Endpoint> {
    (0..=GATE_COUNT).prop_map(|index| if index == GATE_COUNT { Endpoint::Group(0) } else { Endpoint::Node(index) })
}

fn watches_strategy() -> impl Strategy<Value = SensorCoverage> {
    prop_oneof![Just(SensorCoverage::All), vec(endpoint_strategy(), 0..4).prop_map(SensorCoverage::Only)]
}

prop_compose! {
    fn node()(
        label in of(name_strategy()), is_and in any::<bool>(), external in exploit_probability_strategy(), prior in of(probability_strategy()),
        reimage_failure in of(probability_strategy()), host in of(name_strategy()), value in of(non_negative_strategy()),
    ) -> Node {
        let gate = if is_and { Gate::And } else { Gate::Or };
        let host = host.map(|host| host.trim().to_owned());
        Node { label, gate, external, prior, reimage_failure, host, value, ..Node::default() }
    }
}

prop_compose! {
    fn edge()(from in endpoint_strategy(), to in endpoint_strategy(), probability in exploit_probability_strategy(), source in of(name_strategy())) -> Edge {
        Edge { id: None, from, to: if from == to { Endpoint::Group(0) } else { to }, probability, source }
    }
}

prop_compose! {
    fn sensor()(
        id in name_strategy(), false_alarm in probability_strategy(), miss in probability_strategy(), entry_miss in of(probability_strategy()),
        watches in watches_strategy(),
    ) -> Sensor {
        Sensor { id, false_alarm, miss, entry_miss, coverage: watches }
    }
}

prop_compose! {
    fn ignore_rule()(
        source in prop_oneof![
            endpoint_strategy().prop_map(SourcePattern::Endpoint),
            "10\\.0\\.9\\.9/(8|32)|2001:db8::1/(64|128)".prop_map(|text| SourcePattern::Network(text.parse().unwrap())),
            Just(SourcePattern::Name("Outside scanner".into())),
        ],
        node in of(endpoint_strategy()), since in of(0..30_000 * DAY),
    ) -> IgnoreRule {
        IgnoreRule { source: Some(source), node, rule: None, since, until: since.map(|since| since + 1) }
    }
}

prop_compose! {
    fn model()(
        names in btree_set(name_strategy(), GATE_COUNT as usize + 2), mut nodes in vec(node(), GATE_COUNT as usize),
        step in prop_oneof![1..300 * DAY, Just(2 * DAY)], prior in probability_strategy(), reimage_failure in probability_strategy(),
        mut edges in vec(edge(), 1..4), sensor in of(sensor()), ignore in vec(ignore_rule(), 0..3),
        rows in vec(probability_strategy(), 4), members in btree_set(0..GATE_COUNT, 0..4),
    ) -> Model {
        let names: Vec<_> = names.into_iter().collect();
        let rows = rows.into_iter().flat_map(|p| [p, 1.0 - p]).collect();
        let table = Table { states: names[..2].to_vec(), parents: vec![2, 0], form: Default::default(), rows };
        nodes.push(Node { table: Some(Box::new(table)), ..Node::default() });
        nodes.iter_mut().zip(&names).for_each(|(node, name)| node.id.clone_from(name));
        nodes[1].addresses = vec!["10.0.0.1".into(), "fe80::1".into()];
        edges[0].id = Some(names[0].clone());
        let groups = vec![Group { name: names[GATE_COUNT as usize + 1].clone(), members: Vec::from_iter(members) }];
        let sensors = Vec::from_iter(sensor);
        Model { step: Some(step), prior, reimage_failure, nodes, groups, edges, sensors, ignore, ..Model::default() }
    }
}

proptest! {
    #![proptest_config(make_seeded_config(500))]

    #[test]
    fn round_trips_models_exactly(model in model()) {
        for format in [Format::Yaml, Format::Json] {
            let mut text = Vec::new();
            write(&model, format, &mut text).unwrap();
            let text = String::from_utf8(text).unwrap();
            prop_assert_eq!(parse(&text, "model"), Ok(model.clone()), "{}", text);
            prop_assert!(format == Format::Yaml || serde_json::from_str::<serde_json::Value>(&text).is_ok());
        }
    }
}
