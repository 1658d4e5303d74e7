//! Version 1 of the model file, a released format. Each key is spelled in a `rename` attribute, so that renaming a
//! field cannot change it. The doc comments become the descriptions in the JSON Schema.

use bagwatch_engine::events::{Category, Severity};
use bagwatch_engine::model::{LEVEL_COUNT, TrafficEnd};
use schemars::JsonSchema;
use serde::Deserialize;

use super::error::{ErrorPath, ValidationError};
use super::values::{Groups, Names, Number, OneOrMany, Text};

/// The only version of the format that is read and written.
pub(super) const VERSION: f64 = 1.0;

pub(super) fn build_version_error(version: f64) -> ValidationError {
    let message = format!("`version` is {version}, but this bagwatch reads only version {VERSION} of the model file");
    let help = format!("write `version: {VERSION}`, or upgrade bagwatch if a newer one wrote the file");
    ValidationError::new(message, help).with_path("version")
}

/// An attack graph, with the sensors that watch it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
#[schemars(title = "bagwatch model")]
pub(super) struct ModelFile<'a> {
    /// Where editors find this schema. bagwatch does not use it.
    #[serde(rename = "$schema")]
    _schema: Option<Text<'a>>,
    /// The version of the file format.
    #[schemars(extend("const" = 1))]
    #[serde(rename = "version")]
    pub version: Option<Number>,
    /// The length of a step, such as `5m`. Timestamped logs and daily rates need it.
    #[schemars(with = "Option<String>")]
    #[serde(rename = "step")]
    pub step: Option<Text<'a>>,
    /// The probability that a node is compromised at step 0. Default: 0.
    #[schemars(range(min = 0, max = 1))]
    #[serde(rename = "prior")]
    pub prior: Option<Number>,
    /// The probability that a compromise survives reimaging. Default: 0.05.
    #[schemars(range(min = 0, max = 1))]
    #[serde(rename = "reimage_failure")]
    pub reimage_failure: Option<Number>,
    /// Hosts, accounts or privileges that an attacker can gain.
    #[schemars(length(min = 1))]
    #[serde(rename = "nodes")]
    pub nodes: Vec<NodeEntry<'a>>,
    /// Named lists of nodes.
    #[serde(rename = "groups")]
    pub groups: Option<Groups<'a>>,
    /// Exploits that lead from one node to another.
    #[serde(rename = "edges")]
    pub edges: Option<Vec<EdgeEntry<'a>>>,
    /// Sensors that say `alert` or `clear`.
    #[serde(rename = "sensors")]
    pub sensors: Option<Vec<SensorEntry<'a>>>,
    /// Settings of the built-in sensor for alerts that name a rule.
    #[serde(rename = "graded")]
    pub graded: Option<GradedEntry<'a>>,
    /// Rules for alerts to ignore.
    #[serde(rename = "ignore")]
    pub ignore: Option<Vec<IgnoreEntry<'a>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
#[schemars(rename = "Node")]
pub(super) struct NodeEntry<'a> {
    /// The name that edges, groups and logs use.
    #[serde(rename = "id")]
    pub id: Text<'a>,
    /// A display name.
    #[serde(rename = "label")]
    pub label: Option<Text<'a>>,
    /// `or` if any one edge suffices, `and` if every edge must succeed. Default: `or`.
    #[schemars(extend("enum" = ["or", "and", "OR", "AND"]))]
    #[serde(rename = "gate")]
    pub gate: Option<Text<'a>>,
    /// The probability that an external attack succeeds: in static risk, and per step unless there is a daily rate. Default: 0.
    #[schemars(range(min = 0, max = 1))]
    #[serde(rename = "external")]
    pub external: Option<Number>,
    /// Successful external attacks per day.
    #[schemars(range(min = 0))]
    #[serde(rename = "external_per_day")]
    pub external_per_day: Option<Number>,
    /// Replaces the model's `prior` for this node.
    #[schemars(range(min = 0, max = 1))]
    #[serde(rename = "prior")]
    pub prior: Option<Number>,
    /// Replaces the model's `reimage_failure` for this node.
    #[schemars(range(min = 0, max = 1))]
    #[serde(rename = "reimage_failure")]
    pub reimage_failure: Option<Number>,
    /// IP addresses and other names that logs use. Each belongs to one node.
    #[serde(rename = "addresses")]
    pub addresses: Option<Names<'a>>,
    /// Nodes that share a host are reimaged together.
    #[serde(rename = "host")]
    pub host: Option<Text<'a>>,
    /// The loss if the node is compromised. Default: 1.
    #[schemars(range(min = 0))]
    #[serde(rename = "value")]
    pub value: Option<Number>,
    /// The states of a table node.
    #[serde(rename = "states")]
    pub states: Option<Vec<Text<'a>>>,
    /// The nodes that a table node depends on.
    #[serde(rename = "parents")]
    pub parents: Option<Names<'a>>,
    /// The probabilities of the states: one row per combination of the parents' states, the last parent varying fastest.
    #[serde(rename = "table")]
    pub table: Option<Vec<OneOrMany<Number>>>,
    /// Instead of `table`: one row per state of each parent in turn, then one for the leak. Each draws a state, and the node takes the one listed first.
    #[serde(rename = "noisy_max")]
    pub noisy_max: Option<Vec<OneOrMany<Number>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
