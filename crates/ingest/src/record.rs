//! The event record: its fields, their columns and aliases, their parsing and their serialisation.
//!
//! Decoders and sinks pass records on whole, so a pass-through field is declared in this file only.

use std::io::{self, Write};
use std::ops::{Index, IndexMut};

use bagwatch_engine::events::{Category, Severity, TimeBase};
use bagwatch_engine::suggest::find_closest_match;
use bagwatch_engine::time::Micros;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::diagnostics::OccurrenceCount;
use crate::keywords::{self, EventType};
use crate::rejection::{InvalidValue, Rejection};
use crate::text::error::{format_suggestion, quote_text};
use crate::text::table::{is_missing, normalize_column_name};
use crate::text::times::{TimeError, TimeReader, format_instant};

/// A validated event whose names are not yet resolved against a model. `T` is its string type.
///
/// An absent text field is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Record<T> {
    /// The unit of `timestamp` and `since`.
    pub clock: TimeBase,
    /// A step number, or microseconds since 1970.
    pub timestamp: Micros,
    /// The `event` column.
    pub event_type: EventType,
    /// The id, address or host name of the affected node. Empty or `*` in an outage of every node.
    pub node: T,
    /// The id of the sensor; empty for the default one.
    pub sensor: T,
    /// The rule that fired or is dismissed, as a [`RuleName`](bagwatch_engine::events::RuleName).
    pub rule: T,
    /// Set in alerts only.
    pub severity: Option<Severity>,
    /// The name or address from which an alert's traffic came.
    pub source: T,
    /// Set in alerts only.
    pub category: Option<Category>,
    /// The start of the period that a dismissal or an outage covers.
    pub since: Option<Micros>,
    /// The name of the independent run, in a log that has several.
    pub run: T,
}

/// A record that borrows its text. It serialises as an object of bagwatch's JSON Lines, without its `run`.
pub type EventRecord<'a> = Record<&'a str>;

impl<T> Record<T> {
    /// The same record with each text field converted.
    #[inline]
    pub fn map_text<'a, U>(&'a self, convert: impl Fn(&'a T) -> U) -> Record<U> {
        Record {
            clock: self.clock,
            timestamp: self.timestamp,
            event_type: self.event_type,
            node: convert(&self.node),
            sensor: convert(&self.sensor),
            rule: convert(&self.rule),
            severity: self.severity,
            source: convert(&self.source),
            category: self.category,
            since: self.since,
            run: convert(&self.run),
        }
    }
}

impl<'a> EventRecord<'a> {
    /// A record with only the required fields.
    #[inline]
    pub fn new(clock: TimeBase, timestamp: Micros, event_type: EventType, node: &'a str) -> Self {
        Self { clock, timestamp, event_type, node, ..Self::default() }
    }

    /// Writes the record as one line of bagwatch's JSON Lines.
    pub fn write_json_line(&self, mut out: impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut out, self)?;
        out.write_all(b"\n")
    }
}

impl Serialize for EventRecord<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        let write_timestamp = |object: &mut S::SerializeMap, column: Column, timestamp: Micros| match self.clock {
            TimeBase::Steps => object.serialize_entry(column.name(), &timestamp),
            TimeBase::Time => object.serialize_entry(column.name(), &format_instant(timestamp)),
        };
        write_timestamp(&mut object, Column::from_clock(self.clock), self.timestamp)?;
        object.serialize_entry(Column::Node.name(), self.node)?;
        let text_fields = [
            (Column::Event, self.event_type.name()),
            (Column::Sensor, self.sensor),
            (Column::Rule, self.rule),
            (Column::Severity, self.severity.map_or("", Severity::name)),
            (Column::Source, self.source),
            (Column::Category, self.category.map_or("", Category::name)),
        ];
        for (column, text) in text_fields.into_iter().filter(|(_, text)| !text.is_empty()) {
            object.serialize_entry(column.name(), text)?;
        }
        if let Some(since) = self.since {
            write_timestamp(&mut object, Column::Since, since)?;
        }
        object.end()
    }
}

/// A column of bagwatch's CSV, or a key of its JSON Lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Column {
    Step,
    Time,
    Node,
    Event,
    Sensor,
    Rule,
    Severity,
    Source,
    Category,
    Since,
    Run,
}

