//! Opening files as text: plain or gzipped, UTF-8 or UTF-16, from a path or standard input.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;

use bagwatch_engine::interrupt;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use super::data_frame::{DataFrame, RowSerializer};
pub use super::line_breaks::{count_line_breaks, measure_line_break, split_first_line};
use crate::InputError;

const BLOCK_BYTES: usize = 1 << 16;
const MAX_LINE_BYTES: usize = 16 << 20;
/// The limit in a followed stream, whose saved state holds the incomplete line.
pub(crate) const MAX_STREAM_LINE_BYTES: usize = 4 << 20;
const MAX_EXCERPT_BYTES: usize = 200;

/// A named source of text, which is decompressed and transcoded to UTF-8 as it is read.
pub struct Input<'a> {
    name: String,
    reader: Box<dyn Read + 'a>,
    /// How many more bytes of text may be read.
    remaining_bytes: u64,
}

/// Checks for cancellation on each read, so that no parser has to.
struct InterruptibleReader<R>(R);

impl<R: Read> Read for InterruptibleReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        interrupt::unwind_if_cancelled();
        self.0.read(buffer)
    }
}

/// Opens `path`, or standard input for `-`.
pub fn open(path: &Path) -> Result<Input<'static>, InputError> {
    if path == Path::new("-") {
        return Input::new(io::stdin(), "<stdin>");
    }
    let name = path.display().to_string();
    Input::new(File::open(path).map_err(|error| make_read_error(&name, &error))?, &name)
}

/// The error for a failure to read the input called `name`, with a next step for its kind.
pub fn make_read_error(name: &str, error: &io::Error) -> InputError {
    let help = match error.kind() {
        ErrorKind::NotFound => "check the path and its spelling",
        ErrorKind::IsADirectory => "name a file inside this directory",
        ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData => {
            "the gzip data is cut off or damaged; copy the file again, or unpack what is left with `zcat`"
        }
        _ => "check that you may read the file",
    };
    InputError::new(name, format!("cannot read the file: {error}")).with_help(help)
}

impl<'a> Input<'a> {
    /// Wraps any stream of bytes. `name` identifies it in messages.
    pub fn new(mut bytes: impl Read + 'a, name: &str) -> Result<Self, InputError> {
        let mut magic = Vec::new();
        bytes.by_ref().take(4).read_to_end(&mut magic).map_err(|error| make_read_error(name, &error))?;
        if magic == b"PK\x03\x04" {
            return Err(InputError::new(name, "this is a workbook or a zip archive, not text")
                .with_help("save the sheet as CSV, or unpack the archive"));
        }
        let is_gzipped = magic.starts_with(b"\x1f\x8b");
        let bytes = Cursor::new(magic).chain(bytes);
        let bytes: Box<dyn Read> = if is_gzipped { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self::from_utf8(text, name))
    }

    /// Wraps text that needs no decompression or transcoding, such as a piece from the middle of a stream.
    pub fn from_utf8(text: impl Read + 'a, name: &str) -> Self {
        Self { name: name.to_owned(), reader: Box::new(InterruptibleReader(text)), remaining_bytes: u64::MAX }
    }

    /// Wraps an in-memory table. `name` identifies it in messages.
    pub fn from_data_frame(frame: &'a DataFrame, name: &str) -> Self {
        Self::from_utf8(RowSerializer::new(frame), name)
    }

