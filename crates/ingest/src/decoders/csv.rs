//! bagwatch's own CSV.

use crate::InputError;
use crate::decoder::Decoder;
use crate::processor::RecordProcessor;
use crate::record::{Column, PerColumn, RawRecord};
use crate::rejection::Rejection;
use crate::text::error::{format_count, quote_text};
use crate::text::input::LineReader;
use crate::text::table::{self, Header, Row};

pub(super) struct CsvDecoder;

impl Decoder for CsvDecoder {
    fn tool_name(&self) -> Option<&str> {
        None
    }

    fn matches_header(&self, names: &[String]) -> bool {
        has_any_column(names, &[Column::Node]) && has_any_column(names, &[Column::Step, Column::Time])
    }

    fn excludes_tools(&self, first_line: &str) -> bool {
        !first_line.starts_with('{') && first_line.split(',').any(|name| name == "node")
    }

    fn explain_mismatch(&self, lines: &LineReader) -> Option<InputError> {
        Some(make_missing_header_error(lines))
    }

    fn decode_table(
        &self,
        header: &Header,
        lines: &mut LineReader,
        processor: &mut RecordProcessor,
    ) -> Result<(), InputError> {
        let layout = ColumnLayout::new(header, processor)?;
        let used_columns: Vec<_> =
            layout.column_indices.0.iter().enumerate().filter_map(|(column, &index)| Some((column, index?))).collect();
        let date_column = header.names.iter().position(|name| table::normalize_column_name(name) == "date");
        let mut short_row_count = 0;
        header.for_each_row(lines, |row| {
            if row.text.starts_with('#') && layout.is_comment(row) {
                return Ok(());
            }
            if let Some(reason) = layout.find_shape_error(row, short_row_count > 0 || processor.state.has_short_rows) {
                processor.skip_line(row.line, row.text, &reason);
                return Ok(());
            }
            let mut record = RawRecord::default();
            for &(column, column_index) in &used_columns {
                record.0[column] = row.cell(column_index);
            }
            // Exports often give the day and the time of day a column each.
            let date_time =
                date_column.map(|day| (row.cell(day), record[Column::Time])).filter(|(_, time)| is_time_of_day(time));
            let date_time = date_time.map(|(day, time)| format!("{day} {time}"));
            record[Column::Time] = date_time.as_deref().unwrap_or(record[Column::Time]);
            match processor.process_record(&record, row.line) {
                Ok(()) => short_row_count += usize::from(row.width() < layout.named_width),
                Err(rejection) => return layout.reject_row(row, rejection, processor),
            }
            if row.is_unterminated()
                && record[Column::Event].is_empty()
                && layout.column_indices[Column::Event] == Some(row.width() - 1)
            {
                processor.diagnostics.warnings.push(format!(
                    "line {} ends the file with no event and counts as an alert; remove it if it was cut off",
                    row.line
                ));
            }
            Ok(())
        })?;
        if short_row_count > 0 {
            processor.state.has_short_rows = true;
            let count = format_count(short_row_count, "short row");
            processor.diagnostics.warnings.push(format!("read the missing last cells of {count} as empty"));
        }
        Ok(())
    }
}

fn has_any_column(names: &[String], expected_columns: &[Column]) -> bool {
    names.iter().filter_map(|name| Column::find_by_name(name)).any(|(column, _)| expected_columns.contains(&column))
}

fn make_missing_header_error(lines: &LineReader) -> InputError {
    let text = lines.unread_text();
    let names = table::guess_header(text).unwrap_or_default();
    let (missing, message): (&[Column], _) =
        match (has_any_column(&names, &[Column::Node]), has_any_column(&names, &[Column::Step, Column::Time])) {
            (true, _) => (&[Column::Step, Column::Time], "the log has no `step` or `time` column"),
            (_, true) => (&[Column::Node], "the log has no `node` column"),
            _ => (&[], "the log has no header that names its columns"),
        };
    let typo = names.iter().find_map(|name| Some((name, Column::find_similar(name).filter(|c| missing.contains(c))?)));
    let help = match typo {
        Some((name, column)) => format!("rename {} to `{}`", quote_text(name), column.name()),
        None if text.contains('\0') => "this is not UTF-8 text; save it as CSV with the encoding UTF-8".to_owned(),
        None => "start the file with a line such as `time,node,event`, or name its columns with `--mapping`".to_owned(),
    };
    let highlighted_name = typo.map(|(name, _)| name).or(names.first()).map_or("", String::as_str);
    let start = text.find(highlighted_name).unwrap_or(0);
    let end = if typo.is_some() { start + highlighted_name.len() } else { text.len() };
    InputError::new(lines.name(), message).with_excerpt(text, lines.line(), start..end).with_help(help)
}

