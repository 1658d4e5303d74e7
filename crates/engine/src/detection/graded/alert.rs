//! The alerts that the graded sensor scores.

use crate::events::{Alert, Category, EventLog, Severity};
use crate::model::NodeIndex;

/// An alert with its rule and source as text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GradedAlert<'a> {
    /// The affected node.
    pub node: NodeIndex,
    /// Empty when the log names no rule.
    pub rule: &'a str,
    /// As in the log, before the model's overrides.
    pub severity: Option<Severity>,
    /// As in the log, before the model's overrides.
    pub category: Option<Category>,
    /// The source as the log spells it.
    pub source: Option<&'a str>,
    /// The source, if it is a node of the model.
    pub source_node: Option<NodeIndex>,
}

impl<'a> GradedAlert<'a> {
    /// Looks up the names that an alert of `log` indexes.
    pub fn new(alert: &Alert, log: &'a EventLog) -> Self {
        let source = alert.source.map(|source| &log.sources[source as usize]);
        Self {
            node: alert.node,
            rule: alert.rule.map_or("", |rule| &log.rules[rule as usize]),
            severity: alert.severity,
            category: alert.category,
            source: source.map(|source| source.name.as_str()),
            source_node: source.and_then(|source| source.node),
        }
    }
}