#[schemars(rename = "Edge")]
pub(super) struct EdgeEntry<'a> {
    /// Default: `FROM->TO`, numbered when repeated.
    #[serde(rename = "id")]
    pub id: Option<Text<'a>>,
    /// The node or group that the attacker already holds.
    #[serde(rename = "from")]
    pub from: Text<'a>,
    /// The node or group that the exploit gains.
    #[serde(rename = "to")]
    pub to: Text<'a>,
    /// The probability that the exploit succeeds: in static risk, and per step unless there is a daily rate.
    #[schemars(range(min = 0, max = 1))]
    #[serde(rename = "p")]
    pub p: Number,
    /// Successful attempts per day.
    #[schemars(range(min = 0))]
    #[serde(rename = "per_day")]
    pub per_day: Option<Number>,
    /// The origin of `p` and `per_day`.
    #[serde(rename = "source")]
    pub source: Option<Text<'a>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
#[schemars(rename = "Sensor")]
pub(super) struct SensorEntry<'a> {
    /// The name in a log's `sensor` column.
    #[serde(rename = "id")]
    pub id: Text<'a>,
    /// The probability of an alert on a clean node, per step.
    #[schemars(range(min = 0, max = 1))]
    #[serde(rename = "false_alarm")]
    pub false_alarm: Number,
    /// The probability of no alert on a node that was already compromised, per step.
    #[schemars(range(min = 0, max = 1))]
    #[serde(rename = "miss")]
    pub miss: Number,
    /// The probability of no alert in the step in which the node is compromised. Default: `miss`.
    #[schemars(range(min = 0, max = 1))]
    #[serde(rename = "entry_miss")]
    pub entry_miss: Option<Number>,
    /// `all`, or the nodes and groups on which silence counts as a `clear`. Default: none.
    #[serde(rename = "watches")]
    pub watches: Option<Names<'a>>,
}

/// Ignores the alerts that match every key given.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
#[schemars(rename = "Ignore", extend("minProperties" = 1))]
pub(super) struct IgnoreEntry<'a> {
    /// Where the traffic came from: an address, a CIDR range, a node, a group or any other name.
    #[serde(rename = "source")]
    pub source: Option<Text<'a>>,
    /// The node or group that the alert is about.
    #[serde(rename = "node")]
    pub node: Option<Text<'a>>,
    /// The rule that fired.
    #[serde(rename = "rule")]
    pub rule: Option<Text<'a>>,
    /// The first instant that matches, such as `2025-03-01T08:00:00Z`.
    #[serde(rename = "since")]
    pub since: Option<Text<'a>>,
    /// The first instant that no longer matches.
    #[serde(rename = "until")]
    pub until: Option<Text<'a>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
#[schemars(rename = "Graded")]
pub(super) struct GradedEntry<'a> {
    /// `all`, or the nodes and groups on which silence counts. Default: `all`.
    #[serde(rename = "watches")]
    pub watches: Option<Names<'a>>,
    /// Rules whose severity or category overrides the log's.
    #[serde(rename = "rules")]
    pub rules: Option<Vec<RuleEntry<'a>>>,
    /// Replaces the default level probabilities.
    #[serde(rename = "tables")]
    pub tables: Option<TablesEntry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
#[schemars(rename = "GradedRule", extend("minProperties" = 2))]
pub(super) struct RuleEntry<'a> {
    /// The rule, by its title or its number.
    #[serde(rename = "rule")]
    pub rule: Text<'a>,
    /// `info` nearly mutes the rule; `critical` flags a host on which it keeps firing.
    #[schemars(extend("enum" = Severity::ALL.map(Severity::name)))]
    #[serde(rename = "severity")]
    pub severity: Option<Text<'a>>,
    /// `reconnaissance` never flags its target; `compromise` is something that only a compromised host does.
    #[schemars(extend("enum" = Category::ALL.map(Category::name)))]
    #[serde(rename = "category")]
    pub category: Option<Text<'a>>,
    /// Which end of the traffic a network alert is about, where bagwatch chooses wrongly.
    #[schemars(extend("enum" = TrafficEnd::ALL.map(TrafficEnd::name)))]
    #[serde(rename = "affected")]
    pub affected: Option<Text<'a>>,
}

/// The probability of each level, lowest first, in a step of five minutes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "GradedTables")]
pub(super) struct TablesEntry {
    /// On a clean node.
    #[schemars(length(equal = LEVEL_COUNT))]
    #[serde(rename = "clean")]
    pub clean: Vec<Number>,
    /// In the step in which the node is compromised.
    #[schemars(length(equal = LEVEL_COUNT))]
    #[serde(rename = "entry")]
    pub entry: Vec<Number>,
    /// On a node that was already compromised.
    #[schemars(length(equal = LEVEL_COUNT))]
    #[serde(rename = "ongoing")]
    pub ongoing: Vec<Number>,
}
