//! The mapping between timestamps and the steps of a run.

use std::ops::Range;

use crate::time::Micros;

/// The maximum number of steps in one run: 950 years of five-minute steps.
pub const MAX_STEPS: u64 = 100_000_000;

/// The mapping from a run's timestamps to its steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepGrid {
    /// Timestamps are step numbers.
    Numbered,
    /// Timestamps are instants, and steps are consecutive intervals of equal length.
    Timed {
        /// The start of step 1.
        start: Micros,
        /// The duration of each step.
        step_length: Micros,
    },
}

impl StepGrid {
    /// The grid whose step 1 contains `first_timestamp` and starts at a multiple of `step_length`.
    pub fn from_first_timestamp(first_timestamp: Micros, step_length: Micros) -> Self {
        Self::Timed { start: first_timestamp - first_timestamp.rem_euclid(step_length), step_length }
    }

    /// The smallest timestamp that lies after `step`.
    pub fn first_timestamp_after(self, step: u64) -> Micros {
        self.step_end_time(step).unwrap_or(step as i64 + 1)
    }

    /// The step that contains `timestamp`; 0 for anything before step 1.
    pub fn timestamp_to_step(self, timestamp: Micros) -> u64 {
        match self {
            Self::Numbered => timestamp.max(0) as u64,
            Self::Timed { start, .. } if timestamp < start => 0,
            Self::Timed { start, step_length } => timestamp.abs_diff(start) / step_length as u64 + 1,
        }
    }

    /// The instant at which `step` ends, if steps have times.
    pub fn step_end_time(self, step: u64) -> Option<Micros> {
        match self {
            Self::Numbered => None,
            Self::Timed { start, step_length } => Some(start.saturating_add(step_length.saturating_mul(step as i64))),
        }
    }
}

/// One independent run of a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// The value of the log's `run` column, if it has one.
    pub name: Option<String>,
    /// The mapping from timestamps to steps.
    pub grid: StepGrid,
    /// The number of the last step.
    pub step_count: u64,
    /// The run's events within the timeline's sorted log.
    pub(super) event_range: Range<usize>,
}

impl Run {
    /// `step 3`, or `step 3 of run b`.
    pub fn format_step(&self, step: u64) -> String {
        self.name.as_ref().map_or(format!("step {step}"), |name| format!("step {step} of run {name}"))
    }
}
