//! A model restricted to what network formats support: full tables, no cycles, and valid identifiers.

use std::fmt;

use bagwatch_engine::model::{DEFAULT_REIMAGE_FAILURE, Model, Node, NodeIndex, Table, TableForm};
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::{format_count, format_name_list, quote_text};
use foldhash::HashSet;
use petgraph::graph::DiGraph;
use petgraph::visit::DfsPostOrder;

use super::builder::MAX_PROBABILITIES;
use super::identifiers::{IdentifierRules, sanitize_names};
use crate::model::find_node_on_cycle;

/// The size limit of the table that a gate or noisy-max node expands to: a gate with 12 parents.
const MAX_EXPANDED_TABLE_SIZE: usize = 1 << 13;
/// The horizontal and vertical distance between the centres of adjacent nodes in the layout.
const SPACING: (usize, usize) = (160, 110);

pub(super) struct TabularNetwork {
    pub nodes: Vec<TabularNode>,
    /// Node indices, parents first, and otherwise in model order.
    pub topological_order: Vec<usize>,
}

pub(super) struct TabularNode {
    pub id: String,
    pub label: Option<String>,
    pub table: Table,
    /// The layout position (x, y), with y increasing downwards and greater than every parent's.
    pub centre: (usize, usize),
}

impl TabularNetwork {
    /// Appends to `warnings` what is dropped or changed. `file` is the output path, for error messages.
    pub fn new(
        model: &Model,
        rules: &IdentifierRules,
        file: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Self, InputError> {
        let help = "keep it as a model file (.yaml or .json), which all commands read";
        let nodes = model.expand_to_full_tables(MAX_EXPANDED_TABLE_SIZE, MAX_PROBABILITIES).ok_or_else(|| {
            let message = format!("as tables, the model passes the limit of {MAX_PROBABILITIES} probabilities");
            InputError::new(file, message).with_help(help)
        })?;
        let to_tabular_node =
            |Node { id, label, table, .. }| Some(TabularNode { id, label, table: *table?, centre: (0, 0) });
        let nodes: Vec<_> = nodes.into_iter().filter_map(to_tabular_node).collect();
        if let Some(node) = find_node_on_cycle((0..).zip(nodes.iter().map(|node| &node.table))) {
            let id = quote_text(&nodes[node as usize].id);
            let message = format!("a Bayesian network cannot have cycles, and {id} lies on one");
            return Err(InputError::new(file, message).with_help(format!("{help}, or draw it as .dot")));
        }
        warnings.extend(describe_dropped_fields(model, rules));
        warnings.extend(describe_expansions(model, &nodes));
        let mut network = Self { topological_order: sort_topologically(&nodes), nodes };
        network.compute_layout();
        network.sanitize_identifiers(rules, warnings);
        Ok(network)
    }

    fn compute_layout(&mut self) {
        let mut nodes_per_depth = vec![0; self.nodes.len() + 1];
        for &node in &self.topological_order {
            let depth = self.parents(&self.nodes[node]).map(|parent| parent.centre.1 / SPACING.1).max();
            let depth = depth.unwrap_or(0) + 1;
            nodes_per_depth[depth] += 1;
            self.nodes[node].centre = (nodes_per_depth[depth] * SPACING.0, depth * SPACING.1);
        }
    }

    fn sanitize_identifiers(&mut self, rules: &IdentifierRules, warnings: &mut Vec<String>) {
        let format_change = |old: &str, new: &str| format!("{} to {}", quote_text(old), quote_text(new));
        let mut ids: Vec<_> = self.nodes.iter_mut().map(|node| &mut node.id).collect();
        let mut changes = Vec::new();
        for (index, old) in sanitize_names(&mut ids, rules.is_valid_node, 'n') {
            let node = &mut self.nodes[index];
            changes.push(format_change(&old, &node.id));
            node.label.get_or_insert(old);
        }
        warnings.extend(describe_renames("nodes", &changes));

        let (mut changes, mut reported) = (Vec::new(), HashSet::default());
        for states in self.nodes.iter_mut().map(|node| &mut node.table.states) {
            let changed = sanitize_names(&mut Vec::from_iter(states.iter_mut()), rules.is_valid_state, 's');
            let changed = changed.into_iter().map(|(index, old)| format_change(&old, &states[index]));
            changes.extend(changed.filter(|change| reported.insert(change.clone())));
        }
        warnings.extend(describe_renames("states", &changes));
    }

    pub fn parents<'a>(&'a self, node: &'a TabularNode) -> impl Iterator<Item = &'a TabularNode> {
        node.table.parents.iter().map(|&parent| &self.nodes[parent as usize])
    }

    pub fn parent_ids<'a>(&'a self, node: &'a TabularNode) -> Vec<&'a str> {
        self.parents(node).map(|parent| parent.id.as_str()).collect()
    }

    /// Yields the parents' state indices and the probabilities of each row of the node's table.
    pub fn rows<'a>(&self, node: &'a TabularNode) -> impl Iterator<Item = (Vec<usize>, &'a [f64])> {
        let state_counts: Vec<_> = self.parents(node).map(|parent| parent.table.states.len()).collect();
        node.table.rows.chunks_exact(node.table.states.len()).enumerate().map(move |(mut index, row)| {
            let mut states = state_counts.clone();
            states.iter_mut().rev().for_each(|size| (*size, index) = (index % *size, index / *size));
            (states, row)
        })
    }

