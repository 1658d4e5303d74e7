//! Converts errors and arrays to Python objects.

use bagwatch_api::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

/// Native-endian `f64` values, which NumPy wraps without a copy.
pub type FloatBuffer<'py> = Bound<'py, PyByteArray>;

/// Instantiates the class of `bagwatch._errors` that corresponds to the kind of `error`.
pub fn create_exception(py: Python, error: &Error) -> PyErr {
    let name = match error.kind {
        ErrorKind::Input => "InputError",
        ErrorKind::Option | ErrorKind::Usage => "OptionError",
        ErrorKind::Impossible => "ImpossibleEvidenceError",
        ErrorKind::TooLarge => "TooLargeError",
        ErrorKind::Other => "BagwatchError",
    };
    let exception = py.import("bagwatch._errors").and_then(|module| module.call_method1(name, (error.to_string(),)));
    exception.map_or_else(|import_error| import_error, PyErr::from_value)
}

/// Copies `rows` into one buffer, in row-major order.
pub fn concatenate_rows<'py, 'a>(
    py: Python<'py>,
    rows: impl IntoIterator<Item = &'a [f64], IntoIter: Clone>,
) -> PyResult<FloatBuffer<'py>> {
    let rows = rows.into_iter().map(bytemuck::cast_slice::<f64, u8>);
    PyByteArray::new_with(py, rows.clone().map(<[u8]>::len).sum(), |mut remainder| {
        for row in rows {
            remainder.split_off_mut(..row.len()).expect("the buffer fits every row").copy_from_slice(row);
        }
        Ok(())
    })
}
