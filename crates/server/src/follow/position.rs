//! How far a file was read, with a fingerprint that detects its truncation or replacement.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use bagwatch_ingest::StreamState;
use twox_hash::XxHash3_64;

pub(super) const FINGERPRINT_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct FilePosition {
    /// The file system's id. It survives a rename, but may be reused for a later file.
    pub id: String,
    pub offset: u64,
    /// The hash of the first and the last bytes that were read.
    pub fingerprint: u64,
    /// The decoder's state at `offset`.
    pub stream: StreamState,
}

pub(super) fn get_file_id(path: &Path) -> io::Result<String> {
    file_id::get_file_id(path).map(|id| format!("{id:?}"))
}

/// Reads up to `max_bytes` bytes.
pub(super) fn read_at(mut file: &File, offset: u64, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_fingerprint_bytes(file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let length = offset.min(FINGERPRINT_BYTES as u64);
    Ok([read_at(file, 0, length as usize)?, read_at(file, offset - length, length as usize)?].concat())
}

impl FilePosition {
    /// Whether `file` begins with what was read. Its length does not show that: a truncated file grows again.
    pub fn matches_file(&self, file: &File) -> io::Result<bool> {
        Ok(self.offset == 0 || XxHash3_64::oneshot(&read_fingerprint_bytes(file, self.offset)?) == self.fingerprint)
    }

    /// The position at `offset`, where `last_chunk` ends. `None` if the file was truncated meanwhile.
    pub fn advance_to(&self, file: &File, offset: u64, last_chunk: &[u8]) -> io::Result<Option<Self>> {
        let fingerprint_bytes = read_fingerprint_bytes(file, offset)?;
        let is_same = fingerprint_bytes.ends_with(&last_chunk[last_chunk.len().saturating_sub(FINGERPRINT_BYTES)..])
            && self.matches_file(file)?;
        Ok(is_same.then(|| Self { offset, fingerprint: XxHash3_64::oneshot(&fingerprint_bytes), ..self.clone() }))
    }
}
