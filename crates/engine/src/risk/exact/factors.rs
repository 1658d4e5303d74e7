//! The model as a product of small factors over discrete variables.
//!
//! A gate is decomposed into a chain with one factor per edge, so its size is linear in its in-degree.
//!
//! Inside a strongly connected component (SCC), a node has a *strength* instead of two states: 0 if it is clean, the
//! maximum if the attack reaches it from outside the SCC, and one less for each feedback vertex on its best route.
//! An OR takes the maximum strength over its successful edges and an AND the minimum. Strength decreases around every
//! cycle, so each outcome of the attempts has a unique solution, and a cycle cannot compromise itself.

use super::query::TooLarge;
use super::scc::SccDecomposition;
use crate::model::{Gate, Link, Model, NodeIndex, Table, TableForm};
use crate::risk::parameters::{ONE_INDEX, Parameters, ZERO_INDEX};

/// The first variables are the model's nodes.
pub(super) type Variable = u32;

/// The maximum number of links after groups are expanded.
pub(crate) const MAX_LINKS: u64 = 3_000_000;

pub(super) struct Factor {
    /// The last variable is the child of this conditional distribution, and varies fastest.
    pub scope: Vec<Variable>,
    pub entries: FactorEntries,
}

/// The parameter index of each entry.
pub(super) enum FactorEntries {
    Contiguous(u32),
    Listed(Vec<u32>),
}

impl FactorEntries {
    #[inline]
    pub fn parameter_index(&self, entry: usize) -> u32 {
        match self {
            Self::Contiguous(first) => first + entry as u32,
            Self::Listed(parameter_indices) => parameter_indices[entry],
        }
    }
}

pub(super) struct FactorGraph {
    pub sizes: Vec<u32>,
    pub factors: Vec<Factor>,
}

/// The source of an attempt in a gate's chain.
#[derive(Clone, Copy)]
enum GateInput {
    External,
    /// The state of a node outside the target's SCC.
    State(Variable),
    /// The strength of a node in the same SCC, and the decrement along this edge.
    Strength(Variable, u32),
}

impl FactorGraph {
    /// Builds the factors of the nodes flagged in `is_relevant`, which must be closed under ancestors.
    pub fn build(model: &Model, parameters: &Parameters, is_relevant: &[bool]) -> Result<Self, TooLarge> {
        if model.link_count() > MAX_LINKS {
            return Err(TooLarge);
        }
        let sizes = model.nodes.iter().map(|node| node.state_count() as u32).collect();
        let mut graph = Self { sizes, factors: Vec::with_capacity(model.nodes.len()) };
        let mut links: Vec<Link> = model.iter_links().filter(|link| is_relevant[link.to as usize]).collect();
        let sccs = SccDecomposition::from_links(model.nodes.len(), &links)?;
        links.sort_unstable_by_key(|link| (link.to, sccs.component[link.from as usize], link.from, link.edge));
        let add_strength_variable = |(&feedback_vertex_count, node)| {
            if feedback_vertex_count > 0 { graph.add_variable(feedback_vertex_count + 2) } else { node }
        };
        let strengths: Vec<Variable> = sccs.feedback_vertex_counts.iter().zip(0..).map(add_strength_variable).collect();
        let mut remaining_links = links.as_slice();
        for (node, index) in model.nodes.iter().zip(0..).filter(|&(_, index)| is_relevant[index as usize]) {
            let node_parameter_index = parameters.node_range(index).start as u32;
            if let Some(table) = &node.table {
                graph.add_table(index, table, node_parameter_index);
                continue;
            }
            let incoming_count = remaining_links.iter().take_while(|link| link.to == index).count();
            let incoming = remaining_links.split_off(..incoming_count).expect("the count is within the slice");
            let build_attempt = |link: &Link| {
                let (from, to) = (link.from as usize, link.to as usize);
                let input = match sccs.component[from] == sccs.component[to] {
                    true => GateInput::Strength(strengths[from], sccs.is_feedback_vertex[to].into()),
                    false => GateInput::State(link.from),
                };
                (node.gate, input, Parameters::edge_offset(link.edge) as u32)
            };
            let mut attempts: Vec<_> = incoming.iter().map(build_attempt).collect();
            if parameters.values[node_parameter_index as usize] > 0.0 || attempts.is_empty() {
                attempts.push((Gate::Or, GateInput::External, node_parameter_index));
            }
            graph.add_gate(index, strengths[index as usize], &attempts);
        }
        Ok(graph)
    }

