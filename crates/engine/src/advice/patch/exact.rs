//! The exact expected loss under any set of patches, from one compiled circuit.

use rayon::prelude::*;

use super::search::{PatchObjective, PatchSet};
use crate::model::{GATE_STATES, Model};
use crate::risk::exact::{Budget, Circuit, Evaluator, Query};
use crate::risk::parameters::Parameters;

/// The budget of one search. It is compared with a cost estimate, so results are deterministic.
const SEARCH_BUDGET_SECONDS: f64 = 1.0;
const SECONDS_PER_PRODUCT_TERM: f64 = 2e-9;
const SECONDS_PER_PARAMETER: f64 = 1.5e-7;

/// Compiles a circuit in which every edge can fail, including those with `p: 1`.
pub(super) fn compile_patchable_circuit(model: &Model, budget: Budget) -> Option<Circuit> {
    let mut parameters = Parameters::from_model(model);
    for (_, edge) in model.edges.iter().zip(0..).filter(|(edge, _)| edge.probability.p == 1.0) {
        parameters.values[Parameters::edge_offset(edge)..][..2].fill(0.5);
    }
    let query = Query { expected_evaluations: 100.0, ..Query::all_marginals(&[]) };
    Circuit::compile(model, &parameters, query, budget).ok()
}

pub(super) struct ExactObjective<'a> {
    model: &'a Model,
    circuit: &'a Circuit,
    values: Vec<f64>,
    baseline_loss: f64,
}

impl<'a> ExactObjective<'a> {
    pub fn new(model: &'a Model, circuit: &'a Circuit) -> Self {
        let exact = Self { model, circuit, values: Parameters::from_model(model).values, baseline_loss: 0.0 };
        Self { baseline_loss: exact.compute_loss(&[], &mut Evaluator::new(circuit)), ..exact }
    }

    fn compute_loss(&self, edges: &[u32], evaluator: &mut Evaluator) -> f64 {
        let mut values = self.values.clone();
        edges.iter().for_each(|&edge| values[Parameters::edge_offset(edge)..][..2].copy_from_slice(&[0.0, 1.0]));
        evaluator.evaluate(&values, &[]).expect("empty evidence has probability 1");
        let gates = self.model.nodes.iter().zip(0..).filter(|(node, _)| node.table.is_none());
        let mut marginal = GATE_STATES.map(|_| 0.0);
        gates.fold(0.0, |loss, (node, node_index)| {
            evaluator.read_marginal(node_index, &mut marginal);
            loss + node.loss() * marginal[1]
        })
    }
}

impl PatchObjective for ExactObjective<'_> {
    fn baseline_loss(&self) -> f64 {
        self.baseline_loss
    }

    fn compute_loss_reductions(&self, sets: &[PatchSet]) -> Vec<f64> {
        let compute_reduction =
            |evaluator: &mut _, set: &PatchSet| self.baseline_loss - self.compute_loss(set, evaluator);
        sets.par_iter().with_min_len(8).map_init(|| Evaluator::new(self.circuit), compute_reduction).collect()
    }

    fn max_trials(&self) -> usize {
        let seconds = self.circuit.work * SECONDS_PER_PRODUCT_TERM + self.values.len() as f64 * SECONDS_PER_PARAMETER;
        (SEARCH_BUDGET_SECONDS / seconds) as usize
    }
}