    pub fn state_names<'a>(&'a self, node: &'a TabularNode, states: &[usize]) -> impl Iterator<Item = &'a str> {
        self.parents(node).zip(states).map(|(parent, &state)| parent.table.states[state].as_str())
    }
}

fn sort_topologically(nodes: &[TabularNode]) -> Vec<usize> {
    let mut graph = DiGraph::<(), ()>::new();
    let indices: Vec<_> = nodes.iter().map(|_| graph.add_node(())).collect();
    for (node, child) in nodes.iter().zip(0 as NodeIndex..) {
        graph.extend_with_edges(node.table.parents.iter().map(|&parent| (child, parent)));
    }
    let (mut search, mut order) = (DfsPostOrder::empty(&graph), Vec::new());
    for start in indices {
        search.move_to(start);
        order.extend(std::iter::from_fn(|| search.next(&graph)).map(|node| node.index()));
    }
    order
}

fn describe_dropped_fields(model: &Model, rules: &IdentifierRules) -> Option<String> {
    let any_node = |predicate: fn(&Node) -> bool| model.nodes.iter().any(predicate);
    let has_rates = any_node(|node| node.external.per_day.is_some())
        || model.edges.iter().any(|edge| edge.probability.per_day.is_some());
    let has_reimaging =
        model.reimage_failure != DEFAULT_REIMAGE_FAILURE || any_node(|node| node.reimage_failure.is_some());
    let fields = [
        ("the step length", model.step.is_some()),
        ("daily rates", has_rates),
        ("priors", model.prior != 0.0 || any_node(|node| node.prior.is_some())),
        ("reimaging failures", has_reimaging),
        ("sensors", !model.sensors.is_empty() || model.graded != Default::default()),
        ("ignore rules", !model.ignore.is_empty()),
        ("addresses", any_node(|node| !node.addresses.is_empty())),
        ("hosts", any_node(|node| node.host.is_some())),
        ("values", any_node(|node| node.value.is_some())),
        ("group names", !model.groups.is_empty()),
        ("edge ids", model.edges.iter().any(|edge| edge.id.is_some())),
        ("edge sources", model.edges.iter().any(|edge| edge.source.is_some())),
        ("labels", !rules.supports_labels && any_node(|node| node.label.is_some())),
    ];
    let dropped: Vec<_> = fields.into_iter().filter_map(|(name, is_dropped)| is_dropped.then_some(name)).collect();
    (!dropped.is_empty()).then(|| format!("left out what the format cannot store: {}", dropped.join(", ")))
}

fn describe_expansions(model: &Model, nodes: &[TabularNode]) -> impl Iterator<Item = String> {
    let count = |form| model.nodes.iter().filter(|node| node.table.as_ref().map(|table| table.form) == form).count();
    let expanded = [(count(None), "gate"), (count(Some(TableForm::NoisyMax)), "noisy-max node")];
    let expanded = expanded.into_iter().filter(|&(count, _)| count > 0);
    let helper_warning = nodes.get(model.nodes.len()).map(|first| {
        let (count, first) = (format_count(nodes.len() - model.nodes.len(), "helper node"), quote_text(&first.id));
        format!("added {count}, such as {first}, where one table would pass {MAX_EXPANDED_TABLE_SIZE} probabilities")
    });
    expanded
        .map(|(count, noun)| format!("expanded {} into full tables", format_count(count, noun)))
        .chain(helper_warning)
}

fn describe_renames(noun: &str, changes: &[String]) -> Option<String> {
    let list = (!changes.is_empty()).then(|| format_name_list(changes, 20))?;
    Some(format!("renamed {noun} that the format cannot spell: {list}"))
}

/// Formats numbers with a separator, each in the shortest representation that round-trips.
pub(super) struct NumberList<'a>(pub &'a [f64], pub &'a str);

impl fmt::Display for NumberList<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, number) in self.0.iter().enumerate() {
            write!(out, "{}{number:?}", if index == 0 { "" } else { self.1 })?;
        }
        Ok(())
    }
}
