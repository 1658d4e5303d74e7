//! Follows a path, and the files that log rotation has moved away from it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use bagwatch_ingest::{PieceEnd, StreamState};

use super::cursor::Cursor;
use super::line_ingester::{CHUNK_BYTES, LineIngester, open_text_reader};
use super::position::{FINGERPRINT_BYTES, FilePosition, get_file_id, read_at};
use crate::StreamPiece;

/// A writer keeps a renamed file open until it is told to reopen the path. After these times without a write,
/// the file's last line counts as complete, and then the file is closed.
const PARTIAL_LINE_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_CLOSE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the decoder may wait for a closing quote or a header.
const DEFERRED_LINES_TIMEOUT: Duration = Duration::from_secs(1);
/// A file's modification time may lag the clock.
const MTIME_TOLERANCE: Duration = Duration::from_secs(1);

/// The byte order marks of big-endian and little-endian UTF-16.
const UTF16_MARKS: [[u8; 2]; 2] = [[0xfe, 0xff], [0xff, 0xfe]];

struct OpenFile {
    file: File,
    position: FilePosition,
    /// When it last grew, or was at the path.
    last_active: Instant,
    /// When the decoder deferred the lines that it holds, if it holds any.
    deferred_since: Instant,
}

impl OpenFile {
    /// What follows the current end of the file.
    fn select_piece_end(&self) -> PieceEnd {
        let has_deferred_lines = !self.position.stream.framing.deferred_lines.is_empty();
        if self.last_active.elapsed() >= PARTIAL_LINE_TIMEOUT {
            PieceEnd::Final
        } else if has_deferred_lines && self.deferred_since.elapsed() >= DEFERRED_LINES_TIMEOUT {
            PieceEnd::Idle
        } else {
            PieceEnd::More
        }
    }

    /// Whether the decoder holds text whose timeout has expired.
    fn needs_flush(&self) -> bool {
        let framing = &self.position.stream.framing;
        self.select_piece_end() != PieceEnd::More
            && !(framing.deferred_lines.is_empty() && framing.partial_line.is_empty())
    }
}

pub(super) struct FileFollower<'a> {
    path: &'a Path,
    /// The oldest first.
    open_files: Vec<OpenFile>,
    /// Positions that match no open file: they are from before the restart, or their file was truncated.
    orphaned_positions: Vec<FilePosition>,
    since: SystemTime,
    has_searched: bool,
    has_cursor: bool,
}

/// Such as `eve.json.1`, `eve.json-20260301.gz` or `eve.json.old`.
fn is_rotated(name: &str, original: &str) -> bool {
    let suffix = name.strip_prefix(original).and_then(|rest| rest.strip_prefix(['.', '-', '_']));
    suffix.map(|suffix| suffix.trim_end_matches(".gz")).is_some_and(|suffix| {
        matches!(suffix, "old" | "bak" | "gz") || suffix.starts_with(|first: char| first.is_ascii_digit())
    })
}

impl<'a> FileFollower<'a> {
    pub fn new(path: &'a Path, cursor: Option<&str>) -> Self {
        let cursor = cursor.and_then(Cursor::parse);
        let has_cursor = cursor.is_some();
        let Cursor { positions: orphaned_positions, since } =
            cursor.unwrap_or(Cursor { positions: Vec::new(), since: SystemTime::now() });
        Self { path, open_files: Vec::new(), orphaned_positions, since, has_searched: false, has_cursor }
    }

