//! Decodes a batch of log text and stores its records.

use bagwatch_engine::events::EventKind;
use bagwatch_ingest::live::RecordReader;
use bagwatch_ingest::{
    EventRecord, FileDiagnostics, Input, InputError, PieceEnd, ReadDiagnostics, SkippedLine, StreamState,
};
use bagwatch_store::{EventInserter, Store};

use crate::Service;
use crate::coverage::SourceActivity;
use crate::error::Result;
use crate::service::InvalidationWatermark;
use crate::validator::EventValidator;

/// The maximum size of a batch after decompression.
const MAX_TEXT_BYTES: u64 = 256 << 20;
const MAX_EXCERPT_BYTES: usize = 4096;

type CursorSerializer<'a> = dyn Fn(&StreamState) -> String + 'a;

/// Log text in any format, which is stored in one transaction.
#[derive(Clone, Copy, Default)]
pub struct Batch<'a> {
    /// A self-contained log, plain or gzipped; or UTF-8 text if `piece` is set.
    pub bytes: &'a [u8],
    /// The name of the sender, or the path of the followed log.
    pub source: &'a str,
    /// Set if `bytes` continue a stream.
    pub piece: Option<StreamPiece<'a>>,
}

/// Where a batch lies in its stream.
#[derive(Clone, Copy)]
pub struct StreamPiece<'a> {
    /// The [`IngestResult::stream_state`] of the previous batch.
    pub state: &'a StreamState,
    /// What follows the batch.
    pub end: PieceEnd,
    /// Converts the state after the batch to the source's cursor, which is stored in the same transaction.
    pub serialize_cursor: Option<&'a CursorSerializer<'a>>,
}

/// What became of a batch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IngestResult {
    /// Events that are new to the store.
    pub stored_count: usize,
    /// Events that the store had already.
    pub duplicate_count: usize,
    /// Lines that are malformed or invalid.
    pub rejected_count: usize,
    /// The first thousand of those.
    pub rejected_lines: Vec<SkippedLine>,
    /// The text could not be read to its end, for the reason in the first of `rejected_lines`.
    pub is_truncated: bool,
    /// Events about hosts that the model lacks. They are stored too.
    pub unmatched_count: usize,
    /// What was assumed, as sentences.
    pub warnings: Vec<String>,
    /// The decoder's state after a [`StreamPiece`].
    pub stream_state: StreamState,
    /// The first [`Snapshot::revision`](crate::Snapshot) that is guaranteed to include the batch.
    pub revision: u64,
}

impl Service {
    /// All that could be read of the batch is on disk when this returns, or none of it is.
    /// Invalid lines are stored as rejected, and are not an error.
    pub fn ingest(&self, batch: Batch) -> Result<IngestResult> {
        let store_events = |store: &Store, watermark: &mut InvalidationWatermark| {
            let mut activity = SourceActivity::default();
            let result = self.store_batch(store, batch, watermark, &mut activity)?;
            store.insert_unreadable_lines(batch.source, &result.rejected_lines, self.now())?;
            self.record_activity(store, batch.source, &activity, watermark)?;
            if let Some(serialize_cursor) = batch.piece.and_then(|piece| piece.serialize_cursor) {
                store.save_cursor(batch.source, &serialize_cursor(&result.stream_state))?;
            }
            Ok((result, activity))
        };
        let (result, _) = self.write_with_commit_hook(store_events, |(_, activity)| {
            self.coverage.lock().cache_activity(batch.source, activity)
        })?;
        Ok(IngestResult { revision: self.revision(), ..result })
    }

    fn store_batch(
        &self,
        store: &Store,
        batch: Batch,
        watermark: &mut InvalidationWatermark,
        activity: &mut SourceActivity,
    ) -> Result<IngestResult> {
        let (loaded, mut inserter) = (self.model(), EventInserter::new(store)?);
        let mut validator = EventValidator::new(store, &self.settings)?;
        let (coverage, sensors, mut failure) = (self.coverage.lock(), loaded.get_sensors(false), None);
        let cached_coverage = coverage.get(batch.source);
        let mut handle_row = |row: &EventRecord, kind: &EventKind| {
            validator.validate_row(row)?;
            if let EventKind::Alert(alert) = kind {
                activity.add_entry((sensors.resolve_alert_sensor(alert), Some(alert.node)), cached_coverage);
            }
            if failure.is_none() {
                failure = inserter.insert(row).err();
            }
            Ok(())
        };
        let reader = RecordReader { model: &loaded.model, names: &loaded.names, options: &self.settings.read_options };
        let mut stream_state = batch.piece.map(|piece| piece.state.clone()).unwrap_or_default();
        let read_result = match batch.piece {
            Some(StreamPiece { end, .. }) => {
                reader.read_piece(Input::from_utf8(batch.bytes, batch.source), &mut stream_state, end, &mut handle_row)
            }
            None => Input::new(batch.bytes, batch.source)
                .and_then(|input| reader.read_batch(input.with_max_bytes(MAX_TEXT_BYTES), &mut handle_row)),
        };
        failure.map_or(Ok(()), Err)?;
        validator.finish(store)?;
        let inserted = inserter.finish()?;
        inserted.earliest_affected_time.inspect(|&timestamp| watermark.invalidate_from(timestamp));
        let is_truncated = read_result.is_err();
        let accepted_count = inserted.new_count + inserted.duplicate_count;
        let mut diagnostics =
            read_result.unwrap_or_else(|error| describe_read_failure(batch.bytes, accepted_count, &error));
        let file = &mut diagnostics.files[0];
        if file.non_alert_line_count > 0 {
            activity.add_entry(SourceActivity::HEARTBEAT, cached_coverage);
        }
        Ok(IngestResult {
            stored_count: inserted.new_count,
            duplicate_count: inserted.duplicate_count,
            // Taking these keeps them out of the warnings.
            rejected_count: std::mem::take(&mut file.skipped_line_count),
            rejected_lines: std::mem::take(&mut file.first_skipped_lines),
            is_truncated,
            unmatched_count: diagnostics.count_unmatched_rows(),
            warnings: diagnostics.format_messages(),
            stream_state,
            revision: 0,
        })
    }
}

/// The diagnostics of a batch whose reading failed after `accepted_count` rows.
fn describe_read_failure(bytes: &[u8], accepted_count: usize, error: &InputError) -> ReadDiagnostics {
    // The lines that were lost from a gzipped batch can be neither counted nor shown.
    let uncompressed = if bytes.starts_with(b"\x1f\x8b") { &[] } else { bytes };
    let text = String::from_utf8_lossy(&uncompressed[..uncompressed.len().min(MAX_EXCERPT_BYTES)]).into_owned();
    let line = error.line().unwrap_or(accepted_count + 1);
    let line_count = uncompressed.trim_ascii().split(|&byte| byte == b'\n').count();
    let file = FileDiagnostics {
        first_skipped_lines: vec![SkippedLine { line, reason: error.format_summary(), text }],
        skipped_line_count: line_count.saturating_sub(accepted_count).max(1),
        ..FileDiagnostics::default()
    };
    ReadDiagnostics { files: vec![file], ..ReadDiagnostics::default() }
}
