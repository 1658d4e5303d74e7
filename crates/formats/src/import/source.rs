//! Input files of an import, each with a prefix for format detection.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::input::{Input, make_read_error};

const HEAD_BYTES: u64 = 1 << 16;
const MAX_FILES: usize = 100_000;
/// A pipe is buffered in memory, since it is read twice.
const MAX_PIPED_BYTES: u64 = 2 << 30;

/// One input file, which can be opened repeatedly.
pub struct Source {
    pub(super) path: PathBuf,
    /// The path, for messages.
    pub(super) name: String,
    /// The first 64 KiB, decompressed and decoded; empty for a zip archive.
    pub(super) head: String,
    pub(super) is_zip: bool,
    /// Found in a directory, as opposed to named by the user.
    pub(super) is_from_directory: bool,
    buffer: Option<Vec<u8>>,
}

pub(super) trait ReadSeek: Read + Seek {}
impl<T: Read + Seek> ReadSeek for T {}

impl Source {
    /// A source in memory. `name` is the file name in messages.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>, name: &str) -> Result<Self, InputError> {
        Self::new(Path::new(name), Some(bytes.into()))
    }

    /// A file, a pipe, or standard input for `-`.
    pub fn from_path(path: &Path) -> Result<Self, InputError> {
        let name = &path.display().to_string();
        let pipe: Box<dyn Read> = match name.as_str() {
            "-" => Box::new(io::stdin()),
            _ if path.is_file() => return Self::new(path, None),
            _ => Box::new(File::open(path).map_err(|error| make_read_error(name, &error))?),
        };
        let mut bytes = Vec::new();
        pipe.take(MAX_PIPED_BYTES + 1).read_to_end(&mut bytes).map_err(|error| make_read_error(name, &error))?;
        if bytes.len() as u64 > MAX_PIPED_BYTES {
            let message = format!("the pipe holds more than the limit of {} GiB", MAX_PIPED_BYTES >> 30);
            return Err(InputError::new(name, message).with_help("save it to a file, and import that"));
        }
        Self::from_bytes(bytes, if name == "-" { "<stdin>" } else { name })
    }

    fn new(path: &Path, buffer: Option<Vec<u8>>) -> Result<Self, InputError> {
        let (path, name) = (path.to_owned(), path.display().to_string());
        let mut source = Self { path, name, head: String::new(), is_zip: false, is_from_directory: false, buffer };
        let read_prefix = |bytes: &mut dyn Read, byte_count| {
            let mut prefix = Vec::new();
            bytes.take(byte_count).read_to_end(&mut prefix).map_err(|error| make_read_error(&source.name, &error))?;
            Ok::<_, InputError>(prefix)
        };
        let is_zip = read_prefix(&mut source.open_raw()?, 4)? == b"PK\x03\x04";
        let head = if is_zip { Vec::new() } else { read_prefix(&mut source.open()?.into_reader(), HEAD_BYTES)? };
        (source.is_zip, source.head) = (is_zip, String::from_utf8_lossy(&head).into_owned());
        Ok(source)
    }

    /// Opens the named files, and recursively the files in the named directories, sorted by path. Skips hidden files.
    pub fn collect_from_paths(paths: &[PathBuf]) -> Result<Vec<Self>, InputError> {
        let mut sources = Vec::new();
        for path in paths {
            if !path.is_dir() {
                sources.push(Self::from_path(path)?);
                continue;
            }
            let (name, mut files) = (path.display().to_string(), Vec::new());
            collect_files(path, &mut files).map_err(|error| make_read_error(&name, &error))?;
            if files.is_empty() || files.len() > MAX_FILES {
                let count = if files.is_empty() { "no".into() } else { format!("more than {MAX_FILES}") };
                let message = format!("the directory holds {count} files");
                return Err(InputError::new(&name, message).with_help("name the files to import"));
            }
            files.sort();
            for file in files {
                sources.push(Self { is_from_directory: true, ..Self::new(&file, None)? });
            }
        }
        Ok(sources)
    }

    /// Opens the bytes without decompression or decoding.
    pub(super) fn open_raw(&self) -> Result<Box<dyn ReadSeek + '_>, InputError> {
        Ok(match &self.buffer {
            Some(bytes) => Box::new(Cursor::new(bytes)),
            None => Box::new(File::open(&self.path).map_err(|error| make_read_error(&self.name, &error))?),
        })
    }

    /// Opens the text, which is decompressed and decoded as it is read.
    pub(super) fn open(&self) -> Result<Input<'_>, InputError> {
        Input::new(self.open_raw()?, &self.name)
    }
}

/// Does not follow symbolic links to directories, which can form a cycle.
fn collect_files(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if files.len() > MAX_FILES {
            break;
        } else if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            collect_files(&entry.path(), files)?;
        } else if entry.path().is_file() {
            files.push(entry.path());
        }
    }
    Ok(())
}
