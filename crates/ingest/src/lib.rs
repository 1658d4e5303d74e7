//! Decodes event logs: bagwatch's own CSV and JSON Lines, and the alert logs of other tools.
//!
//! Every input goes through one stream decoder, whose [`StreamState`] can be saved between pieces. It frames the bytes
//! into lines and selects a `Decoder` from the registry in `decoders`. The decoder extracts each line's fields, which
//! are validated into an [`EventRecord`] and passed to a sink. The usual sink resolves names against a model and builds
//! an [`EventLog`].

mod alert;
mod attribution;
mod builder;
mod decoder;
mod decoders;
mod diagnostics;
mod format_detection;
pub mod host_inventory;
mod json;
pub mod keywords;
pub mod live;
mod name_resolver;
mod options;
mod processor;
mod record;
mod rejection;
mod stream;
pub mod text;

use std::path::PathBuf;

use bagwatch_engine::events::EventLog;
use bagwatch_engine::model::Model;
use builder::{EventLogBuilder, ModelSink};
pub use decoders::InputFormat;
pub use decoders::mapping::Mapping;
pub use diagnostics::{FileDiagnostics, ReadDiagnostics, SkippedLine, UnknownHost};
pub use keywords::EventType;
pub use options::ReadOptions;
pub use processor::FormatState;
pub use record::{EventRecord, Record, list_column_names};
pub use stream::StreamState;
use stream::{ErrorPolicy, StreamDecoder};
pub use text::data_frame::{ColumnValues, DataFrame};
pub use text::error::InputError;
pub use text::input::{FramingState, Input, PieceEnd};
pub use text::names::NameIndex;

type ReadResult = Result<(EventLog, ReadDiagnostics), InputError>;

/// Reads files as one log. Each may be in any format, plain or gzipped; `-` is standard input.
pub fn read(paths: &[PathBuf], model: &Model, options: &ReadOptions) -> ReadResult {
    read_inputs(&mut paths.iter().map(|path| text::input::open(path)), model, options)
}

/// Reads files, buffers or data frames as one log.
pub fn read_inputs(
    inputs: &mut dyn Iterator<Item = Result<Input, InputError>>,
    model: &Model,
    options: &ReadOptions,
) -> ReadResult {
    let mut sink = ModelSink::new(model, &NameIndex::new(&model.nodes), EventLogBuilder::push);
    let files = StreamDecoder { options, error_policy: ErrorPolicy::Strict, sink: &mut sink }.decode_inputs(inputs)?;
    sink.builder.finish(files, &options.mappings)
}

/// Reads a log from memory. `name` identifies it in messages.
pub fn parse(bytes: &[u8], name: &str, model: &Model, options: &ReadOptions) -> ReadResult {
    read_inputs(&mut std::iter::once(Input::new(bytes, name)), model, options)
}
