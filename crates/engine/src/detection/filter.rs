//! The Bayes filter over the compromise states of all nodes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::approximate::{ApproximateBelief, ApproximateScratch, SavedApproximateBelief};
use super::exact::{ExactBelief, SavedExactBelief};
use super::{FilterPlan, ImpossibleEvidence, NodeEvidence};
use crate::interrupt;
use crate::simd::AlignedBuffer;

/// A node is classified as compromised when its probability exceeds this.
pub const THRESHOLD: f64 = 0.5;

/// The expected number of misclassified nodes at [`THRESHOLD`].
pub fn compute_expected_error_count(probabilities: &[f64]) -> f64 {
    probabilities.iter().map(|p| p.min(1.0 - p)).sum()
}

/// A recursive filter, whose memory does not grow with the number of steps.
///
/// A step depends only on the belief and on that step's evidence, so a clone is a checkpoint. Forecasting and smoothing
/// rely on this.
#[derive(Clone, Debug)]
pub struct Filter {
    plan: Arc<FilterPlan>,
    pub(super) exact: Vec<ExactBelief>,
    pub(super) approximate: ApproximateBelief,
    scratch: FilterScratch,
    probabilities: Vec<f64>,
}

/// Scratch memory, allocated at the first step. A clone starts empty.
#[derive(Debug, Default)]
pub(crate) struct FilterScratch(Option<Box<(AlignedBuffer, ApproximateScratch)>>);

impl Clone for FilterScratch {
    fn clone(&self) -> Self {
        Self(None)
    }
}

/// The serialisable state of a [`Filter`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedFilter {
    exact: Vec<SavedExactBelief>,
    approximate: SavedApproximateBelief,
}

impl Filter {
    /// Creates the filter with the prior belief of step 0.
    pub fn new(plan: Arc<FilterPlan>) -> Self {
        let exact = plan.exact.iter().map(|component| component.create_initial_belief()).collect();
        let approximate = plan.approximate.create_initial_belief();
        Self { exact, approximate, scratch: FilterScratch(None), probabilities: plan.priors.clone(), plan }
    }

    /// Predicts and updates for one step. `evidence` has one item per node.
    ///
    /// The belief is updated in place, so it is undefined after an error.
    pub fn step(&mut self, evidence: &[NodeEvidence]) -> Result<(), ImpossibleEvidence> {
        interrupt::unwind_if_cancelled();
        assert_eq!(evidence.len(), self.probabilities.len(), "`evidence` must have one item per node");
        let allocate_scratch =
            || Box::new((AlignedBuffer::zeroed(self.plan.scratch_line_count()), ApproximateScratch::default()));
        let (exact_scratch, approximate_scratch) = &mut **self.scratch.0.get_or_insert_with(allocate_scratch);
        for (component, belief) in self.plan.exact.iter().zip(&mut self.exact) {
            if !component.step(belief, evidence, exact_scratch, &mut self.probabilities) {
                return Err(ImpossibleEvidence { nodes: component.nodes().to_vec() });
            }
        }
        self.plan.approximate.step(&mut self.approximate, evidence, approximate_scratch, &mut self.probabilities)
    }

    /// A prediction step, which cannot fail. `evidence` holds reimaging only, with neutral likelihoods.
    pub(crate) fn step_without_observations(&mut self, evidence: &[NodeEvidence]) {
        self.step(evidence).expect("a step without observations is always possible");
    }

    /// [`Self::step`] with borrowed scratch memory, which is larger than a belief and can be shared by filters of one
    /// plan.
    pub(crate) fn step_with_scratch(
        &mut self,
        scratch: &mut FilterScratch,
        evidence: &[NodeEvidence],
    ) -> Result<(), ImpossibleEvidence> {
        std::mem::swap(&mut self.scratch, scratch);
        let result = self.step(evidence);
        std::mem::swap(&mut self.scratch, scratch);
        result
    }

    /// The plan that this filter was created with.
    pub fn plan(&self) -> &Arc<FilterPlan> {
        &self.plan
    }

    /// For each node, P(compromised now | all evidence so far).
    pub fn probabilities(&self) -> &[f64] {
        &self.probabilities
    }

    /// ln P(all observations so far | the reimages so far).
    pub fn log_likelihood(&self) -> f64 {
        self.exact.iter().map(ExactBelief::log_likelihood).sum::<f64>() + self.approximate.log_likelihood
    }

    /// Copies the belief, for [`Filter::restore`].
    pub fn save(&self) -> SavedFilter {
        let exact = self.plan.exact.iter().zip(&self.exact).map(|(plan, belief)| plan.save_belief(belief)).collect();
        SavedFilter { exact, approximate: self.plan.approximate.save_belief(&self.approximate) }
    }

    /// Resumes from `saved`. Returns `None` if its components differ from those of `plan`.
    pub fn restore(plan: Arc<FilterPlan>, saved: &SavedFilter) -> Option<Self> {
        if saved.exact.len() != plan.exact.len() {
            return None;
        }
        let mut probabilities = plan.priors.clone();
        let beliefs = plan.exact.iter().zip(&saved.exact);
        let exact =
            beliefs.map(|(plan, saved)| plan.restore_belief(saved, &mut probabilities)).collect::<Option<_>>()?;
        let approximate = plan.approximate.restore_belief(&saved.approximate, &mut probabilities)?;
        Some(Self { exact, approximate, scratch: FilterScratch(None), probabilities, plan })
    }
}
