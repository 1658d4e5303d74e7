//! The trait that every log format implements, and the loops that its implementations share.

use std::sync::mpsc;

use crate::InputError;
use crate::alert::DecodedLine;
use crate::processor::RecordProcessor;
use crate::text::input::{LineReader, split_first_line};
use crate::text::table::{Header, Row};

/// How many blocks of lines are decoded at once. More would not fit in the CPU cache.
const BLOCKS_PER_BATCH: usize = 32;

/// A log format. It holds no state of its own: what a stream has determined is in [`RecordProcessor::state`].
///
/// A format with one independent record per line implements [`Self::tool_name`], [`Self::matches_line`] and
/// [`Self::decode_line`]. A CSV format implements [`Self::matches_header`] and [`Self::decode_table`].
pub(crate) trait Decoder: Send + Sync {
    /// The tool that writes the format, for messages; `None` for bagwatch's own formats.
    fn tool_name(&self) -> Option<&str>;

    /// Whether `line` identifies its log as being in this format.
    fn matches_line(&self, _line: &str) -> bool {
        false
    }

    /// Decodes one line, or one record of a JSON document. It is called from several threads.
    fn decode_line<'a>(&self, _line: &'a str) -> DecodedLine<'a> {
        DecodedLine::Malformed("not a self-contained record")
    }

    /// Decodes the remaining lines. A format whose lines depend on earlier ones overrides this.
    fn decode_lines(&self, lines: &mut LineReader, processor: &mut RecordProcessor) -> Result<(), InputError> {
        decode_in_parallel(&|line| self.decode_line(line), lines, processor)
    }

    /// Whether a CSV header with these column names is in this format.
    fn matches_header(&self, _names: &[String]) -> bool {
        false
    }

    /// Decodes the remaining rows under a header that [`Self::matches_header`] accepted.
    fn decode_table(&self, _: &Header, _: &mut LineReader, _: &mut RecordProcessor) -> Result<(), InputError> {
        Ok(())
    }

    /// For bagwatch's own formats: whether `first_line` rules out every tool, so that their decoders are not tried.
    fn excludes_tools(&self, _first_line: &str) -> bool {
        false
    }

    /// A specific error for an input that no decoder matches, if it resembles this format.
    fn explain_mismatch(&self, _lines: &LineReader) -> Option<InputError> {
        None
    }
}

type LineDecoder<'f> = dyn Fn(&str) -> DecodedLine + Sync + 'f;

struct DecodedBlock<'a> {
    /// The index in the block, the text and the content of each line that is neither blank nor a non-alert.
    records: Vec<(usize, &'a str, DecodedLine<'a>)>,
    line_count: usize,
    non_alert_count: usize,
}

fn decode_in_parallel(
    decode: &LineDecoder,
    lines: &mut LineReader,
    processor: &mut RecordProcessor,
) -> Result<(), InputError> {
    let mut blocks = take_blocks(lines)?;
    while !blocks.is_empty() {
        blocks = if blocks.len() == 1 || rayon::current_thread_index().is_some() {
            blocks.iter().try_for_each(|block| process_block(decode_block(block, decode), lines, processor))?;
            take_blocks(lines)?
        } else {
            // While the pool decodes, this thread reads ahead and then takes the results in order.
            rayon::in_place_scope_fifo(|scope| {
                let spawn_decode = |block| {
                    let (sender, receiver) = mpsc::sync_channel(1);
                    scope.spawn_fifo(move |_| _ = sender.send(decode_block(block, decode)));
                    receiver
                };
                let pending: Vec<_> = blocks.iter().map(String::as_str).map(spawn_decode).collect();
                let next_blocks = take_blocks(lines);
                for block in pending.into_iter().filter_map(|receiver| receiver.recv().ok()) {
                    process_block(block, lines, processor)?;
                }
                next_blocks
            })?
        };
    }
    Ok(())
}

fn take_blocks(lines: &mut LineReader) -> Result<Vec<String>, InputError> {
    std::iter::from_fn(|| lines.take_block().transpose()).take(BLOCKS_PER_BATCH).collect()
}

fn decode_block<'a>(mut text: &'a str, decode: &LineDecoder) -> DecodedBlock<'a> {
    let mut block = DecodedBlock { records: Vec::with_capacity(text.len() / 256), line_count: 0, non_alert_count: 0 };
    while !text.is_empty() {
        let (line, length) = split_first_line(text);
        if !is_blank_line(line) {
            match decode(line) {
                DecodedLine::NonAlert => block.non_alert_count += 1,
                decoded => block.records.push((block.line_count, line, decoded)),
            }
        }
        block.line_count += 1;
        text = &text[length..];
    }
    block
}

/// Whether `line` is empty, a comment, or a bracket of an array with one record per line.
pub(crate) fn is_blank_line(line: &str) -> bool {
    matches!(line.trim_ascii(), "" | "[" | "]") || line.starts_with('#')
}

fn process_block(
    block: DecodedBlock,
    lines: &mut LineReader,
    processor: &mut RecordProcessor,
) -> Result<(), InputError> {
    for (index, text, decoded) in &block.records {
        processor.process_decoded_line(decoded, lines.line() + index, text)?;
    }
    processor.diagnostics.non_alert_line_count += block.non_alert_count;
    lines.advance(0, block.line_count);
    Ok(())
}

/// Calls `handle_row` with each row of a tool's CSV that has at least `min_width` cells, and skips the others.
pub(crate) fn for_each_complete_row(
    header: &Header,
    min_width: usize,
    lines: &mut LineReader,
    processor: &mut RecordProcessor,
    handle_row: impl Fn(&Row, &mut RecordProcessor) -> Result<(), InputError>,
) -> Result<(), InputError> {
    header.for_each_row(lines, |row| {
        if !row.has_balanced_quotes {
            processor.skip_line(row.line, row.text, "its quotes do not pair up");
        } else if row.width() < min_width || !row.is_blank_from(header.names.len()) {
            processor.skip_line(row.line, row.text, "not as many cells as the header");
        } else if row.cell(0).len() != header.names[0].len() || !header.is_repeated_by(row) {
            handle_row(row, processor)?;
        }
        Ok(())
    })
}