    /// The input's name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text as UTF-8, unchecked and with no limit.
    pub fn into_reader(self) -> Box<dyn Read + 'a> {
        self.reader
    }

    /// Fails on reading past `max_bytes` of text.
    pub fn with_max_bytes(self, max_bytes: u64) -> Self {
        Self { remaining_bytes: max_bytes, ..self }
    }

    /// The whole text. Fails if it decompresses to more than `max_bytes`.
    pub fn read_text(&mut self, max_bytes: usize) -> Result<String, InputError> {
        let mut bytes = Vec::new();
        if self.append_bytes(&mut bytes, max_bytes + 1)? > max_bytes {
            let message = format!("the file holds more than the limit of {} MiB", max_bytes >> 20);
            return Err(InputError::new(&self.name, message).with_help("check that this is the file you meant"));
        }
        String::from_utf8(bytes).map_err(|error| {
            let start = error.utf8_error().valid_up_to();
            InputError::new(&self.name, "the file is not UTF-8 text")
                .with_excerpt(&String::from_utf8_lossy(error.as_bytes()), 1, start..start + 3)
                .with_help("save it with the encoding UTF-8")
        })
    }

    /// Appends `byte_count` bytes, or fewer at the end of the file.
    fn append_bytes(&mut self, bytes: &mut Vec<u8>, byte_count: usize) -> Result<usize, InputError> {
        let bytes_read = self.reader.by_ref().take(byte_count as u64).read_to_end(bytes);
        let bytes_read = bytes_read.map_err(|error| make_read_error(&self.name, &error))?;
        self.remaining_bytes = self.remaining_bytes.checked_sub(bytes_read as u64).ok_or_else(|| {
            InputError::new(&self.name, "the text is past the limit of its size").with_help("send it in smaller pieces")
        })?;
        Ok(bytes_read)
    }
}

/// What follows a piece of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PieceEnd {
    /// More bytes. An incomplete line or record is deferred to the next piece.
    More,
    /// Nothing for now. Only an incomplete line is deferred, so that an unclosed quote cannot delay later rows.
    Idle,
    /// The end of the stream. A last line without a line break is complete.
    Final,
}

/// The position of a [`LineReader`] between two pieces of a stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FramingState {
    /// How many lines have been consumed.
    pub line_count: usize,
    /// Complete lines of an incomplete record, or of a log whose format is not known yet.
    pub deferred_lines: String,
    /// The bytes after the last line break.
    pub partial_line: Vec<u8>,
    /// Whether the bytes up to the next line break are the rest of an overlong line.
    pub is_skipping_line: bool,
}

/// A sliding window of complete lines over an input. Lines end in LF, CRLF or CR.
/// Invalid UTF-8 becomes U+FFFD, so that it affects only its own line.
pub struct LineReader<'a> {
    input: Input<'a>,
    end: PieceEnd,
    window: String,
    /// Where the unread part of `window` starts.
    start: usize,
    partial_line: Vec<u8>,
    line: usize,
    /// Whether an overlong line stops the window until [`Self::skip_overlong_line`], instead of being an error.
    skips_overlong_lines: bool,
    is_skipping_line: bool,
}

impl<'a> LineReader<'a> {
    /// A reader of a whole file.
    pub fn new(input: Input<'a>) -> Self {
        Self::resume(input, FramingState::default(), PieceEnd::Final, false)
    }

    /// A reader of the piece that follows `state`.
    pub(crate) fn resume(input: Input<'a>, state: FramingState, end: PieceEnd, skips_overlong_lines: bool) -> Self {
        let FramingState { line_count, deferred_lines: window, partial_line, is_skipping_line } = state;
        let line = line_count + 1;
        Self { input, end, window, start: 0, partial_line, line, skips_overlong_lines, is_skipping_line }
    }

    /// The state after this piece, which must have been read to its end.
    pub(crate) fn into_state(self) -> FramingState {
        FramingState {
            line_count: self.line - 1,
            deferred_lines: self.unread_text().to_owned(),
            partial_line: self.partial_line,
            is_skipping_line: self.is_skipping_line,
        }
    }

    pub(crate) fn end(&self) -> PieceEnd {
        self.end
    }

    /// Whether an incomplete record may be left unread, for the next piece to complete.
    pub(crate) fn can_defer_unread_text(&self) -> bool {
        self.end == PieceEnd::More && self.unread_text().len() < MAX_STREAM_LINE_BYTES
    }

    /// The input's name in messages.
    pub fn name(&self) -> &str {
        self.input.name()
    }

    /// The number of the first unread line, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The unread lines in the window. Only the file's last line can lack its line break.
    pub fn unread_text(&self) -> &str {
        &self.window[self.start..]
    }

    /// Consumes `byte_count` bytes of [`Self::unread_text`], which hold `line_count` lines.
    pub fn advance(&mut self, byte_count: usize, line_count: usize) {
        self.start += byte_count;
        self.line += line_count;
    }

