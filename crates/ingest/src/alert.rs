//! What a decoder extracts from a line of another tool's log, without reference to a model.

use std::borrow::Cow;

use bagwatch_engine::model::TrafficEnd;

use crate::record::Record;

/// Text that is borrowed from the line unless it had to be unescaped.
pub(crate) type Text<'a> = Cow<'a, str>;

#[expect(clippy::large_enum_variant, reason = "boxing would allocate for each alert")]
pub(crate) enum DecodedLine<'a> {
    Alert(DecodedAlert<'a>),
    /// A valid record that is no alert, such as a flow.
    NonAlert,
    /// A finding about patches or configuration, which is no evidence of an intrusion.
    ComplianceFinding,
    /// An incomplete or corrupt record, with the reason.
    Malformed(&'static str),
}

/// A record, and the inputs of those fields that depend on the stream's state or on the model.
pub(crate) struct DecodedAlert<'a> {
    /// Its `rule` is the rule's title. Its timestamp, `node` and `source` are not set yet.
    pub record: Record<Text<'a>>,
    /// Parsed later, since the year and the date order come from earlier lines.
    pub time: Text<'a>,
    /// The tool's number for the rule, if it has one.
    pub rule_number: Text<'a>,
    /// The severity field's value, if it is on no known scale.
    pub unknown_severity: Option<Box<str>>,
    /// The candidates for `node` and `source`.
    pub subject: AlertSubject<'a>,
}

impl<'a> DecodedAlert<'a> {
    #[inline]
    pub fn new(record: Record<Text<'a>>, time: Text<'a>, rule_number: Text<'a>, subject: AlertSubject<'a>) -> Self {
        Self { record, time, rule_number, unknown_severity: None, subject }
    }
}

pub(crate) enum AlertSubject<'a> {
    /// Activity on a host.
    Machine {
        /// The host's names and addresses, the most stable first.
        names: Vec<Text<'a>>,
        /// The agent's id, which distinguishes hosts of the same name; may be empty.
        agent: Text<'a>,
        /// The address of the remote peer; may be empty.
        remote: Text<'a>,
    },
    Traffic(Traffic<'a>),
}

impl AlertSubject<'_> {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Machine { names, .. } => names.is_empty(),
            Self::Traffic(traffic) => traffic.source.is_empty() && traffic.destination.is_empty(),
        }
    }
}

/// A packet seen on the network. Either address may be empty.
#[derive(Default)]
pub(crate) struct Traffic<'a> {
    pub source: Text<'a>,
    pub destination: Text<'a>,
    /// Whether it goes from the server to the client.
    pub is_reply: bool,
    /// The attacked endpoint, if the rule identifies it.
    pub victim: Option<TrafficEnd>,
}