    /// Stores every complete record that is new.
    pub fn poll(&mut self, ingester: &mut LineIngester) -> io::Result<()> {
        let start_time = SystemTime::now();
        for index in (0..self.open_files.len()).rev() {
            if !self.open_files[index].position.matches_file(&self.open_files[index].file).unwrap_or(false) {
                self.orphaned_positions.push(self.open_files.remove(index).position);
                self.has_searched = false;
            }
        }
        let current = self.open_changed_files();
        if !self.has_cursor {
            let (state, serialize_cursor) = (&StreamState::default(), |_: &StreamState| self.serialize_cursor(None));
            ingester.ingest_piece(
                &[],
                StreamPiece { state, end: PieceEnd::More, serialize_cursor: Some(&serialize_cursor) },
            )?;
            self.has_cursor = true;
        }
        for index in 0..self.open_files.len() {
            if current.as_ref().ok().is_none_or(|id| *id == self.open_files[index].position.id) {
                self.open_files[index].last_active = Instant::now();
            }
            // The length is read once per poll, so that a busy file cannot delay the detection of a rotation.
            let length = self.open_files[index].file.metadata()?.len();
            while self.read_chunk(index, length, ingester)? {
                self.open_files[index].last_active = Instant::now();
            }
        }
        let current = current?;
        self.open_files.retain(|open_file| {
            open_file.position.id == current || open_file.last_active.elapsed() < IDLE_CLOSE_TIMEOUT
        });
        self.since = self.since.max(start_time - MTIME_TOLERANCE);
        Ok(())
    }

    /// Opens the files that may hold new lines. Returns the id of the one at the path.
    fn open_changed_files(&mut self) -> io::Result<String> {
        let (current, directory) = (get_file_id(self.path), self.path.parent().unwrap_or(self.path));
        let has_moved = current.as_ref().is_ok_and(|id| match self.find_open_file(id) {
            // The fingerprint of a very short file may not reveal that it was copied and truncated.
            Some(open_file) => {
                open_file.position.offset < FINGERPRINT_BYTES as u64 && self.get_recent_mtime(directory).is_some()
            }
            None => true,
        });
        if has_moved || !self.has_searched {
            self.open_rotated_files(directory);
            self.has_searched = true;
        }
        let current = current?;
        if self.find_open_file(&current).is_none() {
            self.open_file(self.path, current.clone())?;
            self.orphaned_positions.clear();
        }
        Ok(current)
    }

    fn find_open_file(&self, id: &str) -> Option<&OpenFile> {
        self.open_files.iter().find(|open_file| open_file.position.id == id)
    }

    fn get_recent_mtime(&self, path: &Path) -> Option<SystemTime> {
        path.metadata().and_then(|metadata| metadata.modified()).ok().filter(|&time| time >= self.since)
    }

