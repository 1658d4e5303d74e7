//! Tables as columns, from and to Python. `python/bagwatch/_tables.py` is the other side.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bagwatch_api::Source;
use bagwatch_formats::tabular::{Cell, RowSink};
use bagwatch_ingest::{ColumnValues, DataFrame};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

/// These output columns hold identifiers, so they are strings even if every cell is numeric or missing.
const IDENTIFIER_COLUMNS: [&str; 7] = ["at", "name", "node", "run", "sensor", "state", "target"];

/// An input column. A missing value is `i64::MIN` (NumPy's `NaT`), NaN, the code -1 or `None`.
#[derive(FromPyObject)]
enum InputColumn {
    Dictionary(PyBuffer<i32>, Vec<String>),
    /// Microseconds since 1970, and whether they are in UTC rather than naive.
    Timestamp(PyBuffer<i64>, bool),
    Integer(PyBuffer<i64>),
    Float(PyBuffer<f64>),
    Text(Vec<Option<String>>),
}

impl InputColumn {
    fn into_values(self, py: Python) -> PyResult<ColumnValues> {
        let read_integers = |buffer: PyBuffer<i64>| {
            PyResult::Ok(buffer.to_vec(py)?.into_iter().map(|value| (value != i64::MIN).then_some(value)).collect())
        };
        Ok(match self {
            Self::Dictionary(codes, values) => ColumnValues::Dictionary { values, codes: codes.to_vec(py)? },
            Self::Timestamp(buffer, is_utc) => ColumnValues::Timestamp { values: read_integers(buffer)?, is_utc },
            Self::Integer(buffer) => ColumnValues::Integer(read_integers(buffer)?),
            Self::Float(buffer) => ColumnValues::Float(buffer.to_vec(py)?),
            Self::Text(values) => ColumnValues::Text(values),
        })
    }
}

/// Converts a path, `(name, bytes)` or `(name, [(column name, column)])`.
pub fn extract_source(source: &Bound<PyAny>) -> PyResult<Source> {
    let Ok((name, data)) = source.extract::<(Bound<PyAny>, Bound<PyAny>)>() else {
        return Ok(Source::Path(source.extract()?));
    };
    let name = name.str()?.to_string_lossy().into_owned();
    if let Ok(bytes) = data.extract::<PyBackedBytes>() {
        return Ok(Source::Bytes { name, bytes: Arc::new(bytes) });
    }
    let mut frame = DataFrame::default();
    for (column_name, column) in data.extract::<Vec<(String, InputColumn)>>()? {
        frame.columns.push((column_name, column.into_values(source.py())?));
    }
    Ok(Source::DataFrame { name, frame: Arc::new(frame) })
}

/// The name, the dtype and the native-endian values. For the dtype `str`, the values are `i32` indices into the
/// dictionary that follows, with -1 for a missing value.
pub type OutputColumn = (String, &'static str, Vec<u8>, Vec<String>);

#[derive(Clone, Copy)]
enum Value {
    Missing,
    Integer(u64),
    Float(f64),
    Boolean(bool),
    /// An index into the column's dictionary.
    Text(i32),
}

#[derive(Default)]
struct ColumnBuilder {
    name: String,
    values: Vec<Value>,
    dictionary: HashMap<String, i32>,
}

impl ColumnBuilder {
    fn intern(&mut self, text: &str) -> i32 {
        let next_code = self.dictionary.len() as i32;
        self.dictionary.get(text).copied().unwrap_or_else(|| *self.dictionary.entry(text.into()).or_insert(next_code))
    }

    /// A number in a string column is formatted as in CSV.
    fn encode_as_text(&mut self, value: Value) -> i32 {
        match value {
            Value::Missing => -1,
            Value::Integer(number) => self.intern(&number.to_string()),
            Value::Float(number) => self.intern(&format!("{number:?}")),
            Value::Boolean(flag) => self.intern(&flag.to_string()),
            Value::Text(code) => code,
        }
    }

    /// Chooses the dtype that pandas infers from the same column in CSV.
    fn finish(mut self) -> OutputColumn {
        let values = std::mem::take(&mut self.values);
        let values = values.iter().copied();
        let as_integer = |value| if let Value::Integer(number) = value { i64::try_from(number).ok() } else { None };
        let as_byte = |value| if let Value::Boolean(flag) = value { Some(u8::from(flag)) } else { None };
        let as_float = |value| match value {
            Value::Integer(number) => number as f64,
            Value::Float(number) => number,
            _ => f64::NAN,
        };
        let (dtype, bytes) = if !self.dictionary.is_empty() || IDENTIFIER_COLUMNS.contains(&&*self.name) {
            ("str", values.flat_map(|value| self.encode_as_text(value).to_ne_bytes()).collect())
        } else if let Some(integers) = values.clone().map(as_integer).collect::<Option<Vec<_>>>() {
            ("int64", bytemuck::cast_slice(&integers).to_vec())
        } else if let Some(flags) = values.clone().map(as_byte).collect() {
            ("bool", flags)
        } else {
            ("float64", values.map(as_float).flat_map(f64::to_ne_bytes).collect())
        };
        let mut dictionary = vec![String::new(); self.dictionary.len()];
        self.dictionary.into_iter().for_each(|(text, code)| dictionary[code as usize] = text);
        (self.name, dtype, bytes, dictionary)
    }
}

/// Collects the rows of a result as columns.
#[derive(Default)]
pub struct ColumnSink(Vec<ColumnBuilder>);

impl ColumnSink {
    /// Encodes each column for Python.
    pub fn finish(self) -> Vec<OutputColumn> {
        self.0.into_iter().map(ColumnBuilder::finish).collect()
    }
}

impl RowSink for ColumnSink {
    fn write_header(&mut self, names: &[&str]) -> io::Result<()> {
        self.0 = names.iter().map(|&name| ColumnBuilder { name: name.into(), ..Default::default() }).collect();
        Ok(())
    }

    fn write_row(&mut self, cells: &[Cell]) -> io::Result<()> {
        for (column, &cell) in self.0.iter_mut().zip(cells) {
            let value = match cell {
                Cell::Text("") => Value::Missing,
                Cell::Text(text) => Value::Text(column.intern(text)),
                Cell::Count(number) => Value::Integer(number),
                Cell::Number(number) => Value::Float(number),
                Cell::Boolean(flag) => Value::Boolean(flag),
            };
            column.values.push(value);
        }
        Ok(())
    }
}
