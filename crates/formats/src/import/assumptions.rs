//! Assumed attack rates, which no input file provides and all importers share.

use bagwatch_engine::model::{ExploitProbability, Model};
use bagwatch_engine::time::{Micros, SECOND};
use bagwatch_ingest::text::times::format_duration;

/// The step length and attack rates that an importer writes into a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assumptions {
    /// The model's step length.
    pub step: Micros,
    /// Lateral attempts per day from one compromised node, divided among all its reachable targets.
    pub attempts_per_day: f64,
    /// External attempts per day on each entry point.
    pub outside_per_day: f64,
    /// Compromises per day of each host by routes that the inputs do not show, such as phishing.
    /// If this were 0, no alert could flag a host that is unreachable in the model.
    pub unseen_per_day: f64,
}

impl Default for Assumptions {
    fn default() -> Self {
        Self { step: 300 * SECOND, attempts_per_day: 0.1, outside_per_day: 0.03, unseen_per_day: 0.003 }
    }
}

impl Assumptions {
    pub(super) fn create_empty_model(&self) -> Model {
        Model { step: Some(self.step), ..Model::default() }
    }

    /// An exploit that succeeds with probability `p`, and receives `attempt_fraction` of the lateral attempts.
    pub(super) fn compute_lateral_probability(&self, p: f64, attempt_fraction: f64) -> ExploitProbability {
        ExploitProbability { p, per_day: Some(round_significant(self.attempts_per_day * attempt_fraction * p)) }
    }

    /// The `external` of a host on which an external attack succeeds with probability `p`, which may be 0.
    pub fn compute_external_probability(&self, p: f64) -> ExploitProbability {
        ExploitProbability { p, per_day: Some(round_significant(self.outside_per_day * p + self.unseen_per_day)) }
    }

    /// One line that states the values as command-line options.
    pub fn format_description(&self) -> String {
        let Self { step, attempts_per_day, outside_per_day, unseen_per_day } = *self;
        format!(
            "assumed, not measured: --step {} --attempts-per-day {attempts_per_day} \
             --outside-per-day {outside_per_day} --unseen-per-day {unseen_per_day}",
            format_duration(step)
        )
    }
}

/// Rounds `number` to three significant digits, which exceeds the precision of any assumption.
pub(super) fn round_significant(number: f64) -> f64 {
    format!("{number:.2e}").parse().unwrap_or(number)
}
