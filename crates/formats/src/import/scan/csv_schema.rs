//! A reader for the auxiliary CSV files of a scan import.

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::input::{Input, LineReader};
use bagwatch_ingest::text::table::{Header, Row, normalize_column_name};

use crate::import::Source;

const MAX_ROWS: usize = 5_000_000;

/// The columns of one kind of file.
pub(super) struct CsvSchema<const N: usize> {
    /// The kind of file, for error messages.
    pub description: &'static str,
    pub example_header: &'static str,
    /// The accepted names of each column, after [`normalize_column_name`].
    pub column_aliases: [&'static [&'static str]; N],
    /// This many of the first columns must be present.
    pub required_column_count: usize,
}

pub(super) struct Cell<'a> {
    /// Empty if the file lacks the column.
    pub text: &'a str,
    file: &'a str,
    row: &'a Row<'a>,
    column: Option<usize>,
}

impl Cell<'_> {
    pub fn line(&self) -> usize {
        self.row.line
    }

    pub fn create_error(&self, message: impl AsRef<str>, help: &str) -> InputError {
        let span = self.row.span(self.column.unwrap_or(usize::MAX));
        InputError::new(self.file, message).with_excerpt(self.row.text, self.row.line, span).with_help(help)
    }

    /// `expected` is a noun phrase, such as `a netmask`.
    pub fn invalid_value_error(&self, expected: &str, help: &str) -> InputError {
        self.create_error(format!("{} is not {expected}", quote_text(self.text)), help)
    }

    /// Parses a non-negative number with a decimal point or comma, or a percentage.
    pub fn parse_number(&self) -> Option<f64> {
        let (digits, scale) = self.text.strip_suffix('%').map_or((self.text, 1.0), |digits| (digits, 100.0));
        let number: f64 = digits.trim().replace(',', ".").parse().ok()?;
        (number.is_finite() && number >= 0.0).then_some(number / scale)
    }
}

impl<const N: usize> CsvSchema<N> {
    fn find_column_indices(&self, names: &[String]) -> [Option<usize>; N] {
        let keys: Vec<_> = names.iter().map(|name| normalize_column_name(name)).collect();
        self.column_aliases.map(|aliases| aliases.iter().find_map(|alias| keys.iter().position(|key| key == alias)))
    }

    fn find_header(&self, lines: &mut LineReader) -> Result<Option<Header>, InputError> {
        Header::find(lines, |names| {
            self.find_column_indices(names)[..self.required_column_count].iter().all(Option::is_some)
        })
    }

    /// The column names of `source`, if its header matches this schema.
    pub fn match_header(&self, source: &Source) -> Option<Vec<String>> {
        let mut lines = LineReader::new(Input::new(source.head.as_bytes(), &source.name).ok()?);
        Some(self.find_header(&mut lines).ok()??.names)
    }

    /// Calls `visit` for each row except comments and Markdown fences. Returns the names of the ignored columns.
    pub fn read_rows(
        &self,
        source: &Source,
        mut visit: impl FnMut([Cell; N]) -> Result<(), InputError>,
    ) -> Result<Vec<String>, InputError> {
        let (file, mut lines) = (source.name.as_str(), LineReader::new(source.open()?));
        let header = self.find_header(&mut lines)?.ok_or_else(|| {
            InputError::new(file, format!("the file does not have the header of {}", self.description))
                .with_line(1)
                .with_help(format!("start it with a line such as `{}`", self.example_header))
        })?;
        let (column_indices, mut row_count) = (self.find_column_indices(&header.names), 0);
        header.for_each_row(&mut lines, |row| {
            let cell =
                |column: Option<usize>| Cell { text: column.map_or("", |index| row.cell(index)), file, row, column };
            row_count += 1;
            if row_count > MAX_ROWS {
                let message = format!("the file passes the limit of {MAX_ROWS} rows");
                Err(cell(None).create_error(message, "check that this is the file you meant"))
            } else if row.text.trim_start_matches([' ', '"']).starts_with(['#', '`']) || header.is_repeated_by(row) {
                Ok(())
            } else if !row.has_balanced_quotes {
                Err(cell(None).create_error("the quotes in this row do not pair up", "close the quote, or remove it"))
            } else if !row.is_blank_from(header.names.len()) {
                let help = "put a cell that holds commas in quotes, as in \"80,443\"";
                Err(cell(Some(header.names.len())).create_error("this row has more cells than the header", help))
            } else {
                visit(column_indices.map(cell))
            }
        })?;
        let ignored = header.names.iter().zip(0..).filter(|&(_, index)| !column_indices.contains(&Some(index)));
        Ok(ignored.map(|(name, _)| name.clone()).filter(|name| !name.is_empty()).collect())
    }
}
