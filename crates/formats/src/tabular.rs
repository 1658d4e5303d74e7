//! Tabular output, and a CSV writer that is safe from formula injection.

use std::io::{self, Write};

use bagwatch_ingest::text::table::needs_apostrophe;
use serde::Serialize;

/// One value of a row.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub enum Cell<'a> {
    /// Text, or a missing value if it is empty.
    Text(&'a str),
    /// A real number, which CSV writes with the fewest digits that round-trip.
    Number(f64),
    /// A non-negative integer.
    Count(u64),
    /// `true` or `false`.
    Boolean(bool),
}

impl Cell<'_> {
    /// A missing value.
    pub const EMPTY: Self = Self::Text("");

    /// A number, or a missing value for `None`.
    pub fn from_optional(number: Option<f64>) -> Self {
        number.map_or(Self::EMPTY, Self::Number)
    }
}

/// Receives a table: first its header, then its rows.
pub trait RowSink {
    /// Called once, before any row.
    fn write_header(&mut self, names: &[&str]) -> io::Result<()>;

    /// `cells` has one value for each name of the header.
    fn write_row(&mut self, cells: &[Cell]) -> io::Result<()>;
}

/// Writes CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe, which the readers remove.
pub struct CsvWriter<W: Write>(csv::Writer<W>);

impl<W: Write> CsvWriter<W> {
    /// The output is buffered until [`Self::finish`].
    pub fn new(out: W) -> Self {
        Self(csv::WriterBuilder::new().has_headers(false).from_writer(out))
    }

    /// Flushes the output, and reports the error that dropping the writer would discard.
    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write> RowSink for CsvWriter<W> {
    fn write_header(&mut self, names: &[&str]) -> io::Result<()> {
        self.write_row(&Vec::from_iter(names.iter().copied().map(Cell::Text)))
    }

    fn write_row(&mut self, cells: &[Cell]) -> io::Result<()> {
        let escape_formula = |cell: &Cell| match cell {
            Cell::Text(text) if needs_apostrophe(text) => Some(format!("'{text}")),
            _ => None,
        };
        let result = if cells.iter().any(|cell| escape_formula(cell).is_some()) {
            let escaped: Vec<_> = cells.iter().map(escape_formula).collect();
            let escaped_cells =
                cells.iter().zip(&escaped).map(|(&cell, text)| text.as_deref().map_or(cell, Cell::Text));
            self.0.serialize(escaped_cells.collect::<Vec<_>>())
        } else {
            self.0.serialize(cells)
        };
        // Keep the error kind, so that the caller can recognise a broken pipe.
        result.map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_formulas_but_not_negative_numbers() {
        let mut bytes = Vec::new();
        let mut writer = CsvWriter::new(&mut bytes);
        writer.write_header(&["=name", "change"]).unwrap();
        writer.write_row(&[Cell::Text("@a,b"), Cell::Number(-0.5)]).unwrap();
        writer.finish().unwrap();
        assert_eq!(String::from_utf8(bytes).unwrap(), "'=name,change\n\"'@a,b\",-0.5\n");
    }
}
