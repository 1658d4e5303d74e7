//! Table nodes: arbitrary states with a conditional probability table.

use bagwatch_engine::model::{NodeIndex, Table, TableForm};
use bagwatch_ingest::text::error::{format_count, quote_text};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::error::{ErrorPath, ValidationError, convert_items, find_first_duplicate};
use super::file::NodeEntry;
use super::scope::Scope;
use super::values::{Names, Number, OneOrMany, Text};

/// The fields of a table node that can be validated only after all nodes are read.
pub(super) struct TableEntry<'a> {
    node: NodeIndex,
    parents: Option<Names<'a>>,
    form: TableForm,
    rows: Vec<OneOrMany<Number>>,
}

/// The key that holds a table's rows.
pub(super) fn get_rows_key(form: TableForm) -> &'static str {
    match form {
        TableForm::Full => "table",
        TableForm::NoisyMax => "noisy_max",
    }
}

impl<'a> TableEntry<'a> {
    /// Takes the states and the table out of `entry`, if it is a table node.
    pub fn extract_from_node(
        node: NodeIndex,
        entry: &mut NodeEntry<'a>,
    ) -> Result<Option<(Vec<String>, Self)>, ValidationError> {
        let form = if entry.noisy_max.is_some() { TableForm::NoisyMax } else { TableForm::Full };
        if entry.noisy_max.is_some() && entry.table.is_some() {
            let message = "a node cannot have both `table` and `noisy_max`";
            return Err(ValidationError::new(message, "keep one of them").with_path(get_rows_key(form)));
        }
        let (states, rows) = match (entry.states.take(), entry.table.take().or(entry.noisy_max.take())) {
            (None, None) if entry.parents.is_none() => return Ok(None),
            (Some(states), Some(rows)) => (states, rows),
            _ => {
                let (id, key) = (quote_text(&entry.id), get_rows_key(form));
                let help = "add them; for an OR or AND node, remove `states`, `parents` and `table` and use `edges`";
                return Err(ValidationError::new(format!("the table node {id} needs both `states` and `{key}`"), help));
            }
        };
        let gate_keys = [
            ("gate", entry.gate.is_some()),
            ("external", entry.external.is_some()),
            ("external_per_day", entry.external_per_day.is_some()),
            ("prior", entry.prior.is_some()),
            ("reimage_failure", entry.reimage_failure.is_some()),
        ];
        if let Some((key, _)) = gate_keys.into_iter().find(|&(_, is_present)| is_present) {
            let help = "remove it: the table alone gives this node's probabilities";
            return Err(ValidationError::new(format!("a table node cannot have `{key}`"), help).with_path(key));
        }
        if states.is_empty() {
            let help = "list them, as in `[low, high]`";
            return Err(ValidationError::new("`states` of a table node is empty", help).with_path("states"));
        }
        if let Some((index, state)) = find_first_duplicate(states.iter().map(|state| &**state)) {
            return Err(ValidationError::duplicate("state", state).with_path(index).with_path("states"));
        }
        let states = convert_items(states, Text::into_name).with_path("states")?;
        Ok(Some((states, Self { node, parents: entry.parents.take(), form, rows })))
    }

    fn resolve(self, scope: &Scope) -> Result<Table, ValidationError> {
        let get_states = |node: NodeIndex| scope.nodes[node as usize].table.as_ref().map(|table| &table.states);
        let states = get_states(self.node).cloned().unwrap_or_default();
        let parents = self.parents.map(|names| scope.resolve_distinct_nodes(names, "parent"));
        let parents = parents.transpose().with_path("parents")?.unwrap_or_default();
        // An OR or AND node has two states: clean and compromised.
        let state_counts = parents.iter().map(|&parent| get_states(parent).map_or(2, Vec::len));
        let expected_row_count = self.form.row_count(state_counts);

        let is_flat = parents.is_empty() && self.rows.iter().all(|row| matches!(row, OneOrMany::One(_)));
        let rows: Vec<_> = self.rows.into_iter().map(OneOrMany::into_vec).collect();
        let id = quote_text(&scope.nodes[self.node as usize].id);
        let rows = if is_flat {
            read_row(rows.concat(), &states, &id, self.form)
        } else if rows.len() == expected_row_count {
            convert_items(rows, |numbers| read_row(numbers, &states, &id, self.form)).map(|rows| rows.concat())
        } else {
            let row_unit = match self.form {
                TableForm::Full => "combination of the parents' states, the last parent varying fastest",
                TableForm::NoisyMax => "state of each parent in turn, then one for the leak",
            };
            let message =
                format!("the table of {id} has {} but needs {expected_row_count}", format_count(rows.len(), "row"));
            Err(ValidationError::new(message, format!("write one row in brackets per {row_unit}")))
        };
        Ok(Table { rows: rows.with_path(get_rows_key(self.form))?, states, parents, form: self.form })
    }
}