/// Which cell holds which column.
struct ColumnLayout<'a> {
    header: &'a Header,
    column_indices: PerColumn<Option<usize>>,
    /// A row with fewer cells counts as truncated.
    min_width: usize,
    /// The header's width without unnamed columns at its end.
    named_width: usize,
}

fn is_time_of_day(text: &str) -> bool {
    text.find(':').is_some_and(|colon| colon <= 2)
}

impl<'a> ColumnLayout<'a> {
    fn new(header: &'a Header, processor: &mut RecordProcessor) -> Result<Self, InputError> {
        let mut best = PerColumn::<Option<(usize, usize)>>::default();
        for (column_index, name) in header.names.iter().enumerate() {
            let Some((column, rank)) = Column::find_by_name(name) else { continue };
            match best[column] {
                Some((previous_rank, _)) if previous_rank < rank => {}
                Some((previous_rank, _)) if previous_rank == rank => {
                    let message = format!("two columns are called {}", quote_text(name));
                    let error = header.make_column_error(name, &processor.diagnostics.name, message);
                    return Err(error.with_help("rename or remove the one that should not be read"));
                }
                _ => best[column] = Some((rank, column_index)),
            }
        }
        let column_indices = PerColumn(best.0.map(|best| best.map(|(_, column_index)| column_index)));
        for name in header.names.iter().filter(|name| Column::find_by_name(name).is_none()) {
            if let Some(column) = Column::find_similar(name).filter(|&column| column_indices[column].is_none()) {
                processor.diagnostics.warnings.push(column.format_typo_warning(name));
            }
        }

        // Hand-written rows omit trailing empty cells. A truncated row looks the same, so a short row
        // must reach its `event`, and extend past the cells whose prefixes would also be valid.
        let required_widths = [Column::Step, Column::Time, Column::Node, Column::Run]
            .map(|column| column_indices[column].map(|index| index + 2));
        let min_width =
            required_widths.into_iter().chain([column_indices[Column::Event].map(|index| index + 1)]).flatten().max();
        let named_width = header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Ok(Self { header, column_indices, min_width: min_width.unwrap_or(0).min(named_width), named_width })
    }

    /// A row that starts with `#` is a comment, unless that may be part of a name or of a spreadsheet's error.
    fn is_comment(&self, row: &Row) -> bool {
        let first = row.cell(0);
        let is_error = first == "#N/A" || first.ends_with(['!', '?']) || first.ends_with("##");
        let starts_with_clock =
            [Column::Step, Column::Time].iter().any(|&column| self.column_indices[column] == Some(0));
        row.width() < self.named_width || starts_with_clock && !is_error
    }

    /// Why the row's shape rules it out, if it does.
    #[inline]
    fn find_shape_error(&self, row: &Row, has_short_rows: bool) -> Option<String> {
        let width = row.width();
        let has_valid_width = if width < self.named_width {
            width >= self.min_width && (has_short_rows || !row.is_unterminated() || self.ends_with_event(row))
        } else {
            row.is_blank_from(self.header.names.len())
        };
        match (has_valid_width, row.has_balanced_quotes) {
            (true, _) => None,
            (_, false) => Some("its quotes do not pair up".to_owned()),
            _ => Some(format!("{} under a header of {}", format_count(width, "cell"), self.named_width)),
        }
    }

    fn ends_with_event(&self, row: &Row) -> bool {
        self.column_indices[Column::Event] == Some(row.width() - 1) && !row.cell(row.width() - 1).is_empty()
    }

    #[cold]
    fn reject_row(&self, row: &Row, rejection: Rejection, processor: &mut RecordProcessor) -> Result<(), InputError> {
        if self.header.is_repeated_by(row) {
            return Ok(());
        }
        match rejection {
            Rejection::Malformed(reason) => processor.skip_line(row.line, row.text, reason),
            Rejection::InvalidValue(invalid_value) => {
                let column_index = self.column_indices.0[invalid_value.column_index];
                let is_short = row.width() < self.named_width;
                let is_truncated = invalid_value.may_be_truncated
                    && column_index == Some(row.width() - 1)
                    && (is_short || row.is_unterminated());
                let is_binary = row.text.contains(|c: char| c.is_control() && !c.is_whitespace());
                if !is_truncated && !is_binary {
                    let span = row.span(column_index.unwrap_or(usize::MAX));
                    return processor.reject_line(&invalid_value, row.line, row.text, span);
                }
                processor.skip_line(row.line, row.text, if is_truncated { "cut off" } else { "not text" });
            }
        }
        Ok(())
    }
}
