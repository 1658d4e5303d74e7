//! The `nodes` section.

use bagwatch_engine::model::{Gate, Node, NodeIndex, Table};
use bagwatch_engine::time::Micros;
use bagwatch_ingest::text::error::quote_text;
use ipnet::IpNet;

use super::error::{ErrorPath, ValidationError, convert_items};
use super::file::NodeEntry;
use super::tables::TableEntry;
use super::values::{self, OneOrMany, Text};

/// Returns the nodes and, separately, their unresolved tables, which refer to other nodes.
/// Until those are resolved, the [`Table`] of a table node has only its states.
pub(super) fn read_nodes(
    entries: Vec<NodeEntry>,
    step: Option<Micros>,
) -> Result<(Vec<Node>, Vec<TableEntry>), ValidationError> {
    if entries.is_empty() {
        return Err(ValidationError::new("the model has no nodes", "list at least one, such as `- {id: web}`"));
    }
    let mut tables = Vec::new();
    let mut index: NodeIndex = 0;
    let nodes = convert_items(entries, |mut entry| {
        let table = TableEntry::extract_from_node(index, &mut entry)?.map(|(states, table)| {
            tables.push(table);
            Box::new(Table { states, parents: Vec::new(), form: Default::default(), rows: Vec::new() })
        });
        index += 1;
        read_node(entry, table, step)
    })?;
    Ok((nodes, tables))
}

fn read_node(entry: NodeEntry, table: Option<Box<Table>>, step: Option<Micros>) -> Result<Node, ValidationError> {
    let external = values::validate_probability(entry.external, "external")?.unwrap_or(0.0);
    Ok(Node {
        id: entry.id.into_name().with_path("id")?,
        label: entry.label.map(String::from),
        gate: entry.gate.map_or(Ok(Gate::Or), |keyword| parse_gate(&keyword)).with_path("gate")?,
        external: values::build_exploit_probability(external, entry.external_per_day, "external_per_day", step)?,
        prior: values::validate_probability(entry.prior, "prior")?,
        reimage_failure: values::validate_probability(entry.reimage_failure, "reimage_failure")?,
        addresses: convert_items(entry.addresses.map(OneOrMany::into_vec).unwrap_or_default(), parse_address)
            .with_path("addresses")?,
        host: entry.host.map(Text::into_trimmed_name).transpose().with_path("host")?,
        value: values::validate_non_negative(entry.value, "value")?,
        table,
    })
}

fn parse_gate(keyword: &str) -> Result<Gate, ValidationError> {
    match keyword.trim().to_ascii_lowercase().as_str() {
        "or" => Ok(Gate::Or),
        "and" => Ok(Gate::And),
        _ => Err(ValidationError::new(
            format!("{} is not a gate", quote_text(keyword)),
            "write `or` if any one edge is enough, or `and` if every edge must work",
        )),
    }
}

/// Rejects ranges and lists, which would never match a log's address.
fn parse_address(text: Text) -> Result<String, ValidationError> {
    let mut tokens = text.split([',', ';', ' ']).filter(|token| !token.is_empty());
    let help = if text.parse::<IpNet>().is_ok() {
        "write each address of the node, without a `/` and a prefix length"
    } else if tokens.clone().count() > 1 && tokens.any(|token| token.parse::<std::net::IpAddr>().is_ok()) {
        "write a list in brackets, such as `[10.0.1.5, 10.0.2.5]`"
    } else {
        return text.into_trimmed_name();
    };
    Err(ValidationError::new(format!("{} is not a single address", quote_text(&text)), help))
}
