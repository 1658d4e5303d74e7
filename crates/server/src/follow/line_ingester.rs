//! Feeds a followed source's bytes to the stream decoder, and stores the records.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use bagwatch_ingest::{Input, PieceEnd, SkippedLine, StreamState};

use crate::app_state::AppState;
use crate::{Batch, IngestResult, StreamPiece};

/// The most bytes that are stored in one transaction.
pub(super) const CHUNK_BYTES: usize = 4 << 20;
const MAX_EXCERPT_BYTES: usize = 200;
const REJECTION_LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Decompresses `bytes` and transcodes them to UTF-8.
pub(super) fn open_text_reader<'a>(bytes: impl Read + 'a) -> io::Result<impl Read + 'a> {
    Input::new(bytes, "").map(Input::into_reader).map_err(|error| io::Error::other(error.format_summary()))
}

pub(super) struct LineIngester<'a> {
    app_state: &'a AppState,
    source: &'a str,
    has_logged_warnings: bool,
    last_rejection_log_time: Option<Instant>,
}

impl<'a> LineIngester<'a> {
    pub fn new(app_state: &'a AppState, source: &'a str) -> Self {
        Self { app_state, source, has_logged_warnings: false, last_rejection_log_time: None }
    }

    /// Stores the records in `text`, and returns the state after it. Blocks while the store fails.
    pub fn ingest_piece(&mut self, mut text: &[u8], piece: StreamPiece) -> io::Result<StreamState> {
        if self.app_state.is_stopping() {
            return Err(io::Error::other("the service is stopping"));
        }
        if piece.state.framing.partial_line.is_empty() {
            // A writer that keeps its offset in a truncated file leaves zeros before it.
            text = &text[text.iter().take_while(|&&byte| byte == 0).count()..];
        }
        let batch = Batch { bytes: text, source: self.source, piece: Some(piece) };
        let result = self.app_state.retry_write(|| self.app_state.ingest(batch)).map_err(io::Error::other)?;
        self.log_result(&result);
        Ok(result.stream_state)
    }

    /// Stores the records of a pipe or a gzipped file as they arrive, up to its end or a read error.
    pub fn ingest_stream(&mut self, bytes: impl Read, is_pipe: bool) -> io::Result<()> {
        let mut reader = open_text_reader(bytes)?;
        let (mut state, mut buffer) = (StreamState::default(), vec![0; CHUNK_BYTES]);
        loop {
            let text = match reader.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return self.reject_remainder(&state, format!("the rest is lost: {error}")),
                Ok(length) => &buffer[..length],
            };
            let end = match text {
                [] => PieceEnd::Final,
                // The next read of a pipe may block indefinitely.
                [.., b'\n'] if is_pipe => PieceEnd::Idle,
                _ => PieceEnd::More,
            };
            state = self.ingest_piece(text, StreamPiece { state: &state, end, serialize_cursor: None })?;
            if end == PieceEnd::Final {
                return Ok(());
            }
        }
    }

    /// Stores a rejection for the first line that `state` has not consumed.
    fn reject_remainder(&mut self, state: &StreamState, reason: String) -> io::Result<()> {
        let text = [state.framing.deferred_lines.as_bytes(), &state.framing.partial_line].concat();
        let text = String::from_utf8_lossy(&text[..text.len().min(MAX_EXCERPT_BYTES)]).into_owned();
        let service = &self.app_state.service;
        let reasons = vec![SkippedLine { line: state.framing.line_count + 1, reason, text }];
        let store = || {
            service.write_transaction(|store, _| {
                Ok(store.insert_unreadable_lines(self.source, &reasons, service.now())?)
            })
        };
        self.app_state.retry_write(store).map_err(io::Error::other)?;
        self.app_state.counters.rejected.inc();
        self.log_result(&IngestResult { rejected_lines: reasons, ..IngestResult::default() });
        Ok(())
    }

    /// Logs the warnings once, since each piece repeats them, and rate-limits the rejections.
    fn log_result(&mut self, result: &IngestResult) {
        if !self.has_logged_warnings && result.stored_count > 0 {
            result.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            self.has_logged_warnings = true;
        }
        let is_due = self.last_rejection_log_time.is_none_or(|last_time| last_time.elapsed() >= REJECTION_LOG_INTERVAL);
        if let Some(SkippedLine { line, reason, .. }) = result.rejected_lines.first().filter(|_| is_due) {
            tracing::warn!("{}:{line}: set aside: {reason}", self.source);
            self.last_rejection_log_time = Some(Instant::now());
        }
    }
}
