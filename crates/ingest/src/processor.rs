//! Validates what a decoder extracts, passes the records to a sink, and collects the diagnostics of one input.

use std::ops::Range;

use bagwatch_engine::events::{Category, RuleName, SourceLocation, TimeBase};
use serde::{Deserialize, Serialize};

use crate::InputError;
use crate::alert::{AlertSubject, DecodedAlert, DecodedLine};
use crate::diagnostics::{FileDiagnostics, MAX_LISTED_SKIPPED_LINES, OccurrenceCount, SkippedLine};
use crate::record::{Column, EventRecord, RawRecord, RecordParser, reject_without_step_length};
use crate::rejection::{InvalidValue, Rejection};
use crate::text::error::format_count;
use crate::text::times::{DateOrder, TimeError, TimeReader, YearResolver};

/// How many skipped lines are kept when invalid values are skipped too, and how many bytes of each.
const MAX_STORED_SKIPPED_LINES: usize = 1000;
const MAX_STORED_LINE_BYTES: usize = 4096;

/// The consumer of a log's records.
pub(crate) trait RecordSink {
    /// False if there is no step length with which to convert timestamps to steps.
    fn accepts_timestamps(&self) -> bool;

    /// Another tool's alert comes with a `subject`, in place of the record's `node` and `source`.
    fn handle_record(
        &mut self,
        record: &EventRecord,
        subject: Option<&AlertSubject>,
        location: SourceLocation,
    ) -> Result<(), Rejection>;
}

/// What the earlier lines of a stream determine about the later ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FormatState {
    /// The detected decoder: an [`InputFormat`](crate::InputFormat)'s name, or `mapping:INDEX:NAME`.
    pub name: Option<String>,
    /// The CSV header, or Zeek's latest `#fields` line.
    pub header: Option<String>,
    /// Whether a CSV row has omitted its last cells. If so, a short last row is not taken to be truncated.
    pub has_short_rows: bool,
    /// The order of day and month that an unambiguous date has shown.
    pub date_order: Option<DateOrder>,
    /// The year and month given to the latest timestamp that had no year.
    pub year_month: Option<(i16, i8)>,
}

pub(crate) struct RecordProcessor<'a> {
    sink: &'a mut dyn RecordSink,
    /// The input's index in the log.
    pub file_index: u32,
    /// Whether a row with an invalid value is skipped instead of failing the input.
    pub continues_on_error: bool,
    pub state: FormatState,
    pub diagnostics: FileDiagnostics,
    parser: RecordParser,
    year_resolver: YearResolver,
    unknown_severities: OccurrenceCount,
    hostless_alert_count: usize,
    compliance_finding_count: usize,
    /// Reused, so that no alert allocates for its rule's name.
    rule_name: String,
}

impl<'a> RecordProcessor<'a> {
    /// Continues from `state`. `year` is that of the first timestamp without one.
    pub fn new(
        sink: &'a mut dyn RecordSink,
        state: FormatState,
        mut time_reader: TimeReader,
        year: Option<i16>,
    ) -> Self {
        time_reader.inferred_order = state.date_order;
        let accepts_timestamps = sink.accepts_timestamps();
        Self {
            sink,
            file_index: 0,
            continues_on_error: false,
            diagnostics: FileDiagnostics::default(),
            parser: RecordParser { time_reader, accepts_timestamps, unknown_categories: OccurrenceCount::default() },
            year_resolver: YearResolver { configured_year: year, assumed_year: None, previous: state.year_month },
            state,
            unknown_severities: OccurrenceCount::default(),
            hostless_alert_count: 0,
            compliance_finding_count: 0,
            rule_name: String::new(),
        }
    }

    /// Processes a row in bagwatch's own columns.
    #[inline]
    pub fn process_record(&mut self, raw: &RawRecord, line: usize) -> Result<(), Rejection> {
        let record = self.parser.parse_record(raw)?;
        self.sink.handle_record(&record, None, self.make_location(line))?;
        self.diagnostics.row_count += 1;
        Ok(())
    }

    /// Processes a record of another tool's log, which was decoded from `text`.
    pub fn process_decoded_line(&mut self, decoded: &DecodedLine, line: usize, text: &str) -> Result<(), InputError> {
        match decoded {
            DecodedLine::NonAlert => self.diagnostics.non_alert_line_count += 1,
            DecodedLine::ComplianceFinding => self.compliance_finding_count += 1,
            DecodedLine::Malformed(reason) => self.skip_line(line, text, reason),
            DecodedLine::Alert(alert) if alert.subject.is_empty() => self.hostless_alert_count += 1,
            DecodedLine::Alert(alert) => match self.process_alert(alert, line) {
                Ok(()) => self.diagnostics.row_count += 1,
                Err(Rejection::Malformed(reason)) => self.skip_line(line, text, reason),
                Err(Rejection::InvalidValue(invalid_value)) => {
                    let start = text.find(&*alert.time).unwrap_or(0);
                    return self.reject_line(&invalid_value, line, text, start..start + alert.time.len());
                }
            },
        }
        Ok(())
    }

