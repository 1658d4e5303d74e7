//! Samples unobserved table nodes, and weights by the likelihood of observed ones.

use rand::{Rng, RngExt};

use super::sample_mask::{PerSample, SAMPLES_PER_PASS};
use super::weights::SampleWeights;
use crate::model::{Model, NodeIndex, Table, TableForm};
use crate::scc::find_sorted_components;

/// The table nodes and their gate parents, in topological order.
pub(super) struct TableSampler<'a> {
    pub columns: Vec<Column<'a>>,
}

pub(super) struct Column<'a> {
    pub node: usize,
    /// `None` for a gate.
    pub table: Option<TableStep<'a>>,
}

pub(super) struct TableStep<'a> {
    table: &'a Table,
    parents: Vec<TableParent>,
    action: TableAction,
}

struct TableParent {
    column: usize,
    state_count: usize,
    observed_state: Option<u32>,
}

enum TableAction {
    /// Holds the prefix sums of each row.
    Sample(Vec<f64>),
    ApplyLikelihood {
        state: u32,
        max_probability: f64,
    },
}

impl<'a> TableSampler<'a> {
    pub fn new(model: &'a Model, observed_states: &[Option<u32>]) -> Self {
        let mut is_used: Vec<_> = model.nodes.iter().map(|node| node.table.is_some()).collect();
        if !is_used.contains(&true) {
            return Self { columns: Vec::new() };
        }
        let tables = model.nodes.iter().zip(0..).filter_map(|(node, index)| Some((node.table.as_ref()?, index)));
        let arcs = tables.flat_map(|(table, node)| table.parents.iter().map(move |&parent| (parent, node)));
        arcs.clone().for_each(|(parent, _)| is_used[parent as usize] = true);

        let (mut columns, mut column_by_node) = (Vec::new(), vec![0; model.nodes.len()]);
        let order = find_sorted_components(model.nodes.len(), arcs).into_iter().flatten().map(|node| node as usize);
        for node in order.filter(|&node| is_used[node]) {
            let parent = |&parent: &NodeIndex| TableParent {
                column: column_by_node[parent as usize],
                state_count: model.node(parent).state_count(),
                observed_state: observed_states[parent as usize],
            };
            let table = model.nodes[node].table.as_deref().map(|table| {
                let parents: Vec<_> = table.parents.iter().map(parent).collect();
                let action = match observed_states[node] {
                    Some(state) => {
                        let max_probability = compute_max_probability(table, &parents, state);
                        TableAction::ApplyLikelihood { state, max_probability }
                    }
                    None => TableAction::Sample(compute_cumulative_sums(table)),
                };
                TableStep { table, parents, action }
            });
            column_by_node[node] = columns.len();
            columns.push(Column { node, table });
        }
        Self { columns }
    }

    /// The approximate cost of one pass, in Bernoulli draws.
    pub fn estimate_work(&self) -> u64 {
        let work = |step: &TableStep| match step.table.form {
            TableForm::Full => 200 + 10 * step.parents.len() as u64,
            TableForm::NoisyMax => 200 + 100 * step.parents.len() as u64,
        };
        self.columns.iter().map(|column| column.table.as_ref().map_or(10, work)).sum()
    }
}

/// Sums are infinite from a row's last possible state on, so that rounding never selects an impossible state.
fn compute_cumulative_sums(table: &Table) -> Vec<f64> {
    let rows = table.rows.chunks(table.states.len()).flat_map(|row| {
        let last = row.iter().rposition(|&probability| probability > 0.0).unwrap_or(0);
        row.iter().enumerate().scan(0.0, move |sum, (state, probability)| {
            *sum += probability;
            Some(if state < last { *sum } else { f64::INFINITY })
        })
    });
    rows.collect()
}

/// An upper bound on the probability of `state` over all states of the unobserved parents.
fn compute_max_probability(table: &Table, parents: &[TableParent], state: u32) -> f64 {
    let mut probabilities = table.rows.chunks(table.states.len()).map(|row| row[state as usize]);
    let allows = |parent: &TableParent, state| parent.observed_state.is_none_or(|observed| observed as usize == state);
    if table.form == TableForm::NoisyMax {
        let mut sum = 0.0;
        for parent in parents {
            let parent_rows = probabilities.by_ref().take(parent.state_count).enumerate();
            sum += parent_rows.filter(|&(state, _)| allows(parent, state)).map(|(_, p)| p).fold(0.0, f64::max);
        }
        return probabilities.fold(sum, |sum, leak| sum + leak).min(1.0);
    }
    let is_consistent = |row: usize| {
        let next = |remainder: usize, parent: &TableParent| {
            allows(parent, remainder % parent.state_count).then(|| remainder / parent.state_count)
        };
        parents.iter().rev().try_fold(row, next).is_some()
    };
    probabilities.enumerate().filter(|&(row, _)| is_consistent(row)).map(|(_, p)| p).fold(0.0, f64::max)
}

impl TableStep<'_> {
    /// Sets this node's `states`, given `previous_columns`.
    #[inline(always)]
    pub fn run(
        &self,
        previous_columns: &[PerSample<u32>],
        states: &mut PerSample<u32>,
        rng: &mut impl Rng,
        weights: &mut SampleWeights,
    ) {
        let width = self.table.states.len();
        match self.action {
            TableAction::Sample(ref sums) => {
                states.fill(u32::MAX);
                self.for_each_cause(previous_columns, |rows| {
                    for (state, row) in states.iter_mut().zip(rows) {
                        let uniform: f64 = rng.random();
                        let sampled_state = sums[row * width..][..width].partition_point(|&sum| sum <= uniform);
                        *state = (*state).min(sampled_state as u32);
                    }
                });
            }
            TableAction::ApplyLikelihood { state, max_probability } => {
                states.fill(state);
                // P(all draws so far are weaker than `state`) and P(the strongest so far is `state`).
                let mut accumulated = [(1.0, 0.0); SAMPLES_PER_PASS];
                self.for_each_cause(previous_columns, |rows| {
                    for ((weaker, equal), row) in accumulated.iter_mut().zip(rows) {
                        let remainder = &self.table.rows[row * width..][state as usize..width];
                        let weaker_mass: f64 = remainder[1..].iter().sum();
                        *equal = *equal * (remainder[0] + weaker_mass) + *weaker * remainder[0];
                        *weaker *= weaker_mass;
                    }
                });
                weights.apply_likelihood(max_probability, |sample| accumulated[sample].1);
            }
        }
    }

    /// Calls `visit` with each sample's row index, once per independent draw. A full table has one draw.
    #[inline(always)]
    fn for_each_cause(&self, previous_columns: &[PerSample<u32>], mut visit: impl FnMut(&PerSample<usize>)) {
        let mut rows = [0; SAMPLES_PER_PASS];
        for parent in &self.parents {
            let states = &previous_columns[parent.column];
            if self.table.form == TableForm::Full {
                rows.iter_mut().zip(states).for_each(|(row, &state)| *row = *row * parent.state_count + state as usize);
            } else {
                let first = rows[0];
                visit(&states.map(|state| first + state as usize));
                rows.fill(first + parent.state_count);
            }
        }
        visit(&rows);
    }
}
