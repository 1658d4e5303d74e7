//! The graded sensor: turns a step's rule alerts into three likelihoods per node.
//!
//! `score` gives each node a level from how unusual and how severe its alerts are, against the rates in
//! `history`. `tables` holds each level's probabilities, and `fit` estimates them from labelled logs.

mod alert;
mod fit;
mod history;
mod node_map;
mod score;
mod tables;
#[cfg(test)]
mod tests;

pub use alert::GradedAlert;
pub use fit::LevelCounts;
pub use history::{DecayedCounter, FiringHistory, GradedHistory, NodeHistory, RuleHistory};
pub use node_map::NodeMap;
pub(crate) use score::{MAX_EXTERNAL_SOURCES, distinguishes_external_sources};
pub use tables::Level;

use self::history::DecayParameters;
use super::{Likelihood, THRESHOLD};
use crate::model::{GradedSettings, LEVEL_COUNT, LevelTables, Model};

/// Above this probability, further alerts count as silence. They would otherwise multiply the odds without
/// bound, and neither inspections nor silence could lower them again.
const SATURATION_PROBABILITY: f64 = 1.0 - 1e-6;

/// The graded sensor's input for one step. The slices after `alerts` have one item per node.
pub struct GradedStep<'a> {
    /// In no particular order, and with repeats.
    pub alerts: &'a [GradedAlert<'a>],
    /// Whether silence is evidence: the sensor covers the node and has no outage.
    pub is_monitored: &'a [bool],
    /// Whether the node is reimaged in the transition into this step.
    pub is_reimaged: &'a [bool],
    /// The probability that the node was compromised in the previous step.
    pub probabilities: &'a [f64],
}

/// An anomaly scorer that rates alerts by the rarity and severity of their rules.
#[derive(Clone, Debug)]
pub struct GradedSensor {
    decay: DecayParameters,
    settings: GradedSettings,
    likelihoods: [Likelihood; LEVEL_COUNT],
    /// Each node's per-step probability of an external attack.
    external: Vec<f64>,
    history: GradedHistory,
    levels: Vec<Option<Level>>,
}

impl GradedSensor {
    /// A sensor with an empty history.
    pub fn new(model: &Model) -> Self {
        let decay = DecayParameters::new(model.step);
        let tables = model.graded.tables.as_ref().unwrap_or(&LevelTables::DEFAULT);
        Self {
            decay,
            settings: model.graded.clone(),
            likelihoods: tables::compute_step_likelihoods(tables, decay.ticks_per_step),
            external: model.nodes.iter().map(|node| model.compute_step_probability(node.external)).collect(),
            history: GradedHistory::new(model.nodes.len()),
            levels: vec![None; model.nodes.len()],
        }
    }

    /// Continues from a saved history; `None` if it is not a history of this model's nodes.
    pub fn restore(model: &Model, history: GradedHistory) -> Option<Self> {
        history.matches_node_count(model.nodes.len()).then(|| Self { history, ..Self::new(model) })
    }

    /// The rule rates learned so far, which [`Self::restore`] accepts.
    pub fn history(&self) -> &GradedHistory {
        &self.history
    }

    /// Each node's level in the last graded step; `None` where there was no observation.
    pub fn levels(&self) -> &[Option<Level>] {
        &self.levels
    }

    /// Sets each node's likelihoods for this step, then learns from the step.
    pub fn grade_step(&mut self, step: &GradedStep, likelihoods: &mut [Likelihood]) {
        for (level, &is_monitored) in self.levels.iter_mut().zip(step.is_monitored) {
            *level = is_monitored.then_some(0);
        }
        let firings = score::group_firings(step.alerts, &self.settings);
        self.history.begin_step(self.decay, firings.keys().copied());
        for (node, level) in score::compute_levels(&firings, &self.history, self.decay) {
            self.levels[node as usize] = Some(level);
        }

        let prior_probability = |node: usize| if step.is_reimaged[node] { 0.0 } else { step.probabilities[node] };
        for (node, (likelihood, level)) in likelihoods.iter_mut().zip(&self.levels).enumerate() {
            let is_saturated = prior_probability(node) > SATURATION_PROBABILITY;
            *likelihood = level.map_or(Likelihood::NEUTRAL, |level| {
                mix_external_attacks(self.likelihoods[if is_saturated { 0 } else { level }], self.external[node])
            });
        }

        let is_observed = |node: usize| self.levels[node].is_some();
        self.history.update_counts(self.decay, firings.keys().copied(), is_observed, |node| {
            prior_probability(node) > THRESHOLD
        });
    }
}

/// External attacks continue after a compromise, and look like an entry. Otherwise "already compromised" would be
/// the best explanation of a long silence wherever attacks are frequent.
fn mix_external_attacks(likelihood: Likelihood, external: f64) -> Likelihood {
    Likelihood { ongoing: (1.0 - external) * likelihood.ongoing + external * likelihood.entry, ..likelihood }
}
