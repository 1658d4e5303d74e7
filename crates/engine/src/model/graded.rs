//! The model's settings for the graded sensor.

use std::collections::BTreeMap;

use super::sensor::SensorCoverage;
use crate::events::{Category, RuleName, Severity};

/// The number of anomaly levels that the graded sensor reports.
pub const LEVEL_COUNT: usize = 9;

/// The model file's `graded` section.
#[derive(Clone, Debug, PartialEq)]
pub struct GradedSettings {
    /// The nodes on which the absence of alerts is evidence.
    pub watches: SensorCoverage,
    /// By the rule's name in the log.
    pub rules: BTreeMap<String, RuleOverride>,
    /// Replaces [`LevelTables::DEFAULT`].
    pub tables: Option<LevelTables>,
}

impl Default for GradedSettings {
    fn default() -> Self {
        Self { watches: SensorCoverage::All, rules: BTreeMap::new(), tables: None }
    }
}

impl GradedSettings {
    /// The override for `rule` under any of its [aliases](RuleName::aliases), or an empty one.
    pub fn find_override(&self, rule: &str) -> RuleOverride {
        let find = || RuleName(rule).aliases().iter().find_map(|&name| self.rules.get(name)).copied();
        (!self.rules.is_empty()).then(find).flatten().unwrap_or_default()
    }
}

/// Each field that is set replaces the value that the log gives for a rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuleOverride {
    /// The severity of every alert of the rule.
    pub severity: Option<Severity>,
    /// The category of every alert of the rule.
    pub category: Option<Category>,
    /// The endpoint to which a network alert is attributed when it is read.
    pub affected: Option<TrafficEnd>,
}

/// An endpoint of the packet that raised a network alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrafficEnd {
    /// The sender.
    Source,
    /// The receiver.
    Destination,
}

impl TrafficEnd {
    /// Both endpoints.
    pub const ALL: [Self; 2] = [Self::Source, Self::Destination];

    /// The keyword in a model file.
    pub fn name(self) -> &'static str {
        ["source", "destination"][self as usize]
    }
}

/// The distribution of the level in a step of five minutes. Entries are positive, and are normalised before use.
#[derive(Clone, Debug, PartialEq)]
pub struct LevelTables {
    /// On a clean node.
    pub clean: [f64; LEVEL_COUNT],
    /// In the step in which the node is compromised.
    pub entry: [f64; LEVEL_COUNT],
    /// On a node that was already compromised.
    pub ongoing: [f64; LEVEL_COUNT],
}

impl LevelTables {
    /// Fitted on five networks of the AIT Alert Data Set by the `refit_graded` example.
    #[rustfmt::skip]
    pub const DEFAULT: Self = Self {
        clean: [9.966024e-1, 2.420593e-3, 7.087925e-4, 1.604813e-4, 9.361411e-5, 1.337344e-5, 6.686722e-7, 3.343361e-8, 1.671681e-9],
        entry: [9.966024e-3, 5.064996e-4, 1.614734e-3, 5.360424e-3, 1.786367e-2, 5.954256e-2, 1.984748e-1, 2.781175e-1, 4.285538e-1],
        ongoing: [9.961081e-1, 2.419393e-3, 7.084410e-4, 1.604017e-4, 9.356767e-5, 1.824105e-4, 9.782698e-5, 9.073531e-5, 1.391292e-4],
    };
}
