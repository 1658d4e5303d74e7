//! Read-only queries on a belief for the adviser: pairwise conditionals, and hypothetical steps on one exact component.

pub(crate) use super::posterior::Neighbour;
use super::{Filter, FilterPlan, NodeEvidence};
use crate::adjacency::Adjacency;
use crate::model::NodeIndex;
use crate::simd::AlignedBuffer;

impl FilterPlan {
    /// The nodes of each exact component, and its estimated seconds per step.
    pub(crate) fn iter_exact_components(&self) -> impl Iterator<Item = (&[NodeIndex], f64)> {
        self.exact.iter().map(|component| (component.nodes(), component.estimate_seconds_per_step()))
    }
}

impl Filter {
    /// Each node's neighbours, excluding group factors and the exact components for which `is_selected` is false.
    pub(crate) fn compute_neighbours(&self, is_selected: impl Fn(usize) -> bool) -> Adjacency<Neighbour> {
        let (plan, mut neighbours) = (self.plan(), Vec::new());
        for component in (0..plan.exact.len()).filter(|&component| is_selected(component)) {
            plan.exact[component].collect_neighbours(&self.exact[component], &mut neighbours);
        }
        plan.approximate.collect_neighbours(&self.approximate, &mut neighbours);
        Adjacency::from_pairs(self.probabilities().len(), || neighbours.iter().copied())
    }
}

/// Evaluates the next step on one exact component at a time, without modifying the filter.
pub(crate) struct StepEvaluator<'a> {
    filter: &'a Filter,
    scratch: AlignedBuffer,
    probabilities: Vec<f64>,
}

impl<'a> StepEvaluator<'a> {
    pub fn new(filter: &'a Filter) -> Self {
        let scratch = AlignedBuffer::zeroed(filter.plan().scratch_line_count());
        Self { filter, scratch, probabilities: filter.probabilities().to_vec() }
    }

    /// For each node of `component`, P(`evidence`, and the node is [clean, compromised]).
    pub fn evaluate_step(&mut self, component: usize, evidence: &[NodeEvidence]) -> Vec<[f64; 2]> {
        let (plan, previous_belief) = (&self.filter.plan().exact[component], &self.filter.exact[component]);
        let mut belief = previous_belief.clone();
        let is_possible = plan.step(&mut belief, evidence, &mut self.scratch, &mut self.probabilities);
        let evidence_probability =
            if is_possible { (belief.log_likelihood() - previous_belief.log_likelihood()).exp() } else { 0.0 };
        let posteriors = plan.nodes().iter().map(|&node| self.probabilities[node as usize]);
        posteriors.map(|p| [evidence_probability * (1.0 - p), evidence_probability * p]).collect()
    }
}
