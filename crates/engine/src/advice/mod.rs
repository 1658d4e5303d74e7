//! Response advice: which nodes to inspect, which hosts to reimage, and which exploits to patch.
//!
//! [`compute_advice`] is the entry point. An [`Adviser`] works from a filtering posterior, and [`suggest_patches`]
//! from static risk.

mod advise;
mod adviser;
mod error;
mod forecast;
mod inspect;
mod patch;
mod reimage;
mod route_table;
#[cfg(test)]
mod tests;

pub use advise::{Advice, AdviceOptions, NextStepAdvice, Suggestions, advise_next_step, compute_advice};
pub use adviser::{Adviser, Suggestion, compute_default_horizon};
pub use error::AdviceError;
pub use patch::{Patch, PatchAdvice, suggest_patches};
