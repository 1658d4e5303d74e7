//! The stream decoder, which serves files, pipes, posted batches and followed logs.

use serde::{Deserialize, Serialize};

use crate::InputError;
use crate::diagnostics::FileDiagnostics;
use crate::format_detection::{Layout, NamedDecoder, detect_format, resume_format};
use crate::options::ReadOptions;
use crate::processor::{FormatState, RecordProcessor, RecordSink};
use crate::text::input::{FramingState, Input, LineReader, MAX_STREAM_LINE_BYTES, PieceEnd, count_line_breaks};
use crate::text::times::TimeReader;

/// All that the decoder needs to continue a stream with its next piece. The default is the start of a stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StreamState {
    /// The line number, and the bytes that are not decoded yet.
    pub framing: FramingState,
    /// The format, and what earlier lines determine about later ones.
    pub format: FormatState,
}

/// Which faults in the text fail an input. Malformed lines are always skipped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ErrorPolicy {
    /// Any other fault, or a majority of malformed lines.
    Strict,
    /// Only an unknown format, an invalid header or an overlong line.
    SkipInvalidValues,
    /// None, since a followed log must continue.
    SkipAll,
}

pub(crate) struct StreamDecoder<'a> {
    pub options: &'a ReadOptions,
    pub error_policy: ErrorPolicy,
    pub sink: &'a mut dyn RecordSink,
}

impl StreamDecoder<'_> {
    /// Decodes each input as a whole stream.
    pub fn decode_inputs<'i>(
        mut self,
        inputs: impl IntoIterator<Item = Result<Input<'i>, InputError>>,
    ) -> Result<Vec<FileDiagnostics>, InputError> {
        let inputs = inputs.into_iter().zip(0..);
        inputs
            .map(|(input, index)| self.decode_piece(input?, index, &mut StreamState::default(), PieceEnd::Final))
            .collect()
    }

    /// Decodes the piece that follows `state`, and advances `state` unless it fails.
    pub fn decode_piece(
        &mut self,
        input: Input,
        file_index: u32,
        state: &mut StreamState,
        end: PieceEnd,
    ) -> Result<FileDiagnostics, InputError> {
        let options = self.options;
        let skips_all = self.error_policy == ErrorPolicy::SkipAll;
        let mut lines = LineReader::resume(input, state.framing.clone(), end, skips_all);
        let time_reader = TimeReader::new(options.zone.clone(), options.date_order);
        let mut processor = RecordProcessor::new(self.sink, state.format.clone(), time_reader, options.year);
        processor.diagnostics.name = lines.name().to_owned();
        processor.file_index = file_index;
        processor.continues_on_error = self.error_policy != ErrorPolicy::Strict;
        loop {
            let previous_format = processor.state.clone();
            match decode_lines(&mut lines, &mut processor, options) {
                Err(error) if skips_all => {
                    processor.state = previous_format;
                    skip_remaining_lines(&mut lines, &mut processor, &error)?;
                }
                result => result?,
            }
            let Some((line, excerpt)) = lines.skip_overlong_line() else { break };
            let reason = format!("the line is longer than {} MiB", MAX_STREAM_LINE_BYTES >> 20);
            processor.skip_line(line, &excerpt, &reason);
        }
        let (diagnostics, format) = processor.finish()?;
        *state = StreamState { framing: lines.into_state(), format };
        Ok(diagnostics)
    }
}

/// Decodes up to the end of the piece, or to an overlong line.
fn decode_lines(
    lines: &mut LineReader,
    processor: &mut RecordProcessor,
    options: &ReadOptions,
) -> Result<(), InputError> {
    let mut selection = resume_format(&processor.state, lines.line(), options);
    if selection.is_none() {
        processor.state = FormatState::default();
        selection = detect_format(lines, options)?;
    }
    let Some((NamedDecoder { name, decoder }, layout)) = selection else { return Ok(()) };
    processor.diagnostics.format = decoder.tool_name().map(str::to_owned);
    let is_confirmed = match layout {
        Layout::Lines => {
            decoder.decode_lines(lines, processor)?;
            // bagwatch's JSON Lines matches any object, including a tool's record that does not identify the tool.
            decoder.tool_name().is_some() || processor.diagnostics.row_count > 0
        }
        Layout::Table(header) => {
            decoder.decode_table(&header, lines, processor)?;
            processor.state.header = Some(header.text);
            true
        }
        Layout::Document(records) => {
            let text = lines.unread_text();
            let (mut line, mut offset) = (lines.line(), 0);
            for record in records {
                line += count_line_breaks(&text[offset..record.start]);
                offset = record.start;
                processor.process_decoded_line(&decoder.decode_line(&text[record.clone()]), line, &text[record])?;
            }
            lines.advance(text.len(), line - lines.line() + count_line_breaks(&text[offset..]));
            false
        }
    };
    if is_confirmed {
        processor.state.name = Some(name.into_owned());
    }
    Ok(())
}

/// Counts the rest of the piece as skipped, with `error` as the one reason.
fn skip_remaining_lines(
    lines: &mut LineReader,
    processor: &mut RecordProcessor,
    error: &InputError,
) -> Result<(), InputError> {
    processor.skip_line(error.line().unwrap_or(lines.line()), lines.unread_text(), &error.format_summary());
    let mut line_count = 0_usize;
    lines.for_each(|_, text| {
        line_count += usize::from(!text.trim().is_empty());
        Ok(())
    })?;
    processor.diagnostics.skipped_line_count += line_count.saturating_sub(1);
    Ok(())
}
