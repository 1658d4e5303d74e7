//! Samples attacks, alerts and responses from the model.
//!
//! A [`Simulator`] is compiled once and starts any number of [`Trial`]s, each with its own random stream.

mod attack;
mod error;
mod response;
mod scenario;
#[cfg(test)]
mod tests;
mod trial;

pub use error::SimulateError;
pub use scenario::{InspectPolicy, Keyword, ReimageOnly, ReimagePolicy, Scenario};
pub use trial::{Simulator, Trial};
