//! Exact inference by variable elimination, compiled to an arithmetic circuit.
//!
//! [`factors`] builds the factor graph, [`domains`] prunes it, [`ordering`] finds an elimination order, [`circuit`]
//! compiles it, and [`single`], [`batch`] and [`tape`] evaluate it.

mod batch;
mod blocked;
mod circuit;
mod domains;
mod factors;
mod offsets;
mod ordering;
mod query;
mod scalar;
mod scc;
mod single;
mod tape;
#[cfg(test)]
mod tests;

pub(crate) use batch::BatchEvaluator;
pub(crate) use circuit::Circuit;
pub(crate) use factors::MAX_LINKS;
pub use query::Budget;
pub(crate) use query::Query;
pub(crate) use scalar::log_add_exp;
pub(crate) use single::Evaluator;
pub(crate) use tape::Tape;
