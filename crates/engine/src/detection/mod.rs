//! Filtering and smoothing: the posterior probability that each node is compromised, given a log.
//!
//! [`detect`] filters a whole log. A [`Timeline`] divides the log into steps, and a [`DetectionSession`] advances a
//! [`Detector`] through them. The detector converts each step's events to [`NodeEvidence`], from which its [`Filter`]
//! computes posteriors. [`Replay::smooth_run`] adds the backward pass.

mod approximate;
mod detect;
mod detector;
mod downsampled_history;
mod dynamics;
mod error;
mod event_filter;
mod evidence;
mod exact;
mod exploits;
mod filter;
pub mod graded;
mod grid;
mod impossible_evidence;
mod limits;
mod marginal_snapshot;
mod observations;
#[cfg(test)]
pub(crate) mod oracle;
mod plan;
mod posterior;
mod replay;
mod sensors;
mod session;
mod smoothing;
#[cfg(test)]
mod smoothing_tests;
mod steps;
#[cfg(test)]
mod tests;
mod time_to_compromise;
mod timeline;
pub(crate) mod view;

pub(crate) use approximate::flag_group_edges;
pub use detect::{DetectOptions, Detection, Forecast, RunDetection, detect, detect_with_downsampled_history};
pub use detector::{CurrentEstimate, Detector, Flag, SavedDetector};
pub use downsampled_history::{DownsampledHistory, HistoryCell};
pub(crate) use dynamics::Dynamics;
pub use error::DetectError;
pub use event_filter::ExcludedEventCounts;
pub use evidence::{ImpossibleEvidence, Likelihood, NodeEvidence};
pub use exploits::{ExploitPosterior, compute_exploit_posteriors};
pub(crate) use filter::FilterScratch;
pub use filter::{Filter, SavedFilter, THRESHOLD, compute_expected_error_count};
pub use grid::{MAX_STEPS, Run, StepGrid};
pub use impossible_evidence::RejectedObservation;
pub use limits::{Engine, FilterCost, InferenceLimits};
pub use marginal_snapshot::MarginalSnapshot;
pub use observations::ObservationModel;
pub use plan::{FilterPlan, PartitionSummary};
pub use posterior::{AttemptPosterior, TransitionPosterior, TransitionPosteriors};
pub use replay::Replay;
pub use sensors::Sensors;
pub use session::DetectionSession;
pub use smoothing::SmoothedStep;
pub use steps::{Outage, StepCursor, StepEvents};
pub use time_to_compromise::{TimeToCompromise, estimate_time_to_compromise};
pub use timeline::{Horizon, Timeline, TimelineEnd, TimelineOptions};
