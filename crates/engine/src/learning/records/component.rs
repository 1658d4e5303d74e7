//! A factor of the record likelihood: one [family](super::families), or the full model.

use super::error::LearnError;
use super::free_parameters::FreeParameters;
use super::gates::GateFamily;
use crate::model::{Model, NodeIndex};
use crate::risk::Budget;
use crate::risk::exact::{Circuit, Query};
use crate::risk::parameters::Parameters;

/// The budget per record, since EM evaluates the circuit for each distinct record in each iteration.
const CIRCUIT_BUDGET: Budget = Budget { bytes: 1e9, work: 2e8 };
/// The entries of the two noise rates, which end the parameter vector of the full model and of every circuit.
pub const NOISE_ENTRY_COUNT: usize = 4;

pub struct ModelComponent {
    pub method: ScoringMethod,
    /// The model's node index for each local node.
    pub nodes: Vec<NodeIndex>,
    /// The model's parameter index for each local parameter.
    pub parameter_indices: Vec<usize>,
}

pub enum ScoringMethod {
    Gates(GateFamily),
    Circuit(Box<CompiledModel>),
}

pub struct CompiledModel {
    pub model: Model,
    pub circuit: Circuit,
}

impl ModelComponent {
    /// Compiles the model, pruned to `nodes` and their ancestors; `None` keeps all nodes.
    pub fn compile_full_model(parameters: &FreeParameters, nodes: Option<&[NodeIndex]>) -> Result<Self, LearnError> {
        let model = parameters.folded_model.clone();
        let all_nodes = (0..model.nodes.len() as NodeIndex).collect();
        let parameter_indices = (0..parameters.initial_values.len()).collect();
        Self::compile(parameters, model, all_nodes, parameter_indices, nodes).ok_or(LearnError::TooLarge)
    }

    pub fn compile(
        free_parameters: &FreeParameters,
        model: Model,
        nodes: Vec<NodeIndex>,
        parameter_indices: Vec<usize>,
        query_nodes: Option<&[NodeIndex]>,
    ) -> Option<Self> {
        let mut parameters = Parameters::from_model(&model);
        for (value, &index) in parameters.values.iter_mut().zip(&parameter_indices) {
            *value = free_parameters.positive_initial_values[index];
        }
        let query = Query { observations: &[], nodes: query_nodes, expected_evaluations: 1e4 };
        let circuit = Circuit::compile(&model, &parameters, query, CIRCUIT_BUDGET).ok()?;
        let method = ScoringMethod::Circuit(Box::new(CompiledModel { model, circuit }));
        Some(Self { method, nodes, parameter_indices })
    }

    /// The cost of scoring `record`, in multiplications.
    pub fn estimate_cost(&self, record: &[u16]) -> f64 {
        match &self.method {
            ScoringMethod::Gates(gates) => gates.estimate_cost(record),
            ScoringMethod::Circuit(compiled) => compiled.circuit.work,
        }
    }

    /// Replaces `cells` by this component's cells of `record`.
    #[inline]
    pub fn extract_cells(&self, record: &[u16], cells: &mut Vec<u16>) {
        cells.clear();
        cells.extend(self.nodes.iter().map(|&node| record[node as usize]));
    }

    /// The local parameter vector.
    pub fn gather_values(&self, values: &[f64]) -> Vec<f64> {
        self.parameter_indices.iter().map(|&index| values[index]).collect()
    }

    /// Adds `local_counts` to the model's `counts`.
    pub fn scatter_counts(&self, local_counts: &[f64], counts: &mut [f64]) {
        self.parameter_indices.iter().zip(local_counts).for_each(|(&index, count)| counts[index] += count);
    }
}
