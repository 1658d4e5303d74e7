//! Static risk: the posterior marginal of every node, given observed states and no notion of time.
//!
//! [`assess_risk`] uses exact inference if it fits the [`Budget`], and [`sampling`] otherwise.

mod assess;
mod cases;
mod compiled;
mod error;
pub(crate) mod exact;
mod observation;
#[cfg(test)]
pub(crate) mod oracle;
pub(crate) mod parameters;
mod routes;
pub mod sampling;
#[cfg(test)]
mod tests;

pub use assess::{InferenceMethod, Posterior, Risk, RiskOptions, assess_risk, compute_posterior};
pub use cases::CaseEvaluator;
pub use compiled::CompiledModel;
pub use error::RiskError;
pub use exact::Budget;
pub use observation::{Observation, find_node};
pub use parameters::ParameterRow;
pub use routes::{Attempt, Route, RouteSearchResult, find_most_probable_routes};
