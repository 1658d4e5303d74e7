//! The probability under study, and the parameters on which it depends.

use std::ops::Range;

use crate::model::{Model, NodeIndex};
use crate::risk::exact::{Budget, Circuit, Evaluator, Query};
use crate::risk::parameters::Parameters;
use crate::risk::{Observation, ParameterRow};

/// Replaces 0 in a parameter that may change, so that compilation does not prune its entries.
pub(super) const ZERO_SUBSTITUTE: f64 = 1e-100;

/// One parameter of the model. When it changes, the other entries of its row are scaled proportionally.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    /// The distribution that it belongs to.
    pub row: ParameterRow,
    /// Its index within the row; 0 for an edge or `external`.
    pub entry: usize,
    /// Its value in the model.
    pub value: f64,
}

impl Parameter {
    /// The display name; see [`ParameterRow::describe_entry`].
    pub fn describe(self, model: &Model, edge_ids: &[String]) -> String {
        self.row.describe_entry(model, edge_ids, self.entry)
    }

    /// The id of the node, or the name of the group, whose distribution it parameterises.
    pub fn get_owner_name(self, model: &Model) -> &str {
        match self.row {
            ParameterRow::Edge(edge) => model.endpoint_name(model.edges[edge as usize].to),
            ParameterRow::External(node) | ParameterRow::Table(node, _) => &model.node(node).id,
        }
    }

    /// Whether the value is 0 or 1, which usually encodes the graph's logic rather than an estimate.
    pub fn is_structural(self) -> bool {
        self.value == 0.0 || self.value == 1.0
    }
}

pub(super) struct SensitivityQuery<'a> {
    pub model: &'a Model,
    pub target: Observation,
    pub given: &'a [Observation],
    pub parameters: Parameters,
    /// Every row, with its range in the parameter vector.
    pub rows: Vec<(ParameterRow, Range<usize>)>,
    /// The target, the observed nodes and their ancestors.
    is_node_relevant: Vec<bool>,
}

impl<'a> SensitivityQuery<'a> {
    pub fn new(model: &'a Model, target: Observation, given: &'a [Observation]) -> Self {
        let parameters = Parameters::from_model(model);
        let rows = ParameterRow::iter_all(model).map(|row| (row, parameters.row_range(model, row))).collect();
        let is_node_relevant =
            Query { nodes: Some(&[target.node]), ..Query::all_marginals(given) }.find_relevant_nodes(model);
        Self { model, target, given, parameters, rows, is_node_relevant }
    }

    pub fn target_state_count(&self) -> usize {
        self.model.node(self.target.node).state_count()
    }

    /// Whether `row` belongs to a node that is both selected and relevant to the query.
    fn is_row_selected(&self, row: ParameterRow, is_selected: impl Fn(NodeIndex) -> bool) -> bool {
        row.target_nodes(self.model).iter().any(|&node| self.is_node_relevant[node as usize] && is_selected(node))
    }

    pub fn is_row_relevant(&self, row: ParameterRow) -> bool {
        self.is_row_selected(row, |_| true)
    }

    /// The relevant rows of the selected nodes, excluding any `external` of 0.
    pub fn select_row_ranges(&self, is_selected: impl Fn(NodeIndex) -> bool) -> Vec<Range<usize>> {
        let rows = self.rows.iter().filter(|(row, range)| {
            let is_absent = matches!(row, ParameterRow::External(_)) && self.parameters.values[range.start] == 0.0;
            !is_absent && self.is_row_selected(*row, &is_selected)
        });
        rows.map(|(_, entry_range)| entry_range.clone()).collect()
    }

    /// Whether `row` is an edge that expands to several links.
    pub fn is_shared(&self, row: ParameterRow) -> bool {
        let ParameterRow::Edge(edge) = row else { return false };
        let edge = &self.model.edges[edge as usize];
        [edge.from, edge.to].iter().any(|endpoint| self.model.members(endpoint).len() > 1)
    }

    /// The parameters of a row that get a derivative: every entry of a table row, and the first of any other.
    pub fn iter_row_parameters(&self, row: ParameterRow, range: Range<usize>) -> impl Iterator<Item = Parameter> {
        let entry_count = if matches!(row, ParameterRow::Table(..)) { range.len() } else { 1 };
        let values = self.parameters.values[range].iter().take(entry_count).enumerate();
        values.map(move |(entry, &value)| Parameter { row, entry, value })
    }

    /// Calls `evaluate` with one parameter set to `value` and the rest of its row rescaled, then restores `values`.
    pub fn evaluate_with_value<T>(
        &self,
        values: &mut [f64],
        entry_range: &Range<usize>,
        Parameter { entry, .. }: Parameter,
        value: f64,
        evaluate: impl FnOnce(&[f64]) -> T,
    ) -> T {
        let row = &mut values[entry_range.clone()];
        row[entry] = 0.0;
        let (rest, other_count) = (row.iter().sum::<f64>(), (row.len() - 1) as f64);
        for other in row.iter_mut() {
            *other = (1.0 - value) * if rest > 0.0 { *other / rest } else { 1.0 / other_count };
        }
        row[entry] = value;
        let result = evaluate(values);
        values[entry_range.clone()].copy_from_slice(&self.parameters.values[entry_range.clone()]);
        result
    }

    /// A circuit that is valid for any values at the `free` indices, and the parameters it was compiled with.
    /// `None` if it exceeds the budget.
    pub fn compile_circuit(&self, free: impl Iterator<Item = usize>, evaluations: f64) -> Option<(Circuit, Vec<f64>)> {
        let mut parameters = self.parameters.clone();
        free.for_each(|index| parameters.values[index] = parameters.values[index].max(ZERO_SUBSTITUTE));
        let nodes = [self.target.node];
        let query = Query { observations: self.given, nodes: Some(&nodes), expected_evaluations: evaluations };
        let circuit = Circuit::compile(self.model, &parameters, query, Budget::default()).ok()?;
        Some((circuit, parameters.values))
    }

    /// Writes the target's marginal and returns ln P(evidence); `None` if the evidence is impossible.
    pub fn compute_marginal(&self, evaluator: &mut Evaluator, values: &[f64], marginal: &mut [f64]) -> Option<f64> {
        evaluator.evaluate(values, &[]).inspect(|_| evaluator.read_marginal(self.target.node, marginal))
    }
}
