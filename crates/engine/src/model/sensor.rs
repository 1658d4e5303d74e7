//! Sensor definitions, and rules that exclude alerts.

use ipnet::IpNet;

use super::Endpoint;
use crate::time::Micros;

/// A binary sensor, which reports `alert` or `clear` at most once per node and step.
#[derive(Clone, Debug, PartialEq)]
pub struct Sensor {
    /// The name that logs use in their `sensor` column.
    pub id: String,
    /// P(alert | the node is clean).
    pub false_alarm: f64,
    /// P(no alert | the node was already compromised in the previous step).
    pub miss: f64,
    /// P(no alert | the node became compromised in this step). Defaults to `miss`.
    pub entry_miss: Option<f64>,
    /// The monitored nodes, on which the absence of an alert counts as a `clear`.
    pub coverage: SensorCoverage,
}

impl Sensor {
    /// The id of the built-in sensor for an analyst's inspection of a host.
    pub const INSPECTION: &str = "inspection";
    /// The id of the built-in graded sensor, which is reserved.
    pub const GRADED: &str = "graded";

    pub(super) fn default_inspection() -> Self {
        let id = Self::INSPECTION.to_owned();
        Self { id, false_alarm: 0.01, miss: 0.1, entry_miss: None, coverage: SensorCoverage::Only(Vec::new()) }
    }
}

/// The nodes that a sensor monitors in every step.
#[derive(Clone, Debug, PartialEq)]
pub enum SensorCoverage {
    /// Every node of the model.
    All,
    /// These nodes and groups. If empty, the sensor reports only on request.
    Only(Vec<Endpoint>),
}

/// Excludes the alerts that match every field that is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IgnoreRule {
    /// Matches the alert's source.
    pub source: Option<SourcePattern>,
    /// Matches the node that the alert is about, or any member of a group.
    pub node: Option<Endpoint>,
    /// Matches the name or any alias of the alert's rule.
    pub rule: Option<String>,
    /// The inclusive start of the time range.
    pub since: Option<Micros>,
    /// The exclusive end of the time range.
    pub until: Option<Micros>,
}

/// The source that an [`IgnoreRule`] names.
#[derive(Clone, Debug, PartialEq)]
pub enum SourcePattern {
    /// A node or group of the model, under any of its names.
    Endpoint(Endpoint),
    /// An IP network. A single address has the full prefix length.
    Network(IpNet),
    /// Any other name, compared case-insensitively.
    Name(String),
}