    fn open_rotated_files(&mut self, directory: &Path) {
        let (original, mut rotated_files) = (self.path.file_name().unwrap_or_default().to_string_lossy(), Vec::new());
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let is_other_file = path != self.path && path.is_file();
            let Some((modified_time, id)) =
                self.get_recent_mtime(&path).filter(|_| is_other_file).zip(get_file_id(&path).ok())
            else {
                continue;
            };
            // While the service runs, it has the uncompressed file open that a gzipped one is made from.
            let is_needed = !name.ends_with(".gz") || !self.has_searched;
            let matches_file = |orphaned: &FilePosition| {
                File::open(&path).and_then(|file| orphaned.matches_file(&file)).unwrap_or(false)
            };
            let is_renamed = self
                .orphaned_positions
                .iter()
                .any(|orphaned| orphaned.id == id && orphaned.offset > 0 && matches_file(orphaned));
            if is_renamed || is_needed && is_rotated(&name, &original) {
                rotated_files.push((modified_time, path, id));
            }
        }
        rotated_files.sort();
        for (_, path, id) in rotated_files {
            if self.find_open_file(&id).is_none() {
                // It may have been rotated away again.
                _ = self.open_file(&path, id);
            }
        }
    }

    /// A copy resumes at the position of its original.
    fn open_file(&mut self, path: &Path, id: String) -> io::Result<()> {
        let file = File::open(path)?;
        if get_file_id(path)? != id {
            return Err(io::Error::other("it was replaced while it was opened"));
        }
        let known_positions =
            self.orphaned_positions.iter().chain(self.open_files.iter().map(|open_file| &open_file.position));
        let furthest = known_positions
            .filter(|candidate| candidate.matches_file(&file).unwrap_or(false))
            .max_by_key(|candidate| candidate.offset);
        let position = FilePosition { id, ..furthest.cloned().unwrap_or_default() };
        self.open_files.push(OpenFile { file, position, last_active: Instant::now(), deferred_since: Instant::now() });
        Ok(())
    }

    /// The cursor's text, with `advanced` in place of the position that has its id.
    fn serialize_cursor(&self, advanced: Option<&FilePosition>) -> String {
        let latest = |open_file: &OpenFile| {
            advanced.filter(|advanced| advanced.id == open_file.position.id).unwrap_or(&open_file.position).clone()
        };
        Cursor { positions: self.open_files.iter().map(latest).collect(), since: self.since }.serialize()
    }

    /// Stores the next chunk of a file of `length` bytes. False if there was nothing to store.
    fn read_chunk(&mut self, index: usize, length: u64, ingester: &mut LineIngester) -> io::Result<bool> {
        let open_file @ OpenFile { file, position, .. } = &self.open_files[index];
        let needs_flush = open_file.needs_flush();
        if position.offset >= length && !needs_flush {
            return Ok(false);
        }
        let (mut chunk, mut end) = (Vec::new(), open_file.select_piece_end());
        let magic = read_at(file, 0, 2)?;
        let offset = match magic[..] {
            [0x1f, 0x8b] => {
                { file }.rewind()?;
                ingester.ingest_stream(file, false)?;
                length
            }
            [_, _] => {
                chunk = read_at(file, position.offset, CHUNK_BYTES)?;
                if chunk.len() == CHUNK_BYTES {
                    end = PieceEnd::More;
                }
                chunk.truncate(measure_complete_characters(&chunk, &magic));
                position.offset + chunk.len() as u64
            }
            _ => return Ok(false),
        };
        let advanced = position.advance_to(file, offset, &chunk)?.filter(|_| offset > position.offset || needs_flush);
        let Some(mut advanced) = advanced else { return Ok(false) };
        let serialize_cursor = |stream: &StreamState| {
            self.serialize_cursor(Some(&FilePosition { stream: stream.clone(), ..advanced.clone() }))
        };
        let piece = StreamPiece { state: &position.stream, end, serialize_cursor: Some(&serialize_cursor) };
        advanced.stream = ingester.ingest_piece(&transcode_chunk(&chunk, &magic)?, piece)?;
        let previous = &position.stream.framing;
        if previous.deferred_lines.is_empty() || previous.line_count != advanced.stream.framing.line_count {
            self.open_files[index].deferred_since = Instant::now();
        }
        self.open_files[index].position = advanced;
        Ok(true)
    }
}

/// The length of `chunk` without a trailing part of a UTF-16 character. `magic` is the file's first two bytes.
fn measure_complete_characters(chunk: &[u8], magic: &[u8]) -> usize {
    let Some(high_byte_index) = UTF16_MARKS.iter().position(|mark| mark == magic) else { return chunk.len() };
    let units = chunk.as_chunks::<2>().0;
    let ends_in_high_surrogate = units.last().is_some_and(|unit| (0xd8..0xdc).contains(&unit[high_byte_index]));
    2 * (units.len() - usize::from(ends_in_high_surrogate))
}

/// `chunk` in UTF-8, without a byte order mark. `magic` is the file's first two bytes.
fn transcode_chunk<'c>(chunk: &'c [u8], magic: &[u8]) -> io::Result<Cow<'c, [u8]>> {
    if !UTF16_MARKS.iter().any(|mark| mark == magic) {
        return Ok(chunk.strip_prefix("\u{feff}".as_bytes()).unwrap_or(chunk).into());
    }
    let mut text = Vec::new();
    if let units @ [_, ..] = chunk.strip_prefix(magic).unwrap_or(chunk) {
        open_text_reader(magic.chain(units))?.read_to_end(&mut text)?;
    }
    Ok(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf16_chunks_end_between_characters() {
        let [big_endian, little_endian] = UTF16_MARKS;
        assert_eq!(measure_complete_characters(b"a\0b", &little_endian), 2);
        assert_eq!(measure_complete_characters(b"a\0\x3d\xd8\0", &little_endian), 2);
        assert_eq!(measure_complete_characters(b"\0a\xd8\x3d\xde\0", &big_endian), 6);
        assert_eq!(measure_complete_characters(b"abc", b"ab"), 3);
        assert_eq!(transcode_chunk(b"\0a\xd8\x3d\xde\0", &big_endian).unwrap(), "a\u{1f600}".as_bytes());
    }
}
