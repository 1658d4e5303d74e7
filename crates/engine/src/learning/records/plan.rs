//! Splits the model into components before any record is read, and routes each record to its components.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::component::{ModelComponent, ScoringMethod};
use super::error::{LearnError, RecordError};
use super::expectation::NEGATED_STATE_FLAG;
use super::families::{self, FamilyBuilder};
use super::free_parameters::FreeParameters;
use super::gates::{GateFamily, GateScorer};
use super::options::LearnOptions;
use crate::model::{Model, NodeIndex, TableForm};
use crate::records::MISSING_STATE;
use crate::risk::Observation;

pub const FAMILIES_PER_TASK: usize = 256;
/// The limit on the total width of all families, in cells per record.
const MAX_CELLS: usize = 30_000_000;
/// Up to this size, scoring an SCC directly is faster than any circuit.
const MAX_SMALL_SCC_SIZE: usize = 4;

/// Component indices cover the families, then the circuits of the large SCCs, and last the full model.
pub struct LearningPlan {
    pub free_parameters: FreeParameters,
    pub selection: Vec<Observation>,
    /// Whether the likelihood of a complete record factorises over families.
    pub is_separable: bool,
    pub tables: Vec<FullTable>,
    /// The large SCCs come first.
    families: Vec<ModelComponent>,
    /// The members of each large SCC, and its lazily compiled circuit.
    large_sccs: Vec<(Vec<NodeIndex>, OnceLock<Option<ModelComponent>>)>,
    full_model: OnceLock<Result<ModelComponent, LearnError>>,
}

pub struct FullTable {
    start_index: usize,
    /// The cell index and stride of the node and each parent.
    strides: Vec<(usize, usize)>,
}

impl FullTable {
    #[inline]
    pub fn compute_entry_index(&self, record: &[u16]) -> usize {
        self.strides.iter().fold(self.start_index, |index, &(cell, stride)| index + usize::from(record[cell]) * stride)
    }

    pub fn is_observed(&self, record: &[u16]) -> bool {
        self.strides.iter().all(|&(cell, _)| record[cell] != MISSING_STATE)
    }
}

impl LearningPlan {
    pub fn new(model: &Model, options: &LearnOptions) -> Result<Self, LearnError> {
        if let Some(node) = model.nodes.iter().find(|node| node.state_count() >= NEGATED_STATE_FLAG.into()) {
            return Err(LearnError::TooManyStates(node.id.clone()));
        }
        let mut selection = options.selected_on.clone();
        selection.sort_by_key(|observation| (observation.node, observation.state));
        selection.dedup();
        if let Some(pair) = selection.windows(2).find(|pair| pair[0].node == pair[1].node) {
            return Err(LearnError::ConflictingSelection(model.node(pair[0].node).id.clone()));
        }
        // Every record satisfies a selection on a node with one state.
        if selection.iter().any(|observation| model.node(observation.node).state_count() == 1) {
            selection.clear();
        }
        let free_parameters = FreeParameters::from_model(model, options);
        let tables = model.nodes.iter().zip(0..).filter_map(|(node, index)| {
            let table = node.table.as_ref().filter(|table| table.form == TableForm::Full)?;
            let strides = table.parents.iter().chain([&index]).rev().scan(1, |stride, &cell| {
                Some((cell as usize, std::mem::replace(stride, *stride * model.node(cell).state_count())))
            });
            Some(FullTable { start_index: free_parameters.layout.node_range(index).start, strides: strides.collect() })
        });
        let mut plan = Self {
            tables: tables.collect(),
            free_parameters,
            is_separable: selection.is_empty() && !options.has_noise_model(),
            selection,
            families: Vec::new(),
            large_sccs: Vec::new(),
            full_model: OnceLock::new(),
        };
        if plan.is_separable {
            plan.split_into_families()?;
        } else {
            plan.compile_full_model()?;
        }
        Ok(plan)
    }

    fn split_into_families(&mut self) -> Result<(), LearnError> {
        let (model, families) = (&self.free_parameters.folded_model, FamilyBuilder::new(&self.free_parameters));
        let form = |members: &[NodeIndex]| model.node(members[0]).table.as_ref().map(|table| table.form);
        let mut family_members = families::find_family_members(model);
        family_members.retain(|members| form(members) != Some(TableForm::Full));
        family_members.sort_unstable_by_key(|members| (members.len() <= MAX_SMALL_SCC_SIZE, members[0]));
        if family_members.iter().map(|members| families.estimate_width(members)).sum::<usize>() > MAX_CELLS {
            return Err(LearnError::TooLarge);
        }
        let build_component = |members: &Vec<NodeIndex>| match form(members) {
            Some(_) => families.build_circuit_component(members),
            None => Some(families.build_gate_component(members)),
        };
        let components =
            family_members.par_iter().with_min_len(FAMILIES_PER_TASK).map(build_component).collect::<Option<_>>();
        self.families = components.ok_or(LearnError::TooLarge)?;
        let large_sccs = family_members.into_iter().take_while(|members| members.len() > MAX_SMALL_SCC_SIZE);
        self.large_sccs = large_sccs.map(|members| (members, OnceLock::new())).collect();
        Ok(())
    }

