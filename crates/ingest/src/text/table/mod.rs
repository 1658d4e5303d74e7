//! A tolerant CSV reader: any usual delimiter, titles above the header, blank rows and padded cells.

mod split;

use std::ops::Range;

pub use split::needs_apostrophe;
use split::{CellBuffer, SplitResult};
use unicode_normalization::UnicodeNormalization;

use crate::InputError;
use crate::text::input::{LineReader, split_first_line};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines of titles, comments and blanks may come before the header.
const MAX_PREAMBLE_LINES: usize = 100;
/// A quote that is still open after this many bytes belongs to a truncated line.
const MAX_QUOTED_BYTES: usize = 1 << 20;

/// The row that names a table's columns.
pub struct Header {
    /// As written, without the space around them. Compare them through [`normalize_column_name`].
    pub names: Vec<String>,
    /// Counted from 1.
    pub line: usize,
    /// The line as written, without its line break.
    pub text: String,
    delimiter: u8,
}

/// One record below the header.
pub struct Row<'a> {
    /// The line on which the record starts, from 1.
    pub line: usize,
    /// The record as written, with its line break.
    pub text: &'a str,
    /// False if the quotes do not pair up. The row is then one line with no cells.
    pub has_balanced_quotes: bool,
    cells: &'a CellBuffer,
}

/// A column's name in the form used to compare it: `Time Stamp` and `time_stamp` are both `timestamp`.
pub fn normalize_column_name(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// `text` in lower case, after Unicode normalisation (NFKC).
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfkc().collect::<String>().to_lowercase() }
}

/// The next step for `text` if it holds bytes that were not UTF-8.
pub fn find_encoding_help(text: &str) -> Option<&'static str> {
    text.contains(char::REPLACEMENT_CHARACTER)
        .then_some("the file is not UTF-8; save it with that encoding, which Excel calls `CSV UTF-8`")
}

/// Whether a cell is empty or holds a missing-value marker such as `NA`.
#[inline]
pub fn is_missing(cell: &str) -> bool {
    const MISSING_VALUE_MARKERS: [&str; 10] = ["-", "?", "na", "n/a", "#n/a", "#nv", "nan", "null", "none", "\\n"];
    cell.is_empty() || cell.len() <= 4 && MISSING_VALUE_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(cell))
}

impl Header {
    /// Consumes the lines up to the first that `is_header` accepts under some delimiter.
    /// If none near the top matches, nothing is consumed.
    pub fn find(lines: &mut LineReader, is_header: impl Fn(&[String]) -> bool) -> Result<Option<Self>, InputError> {
        let mut offset = 0;
        for preamble_line_count in 0..MAX_PREAMBLE_LINES {
            if offset == lines.unread_text().len() && !lines.fill_window()? {
                break;
            }
            let (text, length) = split_first_line(&lines.unread_text()[offset..]);
            offset += length;
            if let Some(header) = Self::parse(text, lines.line() + preamble_line_count, &is_header) {
                lines.advance(offset, preamble_line_count + 1);
                return Ok(Some(header));
            }
        }
        Ok(None)
    }

    /// Splits `text` at the delimiter that gives the most columns, of those under which `is_header` accepts it.
    pub(crate) fn parse(text: &str, line: usize, is_header: impl Fn(&[String]) -> bool) -> Option<Self> {
        let candidates = DELIMITERS.into_iter().rev().map(|delimiter| (split_header_names(text, delimiter), delimiter));
        let (names, delimiter) =
            candidates.filter(|(names, _)| is_header(names)).max_by_key(|(names, _)| names.len())?;
        Some(Self { names, line, text: text.to_owned(), delimiter })
    }

    /// Calls `visit` with each remaining row that is not blank.
    pub fn for_each_row(
        &self,
        lines: &mut LineReader,
        mut visit: impl FnMut(&Row) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let mut cells = CellBuffer::default();
        let width = self.names.len();
        while !lines.unread_text().is_empty() || lines.fill_window()? {
            let may_close_quote = lines.unread_text().len() < MAX_QUOTED_BYTES;
            let result = cells.split_record(lines.unread_text(), self.delimiter, width);
            let (length, line_count, has_balanced_quotes) = match result {
                SplitResult::Record { length, line_count } if line_count == 1 || cells.spans.len() <= width => {
                    (length, line_count, true)
                }
                SplitResult::Unclosed if may_close_quote && lines.fill_window()? => continue,
                SplitResult::Unclosed if may_close_quote && lines.can_defer_unread_text() => break,
                _ => {
                    cells = CellBuffer::default();
                    (split_first_line(lines.unread_text()).1, 1, false)
                }
            };
            let row =
                Row { line: lines.line(), text: &lines.unread_text()[..length], has_balanced_quotes, cells: &cells };
            if !has_balanced_quotes || !row.is_blank_from(0) {
                visit(&row)?;
            }
            lines.advance(length, line_count);
        }
        Ok(())
    }

    /// An error that points at the column called `name`.
    pub fn make_column_error(&self, name: &str, file: &str, message: String) -> InputError {
        let start = self.text.rfind(name).unwrap_or(0);
        InputError::new(file, message).with_excerpt(&self.text, self.line, start..start + name.len())
    }

    /// Whether `row` is this header again, as in concatenated files.
    pub fn is_repeated_by(&self, row: &Row) -> bool {
        let mut columns = self.names.iter().enumerate();
        columns.all(|(index, name)| normalize_column_name(name) == normalize_column_name(row.cell(index)))
    }
}

/// The cells of the most table-like of the first lines of `text`, for a message about a missing header.
pub fn guess_header(text: &str) -> Option<Vec<String>> {
    let lines = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(5);
    let candidates = lines.flat_map(|line| DELIMITERS.map(|delimiter| split_header_names(line, delimiter)));
    candidates.min_by_key(|names| std::cmp::Reverse(names.iter().filter(|name| !name.is_empty()).count()))
}

fn split_header_names(line: &str, delimiter: u8) -> Vec<String> {
    let mut cells = CellBuffer::default();
    match cells.split_record(line, delimiter, usize::MAX) {
        SplitResult::Record { .. } => (0..cells.spans.len()).map(|index| cells.get(line, index).to_owned()).collect(),
        _ => Vec::new(),
    }
}

impl<'a> Row<'a> {
    /// How many cells the row has, which need not be as many as the header.
    pub fn width(&self) -> usize {
        self.cells.spans.len()
    }

    /// A cell without its quotes and the space around it; empty past the end of the row.
    #[inline]
    pub fn cell(&self, index: usize) -> &'a str {
        self.cells.get(self.text, index)
    }

    /// Where a cell lies in [`Self::text`].
    pub fn span(&self, index: usize) -> Range<usize> {
        self.cells.spans.get(index).cloned().unwrap_or(0..self.text.len())
    }

    /// Whether every cell from `first_index` on is empty.
    #[inline]
    pub fn is_blank_from(&self, first_index: usize) -> bool {
        (first_index..self.width()).all(|index| self.cell(index).is_empty())
    }

    /// Whether the file ends in this row, with no line break.
    pub fn is_unterminated(&self) -> bool {
        !self.text.ends_with(['\n', '\r'])
    }
}
