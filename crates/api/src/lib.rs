//! Each job as a function from a plain options struct to a serialisable result. The command line, the service and
//! Python therefore share every default, check, warning and message.
//!
//! A job's module has `Options` and `run_job`, which takes a model, the options and a [`Context`]. The result types
//! are in [`results`]. An option has the name of its command-line flag, and messages refer to it by that flag.

pub mod advise;
pub mod check;
mod context;
pub mod detect;
mod error;
pub mod evaluate;
pub mod explain;
pub mod import;
pub mod learn;
pub mod model_files;
pub mod options;
pub mod results;
pub mod risk;
pub mod samples;
pub mod sensitivity;
pub mod session;
pub mod simulate;
mod source;

pub use context::{Context, FileRole, Listener, ProgressCallback, Provenance};
pub use error::{Error, ErrorKind, Result};
pub use source::Source;
