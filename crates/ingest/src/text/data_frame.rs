//! An in-memory table of named, typed columns.

use std::io::{self, Read, Write};

use bagwatch_engine::time::Micros;
use jiff::Timestamp;
use jiff::tz::Offset;

/// A table that every reader of CSV accepts, through [`Input::from_data_frame`](crate::Input::from_data_frame).
///
/// Results and messages equal those of the same table in CSV, so its first row is line 2.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataFrame {
    /// The name and values of each column. A column that is shorter than the longest ends in missing values.
    pub columns: Vec<(String, ColumnValues)>,
}

/// The values of one column, by row. `None` is a missing value.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnValues {
    /// One string for each row.
    Text(Vec<Option<String>>),
    /// Dictionary-encoded text.
    Dictionary {
        /// The distinct strings.
        values: Vec<String>,
        /// For each row, an index into `values`. Any other number, such as -1, is a missing value.
        codes: Vec<i32>,
    },
    /// Whole numbers.
    Integer(Vec<Option<i64>>),
    /// Real numbers. NaN is a missing value, and a whole number reads as an integer.
    Float(Vec<f64>),
    /// Reads as `True` or `False`.
    Boolean(Vec<Option<bool>>),
    /// Dates with a time of day.
    Timestamp {
        /// Microseconds since 1970.
        values: Vec<Option<Micros>>,
        /// False for local times with no zone, to which [`ReadOptions::zone`](crate::ReadOptions::zone) applies.
        is_utc: bool,
    },
}

impl ColumnValues {
    fn count_rows(&self) -> usize {
        match self {
            Self::Text(values) => values.len(),
            Self::Dictionary { codes, .. } => codes.len(),
            Self::Integer(values) | Self::Timestamp { values, .. } => values.len(),
            Self::Float(values) => values.len(),
            Self::Boolean(values) => values.len(),
        }
    }

    /// Writes nothing and returns `None` for a missing value.
    fn write_cell(&self, row: usize, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Text(values) => write_text(values.get(row)?.as_ref()?, out),
            Self::Dictionary { values, codes } => write_text(values.get(usize::try_from(*codes.get(row)?).ok()?)?, out),
            Self::Integer(values) => match (*values.get(row)?)? {
                digit @ 0..10 => out.push(b'0' + digit as u8),
                number => write!(out, "{number}").ok()?,
            },
            Self::Float(values) => write!(out, "{}", values.get(row).filter(|value| !value.is_nan())?).ok()?,
            Self::Boolean(values) => write_text(if (*values.get(row)?)? { "True" } else { "False" }, out),
            Self::Timestamp { values, is_utc } => {
                let micros = (*values.get(row)?)?;
                match Timestamp::from_microsecond(micros) {
                    Ok(timestamp) if *is_utc => write!(out, "{timestamp}").ok()?,
                    Ok(timestamp) => write!(out, "{}", Offset::UTC.to_datetime(timestamp)).ok()?,
                    Err(_) => write!(out, "{micros} microseconds").ok()?,
                }
            }
        }
        Some(())
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    if text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
    } else {
        out.extend_from_slice(text.as_bytes());
    }
}

/// Serialises rows on demand, one buffer at a time. The readers validate cells as text and quote rows in their
/// errors, so this keeps one code path for frames and files.
pub(super) struct RowSerializer<'a> {
    frame: &'a DataFrame,
    remaining_rows: std::ops::Range<usize>,
    buffer: Vec<u8>,
}

impl<'a> RowSerializer<'a> {
    pub fn new(frame: &'a DataFrame) -> Self {
        let row_count = frame.columns.iter().map(|(_, values)| values.count_rows()).max().unwrap_or(0);
        let mut serializer = Self { frame, remaining_rows: 0..row_count, buffer: Vec::new() };
        serializer.write_row(|(name, _), out| write_text(name, out));
        serializer
    }

    fn write_row(&mut self, write_cell: impl Fn(&(String, ColumnValues), &mut Vec<u8>)) {
        let start = self.buffer.len();
        for (index, column) in self.frame.columns.iter().enumerate() {
            if index > 0 {
                self.buffer.push(b',');
            }
            write_cell(column, &mut self.buffer);
        }
        // The only cell of a row is quoted if it is empty, to distinguish the row from a blank line.
        self.buffer.extend_from_slice(if self.buffer.len() == start { b"\"\"\n" } else { b"\n" });
    }
}

impl Read for RowSerializer<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.buffer.len() < out.len()
            && let Some(row) = self.remaining_rows.next()
        {
            self.write_row(|(_, values), out| _ = values.write_cell(row, out));
        }
        let length = self.buffer.as_slice().read(out)?;
        self.buffer.drain(..length);
        Ok(length)
    }
}
