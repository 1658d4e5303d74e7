//! The choice of filter, its resource limits and its estimated cost.

/// A filtering algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Keeps the joint distribution of each component, at a cost exponential in its size.
    Exact,
    /// Keeps pairwise marginals and group counts, at a cost linear in the number of edges.
    Approximate,
}

impl Engine {
    /// The spelling in options and results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Approximate => "approximate",
        }
    }
}

/// Constraints on the filter plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InferenceLimits {
    /// `None` filters the components that fit a time budget exactly, and the rest approximately.
    pub engine: Option<Engine>,
    /// The memory limit, which may be infinite.
    pub max_bytes: f64,
}

impl Default for InferenceLimits {
    fn default() -> Self {
        Self { engine: None, max_bytes: f64::INFINITY }
    }
}

/// The estimated resource use of one filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterCost {
    /// The memory for the belief and the scratch buffers.
    pub bytes: f64,
    /// The time on one core, accurate to a small factor.
    pub seconds_per_step: f64,
}

impl FilterCost {
    /// The number of steps between progress reports: about 10 ms of work.
    pub(crate) fn steps_per_report(self) -> u64 {
        (0.01 / self.seconds_per_step).clamp(1.0, 1e4) as u64
    }
}
