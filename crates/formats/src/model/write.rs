//! Serialisation of a model in a layout that is easy to edit.

use std::io::{self, Write};

use bagwatch_engine::events::{Category, Severity};
use bagwatch_engine::model::{
    DEFAULT_REIMAGE_FAILURE, Edge, Endpoint, Gate, Group, IgnoreRule, Model, Node, NodeIndex, Sensor, SensorCoverage,
    SourcePattern, TrafficEnd,
};
use bagwatch_ingest::text::times::{format_duration, format_instant};

use super::file::VERSION;
use super::tables::get_rows_key;
use super::tree::{DocumentWriter, Entry, Format, Value};

/// Writes `model` with one line per node and edge where that fits, and omits defaults.
/// Parsing the output gives a bit-identical model.
pub fn write<'a>(model: &'a Model, format: Format, out: &mut dyn Write) -> io::Result<()> {
    let mut document = DocumentWriter::new(out, format);
    document.write_fields(
        Entry::default()
            .with("version", VERSION)
            .with_optional("step", model.step.map(format_duration))
            .with_optional("prior", omit_default(model.prior, 0.0))
            .with_optional("reimage_failure", omit_default(model.reimage_failure, DEFAULT_REIMAGE_FAILURE)),
    );
    document.write_list("nodes", model.nodes.iter().map(|item| serialize_node(model, item)))?;
    let serialize_group =
        |entry: Entry<'a>, group: &'a Group| entry.with(&group.name, serialize_node_ids(model, &group.members));
    let groups = model.groups.iter().fold(Entry::default(), serialize_group);
    document.write_fields(Entry::default().with_optional("groups", groups.into_non_empty()));
    document.write_list("edges", model.edges.iter().map(|item| serialize_edge(model, item)))?;
    document.write_list("sensors", model.sensors.iter().map(|item| serialize_sensor(model, item)))?;
    document.write_fields(Entry::default().with_optional("graded", serialize_graded(model).into_non_empty()));
    document.write_list("ignore", model.ignore.iter().map(|item| serialize_ignore_rule(model, item)))?;
    document.finish()
}

/// The output of [`write()`] as a buffer.
pub(crate) fn to_bytes(model: &Model, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(model, format, &mut bytes).expect("writing to memory does not fail");
    bytes
}

fn omit_default(value: f64, default: f64) -> Option<f64> {
    (value != default).then_some(value)
}

fn serialize_strings(texts: &[String]) -> Value<'_> {
    texts.iter().map(String::as_str).collect()
}

fn serialize_node_ids<'a>(model: &'a Model, nodes: &[NodeIndex]) -> Value<'a> {
    nodes.iter().map(|&node| model.node(node).id.as_str()).collect()
}

fn get_endpoint_name(model: &Model, endpoint: Endpoint) -> &str {
    match endpoint {
        Endpoint::Node(node) => &model.node(node).id,
        Endpoint::Group(group) => &model.groups[group as usize].name,
    }
}

fn serialize_node<'a>(model: &'a Model, node: &'a Node) -> Entry<'a> {
    let entry = Entry::default()
        .with("id", node.id.as_str())
        .with_optional("label", node.label.as_deref())
        .with_optional("gate", (node.gate == Gate::And).then_some("and"))
        .with_optional("external", omit_default(node.external.p, 0.0))
        .with_optional("external_per_day", node.external.per_day)
        .with_optional("prior", node.prior)
        .with_optional("reimage_failure", node.reimage_failure)
        .with_optional("addresses", (!node.addresses.is_empty()).then(|| serialize_strings(&node.addresses)))
        .with_optional("host", node.host.as_deref())
        .with_optional("value", node.value);
    let Some(table) = &node.table else { return entry };
    let rows = table.rows.chunks(table.states.len()).map(|row| row.iter().copied().collect::<Value>());
    entry
        .with("states", serialize_strings(&table.states))
        .with_optional("parents", (!table.parents.is_empty()).then(|| serialize_node_ids(model, &table.parents)))
        .with(get_rows_key(table.form), rows.collect::<Value>())
}

fn serialize_edge<'a>(model: &'a Model, edge: &'a Edge) -> Entry<'a> {
    Entry::default()
        .with_optional("id", edge.id.as_deref())
        .with("from", get_endpoint_name(model, edge.from))
        .with("to", get_endpoint_name(model, edge.to))
        .with("p", edge.probability.p)
        .with_optional("per_day", edge.probability.per_day)
        .with_optional("source", edge.source.as_deref())
}

fn serialize_sensor<'a>(model: &'a Model, sensor: &'a Sensor) -> Entry<'a> {
    Entry::default()
        .with("id", sensor.id.as_str())
        .with("false_alarm", sensor.false_alarm)
        .with("miss", sensor.miss)
        .with_optional("entry_miss", sensor.entry_miss)
        .with_optional("watches", serialize_watches(model, &sensor.coverage, &SensorCoverage::Only(Vec::new())))
}

fn serialize_watches<'a>(model: &'a Model, watches: &SensorCoverage, default: &SensorCoverage) -> Option<Value<'a>> {
    (watches != default).then(|| match watches {
        SensorCoverage::All => "all".into(),
        SensorCoverage::Only(members) => members.iter().map(|&member| get_endpoint_name(model, member)).collect(),
    })
}

fn serialize_ignore_rule<'a>(model: &'a Model, rule: &'a IgnoreRule) -> Entry<'a> {
    let source = rule.source.as_ref().map(|pattern| match pattern {
        SourcePattern::Endpoint(endpoint) => get_endpoint_name(model, *endpoint).to_owned(),
        SourcePattern::Network(network) if network.prefix_len() == network.max_prefix_len() => {
            network.addr().to_string()
        }
        SourcePattern::Network(network) => network.to_string(),
        SourcePattern::Name(name) => name.clone(),
    });
    Entry::default()
        .with_optional("source", source)
        .with_optional("node", rule.node.map(|endpoint| get_endpoint_name(model, endpoint)))
        .with_optional("rule", rule.rule.as_deref())
        .with_optional("since", rule.since.map(format_instant))
        .with_optional("until", rule.until.map(format_instant))
}

/// The settings that differ from their defaults.
fn serialize_graded(model: &Model) -> Entry<'_> {
    let settings = &model.graded;
    let rules = settings.rules.iter().map(|(rule, rule_override)| {
        Entry::default()
            .with("rule", rule.as_str())
            .with_optional("severity", rule_override.severity.map(Severity::name))
            .with_optional("category", rule_override.category.map(Category::name))
            .with_optional("affected", rule_override.affected.map(TrafficEnd::name))
    });
    let tables = settings.tables.as_ref().map(|tables| {
        let named_tables = [("clean", tables.clean), ("entry", tables.entry), ("ongoing", tables.ongoing)];
        let add_table = |entry: Entry<'static>, (key, table)| entry.with(key, Value::from_iter(table));
        named_tables.into_iter().fold(Entry::default(), add_table)
    });
    Entry::default()
        .with_optional("watches", serialize_watches(model, &settings.watches, &SensorCoverage::All))
        .with_optional("rules", (!settings.rules.is_empty()).then(|| rules.collect::<Value>()))
        .with_optional("tables", tables)
}
