//! The store's errors.

use std::fmt::Display;
use std::path::PathBuf;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// Why an operation on the store failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    /// SQLite or the file system reported this error.
    #[error("{0}")]
    Backend(String),
    /// Another process holds the lock on this data directory.
    #[error("another bagwatch is using the data directory {}", .0.display())]
    Locked(PathBuf),
    /// The database in this data directory has migrations that this version lacks.
    #[error("a newer bagwatch wrote the store in {}", .0.display())]
    NewerSchema(PathBuf),
    /// The named column holds an enum code or a format version that this version does not define.
    #[error("the stored `{0}` is {1}, which this version of bagwatch does not support")]
    Unsupported(&'static str, i64),
    /// This event id is malformed, or no retained event has it.
    #[error("no stored event has the id `{0}`")]
    EventNotFound(String),
}

impl StoreError {
    pub(crate) fn backend(error: impl Display) -> Self {
        Self::Backend(error.to_string())
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::backend(error)
    }
}
