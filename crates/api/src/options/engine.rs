//! The options that choose a filter and limit its memory.

use bagwatch_engine::detection::{Engine, InferenceLimits};
use sysinfo::{MemoryRefreshKind, System};

use super::validation::{OptionLabel, POSITIVE, check_range, label_option};
use crate::{Result, keyword_enum};

pub(crate) const GIB: f64 = (1u64 << 30) as f64;

keyword_enum! {
    /// Which filter runs.
    pub enum EngineChoice {
        /// Exact for each component of the network that fits a budget, approximate for the rest
        Auto = "auto",
        /// Exact for every component
        Exact = "exact",
        /// Approximate for every component
        Approximate = "approximate",
    }
}

/// Which filter runs, and its memory limit.
#[derive(Clone, Copy, Default)]
pub struct EngineOptions {
    /// `None` means [`EngineChoice::Auto`].
    pub engine: Option<EngineChoice>,
    /// In GiB. `None` means the available memory.
    pub max_memory: Option<f64>,
}

impl EngineOptions {
    pub(crate) fn validate(&self) -> Result<()> {
        check_range("--max-memory", self.max_memory, POSITIVE)
    }

    pub(crate) fn label_first_option(&self) -> OptionLabel {
        label_option("--engine", self.engine).or(label_option("--max-memory", self.max_memory))
    }

    /// Validates the options, and queries the available memory if `max_memory` is not set.
    pub fn resolve_limits(&self) -> Result<InferenceLimits> {
        self.validate()?;
        let engine = match self.engine {
            None | Some(EngineChoice::Auto) => None,
            Some(EngineChoice::Exact) => Some(Engine::Exact),
            Some(EngineChoice::Approximate) => Some(Engine::Approximate),
        };
        Ok(InferenceLimits { engine, max_bytes: self.max_memory.map_or_else(query_available_memory, |gib| gib * GIB) })
    }
}

fn query_available_memory() -> f64 {
    let Ok(mut system) = System::new() else { return f64::INFINITY };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    match system.available_memory().min(container) {
        // The system does not report its memory.
        0 => f64::INFINITY,
        bytes => bytes as f64,
    }
}
