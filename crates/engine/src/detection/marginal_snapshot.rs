//! A detector's marginals by node id, from which filtering can resume under a changed model.

use std::sync::Arc;

use foldhash::HashMap;

use super::graded::{GradedHistory, GradedSensor};
use super::{DetectError, Detector, FilterPlan, Flag, InferenceLimits, Sensors};
use crate::model::Model;

/// A detector's state as plain data, without the dependence between nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct MarginalSnapshot {
    /// The node ids, in the order that indexes the other fields.
    pub ids: Vec<String>,
    /// Each node's probability of being compromised.
    pub probabilities: Vec<f64>,
    /// Each node's flag, if it has one.
    pub flags: Vec<Option<Flag>>,
    /// The rule history, if the graded sensor was enabled.
    pub graded: Option<GradedHistory>,
}

impl MarginalSnapshot {
    /// For each node of `model`, its index in this snapshot.
    fn map_node_indices(&self, model: &Model) -> Vec<Option<usize>> {
        let old_indices: HashMap<_, _> = self.ids.iter().map(String::as_str).zip(0..).collect();
        model.nodes.iter().map(|node| old_indices.get(node.id.as_str()).copied()).collect()
    }

    /// The probabilities of the nodes of `model`. A new node has its prior.
    pub fn compute_priors(&self, model: &Model) -> Vec<f64> {
        let saved = self.map_node_indices(model).into_iter().map(|index| self.probabilities.get(index?).copied());
        saved.zip(0..).map(|(probability, node)| probability.unwrap_or_else(|| model.node_prior(node))).collect()
    }

    /// Builds a detector for `model` whose nodes are independent with these marginals after `step`.
    pub fn resume_detector(
        self,
        model: &Model,
        sensors: Arc<Sensors>,
        step: u64,
        limit: InferenceLimits,
    ) -> Result<Detector, DetectError> {
        let plan = FilterPlan::with_priors(model, &self.compute_priors(model), limit)?;
        let old_indices = self.map_node_indices(model);
        let flags = old_indices.iter().map(|&index| *self.flags.get(index?)?).collect();
        let graded = sensors.graded_mask.is_some().then(|| {
            let history = self.graded.map(|history| history.remap_nodes(&old_indices));
            history
                .and_then(|history| GradedSensor::restore(model, history))
                .unwrap_or_else(|| GradedSensor::new(model))
        });
        Ok(Detector::from_parts(Arc::new(plan), sensors, graded, flags, step))
    }
}

impl Detector {
    /// Exports the marginals by node id, so that detection can resume under a changed model.
    pub fn to_marginal_snapshot(&self, model: &Model) -> MarginalSnapshot {
        MarginalSnapshot {
            ids: model.nodes.iter().map(|node| node.id.clone()).collect(),
            probabilities: self.filter().probabilities().to_vec(),
            flags: self.flags.clone(),
            graded: self.observations.graded.as_ref().map(|graded| graded.history().clone()),
        }
    }
}

impl FilterPlan {
    /// The plan for `model` with its priors replaced by `priors`, which determine the reachable nodes.
    pub fn with_priors(model: &Model, priors: &[f64], limit: InferenceLimits) -> Result<Self, DetectError> {
        let mut model = model.clone();
        model.nodes.iter_mut().zip(priors).for_each(|(node, prior)| node.prior = Some(prior.clamp(0.0, 1.0)));
        Self::new(&model, limit)
    }

    /// Each node's probability of being compromised at step 0.
    pub fn priors(&self) -> &[f64] {
        &self.priors
    }
}
