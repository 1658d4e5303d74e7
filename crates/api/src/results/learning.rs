//! The result of `learn`.

use std::path::PathBuf;

use bagwatch_engine::learning::events::EventLearningResult;
use bagwatch_engine::learning::records::{LearnOptions, RecordLearningResult};
use bagwatch_engine::learning::{CREDIBILITY, Estimate};
use bagwatch_engine::model::Model;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::lazy::LazyList;

/// A learned model, with an estimate and an interval for each parameter.
pub struct LearningResult {
    /// The fit, and what it was fitted to.
    pub fit: Fit,
    /// Where the learned model was saved.
    pub output: Option<PathBuf>,
    /// How many parameters the table lists.
    pub max_rows: usize,
}

/// The output of one of the two learners.
#[allow(clippy::large_enum_variant, reason = "a job creates only one")]
pub enum Fit {
    /// A fit to records.
    Records {
        /// The estimates and diagnostics.
        learned: RecordLearningResult,
        /// The keyword of the estimator.
        method: String,
        /// The options with their defaults resolved.
        settings: LearnOptions,
    },
    /// A fit to event logs.
    Events {
        /// The estimates and diagnostics.
        learned: EventLearningResult,
        /// The number of steps in all runs.
        step_count: u64,
    },
}

/// One learned parameter.
#[derive(Serialize)]
pub struct LearnedParameter<'a> {
    /// Its name, its start, its estimate and its credible interval.
    #[serde(flatten)]
    pub estimate: &'a Estimate,
    /// For the weighted estimator, the estimate without weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unweighted: Option<f64>,
}

impl LearningResult {
    /// The model with the learned parameters.
    pub fn model(&self) -> &Model {
        match &self.fit {
            Fit::Records { learned, .. } => &learned.model,
            Fit::Events { learned, .. } => &learned.model,
        }
    }

    /// Whether each parameter also has an unweighted estimate.
    pub fn is_weighted(&self) -> bool {
        matches!(&self.fit, Fit::Records { learned, .. } if learned.unweighted_estimates.is_some())
    }

    /// In the order of the model.
    pub fn iter_parameters(&self) -> impl ExactSizeIterator<Item = LearnedParameter<'_>> {
        let (estimates, unweighted) = match &self.fit {
            Fit::Records { learned, .. } => (&learned.estimates, learned.unweighted_estimates.as_ref()),
            Fit::Events { learned, .. } => (&learned.estimates, None),
        };
        let build = move |(index, estimate): (usize, _)| LearnedParameter {
            estimate,
            unweighted: unweighted.map(|values| values[index]),
        };
        estimates.iter().enumerate().map(build)
    }
}

impl Serialize for LearningResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        match &self.fit {
            Fit::Records { learned, method, .. } => {
                object.serialize_entry("method", method)?;
                object.serialize_entry("records", &learned.record_count)?;
                object.serialize_entry("impossible", &learned.impossible)?;
                object.serialize_entry("contradicting", &learned.contradicting)?;
                object.serialize_entry("unselected", &learned.unselected)?;
                object.serialize_entry("looks_selected", &learned.selection_bias.is_some())?;
                object.serialize_entry("log_likelihood", &learned.log_likelihood)?;
                object.serialize_entry("objective", &learned.objective_history)?;
                object.serialize_entry("iterations", &learned.iteration_count)?;
                object.serialize_entry("converged", &learned.has_converged)?;
                object.serialize_entry("approximate_intervals", &learned.has_approximate_intervals)?;
            }
            Fit::Events { learned, .. } => {
                object.serialize_entry("approximate_intervals", &learned.has_approximate_intervals)?;
                object.serialize_entry("converged", &learned.has_converged)?;
                object.serialize_entry("engine", &learned.engine.map(|engine| engine.name()))?;
                object.serialize_entry("iterations", &learned.iteration_count)?;
                object.serialize_entry("log_likelihood", &learned.log_likelihood)?;
                object.serialize_entry("objective", &learned.objective_history)?;
                object.serialize_entry("unexplained", &learned.unexplained_transitions.len())?;
            }
        }
        object.serialize_entry("credibility", &CREDIBILITY)?;
        object.serialize_entry("parameters", &LazyList(|| self.iter_parameters()))?;
        object.end()
    }
}
