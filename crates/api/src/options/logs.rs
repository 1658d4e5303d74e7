//! The options that control how logs are decoded, and where their timeline ends.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use bagwatch_engine::detection::{Timeline, TimelineEnd, TimelineOptions};
use bagwatch_engine::events::{EventLog, TimeBase};
use bagwatch_engine::model::Model;
use bagwatch_engine::time::Micros;
use bagwatch_engine::truth::GroundTruth;
use bagwatch_formats::truth;
use bagwatch_ingest::text::times::{DateOrder, TimeReader, TimeZone};
use bagwatch_ingest::{InputFormat, Mapping, ReadOptions};

use super::validation::{OptionLabel, check_conflicts, check_range, label_flag, label_option};
use crate::{Context, Error, FileRole, Result, Source};

/// How logs are decoded.
#[derive(Clone, Default)]
pub struct LogFormatOptions {
    /// The format of every log. `None` detects it for each log.
    pub input_format: Option<InputFormat>,
    /// The zone of timestamps without an offset. `None` means UTC.
    pub timezone: Option<TimeZone>,
    /// How to read an ambiguous date such as 01/02/2024.
    pub date_order: Option<DateOrder>,
    /// The year in which a log without years starts, from 1970 to 9000. `None` means the latest that is in the past.
    pub year: Option<i16>,
    /// Files that map the fields of another tool's CSV or JSON Lines.
    pub mapping: Vec<PathBuf>,
}

impl LogFormatOptions {
    pub(crate) fn validate(&self) -> Result<()> {
        check_range("--year", self.year, 1970..=9000)
    }

    /// Validates the options and reads the mapping files. A mapping may be a pipe, so call this once for each job.
    pub fn load_read_options(&self) -> Result<ReadOptions> {
        self.validate()?;
        let Self { input_format, date_order, year, .. } = *self;
        let mappings = self.mapping.iter().map(|path| Ok(Mapping::read(path)?)).collect::<Result<_>>()?;
        Ok(ReadOptions { input_format, zone: self.timezone.clone(), date_order, year, mappings })
    }
}

/// How logs are decoded, and where their timeline ends. By default it ends with the last record.
#[derive(Clone, Default)]
pub struct LogOptions {
    /// How the logs are decoded.
    pub format: LogFormatOptions,
    /// The last step. Later events are excluded, and silence counts as evidence up to it.
    pub steps: Option<u64>,
    /// A timestamp, or `now`, that lies in the last step. Conflicts with `steps`.
    pub until: Option<String>,
    /// Accepts a gap of a year or more between records.
    pub allow_gaps: bool,
}

impl LogOptions {
    pub(crate) fn validate(&self) -> Result<()> {
        self.format.validate()?;
        check_conflicts(label_option("--until", self.until.as_ref()), [label_option("--steps", self.steps)])
    }

    pub(crate) fn label_first_option(&self) -> OptionLabel {
        label_option("--input-format", self.format.input_format)
            .or(label_flag("--timezone", self.format.timezone.is_some()))
            .or(label_flag("--date-order", self.format.date_order.is_some()))
            .or(label_option("--year", self.format.year))
            .or(label_option("--mapping", self.format.mapping.first().map(|path| path.display())))
            .or(label_option("--steps", self.steps))
            .or(label_option("--until", self.until.as_ref()))
            .or(label_flag("--allow-gaps", self.allow_gaps))
    }

    /// Returns the merged log, and the options that decoded it.
    pub(crate) fn read_logs(
        &self,
        sources: &[Source],
        model: &Model,
        context: &mut Context,
    ) -> Result<(EventLog, ReadOptions)> {
        self.format.mapping.iter().for_each(|path| context.provenance.add_file(FileRole::Mapping, path));
        let options = self.format.load_read_options()?;
        let mut inputs = sources.iter().map(|source| context.open_input(FileRole::Log, source));
        let (log, diagnostics) = bagwatch_ingest::read_inputs(&mut inputs, model, &options)?;
        context.add_warnings(diagnostics.format_messages());
        Ok((log, options))
    }

    /// Reads the logs and the optional ground truth, and divides the events into steps.
    pub(crate) fn load_timeline(
        &self,
        sources: &[Source],
        truth: Option<&Source>,
        model: &Model,
        context: &mut Context,
    ) -> Result<(Timeline, Option<GroundTruth>)> {
        let mut options = self.resolve_timeline_options()?;
        let (mut log, read_options) = self.read_logs(sources, model, context)?;
        let read_truth =
            |source| truth::read_input(context.open_input(FileRole::Truth, source)?, model, &log, &read_options);
        let truth = truth.map(read_truth).transpose()?;
        if let Some(truth) = &truth {
            // The truth may cover runs and final steps that have no events.
            log.runs.clone_from(&truth.runs);
            let truth_steps = truth.compromised.iter().map(|row| row.step);
            let last_step = truth_steps.chain(log.events.iter().map(|event| event.timestamp)).max();
            if let (TimelineEnd::LastRecord, TimeBase::Steps, Some(step)) = (options.end, log.time_base, last_step) {
                options.end = TimelineEnd::Step(step as u64);
            }
        }
        let timeline = Timeline::new(model, log, options)?;
        context.add_warnings(timeline.excluded_counts.format_warnings());
        Ok((timeline, truth))
    }

    pub(crate) fn resolve_timeline_options(&self) -> Result<TimelineOptions> {
        let end = match (self.steps, &self.until) {
            (Some(steps), _) => TimelineEnd::Step(steps),
            (None, Some(text)) => TimelineEnd::Time(self.parse_until(text)?),
            (None, None) => TimelineEnd::LastRecord,
        };
        Ok(TimelineOptions { end, allow_gaps: self.allow_gaps })
    }

    fn parse_until(&self, text: &str) -> Result<Micros> {
        if text == "now" {
            return Ok(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as Micros);
        }
        TimeReader::new(self.format.timezone.clone(), self.format.date_order).read(text).map_err(|error| {
            let problem = format!("--until: `{text}` {}", error.message());
            Error::invalid_option(problem, "write a time such as 2026-03-04T12:00:00Z, or `now`")
        })
    }
}
