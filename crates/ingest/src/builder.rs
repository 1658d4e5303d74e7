//! Builds events from records by resolving their names against a model.

use bagwatch_engine::aggregation::EventAggregator;
use bagwatch_engine::events::{Alert, AlertSource, Event, EventKind, EventLog, SensorRef, SourceLocation, TimeBase};
use bagwatch_engine::interner::Interner;
use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::time::Micros;

use crate::alert::AlertSubject;
use crate::attribution::attribute_alert;
use crate::decoders::mapping::Mapping;
use crate::diagnostics::{FileDiagnostics, OccurrenceCount, ReadDiagnostics};
use crate::keywords::EventType;
use crate::name_resolver::{HostResolver, LookupScope, SensorResolver};
use crate::processor::RecordSink;
use crate::record::{Column, EventRecord};
use crate::rejection::Rejection;
use crate::text::error::quote_text;
use crate::text::table::{find_encoding_help, is_missing};
use crate::{InputError, NameIndex};

/// Attributes other tools' alerts to the nodes of a model, and passes every record to `handler`.
pub(crate) struct ModelSink<'a, F> {
    pub builder: EventLogBuilder<'a>,
    handler: F,
}

impl<'a, F> ModelSink<'a, F>
where
    F: FnMut(&mut EventLogBuilder<'a>, &EventRecord, SourceLocation) -> Result<(), Rejection>,
{
    pub fn new(model: &'a Model, index: &NameIndex, handler: F) -> Self {
        Self { builder: EventLogBuilder::new(model, index), handler }
    }
}

impl<'a, F> RecordSink for ModelSink<'a, F>
where
    F: FnMut(&mut EventLogBuilder<'a>, &EventRecord, SourceLocation) -> Result<(), Rejection>,
{
    fn accepts_timestamps(&self) -> bool {
        self.builder.model.step.is_some()
    }

    fn handle_record(
        &mut self,
        record: &EventRecord,
        subject: Option<&AlertSubject>,
        location: SourceLocation,
    ) -> Result<(), Rejection> {
        let record = match subject {
            Some(subject) => &attribute_alert(*record, subject, self.builder.model, &mut self.builder.hosts),
            None => record,
        };
        (self.handler)(&mut self.builder, record, location)
    }
}

pub(crate) struct EventLogBuilder<'a> {
    model: &'a Model,
    hosts: HostResolver<'a>,
    sensors: SensorResolver,
    rules: Interner,
    runs: Interner,
    /// The first record's clock, and whether it names a run. All others must agree.
    schema: Option<(TimeBase, bool)>,
    events: EventAggregator<'a>,
    unlisted_sensors: OccurrenceCount,
}

impl<'a> EventLogBuilder<'a> {
    pub fn new(model: &'a Model, index: &NameIndex) -> Self {
        Self {
            model,
            hosts: HostResolver::new(model, index),
            sensors: SensorResolver::new(model),
            rules: Interner::default(),
            runs: Interner::default(),
            schema: None,
            events: EventAggregator::new(model),
            unlisted_sensors: OccurrenceCount::default(),
        }
    }

    #[inline]
    pub fn push(&mut self, record: &EventRecord, location: SourceLocation) -> Result<(), Rejection> {
        let schema = (record.clock, !record.run.is_empty());
        if let Some((first_clock, _)) = self.schema.filter(|&first_schema| first_schema != schema) {
            return Err(reject_schema_change(first_clock, record.clock));
        }
        let kind = self.resolve_record(record)?.1;
        let run = if record.run.is_empty() { 0 } else { self.runs.intern(record.run) };
        let event = Event { timestamp: record.timestamp, run, kind, location };
        self.schema = Some(schema);
        self.events.set_time_base(record.clock);
        if record.source.is_empty() {
            self.events.push(event);
        } else {
            let is_node = || self.hosts.find(record.source, LookupScope::Node).is_some();
            self.events.push_with_source(event, record.rule, record.source, is_node);
        }
        Ok(())
    }

    /// The record's node and event, without an alert's source.
    #[inline]
    pub fn resolve_record(&mut self, record: &EventRecord) -> Result<(Option<NodeIndex>, EventKind), Rejection> {
        let name = record.node;
        let scope = if record.event_type == EventType::Reimage { LookupScope::Host } else { LookupScope::Node };
        if let Some(node) = self.hosts.find(name, scope) {
            return Ok((Some(node), self.build_event_kind(node, record)?));
        }
        let is_wildcard = || is_missing(name) || name == "*" || name.eq_ignore_ascii_case("all");
        if record.event_type == EventType::Outage && is_wildcard() {
            return Ok((None, self.build_outage(None, record)?));
        }
        let mut model_names = self.model.nodes.iter().flat_map(|node| node.addresses.iter().chain([&node.id]));
        if let Some(help) = find_encoding_help(name).filter(|_| model_names.any(|name| !name.is_ascii())) {
            return Err(Column::Node.reject_value(format!("{} is not readable", quote_text(name)), help));
        }
        self.hosts.record_unmatched(name);
        Ok((None, EventKind::Unmatched))
    }

    #[inline]
    fn build_event_kind(&mut self, node: NodeIndex, record: &EventRecord) -> Result<EventKind, Rejection> {
        Ok(match record.event_type {
            EventType::Alert => {
                let EventRecord { severity, category, .. } = *record;
                let (sensor, rule) = (self.resolve_sensor(record)?, self.intern_rule(record));
                EventKind::Alert(Alert { node, sensor, rule, severity, category, source: None, repeat_count: 0 })
            }
            EventType::Clear => EventKind::Clear { node, sensor: self.resolve_sensor(record)? },
            EventType::Reimage => EventKind::Reimage { node },
            EventType::Confirmed => EventKind::Confirmed { node },
            EventType::Dismiss => {
                EventKind::Dismiss { node, rule: self.intern_rule(record), since: record.since.unwrap_or(Micros::MIN) }
            }
            EventType::Outage => self.build_outage(Some(node), record)?,
        })
    }

    fn build_outage(&mut self, node: Option<NodeIndex>, record: &EventRecord) -> Result<EventKind, Rejection> {
        let since = record.since.ok_or_else(|| {
            let help = "put its start in a `since` column; the row's own step or time is its end";
            Column::Event.reject_value("this outage does not say when it began", help)
        })?;
        Ok(EventKind::Outage { node, sensor: self.resolve_sensor(record)?, since })
    }

    #[inline]
    fn intern_rule(&mut self, record: &EventRecord) -> Option<u32> {
        (!record.rule.is_empty()).then(|| self.rules.intern(record.rule))
    }

    #[inline]
    fn resolve_sensor(&mut self, record: &EventRecord) -> Result<Option<SensorRef>, Rejection> {
        let (name, is_clear) = (record.sensor, record.event_type == EventType::Clear);
        if name.is_empty() {
            return Ok(None);
        }
        match self.sensors.find(name) {
            Some(SensorRef::Graded) if is_clear => Err(Column::Sensor.reject_value(
                "the graded sensor takes no `clear`: its silence already counts",
                "leave `sensor` empty or write `inspection`; to take back an alert, use `dismiss`",
            )),
            None if is_missing(name) => Ok(None),
            // A model that lists no sensor sends every alert to the graded one, whatever raised it.
            None if self.model.sensors.is_empty() && !is_clear => {
                self.unlisted_sensors.add(name);
                Ok(Some(SensorRef::Graded))
            }
            None => Err(Column::Sensor.reject_keyword(name, &self.sensors.list_ids())),
            found => Ok(found),
        }
    }

    /// Warns about each of `mappings` that matched none of `files`.
    pub fn build_diagnostics(&self, files: Vec<FileDiagnostics>, mappings: &[Mapping]) -> ReadDiagnostics {
        let mut warnings = Vec::new();
        if let Some((example, count)) = self.unlisted_sensors.describe("row") {
            warnings.push(format!(
                "the model lists no sensor, so the graded sensor takes {count} from sensors such as {example}"
            ));
        }
        for name in mappings.iter().map(Mapping::name) {
            if files.iter().all(|file| file.format.as_deref() != Some(name)) {
                warnings.push(format!("no log has the fields that the mapping {name} needs"));
            }
        }
        let unknown_hosts = self.hosts.list_unknown_hosts();
        ReadDiagnostics { files, unknown_hosts, overflow_row_count: self.hosts.overflow_row_count, warnings }
    }

    /// Fails if the log has rows about hosts, and none is in the model.
    pub fn finish(
        self,
        files: Vec<FileDiagnostics>,
        mappings: &[Mapping],
    ) -> Result<(EventLog, ReadDiagnostics), InputError> {
        let diagnostics = self.build_diagnostics(files, mappings);
        let log = self.into_log(diagnostics.files.iter().map(|file| file.name.clone()).collect());
        let has_no_node =
            |event: &Event| matches!(event.kind, EventKind::Unmatched | EventKind::Outage { node: None, .. });
        if log.events.iter().all(has_no_node)
            && let Some(Event { location, .. }) = log.events.iter().find(|event| event.kind == EventKind::Unmatched)
        {
            let message = format!("no host in the log is in the model: {}", diagnostics.format_unknown_hosts());
            let help =
                "add the names that the log uses to the nodes' `addresses`, or check that this is the right model";
            let error = InputError::new(&log.files[location.file_index as usize], message);
            return Err(error.with_line(location.line as usize).with_help(help));
        }
        Ok((log, diagnostics))
    }

    pub fn into_log(mut self, files: Vec<String>) -> EventLog {
        let (events, sources) = self.events.finish();
        let make_source = |name: String| AlertSource { node: self.hosts.find(&name, LookupScope::Node), name };
        EventLog {
            time_base: self.schema.map(|(clock, _)| clock).unwrap_or_default(),
            events,
            rules: self.rules.names,
            sources: sources.into_iter().map(make_source).collect(),
            runs: self.runs.names,
            files,
        }
    }
}

#[cold]
fn reject_schema_change(first_clock: TimeBase, clock: TimeBase) -> Rejection {
    if clock == first_clock {
        let help = "fill in `run` on every row of every file, or on none";
        return Column::Run.reject_value("only some rows name a run", help);
    }
    let column = Column::from_clock(clock);
    let message = format!("this row has a {}, but earlier rows do not", column.name());
    column.reject_value(message, "give every row of every file a `time`, or every row a `step`")
}
