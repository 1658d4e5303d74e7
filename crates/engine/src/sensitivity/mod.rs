//! The sensitivity of results to errors in the model's parameters.
//!
//! [`analyse_sensitivity`] studies one static probability, and [`analyse_classifications`] the result of detection.

mod analyse;
mod classification;
mod derivatives;
mod error;
mod estimator;
mod finite_differences;
mod inference;
mod noise;
mod options;
mod plan;
mod query;
#[cfg(test)]
mod sampled_tests;
mod screening;
mod selection;
mod studies;
mod summary_statistics;
#[cfg(test)]
mod tests;
mod threshold;
mod topology;
mod trials;

pub use analyse::{SensitivityResult, analyse_sensitivity, analyse_shard};
pub use classification::{
    ClassificationSensitivity, ClassificationSensitivityOptions, ClassificationStudy, NodeClassification,
    analyse_classification_shard, analyse_classifications,
};
pub use derivatives::{Derivative, MeasurementPriority};
pub use error::SensitivityError;
pub use estimator::SamplingPrecision;
pub use noise::{MAX_SCALE, Noise, Perturbation, TrialSettings};
pub use options::SensitivityOptions;
pub use query::Parameter;
pub use selection::{NodeSelection, SelectionCriterion};
pub use studies::{PerturbationStudy, Uncertainty};
pub use summary_statistics::SummaryStatistics;
pub use threshold::ThresholdCrossing;
pub use topology::NodeMetrics;