    /// Adds at least one line to the window; false at the end of the input.
    pub fn fill_window(&mut self) -> Result<bool, InputError> {
        self.window.drain(..self.start);
        self.start = 0;
        let max_line_bytes = if self.skips_overlong_lines { MAX_STREAM_LINE_BYTES } else { MAX_LINE_BYTES };
        let complete_length = loop {
            if self.partial_line.len() > max_line_bytes {
                if self.skips_overlong_lines {
                    break 0;
                }
                let message = format!("a line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20);
                return Err(InputError::new(self.name(), message)
                    .with_line(self.line + count_line_breaks(&self.window))
                    .with_help("check that this is a text file with one record on each line"));
            }
            let search_start = self.partial_line.len().saturating_sub(1);
            // Stopping one byte past the limit makes it independent of where the pieces end.
            let byte_count = BLOCK_BYTES.min(max_line_bytes + 1 - self.partial_line.len());
            let is_exhausted = self.input.append_bytes(&mut self.partial_line, byte_count)? < byte_count;
            if self.is_skipping_line {
                // The line break stays, so that the skipped line is counted as an empty one.
                let line_end = memchr::memchr2(b'\n', b'\r', &self.partial_line);
                self.partial_line.drain(..line_end.unwrap_or(self.partial_line.len()));
                self.is_skipping_line = line_end.is_none();
            }
            if is_exhausted && self.end == PieceEnd::Final {
                break self.partial_line.len();
            }
            // A CR at the very end may be half of a CRLF.
            let new_bytes = self.partial_line.get(search_start..).unwrap_or_default();
            match memchr::memrchr2(b'\n', b'\r', new_bytes.strip_suffix(b"\r").unwrap_or(new_bytes)) {
                Some(last) => break search_start + last + 1,
                None if is_exhausted => break 0,
                None => {}
            }
        };
        let bytes = &self.partial_line[..complete_length];
        // The strict check is several times faster than the lossy one.
        self.window += &str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        self.partial_line.drain(..complete_length);
        Ok(complete_length > 0)
    }

    /// Extends the window to at least `line_count` unread lines; false if the input has fewer.
    pub(crate) fn fill_lines(&mut self, line_count: usize) -> Result<bool, InputError> {
        let (mut offset, mut found_count) = (0, 0);
        while found_count < line_count && (offset < self.unread_text().len() || self.fill_window()?) {
            offset += split_first_line(&self.unread_text()[offset..]).1;
            found_count += 1;
        }
        Ok(found_count == line_count)
    }

    /// If the window has stopped at an overlong line, discards that line and returns its number and first bytes.
    pub(crate) fn skip_overlong_line(&mut self) -> Option<(usize, String)> {
        if !self.skips_overlong_lines || self.partial_line.len() <= MAX_STREAM_LINE_BYTES {
            return None;
        }
        let excerpt = String::from_utf8_lossy(&self.partial_line[..MAX_EXCERPT_BYTES]).into_owned();
        // A CR at the end is the line's break.
        self.partial_line.retain(|&byte| byte == b'\r');
        self.is_skipping_line = true;
        Some((self.line + count_line_breaks(self.unread_text()), excerpt))
    }

    /// Takes the unread lines, or else the next ones; `None` at the end of the file.
    /// They are not counted in [`Self::line`].
    pub(crate) fn take_block(&mut self) -> Result<Option<String>, InputError> {
        if self.unread_text().is_empty() && !self.fill_window()? {
            return Ok(None);
        }
        self.window.drain(..std::mem::take(&mut self.start));
        Ok(Some(std::mem::take(&mut self.window)))
    }

    /// Calls `visit` with the number and text of each remaining line.
    pub fn for_each(&mut self, mut visit: impl FnMut(usize, &str) -> Result<(), InputError>) -> Result<(), InputError> {
        while !self.unread_text().is_empty() || self.fill_window()? {
            let (text, length) = split_first_line(self.unread_text());
            visit(self.line, text)?;
            self.advance(length, 1);
        }
        Ok(())
    }
}
