//! Vertex contraction that preserves the static joint distribution of the remaining vertices.
//!
//! Every arc is one independent attempt. A vertex is removed only if no attempt would be duplicated: it has one
//! input and one output, or its only input has probability 1, or it is an OR whose only output has probability 1
//! and leads to an OR.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::graph::{Graph, VertexKind};

/// The source of external attempts.
pub(super) const EXTERNAL_VERTEX: usize = usize::MAX;
/// The maximum number of rule labels, and of vulnerability labels, in one attempt.
const MAX_SAMPLE_LABELS: usize = 6;

#[derive(Clone, Default)]
pub(super) struct Attempt {
    pub p: f64,
    pub rules: LabelSample,
    pub vulnerabilities: LabelSample,
}

/// The first distinct labels of the vertices that were contracted into an attempt.
#[derive(Clone, Default)]
pub(super) struct LabelSample {
    /// Indices into the caller's list of labels.
    pub label_indices: Vec<u32>,
    pub is_truncated: bool,
}

impl LabelSample {
    fn merge_labels(&mut self, other: &Self) {
        self.is_truncated |= other.is_truncated;
        for label_index in &other.label_indices {
            match self.label_indices.contains(label_index) {
                true => {}
                false if self.label_indices.len() == MAX_SAMPLE_LABELS => self.is_truncated = true,
                false => self.label_indices.push(*label_index),
            }
        }
    }
}

impl Attempt {
    fn combine_with(mut self, other: &Self, p: f64) -> Self {
        self.rules.merge_labels(&other.rules);
        self.vulnerabilities.merge_labels(&other.vulnerabilities);
        Self { p, ..self }
    }

    pub fn and(self, other: &Self) -> Self {
        let p = self.p * other.p;
        self.combine_with(other, p)
    }

    fn or(self, other: &Self) -> Self {
        let p = 1.0 - (1.0 - self.p) * (1.0 - other.p);
        self.combine_with(other, p)
    }
}

#[derive(Default)]
pub(super) struct Gate {
    pub is_conjunction: bool,
    pub inputs: BTreeMap<usize, Attempt>,
    pub outputs: BTreeSet<usize>,
}

struct GraphContractor {
    gates: Vec<Gate>,
    worklist: VecDeque<usize>,
}

/// Returns one gate per vertex; a contracted vertex has no arcs.
/// `vertex_attempts` gives each vertex's probability of holding, given that its inputs hold.
pub(super) fn contract_graph(graph: &Graph, vertex_attempts: Vec<Attempt>, is_retained: &[bool]) -> Vec<Gate> {
    let gates =
        graph.vertices.iter().map(|vertex| Gate { is_conjunction: vertex.kind == VertexKind::Rule, ..Gate::default() });
    let mut contractor = GraphContractor { gates: gates.collect(), worklist: (0..is_retained.len()).collect() };
    for ((vertex_index, vertex), vertex_attempt) in graph.vertices.iter().enumerate().zip(vertex_attempts) {
        let can_fire = !vertex.inputs.is_empty() && !vertex.inputs.contains(&vertex_index);
        if vertex.kind == VertexKind::Rule && !can_fire {
            continue;
        }
        if vertex.kind != VertexKind::Derived {
            contractor.add_arc(EXTERNAL_VERTEX, vertex_index, vertex_attempt);
        }
        for &input in &vertex.inputs {
            contractor.add_arc(input, vertex_index, Attempt { p: 1.0, ..Attempt::default() });
        }
    }
    while let Some(vertex_index) = contractor.worklist.pop_front() {
        if !is_retained[vertex_index] {
            contractor.contract_vertex(vertex_index);
        }
    }
    contractor.gates
}

impl GraphContractor {
    fn add_arc(&mut self, from: usize, to: usize, attempt: Attempt) {
        let gate = &mut self.gates[to];
        // A self-loop can never fire, and neither can an AND that needs it.
        if from == to {
            if gate.is_conjunction {
                self.take_inputs(to);
            }
            return;
        }
        let attempt = match gate.inputs.remove(&from) {
            Some(other) if gate.is_conjunction => other.and(&attempt),
            Some(other) => other.or(&attempt),
            None => attempt,
        };
        gate.inputs.insert(from, attempt);
        if from != EXTERNAL_VERTEX {
            self.gates[from].outputs.insert(to);
        }
    }

    fn take_inputs(&mut self, vertex_index: usize) -> BTreeMap<usize, Attempt> {
        let inputs = std::mem::take(&mut self.gates[vertex_index].inputs);
        for &input in inputs.keys().filter(|&&input| input != EXTERNAL_VERTEX) {
            self.gates[input].outputs.remove(&vertex_index);
            self.worklist.push_back(input);
        }
        inputs
    }

    fn contract_vertex(&mut self, vertex_index: usize) {
        let gate = &mut self.gates[vertex_index];
        if gate.is_conjunction
            && gate.inputs.len() > 1
            && let Some(vertex_attempt) = gate.inputs.remove(&EXTERNAL_VERTEX)
            && let Some(first) = gate.inputs.values_mut().next()
        {
            *first = std::mem::take(first).and(&vertex_attempt);
        }
        if !self.is_removable(vertex_index) {
            return;
        }
        let inputs = self.take_inputs(vertex_index);
        for output in std::mem::take(&mut self.gates[vertex_index].outputs) {
            let Some(outgoing_attempt) = self.gates[output].inputs.remove(&vertex_index) else { continue };
            self.worklist.push_back(output);
            if inputs.is_empty() && self.gates[output].is_conjunction {
                self.take_inputs(output);
            }
            for (&input, attempt) in &inputs {
                self.add_arc(input, output, attempt.clone().and(&outgoing_attempt));
            }
        }
    }

    fn is_removable(&self, vertex_index: usize) -> bool {
        let Gate { is_conjunction, inputs, outputs } = &self.gates[vertex_index];
        let is_pass_through = |&output: &usize| {
            let successor = &self.gates[output];
            !is_conjunction && !successor.is_conjunction && successor.inputs[&vertex_index].p == 1.0
        };
        match (inputs.len(), outputs.len()) {
            (0, _) | (_, 0) | (1, 1) => true,
            (1, _) => inputs.values().all(|attempt| attempt.p == 1.0),
            (_, 1) => outputs.iter().all(is_pass_through),
            _ => false,
        }
    }
}
