//! Where a log, a truth file or a table of records comes from.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;

use bagwatch_ingest::text::input;
use bagwatch_ingest::{DataFrame, Input, InputError};

/// An input of a job. Cloning does not copy the data.
#[derive(Clone)]
pub enum Source {
    /// A file, or `-` for standard input.
    Path(PathBuf),
    /// The contents of a text file, plain or gzipped.
    Bytes {
        /// Identifies the data in messages, such as `<events>`.
        name: String,
        /// Any owner of bytes, so that the caller's buffer need not be copied.
        bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
    },
    /// Typed columns, which are read like the equivalent CSV file.
    DataFrame {
        /// Identifies the data in messages, such as `<events>`.
        name: String,
        /// The columns, with their headings.
        frame: Arc<DataFrame>,
    },
}

impl Source {
    pub(crate) fn open(&self) -> Result<Input<'_>, InputError> {
        match self {
            Self::Path(path) => input::open(path),
            Self::Bytes { name, bytes } => Input::new((**bytes).as_ref(), name),
            Self::DataFrame { name, frame } => Ok(Input::from_data_frame(frame, name)),
        }
    }
}

impl Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(out),
            Self::Bytes { name, .. } | Self::DataFrame { name, .. } => name.fmt(out),
        }
    }
}