/// In the order of [`Column`]: each column's name, then its aliases by precedence, all normalised.
const COLUMN_NAMES: &[(Column, &[&str])] = &[
    (Column::Step, &["step", "timestep"]),
    (Column::Time, &["time", "timestamp", "datetime", "eventtime", "timeutc", "timestamputc", "ts", "date"]),
    (Column::Node, &["node", "nodeid", "host", "hostname", "asset", "computer"]),
    (Column::Event, &["event", "eventtype"]),
    (Column::Sensor, &["sensor", "sensorid"]),
    (Column::Rule, &["rule", "rulename", "signature", "ruleid"]),
    (Column::Severity, &["severity"]),
    (Column::Source, &["source", "sourceip", "srcip", "src"]),
    (Column::Category, &["category"]),
    (Column::Since, &["since"]),
    (Column::Run, &["run"]),
];

/// The name of each column of bagwatch's own formats, without aliases.
pub fn list_column_names() -> impl Iterator<Item = &'static str> {
    COLUMN_NAMES.iter().map(|(column, _)| column.name())
}

impl Column {
    pub fn name(self) -> &'static str {
        COLUMN_NAMES[self as usize].1[0]
    }

    pub fn from_clock(clock: TimeBase) -> Self {
        if clock == TimeBase::Time { Self::Time } else { Self::Step }
    }

    /// The column with this name or alias, and the alias's rank. A lower rank takes precedence.
    pub fn find_by_name(name: &str) -> Option<(Self, usize)> {
        let key = normalize_column_name(name);
        COLUMN_NAMES.iter().find_map(|(column, names)| Some((*column, names.iter().position(|name| *name == key)?)))
    }

    /// The column of which the unknown `name` may be a misspelling.
    pub fn find_similar(name: &str) -> Option<Self> {
        let key = normalize_column_name(name);
        if matches!(key.as_str(), "action" | "type" | "kind") {
            return Some(Self::Event);
        }
        let closest_name = find_closest_match(&key, COLUMN_NAMES.iter().map(|(_, names)| names[0]))?;
        Some(Self::find_by_name(closest_name)?.0)
    }

    /// The warning for a file that has the unknown `name` and lacks this column.
    pub fn format_typo_warning(self, name: &str) -> String {
        format!("the column {} is ignored; rename it if you meant `{}`", quote_text(name), self.name())
    }

    #[cold]
    pub fn reject_value(self, message: impl Into<String>, help: impl Into<String>) -> Rejection {
        let (column_index, message, help) = (self as usize, message.into(), help.into());
        Rejection::InvalidValue(Box::new(InvalidValue { column_index, message, help, may_be_truncated: false }))
    }

    #[cold]
    pub fn reject_keyword(self, keyword: &str, choices: &[&str]) -> Rejection {
        let mut help = format_suggestion(keyword, choices);
        if self == Self::Severity && keyword.parse::<f64>().is_ok() {
            help += "; a number is ambiguous, since 1 is the worst in some tools and the mildest in others";
        }
        self.reject_value(format!("unknown {} {}", self.name(), quote_text(keyword)), help)
            .with_may_be_truncated(choices.iter().any(|choice| choice.starts_with(keyword)))
    }

    #[cold]
    pub fn reject_time(self, text: &str, error: TimeError) -> Rejection {
        self.reject_value(format!("{} {}", quote_text(text), error.message()), error.help())
            .with_may_be_truncated(matches!(error, TimeError::InvalidFormat | TimeError::EpochOutOfRange))
    }
}

/// The rejection of a timestamp under a model without a step length. `help_suffix` ends the help text.
#[cold]
pub(crate) fn reject_without_step_length(help_suffix: &str) -> Rejection {
    let help = format!("add a step length to the model, such as `step: 5m`{help_suffix}");
    Column::Time.reject_value("the log has times, but the model does not say how long a step is", help)
}

/// One value per column.
#[derive(Clone, Copy, Default)]
pub(crate) struct PerColumn<T>(pub [T; COLUMN_NAMES.len()]);

/// The trimmed text of each column of one row. Absent values are empty.
pub(crate) type RawRecord<'a> = PerColumn<&'a str>;

impl<'a> RawRecord<'a> {
    /// The text of `column`, unless it is a missing-value marker.
    #[inline(always)]
    fn get_value(&self, column: Column) -> Option<&'a str> {
        (!is_missing(self[column])).then_some(self[column])
    }
}