fn read_row(numbers: Vec<Number>, states: &[String], id: &str, form: TableForm) -> Result<Vec<f64>, ValidationError> {
    if numbers.len() != states.len() {
        let (numbers, states) = (format_count(numbers.len(), "number"), format_count(states.len(), "state"));
        let help = "write one probability per state, with a point for decimals";
        return Err(ValidationError::new(format!("this row has {numbers}, but {id} has {states}"), help));
    }
    let mut row = convert_items(numbers, |number| number.to_probability(get_rows_key(form)))?;
    normalise_row(&mut row).map_err(|sum| {
        let message = format!("a row of the table of {id} sums to {}, not 1", (sum * 1e6).round() / 1e6);
        let help =
            "each row holds the probabilities of this node's states; check that rows and columns are not swapped";
        ValidationError::new(message, help)
    })?;
    Ok(row)
}

/// Rescales `row` to sum to 1 if rounding explains the deviation, and otherwise fails with the sum.
///
/// The tolerance is 0.005, or 0.005 per entry if all have at most two decimals, as in three times 0.33.
/// A row within 1e-12 of 1 is not modified.
pub fn normalise_row(row: &mut [f64]) -> Result<(), f64> {
    const ROUNDING_TOLERANCE: f64 = 0.005;
    const EPSILON: f64 = 1e-12;
    let sum: f64 = row.iter().sum();
    let deviation = (sum - 1.0).abs();
    if deviation <= EPSILON {
        return Ok(());
    }
    let is_coarse = row.iter().all(|p| (p * 100.0 - (p * 100.0).round()).abs() < 1e-9);
    let rounded_count = if is_coarse { row.iter().filter(|&&p| p > 0.0).count().min(10) } else { 0 };
    if deviation <= ROUNDING_TOLERANCE + EPSILON || deviation < ROUNDING_TOLERANCE * rounded_count as f64 - EPSILON {
        row.iter_mut().for_each(|p| *p /= sum);
        return Ok(());
    }
    Err(sum)
}

pub(super) fn read_tables(entries: Vec<TableEntry>, scope: &Scope) -> Result<Vec<(NodeIndex, Table)>, ValidationError> {
    let resolve = |entry: TableEntry| {
        let node = entry.node;
        Ok((node, entry.resolve(scope).with_path(node as usize)?))
    };
    let tables = entries.into_iter().map(resolve).collect::<Result<Vec<_>, ValidationError>>()?;
    let Some(node) = find_node_on_cycle(tables.iter().map(|(node, table)| (*node, table))) else { return Ok(tables) };
    let message = format!("the table node {} depends on itself", quote_text(&scope.nodes[node as usize].id));
    let help = "remove a parent to break the cycle; only OR and AND nodes may form cycles";
    Err(ValidationError::new(message, help).with_path("parents").with_path(node as usize))
}

/// Table nodes have no edges, so any cycle through one consists of `parents` links.
pub(crate) fn find_node_on_cycle<'a>(
    tables: impl Iterator<Item = (NodeIndex, &'a Table)> + Clone,
) -> Option<NodeIndex> {
    let arcs = tables.flat_map(|(node, table)| table.parents.iter().map(move |&parent| (parent, node)));
    let self_loop_node = arcs.clone().find(|(parent, node)| parent == node).map(|(node, _)| node);
    let components = kosaraju_scc(&DiGraph::<(), ()>::from_edges(arcs));
    let cyclic_nodes = components.iter().filter(|component| component.len() > 1).flatten();
    self_loop_node.or(cyclic_nodes.map(|node| node.index() as NodeIndex).min())
}
