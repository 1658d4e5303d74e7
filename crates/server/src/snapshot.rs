//! The published state. It is immutable, so readers never block.

use std::sync::{Arc, OnceLock};

use bagwatch_api::results::detection::{StepId, StepResult};
use bagwatch_engine::detection::{PartitionSummary, StepGrid};

use crate::loaded_model::LoadedModel;

/// A flagged node that no analyst has handled.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenFlag {
    /// The node's id, which a changed model may lack.
    pub node: String,
    /// The step in which its probability first exceeded one half.
    pub since: u64,
    /// Its highest probability since then.
    pub peak: f64,
}

/// The posterior and the flags after one step.
pub struct Snapshot {
    /// The last write that it includes; 0 until the first state is computed.
    pub revision: u64,
    /// Whether `step` is an intermediate step of a replay that has not reached the open step.
    pub is_catching_up: bool,
    /// The model whose nodes index `probabilities`.
    pub loaded: Arc<LoadedModel>,
    /// Maps steps to timestamps.
    pub grid: StepGrid,
    /// The last processed step; 0 for the prior.
    pub step: u64,
    /// Each node's probability of being compromised.
    pub probabilities: Vec<f64>,
    /// How the nodes divide between the exact and the approximate filter.
    pub partition: PartitionSummary,
    /// Sorted by node id.
    pub flags: Vec<OpenFlag>,
    /// Whether the graded sensor is enabled in addition to the model's own sensors.
    pub(crate) graded: bool,
    json: OnceLock<Arc<[u8]>>,
}

impl Snapshot {
    pub(crate) fn new(
        loaded: Arc<LoadedModel>,
        (grid, step): (StepGrid, u64),
        probabilities: Vec<f64>,
        partition: PartitionSummary,
    ) -> Self {
        let (flags, json) = Default::default();
        Self {
            revision: 0,
            is_catching_up: true,
            loaded,
            grid,
            step,
            probabilities,
            partition,
            flags,
            graded: false,
            json,
        }
    }

    pub(crate) fn from_priors(loaded: Arc<LoadedModel>) -> Self {
        let (priors, partition) = (loaded.plan.priors().to_vec(), loaded.plan.partition);
        Self::new(loaded, (StepGrid::Numbered, 0), priors, partition)
    }

    pub(crate) fn into_current(self, revision: u64, flags: Vec<OpenFlag>, graded: bool) -> Self {
        Self { revision, is_catching_up: false, flags, graded, ..self }
    }

    pub(crate) fn into_catching_up(self, previous: &Self) -> Self {
        Self { revision: previous.revision, flags: previous.flags.clone(), graded: previous.graded, ..self }
    }

    /// The state as one of the `steps` of `detect --format json`. It is serialised once, on first use.
    pub fn to_json(&self) -> Arc<[u8]> {
        let id = StepId::new(None, self.grid, self.step);
        let step = StepResult { model: &self.loaded.model, id, probabilities: &self.probabilities };
        self.json.get_or_init(|| serde_json::to_vec(&step).unwrap_or_default().into()).clone()
    }
}
