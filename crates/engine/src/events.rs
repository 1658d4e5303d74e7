//! Observations and analyst actions, with every name resolved against one model.

use crate::model::NodeIndex;
use crate::time::Micros;

/// The events of one or more files, in any order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventLog {
    /// The unit of every timestamp in the log.
    pub time_base: TimeBase,
    /// In the order in which they were read, apart from aggregation.
    pub events: Vec<Event>,
    /// The names that [`Alert::rule`] and [`EventKind::Dismiss`] index.
    pub rules: Vec<String>,
    /// The sources that [`Alert::source`] indexes.
    pub sources: Vec<AlertSource>,
    /// The names of the independent runs. Empty when the log is one run.
    pub runs: Vec<String>,
    /// The names of the files, for messages.
    pub files: Vec<String>,
}

impl EventLog {
    /// The node that an alert's traffic came from, if the model has it.
    pub fn get_source_node(&self, alert: &Alert) -> Option<NodeIndex> {
        self.sources[alert.source? as usize].node
    }

    /// `FILE:LINE`, for messages.
    pub fn format_location(&self, location: SourceLocation) -> String {
        format!("{}:{}", self.files.get(location.file_index as usize).map_or("events", String::as_str), location.line)
    }
}

/// The unit of [`Event::timestamp`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeBase {
    /// Steps, from 1.
    #[default]
    Steps,
    /// [`Micros`] since 1970.
    Time,
}

/// One row of a log, or several aggregated alerts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    /// A step or an instant, according to [`EventLog::time_base`].
    pub timestamp: Micros,
    /// An index into [`EventLog::runs`], or 0 when there are none.
    pub run: u32,
    /// What happened, and on which node.
    pub kind: EventKind,
    /// The row that the event was read from.
    pub location: SourceLocation,
}

/// Where an event was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLocation {
    /// An index into [`EventLog::files`].
    pub file_index: u32,
    /// Counted from 1.
    pub line: u32,
}

/// The content of an event. A `sensor` of `None` means that the row named none, so the default applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventKind {
    /// A sensor raised an alert.
    Alert(Alert),
    /// The node was checked, with no finding.
    Clear {
        /// The checked node.
        node: NodeIndex,
        /// The sensor that checked it.
        sensor: Option<SensorRef>,
    },
    /// The node was reimaged, and with it every node of its host.
    Reimage {
        /// Any node of the host.
        node: NodeIndex,
    },
    /// The node is known to be compromised.
    Confirmed {
        /// The compromised node.
        node: NodeIndex,
    },
    /// The node's alerts from `since` to this event, of `rule` if set, were false.
    /// Without a `since` in the row, it is `Micros::MIN`.
    Dismiss {
        /// The node of the dismissed alerts.
        node: NodeIndex,
        /// An index into [`EventLog::rules`]; `None` for every rule.
        rule: Option<u32>,
        /// The start of the period, in the unit of [`Event::timestamp`].
        since: Micros,
    },
    /// The sensor was down from `since` to this event, on one node or on all.
    Outage {
        /// `None` for every node.
        node: Option<NodeIndex>,
        /// The unavailable sensor.
        sensor: Option<SensorRef>,
        /// The start of the outage, in the unit of [`Event::timestamp`].
        since: Micros,
    },
    /// A row about a host that the model lacks. It only extends the time range of the log.
    Unmatched,
}

impl EventKind {
    /// The node whose state this event observes.
    pub fn observed_node(&self) -> Option<NodeIndex> {
        match *self {
            Self::Alert(Alert { node, .. }) | Self::Clear { node, .. } | Self::Confirmed { node } => Some(node),
            _ => None,
        }
    }
}

/// An alert on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Alert {
    /// The affected node.
    pub node: NodeIndex,
    /// `None` selects the default sensor.
    pub sensor: Option<SensorRef>,
    /// An index into [`EventLog::rules`].
    pub rule: Option<u32>,
    /// An index into [`EventLog::sources`].
    pub source: Option<u32>,
    /// As in the log, before the model's overrides.
    pub severity: Option<Severity>,
    /// As in the log, or as inferred from the rule.
    pub category: Option<Category>,
    /// How many more alerts of the same step were aggregated into this one.
    pub repeat_count: u32,
}

impl Alert {
    /// How many lines of the log this alert represents.
    pub fn count(&self) -> u64 {
        1 + u64::from(self.repeat_count)
    }
}

/// A rule's name, which may end in its tool's number for it: `ET SCAN Potential SSH Scan [rule 2001219]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RuleName<'a>(pub &'a str);

impl<'a> RuleName<'a> {
    const NUMBER_PREFIX: &'static str = " [rule ";

    /// Replaces `name` by that of a rule with this title and number. Either may be empty.
    pub fn format_into(name: &mut String, title: &str, number: &str) {
        name.clear();
        match (title, number) {
            (text, "") | ("", text) => name.push_str(text),
            _ => name.extend([title, Self::NUMBER_PREFIX, number, "]"]),
        }
    }

    fn split_title_and_number(self) -> Option<(&'a str, &'a str)> {
        self.0.strip_suffix(']')?.rsplit_once(Self::NUMBER_PREFIX)
    }

    /// The name without its number.
    pub fn title(self) -> &'a str {
        self.split_title_and_number().map_or(self.0, |(title, _)| title)
    }

    /// The number, or else the title. It does not change when a tool writes a user or a path into the title.
    pub fn stable_id(self) -> &'a str {
        self.split_title_and_number().map_or(self.0, |(_, number)| number)
    }

    /// The ways in which a model or a `dismiss` may name the rule.
    pub fn aliases(self) -> [&'a str; 3] {
        [self.0, self.stable_id(), self.title()]
    }
}

/// A sensor of the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SensorRef {
    /// An index into [`Model::sensors_with_inspection`](crate::model::Model::sensors_with_inspection).
    Listed(u16),
    /// The graded sensor, which every model has.
    Graded,
}

/// Where an alert's traffic came from.
#[derive(Clone, Debug, PartialEq)]
pub struct AlertSource {
    /// As the log spells it.
    pub name: String,
    /// The node of that name or address, if the model has one.
    pub node: Option<NodeIndex>,
}

/// The common scale to which each tool's severities are mapped, in ascending order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// Routine activity.
    Info,
    /// Minor or policy-related activity.
    Low,
    /// Suspicious activity.
    Medium,
    /// A likely attack; it counts as severe if it persists.
    High,
    /// An attack that counts as severe in a single step.
    Critical,
}

impl Severity {
    /// In ascending order.
    pub const ALL: [Self; 5] = [Self::Info, Self::Low, Self::Medium, Self::High, Self::Critical];

    /// The keyword in logs and model files.
    pub fn name(self) -> &'static str {
        ["info", "low", "medium", "high", "critical"][self as usize]
    }
}

/// The attack stage that an alert reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    /// A scan or probe: weak evidence about its target, and stronger about its source.
    Reconnaissance,
    /// An attempt to compromise the target.
    Exploit,
    /// Something that only a compromised host does, such as command-and-control traffic.
    Compromise,
}

impl Category {
    /// In the order of an attack.
    pub const ALL: [Self; 3] = [Self::Reconnaissance, Self::Exploit, Self::Compromise];

    /// The keyword in logs and model files.
    pub fn name(self) -> &'static str {
        ["reconnaissance", "exploit", "compromise"][self as usize]
    }
}
