//! Incremental construction of a network, with the validation that all formats share.

use std::borrow::Cow;

use bagwatch_engine::model::{Model, Node, NodeIndex, Table, TableForm};
use bagwatch_engine::suggest::find_closest_match;
use bagwatch_ingest::text::error::{format_count, format_suggestion, quote_text};
use foldhash::{HashMap, HashSet};

use super::error::{Name, ParseError, Span};
use crate::model::{find_node_on_cycle, normalise_row};

/// The limit on probabilities in one network. With `default` rows, a short file can declare any number.
pub(super) const MAX_PROBABILITIES: usize = 1 << 26;

#[derive(Default)]
pub(super) struct NetworkBuilder {
    nodes: Vec<Variable>,
    node_indices: HashMap<String, NodeIndex>,
    probability_count: usize,
}

struct Variable {
    id: String,
    label: Option<String>,
    /// Has no rows until [`NetworkBuilder::define_table`] is called.
    table: Table,
    /// The node's definition, or its declaration until then.
    span: Span,
}

/// A node and its parents, before their table is read.
pub(super) struct Family {
    pub node: NodeIndex,
    pub parents: Vec<NodeIndex>,
    pub form: TableForm,
    /// The number of the node's states.
    pub state_count: usize,
    pub row_count: usize,
    pub span: Span,
}

fn check_distinct_names(names: &[Name], role: &str, owner: &str) -> Result<(), ParseError> {
    let duplicate = if names.len() <= 16 {
        let is_duplicate = |&index: &usize| names[..index].iter().any(|earlier| earlier.text == names[index].text);
        (1..names.len()).find(is_duplicate).map(|index| &names[index])
    } else {
        let mut visited = HashSet::default();
        names.iter().find(|name| !visited.insert(&*name.text))
    };
    duplicate.map_or(Ok(()), |name| {
        let message = format!("{} has the {role} {} twice", quote_text(owner), quote_text(&name.text));
        Err(ParseError::new(&name.span, message, "rename or remove one of them"))
    })
}

/// Names blank states by their `values`, or by interval bounds if there is one more value than states, and
/// otherwise by index.
pub(super) fn name_blank_states(states: &mut [Name], values: &[&str]) {
    let count = states.len();
    for (index, state) in states.iter_mut().enumerate().filter(|(_, state)| state.text.trim().is_empty()) {
        state.text = Cow::Owned(match values.len().checked_sub(count) {
            Some(0) => values[index].to_owned(),
            Some(1) => format!("{} - {}", values[index], values[index + 1]),
            _ => index.to_string(),
        });
    }
}

/// Converts a table in which the node's own state varies slowest to one in which it varies fastest.
pub(super) fn transpose_table(numbers: &[f64], state_count: usize) -> Vec<f64> {
    let row_count = numbers.len() / state_count;
    (0..numbers.len()).map(|index| numbers[index % state_count * row_count + index / state_count]).collect()
}

impl NetworkBuilder {
    pub fn declare_node(&mut self, name: &Name, states: &[Name]) -> Result<NodeIndex, ParseError> {
        let build_error = |problem: &str, help: &str| {
            Err(ParseError::new(&name.span, format!("the node {} {problem}", quote_text(&name.text)), help))
        };
        if let Some(blank) = [name].into_iter().chain(states).find(|name| name.text.trim().is_empty()) {
            return Err(ParseError::new(&blank.span, "a name cannot be empty", "name each node and each state"));
        }
        if self.find_node(&name.text).is_some() {
            return build_error("is declared twice", "rename or remove one of them");
        }
        if states.is_empty() {
            return build_error("has no states", "list at least one");
        }
        check_distinct_names(states, "state", &name.text)?;
        let node = self.nodes.len() as NodeIndex;
        let states = states.iter().map(|state| state.text.to_string()).collect();
        let table = Table { states, parents: Vec::new(), form: TableForm::Full, rows: Vec::new() };
        self.node_indices.insert(name.text.to_string(), node);
        self.nodes.push(Variable { id: name.text.to_string(), label: None, table, span: name.span.clone() });
        Ok(node)
    }

    /// Ignores a label that is blank or equal to the id.
    pub fn set_label(&mut self, node: NodeIndex, label: &str) {
        let (node, label) = (&mut self.nodes[node as usize], label.trim());
        node.label = (!label.is_empty() && label != node.id).then(|| label.to_owned());
    }

    pub fn find_node(&self, name: &str) -> Option<NodeIndex> {
        self.node_indices.get(name).copied()
    }

    fn resolve_node(&self, name: &Name) -> Result<NodeIndex, ParseError> {
        self.find_node(&name.text).ok_or_else(|| {
            let help = match find_closest_match(&name.text, self.nodes.iter().map(|node| node.id.as_str())) {
                Some(suggestion) => format!("did you mean {}?", quote_text(suggestion)),
                None => "declare it with its states, or correct the name".to_owned(),
            };
            ParseError::new(&name.span, format!("no node is called {}", quote_text(&name.text)), help)
        })
    }

    /// The node's id, quoted for an error message.
    pub fn quote_node_id(&self, node: NodeIndex) -> String {
        quote_text(&self.nodes[node as usize].id)
    }

