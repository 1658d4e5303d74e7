//! Conversion of table rows to records.

use bagwatch_engine::records::RecordBlock;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::{format_count, quote_text};
use bagwatch_ingest::text::input::LineReader;
use bagwatch_ingest::text::table::{Header, Row, normalize_column_name};

use super::blocks::BlockBuffer;
use super::columns::{NodeFinder, RecordLayout};
use super::fast_path::FastRecordReader;
use super::{RecordDiagnostics, header};

/// The number of rows that the slow path reads before the fast path is retried.
const SLOW_PATH_ROW_COUNT: usize = 8;
/// First cells of a spreadsheet's row of totals, after [`normalize_column_name`].
const TOTAL_ROW_LABELS: [&str; 4] = ["total", "totals", "grandtotal", "sum"];

#[derive(Clone, Copy, Default)]
pub(super) struct RowOptions {
    pub keep_names: bool,
    /// A worksheet's rows cannot be truncated or misaligned, so any width is accepted.
    pub is_sheet: bool,
}

pub(super) fn read(
    lines: &mut LineReader,
    finder: &NodeFinder,
    options: RowOptions,
    visit: &mut dyn FnMut(RecordBlock),
) -> Result<RecordDiagnostics, InputError> {
    let header = &header::find(lines, finder)?.ok_or_else(|| header::make_missing_header_error(lines, finder))?;
    let layout = &RecordLayout::new(header, finder, lines.name())?;
    let mut reader = RowReader {
        file: lines.name().to_owned(),
        header,
        layout,
        finder,
        options,
        named_width: header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
        blocks: BlockBuffer::new(finder.nodes.len(), visit),
        diagnostics: RecordDiagnostics::new(header, layout, finder.nodes),
        comment_count: 0,
        short_row_count: 0,
    };
    if options.keep_names {
        header.for_each_row(lines, |row| reader.process_row(row))?;
    } else {
        let mut fast_reader = None;
        while reader.read_slow_path_rows(lines, &mut fast_reader)? {
            if let Some(fast_reader) = &mut fast_reader {
                fast_reader.read(lines, &mut reader.blocks)?;
            }
        }
    }
    Ok(reader.finish())
}

struct RowReader<'a> {
    file: String,
    header: &'a Header,
    layout: &'a RecordLayout<'a>,
    finder: &'a NodeFinder<'a>,
    options: RowOptions,
    /// The header's width without unnamed columns at its end.
    named_width: usize,
    blocks: BlockBuffer<'a>,
    diagnostics: RecordDiagnostics,
    comment_count: usize,
    short_row_count: usize,
}

impl<'a> RowReader<'a> {
    /// Reads a few rows, and creates `fast_reader` from the first full-width one. Returns false at the end of the file.
    fn read_slow_path_rows(
        &mut self,
        lines: &mut LineReader,
        fast_reader: &mut Option<FastRecordReader<'a>>,
    ) -> Result<bool, InputError> {
        let mut row_count = 0;
        let result = self.header.for_each_row(lines, |row| {
            row_count += 1;
            if row_count > SLOW_PATH_ROW_COUNT {
                // An error is the only way to stop `for_each_row`, and it leaves this row unread.
                return Err(InputError::new("", ""));
            }
            if fast_reader.is_none() && row.width() == self.header.names.len() {
                *fast_reader = FastRecordReader::from_sample_row(row, self.layout);
            }
            self.process_row(row)
        });
        if row_count > SLOW_PATH_ROW_COUNT { Ok(true) } else { result.map(|()| false) }
    }

    fn process_row(&mut self, row: &Row) -> Result<(), InputError> {
        match self.check_shape(row).and_then(|()| self.parse_record(row)) {
            Ok(()) => self.commit_record(row),
            Err(_) if self.is_comment(row) => self.comment_count += 1,
            Err(_) if self.is_repeated_header(row) => {}
            Err(error) if TOTAL_ROW_LABELS.contains(&normalize_column_name(row.cell(0)).as_str()) => {
                return Err(error.with_help("remove the row of totals; each row must be one record"));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn check_shape(&self, row: &Row) -> Result<(), InputError> {
        let width = row.width();
        let lacks_node = self.layout.columns.last().is_some_and(|last| width <= last.index);
        let format_width_mismatch =
            || format!("has {} under a header of {}", format_count(width, "cell"), self.named_width);
        let (message, help) = if !row.has_balanced_quotes {
            ("has quotes that do not pair up".to_owned(), "close the quote, or remove the row if it was cut off")
        } else if self.options.is_sheet {
            return Ok(());
        } else if lacks_node || width < self.named_width && row.is_unterminated() {
            (format_width_mismatch(), "remove the row if it was cut off, or write `?` for each value that is missing")
        } else if !row.is_blank_from(self.header.names.len()) {
            (format_width_mismatch(), "put quotes around text that holds the delimiter, or name the extra column")
        } else {
            return Ok(());
        };
        let error = InputError::new(&self.file, format!("row {} {message}", row.line));
        Err(error.with_excerpt(row.text, row.line, 0..row.text.len()).with_help(help))
    }

    fn parse_record(&mut self, row: &Row) -> Result<(), InputError> {
        let record = self.blocks.pending_record_mut();
        for column in &self.layout.columns {
            let (cell, state_parser) = (row.cell(column.index), &self.layout.state_parsers[column.parser_index]);
            record[column.node] = state_parser.parse_state(cell).ok_or_else(|| {
                let name = quote_text(&self.header.names[column.index]);
                let message = format!("{} in row {}, column {name}, is not a state", quote_text(cell), row.line);
                InputError::new(&self.file, message)
                    .with_excerpt(row.text, row.line, row.span(column.index))
                    .with_help(state_parser.format_help(cell))
            })?;
        }
        Ok(())
    }

    fn commit_record(&mut self, row: &Row) {
        self.blocks.commit_record(row.line);
        self.short_row_count += usize::from(row.width() < self.named_width && !self.options.is_sheet);
        if let Some(index) = self.layout.row_name_column.filter(|_| self.options.keep_names) {
            self.diagnostics.names.push(row.cell(index).to_owned());
        }
    }

    /// A `#` alone is not sufficient, since it can also start a row name or a spreadsheet error such as `#N/A`.
    fn is_comment(&self, row: &Row) -> bool {
        let is_text_comment = row.text.starts_with("# ") && (row.width() < self.named_width || row.is_blank_from(1));
        is_text_comment
            || row.text.starts_with('#') && row.width() == 1 && self.named_width > 1 && !self.options.is_sheet
    }

    /// Whether `row` names the same node in each column, as in concatenated files, or a row of labels under ids.
    fn is_repeated_header(&self, row: &Row) -> bool {
        let cells: Vec<_> = (0..row.width()).map(|index| row.cell(index).to_owned()).collect();
        let names = header::rejoin_split_names(&cells, self.finder);
        let matches = |index, node| names.get(index).is_some_and(|name: &String| self.finder.find(name) == [node]);
        self.layout.columns.iter().all(|column| matches(column.index, column.node))
    }

    fn finish(self) -> RecordDiagnostics {
        let mut diagnostics = RecordDiagnostics { record_count: self.blocks.finish(), ..self.diagnostics };
        if self.comment_count > 0 {
            diagnostics.warnings.push(format!("skipped {}", format_count(self.comment_count, "comment line")));
        }
        if self.short_row_count > 0 {
            let count = format_count(self.short_row_count, "short row");
            diagnostics.warnings.push(format!("read {count} as lacking only the last, ignored columns"));
        }
        diagnostics
    }
}