    fn compile_full_model(&self) -> Result<&ModelComponent, LearnError> {
        let compile = || ModelComponent::compile_full_model(&self.free_parameters, None);
        self.full_model.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// The number of cells of each component.
    pub fn iter_component_widths(&self) -> impl Iterator<Item = usize> {
        let families = self.families.iter().chain(&self.families[..self.large_sccs.len()]);
        families.map(|family| family.nodes.len()).chain([self.free_parameters.folded_model.nodes.len()])
    }

    /// The component at `index`, which [`Self::split_records`] must have reported.
    pub fn get_component(&self, index: usize) -> &ModelComponent {
        let compiled = || match self.large_sccs.get(index - self.families.len()) {
            Some((_, circuit)) => circuit.get()?.as_ref(),
            None => self.full_model.get()?.as_ref().ok(),
        };
        self.families.get(index).or_else(compiled).expect("`split_records` compiled the component")
    }

    /// The family that the component at `index` scores; `None` for the full model.
    pub fn get_family(&self, index: usize) -> Option<&ModelComponent> {
        self.families.get(index).or_else(|| self.families[..self.large_sccs.len()].get(index - self.families.len()))
    }

    pub fn is_record_separable(&self, record: &[u16]) -> bool {
        self.is_separable && !record.contains(&MISSING_STATE)
    }

    /// Calls `visit` with the record index, component index and cells of each component that each record needs.
    #[inline]
    pub fn split_records(&self, block: &[u16], mut visit: impl FnMut(usize, usize, &[u16])) -> Result<(), RecordError> {
        let (mut complete_records, mut cells) = (Vec::new(), Vec::new());
        for (record_index, record) in block.chunks(self.free_parameters.folded_model.nodes.len()).enumerate() {
            if self.is_record_separable(record) {
                complete_records.push((record_index, record));
                continue;
            }
            let find_missing_node = || record.iter().position(|&cell| cell == MISSING_STATE).unwrap_or(0) as NodeIndex;
            self.compile_full_model().map_err(|_| RecordError {
                record_index,
                error: LearnError::IncompleteRecord(self.get_node_id(find_missing_node())),
            })?;
            visit(record_index, self.families.len() + self.large_sccs.len(), record);
        }
        // Iterating by family keeps its pattern table in cache.
        for (index, family) in self.families.iter().enumerate() {
            for &(record_index, record) in &complete_records {
                family.extract_cells(record, &mut cells);
                let component =
                    if index < self.large_sccs.len() { self.select_component(index, &cells) } else { Ok(index) };
                visit(record_index, component.map_err(|error| RecordError { record_index, error })?, &cells);
            }
        }
        Ok(())
    }

    /// An OR or AND node whose state in a complete record has probability 0 for all parameter values.
    pub fn find_impossible_node(&self, record: &[u16]) -> Option<NodeIndex> {
        let mut cells = Vec::new();
        self.families.iter().filter(|_| self.is_record_separable(record)).find_map(|family| {
            let ScoringMethod::Gates(gates) = &family.method else { return None };
            family.extract_cells(record, &mut cells);
            let is_feasible = gates.estimate_cost(&cells).is_finite();
            let values = is_feasible.then(|| family.gather_values(&self.free_parameters.positive_initial_values))?;
            GateScorer::new(gates, &values).find_impossible_member(&cells).map(|member| family.nodes[member])
        })
    }

    /// The index of the cheaper component for a large SCC: its gate family or its circuit.
    fn select_component(&self, index: usize, cells: &[u16]) -> Result<usize, LearnError> {
        let (cost, (members, circuit)) = (self.families[index].estimate_cost(cells), &self.large_sccs[index]);
        if cost < GateFamily::estimate_scc_cost(MAX_SMALL_SCC_SIZE + 1) {
            return Ok(index);
        }
        match circuit.get_or_init(|| FamilyBuilder::new(&self.free_parameters).build_circuit_component(members)) {
            Some(circuit) if circuit.estimate_cost(cells) < cost => Ok(self.families.len() + index),
            _ if cost.is_finite() => Ok(index),
            _ => Err(LearnError::ComponentTooLarge(self.get_node_id(members[0]))),
        }
    }

    fn get_node_id(&self, node: NodeIndex) -> String {
        self.free_parameters.folded_model.node(node).id.clone()
    }
}
