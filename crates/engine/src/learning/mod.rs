//! Parameter learning from records or event logs, and the sample size that it needs.

mod estimate;
pub mod events;
pub mod records;
pub mod sample_size;
mod squarem;

pub use estimate::{CREDIBILITY, Estimate, compute_beta_interval};