impl<T> Index<Column> for PerColumn<T> {
    type Output = T;

    fn index(&self, column: Column) -> &T {
        &self.0[column as usize]
    }
}

impl<T> IndexMut<Column> for PerColumn<T> {
    fn index_mut(&mut self, column: Column) -> &mut T {
        &mut self.0[column as usize]
    }
}

/// Parses the rows of one log in bagwatch's own columns.
pub(crate) struct RecordParser {
    pub time_reader: TimeReader,
    /// False if the model has no step length.
    pub accepts_timestamps: bool,
    pub unknown_categories: OccurrenceCount,
}

impl RecordParser {
    #[inline]
    pub fn parse_record<'r>(&mut self, raw: &RawRecord<'r>) -> Result<EventRecord<'r>, Rejection> {
        let event_type = keywords::parse_event_type(raw[Column::Event]);
        if raw[Column::Node].is_empty() && event_type != Some(EventType::Outage) {
            return Err(Rejection::Malformed("no node"));
        }
        let clock = self.select_clock(raw)?;
        let timestamp = self.parse_timestamp(clock, raw, Column::from_clock(clock));
        let Some(event_type) = event_type.or_else(|| is_missing(raw[Column::Event]).then_some(EventType::Alert)) else {
            return Err(match timestamp {
                Ok(_) => Column::Event.reject_keyword(raw[Column::Event], &EventType::ALL.map(EventType::name)),
                // Two invalid values indicate unrelated text with the same number of delimiters.
                Err(_) => Rejection::Malformed("not an event"),
            });
        };
        let mut record = EventRecord::new(clock, timestamp?, event_type, raw[Column::Node]);
        record.sensor = raw[Column::Sensor];
        record.run = raw[Column::Run];
        record.rule = raw.get_value(Column::Rule).unwrap_or_default();
        match event_type {
            EventType::Alert => {
                record.severity = raw.get_value(Column::Severity).map(parse_severity).transpose()?;
                record.category = raw.get_value(Column::Category).and_then(|keyword| self.parse_category(keyword));
                record.source = raw.get_value(Column::Source).unwrap_or_default();
            }
            EventType::Dismiss | EventType::Outage if raw.get_value(Column::Since).is_some() => {
                record.since = Some(self.parse_timestamp(clock, raw, Column::Since)?);
                if record.since > Some(record.timestamp) {
                    let help = "`since` is the start of the period and the row's own step or time is its end";
                    return Err(Column::Since.reject_value("`since` is later than the row itself", help));
                }
            }
            _ => {}
        }
        Ok(record)
    }

    /// In a row with both a step and a time, the time takes precedence if the model has a step length.
    #[inline]
    fn select_clock(&self, raw: &RawRecord) -> Result<TimeBase, Rejection> {
        match (!raw[Column::Step].is_empty(), !raw[Column::Time].is_empty()) {
            (_, true) if self.accepts_timestamps => Ok(TimeBase::Time),
            (true, _) => Ok(TimeBase::Steps),
            (false, false) => Err(Rejection::Malformed("no step or time")),
            (false, true) => Err(reject_without_step_length(", or call the column `step` if it counts steps")),
        }
    }

    #[inline(always)]
    fn parse_timestamp(&mut self, clock: TimeBase, raw: &RawRecord, column: Column) -> Result<Micros, Rejection> {
        let text = raw[column];
        match clock {
            TimeBase::Steps => keywords::parse_step(text).ok_or_else(|| {
                column.reject_value(format!("{} is not a step", quote_text(text)), keywords::select_step_help(text))
            }),
            TimeBase::Time => self.time_reader.read(text).map_err(|error| column.reject_time(text, error)),
        }
    }

    /// Many exports have a `category` column with other values, so an unknown one is only counted.
    #[inline]
    fn parse_category(&mut self, keyword: &str) -> Option<Category> {
        let category = keywords::parse_category(keyword);
        if category.is_none() {
            self.unknown_categories.add(keyword);
        }
        category
    }
}

#[inline]
fn parse_severity(keyword: &str) -> Result<Severity, Rejection> {
    let severity = keywords::parse_severity(keyword);
    severity.ok_or_else(|| Column::Severity.reject_keyword(keyword, &Severity::ALL.map(Severity::name)))
}