    fn add_variable(&mut self, size: u32) -> Variable {
        self.sizes.push(size);
        self.sizes.len() as Variable - 1
    }

    /// Adds a factor for `out`. Given the values of `inputs`, `outcomes` returns the value of `out` if the attempt at
    /// `parameter_index` succeeds, and if it fails.
    fn add_link(
        &mut self,
        inputs: [Option<Variable>; 2],
        out: Variable,
        parameter_index: u32,
        outcomes: impl Fn(u32, u32) -> [u32; 2],
    ) {
        let [first, second] = inputs.map(|input| input.map_or(1, |variable| self.sizes[variable as usize]));
        let width = self.sizes[out as usize];
        let mut parameter_indices = vec![ZERO_INDEX; (first * second * width) as usize];
        for (row, index) in parameter_indices.chunks_mut(width as usize).zip(0..) {
            match outcomes(index / second, index % second).map(|value| value as usize) {
                // An attempt with no effect is summed out, so it contributes no expected count.
                [on_success, on_failure] if on_success == on_failure => row[on_success] = ONE_INDEX,
                [on_success, on_failure] => (row[on_success], row[on_failure]) = (parameter_index, parameter_index + 1),
            }
        }
        let scope = inputs.into_iter().flatten().chain([out]).collect();
        self.factors.push(Factor { scope, entries: FactorEntries::Listed(parameter_indices) });
    }

    fn add_gate(&mut self, node: NodeIndex, strength: Variable, attempts: &[(Gate, GateInput, u32)]) {
        let max_strength = self.sizes[strength as usize] - 1;
        let mut previous = None;
        for (count, &(gate, input, parameter_index)) in (1..).zip(attempts) {
            let out = if count == attempts.len() { strength } else { self.add_variable(max_strength + 1) };
            let source = match input {
                GateInput::External => None,
                GateInput::State(variable) | GateInput::Strength(variable, _) => Some(variable),
            };
            self.add_link([previous, source], out, parameter_index, |accumulated, value| {
                let input_strength = match input {
                    GateInput::External => max_strength,
                    GateInput::State(_) => value * max_strength,
                    GateInput::Strength(_, decrement) => value.saturating_sub(decrement),
                };
                match gate {
                    Gate::And if previous.is_some() => [accumulated.min(input_strength), 0],
                    _ => [accumulated.max(input_strength), accumulated],
                }
            });
            previous = Some(out);
        }
        if strength != node {
            self.add_link([None, previous], node, ONE_INDEX, |_, strength| [strength.min(1); 2]);
        }
    }

    fn add_table(&mut self, node: NodeIndex, table: &Table, mut first: u32) {
        if table.form == TableForm::Full || table.parents.is_empty() {
            let scope = table.parents.iter().copied().chain([node]).collect();
            return self.factors.push(Factor { scope, entries: FactorEntries::Contiguous(first) });
        }
        let state_count = table.states.len() as u32;
        let mut previous = None;
        for parent in table.parents.iter().copied().map(Some).chain([None]) {
            let draw = self.add_variable(state_count);
            let scope = parent.into_iter().chain([draw]).collect();
            self.factors.push(Factor { scope, entries: FactorEntries::Contiguous(first) });
            first += state_count * parent.map_or(1, |parent| self.sizes[parent as usize]);
            let mut strongest = draw;
            if previous.is_some() {
                strongest = if parent.is_some() { self.add_variable(state_count) } else { node };
                self.add_link([previous, Some(draw)], strongest, ONE_INDEX, |a, b| [a.min(b); 2]);
            }
            previous = Some(strongest);
        }
    }
}
