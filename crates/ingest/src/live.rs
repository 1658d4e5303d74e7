//! Reading for a service, which stores records as they arrive and later builds events from them.

use bagwatch_engine::events::{EventKind, EventLog, SourceLocation};
use bagwatch_engine::model::Model;

use crate::builder::{EventLogBuilder, ModelSink};
use crate::diagnostics::ReadDiagnostics;
use crate::options::ReadOptions;
use crate::record::{Column, EventRecord};
use crate::stream::{ErrorPolicy, StreamDecoder, StreamState};
use crate::text::input::{Input, PieceEnd};
use crate::{InputError, NameIndex};

/// A handler's reason for rejecting a record.
pub struct RowError {
    /// What is wrong with the record.
    pub message: String,
    /// The next step for its sender.
    pub help: String,
}

/// Takes a record, whose `node` is an id if the model has the node, and its event without an alert's source.
pub type RowHandler<'a> = dyn FnMut(&EventRecord, &EventKind) -> Result<(), RowError> + 'a;

/// Passes the records of a log in any format to a handler. Invalid rows are skipped, like malformed ones.
pub struct RecordReader<'a> {
    /// The model against which names are resolved.
    pub model: &'a Model,
    /// The index of the nodes of `model`.
    pub names: &'a NameIndex,
    /// Applied to every input.
    pub options: &'a ReadOptions,
}

impl RecordReader<'_> {
    /// Reads a self-contained batch. Fails if it is in no known format, or cannot be read to its end.
    pub fn read_batch(&self, input: Input, handler: &mut RowHandler) -> Result<ReadDiagnostics, InputError> {
        self.read(input, &mut StreamState::default(), PieceEnd::Final, ErrorPolicy::SkipInvalidValues, handler)
    }

    /// Reads the piece of a stream that follows `state`, and advances `state`. A piece may end at any byte.
    ///
    /// Overlong lines and lines in no known format are skipped too, so it fails only if `input` cannot be read.
    pub fn read_piece(
        &self,
        input: Input,
        state: &mut StreamState,
        end: PieceEnd,
        handler: &mut RowHandler,
    ) -> Result<ReadDiagnostics, InputError> {
        self.read(input, state, end, ErrorPolicy::SkipAll, handler)
    }

    fn read(
        &self,
        input: Input,
        state: &mut StreamState,
        end: PieceEnd,
        error_policy: ErrorPolicy,
        handler: &mut RowHandler,
    ) -> Result<ReadDiagnostics, InputError> {
        let mut sink = ModelSink::new(self.model, self.names, |builder, record, _| {
            let (node, kind) = builder.resolve_record(record)?;
            // Fetching the id of a node that the record already names by its id would cost two cache misses.
            let aliased_node = node.filter(|&node| self.names.find_by_id(record.node) != Some(node));
            let node = aliased_node.map_or(record.node, |node| &self.model.node(node).id);
            let result = handler(&EventRecord { node, ..*record }, &kind);
            result.map_err(|RowError { message, help }| Column::Time.reject_value(message, help))
        });
        let mut decoder = StreamDecoder { options: self.options, error_policy, sink: &mut sink };
        let file = decoder.decode_piece(input, 0, state, end)?;
        Ok(sink.builder.build_diagnostics(vec![file], &[]))
    }
}

/// Builds events from stored records.
pub struct LogBuilder<'a>(EventLogBuilder<'a>);

impl<'a> LogBuilder<'a> {
    /// `index` must be that of the nodes of `model`.
    pub fn new(model: &'a Model, index: &NameIndex) -> Self {
        Self(EventLogBuilder::new(model, index))
    }

    /// Adds an event with `line` as its location. False if the record is invalid under this model.
    pub fn push(&mut self, record: &EventRecord, line: u32) -> bool {
        self.0.push(record, SourceLocation { file_index: 0, line }).is_ok()
    }

    /// Whether the model has the record's node.
    pub fn has_node(&mut self, record: &EventRecord) -> bool {
        self.0.resolve_record(record).is_ok_and(|(node, _)| node.is_some())
    }

    /// The events that were pushed, in a log with no file names.
    pub fn finish(self) -> EventLog {
        self.0.into_log(Vec::new())
    }
}
