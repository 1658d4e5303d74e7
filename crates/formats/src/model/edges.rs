//! The `edges` section.

use bagwatch_engine::model::{Edge, Endpoint, Group, NodeIndex};
use bagwatch_engine::time::Micros;
use bagwatch_ingest::text::error::quote_text;

use super::error::{ErrorPath, ValidationError, convert_items};
use super::file::EdgeEntry;
use super::scope::Scope;
use super::values::{self, Text};

pub(super) fn read_edges(
    entries: Vec<EdgeEntry>,
    scope: &Scope,
    groups: &[Group],
    step: Option<Micros>,
) -> Result<Vec<Edge>, ValidationError> {
    let has_tables = scope.nodes.iter().any(|node| node.table.is_some());
    let is_table = |node: &NodeIndex| has_tables && scope.nodes[*node as usize].table.is_some();
    let table_in_group: Vec<_> = groups.iter().map(|group| group.members.iter().copied().find(is_table)).collect();
    let resolve_endpoint = |name: &str| {
        let endpoint = scope.resolve_endpoint(name)?;
        let table = match endpoint {
            Endpoint::Node(node) => Some(node).filter(is_table),
            Endpoint::Group(group) => table_in_group[group as usize],
        };
        table.map_or(Ok(endpoint), |node| {
            Err(ValidationError::new(
                format!("an edge cannot touch the table node {}", quote_text(&scope.nodes[node as usize].id)),
                "make the node that depends on the other a table node, and list the other in its `parents`",
            ))
        })
    };

    let edges = convert_items(entries, |entry| {
        let from = resolve_endpoint(&entry.from).with_path("from")?;
        let to = resolve_endpoint(&entry.to).with_path("to")?;
        if from == to && matches!(from, Endpoint::Node(_)) {
            let message = format!("this edge leads from {} to itself", quote_text(&entry.to));
            let help = "remove it: a compromised node stays compromised until it is reimaged";
            return Err(ValidationError::new(message, help).with_path("to"));
        }
        let p = entry.p.to_probability("p").with_path("p")?;
        let probability = values::build_exploit_probability(p, entry.per_day, "per_day", step)?;
        let id = entry.id.map(Text::into_name).transpose().with_path("id")?;
        Ok(Edge { id, from, to, probability, source: entry.source.map(String::from) })
    })?;

    let mut ids = foldhash::HashSet::default();
    for (index, edge) in edges.iter().enumerate() {
        if let Some(id) = edge.id.as_deref().filter(|&id| !ids.insert(id)) {
            return Err(ValidationError::duplicate("edge", id).with_path("id").with_path(index));
        }
    }
    Ok(edges)
}
