//! Evaluates eight records at once, one per SIMD lane.

use super::circuit::Circuit;
use super::scalar::Semiring;
use super::single::Evaluator;
use crate::interrupt;
use crate::model::{Model, NodeIndex};
use crate::records::MISSING_STATE;
use crate::simd::{LANES, Level, Line, dispatch};

/// Lanes are not rescaled, so a record with a lower probability is re-evaluated by the scalar evaluator.
const MIN_ROOT: f64 = 1e-280;
/// Above this many table entries, the scalar evaluator is faster.
const MAX_ENTRIES: usize = 200_000;

pub(crate) struct BatchEvaluator<'a> {
    circuit: &'a Circuit,
    level: Level,
    state_starts: Vec<usize>,
    /// Indexed by state: each lane's likelihood before evaluation, and its posterior after `compute_marginals`.
    states: Vec<Line>,
    /// The nodes observed in at least one lane.
    observed_nodes: Vec<NodeIndex>,
    /// After evaluation, the factor entries hold their posterior probabilities.
    tables: Vec<Line>,
    scratch: Vec<Line>,
    scalar_evaluator: Option<Evaluator<'a>>,
}

impl<'a> BatchEvaluator<'a> {
    pub fn new(model: &Model, circuit: &'a Circuit) -> Self {
        let state_starts = model.compute_state_offsets();
        let entry_count = if circuit.len <= MAX_ENTRIES { circuit.len } else { circuit.parameter_indices.len() };
        Self {
            circuit,
            level: Level::new(),
            states: vec![Line::ZERO; state_starts[model.nodes.len()]],
            state_starts,
            observed_nodes: Vec::new(),
            tables: vec![Line::ZERO; entry_count],
            scratch: Vec::new(),
            scalar_evaluator: None,
        }
    }

    /// Evaluates up to eight records, each with a state or [`MISSING_STATE`] per node. Returns each lane's
    /// log-probability, or `None` if its record is impossible or the lane is unused.
    pub fn evaluate(&mut self, parameters: &[f64], records: &[u16]) -> [Option<f64>; LANES] {
        self.evaluate_with_soft_evidence(parameters, records, |cell, state, _| {
            f64::from(u8::from((cell == state) | (cell == MISSING_STATE)))
        })
    }

    /// Like [`BatchEvaluator::evaluate`], with the emission model `likelihood(cell, true_state, state_count)`.
    /// It must return 1 for [`MISSING_STATE`].
    pub fn evaluate_with_soft_evidence(
        &mut self,
        parameters: &[f64],
        records: &[u16],
        likelihood: impl Fn(u16, u16, usize) -> f64,
    ) -> [Option<f64>; LANES] {
        interrupt::unwind_if_cancelled();
        let record_count = records.len() / (self.state_starts.len() - 1);
        self.set_likelihoods(records, likelihood);
        let roots =
            if self.circuit.len <= MAX_ENTRIES { self.evaluate_lanes(parameters, record_count) } else { Line::ZERO };
        std::array::from_fn(|lane| match roots.0[lane] {
            _ if lane >= record_count => None,
            root if root >= MIN_ROOT => Some(root.ln()),
            _ => self.evaluate_single_lane(parameters, lane),
        })
    }

    fn set_likelihoods(&mut self, records: &[u16], likelihood: impl Fn(u16, u16, usize) -> f64) {
        let node_count = self.state_starts.len() - 1;
        self.observed_nodes.clear();
        for (node, bounds) in self.state_starts.windows(2).enumerate() {
            let mut cells = [MISSING_STATE; LANES];
            cells.iter_mut().zip(records[node..].iter().step_by(node_count)).for_each(|(cell, &state)| *cell = state);
            if cells != [MISSING_STATE; LANES] {
                self.observed_nodes.push(node as NodeIndex);
                for (line, state) in self.states[bounds[0]..bounds[1]].iter_mut().zip(0..) {
                    *line = Line(cells.map(|cell| likelihood(cell, state, bounds[1] - bounds[0])));
                }
            }
        }
    }

    fn evaluate_lanes(&mut self, parameters: &[f64], record_count: usize) -> Line {
        let (circuit, tables) = (self.circuit, &mut self.tables[..]);
        dispatch!(self.level, _ => {
            for (entry, &parameter_index) in tables.iter_mut().zip(&circuit.parameter_indices) {
                *entry = Line::splat(parameters[parameter_index as usize]);
            }
            for &node in &self.observed_nodes {
                if let Some(axis) = circuit.node_axis(node) {
                    axis.apply_likelihood(tables, &self.states[self.state_starts[node as usize]..]);
                }
            }
            for product in &circuit.products {
                circuit.multiply(product, tables);
            }
            let roots = tables[circuit.len - 1];
            let seed = |lane| if lane < record_count && roots.0[lane] >= MIN_ROOT { 1.0 / roots.0[lane] } else { 0.0 };
            tables[circuit.len - 1] = Line(std::array::from_fn(seed));
            for product in circuit.products.iter().rev() {
                circuit.backpropagate(product, tables, &mut self.scratch);
            }
            roots
        })
    }

    fn evaluate_single_lane(&mut self, parameters: &[f64], lane: usize) -> Option<f64> {
        let likelihoods: Vec<f64> = self.states.iter().map(|likelihood| likelihood.0[lane]).collect();
        let get_evidence = |&node: &NodeIndex| (node, &likelihoods[self.state_starts[node as usize]..]);
        let evidence: Vec<_> = self.observed_nodes.iter().map(get_evidence).collect();
        let evaluator = self.scalar_evaluator.get_or_insert_with(|| Evaluator::new(self.circuit));
        let log_probability = evaluator.evaluate(parameters, &evidence);
        for (entry, &posterior) in self.tables.iter_mut().zip(evaluator.entry_posteriors()) {
            entry.0[lane] = if log_probability.is_some() { posterior } else { 0.0 };
        }
        log_probability
    }

    /// After evaluation, adds each lane's expected parameter counts, multiplied by its weight.
    pub fn add_expected_counts(&self, weights: Line, counts: &mut [Line]) {
        dispatch!(self.level, _ => {
            for (&posterior, &parameter_index) in self.tables.iter().zip(&self.circuit.parameter_indices) {
                let count = &mut counts[parameter_index as usize];
                *count = count.plus(posterior.times(weights));
            }
        });
    }

    /// After evaluation, each lane's marginals, laid out by [`Model::compute_state_offsets`]; 0 for impossible records.
    pub fn compute_marginals(&mut self) -> &[Line] {
        dispatch!(self.level, _ => {
            for (bounds, node) in self.state_starts.windows(2).zip(0..) {
                let marginal = &mut self.states[bounds[0]..bounds[1]];
                if let Some(axis) = self.circuit.node_axis(node) {
                    axis.read_marginal(&self.tables, marginal);
                    let total = marginal.iter().fold(Line::splat(f64::MIN_POSITIVE), |sum, &p| sum.plus(p));
                    for posterior in marginal {
                        *posterior = posterior.zip_with(total, |posterior, total| posterior / total);
                    }
                }
            }
        });
        &self.states
    }
}