    pub fn states(&self, node: NodeIndex) -> &[String] {
        &self.nodes[node as usize].table.states
    }

    pub fn build_unknown_state_error(&self, node: NodeIndex, state: &Name) -> ParseError {
        let states: Vec<_> = self.states(node).iter().map(String::as_str).collect();
        let message = format!("{} has no state {}", self.quote_node_id(node), quote_text(&state.text));
        ParseError::new(&state.span, message, format_suggestion(&state.text, &states))
    }

    pub fn resolve_family(&mut self, child: &Name, parents: &[Name], form: TableForm) -> Result<Family, ParseError> {
        let node = self.resolve_node(child)?;
        let build_error = |problem: String, help: &str| {
            Err(ParseError::new(&child.span, format!("{} {problem}", quote_text(&child.text)), help))
        };
        if !self.nodes[node as usize].table.rows.is_empty() {
            return build_error("has two tables".into(), "remove one of them");
        }
        check_distinct_names(parents, "parent", &child.text)?;
        let parents = parents.iter().map(|name| self.resolve_node(name)).collect::<Result<Vec<_>, _>>()?;
        let row_count = form.row_count(parents.iter().map(|&parent| self.states(parent).len()));
        let state_count = self.states(node).len();
        self.probability_count = self.probability_count.saturating_add(row_count.saturating_mul(state_count));
        if self.probability_count > MAX_PROBABILITIES {
            return build_error(
                format!("takes the network past the limit of {MAX_PROBABILITIES} probabilities"),
                "give it fewer parents, or make it a noisy-max node or a gate in a model file",
            );
        }
        Ok(Family { node, parents, form, state_count, row_count, span: child.span.clone() })
    }

    /// Names a row of a table for a message.
    pub fn format_row_name(&self, family: &Family, mut row: usize) -> String {
        let owner = self.quote_node_id(family.node);
        if family.parents.is_empty() {
            return format!("the table of {owner}");
        }
        if family.form == TableForm::NoisyMax {
            return format!("a row of {owner}");
        }
        let mut states = Vec::new();
        for parent_states in family.parents.iter().rev().map(|&parent| self.states(parent)) {
            states.insert(0, parent_states[row % parent_states.len()].as_str());
            row /= parent_states.len();
        }
        format!("the row {} of {owner}", quote_text(&format!("({})", states.join(", "))))
    }

    /// Fails unless the whole table of `family` has `count` numbers.
    pub fn check_size(&self, family: &Family, count: usize, span: &Span) -> Result<(), ParseError> {
        let Family { state_count, row_count, .. } = *family;
        if count == state_count * row_count {
            return Ok(());
        }
        let (owner, count) = (self.quote_node_id(family.node), format_count(count, "number"));
        let message = format!("the table of {owner} has {count} but needs {}", state_count * row_count);
        let rows = format_count(row_count, "row");
        let help = format!("its states and parents call for {rows} of {state_count}; write decimals with a point");
        Err(ParseError::new(span, message, help))
    }

    /// Sets a node's table, in which the last parent varies fastest. `get_row_span` locates a row by its index.
    pub fn define_table(
        &mut self,
        family: Family,
        mut rows: Vec<f64>,
        get_row_span: impl Fn(usize) -> Span,
    ) -> Result<(), ParseError> {
        self.check_size(&family, rows.len(), &get_row_span(0))?;
        for (index, row) in rows.chunks_exact_mut(family.state_count).enumerate() {
            normalise_row(row).map_err(|sum| {
                let message =
                    format!("{} sums to {}, not 1", self.format_row_name(&family, index), (sum * 1e6).round() / 1e6);
                let help = "correct the numbers, or their order: only a gap that rounding explains is closed";
                ParseError::new(&get_row_span(index), message, help)
            })?;
        }
        let Variable { table, span, .. } = &mut self.nodes[family.node as usize];
        (table.parents, table.form, table.rows, *span) = (family.parents, family.form, rows, family.span);
        Ok(())
    }

    pub fn finish(self) -> Result<Model, ParseError> {
        if self.nodes.is_empty() {
            return Err(ParseError::new(&(0..0), "the network has no nodes", "check that this is the file you meant"));
        }
        if let Some(node) = self.nodes.iter().find(|node| node.table.rows.is_empty()) {
            let message = format!("the node {} has no table", quote_text(&node.id));
            return Err(ParseError::new(&node.span, message, "add its probabilities, or check that the file is whole"));
        }
        if let Some(node) = find_node_on_cycle((0..).zip(self.nodes.iter().map(|node| &node.table))) {
            let message = format!("the node {} depends on itself", self.quote_node_id(node));
            let help = "remove a parent to break the cycle; only the OR and AND nodes of a model file may form cycles";
            return Err(ParseError::new(&self.nodes[node as usize].span, message, help));
        }
        let node =
            |Variable { id, label, table, .. }| Node { id, label, table: Some(Box::new(table)), ..Node::default() };
        Ok(Model { nodes: self.nodes.into_iter().map(node).collect(), ..Model::default() })
    }
}