    fn process_alert(&mut self, alert: &DecodedAlert, line: usize) -> Result<(), Rejection> {
        if !self.parser.accepts_timestamps {
            return Err(reject_without_step_length(""));
        }
        if let Some(keyword) = &alert.unknown_severity {
            self.unknown_severities.add(keyword);
        }
        let time = self.year_resolver.add_missing_year(&alert.time);
        let timestamp = self.parser.time_reader.read(&time).map_err(|error| match error {
            TimeError::InvalidFormat | TimeError::EpochOutOfRange => Rejection::Malformed("no readable time"),
            _ => Column::Time.reject_time(&time, error),
        })?;
        RuleName::format_into(&mut self.rule_name, &alert.record.rule, &alert.rule_number);
        let record = alert.record.map_text(|text| &**text);
        let record = EventRecord { clock: TimeBase::Time, timestamp, rule: &self.rule_name, ..record };
        self.sink.handle_record(&record, Some(&alert.subject), self.make_location(line))
    }

    fn make_location(&self, line: usize) -> SourceLocation {
        SourceLocation { file_index: self.file_index, line: line.try_into().unwrap_or(u32::MAX) }
    }

    /// Counts a malformed line.
    pub fn skip_line(&mut self, line: usize, text: &str, reason: &str) {
        let max_count = if self.continues_on_error { MAX_STORED_SKIPPED_LINES } else { MAX_LISTED_SKIPPED_LINES };
        if self.diagnostics.first_skipped_lines.len() < max_count {
            let text = text[..text.floor_char_boundary(MAX_STORED_LINE_BYTES)].to_owned();
            self.diagnostics.first_skipped_lines.push(SkippedLine { line, reason: reason.to_owned(), text });
        }
        self.diagnostics.skipped_line_count += 1;
    }

    /// Fails with an error at `span` of `text`, or skips the line if [`Self::continues_on_error`] is set.
    pub fn reject_line(
        &mut self,
        value: &InvalidValue,
        line: usize,
        text: &str,
        span: Range<usize>,
    ) -> Result<(), InputError> {
        let error = InputError::new(&self.diagnostics.name, &value.message).with_help(&value.help);
        if !self.continues_on_error {
            return Err(error.with_excerpt(text, line, span).with_label("here"));
        }
        self.skip_line(line, text, &error.format_summary());
        Ok(())
    }

    /// Fails if most lines were malformed, unless [`Self::continues_on_error`] is set.
    pub fn finish(mut self) -> Result<(FileDiagnostics, FormatState), InputError> {
        let FileDiagnostics { name, format, row_count, skipped_line_count, first_skipped_lines, .. } =
            &self.diagnostics;
        let valid_count = row_count + self.list_ignored_counts().iter().map(|(count, ..)| count).sum::<usize>();
        if *skipped_line_count > valid_count && !self.continues_on_error {
            let help = match format {
                Some(format) => {
                    &format!("its first lines look like {format}; check that it is whole, and holds one format only")
                }
                None => {
                    "a log is CSV with a header, or one JSON object per line, and each row has a `step` or `time` \
                     and a `node`; name other fields with `--mapping`"
                }
            };
            let line_count = format_count(skipped_line_count + valid_count, "line");
            let SkippedLine { line, reason, text } = &first_skipped_lines[0];
            let message = format!("most of the log is unreadable: {skipped_line_count} of {line_count}");
            let error = InputError::new(name, message).with_excerpt(text, *line, 0..text.len());
            return Err(error.with_label(reason).with_help(help));
        }
        self.diagnostics.warnings.extend(self.collect_warnings());
        self.state.date_order = self.parser.time_reader.inferred_order;
        self.state.year_month = self.year_resolver.previous;
        Ok((self.diagnostics, self.state))
    }

    /// The count, noun and description of each kind of valid record that gave no event.
    fn list_ignored_counts(&self) -> [(usize, &str, &str); 3] {
        [
            (self.diagnostics.non_alert_line_count, "line", "with no alert"),
            (self.hostless_alert_count, "alert", "with no host"),
            (self.compliance_finding_count, "finding", "about patches or configuration"),
        ]
    }

    fn collect_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let RecordParser { time_reader, unknown_categories, .. } = &self.parser;
        if let Some(format) = &self.diagnostics.format {
            let mut message = format!("read {} from {format}", format_count(self.diagnostics.row_count, "alert"));
            for (count, noun, reason) in self.list_ignored_counts().into_iter().filter(|(count, ..)| *count > 0) {
                message += &format!("; passed over {} {reason}", format_count(count, noun));
            }
            warnings.push(message);
        }
        if let Some(year) = self.year_resolver.assumed_year {
            let help = "pass `--year` for another";
            warnings.push(format!("the times have no year, so the log is taken to start in {year}; {help}"));
        }
        if time_reader.zoneless_count > 0 {
            let count = format_count(time_reader.zoneless_count, "time");
            warnings.push(match time_reader.zone.as_ref().map(|zone| zone.iana_name()) {
                None => format!("read {count} with no zone as UTC; pass `--timezone` for another zone"),
                Some(name) => format!("read {count} with no zone in {}", name.unwrap_or("the given zone")),
            });
        }
        if time_reader.dst_transition_count > 0 {
            let count = format_count(time_reader.dst_transition_count, "time");
            warnings.push(format!("{count} occurred in a change of the clocks and may be an hour off"));
        }
        if let Some((example, count)) = unknown_categories.describe("row") {
            let names = Category::ALL.map(Category::name).join(", ");
            warnings.push(format!("ignored the category of {count}, such as {example}; the known ones are {names}"));
        }
        if let Some((example, count)) = self.unknown_severities.describe("alert") {
            warnings.push(format!("ignored the severity of {count}, such as {example}; give the mapping a `scale`"));
        }
        if self.diagnostics.row_count == 0 && self.diagnostics.format.is_none() {
            warnings.push("the file holds no events".to_owned());
        }
        warnings
    }
}
